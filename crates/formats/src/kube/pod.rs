//! A Pod as the API server and the kubelet write it. Only the fields that we use are read.

use std::collections::BTreeMap;
use std::fmt;
use std::time::SystemTime;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::json::name;
use super::pod_spec::{PodSpec, Requirements, Resources};
use crate::base::yaml::or_default;
use crate::kube::identity::Owner;

#[derive(Deserialize)]
pub struct Pod {
    /// The items of a `PodList` have none.
    #[serde(default, deserialize_with = "name")]
    pub kind: String,
    pub metadata: Metadata,
    #[serde(default, deserialize_with = "or_default")]
    pub spec: PodSpec,
    #[serde(default, deserialize_with = "or_default")]
    pub status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    #[serde(deserialize_with = "name")]
    pub namespace: String,
    #[serde(deserialize_with = "name")]
    pub name: String,
    #[serde(deserialize_with = "name")]
    pub uid: String,
    pub resource_version: Option<String>,
    creation_timestamp: Option<String>,
    pub deletion_timestamp: Option<Timestamp>,
    pub deletion_grace_period_seconds: Option<i64>,
    #[serde(deserialize_with = "or_default")]
    pub finalizers: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "or_default")]
    pub annotations: Annotations,
    #[serde(deserialize_with = "or_default")]
    pub owner_references: Vec<OwnerReference>,
}

impl Metadata {
    pub fn key(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// With no controller, the first owner stands in.
    pub fn controller(&self) -> Option<&OwnerReference> {
        let references = &self.owner_references;
        references
            .iter()
            .find(|owner| owner.controller)
            .or(references.first())
    }
}

#[derive(Default, Deserialize)]
pub struct Annotations {
    #[serde(rename = "kubernetes.io/config.source")]
    pub source: Option<String>,
    #[serde(rename = "kubernetes.io/config.mirror")]
    pub mirror: Option<String>,
    /// On our agent's pod, its `--web.private-port`.
    #[serde(rename = "evictcast/private-port")]
    pub private_port: Option<String>,
    /// What a `VerticalPodAutoscaler` has changed in the pod.
    #[serde(rename = "vpaUpdates")]
    pub vpa_updates: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub(super) controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    #[serde(deserialize_with = "name")]
    pub phase: String,
    #[serde(deserialize_with = "or_default")]
    pub reason: String,
    #[serde(deserialize_with = "or_default")]
    pub message: String,
    start_time: Option<String>,
    pub allocated_resources: Option<Resources>,
    pub resources: Option<Requirements>,
    #[serde(deserialize_with = "or_default")]
    pub conditions: Vec<PodCondition>,
    #[serde(deserialize_with = "or_default")]
    pub(super) init_container_statuses: Vec<ContainerStatus>,
    #[serde(deserialize_with = "or_default")]
    pub(super) container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodCondition {
    pub r#type: String,
    pub status: String,
    #[serde(deserialize_with = "or_default")]
    pub reason: String,
    #[serde(deserialize_with = "or_default")]
    pub message: String,
    last_transition_time: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    #[serde(deserialize_with = "name")]
    pub name: String,
    #[serde(deserialize_with = "or_default")]
    pub state: ContainerState,
    #[serde(rename = "containerID")]
    pub container_id: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub restart_count: u32,
    #[serde(deserialize_with = "or_default")]
    last_state: ContainerState,
    pub allocated_resources: Option<Resources>,
    /// What its cgroup has now. During a resize the spec has what was asked for.
    pub resources: Option<Requirements>,
}

#[derive(Default, Deserialize)]
pub struct ContainerState {
    pub running: Option<IgnoredAny>,
    pub terminated: Option<Terminated>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Terminated {
    #[serde(rename = "containerID")]
    pub container_id: Option<String>,
    pub exit_code: i64,
    #[serde(deserialize_with = "or_default")]
    pub reason: String,
    #[serde(deserialize_with = "or_default")]
    pub message: String,
    pub started_at: Option<Timestamp>,
    finished_at: Option<String>,
}

impl PodCondition {
    pub fn since(&self) -> Option<Timestamp> {
        self.last_transition_time.as_ref()?.parse().ok()
    }
}

impl Terminated {
    /// A container that never ran has the start of 1970 here.
    pub fn finished(&self) -> Option<Timestamp> {
        self.finished_at
            .as_ref()?
            .parse()
            .ok()
            .filter(|time| *time > Timestamp::UNIX_EPOCH)
    }
}

impl ContainerStatus {
    /// The instances of the container that have exited, the newest first.
    pub fn exits(&self) -> impl Iterator<Item = &Terminated> {
        self.state
            .terminated
            .iter()
            .chain(&self.last_state.terminated)
    }
}

/// The workload that made a pod. The pods of a namespace that have none share one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OwnerGroup {
    pub namespace: String,
    pub workload: Option<Owner>,
}

impl fmt::Display for OwnerGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.workload {
            Some(Owner { kind, name }) => write!(f, "{kind} {}/{name}", self.namespace),
            None => write!(f, "none, in {}", self.namespace),
        }
    }
}

impl Pod {
    pub fn key(&self) -> String {
        self.metadata.key()
    }

    pub fn is_failed(&self) -> bool {
        self.status.phase == "Failed"
    }

    /// The init containers come first.
    pub fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.status
            .init_container_statuses
            .iter()
            .chain(&self.status.container_statuses)
    }

    /// A pod's `resourceVersion` is an integer that only grows.
    pub fn resource_version(&self) -> Option<u64> {
        self.metadata.resource_version.as_ref()?.parse().ok()
    }

    pub fn created(&self) -> Option<SystemTime> {
        time(&self.metadata.creation_timestamp)
    }

    pub fn started(&self) -> Option<Timestamp> {
        let written = self.status.start_time.as_ref();
        let written = written.or(self.metadata.creation_timestamp.as_ref());
        written?.parse().ok()
    }

    /// When a pod that has finished last lost one of its conditions.
    pub(super) fn went_down(&self) -> Option<Timestamp> {
        // A pod that was never ready has had those conditions False from its first moments.
        const FIRST_MOMENTS: SignedDuration = SignedDuration::from_secs(5);

        let conditions = self.status.conditions.iter();
        let lost = conditions.filter(|condition| condition.status == "False");
        let last = lost.filter_map(PodCondition::since).max()?;
        let is_start = |started| last.duration_since(started) <= FIRST_MOMENTS;
        (!self.started().is_some_and(is_start)).then_some(last)
    }

    /// No field says when a pod failed, so this is the latest time that it gives.
    pub fn ended(&self) -> Option<SystemTime> {
        let changes = self
            .status
            .conditions
            .iter()
            .map(|condition| &condition.last_transition_time);
        let exits = self
            .containers()
            .filter_map(|status| Some(&status.state.terminated.as_ref()?.finished_at));
        let starts = [&self.metadata.creation_timestamp, &self.status.start_time];
        changes.chain(exits).chain(starts).filter_map(time).max()
    }

    /// A Deployment names its ReplicaSets for itself and a hash, which is also a label of the pod.
    pub fn owner(&self) -> OwnerGroup {
        let Metadata {
            namespace, labels, ..
        } = &self.metadata;
        let workload = self.controller().map(|OwnerReference { kind, name, .. }| {
            for (label, maker) in MAKERS_OF_REPLICA_SETS {
                if kind == "ReplicaSet"
                    && let Some(hash) = labels.get(label)
                    && let Some(name) = name.strip_suffix(hash).and_then(|it| it.strip_suffix('-'))
                {
                    return Owner::new(maker, name);
                }
            }
            Owner::new(kind, name)
        });
        OwnerGroup {
            namespace: namespace.clone(),
            workload,
        }
    }

    pub fn controller(&self) -> Option<&OwnerReference> {
        self.metadata.controller()
    }
}

/// Each has a label for the hash that ends its ReplicaSets' names. A Rollout is Argo's.
const MAKERS_OF_REPLICA_SETS: [(&str, &str); 2] = [
    ("pod-template-hash", "Deployment"),
    ("rollouts-pod-template-hash", "Rollout"),
];

fn time(text: &Option<String>) -> Option<SystemTime> {
    humantime::parse_rfc3339(text.as_deref()?).ok()
}

/// Whether this part of a name is one that Kubernetes makes up. Those have no vowels.
pub fn is_generated(part: &str) -> bool {
    (5..=10).contains(&part.len())
        && part
            .chars()
            .all(|c| "bcdfghjklmnpqrstvwxz0123456789".contains(c))
}

/// Whether this can be an object's name, and so is safe as one segment of a path. A delete whose
/// name is empty would be a delete of the whole collection.
pub fn is_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 253
        && text.starts_with(is_plain)
        && text.chars().all(|c| is_plain(c) || c == '-' || c == '.')
}

#[cfg(test)]
pub mod tests {
    use serde_json::{Value, json};

    use super::*;

    pub fn pod(mut metadata: Value, status: Value) -> Pod {
        metadata["namespace"] = "shop".into();
        serde_json::from_value(json!({"metadata": metadata, "status": status})).unwrap()
    }

    #[test]
    fn a_replica_set_is_a_deployment_only_if_it_bears_the_hash() {
        let owner = |kind, name| {
            let references = json!([
                {"kind": "ConfigMap", "name": "other"},
                {"kind": kind, "name": name, "controller": true},
            ]);
            let labels = json!({"pod-template-hash": "7d9f"});
            pod(
                json!({"labels": labels, "ownerReferences": references}),
                json!({}),
            )
            .owner()
        };
        assert_eq!(
            owner("ReplicaSet", "web-7d9f").to_string(),
            "Deployment shop/web"
        );
        assert_eq!(
            owner("ReplicaSet", "web7d9f").to_string(),
            "ReplicaSet shop/web7d9f"
        );
        assert_eq!(
            owner("StatefulSet", "db-7d9f").to_string(),
            "StatefulSet shop/db-7d9f"
        );
        assert_eq!(pod(json!({}), json!({})).owner().workload, None);
    }

    #[test]
    fn a_pod_ended_at_the_latest_time_that_it_gives() {
        let old = "2026-01-01T00:00:00Z";
        let new = "2026-03-01T00:00:00Z";
        for status in [
            json!({"startTime": new}),
            json!({"conditions": [{"lastTransitionTime": new}, {"lastTransitionTime": null}]}),
            json!({"containerStatuses": [{"state": {"terminated": {"finishedAt": new}}}]}),
        ] {
            let ended = pod(json!({"creationTimestamp": old}), status).ended();
            assert_eq!(ended, humantime::parse_rfc3339(new).ok());
        }
    }

    #[test]
    fn a_hook_may_sleep_for_as_long_as_the_api_allows() {
        let container = json!({"lifecycle": {"preStop": {"sleep": {"seconds": i64::MAX}}}});
        let pod = json!({"metadata": {}, "spec": {"containers": [container]}});
        assert!(serde_json::from_value::<Pod>(pod).is_ok());
    }

    #[test]
    fn nothing_that_could_change_a_path_is_a_name() {
        assert!(is_name("web-7d9f.x"));
        for text in [
            "",
            ".",
            "..",
            "a/b",
            "a?b",
            "a%2f",
            "a b",
            "A",
            &"a".repeat(254),
        ] {
            assert!(!is_name(text), "{text:?}");
        }
    }
}
