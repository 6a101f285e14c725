//! `doctor --agents`: which nodes have a working agent, whether Prometheus scrapes it, and the fix
//! for each that has not.

mod document;
mod fix;
mod install;
mod standing;

use std::collections::BTreeMap;

pub use document::{document, json};
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::text::count;
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::kube::node::NodeObject;
use evictcast_formats::kube::pod::Pod;
use evictcast_formats::kube::rollout::{Holdup, PodStart};
use evictcast_net::agent::{AgentPod, SELECTOR};
use evictcast_net::cluster::api::Api;
use evictcast_net::cluster::chunks::{Chunks, Scope};
use futures_util::{StreamExt, stream};
use install::Install;
use jiff::Timestamp;
use standing::{Health, Standing};

pub const REQUESTS_PER_SECOND: u32 = 50;
const IN_FLIGHT: usize = 32;

pub struct Checkup {
    /// Those with a fault come first.
    nodes: Vec<CheckedNode>,
    install: Install,
}

struct CheckedNode {
    name: String,
    pod: Option<PodId>,
    standing: Standing,
}

/// An agent's pod, in any phase.
struct Candidate {
    agent: AgentPod,
    holdup: Option<Holdup>,
    is_leaving: bool,
}

/// `only` names one node.
pub async fn check(api: &Api, only: Option<&str>) -> Result<Checkup, Failure> {
    let work = async {
        api.progress.set("Asking the agents.".to_owned());
        let names = Vec::from_iter(only.map(str::to_owned));
        let nodes = crate::nodes::select(api, &names, None).await?;
        let mut candidates = candidates(api).await?;
        let checks = nodes.iter().map(|node| {
            let candidate = candidates.remove(&node.metadata.name);
            check_node(api, node, candidate)
        });
        let mut nodes: Vec<_> = stream::iter(checks)
            .buffer_unordered(IN_FLIGHT)
            .collect()
            .await;
        nodes.sort_by_cached_key(|node| (node.standing.health(), node.name.clone()));
        Ok(Checkup {
            nodes,
            install: Install::read(api).await,
        })
    };
    api.progress.during(work).await
}

/// By node. During a rollout a node may have two pods, and the one that works counts.
async fn candidates(api: &Api) -> Result<BTreeMap<String, Candidate>, Failure> {
    let scope = Scope {
        namespace: None,
        selector: Some(SELECTOR.to_owned()),
    };
    let demerits = |candidate: &Candidate| (candidate.is_leaving, candidate.holdup.is_some());
    let mut by_node = BTreeMap::new();
    let mut chunks = Chunks::<Pod>::new(api, &scope, "");
    while let Some(chunk) = chunks.next().await? {
        let now = Timestamp::try_from(chunk.date).unwrap_or_default();
        for (pod, json) in chunk.items {
            let Some(agent) = AgentPod::of(&pod) else {
                continue;
            };
            let Some(PodStart {
                node: Some(node),
                holdup,
            }) = PodStart::parse(json.get(), now)
            else {
                continue;
            };
            let candidate = Candidate {
                agent,
                holdup,
                is_leaving: pod.metadata.deletion_timestamp.is_some(),
            };
            if by_node
                .get(&node)
                .is_none_or(|other| demerits(&candidate) < demerits(other))
            {
                by_node.insert(node, candidate);
            }
        }
    }
    Ok(by_node)
}

async fn check_node(api: &Api, node: &NodeObject, candidate: Option<Candidate>) -> CheckedNode {
    let standing = match (&candidate, node.why_no_agent()) {
        (_, Some(why)) => Standing::NeedsNone(why),
        (None, None) if node.is_not_ready() => Standing::NodeNotReady,
        (None, None) => Standing::Missing,
        (
            Some(Candidate {
                holdup: Some(_), ..
            }),
            None,
        ) if node.is_not_ready() => Standing::NodeNotReady,
        (
            Some(Candidate {
                holdup: Some(holdup),
                ..
            }),
            None,
        ) => Standing::NotRunning(holdup.clone()),
        (Some(Candidate { agent, .. }), None) => match agent.status(api).await {
            Ok(status) => Standing::of(status),
            Err(error) if node.is_not_ready() && !error.is_forbidden() => Standing::NodeNotReady,
            Err(error) => Standing::NoAnswer(error),
        },
    };
    CheckedNode {
        name: node.metadata.name.clone(),
        pod: candidate.map(|candidate| candidate.agent.pod),
        standing,
    }
}

impl Checkup {
    fn number_of(&self, health: Health) -> usize {
        let nodes = self.nodes.iter();
        nodes
            .filter(|node| node.standing.health() == health)
            .count()
    }

    /// A fault fails the check. Otherwise a node that could not be checked fails the command.
    pub fn gate(&self) -> Result<(), Failure> {
        if self.number_of(Health::Faulty) > 0 {
            return Err(Failure::Check);
        }
        match self.number_of(Health::Unknown) {
            0 => Ok(()),
            unknown => Err(Failure::Environment(format!(
                "{} could not be checked",
                count(unknown, "node")
            ))),
        }
    }
}
