//! A Node as the API server writes it. Only the fields that we use are read.

use std::collections::BTreeMap;

use evictcast_signals::{Condition, Quantity, Resource, Signal, Version};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::pod::Metadata;
use super::scheduling::{SchedulingNode, WrittenAmounts, amounts};
use super::taint::Taint;
use crate::base::unknown::Unknown;
use crate::base::yaml::or_default;

/// The condition that our agent sets while its page is up.
pub const EVICTION_IMMINENT: &str = "EvictionImminent";
/// The agent renews its conditions every six minutes at the latest.
const STALE_AFTER: SignedDuration = SignedDuration::from_mins(10);

/// The labels by which platforms name a group of alike nodes.
pub const POOL_LABELS: [&str; 6] = [
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "kops.k8s.io/instancegroup",
];

/// What the pods of a node may request in all, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Room {
    pub memory: Option<i64>,
    pub storage: Option<i64>,
}

impl Room {
    pub fn of(self, resource: Resource) -> Option<i64> {
        match resource {
            Resource::Memory => self.memory,
            Resource::Storage => self.storage,
            Resource::Inodes | Resource::Pids => None,
        }
    }
}

#[derive(Deserialize)]
pub struct NodeObject {
    pub metadata: Metadata,
    #[serde(default, deserialize_with = "or_default")]
    spec: NodeSpec,
    #[serde(default, deserialize_with = "or_default")]
    status: NodeStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    #[serde(rename = "providerID")]
    provider_id: String,
    unschedulable: bool,
    #[serde(deserialize_with = "or_default")]
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeStatus {
    #[serde(deserialize_with = "or_default")]
    capacity: BTreeMap<String, String>,
    #[serde(deserialize_with = "or_default")]
    allocatable: WrittenAmounts,
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<NodeCondition>,
    #[serde(deserialize_with = "or_default")]
    node_info: NodeInfo,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeCondition {
    r#type: String,
    status: String,
    reason: String,
    last_heartbeat_time: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeInfo {
    pub kubelet_version: String,
    operating_system: String,
    /// Such as `containerd://2.1.4`.
    pub container_runtime_version: String,
    pub os_image: String,
    pub kernel_version: String,
}

impl NodeObject {
    pub fn info(&self) -> &NodeInfo {
        &self.status.node_info
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.get(key).map(String::as_str)
    }

    pub fn pool(&self) -> Option<&str> {
        POOL_LABELS.into_iter().find_map(|key| self.label(key))
    }

    pub fn version(&self) -> Result<Version, Unknown> {
        let version = self.info().kubelet_version.parse();
        version.map_err(|_| Unknown::because("the Node gives no kubelet version"))
    }

    /// `True`, `False` or `Unknown`, if the Node has that condition.
    pub fn condition(&self, name: &str) -> Option<&str> {
        let found = self
            .status
            .conditions
            .iter()
            .find(|condition| condition.r#type == name);
        found.map(|condition| condition.status.as_str())
    }

    pub fn page_condition(&self) -> PageCondition {
        let mut conditions = self.status.conditions.iter();
        let found = conditions.find(|it| it.r#type == EVICTION_IMMINENT && it.status == "True");
        PageCondition {
            signal: found.and_then(|condition| Signal::named(&condition.reason)),
            last_true: found.and_then(|condition| condition.last_heartbeat_time),
        }
    }

    pub fn taints(&self) -> &[Taint] {
        &self.spec.taints
    }

    pub fn for_scheduling(&self, now: Timestamp) -> SchedulingNode {
        let mut taints = self.spec.taints.clone();
        if self.spec.unschedulable {
            taints.push(Taint::no_schedule("node.kubernetes.io/unschedulable", ""));
        }
        let is_ready = self.condition("Ready") == Some("True");
        SchedulingNode {
            name: self.metadata.name.clone(),
            labels: (&self.metadata.labels).into(),
            taints,
            allocatable: amounts(&self.status.allocatable),
            is_sound: is_ready && self.troubles().is_empty() && !self.page_condition().is_up(now),
        }
    }

    pub fn is_not_ready(&self) -> bool {
        self.condition("Ready")
            .is_some_and(|status| status != "True")
    }

    pub fn has(&self, condition: Condition) -> bool {
        self.condition(condition.name()) == Some("True")
    }

    pub fn troubles(&self) -> Vec<Trouble> {
        let mut troubles = Vec::new();
        if self.is_not_ready() {
            troubles.push(Trouble::NotReady);
        }
        for &condition in Condition::ALL {
            if self.has(condition) {
                troubles.push(Trouble::Pressure(condition));
            }
        }
        troubles
    }

    pub fn room(&self) -> Room {
        let allocatable = amounts(&self.status.allocatable);
        Room {
            memory: allocatable.get("memory").copied(),
            storage: allocatable.get("ephemeral-storage").copied(),
        }
    }

    /// All of its memory, huge pages included.
    pub fn memory(&self) -> Option<i64> {
        self.status
            .capacity
            .get("memory")?
            .parse()
            .ok()
            .map(Quantity::value)
    }

    /// The bytes in huge pages of every size.
    pub fn hugepages(&self) -> i64 {
        let pools = self
            .status
            .capacity
            .iter()
            .filter(|(name, _)| name.starts_with("hugepages-"));
        let sizes = pools
            .filter_map(|(_, size)| size.parse().ok())
            .map(Quantity::value);
        sizes.fold(0, i64::saturating_add)
    }

    /// Whether it is a kind or minikube node, which turns eviction off on purpose.
    pub fn is_sandbox(&self) -> bool {
        self.spec.provider_id.starts_with("kind://") || self.label("minikube.k8s.io/name").is_some()
    }

    /// Why our agent cannot run on this node.
    pub fn why_no_agent(&self) -> Option<&'static str> {
        if self.label("eks.amazonaws.com/compute-type") == Some("fargate") {
            return Some("it is on Fargate, which runs no DaemonSet");
        }
        self.why_unsupported()
    }

    /// Why the kubelet's rules, as we know them, do not hold on this node.
    pub fn why_unsupported(&self) -> Option<&'static str> {
        if self.info().operating_system == "windows"
            || self.label("kubernetes.io/os") == Some("windows")
        {
            Some("it runs Windows, whose eviction signals evictcast does not know")
        } else if matches!(self.label("type"), Some("virtual-kubelet" | "kwok")) {
            Some("it is a virtual node, with no kubelet that could evict")
        } else {
            None
        }
    }
}

/// What a Node's condition `EvictionImminent` says.
#[derive(Clone, Copy, Debug)]
pub struct PageCondition {
    pub signal: Option<Signal>,
    /// Its heartbeat, if it is True.
    last_true: Option<Timestamp>,
}

impl PageCondition {
    /// An agent that was killed cannot take its word back, so a condition that is no longer renewed
    /// does not count.
    pub fn is_up(self, now: Timestamp) -> bool {
        let is_fresh = |time| now.duration_since(time).abs() <= STALE_AFTER;
        self.last_true.is_some_and(is_fresh)
    }
}

/// A condition of a Node that is amiss.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    NotReady,
    Pressure(Condition),
}

/// As `kubectl get nodes` would name it.
impl std::fmt::Display for Trouble {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(match self {
            Self::NotReady => "NotReady",
            Self::Pressure(condition) => condition.name(),
        })
    }
}
