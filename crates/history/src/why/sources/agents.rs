//! The deaths that running agents have seen.

use std::collections::BTreeSet;

use evictcast_formats::base::window::Window;
use evictcast_formats::storage::death::DeathList;
use evictcast_net::agent::{AgentClient, AgentError};
use evictcast_net::cluster::{Cluster, objects};
use jiff::Timestamp;

use crate::coverage::{Coverage, Covered, Extent, Gap, Part};
use crate::why::cases::Cases;
use crate::why::sources::cluster::for_each;
use crate::why::sources::recording;
use crate::why::subject::Target;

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
    let nodes = nodes_to_ask(cases);
    let only_node = match nodes.first() {
        Some(node) => (nodes.len() == 1).then_some(node.as_str()),
        None => return,
    };
    let mut agents = match cluster.wait(objects::agents(&cluster.api, only_node)) {
        Ok(agents) => agents,
        Err(why) => return coverage.add_unread(Part::AgentList, why),
    };
    agents.retain(|node, _| nodes.contains(node));
    let answers = for_each(cluster, agents, async |(node, agent)| {
        (agent.deaths(&cluster.api).await, node, agent.pod)
    });
    let mut has_told_of_failure = false;
    for (answer, node, pod) in answers {
        // When one agent cannot be reached, the others mostly cannot either.
        if answer.is_err() && std::mem::replace(&mut has_told_of_failure, true) {
            continue;
        }
        let part = Part::AgentOn {
            node: node.clone(),
            pod,
        };
        take(part, answer, Some(&node), cases, coverage);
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
    let nodes = cases.iter().filter_map(|case| case.death.node.clone());
    let mut nodes: BTreeSet<String> = nodes.collect();
    if let Target::Node(name) = &cases.subject.target {
        nodes.insert(name.clone());
    }
    nodes
}
