//! How far a DaemonSet and its pods have got. Only the fields that say why one has not are read.

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::base::yaml::or_default;

#[derive(Deserialize)]
pub struct DaemonSet {
    pub metadata: DaemonSetMetadata,
    #[serde(default, deserialize_with = "or_default")]
    status: DaemonSetStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DaemonSetMetadata {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    generation: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DaemonSetStatus {
    /// It is missing until the controller has looked at the DaemonSet.
    observed_generation: Option<i64>,
    desired_number_scheduled: u32,
    current_number_scheduled: u32,
}

impl DaemonSet {
    /// Whether every node that it wants has a pod.
    pub fn has_all_its_pods(&self) -> bool {
        let status = &self.status;
        status.observed_generation >= Some(self.metadata.generation)
            && status.current_number_scheduled >= status.desired_number_scheduled
    }
}

/// What stands between a pod and running, from the JSON of the whole Pod.
pub struct PodStart {
    /// The node that it is on, or that its DaemonSet made it for.
    pub node: Option<String>,
    /// `None` if all its containers run.
    pub holdup: Option<Holdup>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Holdup {
    /// Kubernetes' own word, such as `ImagePullBackOff`.
    pub reason: String,
    pub message: String,
    /// Set if its container keeps ending. The reason and the message are those of the last end.
    #[serde(skip)]
    pub restarts: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WrittenPod {
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Option<String>,
    affinity: serde_json::Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    #[serde(flatten)]
    own: Holdup,
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<Condition>,
    #[serde(deserialize_with = "or_default")]
    init_container_statuses: Vec<Container>,
    #[serde(deserialize_with = "or_default")]
    container_statuses: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    #[serde(flatten)]
    why: Holdup,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    state: State,
    last_state: State,
    restart_count: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    waiting: Option<Holdup>,
    terminated: Option<Ended>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Ended {
    finished_at: Option<Timestamp>,
    #[serde(flatten)]
    why: Holdup,
}

/// The kubelet forgets a container's crashes once it has run for this long.
const STEADY: SignedDuration = SignedDuration::from_mins(10);

/// The DaemonSet controller ties each pod to its node with this term.
const WANTED_NODE: &str = "/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/\
                           nodeSelectorTerms/0/matchFields/0/values/0";

impl PodStart {
    pub fn parse(json: &str, now: Timestamp) -> Option<Self> {
        let WrittenPod { spec, status } = serde_json::from_str(json).ok()?;
        let wanted = || Some(spec.affinity.pointer(WANTED_NODE)?.as_str()?.to_owned());
        Some(Self {
            node: spec.node_name.clone().or_else(wanted),
            holdup: status.holdup(now),
        })
    }
}

impl Status {
    fn holdup(self, now: Timestamp) -> Option<Holdup> {
        if !self.own.reason.is_empty() {
            return Some(self.own);
        }
        for condition in self.conditions {
            if condition.r#type == "PodScheduled" && condition.status == "False" {
                return Some(condition.why);
            }
        }
        let containers = self.init_container_statuses.into_iter();
        let mut containers = containers.chain(self.container_statuses);
        if let Some(holdup) = containers.find_map(|container| container.holdup(now)) {
            return Some(holdup);
        }
        (self.phase != "Running").then(|| Holdup {
            reason: self.phase,
            ..Holdup::default()
        })
    }
}

impl Container {
    fn holdup(self, now: Timestamp) -> Option<Holdup> {
        let crash = |ended: Ended| Holdup {
            restarts: Some(self.restart_count),
            ..ended.why
        };
        let last_end = self.last_state.terminated;
        match (self.state.waiting, self.state.terminated) {
            // The pause says nothing. Why the container ended does.
            (Some(waiting), _) if waiting.reason == "CrashLoopBackOff" => {
                Some(last_end.map_or(waiting, crash))
            }
            (Some(waiting), _) => Some(waiting),
            (None, Some(ended)) if ended.why.reason == "Completed" => None,
            (None, Some(ended)) => Some(crash(ended)),
            // It runs, but perhaps only between two crashes. A reboot ends it as Unknown.
            (None, None) => {
                let ended = last_end.filter(|ended| ended.why.reason != "Unknown")?;
                let is_recent = now.duration_since(ended.finished_at?) < STEADY;
                (self.restart_count > 1 && is_recent).then(|| crash(ended))
            }
        }
    }
}
