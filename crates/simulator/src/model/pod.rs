//! One pod on the model node: its state, what it holds, and the kubelet's last figures for it.

use evictcast_formats::base::text;
use evictcast_node::model::event::{Event, EventKind};
use evictcast_node::pods::limit_watch::LimitWatch;
use evictcast_signals::{ContainerUsage, DiskUsage, PodUsage};

use super::disks::{Disks, bytes};
use super::load::{Load, Part};
use crate::scenario::node::Places;
use crate::scenario::workload::Workload;

pub(super) struct Pod<'a> {
    pub id: u64,
    pub name: String,
    pub workload: &'a Workload,
    pub replica: Replica,
    pub state: State,
    pub admitted: i64,
    pub stop: Option<Stop>,
    pub is_evicted: bool,
    pub is_deleted: bool,
    /// Whether a `pending` event has said why it has not started.
    pub has_waited: bool,
    /// Whether an event has said that its emptyDir in memory is full.
    pub has_filled_tmpfs: bool,
    /// How long its next restart is held back.
    pub backoff: i64,
    /// When it was last killed at its own memory limit.
    pub last_oom_kill: Option<i64>,
    pub held: Holdings,
    pub load: Load,
    pub seen: Option<LastStats>,
    pub limits: LimitWatch,
}

/// What the kubelet last read.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct LastStats {
    memory: i64,
    processes: i64,
    layer: DiskUsage,
    logs: DiskUsage,
    pub volume: DiskUsage,
    pub volume_at: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// Admitted, but it has never had a container.
    Pending,
    /// It exits, or fails its probe, at `until`.
    Running {
        since: i64,
        until: Option<i64>,
    },
    BackOff {
        until: i64,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Stop {
    pub began: i64,
    pub ends: i64,
    pub needs_sigkill: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Holdings {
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

impl Holdings {
    pub(super) fn unreclaimable(&self) -> i64 {
        self.anonymous + self.shared
    }
}

impl<'a> Pod<'a> {
    pub(super) fn new(name: String, workload: &'a Workload, replica: Replica, load: Load) -> Self {
        Self {
            load,
            has_filled_tmpfs: false,
            last_oom_kill: None,
            id: 0,
            name,
            workload,
            replica,
            state: State::Pending,
            admitted: 0,
            stop: None,
            is_evicted: false,
            is_deleted: false,
            has_waited: false,
            backoff: 0,
            held: Holdings::default(),
            seen: None,
            limits: LimitWatch::default(),
        }
    }

    pub(super) fn event(&self, at: i64, kind: EventKind, message: impl Into<String>) -> Event {
        Event::new(at, kind, message).of_pod(&self.name, &self.workload.name)
    }

    pub(crate) fn is_available(&self) -> bool {
        matches!(self.state, State::Running { .. }) && self.stop.is_none()
    }

    /// When its state next changes by itself.
    pub(crate) fn next_timer(&self) -> Option<i64> {
        match (self.stop, self.state) {
            (Some(stop), _) => Some(stop.ends),
            (None, State::Pending) => None,
            (None, State::BackOff { until }) => Some(until),
            (None, State::Running { until, .. }) => until,
        }
    }

    /// Takes what its load wants at this time. `tasks` is how many PIDs the node has left.
    #[inline]
    pub(super) fn grow(
        &mut self,
        now: i64,
        disks: &mut Disks,
        places: Places,
        tasks: &mut i64,
        pid_limit: i64,
    ) {
        let State::Running { since, .. } = self.state else {
            return;
        };
        self.load.advance(now - self.admitted, now - since);
        let load = &self.load;
        let held = &mut self.held;

        let volume = DiskUsage {
            bytes: load.bytes(Part::Volume),
            inodes: load.count(Part::VolumeInodes),
        };
        match load.tmpfs_size {
            Some(size) => held.shared = volume.bytes.min(size),
            None => disks.resize(places.root_dir, &mut held.volume, volume),
        }
        let layer = DiskUsage {
            bytes: load.bytes(Part::Layer),
            inodes: load.count(Part::LayerInodes),
        };
        disks.resize(places.layers, &mut held.layer, layer);
        disks.resize(places.logs, &mut held.logs, bytes(load.bytes(Part::Logs)));

        held.anonymous = load.bytes(Part::Memory);
        let room = (load.memory_limit - held.unreclaimable()).max(0);
        held.active_cache = load.bytes(Part::ActiveCache).min(room);
        held.cache = load.bytes(Part::Cache).min(room - held.active_cache);

        // A fork that would pass the pod's limit or the node's fails.
        if (held.processes, held.threads)
            != (load.count(Part::Processes), load.count(Part::Threads))
        {
            *tasks += held.processes + held.threads;
            let most = pid_limit.min(*tasks);
            held.processes = load.count(Part::Processes).min(most);
            held.threads = load.count(Part::Threads).min(most - held.processes);
            *tasks -= held.processes + held.threads;
        }
    }

    /// An event, the first time that it writes more than its emptyDir in memory can hold.
    pub(super) fn overflow(&mut self, now: i64) -> Option<Event> {
        let size = self
            .load
            .tmpfs_size
            .filter(|size| !self.has_filled_tmpfs && self.load.bytes(Part::Volume) > *size)?;
        self.has_filled_tmpfs = true;
        let name = &self.workload.pod.volumes[0].name;
        let size = text::bytes(size);
        let message = format!(
            "has filled its emptyDir {name} of {size}, so its writes fail with \"no space left\""
        );
        Some(self.event(now, EventKind::VolumeFull, message).because(
            "an emptyDir in memory cannot outgrow its mount, and being full is no cause for \
             eviction",
        ))
    }

    /// An upper bound on its unreclaimable memory between two times.
    pub(super) fn peak(&self, from: i64, to: i64) -> i64 {
        let State::Running { since, .. } = self.state else {
            return self.held.shared;
        };
        let load = &self.workload.load;
        let stream = |part| Some(self.load.stream(part));
        let shared = |size: i64| {
            let from = from - self.admitted;
            let to = to - self.admitted;
            load.empty_dir
                .peak(from, to, stream(Part::Volume))
                .min(size)
        };
        load.memory
            .peak(from - since, to - since, stream(Part::Memory))
            + self.load.tmpfs_size.map_or(0, shared)
    }

    /// cAdvisor's housekeeping. Volumes are measured far less often than the rest.
    #[inline]
    pub(crate) fn refresh_stats(&mut self, now: i64, volume_period: i64) {
        if self.state == State::Pending {
            return;
        }
        let held = &self.held;
        let is_first = self.seen.is_none();
        let seen = self.seen.get_or_insert_default();
        seen.memory = held.unreclaimable() + held.active_cache;
        seen.processes = held.processes;
        seen.layer = held.layer;
        seen.logs = held.logs;
        if is_first || now - seen.volume_at >= volume_period {
            seen.volume = DiskUsage {
                bytes: held.volume.bytes + held.shared,
                ..held.volume
            };
            seen.volume_at = now;
        }
    }

    /// The kubelet's figures, as the engine takes them.
    pub(super) fn stats(&self) -> Option<PodUsage> {
        if !self.workload.is_measured {
            return None;
        }
        let seen = self.seen?;
        let pod = &self.workload.pod;
        let mut stats = PodUsage {
            memory: seen.memory,
            processes: seen.processes,
            containers: vec![ContainerUsage::default(); pod.containers.len()],
            ..PodUsage::default()
        };
        let main = &mut stats.containers[self.workload.main];
        main.memory = seen.memory;
        main.layer = seen.layer;
        main.logs = seen.logs;
        stats.volumes.push(seen.volume);
        stats
            .volumes
            .resize(pod.volumes.len(), DiskUsage::default());
        Some(stats)
    }
}

/// The place that a pod fills, and that its replacement takes over.
#[derive(Clone, Copy, Debug)]
pub(super) struct Replica {
    /// Its workload's position in the scenario.
    pub workload: usize,
    /// Its position among that workload's replicas.
    pub ordinal: u32,
}
