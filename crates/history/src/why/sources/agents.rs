//! The deaths that running agents have seen.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use evictcast_formats::base::window::Window;
use evictcast_formats::storage::death::{Death, DeathList};
use evictcast_net::agent::{AgentClient, AgentError};
use evictcast_net::cluster::{Cluster, objects};
use jiff::Timestamp;

use crate::coverage::{Coverage, Covered, Extent, Gap, Part};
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
    for agent in given {
        take(Part::GivenAgent, agent.deaths(), None, cases, coverage);
    }
    let Some(cluster) = cluster else { return };
    for node in nodes_to_ask(cases) {
        match cluster.wait(objects::agent_on(&cluster.api, &node)) {
            Ok(Some(agent)) => {
                let answer = cluster.wait(agent.deaths(&cluster.api));
                let part = Part::AgentOn {
                    node: node.clone(),
                    pod: agent.pod,
                };
                take(part, answer, Some(&node), cases, coverage);
            }
            Ok(None) => {}
            Err(why) => return coverage.add_unread(Part::AgentList, why),
        }
    }
}

/// `node` is the agent's, if that is known. An agent speaks only for its own node.
fn take(
    agent: Part,
    answer: Result<DeathList, AgentError>,
    node: Option<&str>,
    cases: &mut Cases,
    coverage: &mut Coverage,
) {
    let DeathList {
        since,
        deaths,
        unnamed,
    } = match answer {
        Ok(list) => list,
        Err(error) => return coverage.add_unread(agent, error),
    };
    // The list has only the dead, so it cannot show that a living pod is on this node. And one
    // agent of a cluster does not cover the other nodes.
    let mut has_subject = match (&cases.subject.target, node) {
        (Target::Node(wanted), Some(node)) => wanted == node,
        (Target::All, None) => true,
        _ => false,
    };
    for death in deaths {
        if node.is_none() || death.node.is_none() || death.node.as_deref() == node {
            has_subject |= node.is_none() && cases.subject.covers(&death);
            cases.add(recording::case(death));
        }
    }
    coverage.add_unnamed(node.map(str::to_owned), unnamed, cases.window);
    match since {
        Some(since) => {
            let watched = Window {
                since,
                until: Timestamp::now(),
            };
            coverage.add(
                Covered::Agent { agent, since },
                Extent::if_seen(has_subject, watched),
            );
        }
        None => coverage.gaps.push(Gap::AgentSeesNoPods(agent)),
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
