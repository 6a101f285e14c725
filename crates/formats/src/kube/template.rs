//! What a workload's next pod will be, from a manifest or from the object in a cluster.

use evictcast_signals::Pod;
use serde::Deserialize;

use super::manifest::WorkloadSpec;
use super::pod::Metadata;
use super::relief::TAINT_KEY;
use super::scheduling::{PlacementRules, SchedulingNode};
use crate::base::text::non_empty;

/// A kind of workload whose template can be patched in place. A Job's cannot.
pub struct PatchableKind {
    pub kind: &'static str,
    pub api_version: &'static str,
    /// Its name in paths and in roles.
    pub resource: &'static str,
    /// The keys that lead to the spec of its pods.
    pub path: &'static [&'static str],
}

const USUAL_PATH: &[&str] = &["spec", "template", "spec"];

pub const PATCHABLE_KINDS: [PatchableKind; 4] = [
    PatchableKind {
        kind: "Deployment",
        api_version: "apps/v1",
        resource: "deployments",
        path: USUAL_PATH,
    },
    PatchableKind {
        kind: "StatefulSet",
        api_version: "apps/v1",
        resource: "statefulsets",
        path: USUAL_PATH,
    },
    PatchableKind {
        kind: "DaemonSet",
        api_version: "apps/v1",
        resource: "daemonsets",
        path: USUAL_PATH,
    },
    PatchableKind {
        kind: "CronJob",
        api_version: "batch/v1",
        resource: "cronjobs",
        path: &["spec", "jobTemplate", "spec", "template", "spec"],
    },
];

/// An object of one of those kinds, as the API server lists it.
#[derive(Deserialize)]
pub struct WorkloadObject {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: WorkloadSpec,
}

#[derive(Deserialize)]
pub struct PriorityClass {
    pub metadata: Metadata,
    #[serde(default)]
    pub value: i32,
}

#[derive(Clone, Debug)]
pub struct Template {
    /// It has neither the priority of its class, nor what admission adds.
    pub pod: Pod,
    pub priority_class: Option<String>,
    pub replicas: Option<u32>,
    node_name: Option<String>,
    /// `None` if its selector or its affinity could not be read.
    placement: Option<PlacementRules>,
}

impl Template {
    pub fn of(spec: &WorkloadSpec) -> Option<Self> {
        let spec = spec.of_pods();
        let pod = &spec.template.as_ref()?.spec;
        let class = pod.priority_class_name.as_ref();
        Some(Self {
            pod: pod.to_pod(),
            priority_class: class.and_then(|class| non_empty(&class.value)),
            replicas: spec.replicas.or(spec.parallelism),
            node_name: pod.node_name.as_deref().and_then(non_empty),
            placement: pod.placement(),
        })
    }

    pub fn has_container(&self, name: &str) -> bool {
        self.pod.containers.iter().any(|it| it.name == name)
    }

    /// Whether it takes a node's labels to tell where it may run.
    pub fn needs_node_labels(&self) -> bool {
        let rules = self.placement.as_ref();
        rules.is_none_or(|rules| !rules.node_selector.is_empty() || rules.node_affinity.is_some())
    }

    pub fn has_same_nodes_as(&self, other: &Self) -> bool {
        let both = self.placement.as_ref().zip(other.placement.as_ref());
        self.node_name == other.node_name
            && both.is_some_and(|(ours, theirs)| {
                ours.node_selector == theirs.node_selector
                    && ours.node_affinity == theirs.node_affinity
                    && ours.tolerations == theirs.tolerations
            })
    }

    /// Whether it could run there some day. The taints of a node's conditions come and go, and so
    /// does ours.
    pub fn could_run_on(&self, node: &SchedulingNode) -> bool {
        if let Some(name) = &self.node_name {
            return *name == node.name;
        }
        let Some(rules) = &self.placement else {
            return false;
        };
        let mut lasting = node.taints.iter().filter(|taint| {
            taint.keeps_pods_off()
                && !taint.key.starts_with("node.kubernetes.io/")
                && taint.key != TAINT_KEY
        });
        rules.selects(node) && lasting.all(|taint| rules.tolerates(taint))
    }
}
