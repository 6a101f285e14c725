//! What one pod wants at a given time, and the limits that it is held to.
//!
//! Every step goes through every pod's load. So each is compact, and only its curves that vary
//! are evaluated again.

use evictcast_signals::{Fact, Quantity, Resource};

use super::whole_pages;
use crate::scenario::Scenario;
use crate::scenario::curve::Curve;
use crate::scenario::workload::Workload;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Memory,
    ActiveCache,
    Cache,
    Layer,
    Logs,
    Volume,
    VolumeInodes,
    LayerInodes,
    Processes,
    Threads,
}

pub(super) struct Load {
    wanted: [i64; 10],
    varying: Vec<(Part, Curve)>,
    stream: u64,
    pub memory_limit: i64,
    /// The size of the emptyDir, if that is in memory.
    pub tmpfs_size: Option<i64>,
    /// Its peak of unreclaimable memory, if that is the same at all times.
    pub steady_peak: Option<i64>,
    pub has_storage_limit: bool,
    /// Whether it has a limit of either kind, and a use that can move towards it.
    pub has_limit_to_watch: bool,
}

impl Load {
    /// `stream` picks the noise.
    pub(super) fn new(scenario: &Scenario, workload: &Workload, stream: u64) -> Self {
        let pod = &workload.pod;
        let load = &workload.load;
        let curves = [
            (Part::Memory, &load.memory),
            (Part::ActiveCache, &load.active_cache),
            (Part::Cache, &load.cache),
            (Part::Layer, &load.writable_layer),
            (Part::Logs, &load.logs),
            (Part::Volume, &load.empty_dir),
            (Part::VolumeInodes, &load.empty_dir_inodes),
            (Part::LayerInodes, &load.inodes),
            (Part::Processes, &load.pids),
            (Part::Threads, &load.threads),
        ];
        let limit = |limit: Option<Quantity>| {
            limit
                .map(Quantity::value)
                .filter(|limit| *limit > 0)
                .unwrap_or(i64::MAX)
        };
        let tmpfs = pod.volumes.first().filter(|volume| volume.in_memory);
        // After `calculateEmptyDirMemorySize`. An unsized tmpfs gets the kernel's default.
        let tmpfs_size = tmpfs.map(|volume| {
            if scenario.policy.version().has(Fact::MemoryVolumesAreSized) {
                limit(volume.size_limit).min(scenario.allocatable(Resource::Memory).allocatable)
            } else {
                scenario.node.memory / 2
            }
        });
        let mut built = Self {
            has_limit_to_watch: false,
            wanted: curves.map(|(_, curve)| curve.at(0, 0)),
            varying: curves
                .into_iter()
                .filter(|(_, curve)| !curve.is_constant())
                .map(|(part, curve)| (part, curve.clone()))
                .collect(),
            stream,
            memory_limit: if workload.is_use_assumed {
                i64::MAX
            } else {
                limit(pod.containers[workload.main].limits.memory).min(limit(pod.limits.memory))
            },
            tmpfs_size,
            steady_peak: (!load.memory.has_trend() && tmpfs_size.is_none())
                .then(|| load.memory.peak(0, 0, None)),
            has_storage_limit: pod.volumes.iter().any(|volume| volume.size_limit.is_some())
                || pod
                    .containers
                    .iter()
                    .any(|container| container.limits.storage.is_some()),
        };
        built.has_limit_to_watch =
            !built.varying.is_empty() && (built.has_storage_limit || built.memory_limit < i64::MAX);
        built
    }

    /// The emptyDir's use follows the pod's age. Everything else follows the container's.
    #[inline]
    pub(super) fn advance(&mut self, pod_age: i64, container_age: i64) {
        for &(part, ref curve) in &self.varying {
            let age = if matches!(part, Part::Volume | Part::VolumeInodes) {
                pod_age
            } else {
                container_age
            };
            self.wanted[part as usize] = curve.at(age, self.stream(part));
        }
    }

    pub(super) fn stream(&self, part: Part) -> u64 {
        self.stream.wrapping_add(part as u64)
    }

    pub(super) fn count(&self, part: Part) -> i64 {
        self.wanted[part as usize]
    }

    pub(super) fn bytes(&self, part: Part) -> i64 {
        whole_pages(self.count(part))
    }
}
