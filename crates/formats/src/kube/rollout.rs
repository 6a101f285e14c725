//! How far a DaemonSet and its pods have got. Only the fields that say why one has not are read.

use serde::Deserialize;

use super::pod::Metadata;
use crate::base::yaml::or_default;

#[derive(Deserialize)]
pub struct DaemonSet {
    pub metadata: Metadata,
    #[serde(default, deserialize_with = "or_default")]
    status: DaemonSetStatus,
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
        status.observed_generation.is_some()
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
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    waiting: Option<Holdup>,
    terminated: Option<Holdup>,
}

/// The DaemonSet controller ties each pod to its node with this term.
const WANTED_NODE: &str = "/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/\
                           nodeSelectorTerms/0/matchFields/0/values/0";

impl PodStart {
    pub fn parse(json: &str) -> Option<Self> {
        let WrittenPod { spec, status } = serde_json::from_str(json).ok()?;
        let wanted = || Some(spec.affinity.pointer(WANTED_NODE)?.as_str()?.to_owned());
        Some(Self {
            node: spec.node_name.clone().or_else(wanted),
            holdup: status.holdup(),
        })
    }
}

impl Status {
    fn holdup(self) -> Option<Holdup> {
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
        if let Some(holdup) = containers.find_map(Container::holdup) {
            return Some(holdup);
        }
        (self.phase != "Running").then(|| Holdup {
            reason: self.phase,
            message: String::new(),
        })
    }
}

impl Container {
    fn holdup(self) -> Option<Holdup> {
        match (self.state.waiting, self.state.terminated) {
            // The pause says nothing. Why the container ended does.
            (Some(waiting), _) if waiting.reason == "CrashLoopBackOff" => {
                Some(self.last_state.terminated.unwrap_or(waiting))
            }
            (Some(waiting), _) => Some(waiting),
            (None, ended) => ended.filter(|ended| ended.reason != "Completed"),
        }
    }
}
