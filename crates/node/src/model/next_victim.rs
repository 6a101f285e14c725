//! Which pod a whole node would lose next, for a list of nodes.

use evictcast_formats::agent_status::AgentStatus;
use evictcast_formats::base::provenance::Sourced;
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::summary::Summary;
use evictcast_signals::Signal;

use super::closest::Closest;
use super::ranking::{EvictionRanking, RankingInput};
use super::snapshot::Snapshot;
use crate::pods::ActivePod;
use crate::pods::limits::{OwnLimit, take_from_agent};

/// A node whose thresholds are known, with its pods.
#[derive(Clone, Copy)]
pub struct NodeWithPods<'a> {
    pub snapshot: &'a Snapshot,
    pub summary: &'a Summary,
    pub listed: &'a [ListedPod],
    pub active: &'a [ActivePod<'a>],
    pub agent: Option<&'a AgentStatus>,
}

impl<'a> NodeWithPods<'a> {
    /// With no `signal`, by the one that the kubelet would act on first.
    pub fn rank(self, signal: Option<Signal>) -> EvictionRanking<'a> {
        let input = RankingInput {
            policy: Sourced::measured(self.snapshot.node.policy()),
            layout: self.snapshot.node.layout,
            summary: self.summary,
            earlier: None,
            listed: self.listed,
            active: self.active,
            outlooks: &self.snapshot.assessment.outlooks,
            agent: self.agent,
        };
        let agents_limits = self.agent.and_then(|status| status.limits.as_deref());
        EvictionRanking::new(input, signal, |limits| {
            take_from_agent(limits, agents_limits);
        })
    }
}

#[derive(Clone, Debug)]
pub enum NextVictim {
    /// The node's pods or its thresholds were not read.
    Unknown,
    Nobody,
    Pod(PodId),
}

impl NextVictim {
    pub fn of(snapshot: &Snapshot, ranking: &EvictionRanking) -> Self {
        // If a disk that no threshold guards is closest, it fills up and nothing is evicted.
        let evicts = ranking.is_node_threatened()
            || snapshot.closest().and_then(Closest::threshold).is_some();
        let is_any_over_limit = ranking.near_limits.iter().any(OwnLimit::is_over);
        match ranking.next_victim() {
            Some(pod) if evicts || is_any_over_limit => Self::Pod(pod.id()),
            _ if snapshot.closest().is_none() => Self::Unknown,
            _ => Self::Nobody,
        }
    }

    /// For a table's cell. `passes_fail` says that the kubelet's eviction passes do.
    pub fn describe(&self, closest: Option<Closest>, passes_fail: bool) -> String {
        let has_threshold = closest.and_then(Closest::threshold).is_some();
        match self {
            Self::Pod(pod) => pod.to_string(),
            Self::Unknown if !passes_fail => "unknown".to_owned(),
            Self::Nobody if !passes_fail && has_threshold => "no pod can go".to_owned(),
            Self::Unknown | Self::Nobody => "nothing evicts".to_owned(),
        }
    }
}
