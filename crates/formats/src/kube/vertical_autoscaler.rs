//! A `VerticalPodAutoscaler`, and whose memory it sets.

use serde::Deserialize;

use super::identity::{Owner, PodId, Workload};
use super::pod::Metadata;

#[derive(Deserialize)]
pub struct VerticalAutoscaler {
    pub metadata: Metadata,
    #[serde(default)]
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    target_ref: Target,
    update_policy: UpdatePolicy,
    resource_policy: ResourcePolicy,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Target {
    kind: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UpdatePolicy {
    update_mode: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResourcePolicy {
    container_policies: Vec<ContainerPolicy>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerPolicy {
    container_name: String,
    mode: String,
    controlled_resources: Option<Vec<String>>,
}

impl VerticalAutoscaler {
    pub fn target(&self) -> Workload {
        let Target { kind, name } = &self.spec.target_ref;
        Workload::of(
            PodId::new(&self.metadata.namespace, ""),
            Some(&Owner::new(kind, name)),
        )
    }

    /// After `GetContainerResourcePolicy`, in which a container's own policy outranks that of `*`.
    pub fn sets_memory_of(&self, container: &str) -> bool {
        let policies = &self.spec.resource_policy.container_policies;
        let named = |name: &str| policies.iter().find(|it| it.container_name == name);
        let leaves_it_alone = named(container).or(named("*")).is_some_and(|policy| {
            let resources = policy.controlled_resources.as_ref();
            policy.mode == "Off"
                || resources.is_some_and(|all| !all.iter().any(|it| it == "memory"))
        });
        self.spec.update_policy.update_mode != "Off" && !leaves_it_alone
    }
}

/// The autoscaler that a pod's annotation `vpaUpdates` names, if it set any memory.
pub fn named_in(annotation: &str) -> Option<&str> {
    let (name, updates) = annotation
        .strip_prefix("Pod resources updated by ")?
        .split_once(':')?;
    updates.contains("memory").then_some(name)
}
