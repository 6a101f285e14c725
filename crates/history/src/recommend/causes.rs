//! Whether one workload made the nodes run short. If so, no setting of theirs is the cure.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use evictcast_formats::kube::identity::Workload;
use evictcast_formats::storage::death::{PodBeforeDeath, UsageBeforeDeath};
use evictcast_node::advice::{Remedy, after_death};
use evictcast_node::deaths::culprit::{Blame, blame};
use evictcast_signals::{Resource, Signal};

use super::history::LoadHistory;
use super::proposal::Proposal;
use super::trial::{EPISODE_SECONDS, Episode};
use crate::prometheus::Prometheus;
use crate::prometheus::node_history::usage_at;

/// An episode takes some thirty queries, so only this many of the deepest are looked into.
const MOST_EPISODES: usize = 20;

/// Whose growth one episode was.
#[derive(Clone)]
pub enum EpisodeCause {
    Workload(PodBeforeDeath),
    /// Every pod's use is known, and no one workload explains it.
    Load,
    Unknown,
}

impl EpisodeCause {
    pub(super) fn of(before: &UsageBeforeDeath, signal: Signal) -> Self {
        match blame(before, Some(signal)) {
            Blame::Workload { pod, .. } => Self::Workload(PodBeforeDeath {
                curve: Vec::new(),
                ..pod.clone()
            }),
            Blame::OutsidePods(_) => Self::Load,
            Blame::Unexplained | Blame::NoFall if is_accounted_for(before) => Self::Load,
            Blame::Unexplained | Blame::NoFall | Blame::TooFast => Self::Unknown,
        }
    }
}

/// Whether every pod's use is known, and together they grew by half of any fall or more.
fn is_accounted_for(before: &UsageBeforeDeath) -> bool {
    let growth = before.pods.iter().filter_map(|pod| pod.growth);
    let together = growth
        .map(|growth| growth.max(0))
        .fold(0, i64::saturating_add);
    before.is_whole && before.fall.is_none_or(|fall| together >= fall.amount / 2)
}

/// The cause of a death in a recording.
#[derive(Clone)]
pub struct RecordedCause {
    pub second: i64,
    pub resource: Resource,
    pub cause: EpisodeCause,
}

#[derive(Default)]
pub(super) struct Causes {
    /// For each resource at most one. That of memory comes first.
    pub culprits: Vec<Cause>,
    /// Whether any episode is known to have had no one workload behind it.
    pub has_general_load: bool,
}

pub(super) struct Cause {
    pub workload: Workload,
    pub resource: Resource,
    /// How many episodes it caused, of those for this resource that were looked into.
    pub episodes: usize,
    pub looked_into: usize,
    /// The most that one of its pods grew by in an episode.
    pub growth: i64,
    pub advice: Remedy,
}

pub(super) fn find(proposal: &Proposal, prometheus: Option<&Prometheus>) -> Causes {
    let mut episodes: Vec<(&LoadHistory, &Episode)> = Vec::new();
    for (node, trial) in proposal.nodes.iter().zip(&proposal.wished_trials) {
        episodes.extend(trial.episodes.iter().map(|episode| (node, episode)));
    }
    episodes.sort_by_key(|(_, episode)| (episode.signal.resource(), episode.headroom));

    let mut by_resource: BTreeMap<Resource, Vec<EpisodeCause>> = BTreeMap::new();
    for (node, episode) in episodes.into_iter().take(MOST_EPISODES) {
        let cause = cause_of(node, episode, prometheus);
        by_resource
            .entry(episode.signal.resource())
            .or_default()
            .push(cause);
    }

    let mut causes = Causes::default();
    for (resource, all) in by_resource {
        causes.has_general_load |= all.iter().any(|cause| matches!(cause, EpisodeCause::Load));
        causes
            .culprits
            .extend(main_cause(&all, resource, proposal.room_for_pods(resource)));
    }
    causes
}

fn cause_of(
    node: &LoadHistory,
    episode: &Episode,
    prometheus: Option<&Prometheus>,
) -> EpisodeCause {
    if let Some((prometheus, scraped)) = prometheus.zip(node.scraped.as_ref()) {
        return match usage_at(prometheus, scraped, episode.signal, episode.deepest) {
            Ok(before) => EpisodeCause::of(&before, episode.signal),
            Err(_) => EpisodeCause::Unknown,
        };
    }
    let during = episode.began..=episode.began + EPISODE_SECONDS;
    let first_death = node.recorded_causes.iter().find(|death| {
        death.resource == episode.signal.resource() && during.contains(&death.second)
    });
    first_death.map_or(EpisodeCause::Unknown, |death| death.cause.clone())
}

/// The workload behind over half of the episodes whose cause is known, and a third of them all.
fn main_cause(all: &[EpisodeCause], resource: Resource, room: Option<i64>) -> Option<Cause> {
    let mut by_workload: BTreeMap<Workload, Vec<&PodBeforeDeath>> = BTreeMap::new();
    for cause in all {
        if let EpisodeCause::Workload(pod) = cause {
            by_workload
                .entry(pod.workload().or_its_cron_job())
                .or_default()
                .push(pod);
        }
    }
    let known = all
        .iter()
        .filter(|cause| !matches!(cause, EpisodeCause::Unknown))
        .count();
    let (workload, pods) = by_workload
        .into_iter()
        .min_by_key(|(_, pods)| Reverse(pods.len()))?;
    if pods.len() * 2 <= known || pods.len() * 3 < all.len() {
        return None;
    }
    let largest = pods.iter().max_by_key(|pod| pod.usage)?;
    Some(Cause {
        workload,
        resource,
        episodes: pods.len(),
        looked_into: all.len(),
        growth: pods.iter().filter_map(|pod| pod.growth).max()?,
        advice: after_death::for_workload(largest, resource, room),
    })
}
