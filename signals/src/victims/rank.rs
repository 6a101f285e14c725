//! The order in which pods are evicted, after `buildSignalToRankFunc`. QoS class is not a key.

use std::cmp::Reverse;

use super::PodRules;
use crate::pod::{DiskUsage, Pod, PodUsage};
use crate::signal::{Filesystem, Layout, Resource, Signal};
use crate::version::Fact;

/// One pod's place in the order, and the figures that gave it that place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ranked {
    /// Its position among the pods that were passed in.
    pub index: usize,
    /// What it is charged with, or `None` if the kubelet has no figures for it.
    pub usage: Option<i64>,
    /// Its request of the resource.
    pub request: i64,
    /// Whether the kubelet passes over it.
    pub is_exempt: bool,
    /// Whether the next pod that can be evicted is its equal, so that either may go first.
    pub is_tied: bool,
}

impl PodRules {
    /// The pods in the order of eviction for a signal. Equal pods keep the order they came in.
    pub fn rank<'a>(
        &self,
        signal: Signal,
        pods: impl IntoIterator<Item = (&'a Pod, Option<&'a PodUsage>)>,
    ) -> Vec<Ranked> {
        let resource = signal.resource();
        let entry = |(index, (pod, stats)): (usize, (&Pod, Option<&PodUsage>))| {
            let usage = stats.map(|stats| self.charge(signal, pod, stats));
            let request = pod.request(resource, self.version);
            let priority = if self.version.has(Fact::RanksByPriority) {
                pod.priority
            } else {
                0
            };
            // Having no figures comes first, then being over the request.
            let standing = usage.map_or(0, |usage| if usage > request { 1 } else { 2 });
            let key = match resource {
                Resource::Pids if !self.version.has(Fact::RanksByProcesses) => {
                    (0, priority, Reverse(0))
                }
                Resource::Pids => (0, priority, Reverse(usage.unwrap_or(i64::MAX))),
                // The kubelet really does take a request in bytes off a count of inodes.
                Resource::Inodes => {
                    let bytes = pod.request(Resource::Storage, self.version);
                    (
                        standing,
                        priority,
                        Reverse(usage.map_or(0, |usage| usage.saturating_sub(bytes))),
                    )
                }
                _ => (
                    standing,
                    priority,
                    Reverse(usage.map_or(0, |usage| usage.saturating_sub(request))),
                ),
            };
            (
                key,
                Ranked {
                    index,
                    usage,
                    request,
                    is_exempt: pod.is_exempt(self.version),
                    is_tied: false,
                },
            )
        };
        let mut order: Vec<_> = pods.into_iter().enumerate().map(entry).collect();
        order.sort_by_key(|(key, _)| *key);
        let mut next = None;
        for (key, ranked) in order
            .iter_mut()
            .rev()
            .filter(|(_, ranked)| !ranked.is_exempt)
        {
            ranked.is_tied = next.replace(*key) == Some(*key);
        }
        order.into_iter().map(|(_, ranked)| ranked).collect()
    }

    /// What a pod is charged with under a signal. Images are never charged to a pod.
    pub fn charge(&self, signal: Signal, pod: &Pod, usage: &PodUsage) -> i64 {
        let Some(role) = signal.filesystem() else {
            return if signal == Signal::Pids {
                usage.processes
            } else if self.version.has(Fact::RanksByPodWorkingSet) {
                usage.memory
            } else {
                usage
                    .containers
                    .iter()
                    .map(|container| container.memory)
                    .sum()
            };
        };
        let (layers, the_rest) = match (self.layout, role) {
            (Layout::Dedicated, Filesystem::Nodefs) => (false, true),
            (Layout::Dedicated, _) => (true, false),
            (Layout::Split, Filesystem::Imagefs) => (false, false),
            _ => (true, true),
        };
        let count = |disk: &DiskUsage| {
            if signal == role.bytes() {
                disk.bytes
            } else {
                disk.inodes
            }
        };
        disk_use(pod, usage, layers, the_rest)
            .map(count)
            .fold(0, i64::saturating_add)
    }
}

/// Writable layers, and the rest, which is logs and local volumes.
pub(super) fn disk_use<'a>(
    pod: &'a Pod,
    usage: &'a PodUsage,
    layers: bool,
    the_rest: bool,
) -> impl Iterator<Item = &'a DiskUsage> {
    let volumes = pod
        .volumes
        .iter()
        .zip(&usage.volumes)
        .filter(|(volume, _)| !volume.in_memory);
    let rest = usage
        .containers
        .iter()
        .map(|container| &container.logs)
        .chain(volumes.map(|(_, used)| used));
    usage
        .containers
        .iter()
        .map(|container| &container.layer)
        .filter(move |_| layers)
        .chain(rest.filter(move |_| the_rest))
}
