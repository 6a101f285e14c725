//! The message on an evicted pod, after `evictionMessage`. Its wording is the kubelet's.

use super::PodRules;
use crate::pod::{Pod, PodUsage};
use crate::sample::Observation;
use crate::signal::{Filesystem, Resource};
use crate::threshold::Threshold;
use crate::units::quantity::Quantity;
use crate::version::Fact;

impl PodRules {
    /// What the kubelet says of a pod that it evicts for a threshold.
    pub fn message(
        &self,
        threshold: &Threshold,
        seen: Observation,
        pod: &Pod,
        usage: Option<&PodUsage>,
    ) -> String {
        let signal = threshold.signal();
        let resource = threshold.signal().resource();
        if !self.version.has(Fact::MessagesNameContainers) {
            let role = signal
                .filesystem()
                .map_or(resource.name(), Filesystem::name);
            let suffix = if resource == Resource::Inodes {
                "Inodes"
            } else {
                ""
            };
            return format!("The node was low on resource: {role}{suffix}.");
        }

        let name = resource.name();
        let mut message = format!("The node was low on resource: {name}. ");
        let is_detailed = self.version.has(Fact::MessagesGiveThreshold);
        if is_detailed {
            let in_bytes = matches!(resource, Resource::Memory | Resource::Storage);
            let quantity = if in_bytes {
                Quantity::bytes
            } else {
                Quantity::count
            };
            let level = match threshold.percent() {
                Some(_) => quantity(threshold.level(seen.capacity)),
                None => threshold.quantity(seen.capacity),
            };
            message += &format!(
                "Threshold quantity: {level}, available: {}. ",
                quantity(seen.available)
            );
        }
        for (container, used) in pod
            .containers
            .iter()
            .zip(usage.iter().flat_map(|usage| &usage.containers))
        {
            let used = match resource {
                Resource::Memory => used.memory,
                Resource::Storage => used.layer.bytes.saturating_add(used.logs.bytes),
                Resource::Inodes | Resource::Pids => continue,
            };
            let request = container
                .requests
                .get(resource)
                .unwrap_or(Quantity::bytes(0));
            if used > request.value() {
                message += &format!(
                    "Container {} was using {}, ",
                    container.name,
                    Quantity::bytes(used)
                );
                message += &if is_detailed {
                    format!("request is {request}, has larger consumption of {name}. ")
                } else {
                    format!("which exceeds its request of {request}. ")
                };
            }
        }
        message
    }
}
