//! What a page says beyond the time left: whose growth is the cause, and who would pay for it.
//!
//! The agent works it out. Its metrics, its status, its Node condition and `pods` all tell it.

use std::time::Duration;

use evictcast_signals::Signal;
use serde::{Deserialize, Serialize};

use crate::base::text::{amount, some_of};
use crate::kube::budget::BudgetCover;
use crate::kube::identity::{Owner, PodId, Workload};
use crate::terms::roughly;

/// How many of the pods that go before the culprit are named.
pub const MOST_NAMED: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PageCause {
    /// How far the signal fell, within the last hour, and in how many seconds.
    pub fall: i64,
    pub seconds: u64,
    pub source: Source,
    /// Set if the source has stopped growing, and another workload has taken most of the last
    /// minutes' fall. The page keeps its culprit, but a move must go by what grows now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latest: Option<Box<PageCause>>,
}

/// What took most of the fall.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Source {
    Workload(GrowingWorkload),
    OutsidePods {
        growth: i64,
    },
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GrowingWorkload {
    /// The one of its pods that grew most, and by how much.
    pub pod: PodId,
    pub pod_growth: i64,
    pub owner: Option<Owner>,
    /// That of all its pods on the node.
    pub growth: i64,
    /// Who is evicted, in turn, before any of its pods is, if it goes on growing. There is no such
    /// list once the pod has gone, or for a disk that no threshold guards.
    pub evicted_first: Option<Vec<Victim>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Victim {
    pub pod: PodId,
    pub budget: BudgetCover,
}

impl GrowingWorkload {
    pub fn workload(&self) -> Workload {
        Workload::of(self.pod.clone(), self.owner.as_ref()).or_its_cron_job()
    }
}

impl PageCause {
    pub fn workload(&self) -> Option<&GrowingWorkload> {
        match &self.source {
            Source::Workload(workload) => Some(workload),
            Source::OutsidePods { .. } | Source::Unknown => None,
        }
    }

    /// The cause, and then who goes before it.
    pub fn sentences(&self, signal: Signal) -> Vec<String> {
        let grew = |growth| {
            let time = roughly(Duration::from_secs(self.seconds));
            format!("grew by {} in {time}", amount(signal.resource(), growth))
        };
        match &self.source {
            Source::Workload(culprit) => {
                let name = culprit.workload().short_name();
                let mut sentences = vec![format!(
                    "The cause is {name}, which {}.",
                    grew(culprit.growth)
                )];
                if let Some(victims) = &culprit.evicted_first {
                    sentences.extend(victim_sentences(victims));
                }
                sentences
            }
            Source::OutsidePods { growth } => {
                vec![format!(
                    "The cause is something outside the pods, which {}.",
                    grew(*growth)
                )]
            }
            Source::Unknown => vec!["No one workload is known to be the cause.".to_owned()],
        }
    }
}

fn victim_sentences(victims: &[Victim]) -> Vec<String> {
    if victims.is_empty() {
        return vec!["No other pod would be evicted before it.".to_owned()];
    }
    let pods_with = |cover| {
        let found = victims.iter().filter(|victim| victim.budget == cover);
        found.map(|victim| &victim.pod).collect::<Vec<_>>()
    };
    let all: Vec<_> = victims.iter().map(|victim| &victim.pod).collect();
    let mut sentences = vec![format!(
        "The kubelet would first evict {}.",
        some_of(&all, MOST_NAMED)
    )];
    let covered = pods_with(BudgetCover::Covered);
    if !covered.is_empty() {
        sentences.push(format!(
            "The kubelet would ignore the disruption budget of {}.",
            some_of(&covered, MOST_NAMED)
        ));
    }
    if !pods_with(BudgetCover::Unknown).is_empty() {
        sentences.push("Their disruption budgets could not all be read.".to_owned());
    }
    sentences
}
