//! Finds what happened to pods between two rounds: evictions, rejections and OOM kills.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::kube::message::{ActionKind, KubeletAction};
use crate::kube::pod_list::ListedPod;
use crate::storage::pods::{PodOutcome, RecordedPods};

/// A storm can turn away hundreds of pods in one round.
const MAX_OUTCOMES: usize = 100;

/// What was last seen of each pod, by uid, so that each outcome is reported once.
#[derive(Default)]
pub struct PodOutcomes(Option<BTreeMap<String, Seen>>);

struct Seen {
    name: String,
    is_disrupted: bool,
    is_leaving: bool,
    oom_killed: Option<Timestamp>,
}

impl PodOutcomes {
    /// What has happened to pods since the last call. `recorded` is the ranking of that call.
    pub fn since_last(&mut self, pods: &[ListedPod], recorded: &RecordedPods) -> Vec<PodOutcome> {
        let last_kill = |pod: &ListedPod| {
            let containers = pod.containers.iter();
            containers.filter_map(|status| Some((status.oom_killed?, status.name.clone()))).max()
        };
        let seen = |pod: &ListedPod| Seen {
            name: pod.to_string(),
            is_disrupted: pod.disruption.is_some(),
            is_leaving: pod.disruption.is_some() || pod.deadline.is_some() || pod.is_finished(),
            oom_killed: last_kill(pod).map(|(started, _)| started),
        };
        let now = pods.iter().map(|pod| (pod.uid.clone(), seen(pod))).collect();
        let Some(mut before) = self.0.replace(now) else { return Vec::new() };

        let mut outcomes = Vec::new();
        for pod in pods {
            let was = before.remove(&pod.uid);
            if let Some(message) = pod.disruption.clone()
                && !was.as_ref().is_some_and(|was| was.is_disrupted)
            {
                outcomes.push(PodOutcome::Disrupted { pod: pod.to_string(), message });
            } else if let Some((started, container)) = last_kill(pod)
                && Some(started) > was.and_then(|was| was.oom_killed)
            {
                outcomes.push(PodOutcome::OomKilled { pod: pod.to_string(), container });
            }
        }
        // A DaemonSet deletes its evicted pod within seconds, often before we have seen why.
        let leads = |name: &str| {
            let mut ranked = recorded.rankings.iter().flat_map(|ranking| &ranking.first);
            ranked.any(|ranked| ranked.pod == name)
        };
        let vanished = before.into_values().filter(|was| !was.is_leaving && leads(&was.name));
        outcomes.extend(vanished.map(|was| PodOutcome::Vanished { pod: was.name }));
        // If the list must be cut, rejections are dropped before evictions for node pressure.
        outcomes.sort_by_cached_key(|outcome| match outcome {
            PodOutcome::Disrupted { message, .. } => KubeletAction::parse(message)
                .is_none_or(|action| action.kind != ActionKind::NodePressure),
            _ => false,
        });
        outcomes.truncate(MAX_OUTCOMES);
        outcomes
    }
}
