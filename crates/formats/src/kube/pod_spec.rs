//! The parts of a pod's `spec` that bear on eviction, and their form for the engine.

use std::time::Duration;

use evictcast_signals::{
    Condition, Pod, Quantity, Resource, Role, {self as signals},
};
use serde::de::{Error, IgnoredAny, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::labels::labels;
use super::scheduling::PlacementRules;
use super::taint::{Taint, Toleration};
use crate::base::yaml::{At, or_default};

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    #[serde(deserialize_with = "or_default")]
    pub containers: Vec<Container>,
    #[serde(deserialize_with = "or_default")]
    init_containers: Vec<Container>,
    #[serde(deserialize_with = "or_default")]
    resources: Requirements,
    #[serde(deserialize_with = "or_default")]
    overhead: Resources,
    #[serde(deserialize_with = "or_default")]
    volumes: Vec<Volume>,
    #[serde(deserialize_with = "or_default")]
    tolerations: Vec<Toleration>,
    termination_grace_period_seconds: Option<i64>,
    pub priority: Option<i32>,
    pub priority_class_name: Option<At<String>>,
    pub restart_policy: Option<String>,
    pub node_name: Option<String>,
    /// Few commands need these two, so a fault in them counts only there.
    node_selector: Value,
    affinity: Value,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    #[serde(deserialize_with = "or_default")]
    pub name: String,
    pub image: Option<String>,
    #[serde(deserialize_with = "ports")]
    pub ports: Vec<Port>,
    #[serde(deserialize_with = "or_default")]
    resources: Requirements,
    restart_policy: Option<String>,
    pub liveness_probe: Option<Probe>,
    #[serde(deserialize_with = "or_default")]
    pub lifecycle: Lifecycle,
}

#[derive(Debug)]
pub struct Port {
    pub name: String,
    pub container_port: u16,
}

/// No port bears on eviction, so one that a template has left unfinished is no fault.
fn ports<'de, D: Deserializer<'de>>(field: D) -> Result<Vec<Port>, D::Error> {
    let written = Value::deserialize(field)?;
    let port = |port: &Value| {
        let name = port["name"].as_str().unwrap_or_default().to_owned();
        Some(Port {
            name,
            container_port: port["containerPort"].as_u64()?.try_into().ok()?,
        })
    };
    Ok(written
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(port)
        .collect())
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Probe {
    pub period_seconds: Option<u32>,
    pub failure_threshold: Option<u32>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Lifecycle {
    #[serde(deserialize_with = "or_default")]
    pub pre_stop: Hook,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Hook {
    #[serde(deserialize_with = "or_default")]
    pub sleep: Sleep,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Sleep {
    pub seconds: u64,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Requirements {
    #[serde(deserialize_with = "or_default")]
    requests: Resources,
    #[serde(deserialize_with = "or_default")]
    limits: Resources,
}

impl Requirements {
    /// The memory limit in force, if these are from a status. A status that gives no memory at all
    /// says nothing, as that of a container which has not started, and then the spec's limit holds.
    pub(super) fn memory_limit_or(self, of_spec: Option<Quantity>) -> Option<Quantity> {
        if self.requests.memory.is_none() && self.limits.memory.is_none() {
            return of_spec;
        }
        self.limits.memory.map(|limit| limit.0)
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Resources {
    cpu: Option<WrittenQuantity>,
    memory: Option<WrittenQuantity>,
    ephemeral_storage: Option<WrittenQuantity>,
}

#[derive(Clone, Copy, Debug)]
pub struct WrittenQuantity(pub Quantity);

impl<'de> Deserialize<'de> for WrittenQuantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        /// An error from a visitor gets the value's own line and column, so a visitor is used.
        struct Text;
        impl Visitor<'_> for Text {
            type Value = WrittenQuantity;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a quantity in quotes, such as \"100Mi\"")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<WrittenQuantity, E> {
                text.parse().map(WrittenQuantity).map_err(E::custom)
            }
        }
        deserializer.deserialize_string(Text)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    #[serde(deserialize_with = "or_default")]
    name: String,
    empty_dir: Option<EmptyDir>,
    config_map: Option<IgnoredAny>,
    git_repo: Option<IgnoredAny>,
    host_path: Option<HostPath>,
    persistent_volume_claim: Option<IgnoredAny>,
    ephemeral: Option<IgnoredAny>,
}

/// Which volumes a pod has that could fill its node's disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DiskVolumes {
    None,
    /// Only host paths and claims, which the kubelet does not charge to the pod.
    Uncounted,
    /// It has an emptyDir on disk, or its volumes are not known.
    #[default]
    MayBeCounted,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct HostPath {
    #[serde(deserialize_with = "or_default")]
    path: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EmptyDir {
    #[serde(deserialize_with = "or_default")]
    medium: String,
    size_limit: Option<WrittenQuantity>,
}

/// The API server gives a resource that has only a limit a request of the same size.
pub fn default_requests(requests: &mut signals::Resources, limits: &signals::Resources) {
    requests.cpu = requests.cpu.or(limits.cpu);
    requests.memory = requests.memory.or(limits.memory);
    requests.storage = requests.storage.or(limits.storage);
}

/// What the scheduler counts a pod as, after `PodRequests`. The kubelet's ranking can count less.
pub fn scheduled_request(pod: &Pod, resource: Resource) -> i64 {
    let part = |all: signals::Resources| {
        if resource == Resource::Memory {
            all.memory
        } else {
            all.storage
        }
        .map(Quantity::value)
    };
    part(pod.requests)
        .or(part(pod.container_requests()))
        .unwrap_or(0)
        .saturating_add(part(pod.overhead).unwrap_or(0))
}

impl From<Resources> for signals::Resources {
    fn from(written: Resources) -> Self {
        let mut resources = Self::default();
        [resources.cpu, resources.memory, resources.storage] =
            [written.cpu, written.memory, written.ephemeral_storage].map(|amount| Some(amount?.0));
        resources
    }
}

impl PodSpec {
    pub fn tolerates(&self, condition: Condition) -> bool {
        let taint = Taint::no_schedule(&taint(condition), "");
        self.tolerations.iter().any(|it| it.tolerates(&taint))
    }

    /// The rules that look at a node alone. `None` if they are not as Kubernetes takes them.
    pub(super) fn placement(&self) -> Option<PlacementRules> {
        let required =
            &self.affinity["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        Some(PlacementRules {
            node_selector: labels(&self.node_selector).ok()?,
            node_affinity: Option::deserialize(required).ok()?,
            tolerations: self.tolerations.clone(),
            ..PlacementRules::default()
        })
    }

    /// The volumes besides `emptyDir` whose use is charged to the pod, after `localVolumeNames`.
    pub(crate) fn other_local_volumes(&self) -> impl Iterator<Item = &str> {
        let is_local = |volume: &&Volume| {
            volume.config_map.or(volume.git_repo).is_some() || volume.host_path.is_some()
        };
        self.volumes
            .iter()
            .filter(is_local)
            .map(|volume| volume.name.as_str())
    }

    pub(super) fn disk_volumes(&self) -> DiskVolumes {
        if self.containers.is_empty() {
            return DiskVolumes::MayBeCounted;
        }
        let mut found = DiskVolumes::None;
        for volume in &self.volumes {
            let empty_dir = volume.empty_dir.as_ref();
            if empty_dir.is_some_and(|it| it.medium.is_empty()) || volume.git_repo.is_some() {
                return DiskVolumes::MayBeCounted;
            }
            let claim = volume.persistent_volume_claim.or(volume.ephemeral);
            if claim.is_some() || volume.host_path.is_some() {
                found = DiskVolumes::Uncounted;
            }
        }
        found
    }

    pub fn mounts_host_root(&self) -> bool {
        let mut paths = self
            .volumes
            .iter()
            .filter_map(|volume| volume.host_path.as_ref());
        paths.any(|host_path| host_path.path == "/")
    }

    /// How many containers and volumes it has.
    pub fn parts(&self) -> usize {
        self.containers.len() + self.init_containers.len() + self.volumes.len()
    }

    /// A pod's spec as the engine needs it.
    pub fn to_pod(&self) -> Pod {
        let convert = |written: &Container, role| {
            let mut container = signals::Container {
                name: written.name.clone(),
                role,
                requests: written.resources.requests.into(),
                limits: written.resources.limits.into(),
            };
            default_requests(&mut container.requests, &container.limits);
            container
        };
        let init_role = |written: &Container| {
            if written.restart_policy.as_deref() == Some("Always") {
                Role::Sidecar
            } else {
                Role::Init
            }
        };
        let empty_dir = |written: &Volume| {
            let mut volume = signals::Volume::default();
            let empty_dir = written.empty_dir.as_ref()?;
            volume.name = written.name.clone();
            volume.in_memory = !empty_dir.medium.is_empty();
            volume.size_limit = empty_dir.size_limit.map(|limit| limit.0);
            Some(volume)
        };

        let mut pod = Pod::default();
        pod.containers.extend(
            self.init_containers
                .iter()
                .map(|written| convert(written, init_role(written))),
        );
        pod.containers.extend(
            self.containers
                .iter()
                .map(|written| convert(written, Role::Regular)),
        );
        pod.volumes
            .extend(self.volumes.iter().filter_map(empty_dir));
        pod.requests = self.resources.requests.into();
        pod.limits = self.resources.limits.into();
        // After `defaultPodRequests`: the containers' sum comes before the pod's own limit.
        if pod.limits != signals::Resources::default() {
            let mut sum = pod.container_requests();
            sum.storage = None;
            default_requests(&mut pod.requests, &sum);
            default_requests(&mut pod.requests, &pod.limits);
        }
        pod.overhead = self.overhead.into();
        pod.priority = self.priority.unwrap_or_default();
        // The kubelet takes a negative period for one second.
        let grace = self
            .termination_grace_period_seconds
            .unwrap_or(30)
            .min(u32::MAX.into());
        pod.grace_period = Duration::from_secs(grace.try_into().unwrap_or(1));
        pod.tolerates_memory_pressure = self.tolerates(Condition::MemoryPressure);
        pod
    }
}

/// The `NoSchedule` taint that the node controller adds under a condition.
pub fn taint(condition: Condition) -> String {
    let resource = condition.name().trim_end_matches("Pressure").to_lowercase();
    format!("node.kubernetes.io/{resource}-pressure")
}

/// The priority of a class that every cluster has.
pub fn system_priority(class: &str) -> Option<i32> {
    match class {
        "system-node-critical" => Some(2_000_001_000),
        "system-cluster-critical" => Some(2_000_000_000),
        _ => None,
    }
}
