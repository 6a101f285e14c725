//! One pod on the model node: its state, what it holds, and the kubelet's last figures for it.

use evictcast_signals::{ContainerUsage, DiskUsage, PodUsage};

use super::disks::{Disks, bytes};
use super::whole_pages;
use crate::report::run::event::{Event, Kind};
use crate::sim::scenario::curve::mix;
use crate::sim::scenario::node::Places;
use crate::sim::scenario::workload::Workload;

pub struct Pod<'a> {
    pub id: u64,
    pub name: String,
    pub workload: &'a Workload,
    /// Its workload's position in the scenario, and its own among the replicas.
    pub owner: (usize, u32),
    pub state: State,
    pub admitted: i64,
    pub stop: Option<Stop>,
    pub is_evicted: bool,
    pub is_deleted: bool,
    /// Whether a `pending` event has said why it has not started.
    pub has_waited: bool,
    /// How long its next restart is held back.
    pub backoff: i64,
    pub held: Held,
    pub stats: Option<PodUsage>,
    /// When its volumes were last measured.
    pub measured: Option<i64>,
    stream: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Admitted, but it has never had a container.
    Pending,
    Running {
        since: i64,
    },
    BackOff {
        until: i64,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Stop {
    pub began: i64,
    pub ends: i64,
    pub needs_sigkill: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Held {
    /// The container's own memory, which the kernel cannot reclaim.
    pub anonymous: i64,
    /// A memory-backed emptyDir, which outlives the container.
    pub shared: i64,
    pub active_cache: i64,
    pub cache: i64,
    pub processes: i64,
    pub threads: i64,
    pub layer: DiskUsage,
    pub logs: DiskUsage,
    pub volume: DiskUsage,
}

impl Held {
    pub fn unreclaimable(&self) -> i64 {
        self.anonymous + self.shared
    }
}

impl<'a> Pod<'a> {
    pub fn new(
        id: u64,
        name: String,
        workload: &'a Workload,
        owner: (usize, u32),
        seed: u64,
    ) -> Self {
        Self {
            // Noise follows the name, so that adding another pod does not change it.
            stream: name.bytes().fold(seed, |stream, byte| mix(stream, byte.into())),
            id,
            name,
            workload,
            owner,
            state: State::Pending,
            admitted: 0,
            stop: None,
            is_evicted: false,
            is_deleted: false,
            has_waited: false,
            backoff: 0,
            held: Held::default(),
            stats: None,
            measured: None,
        }
    }

    pub fn event(&self, at: i64, kind: Kind, message: impl Into<String>) -> Event {
        Event {
            pod: Some(self.name.clone()),
            workload: Some(self.workload.name.clone()),
            ..Event::new(at, kind, message)
        }
    }

    pub fn is_available(&self) -> bool {
        matches!(self.state, State::Running { .. }) && self.stop.is_none()
    }

    /// When its state next changes by itself.
    pub fn next_timer(&self) -> Option<i64> {
        match (self.stop, self.state) {
            (Some(stop), _) => Some(stop.ends),
            (None, State::Pending) => None,
            (None, State::BackOff { until }) => Some(until),
            (None, State::Running { since }) => {
                [self.workload.runs_for, self.workload.unhealthy_after]
                    .into_iter()
                    .flatten()
                    .min()
                    .map(|after| since + after)
            }
        }
    }

    /// Takes what its load wants at this time. `tasks` is how many PIDs the node has left.
    pub fn grow(
        &mut self,
        now: i64,
        disks: &mut Disks,
        places: Places,
        tasks: &mut i64,
        pid_limit: i64,
    ) {
        let State::Running { since } = self.state else { return };
        let (workload, held) = (self.workload, &mut self.held);
        let (load, age, stream) = (&workload.load, now - since, |n| self.stream.wrapping_add(n));

        let pod_age = now - self.admitted;
        let volume = DiskUsage {
            bytes: whole_pages(load.empty_dir.at(pod_age, stream(0))),
            inodes: load.empty_dir_inodes.at(pod_age, stream(1)),
        };
        match workload.tmpfs_size {
            Some(size) => held.shared = volume.bytes.min(size),
            None => disks.resize(places.root_dir, &mut held.volume, volume),
        }
        let layer = DiskUsage {
            bytes: whole_pages(load.writable_layer.at(age, stream(2))),
            inodes: load.inodes.at(age, stream(3)),
        };
        disks.resize(places.layers, &mut held.layer, layer);
        disks.resize(places.logs, &mut held.logs, bytes(whole_pages(load.logs.at(age, stream(4)))));

        held.anonymous = whole_pages(load.memory.at(age, stream(5)));
        let room = (workload.memory_limit - held.unreclaimable()).max(0);
        held.active_cache = whole_pages(load.active_cache.at(age, stream(6))).min(room);
        held.cache = load.cache.at(age, stream(7)).min(room - held.active_cache);

        // A fork that would pass the pod's limit or the node's fails.
        *tasks += held.processes + held.threads;
        let most = pid_limit.min(*tasks);
        held.processes = load.pids.at(age, stream(8)).min(most);
        held.threads = load.threads.at(age, stream(9)).min(most - held.processes);
        *tasks -= held.processes + held.threads;
    }

    /// Unreclaimable memory that it does not exceed between two times.
    pub fn peak(&self, from: i64, to: i64) -> i64 {
        let State::Running { since } = self.state else { return self.held.shared };
        let load = &self.workload.load;
        let shared =
            |size: i64| load.empty_dir.peak(from - self.admitted, to - self.admitted).min(size);
        load.memory.peak(from - since, to - since) + self.workload.tmpfs_size.map_or(0, shared)
    }

    /// cAdvisor's housekeeping. Volumes are measured far less often than the rest.
    pub fn refresh_stats(&mut self, now: i64, volume_period: i64) {
        if self.state == State::Pending {
            return;
        }
        let pod = &self.workload.pod;
        let stats = self.stats.get_or_insert_with(|| {
            let mut stats = PodUsage::default();
            stats.containers = vec![ContainerUsage::default(); pod.containers.len()];
            stats.volumes = vec![DiskUsage::default(); pod.volumes.len()];
            stats
        });
        let held = &self.held;
        (stats.memory, stats.processes) =
            (held.unreclaimable() + held.active_cache, held.processes);
        let own = &mut stats.containers[self.workload.main];
        (own.memory, own.layer, own.logs) = (stats.memory, held.layer, held.logs);
        if let Some(volume) = stats.volumes.first_mut()
            && self.measured.is_none_or(|at| now - at >= volume_period)
        {
            *volume = DiskUsage { bytes: held.volume.bytes + held.shared, ..held.volume };
            self.measured = Some(now);
        }
    }
}
