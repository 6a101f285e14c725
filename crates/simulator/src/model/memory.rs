//! The model node's memory, and the kernel's OOM killer.

use evictcast_formats::base::text::bytes;
use evictcast_formats::kube::pod_spec::system_priority;
use evictcast_node::model::event::EventKind;
use evictcast_signals::{Fact, Observation, Qos, Resource};

use super::lifecycle::Exit;
use super::pod::{Pod, State};
use super::{Model, SYSTEM_STREAM};

/// How the node's memory is divided. Cache gives way to whatever the kernel cannot reclaim.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Memory {
    pub unreclaimable: i64,
    pub active_cache: i64,
    pub cache: i64,
    /// The working set of the pods' cgroup.
    pub pods: i64,
}

impl Model<'_> {
    fn system_memory(&self) -> i64 {
        super::whole_pages(
            self.scenario
                .node
                .system
                .memory
                .at(self.now, self.scenario.seed ^ SYSTEM_STREAM),
        )
    }

    /// Adds up what is wanted, and says whether that is more than some limit allows.
    pub(super) fn count_memory(&mut self) -> bool {
        let mut by_pods = 0;
        let mut active = 0;
        let mut cache = 0;
        let mut is_over = false;
        for pod in &self.pods {
            by_pods += pod.held.unreclaimable();
            active += pod.held.active_cache;
            cache += pod.held.cache;
            is_over |= pod.held.unreclaimable() > pod.load.memory_limit;
        }
        let node = &self.scenario.node;
        let stream = self.scenario.seed ^ SYSTEM_STREAM;
        let wanted = by_pods + self.system_memory();
        let unreclaimable = wanted.min(node.memory);
        let room = node.memory - unreclaimable;
        let pods_active = active.min(self.pods_limit - by_pods).min(room).max(0);
        let active_cache = (pods_active + node.system.active_cache.at(self.now, !stream)).min(room);
        let cache = (cache + node.system.cache.at(self.now, stream.wrapping_add(1)))
            .min(room - active_cache);
        self.memory = Memory {
            unreclaimable,
            active_cache,
            cache,
            pods: (by_pods + pods_active).min(self.pods_limit),
        };
        is_over || by_pods > self.pods_limit || wanted > node.memory
    }

    /// `memory.available` and `allocatableMemory.available`.
    pub(super) fn node_memory(&self) -> Observation {
        let capacity = self.scenario.node.memory;
        Observation {
            available: capacity - self.memory.unreclaimable - self.memory.active_cache,
            capacity,
        }
    }

    pub(super) fn allocatable_memory(&self) -> Observation {
        Observation {
            available: self.pods_limit - self.memory.pods,
            capacity: self.pods_limit,
        }
    }

    /// Whether memory could run out anywhere before this time.
    pub(super) fn may_run_out(&self, until: i64) -> bool {
        let node = &self.scenario.node;
        let system = node.system.memory.peak(self.now, until, None);
        let room = self.pods_limit.min(node.memory - system);
        let peak = |pod: &Pod| pod.peak(self.now, until);
        // Try a cheap, loose bound first, which takes every pod's noise at its worst.
        self.overflows(room, |pod| {
            pod.load.steady_peak.unwrap_or_else(|| peak(pod))
        }) && self.overflows(room, peak)
    }

    fn overflows(&self, room: i64, peak: impl Fn(&Pod) -> i64) -> bool {
        let (sum, passes_limit) = self.pods.iter().fold((0, false), |(sum, passes), pod| {
            let peak = peak(pod);
            (sum + peak, passes || peak > pod.load.memory_limit)
        });
        passes_limit || sum > room
    }

    /// Kills containers until what is left fits: first those over their own limit, and then by
    /// score.
    pub(super) fn kill_for_memory(&mut self) {
        let running = || {
            self.pods
                .iter()
                .filter(|pod| matches!(pod.state, State::Running { .. }))
        };
        let over_limit: Vec<_> = running()
            .filter(|pod| pod.held.unreclaimable() > pod.load.memory_limit)
            .map(|pod| (pod.id, pod.load.memory_limit))
            .collect();
        for (id, limit) in over_limit {
            if let Some(pod) = self.pods.iter_mut().find(|pod| pod.id == id) {
                pod.last_oom_kill = Some(self.now);
            }
            let why = "the kernel enforces a limit, with no eviction and no grace";
            self.kill(
                id,
                format!("reached its memory limit of {}", bytes(limit)),
                why.to_owned(),
            );
        }

        let mut by_pods: i64 = self.pods.iter().map(|pod| pod.held.unreclaimable()).sum();
        let system = self.system_memory();
        let total = self.scenario.node.memory;
        let node = ("the node", total, total - system);
        for (scope, size, room) in [node, ("the pods' cgroup", self.pods_limit, self.pods_limit)] {
            let mut victims = if by_pods > room {
                self.by_oom_score(size)
            } else {
                Vec::new()
            };
            while by_pods > room
                && let Some((id, why)) = victims.pop()
            {
                by_pods -= self.kill(
                    id,
                    format!("{scope} ran out of memory before the kubelet could free any"),
                    why,
                );
            }
        }
        self.count_memory();
    }

    /// Gives the memory that the kill freed.
    fn kill(&mut self, id: u64, message: String, why: String) -> i64 {
        let Ok(index) = self.pods.binary_search_by_key(&id, |pod| pod.id) else {
            return 0;
        };
        let before = self.pods[index].held.unreclaimable();

        self.events.push(
            self.pods[index]
                .event(self.now, EventKind::OomKilled, message)
                .because(why),
        );
        self.container_exited(index, Exit::Failure);
        before
            - self
                .pods
                .get(index)
                .filter(|pod| pod.id == id)
                .map_or(0, |pod| pod.held.unreclaimable())
    }

    /// The running pods, each with the reason for its place. The first victim comes last.
    fn by_oom_score(&self, size: i64) -> Vec<(u64, String)> {
        let mut pods: Vec<_> = self
            .pods
            .iter()
            .rev()
            .filter(|pod| matches!(pod.state, State::Running { .. }))
            .collect();
        // After the kernel's `oom_badness`: the adjustment is in thousandths of the whole.
        pods.sort_by_cached_key(|pod| {
            pod.held.anonymous + self.score_adjustment(pod) * (size / 1000)
        });
        let describe = |pod: &Pod| {
            let using = bytes(pod.held.anonymous);
            let qos = pod.workload.pod.qos();
            let adjustment = self.score_adjustment(pod);
            (
                pod.id,
                format!(
                    "it had the highest OOM score: {using} in use, {qos:?}, adjustment \
                     {adjustment}"
                ),
            )
        };
        pods.into_iter().map(describe).collect()
    }

    /// After `GetContainerOOMScoreAdjust`.
    fn score_adjustment(&self, pod: &Pod) -> i64 {
        let spec = &pod.workload.pod;
        let version = self.scenario.policy.version();
        let guaranteed = if version.has(Fact::GuaranteedOomScoreIs997) {
            -997
        } else {
            -998
        };
        if Some(spec.priority) == system_priority("system-node-critical") {
            guaranteed
        } else {
            match spec.qos() {
                Qos::Guaranteed => guaranteed,
                Qos::BestEffort => 1000,
                Qos::Burstable => {
                    let of_container = spec.containers[pod.workload.main].requests.memory;
                    let of_pod = || spec.request(Resource::Memory, version);
                    let request =
                        of_container.map_or_else(of_pod, |of_container| of_container.value());
                    (1000 - request.saturating_mul(1000) / self.scenario.node.memory)
                        .clamp(1000 + guaranteed, 999)
                }
            }
        }
    }
}
