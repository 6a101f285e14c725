//! The few fields of a pod object that decide what becomes of it.

use std::collections::BTreeMap;
use std::fmt;
use std::time::SystemTime;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

#[derive(Deserialize)]
pub struct Pod {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    #[serde(deserialize_with = "name")]
    pub namespace: String,
    #[serde(deserialize_with = "name")]
    pub name: String,
    pub uid: String,
    #[serde(deserialize_with = "version")]
    pub resource_version: u64,
    creation_timestamp: Option<String>,
    pub deletion_timestamp: Option<String>,
    #[serde(default)]
    pub finalizers: Vec<String>,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    #[serde(default)]
    pub owner_references: Vec<Reference>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub node_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub phase: String,
    pub reason: String,
    pub message: String,
    start_time: Option<String>,
    conditions: Vec<Condition>,
    init_container_statuses: Vec<Container>,
    container_statuses: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    r#type: String,
    status: String,
    pub reason: String,
    pub message: String,
    last_transition_time: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    state: State,
}

#[derive(Default, Deserialize)]
struct State {
    terminated: Option<Exit>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exit {
    pub exit_code: i64,
    pub reason: String,
    finished_at: Option<String>,
}

/// The workload that made a pod. The pods of a namespace that have none share one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner {
    pub namespace: String,
    /// Its kind and name.
    pub workload: Option<(String, String)>,
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.workload {
            Some((kind, name)) => write!(f, "{kind} {}/{name}", self.namespace),
            None => write!(f, "none, in {}", self.namespace),
        }
    }
}

impl Pod {
    pub fn key(&self) -> String {
        format!("{}/{}", self.metadata.namespace, self.metadata.name)
    }

    pub fn is_failed(&self) -> bool {
        self.status.phase == "Failed"
    }

    pub fn disruption(&self) -> Option<&Condition> {
        let mut conditions = self.status.conditions.iter();
        conditions.find(|it| it.r#type == "DisruptionTarget" && it.status == "True")
    }

    /// How its containers ended, the init containers first.
    pub fn exits(&self) -> impl Iterator<Item = &Exit> {
        let all = self.status.init_container_statuses.iter().chain(&self.status.container_statuses);
        all.filter_map(|container| container.state.terminated.as_ref())
    }

    pub fn created(&self) -> Option<SystemTime> {
        time(&self.metadata.creation_timestamp)
    }

    /// No field says when a pod failed, so this is the latest time that it gives.
    pub fn ended(&self) -> Option<SystemTime> {
        let changes = self.status.conditions.iter().map(|it| &it.last_transition_time);
        let exits = self.exits().map(|exit| &exit.finished_at);
        let starts = [&self.metadata.creation_timestamp, &self.status.start_time];
        changes.chain(exits).chain(starts).filter_map(time).max()
    }

    /// A Deployment names its ReplicaSets for itself and a hash, which is also a label of the pod.
    pub fn owner(&self) -> Owner {
        let Metadata { namespace, labels, owner_references: references, .. } = &self.metadata;
        let reference = references.iter().find(|it| it.controller).or(references.first());
        let workload = reference.map(|Reference { kind, name, .. }| {
            let hash = labels.get("pod-template-hash").filter(|_| kind == "ReplicaSet");
            match hash.and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-')) {
                Some(deployment) => ("Deployment".to_owned(), deployment.to_owned()),
                None => (kind.clone(), name.clone()),
            }
        });
        Owner { namespace: namespace.clone(), workload }
    }
}

fn time(text: &Option<String>) -> Option<SystemTime> {
    humantime::parse_rfc3339(text.as_deref()?).ok()
}

/// Whether this can be an object's name, and so is safe as one segment of a path. A delete whose
/// name is empty would be a delete of the whole collection.
pub fn is_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 253
        && text.starts_with(is_plain)
        && text.chars().all(|c| is_plain(c) || c == '-' || c == '.')
}

fn name<'de, D: Deserializer<'de>>(source: D) -> Result<String, D::Error> {
    let text = String::deserialize(source)?;
    if is_name(&text) { Ok(text) } else { Err(D::Error::custom(format!("{text:?} is no name"))) }
}

/// A `resourceVersion`. Those of pods are integers that only grow.
pub fn version<'de, D: Deserializer<'de>>(source: D) -> Result<u64, D::Error> {
    let text = String::deserialize(source)?;
    text.parse().map_err(|_| D::Error::custom(format!("{text:?} is no resourceVersion")))
}

#[cfg(test)]
pub mod tests {
    use serde_json::{Value, json};

    use super::*;

    pub fn pod(mut metadata: Value, status: Value) -> Pod {
        for (key, value) in
            [("namespace", "shop"), ("name", "a"), ("uid", "u"), ("resourceVersion", "1")]
        {
            metadata[key] = value.into();
        }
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
            pod(json!({"labels": labels, "ownerReferences": references}), json!({})).owner()
        };
        assert_eq!(owner("ReplicaSet", "web-7d9f").to_string(), "Deployment shop/web");
        assert_eq!(owner("ReplicaSet", "web7d9f").to_string(), "ReplicaSet shop/web7d9f");
        assert_eq!(owner("StatefulSet", "db-7d9f").to_string(), "StatefulSet shop/db-7d9f");
        assert_eq!(pod(json!({}), json!({})).owner().workload, None);
    }

    #[test]
    fn a_pod_ended_at_the_latest_time_that_it_gives() {
        let [old, new] = ["2026-01-01T00:00:00Z", "2026-03-01T00:00:00Z"];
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
    fn nothing_that_could_change_a_path_is_a_name() {
        assert!(is_name("web-7d9f.x"));
        for text in ["", ".", "..", "a/b", "a?b", "a%2f", "a b", "A", &"a".repeat(254)] {
            assert!(!is_name(text), "{text:?}");
        }
    }
}
