//! Pods that are near a storage limit of their own, which evicts them without any node pressure.

use evictcast_signals::{PodRules, StorageLimit};

use super::ActivePod;
use crate::kube::pod_list::ListedPod;

/// The share of a storage limit from which a pod counts as near it.
const NEAR: f64 = 0.8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LimitKind {
    EmptyDir,
    Pod,
    Container,
}

impl LimitKind {
    pub const ALL: [Self; 3] = [Self::EmptyDir, Self::Pod, Self::Container];

    /// The `eviction_signal` label of the kubelet's `kubelet_evictions` metric.
    pub fn label(self) -> &'static str {
        ["emptydirfs.limit", "ephemeralpodfs.limit", "ephemeralcontainerfs.limit"][self as usize]
    }

    pub fn labelled(label: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.label() == label)
    }
}

pub struct NearLimit<'a> {
    pub pod: &'a ListedPod,
    pub limit: StorageLimit<'a>,
    /// Use as a share of the limit. Above 1 the pod is evicted at the next pass.
    pub share: f64,
}

impl NearLimit<'_> {
    pub fn is_over(&self) -> bool {
        self.limit.usage > self.limit.limit.value()
    }
}

/// The storage limits that are nearly used up, fullest first.
pub fn near_limits<'a>(rules: &PodRules, pods: &[ActivePod<'a>]) -> Vec<NearLimit<'a>> {
    let mut near = Vec::new();
    for ActivePod { listed: pod, usage, .. } in pods {
        let limits = usage.iter().flat_map(|usage| rules.storage_limits(&pod.pod, usage));
        let mut limits: Vec<_> = limits.collect();
        // If only one container has a limit, it is also the pod's limit. Show that once.
        limits.dedup_by(|part, whole| {
            whole.name.is_empty() && part.limit == whole.limit && part.usage <= whole.usage
        });
        near.extend(limits.into_iter().map(|limit| NearLimit {
            pod,
            limit,
            share: limit.usage as f64 / limit.limit.value().max(1) as f64,
        }));
    }
    near.retain(|near| near.share >= NEAR);
    near.sort_by(|a, b| b.share.total_cmp(&a.share));
    near
}
