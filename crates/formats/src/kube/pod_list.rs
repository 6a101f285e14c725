//! Reads the kubelet's `/pods`, or what `kubectl get pods` prints as JSON or YAML.
//!
//! Each Pod is cut down to a [`ListedPod`] as soon as it is parsed, so a long list takes little
//! memory.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::hash::{BuildHasher, RandomState};

use evictcast_signals::{Quantity, Volume};
use jiff::Timestamp;
use serde::Deserialize;

use super::cause::Ending;
use super::finish_reason::FinishReason;
use super::json::{self, JsonReader, MAX_PODS, name};
use super::labels::Labels;
use super::pod::{Annotations, ContainerStatus, Metadata, Pod, PodStatus, Terminated};
use super::pod_spec::{DiskVolumes, PodSpec};
use crate::base::yaml::{self, Limits, or_default};
use crate::kube::error::ObjectError;
use crate::kube::identity::{Owner, PodId, Workload};

/// Starts each line of `cleanup`'s archive. A list's items have no apiVersion or kind, and kubectl
/// needs both.
pub const ARCHIVED_POD: &str = r#"{"apiVersion":"v1","kind":"Pod","#;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListedPod {
    pub namespace: String,
    pub name: String,
    /// The uid that the kubelet knows it by, which for a mirror pod is its static pod's.
    pub uid: String,
    pub node: Option<String>,
    pub pod: evictcast_signals::Pod,
    pub disk_volumes: DiskVolumes,
    pub started: Option<Timestamp>,
    pub phase: String,
    pub is_evicted: bool,
    /// Why it was stopped or turned away, if something other than a plain deletion did that.
    pub ending: Option<Ending>,
    pub owner: Option<Owner>,
    pub labels: Labels,
    /// Set once it is being deleted: the time at which its grace period ends.
    pub deadline: Option<Timestamp>,
    /// Whether that period is zero, as the kubelet makes it once it has finished with the pod.
    pub has_no_grace: bool,
    pub finalizers: Vec<String>,
    pub containers: Vec<ListedContainer>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListedContainer {
    pub name: String,
    pub is_running: bool,
    /// The runtime's id of its present instance.
    pub id: Option<String>,
    pub restarts: u32,
    /// Its instances that have exited, the newest first. Kubernetes keeps two at most.
    pub exits: Vec<ContainerExit>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ContainerExit {
    pub id: Option<String>,
    pub code: i64,
    pub reason: String,
    /// The runtime's words, if it could not start the container.
    pub start_error: Option<String>,
    /// Whether the container has been started again since, or waits to be.
    pub is_previous: bool,
    pub started: Option<Timestamp>,
    pub finished: Option<Timestamp>,
}

impl ContainerExit {
    pub fn is_oom_kill(&self) -> bool {
        self.reason == "OOMKilled"
    }

    /// Whether SIGKILL ended it. The kubelet makes up the same code for a container that it has
    /// lost.
    pub fn was_killed(&self) -> bool {
        self.code == 137 && self.reason != "ContainerStatusUnknown"
    }
}

impl ListedPod {
    pub fn id(&self) -> PodId {
        PodId::new(&self.namespace, &self.name)
    }

    pub fn workload(&self) -> Workload {
        Workload::of(self.id(), self.owner.as_ref())
    }

    pub fn container(&self, name: &str) -> Option<&ListedContainer> {
        self.containers.iter().find(|status| status.name == name)
    }

    /// Whether the kubelet has yet to take it on. It lists a pod that it is about to turn away too.
    pub fn awaits_admission(&self) -> bool {
        self.phase == "Pending" && self.containers.is_empty()
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.phase.as_str(), "Succeeded" | "Failed")
    }
}

impl fmt::Display for ListedPod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// The pods of a list, or of several lists and single pods in a row, in the order of their names.
pub fn parse(text: &str) -> Result<Vec<ListedPod>, ObjectError> {
    parse_with(text, |reader, item| listed(reader.pod(item, parts)?))
}

/// For a list that is read again and again. A pod whose text has not changed is not parsed again.
#[derive(Default)]
pub struct PodCache {
    hasher: RandomState,
    /// By the hash of its text, each pod of the last list with the count of its parts.
    pods: HashMap<u64, (ListedPod, usize)>,
}

impl PodCache {
    pub fn parse(&mut self, text: &str) -> Result<Vec<ListedPod>, ObjectError> {
        let mut before = std::mem::take(&mut self.pods);
        parse_with(text, |reader, item| {
            let hash = self.hasher.hash_one(item);
            let (pod, parts) = if let Some((pod, parts)) = before.remove(&hash) {
                (reader.count(parts).map(|()| pod)?, parts)
            } else {
                let pod = reader.pod(item, parts)?;
                let parts = parts(&pod);
                (listed(pod)?, parts)
            };
            self.pods.insert(hash, (pod.clone(), parts));
            Ok(pod)
        })
    }
}

fn parse_with<'t>(
    text: &'t str,
    mut read: impl FnMut(&mut JsonReader<'t>, &'t str) -> Result<ListedPod, ObjectError>,
) -> Result<Vec<ListedPod>, ObjectError> {
    #[derive(Deserialize)]
    struct Top<'a> {
        #[serde(default, deserialize_with = "name")]
        kind: String,
        #[serde(default, borrow, deserialize_with = "json::pod_items")]
        items: Option<Vec<&'a str>>,
    }
    let mut reader = JsonReader::new(text)?;
    let mut pods = Vec::new();
    for value in reader.values() {
        let (top, text) = value?;
        let items = match top {
            Top { kind, .. } if kind == "Pod" => vec![text],
            Top {
                kind,
                items: Some(items),
            } if matches!(&*kind, "" | "List" | "PodList") => items,
            Top { kind, .. } => return Err(not_pods(&kind)),
        };
        for item in items {
            pods.push(read(&mut reader, item)?);
        }
    }
    Ok(in_order(pods))
}

/// Like [`parse`], for a file, which may also be what `kubectl get pods -o yaml` prints.
pub fn parse_saved(text: &str) -> Result<Vec<ListedPod>, ObjectError> {
    #[derive(Deserialize)]
    struct Top {
        #[serde(default, deserialize_with = "name")]
        kind: String,
        items: Option<Vec<Pod>>,
        #[serde(default, deserialize_with = "or_default")]
        metadata: Metadata,
        #[serde(default, deserialize_with = "or_default")]
        spec: PodSpec,
        #[serde(default, deserialize_with = "or_default")]
        status: PodStatus,
    }
    if json::looks_like_json(text) {
        return parse(text);
    }
    if !text.contains("metadata:") {
        return Err(ObjectError::NeitherYamlNorJson);
    }
    let documents = yaml::documents_within::<Option<Top>>(text, Limits::OBJECTS)?;
    let mut pods = Vec::new();
    for Top {
        kind,
        items,
        metadata,
        spec,
        status,
    } in documents.into_iter().flatten()
    {
        match (kind.as_str(), items) {
            ("Pod", _) => pods.push(listed(Pod {
                kind,
                metadata,
                spec,
                status,
            })?),
            ("" | "List" | "PodList", Some(items)) => {
                pods.extend(
                    items
                        .into_iter()
                        .map(listed)
                        .collect::<Result<Vec<_>, _>>()?,
                );
            }
            (kind, _) => return Err(not_pods(kind)),
        }
    }
    if pods.len() > MAX_PODS {
        return Err(ObjectError::TooManyPods);
    }
    Ok(in_order(pods))
}

fn not_pods(kind: &str) -> ObjectError {
    if kind.is_empty() {
        ObjectError::NoPodList
    } else {
        ObjectError::NotAPodList(kind.to_owned())
    }
}

fn listed(pod: Pod) -> Result<ListedPod, ObjectError> {
    match pod.kind.as_str() {
        "" | "Pod" => Ok(pod.into()),
        kind => Err(ObjectError::OtherKindAmongPods(kind.to_owned())),
    }
}

fn in_order(mut pods: Vec<ListedPod>) -> Vec<ListedPod> {
    pods.sort_by(|a, b| (&a.namespace, &a.name, &a.uid).cmp(&(&b.namespace, &b.name, &b.uid)));
    pods.dedup_by(|a, b| !a.uid.is_empty() && (&a.uid, &a.name) == (&b.uid, &b.name));
    pods
}

/// How many pods are Failed with reason Evicted, by workload. `None` is for those with no owner.
pub type EvictedPods = BTreeMap<Option<Workload>, usize>;

pub fn evicted_by_owner(pods: &[ListedPod]) -> EvictedPods {
    let mut counts = BTreeMap::new();
    for pod in pods.iter().filter(|pod| pod.is_evicted) {
        let owner = pod.owner.is_some().then(|| pod.workload());
        *counts.entry(owner).or_default() += 1;
    }
    counts
}

/// How many containers, volumes and finalizers are kept of a pod.
pub(super) fn parts(pod: &Pod) -> usize {
    pod.spec.parts() + pod.containers().count() + pod.metadata.finalizers.len()
}

impl From<Pod> for ListedPod {
    fn from(written: Pod) -> Self {
        let Annotations { source, mirror, .. } = &written.metadata.annotations;
        let mut pod = written.spec.to_pod();
        pod.is_static = mirror.is_some() || source.as_ref().is_some_and(|source| source != "api");
        pod.volumes
            .extend(written.spec.other_local_volumes().map(|name| Volume {
                name: name.to_owned(),
                ..Volume::default()
            }));
        let statuses: BTreeMap<_, _> = written
            .containers()
            .map(|status| (&status.name, status))
            .collect();
        for container in &mut pod.containers {
            // During a resize the kubelet ranks by what it has granted, not by what is asked for.
            let granted = statuses
                .get(&container.name)
                .and_then(|status| status.allocated_resources);
            let granted = granted
                .map(evictcast_signals::Resources::from)
                .unwrap_or_default();
            container.requests.memory = granted.memory.or(container.requests.memory);
            // The kernel kills at the limit that the cgroup has, however long a resize is pending.
            if let Some(status) = statuses.get(&container.name)
                && let Some(in_force) = status.resources
                && container.limits.memory.is_some()
            {
                container.limits.memory = in_force.memory_limit_or(container.limits.memory);
            }
        }
        if let Some(in_force) = written.status.resources
            && pod.limits.memory.is_some()
        {
            pod.limits.memory = in_force.memory_limit_or(pod.limits.memory);
        }
        // The same holds for a pod-level request, where what was granted includes the overhead.
        let granted = written
            .status
            .allocated_resources
            .and_then(|granted| evictcast_signals::Resources::from(granted).memory);
        if pod.requests.memory.is_some()
            && let Some(granted) = granted
        {
            let overhead = pod.overhead.memory.map_or(0, Quantity::value);
            pod.requests.memory = Some(Quantity::bytes(granted.value().saturating_sub(overhead)));
        }
        let metadata = &written.metadata;
        Self {
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            uid: mirror
                .as_ref()
                .filter(|uid| !uid.is_empty())
                .unwrap_or(&metadata.uid)
                .clone(),
            node: written
                .spec
                .node_name
                .clone()
                .filter(|node| !node.is_empty()),
            pod,
            disk_volumes: written.spec.disk_volumes(),
            started: written.started(),
            phase: written.status.phase.clone(),
            is_evicted: written.is_failed() && FinishReason::of(&written).is_evicted(),
            ending: Ending::of(&written),
            owner: written.owner().workload,
            labels: Labels::from(&metadata.labels),
            deadline: metadata.deletion_timestamp,
            has_no_grace: metadata.deletion_grace_period_seconds == Some(0),
            finalizers: metadata.finalizers.clone(),
            containers: statuses.into_values().map(ListedContainer::from).collect(),
        }
    }
}

impl From<&ContainerStatus> for ListedContainer {
    fn from(status: &ContainerStatus) -> Self {
        // The id becomes part of a path, so only a plain one is kept.
        let plain = |id: &Option<String>| {
            let (_, id) = id.as_ref()?.split_once("://")?;
            (!id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric()))
                .then(|| id.to_owned())
        };
        let present = status.state.terminated.as_ref();
        let exit = |exit: &Terminated| ContainerExit {
            // containerd gives the first reason, and Docker the second.
            start_error: matches!(exit.reason.as_str(), "StartError" | "ContainerCannotRun")
                .then(|| format!("{:.500}", exit.message.trim())),
            is_previous: !present.is_some_and(|present| std::ptr::eq(present, exit)),
            id: plain(&exit.container_id),
            code: exit.exit_code,
            reason: format!("{:.64}", exit.reason),
            started: exit.started_at,
            finished: exit.finished(),
        };
        Self {
            name: status.name.clone(),
            is_running: status.state.running.is_some(),
            id: plain(&status.container_id),
            restarts: status.restart_count,
            exits: status.exits().map(exit).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn during_a_resize_the_limit_is_the_one_in_force() {
        let limits = |status: serde_json::Value| {
            let asked = json!({"limits": {"memory": "2Gi"}});
            let pod = json!({
                "kind": "Pod",
                "metadata": {"name": "db"},
                "spec": {"resources": asked, "containers": [{"name": "db", "resources": asked}]},
                "status": {
                    "resources": status,
                    "containerStatuses": [{"name": "db", "resources": status}],
                },
            });
            let pod = parse(&pod.to_string()).unwrap().remove(0).pod;
            [pod.containers[0].limits, pod.limits].map(|all| all.memory.map(Quantity::value))
        };
        assert_eq!(
            limits(json!({"limits": {"memory": "512Mi"}})),
            [Some(512 << 20); 2]
        );
        assert_eq!(limits(json!({"requests": {"memory": "512Mi"}})), [None; 2]);
        assert_eq!(limits(json!({})), [Some(2 << 30); 2]);
        assert_eq!(limits(json!(null)), [Some(2 << 30); 2]);
    }

    #[test]
    fn the_cache_follows_each_change_and_keeps_only_the_last_list() {
        let pod = |name, phase| {
            json!({
                "metadata": {"name": name, "uid": name},
                "status": {"phase": phase},
            })
        };
        let mut cache = PodCache::default();
        for items in [
            vec![pod("a", "Running"), pod("b", "Running")],
            vec![pod("b", "Running"), pod("c", "Pending"), pod("a", "Failed")],
            vec![pod("c", "Pending")],
        ] {
            let text = json!({"items": items}).to_string();
            assert_eq!(cache.parse(&text), parse(&text));
            assert_eq!(cache.pods.len(), items.len());
        }
    }
}
