//! The memory limit that the kubelet gives a pod's cgroup.

use evictcast_signals::{Pod, Quantity, Resources, Role};

/// A limit of zero is no limit.
pub fn memory_limit(limits: &Resources) -> Option<i64> {
    limits
        .memory
        .map(Quantity::value)
        .filter(|limit| *limit > 0)
}

/// The limit of the pod's cgroup, after `ResourceConfigForPod`. It has none unless every container
/// has.
pub fn pod_limit(pod: &Pod) -> Option<i64> {
    let of_containers = || {
        let mut lasting = 0_i64;
        let mut largest_init = 0;
        for container in &pod.containers {
            let limit = memory_limit(&container.limits)?;
            if container.role == Role::Init {
                largest_init = largest_init.max(limit);
            } else {
                lasting = lasting.saturating_add(limit);
            }
        }
        let limit = lasting.max(largest_init);
        (limit > 0).then_some(limit)
    };
    Some(
        memory_limit(&pod.limits)
            .or_else(of_containers)?
            .saturating_add(memory_limit(&pod.overhead).unwrap_or(0)),
    )
}

/// Whether the pod's cgroup can reach its limit before a container does. The sum of the containers'
/// limits comes first only through a tmpfs, which outlives its writer.
pub fn has_own_limit(pod: &Pod) -> bool {
    pod_limit(pod).is_some()
        && (memory_limit(&pod.limits).is_some()
            || pod.volumes.iter().any(|volume| volume.in_memory))
}
