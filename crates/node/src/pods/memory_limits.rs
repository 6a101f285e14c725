//! A pod's memory limits, which the kernel kills for.
//!
//! They are judged by what the kernel cannot reclaim. In the kubelet's summary that is the RSS and
//! the emptyDirs in memory. The cgroups also show `/dev/shm` and the kernel's own memory.

use std::collections::BTreeMap;

use evictcast_formats::kube::pod_cgroup::{has_own_limit, memory_limit, pod_limit};
use evictcast_formats::kube::pod_list::ListedContainer;
use evictcast_formats::kube::summary::MemoryUse;
use evictcast_signals::Role;
use jiff::{SignedDuration, Timestamp};

use super::ActivePod;
use super::limits::{Holder, LimitKind, OwnLimit, PastKill};
use crate::host::memory_meters::{CgroupMemory, PodPart};

/// A container that still outgrows its limit is killed again within this time, back-off included.
pub const RECENT_KILL: SignedDuration = SignedDuration::from_hours(1);

/// The pod's own limit comes first, and then those of its containers.
pub fn of<'a>(active: &ActivePod<'a>, now: Option<Timestamp>) -> Vec<OwnLimit<'a>> {
    let listed = active.listed;
    let pod = &active.listed.pod;
    let volumes = active
        .usage
        .iter()
        .flat_map(|usage| pod.volumes.iter().zip(&usage.volumes));
    let in_memory: Vec<_> = volumes
        .filter(|(volume, _)| volume.in_memory)
        .map(|(volume, used)| (Holder::Volume(&volume.name), used.bytes))
        .collect();
    let is_alone = pod
        .containers
        .iter()
        .filter(|container| container.role != Role::Init)
        .count()
        == 1;
    let describe = |kind, part: &'a str, limit| {
        let MemoryUse {
            rss: anonymous,
            working_set,
        } = active
            .stats
            .map(|stats| stats.memory_of(part))
            .unwrap_or_default();
        // A tmpfs is charged to the container that wrote it, which only the cgroups show.
        let volumes = if part.is_empty() || is_alone {
            &in_memory[..]
        } else {
            &[]
        };
        let usage = anonymous.map(|bytes| {
            volumes
                .iter()
                .fold(bytes, |sum, (_, bytes)| sum.saturating_add(*bytes))
        });
        OwnLimit {
            includes_cache: usage.is_none() && working_set.is_some(),
            holder: volumes
                .iter()
                .copied()
                .max_by_key(|(_, bytes)| *bytes)
                .filter(|(_, bytes)| Some(*bytes) > anonymous),
            last_kill: listed
                .container(part)
                .and_then(|status| last_kill(status, now)),
            ..OwnLimit::new(listed, kind, part, limit, usage.or(working_set))
        }
    };
    let whole = if has_own_limit(pod) {
        pod_limit(pod)
    } else {
        None
    };
    let has_finished = |name: &str| {
        listed.container(name).is_some_and(|status| {
            !status.is_running && status.exits.first().is_some_and(|exit| exit.code == 0)
        })
    };
    let containers = pod
        .containers
        .iter()
        .filter(|container| !has_finished(&container.name));
    let containers = containers.filter_map(|container| {
        Some(describe(
            LimitKind::ContainerMemory,
            &container.name,
            memory_limit(&container.limits)?,
        ))
    });
    whole
        .map(|limit| describe(LimitKind::PodMemory, "", limit))
        .into_iter()
        .chain(containers)
        .collect()
}

fn last_kill(status: &ListedContainer, now: Option<Timestamp>) -> Option<PastKill> {
    let time = status
        .exits
        .first()
        .filter(|exit| exit.is_oom_kill())?
        .finished;
    let is_recent = !status.is_running
        || time
            .zip(now)
            .is_none_or(|(time, now)| now.duration_since(time) < RECENT_KILL);
    Some(PastKill {
        restarts: status.restarts,
        time,
        is_recent,
    })
}

/// Replaces the kubelet's figure with the cgroup's own. Returns whether there was one.
pub fn take_from_cgroup(limit: &mut OwnLimit, cgroups: &BTreeMap<PodPart, CgroupMemory>) -> bool {
    if !limit.kind.is_memory() {
        return false;
    }
    let part = PodPart {
        uid: limit.pod.uid.clone(),
        container: limit.part.to_owned(),
    };
    let Some(cgroup) = cgroups.get(&part) else {
        return false;
    };
    limit.usage = Some(cgroup.unreclaimable);
    limit.throttled_at = cgroup.throttled_at;
    limit.includes_cache = false;
    true
}
