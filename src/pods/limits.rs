//! Pods that are near a storage limit of their own, which evicts them without any node pressure.

use evictcast_signals::{Pod, PodRules, PodUsage, StorageLimit};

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
    /// What holds the most of the bytes that count, and how many.
    pub holder: Option<(Holder<'a>, i64)>,
}

/// A place in which a pod keeps bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder<'a> {
    Volume(&'a str),
    /// A container's writable layer.
    Layer(&'a str),
    Logs(&'a str),
}

fn holder<'a>(pod: &'a Pod, usage: &PodUsage, limit: &StorageLimit) -> Option<(Holder<'a>, i64)> {
    let kind = LimitKind::labelled(limit.label)?;
    let counts =
        |of: LimitKind, name: &str| kind == LimitKind::Pod || (kind == of && name == limit.name);
    let volumes = pod.volumes.iter().zip(&usage.volumes);
    let volumes = volumes.filter(|(volume, _)| {
        counts(LimitKind::EmptyDir, &volume.name) && (kind != LimitKind::Pod || !volume.in_memory)
    });
    let containers = pod
        .containers
        .iter()
        .zip(&usage.containers)
        .filter(|(container, _)| counts(LimitKind::Container, &container.name));
    let parts = containers.flat_map(|(container, used)| {
        [
            (Holder::Layer(&container.name), used.layer.bytes),
            (Holder::Logs(&container.name), used.logs.bytes),
        ]
    });
    let all = parts.chain(volumes.map(|(volume, used)| (Holder::Volume(&volume.name), used.bytes)));
    // On a dedicated imagefs a container's limit does not count its layer, which may then be larger.
    all.filter(|(_, bytes)| (1..=limit.usage).contains(bytes)).max_by_key(|(_, bytes)| *bytes)
}

impl NearLimit<'_> {
    pub fn is_over(&self) -> bool {
        self.limit.usage > self.limit.limit.value()
    }

    pub fn kind(&self) -> LimitKind {
        LimitKind::labelled(self.limit.label).unwrap_or(LimitKind::Pod)
    }

    /// The containers whose `ephemeral-storage` limits make up this one. The pod's limit is their
    /// sum, and the containers that set none count against it too.
    pub fn set_by(&self) -> Vec<&str> {
        let limited =
            self.pod.pod.containers.iter().filter(|container| container.limits.storage.is_some());
        let names = limited.map(|container| container.name.as_str());
        match self.kind() {
            LimitKind::EmptyDir => Vec::new(),
            LimitKind::Container => vec![self.limit.name],
            LimitKind::Pod => names.collect(),
        }
    }
}

/// Whether the pod has a storage limit that cannot be checked, because its use is not known.
pub fn has_unchecked_limit(active: &ActivePod) -> bool {
    let pod = &active.listed.pod;
    let has_limit = pod.volumes.iter().any(|volume| volume.size_limit.is_some())
        || pod.containers.iter().any(|container| container.limits.storage.is_some());
    has_limit && !active.stats.is_some_and(|stats| stats.has_all_storage_figures())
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
            holder: usage.as_ref().and_then(|usage| holder(&pod.pod, usage, &limit)),
        }));
    }
    near.retain(|near| near.share >= NEAR);
    near.sort_by(|a, b| b.share.total_cmp(&a.share));
    near
}
