//! The deaths that running agents have seen.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use evictcast_formats::storage::death::{Death, DeathList};
use evictcast_net::agent::AgentClient;
use evictcast_net::cluster::{Cluster, objects};

use crate::coverage::{Coverage, Covered, Part};
use crate::why::case::Cases;
use crate::why::sources::recording;
use crate::why::subject::Target;

/// The agents on the nodes of this many of the newest deaths are asked. Each costs two requests.
const NEWEST_DEATHS: usize = 10;

/// Asks the agents that the user named, and those in the cluster on the nodes that matter.
pub(super) fn add(
    given: &[AgentClient],
    cluster: Option<&Cluster>,
    cases: &mut Cases,
    coverage: &mut Coverage,
) {
    let mut answers: Vec<_> = given
        .iter()
        .map(|agent| (Part::GivenAgent, agent.deaths()))
        .collect();
    if let Some(cluster) = cluster {
        for node in nodes_to_ask(cases) {
            if let Some(agent) = cluster.wait(objects::agent_on(&cluster.api, &node)) {
                answers.push((
                    Part::AgentOn(node),
                    cluster.wait(agent.deaths(&cluster.api)),
                ));
            }
        }
    }

    for (agent, answer) in answers {
        match answer {
            Ok(DeathList { since, deaths }) => {
                for death in deaths {
                    cases.add(recording::case(death));
                }
                coverage.covered.push(Covered::Agent { agent, since });
            }
            Err(error) => coverage.add_unread(agent, error),
        }
    }
}

fn nodes_to_ask(cases: &Cases) -> BTreeSet<String> {
    let mut deaths: Vec<&Death> = cases
        .iter()
        .map(|case| &case.death)
        .filter(|death| death.node.is_some())
        .collect();
    deaths.sort_by_key(|death| (Reverse(death.time), &death.node));
    let mut nodes: BTreeSet<String> = deaths
        .iter()
        .take(NEWEST_DEATHS)
        .filter_map(|death| death.node.clone())
        .collect();
    if let Target::Node(name) = &cases.subject.target {
        nodes.insert(name.clone());
    }
    nodes
}
