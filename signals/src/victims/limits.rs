//! A pod's own storage limits, which evict it with no node pressure, after `localStorageEviction`.

use super::PodRules;
use super::rank::disk_use;
use crate::pod::{Pod, PodUsage, Role};
use crate::signal::Layout;
use crate::units::quantity::Quantity;
use crate::version::Fact;

/// A storage limit that a pod has passed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Breach {
    /// The `eviction_signal` label of `kubelet_evictions`, such as `emptydirfs.limit`.
    pub label: &'static str,
    /// The bytes in use.
    pub usage: i64,
    /// The kubelet's message.
    pub message: String,
}

impl PodRules {
    /// The first limit, in the kubelet's order, for which it would evict the pod.
    pub fn breach(&self, pod: &Pod, usage: &PodUsage) -> Option<Breach> {
        if !self.isolates_storage || pod.is_exempt(self.version) {
            return None;
        }
        let passed = |limit: Option<Quantity>, used: i64| {
            limit.filter(|l| l.signum() > 0 && used > l.value())
        };
        let breach = |label, usage, message| Some(Breach { label, usage, message });

        for (volume, used) in pod.volumes.iter().zip(&usage.volumes) {
            if let Some(limit) = passed(volume.size_limit, used.bytes) {
                let message = format!(
                    "Usage of EmptyDir volume {:?} exceeds the limit \"{limit}\". ",
                    volume.name
                );
                return breach("emptydirfs.limit", used.bytes, message);
            }
        }

        let limits = |init| {
            pod.containers
                .iter()
                .filter(move |c| (c.role == Role::Init) == init)
                .filter_map(|c| c.limits.storage)
        };
        let running = limits(false).reduce(Quantity::plus);
        let limit = limits(true).chain(running).max_by_key(|limit| limit.value())?;
        let is_single = self.layout == Layout::Single;
        let layers = is_single || self.version.has(Fact::PodLimitCountsDedicatedLayers);
        let used =
            disk_use(pod, usage, layers, true).map(|disk| disk.bytes).fold(0, i64::saturating_add);
        if used > limit.value() {
            let message = format!(
                "Pod ephemeral local storage usage exceeds the total limit of containers {limit}. "
            );
            return breach("ephemeralpodfs.limit", used, message);
        }

        let is_held = |role| {
            role == Role::Regular
                || (role == Role::Sidecar && self.version.has(Fact::SidecarStorageLimits))
        };
        pod.containers
            .iter()
            .zip(&usage.containers)
            .filter(|(container, _)| is_held(container.role))
            .find_map(|(container, own)| {
                let used =
                    own.logs.bytes.saturating_add(if is_single { own.layer.bytes } else { 0 });
                let (name, limit) = (&container.name, passed(container.limits.storage, used)?);
                let message = format!(
                    "Container {name} exceeded its local ephemeral storage limit \"{limit}\". "
                );
                breach("ephemeralcontainerfs.limit", used, message)
            })
    }
}
