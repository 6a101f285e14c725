//! Azure's service may give the values of labels in any letter case. This puts back the case of
//! the words that we compare them with.

use evictcast_signals::{Condition, Signal};

use super::series::Labels;

const REASONS: [&str; 12] = [
    "DeletionByPodGC",
    "DeletionByTaintManager",
    "Evicted",
    "EvictionByEvictionAPI",
    "NodeAffinity",
    "NodeLost",
    "OOMKilled",
    "PreemptionByKubeScheduler",
    "PreemptionByScheduler",
    "Shutdown",
    "TerminationByKubelet",
    "UnexpectedAdmissionError",
];
const PHASES: [&str; 4] = ["Pending", "Running", "Succeeded", "Failed"];
const KINDS: [&str; 8] = [
    "CronJob",
    "DaemonSet",
    "Deployment",
    "Job",
    "Node",
    "Pod",
    "ReplicaSet",
    "StatefulSet",
];

pub(super) fn restore_case(labels: &mut Labels) {
    for (label, value) in labels {
        let signals = Signal::ALL.iter().map(|signal| signal.name());
        let conditions = Condition::ALL.iter().map(|condition| condition.name());
        match label.as_str() {
            "reason" => respell(value, REASONS),
            "phase" => respell(value, PHASES),
            "created_by_kind" | "owner_kind" => respell(value, KINDS),
            "signal" | "eviction_signal" => respell(value, signals),
            "condition" | "resource" => respell(value, conditions),
            _ => {}
        }
    }
}

fn respell(value: &mut String, words: impl IntoIterator<Item = &'static str>) {
    if let Some(word) = words
        .into_iter()
        .find(|word| word.eq_ignore_ascii_case(value))
    {
        word.clone_into(value);
    }
}
