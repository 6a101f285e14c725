//! What a manifest is played at when its entry's `use` is missing, or says nothing of memory.

use evictcast_formats::base::text::bytes;
use evictcast_signals::{Container, Quantity, Resource, Role};

use super::curve::Curve;
use super::workload::Workload;

/// Use is rounded up to whole pages, which must not take it past its limit.
const PAGE: i64 = 4096;

/// Sets the workload's use to its limits, or else its requests. Returns the note that says so.
pub(super) fn assume(workload: &mut Workload, has_use: bool) -> Option<String> {
    let load = &workload.load;
    let has_tmpfs =
        workload.pod.volumes.iter().any(|volume| volume.in_memory) && !load.empty_dir.is_unset();
    if has_tmpfs
        || [&load.memory, &load.cache, &load.active_cache]
            .iter()
            .any(|curve| !curve.is_unset())
    {
        return None;
    }
    let pod = &workload.pod;
    let running = pod
        .containers
        .iter()
        .filter(|container| container.role != Role::Init);
    let of_containers = running
        .map(|container| most(container, Resource::Memory))
        .fold(0, i64::saturating_add);
    let memory = match (pod.limits.memory, pod.requests.memory) {
        (Some(limit), _) => limit.value(),
        (None, request) => of_containers.max(request.map_or(0, Quantity::value)),
    };
    // Bytes on disk belong to one container, and the others' would count against its limit.
    let storage = if has_use {
        0
    } else {
        most(&pod.containers[workload.main], Resource::Storage)
    };

    workload.is_use_assumed = true;
    workload.load.memory = Curve::constant(memory / PAGE * PAGE);
    if storage > 0 {
        workload.load.writable_layer = Curve::constant(storage / PAGE * PAGE);
    }

    let name = &workload.name;
    let mut amounts = Vec::new();
    for (amount, resource) in [(memory, "memory"), (storage, "disk")] {
        if amount > 0 {
            amounts.push(format!("{} of {resource}", bytes(amount)));
        }
    }
    let lacking = if has_use { "`use.memory`" } else { "`use`" };
    Some(if amounts.is_empty() {
        format!(
            "{name} has no {lacking}, no limits and no requests, so it is played as using nothing."
        )
    } else {
        format!(
            "{name} has no {lacking}, so it is played at its limits, or else its requests: {}.",
            amounts.join(" and ")
        )
    })
}

fn most(container: &Container, resource: Resource) -> i64 {
    let limit = container
        .limits
        .get(resource)
        .filter(|limit| limit.value() > 0);
    limit
        .or(container.requests.get(resource))
        .map_or(0, Quantity::value)
}
