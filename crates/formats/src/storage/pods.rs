//! What a recording keeps of each round of pods: who ranked first, who grew and who was stopped.
//!
//! These types are part of the recording format.

use evictcast_signals::Signal;
use serde::Deserialize;
use serde::Serialize;

use super::death::Death;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RecordedPods {
    /// How many pods could be evicted.
    pub candidates: usize,
    pub rankings: Vec<RecordedRanking>,
    #[serde(default, rename = "fates", skip_serializing_if = "Vec::is_empty")]
    pub outcomes: Vec<PodOutcome>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deaths: Vec<Death>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedRanking {
    /// The signals that rank alike, such as nodefs and imagefs on one disk.
    pub signals: Vec<String>,
    pub first: Vec<RankedPod>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub growing: Option<PodGrowth>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RankedPod {
    pub pod: String,
    pub usage: Option<i64>,
    pub request: i64,
    pub priority: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PodGrowth {
    pub pod: String,
    pub amount: i64,
    pub seconds: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "fate", rename_all = "kebab-case")]
pub enum PodOutcome {
    /// Evicted, turned away, preempted or drained. The message is Kubernetes's, and tells which.
    Disrupted {
        pod: String,
        message: String,
    },
    OomKilled {
        pod: String,
        container: String,
    },
    /// A leading pod left the list between two rounds, and no reason was seen.
    Vanished {
        pod: String,
    },
}

impl RecordedPods {
    pub fn of(&self, signal: Signal) -> Option<&RecordedRanking> {
        self.rankings
            .iter()
            .find(|ranking| ranking.signals.iter().any(|name| name == signal.name()))
    }
}
