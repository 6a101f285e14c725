//! The kubelet's `/pods`, or `kubectl get pods -o json`. Only the listed fields are ever read.

use std::collections::BTreeMap;
use std::fmt;

use evictcast_signals::{Pod, Volume};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::{self, Document, name};
use crate::manifest::{Resources, Spec, or_default};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listed {
    pub namespace: String,
    pub name: String,
    /// The uid that the kubelet knows it by, which for a mirror pod is its static pod's.
    pub uid: String,
    pub node: Option<String>,
    pub pod: Pod,
    pub phase: String,
    pub is_evicted: bool,
    /// Why it was stopped or turned away, if something other than a plain deletion did that.
    pub disruption: Option<String>,
    /// Its first owner's kind and name.
    pub owner: Option<(String, String)>,
    /// Set once it is being deleted: the time at which its grace period ends.
    pub deadline: Option<Timestamp>,
    /// Whether that period is zero, as the kubelet makes it once it has finished with the pod.
    pub has_no_grace: bool,
    pub finalizers: Vec<String>,
    pub containers: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerStatus {
    pub name: String,
    pub is_running: bool,
    /// When the instance started that the OOM killer last ended.
    pub oom_killed: Option<Timestamp>,
    /// The runtime's ids of its instances that have exited, each with its start.
    pub dead: Vec<(String, Option<Timestamp>)>,
}

impl Listed {
    pub fn is_finished(&self) -> bool {
        matches!(self.phase.as_str(), "Succeeded" | "Failed")
    }
}

impl fmt::Display for Listed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// The pods of a list, or of several lists and single pods in a row, in the order of their names.
pub fn parse(text: &str) -> Result<Vec<Listed>, String> {
    #[derive(Deserialize)]
    struct Top<'a> {
        #[serde(default, deserialize_with = "name")]
        kind: String,
        #[serde(default, borrow, deserialize_with = "json::present")]
        items: Option<&'a RawValue>,
    }
    let (mut document, mut pods) = (Document::new(text)?, Vec::new());
    for value in document.values() {
        let value = value?;
        let items = match document.parse(value)? {
            Top { kind, .. } if kind == "Pod" => vec![value],
            Top { kind, items: Some(items) } if matches!(&*kind, "" | "List" | "PodList") => {
                json::items(items)?
            }
            Top { kind, .. } if kind.is_empty() => return Err("it has no list of pods".to_owned()),
            Top { kind, .. } => return Err(format!("it is a {kind}, not a list of pods")),
        };
        for item in items {
            let object: Object = document.pod(item, Object::parts)?;
            if !matches!(&*object.kind, "" | "Pod") {
                return Err(format!("it lists a {}, not only pods", object.kind));
            }
            pods.push(object.into_listed());
        }
    }
    pods.sort_by(|a, b| (&a.namespace, &a.name, &a.uid).cmp(&(&b.namespace, &b.name, &b.uid)));
    pods.dedup_by(|a, b| !a.uid.is_empty() && (&a.uid, &a.name) == (&b.uid, &b.name));
    Ok(pods)
}

/// How many pods are Failed with reason Evicted, by owner.
pub fn evicted_by_owner(pods: &[Listed]) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for pod in pods.iter().filter(|pod| pod.is_evicted) {
        let owner =
            pod.owner.as_ref().map(|(kind, name)| format!("{kind} {}/{name}", pod.namespace));
        *counts.entry(owner.unwrap_or("no owner".to_owned())).or_default() += 1;
    }
    counts
}

#[derive(Deserialize)]
struct Object {
    #[serde(default, deserialize_with = "name")]
    kind: String,
    metadata: Metadata,
    #[serde(default, deserialize_with = "or_default")]
    spec: Spec,
    #[serde(default, deserialize_with = "or_default")]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    #[serde(deserialize_with = "name")]
    namespace: String,
    #[serde(deserialize_with = "name")]
    name: String,
    #[serde(deserialize_with = "name")]
    uid: String,
    #[serde(deserialize_with = "or_default")]
    annotations: Annotations,
    #[serde(deserialize_with = "or_default")]
    owner_references: Vec<Owner>,
    deletion_timestamp: Option<Timestamp>,
    deletion_grace_period_seconds: Option<i64>,
    #[serde(deserialize_with = "or_default")]
    finalizers: Vec<String>,
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(rename = "kubernetes.io/config.source")]
    source: Option<String>,
    #[serde(rename = "kubernetes.io/config.mirror")]
    mirror: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Owner {
    kind: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    #[serde(deserialize_with = "name")]
    phase: String,
    #[serde(deserialize_with = "or_default")]
    reason: String,
    #[serde(deserialize_with = "or_default")]
    message: String,
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<Condition>,
    #[serde(deserialize_with = "or_default")]
    init_container_statuses: Vec<Reported>,
    #[serde(deserialize_with = "or_default")]
    container_statuses: Vec<Reported>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reported {
    #[serde(deserialize_with = "name")]
    name: String,
    #[serde(deserialize_with = "or_default")]
    state: State,
    #[serde(deserialize_with = "or_default")]
    last_state: State,
    allocated_resources: Option<Resources>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    #[serde(deserialize_with = "or_default")]
    message: String,
}

#[derive(Default, Deserialize)]
struct State {
    running: Option<Instance>,
    terminated: Option<Instance>,
}

#[derive(Deserialize)]
struct Instance {
    #[serde(rename = "containerID")]
    id: Option<String>,
    #[serde(rename = "startedAt")]
    started: Option<Timestamp>,
    reason: Option<String>,
}

impl Object {
    fn parts(&self) -> usize {
        let Status { init_container_statuses: init, container_statuses: others, .. } = &self.status;
        self.spec.parts() + init.len() + others.len() + self.metadata.finalizers.len()
    }

    fn into_listed(self) -> Listed {
        let Self { metadata, spec, status, .. } = self;
        let Annotations { source, mirror } = metadata.annotations;
        let mut pod = spec.to_pod();
        pod.is_static = mirror.is_some() || source.is_some_and(|source| source != "api");
        pod.volumes.extend(spec.other_local_volumes().map(|name| {
            let mut volume = Volume::default();
            volume.name = name.to_owned();
            volume
        }));

        let reported = status.init_container_statuses.into_iter().chain(status.container_statuses);
        let reported: BTreeMap<_, _> = reported.map(|own| (own.name.clone(), own)).collect();
        for container in &mut pod.containers {
            // During a resize the kubelet ranks by what it has granted, not by what is asked for.
            let granted = reported.get(&container.name).and_then(|own| own.allocated_resources);
            let granted = granted.map(evictcast_signals::Resources::from).unwrap_or_default();
            container.requests.memory = granted.memory.or(container.requests.memory);
        }
        // An evicted pod that exits with 0 ends as Succeeded, with only this condition to tell.
        let is_disruption =
            |own: &&Condition| own.r#type == "DisruptionTarget" && own.status == "True";
        let disruption = match status.conditions.iter().find(is_disruption) {
            _ if status.phase == "Failed" && !status.reason.is_empty() => Some(&status.message),
            condition => condition.map(|own| &own.message),
        };
        Listed {
            disruption: disruption.map(|message| format!("{message:.500}")),
            namespace: metadata.namespace,
            name: metadata.name,
            uid: mirror.filter(|uid| !uid.is_empty()).unwrap_or(metadata.uid),
            node: spec.node_name.filter(|node| !node.is_empty()),
            pod,
            is_evicted: status.phase == "Failed" && status.reason == "Evicted",
            phase: status.phase,
            owner: metadata.owner_references.into_iter().next().map(|own| (own.kind, own.name)),
            deadline: metadata.deletion_timestamp,
            has_no_grace: metadata.deletion_grace_period_seconds == Some(0),
            finalizers: metadata.finalizers,
            containers: reported.into_values().map(Reported::into_status).collect(),
        }
    }
}

impl Reported {
    fn into_status(self) -> ContainerStatus {
        let exited = [self.state.terminated, self.last_state.terminated];
        let oom_killed = exited
            .iter()
            .flatten()
            .find(|own| own.reason.as_deref() == Some("OOMKilled"))
            .and_then(|own| own.started);
        let dead = exited.into_iter().flatten().filter_map(|Instance { id, started, .. }| {
            // The id becomes part of a path.
            let id = id?.split_once("://")?.1.to_owned();
            (!id.is_empty() && id.bytes().all(|c| c.is_ascii_alphanumeric()))
                .then_some((id, started))
        });
        ContainerStatus {
            name: self.name,
            is_running: self.state.running.is_some(),
            oom_killed,
            dead: dead.collect(),
        }
    }
}
