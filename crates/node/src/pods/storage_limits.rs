//! A pod's `ephemeral-storage` limits and its emptyDirs' `sizeLimit`s, which the kubelet evicts
//! for.

use evictcast_signals::{Pod, PodRules, PodUsage, StorageLimit};

use super::ActivePod;
use super::limits::{Holder, LimitKind, OwnLimit};

/// In the order in which the kubelet checks them.
pub(crate) fn of<'a>(
    rules: &PodRules,
    ActivePod { listed, usage, .. }: &ActivePod<'a>,
) -> Vec<OwnLimit<'a>> {
    let Some(usage) = usage else {
        return Vec::new();
    };
    let describe = |limit: StorageLimit<'a>| {
        let own = OwnLimit::new(
            listed,
            LimitKind::labelled(limit.label)?,
            limit.name,
            limit.limit.value(),
            Some(limit.usage),
        );
        Some(OwnLimit {
            holder: holder(&listed.pod, usage, &limit),
            ..own
        })
    };
    rules
        .storage_limits(&listed.pod, usage)
        .into_iter()
        .filter_map(describe)
        .collect()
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
    // On a dedicated imagefs a container's limit does not count its layer, which may then be
    // larger.
    all.filter(|(_, bytes)| (1..=limit.usage).contains(bytes))
        .max_by_key(|(_, bytes)| *bytes)
}

/// Whether the pod has a storage limit that cannot be checked, because its use is not known.
pub(crate) fn has_unchecked_limit(active: &ActivePod) -> bool {
    let pod = &active.listed.pod;
    let has_limit = pod.volumes.iter().any(|volume| volume.size_limit.is_some())
        || pod
            .containers
            .iter()
            .any(|container| container.limits.storage.is_some());
    has_limit
        && !active
            .stats
            .is_some_and(|stats| stats.has_all_storage_figures())
}
