//! A pod's own storage limits, which evict it with no node pressure, after `localStorageEviction`.

use super::PodRules;
use super::rank::disk_use;
use crate::pod::{Pod, PodUsage, Role};
use crate::signal::Layout;
use crate::units::quantity::Quantity;
use crate::version::Fact;

const EMPTY_DIR: &str = "emptydirfs.limit";
const POD: &str = "ephemeralpodfs.limit";
const CONTAINER: &str = "ephemeralcontainerfs.limit";

/// A storage limit that the kubelet holds a pod to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StorageLimit<'a> {
    /// The `eviction_signal` label of `kubelet_evictions`, such as `emptydirfs.limit`.
    pub label: &'static str,
    /// The volume or the container. It is empty for the limit of the whole pod.
    pub name: &'a str,
    /// The bytes in use.
    pub usage: i64,
    /// The most that may be.
    pub limit: Quantity,
}

/// A storage limit that a pod has passed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Breach {
    /// The `eviction_signal` label of `kubelet_evictions`, such as `emptydirfs.limit`.
    pub label: &'static str,
    /// The bytes in use.
    pub usage: i64,
    /// The kubelet's message.
    pub message: String,
}

impl PodRules {
    /// The limits that the pod would be evicted for passing, in the kubelet's order.
    pub fn storage_limits<'a>(&self, pod: &'a Pod, usage: &PodUsage) -> Vec<StorageLimit<'a>> {
        let mut limits = Vec::new();
        if !self.isolates_storage || pod.is_exempt(self.version) {
            return limits;
        }
        let positive = |limit: Option<Quantity>| limit.filter(|limit| limit.signum() > 0);
        limits.extend(
            pod.volumes
                .iter()
                .zip(&usage.volumes)
                .filter_map(|(volume, used)| {
                    let limit = positive(volume.size_limit)?;
                    Some(StorageLimit {
                        label: EMPTY_DIR,
                        name: &volume.name,
                        usage: used.bytes,
                        limit,
                    })
                }),
        );

        let Some(limit) = pod.storage_limit() else {
            return limits;
        };
        let is_single = self.layout == Layout::Single;
        let has_total = self.version.has(Fact::PodLimitCountsDedicatedLayers);
        let total = if has_total && let Some(total) = usage.ephemeral_storage {
            total
        } else {
            let parts = disk_use(pod, usage, is_single || has_total, true);
            parts.map(|disk| disk.bytes).fold(0, i64::saturating_add)
        };
        limits.push(StorageLimit {
            label: POD,
            name: "",
            usage: total,
            limit,
        });

        let is_held = |role| {
            role == Role::Regular
                || (role == Role::Sidecar && self.version.has(Fact::SidecarStorageLimits))
        };
        limits.extend(
            pod.containers
                .iter()
                .zip(&usage.containers)
                .filter_map(|(spec, used)| {
                    if !is_held(spec.role) {
                        return None;
                    }
                    let limit = positive(spec.limits.storage)?;
                    let usage = used.logs.bytes.saturating_add(if is_single {
                        used.layer.bytes
                    } else {
                        0
                    });
                    Some(StorageLimit {
                        label: CONTAINER,
                        name: &spec.name,
                        usage,
                        limit,
                    })
                }),
        );
        limits
    }

    /// The first limit, in the kubelet's order, for which it would evict the pod.
    pub fn breach(&self, pod: &Pod, usage: &PodUsage) -> Option<Breach> {
        let mut limits = self.storage_limits(pod, usage).into_iter();
        let StorageLimit {
            label,
            name,
            usage,
            limit,
        } = limits.find(|check| check.usage > check.limit.value())?;
        let message = match label {
            EMPTY_DIR => {
                format!("Usage of EmptyDir volume {name:?} exceeds the limit \"{limit}\". ")
            }
            POD => format!(
                "Pod ephemeral local storage usage exceeds the total limit of containers {limit}. "
            ),
            _ => {
                format!("Container {name} exceeded its local ephemeral storage limit \"{limit}\". ")
            }
        };
        Some(Breach {
            label,
            usage,
            message,
        })
    }
}

impl Pod {
    /// The limit on all that the pod keeps on disk. One container's limit is enough to set it.
    pub fn storage_limit(&self) -> Option<Quantity> {
        let limits = |is_init| {
            let containers = self
                .containers
                .iter()
                .filter(move |c| (c.role == Role::Init) == is_init);
            containers.filter_map(|container| container.limits.storage)
        };
        limits(true)
            .chain(limits(false).reduce(Quantity::plus))
            .max_by_key(|limit| limit.value())
    }
}
