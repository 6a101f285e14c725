//! The model node. It produces samples and carries out the engine's actions.
//!
//! Time is in whole seconds. It jumps from one timer to the next, and goes a second at a time only
//! where memory might run out in between.

mod api;
pub(crate) mod causes;
mod cluster;
mod disks;
mod explain;
mod kubelet;
mod lifecycle;
mod limits;
mod load;
mod memory;
mod pod;
mod relief;
mod runtime;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use cluster::Cluster;
use disks::Disks;
use evictcast_node::model::event::Event;
use evictcast_node::model::run::PodUse;
use evictcast_node::model::timeline::Timeline;
use evictcast_signals::{
    Assessment, Collector, Engine, Key, Observation, PodRules, Reading, Resource, Sample, Signal,
};
use lifecycle::Exit;
use memory::Memory;
use pod::Pod;
use relief::Relief;
use runtime::{DeadInstance, Image};

use crate::scenario::Scenario;

/// The seed of the system's noise. No workload's position is this high.
const SYSTEM_STREAM: u64 = 1 << 63;

fn duration(seconds: i64) -> Duration {
    Duration::from_secs(seconds.max(0).cast_unsigned())
}

fn seconds(duration: Duration) -> i64 {
    duration.as_secs().min(1 << 48).cast_signed()
}

/// Memory and disk come in units of 4Ki, which is why the kubelet's messages are in Ki.
fn whole_pages(bytes: i64) -> i64 {
    bytes & !4095
}

/// What one step gives to whoever watches the run.
pub struct Step<'m> {
    pub at: i64,
    pub sample: &'m Sample,
    pub assessment: &'m Assessment,
    pub events: Vec<Event>,
    pods: &'m [Pod<'m>],
}

impl Step<'_> {
    pub fn pods(&self) -> impl Iterator<Item = PodUse<'_>> {
        self.pods.iter().map(|Pod { name, held, .. }| {
            let disks = [held.layer, held.logs, held.volume];
            let amounts = [
                (Resource::Memory, held.unreclaimable() + held.active_cache),
                (Resource::Storage, disks::total(&disks)),
                (Resource::Inodes, disks.iter().map(|disk| disk.inodes).sum()),
                (Resource::Pids, held.processes + held.threads),
            ];
            PodUse { name, amounts }
        })
    }
}

/// The kubelet's periods, in seconds.
struct Periods {
    housekeeping: i64,
    /// The kubelet waits one to two `volumeStatsAggPeriod`s, and the model one and a half.
    volumes: i64,
    status: i64,
}

pub(crate) struct Model<'a> {
    scenario: &'a Scenario,
    now: i64,
    /// `None` once the run is over.
    next: Option<i64>,
    events: Vec<Event>,

    engine: Engine,
    rules: PodRules,
    collector: Collector,
    periods: Periods,
    next_pass: i64,
    next_housekeeping: i64,
    sample: Sample,
    assessment: Assessment,
    timeline: Timeline,
    /// Set after the `no-victim` event, so that it comes once for each episode.
    said_no_victim: bool,

    /// The pods on the node, in the order of their admission, which their ids count.
    pods: Vec<Pod<'a>>,
    admissions: u64,
    cluster: Cluster<'a>,
    /// `None` unless the scenario has our controller.
    relief: Option<Relief>,
    images: Vec<Image>,
    /// Each pod's exited containers, oldest first, by its id.
    dead: BTreeMap<u64, Vec<DeadInstance>>,
    /// The pods that stay Terminating for a dead container.
    stuck: BTreeSet<u64>,

    disks: Disks<'a>,
    full_disks: BTreeSet<usize>,
    memory: Memory,
    pods_limit: i64,
    free_tasks: i64,
    system_tasks: i64,
    pid_limit: i64,
}

impl<'a> Model<'a> {
    pub(crate) fn new(scenario: &'a Scenario) -> Self {
        let node = &scenario.node;
        let policy = &scenario.policy;
        let period = |key| policy.setting(key).duration().map_or(1, seconds).max(1);
        let engine = Engine::new(policy, Some(node.layout));
        let reserved = policy.kept_from_pods();
        let mut model = Self {
            scenario,
            now: 0,
            next: Some(0),
            events: Vec::new(),
            assessment: engine.between_passes(Duration::ZERO, &Sample::default()),
            engine,
            rules: PodRules::new(policy, node.layout),
            collector: Collector::new(policy),
            periods: Periods {
                housekeeping: period(Key::HousekeepingInterval),
                volumes: period(Key::VolumeStatsPeriod) * 3 / 2,
                status: period(Key::StatusUpdateFrequency),
            },
            next_pass: 0,
            next_housekeeping: 0,
            sample: Sample::default(),
            timeline: Timeline::default(),
            said_no_victim: false,
            pods: Vec::new(),
            admissions: 0,
            cluster: Cluster::default(),
            relief: scenario.has_controller().then(Relief::default),
            images: vec![Image::default(); node.images.len()],
            dead: BTreeMap::new(),
            stuck: BTreeSet::new(),
            disks: Disks::new(node),
            full_disks: BTreeSet::new(),
            memory: Memory::default(),
            pods_limit: node.memory - reserved,
            free_tasks: node.pids,
            system_tasks: 0,
            pid_limit: policy
                .setting(Key::PodPidsLimit)
                .integer()
                .filter(|limit| *limit > 0)
                .unwrap_or(i64::MAX),
        };
        model
            .cluster
            .owners
            .resize(scenario.workloads.len(), Default::default());
        model.disks.advance(0, scenario.seed);
        for image in 0..node.preloaded {
            model.pull(image);
        }
        model
    }

    pub(crate) fn step(&mut self) -> Option<Step<'_>> {
        self.now = self.next?;
        let now = self.now;
        self.disks.advance(now, self.scenario.seed);
        self.run_cluster();
        self.run_pod_timers();
        let is_out_of_memory = self.grow();
        self.sample = self.take_sample();
        if is_out_of_memory {
            self.kill_for_memory();
            // The kill comes before any pass could see the shortage, but a chart should show it.
            if now == self.next_pass {
                self.sample = self.take_sample();
            }
        }

        let is_due = |period: i64| now % period == 0;
        let is_housekeeping = now >= self.next_housekeeping;
        if is_housekeeping {
            self.next_housekeeping = now + self.periods.housekeeping;
        }
        for pod in self
            .pods
            .iter_mut()
            .filter(|pod| is_housekeeping || pod.seen.is_none())
        {
            pod.refresh_stats(now, self.periods.volumes);
        }
        if is_housekeeping {
            self.watch_limits();
        }
        self.report_full_disks();
        if now == self.next_pass {
            self.pass();
        } else {
            self.assessment = self.engine.between_passes(duration(now), &self.sample);
        }
        if is_due(seconds(Collector::CONTAINER_PERIOD)) && !self.dead.is_empty() {
            self.routine_container_gc();
        }
        if is_due(seconds(Collector::IMAGE_PERIOD)) {
            self.routine_image_gc();
        }
        if is_due(self.periods.status) {
            self.post_status();
        }
        self.run_controller();
        self.next = (now < self.scenario.duration).then(|| self.next_time());
        Some(Step {
            at: now,
            sample: &self.sample,
            assessment: &self.assessment,
            events: std::mem::take(&mut self.events),
            pods: &self.pods,
        })
    }

    /// How many objects of Failed pods are left.
    pub(crate) fn failed_pods(&self) -> usize {
        self.cluster
            .finished
            .iter()
            .filter(|object| object.exit == Exit::Failure)
            .count()
    }

    /// How many pods are stuck Terminating.
    pub(crate) fn stuck_pods(&self) -> usize {
        self.stuck.len()
    }

    /// Brings every use up to date, and says whether memory has run out somewhere.
    fn grow(&mut self) -> bool {
        let node = &self.scenario.node;
        self.free_tasks += self.system_tasks;
        self.system_tasks = node
            .system
            .pids
            .at(self.now, !self.scenario.seed)
            .min(self.free_tasks);
        self.free_tasks -= self.system_tasks;
        for pod in &mut self.pods {
            pod.grow(
                self.now,
                &mut self.disks,
                node.places,
                &mut self.free_tasks,
                self.pid_limit,
            );
            self.events.extend(pod.overflow(self.now));
        }
        self.count_memory()
    }

    fn take_sample(&self) -> Sample {
        let node = &self.scenario.node;
        let policy = &self.scenario.policy;
        let mut sample = Sample::default();
        let mut set = |signal, seen| {
            if policy.version().observes(signal) {
                sample.set(signal, Reading::Known(seen));
            }
        };
        let memory = self.node_memory();
        let allocatable = self.allocatable_memory();
        set(Signal::Memory, memory);
        if policy.setting(Key::CgroupsPerQos).is_on() {
            set(Signal::AllocatableMemory, allocatable);
        }
        for (role, disk) in node.places.roles() {
            let bytes = self.disks.bytes(disk);
            let inodes = self.disks.inodes(disk);
            set(role.bytes(), bytes);
            set(role.inodes(), inodes);
        }
        set(
            Signal::Pids,
            Observation {
                available: self.free_tasks,
                capacity: node.pids,
            },
        );
        sample
    }

    fn report_full_disks(&mut self) {
        for disk in 0..self.scenario.node.disks.len() {
            match self.disks.exhausted(disk) {
                Some(resource) if self.full_disks.insert(disk) => {
                    self.events.push(explain::disk_full(self, disk, resource));
                }
                Some(_) => {}
                None => drop(self.full_disks.remove(&disk)),
            }
        }
    }

    fn next_multiple(&self, period: i64) -> i64 {
        (self.now / period + 1) * period
    }

    fn next_time(&self) -> i64 {
        let status = self.stale_taints().next().map(|_| self.periods.status);
        let containers = (!self.dead.is_empty()).then_some(Collector::CONTAINER_PERIOD);
        let periods = containers
            .into_iter()
            .chain([Collector::IMAGE_PERIOD])
            .map(seconds)
            .chain(status);
        let timers = periods
            .map(|period| self.next_multiple(period))
            .chain(self.pods.iter().filter_map(Pod::next_timer));
        let next = timers
            .chain([
                self.next_pass,
                self.next_housekeeping,
                self.next_cluster_timer(),
            ])
            .fold(self.scenario.duration, i64::min);
        if next <= self.now + 1 || self.may_run_out(next) {
            self.now + 1
        } else {
            next
        }
    }
}
