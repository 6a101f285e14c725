//! What the scheduler reads of a Pod, a Node and a volume, and who would replace the pod.
//!
//! The agent needs none of this, so it is read apart from [`super::pod::Pod`].

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::identity::PodId;
use super::labels::{Labels, Requirement, Selector, labels};
use super::opt_out::OptOuts;
use super::pod::{OwnerReference, PodCondition};
use super::pod_spec::WrittenQuantity;
use super::taint::{Taint, Toleration};
use crate::base::text::non_empty;

/// By the name of a resource. CPU is in thousandths, and all else in whole units.
pub type Amounts = BTreeMap<String, i64>;
pub(super) type WrittenAmounts = BTreeMap<String, WrittenQuantity>;

pub(super) fn amounts(written: &WrittenAmounts) -> Amounts {
    let convert = |(name, WrittenQuantity(quantity)): (&String, &WrittenQuantity)| {
        let amount = if name == "cpu" {
            quantity.milli_value()
        } else {
            quantity.value()
        };
        (name.clone(), amount)
    };
    written.iter().map(convert).collect()
}

pub fn add_amounts(total: &mut Amounts, more: &Amounts) {
    for (name, amount) in more {
        let sum = total.entry(name.clone()).or_default();
        *sum = sum.saturating_add(*amount);
    }
}

#[derive(Clone, Debug, Default)]
pub struct SchedulingNode {
    pub name: String,
    pub labels: Labels,
    /// A cordon is among them.
    pub taints: Vec<Taint>,
    pub allocatable: Amounts,
    /// Whether it is Ready, and neither short of anything nor about to be.
    pub is_sound: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "WrittenPod")]
pub struct SchedulingPod {
    pub id: PodId,
    pub uid: String,
    pub node: Option<String>,
    pub labels: Labels,
    /// An owner that is not its controller would not replace it, and so is not here.
    pub controller: Option<ControllerRef>,
    pub opt_outs: OptOuts,
    pub started: Option<Timestamp>,
    pub is_ready: bool,
    pub is_being_deleted: bool,
    /// It also takes one of the node's `pods`.
    pub requests: Amounts,
    pub host_ports: Vec<HostPort>,
    pub anti_affinity: Vec<PodAffinityTerm>,
    pub rules: Box<PlacementRules>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ControllerRef {
    pub kind: String,
    pub uid: String,
    /// Whether the kind is one of Kubernetes' own. An operator may give its own kind the same
    /// name.
    pub is_built_in: bool,
}

/// What limits a pod's own place, and bears on no other pod's.
#[derive(Clone, Debug, Default)]
pub struct PlacementRules {
    /// Whether its template names its node, so that its replacement never meets the scheduler.
    pub is_pinned: bool,
    pub node_selector: BTreeMap<String, String>,
    pub node_affinity: Option<NodeSelector>,
    pub tolerations: Vec<Toleration>,
    pub affinity: Vec<PodAffinityTerm>,
    /// Only those that the scheduler must keep.
    pub spread: Vec<SpreadConstraint>,
    /// The names of its PersistentVolumeClaims.
    pub claims: Vec<String>,
    pub has_resource_claims: bool,
}

impl PlacementRules {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|it| it.tolerates(taint))
    }

    pub fn tolerates_taints_of(&self, node: &SchedulingNode) -> bool {
        let mut taints = node.taints.iter();
        taints.all(|taint| !taint.keeps_pods_off() || self.tolerates(taint))
    }

    pub fn selects(&self, node: &SchedulingNode) -> bool {
        let mut wanted = self.node_selector.iter();
        wanted.all(|(key, value)| node.labels.get(key) == Some(value))
            && self.node_affinity.iter().all(|it| it.selects(node))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct HostPort {
    #[serde(rename = "hostPort")]
    port: u16,
    protocol: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelector {
    node_selector_terms: Vec<NodeSelectorTerm>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeSelectorTerm {
    match_expressions: Vec<Requirement>,
    /// The only field that can be named is `metadata.name`.
    match_fields: Vec<Requirement>,
}

impl NodeSelector {
    /// Any one term is enough, and an empty term chooses no node.
    pub fn selects(&self, node: &SchedulingNode) -> bool {
        self.node_selector_terms.iter().any(|term| {
            let is_empty = term.match_expressions.is_empty() && term.match_fields.is_empty();
            let mut of_labels = term.match_expressions.iter();
            let mut of_name = term.match_fields.iter();
            !is_empty
                && of_labels.all(|it| it.holds_for(&node.labels))
                && of_name.all(|it| it.holds_for_value(Some(&node.name)))
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PersistentVolume {
    metadata: WrittenMetadata,
    spec: VolumeSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VolumeSpec {
    node_affinity: VolumeAffinity,
}

#[derive(Default, Deserialize)]
struct VolumeAffinity {
    required: Option<NodeSelector>,
}

impl PersistentVolume {
    /// After the filters `VolumeBinding` and `VolumeZone`. An older volume has its zones only as
    /// labels, joined by two underscores.
    pub fn node_selectors(self) -> Vec<NodeSelector> {
        let mut selectors: Vec<_> = self.spec.node_affinity.required.into_iter().collect();
        for (key, value) in &self.metadata.labels {
            let key = key.replace("failure-domain.beta.", "topology.");
            if key == "topology.kubernetes.io/zone" || key == "topology.kubernetes.io/region" {
                let values = value.split("__").map(str::to_owned).collect();
                let term = NodeSelectorTerm {
                    match_expressions: vec![Requirement::one_of(&key, values)],
                    match_fields: Vec::new(),
                };
                selectors.push(NodeSelector {
                    node_selector_terms: vec![term],
                });
            }
        }
        selectors
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodAffinityTerm {
    label_selector: Option<Selector>,
    namespaces: Vec<String>,
    namespace_selector: Option<Selector>,
    pub topology_key: String,
}

impl PodAffinityTerm {
    /// Whether this term, of a pod in `own_namespace`, is about the other pod. It is `None` if that
    /// depends on the labels of the other pod's namespace, which we do not read.
    pub fn is_about(&self, own_namespace: &str, other: &SchedulingPod) -> Option<bool> {
        let selector = self.label_selector.as_ref();
        if !selector.is_some_and(|selector| selector.selects(&other.labels)) {
            return Some(false);
        }
        if self.namespaces.contains(&other.id.namespace) {
            return Some(true);
        }
        match &self.namespace_selector {
            Some(selector) if selector.is_empty() => Some(true),
            Some(_) => None,
            None => Some(self.namespaces.is_empty() && other.id.namespace == own_namespace),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SpreadConstraint {
    pub max_skew: usize,
    pub min_domains: usize,
    pub topology_key: String,
    when_unsatisfiable: String,
    label_selector: Option<Selector>,
    match_label_keys: Vec<String>,
    node_affinity_policy: String,
    node_taints_policy: String,
}

impl SpreadConstraint {
    /// Whether the other pod is among those that `pod` must be spread with.
    pub fn counts(&self, pod: &SchedulingPod, other: &SchedulingPod) -> bool {
        let is_alike = |key: &String| {
            let own = pod.labels.get(key);
            own.is_none() || own == other.labels.get(key)
        };
        let selector = self.label_selector.as_ref();
        other.id.namespace == pod.id.namespace
            && selector.is_some_and(|selector| selector.selects(&other.labels))
            && self.match_label_keys.iter().all(is_alike)
    }

    pub fn honours_node_affinity(&self) -> bool {
        self.node_affinity_policy != "Ignore"
    }

    pub fn honours_taints(&self) -> bool {
        self.node_taints_policy == "Honor"
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WrittenPod {
    metadata: WrittenMetadata,
    spec: WrittenSpec,
    status: WrittenStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WrittenMetadata {
    namespace: String,
    name: String,
    uid: String,
    deletion_timestamp: Option<IgnoredAny>,
    #[serde(deserialize_with = "labels")]
    labels: BTreeMap<String, String>,
    annotations: OptOuts,
    owner_references: Vec<OwnerReference>,
    managed_fields: Vec<ManagedFields>,
}

/// Which fields one client has written. The scheduler's binding leaves no such entry, so a client
/// owns `nodeName` only if the pod was created with it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ManagedFields {
    #[serde(rename = "fieldsV1")]
    fields: ManagedParts,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ManagedParts {
    #[serde(rename = "f:spec")]
    spec: ManagedSpec,
}

#[derive(Default, Deserialize)]
struct ManagedSpec {
    #[serde(rename = "f:nodeName")]
    node_name: Option<IgnoredAny>,
    #[serde(rename = "f:containers")]
    containers: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WrittenSpec {
    node_name: String,
    containers: Vec<WrittenContainer>,
    init_containers: Vec<WrittenContainer>,
    resources: WrittenResources,
    overhead: WrittenAmounts,
    #[serde(deserialize_with = "labels")]
    node_selector: BTreeMap<String, String>,
    affinity: WrittenAffinity,
    tolerations: Vec<Toleration>,
    topology_spread_constraints: Vec<SpreadConstraint>,
    volumes: Vec<WrittenVolume>,
    resource_claims: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WrittenContainer {
    resources: WrittenResources,
    restart_policy: String,
    ports: Vec<HostPort>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WrittenResources {
    requests: WrittenAmounts,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WrittenAffinity {
    node_affinity: Required<Option<NodeSelector>>,
    pod_affinity: Required<Vec<PodAffinityTerm>>,
    pod_anti_affinity: Required<Vec<PodAffinityTerm>>,
}

#[derive(Default, Deserialize)]
struct Required<T: Default> {
    #[serde(default, rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WrittenVolume {
    persistent_volume_claim: Option<ClaimSource>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimSource {
    claim_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WrittenStatus {
    start_time: Option<Timestamp>,
    conditions: Vec<PodCondition>,
}

impl WrittenSpec {
    /// After `PodRequests`, for every resource that a node may offer.
    fn requests(&self) -> Amounts {
        let mut running = Amounts::new();
        let mut while_starting = Vec::new();
        for container in &self.init_containers {
            let mut with_it = running.clone();
            add_amounts(&mut with_it, &amounts(&container.resources.requests));
            if container.restart_policy == "Always" {
                running = with_it;
            } else {
                while_starting.push(with_it);
            }
        }
        for container in &self.containers {
            add_amounts(&mut running, &amounts(&container.resources.requests));
        }
        for (name, amount) in while_starting.into_iter().flatten() {
            let most = running.entry(name).or_default();
            *most = amount.max(*most);
        }
        running.extend(amounts(&self.resources.requests));
        add_amounts(&mut running, &amounts(&self.overhead));
        running
    }
}

impl From<WrittenPod> for SchedulingPod {
    fn from(written: WrittenPod) -> Self {
        let WrittenPod {
            metadata,
            spec,
            status,
        } = written;
        let requests = spec.requests();
        let containers = spec.containers.into_iter().chain(spec.init_containers);
        let ports = containers.flat_map(|container| container.ports);
        let mut owners = metadata.owner_references.into_iter();
        let controller = owners.find(|owner| owner.controller);
        let mut writers = metadata.managed_fields.iter().map(|it| &it.fields.spec);
        let mut spread = spec.topology_spread_constraints;
        spread.retain(|constraint| constraint.when_unsatisfiable == "DoNotSchedule");
        let claims = spec.volumes.into_iter();
        let claims = claims.filter_map(|volume| Some(volume.persistent_volume_claim?.claim_name));
        let mut conditions = status.conditions.iter();
        Self {
            id: PodId::new(&metadata.namespace, &metadata.name),
            uid: metadata.uid,
            node: non_empty(&spec.node_name),
            labels: Labels::from(&metadata.labels),
            controller: controller.map(|owner| ControllerRef {
                is_built_in: matches!(owner.api_version.as_str(), "v1" | "apps/v1" | "batch/v1"),
                kind: owner.kind,
                uid: owner.uid,
            }),
            opt_outs: metadata.annotations,
            started: status.start_time,
            is_ready: conditions.any(|it| it.r#type == "Ready" && it.status == "True"),
            is_being_deleted: metadata.deletion_timestamp.is_some(),
            requests,
            host_ports: ports.filter(|port| port.port != 0).collect(),
            anti_affinity: spec.affinity.pod_anti_affinity.required,
            rules: Box::new(PlacementRules {
                is_pinned: writers.any(|it| it.node_name.is_some() && it.containers.is_some()),
                node_selector: spec.node_selector,
                node_affinity: spec.affinity.node_affinity.required,
                tolerations: spec.tolerations,
                affinity: spec.affinity.pod_affinity.required,
                spread,
                claims: claims.collect(),
                has_resource_claims: !spec.resource_claims.is_empty(),
            }),
        }
    }
}
