//! Judges one workload, sizes its containers, and tries those sizes in the kubelet's order.

pub(super) mod storage;

use evictcast_formats::kube::limit_range::Objection;
use evictcast_formats::kube::pod_cgroup::memory_limit;
use evictcast_formats::kube::pod_spec::scheduled_request;
use evictcast_node::advice::line::{EvictionLines, Standing};
use std::cmp::Reverse;

use evictcast_node::advice::sizing::{NoRoom, PastUse, Size, Sizing, is_well_over};
use evictcast_signals::{Container, Pod, Resource, Role, Version};
use storage::VolumeSize;

use super::SIZED;
use super::inventory::{Inventory, Running};
use super::risk::Risk;

/// A pod with no limit endangers its node if it takes this much over its request, and twice that.
const LARGE_EXCESS: i64 = 1 << 30;

pub(super) struct Assessed {
    pub running: Running,
    pub risks: Vec<Risk>,
    /// For each container, one for each resource that is sized.
    pub sizes: Vec<ContainerSize>,
    pub volumes: Vec<VolumeSize>,
    /// Its spec with every proposal.
    pub proposed: Pod,
    /// Before the proposals and after. `None` if its use or its neighbours are not known.
    pub standing: Option<[Standing; 2]>,
    pub objection: Option<Objection>,
    /// The `LimitRange` that gives it some of its present sizes.
    pub defaults_from: Option<String>,
}

pub(super) struct ContainerSize {
    pub container: String,
    pub resource: Resource,
    pub now: Size,
    pub past: Option<PastUse>,
    /// It is `now` if that is to stay.
    pub new: Size,
    pub withheld: Option<Withheld>,
}

/// Why a container gets no size, although its present one may be unsound.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Withheld {
    Leak,
    NoRoom,
    SetForWholePod,
}

/// The most that one of the workload's pods could request.
#[derive(Clone, Copy)]
struct Rooms {
    memory: Option<i64>,
    storage: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    AtRisk,
    /// It is safe, and reserves far more than it uses.
    Oversized,
    Sound,
    Unknown,
}

impl ContainerSize {
    pub(super) fn changes(&self) -> bool {
        self.new != self.now
    }

    fn apply_to(&self, pod: &mut Pod) {
        let container = pod
            .containers
            .iter_mut()
            .find(|it| it.name == self.container);
        if let Some(container) = container.filter(|_| self.changes()) {
            self.new.apply_to(container, self.resource);
        }
    }
}

impl Assessed {
    pub(super) fn new(running: Running, inventory: &Inventory, lines: &EvictionLines) -> Self {
        let namespace = &running.workload.namespace;
        let template = running.template.as_ref();
        let defaults_from = template.and_then(|it| inventory.source_of_defaults(namespace, it));
        let rooms = Rooms {
            memory: inventory.room(&running, Resource::Memory, lines),
            storage: inventory.room(&running, Resource::Storage, lines),
        };
        let mut assessed = Self {
            defaults_from: defaults_from.map(str::to_owned),
            proposed: running.spec.clone(),
            running,
            risks: Vec::new(),
            sizes: Vec::new(),
            volumes: Vec::new(),
            standing: None,
            objection: None,
        };
        assessed.add_deaths();
        assessed.add_danger();
        assessed.size_volumes(rooms);
        for container in assessed.running.spec.containers.clone() {
            for (resource, room) in SIZED.into_iter().zip([rooms.memory, rooms.storage]) {
                assessed.size_container(&container, resource, room);
            }
        }
        assessed.size_storage_of_pod(rooms.storage);
        assessed.add_leak_of_deaths();
        assessed.add_exposure(lines);
        if assessed.has_proposal() {
            assessed.objection =
                inventory.objection(&assessed.running.workload.namespace, &assessed.proposed);
        }
        assessed
    }

    fn add_deaths(&mut self) {
        let toll = &self.running.past.toll;
        let risks = [
            Risk::Evicted(toll.evictions),
            Risk::KilledByNode(toll.killed_by_node),
            Risk::OomKilled(toll.oom_kills),
            Risk::EvictedForStorage(toll.storage_evictions),
            Risk::KilledNeighbours(toll.neighbours_lost),
        ];
        self.risks
            .extend(risks.into_iter().filter(|risk| risk.deaths() > 0));
    }

    /// How much more memory this container takes than it requests, if that endangers its node.
    fn unbounded_excess(&self, container: &Container) -> Option<i64> {
        let running = &self.running;
        let size = Size::of(container, Resource::Memory);
        let request = size.request.unwrap_or(0);
        let excess = running.use_of(container, Resource::Memory)?.peak - request;
        let is_unbounded = size.limit.is_none() && !has_own_memory(&running.spec);
        (is_unbounded && excess >= LARGE_EXCESS.max(request)).then_some(excess)
    }

    fn add_danger(&mut self) {
        let containers = self.running.spec.containers.iter();
        let excess = containers
            .filter_map(|it| self.unbounded_excess(it))
            .reduce(i64::saturating_add);
        self.risks.extend(excess.map(Risk::Unbounded));
    }

    /// The name, if the pod has other containers that it could be taken for.
    fn name_among_others(&self, container: &Container) -> Option<String> {
        (self.running.spec.containers.len() > 1).then(|| container.name.clone())
    }

    fn size_container(&mut self, container: &Container, resource: Resource, room: Option<i64>) {
        let now = Size::of(container, resource);
        let past = self.running.use_of(container, resource);
        let mut size = ContainerSize {
            container: container.name.clone(),
            resource,
            now,
            past,
            new: now,
            withheld: None,
        };
        let leak = self
            .running
            .leak_in(container)
            .filter(|_| resource == Resource::Memory);

        // The limit of a lone container is also the pod's, and is judged with the pod's whole use.
        let is_pods_limit = resource == Resource::Storage
            && now.limit == storage::storage_size_of(&self.running.spec).limit;
        if let Some(past) = past.filter(|_| leak.is_none() && !is_pods_limit) {
            self.add_near_limit(self.name_among_others(container), resource, past, now.limit);
        }

        if let Some(growth) = leak {
            let limit = now.limit.or(memory_limit(&self.running.spec.limits));
            self.risks.push(Risk::Leaks {
                container: self.name_among_others(container),
                leak: growth.trend,
                seconds_to_limit: limit.map(|limit| growth.seconds_until(limit)),
            });
            size.withheld = Some(Withheld::Leak);
        } else if resource == Resource::Memory && self.died_of_leak(container) {
            size.withheld = Some(Withheld::Leak);
        } else if resource == Resource::Memory && has_own_memory(&self.running.spec) {
            size.withheld = Some(Withheld::SetForWholePod);
        } else if let Some(past) = &past {
            let room = room.map(|room| room - self.requests_of_others(container, resource));
            let sizing = Sizing {
                resource,
                now,
                past,
                room,
                needs_limit: resource == Resource::Memory
                    && self.unbounded_excess(container).is_some(),
                is_brief: container.role == Role::Init || self.running.workload.is_batch(),
            };
            match sizing.propose() {
                Ok(new) => size.new = new,
                Err(NoRoom) => size.withheld = Some(Withheld::NoRoom),
            }
        }
        size.apply_to(&mut self.proposed);
        self.sizes.push(size);
    }

    fn requests_of_others(&self, container: &Container, resource: Resource) -> i64 {
        let others = self
            .proposed
            .containers
            .iter()
            .filter(|it| it.name != container.name && it.role != Role::Init);
        others
            .filter_map(|it| Size::of(it, resource).request)
            .fold(0, i64::saturating_add)
    }

    fn add_near_limit(
        &mut self,
        container: Option<String>,
        resource: Resource,
        past: PastUse,
        limit: Option<i64>,
    ) {
        if let Some(limit) = limit
            && past.killed_at.is_none_or(|then| then < limit)
            && past.is_near(resource, limit)
        {
            self.risks.push(Risk::NearLimit {
                container,
                resource,
                used: past.need(),
                limit,
            });
        }
    }

    /// A container that has just been killed has not climbed again for long enough to show its
    /// leak.
    fn died_of_leak(&self, container: &Container) -> bool {
        let running = &self.running;
        let peak = |it: &Container| {
            running
                .use_of(it, Resource::Memory)
                .map(|past| (past.killed_at, past.peak))
        };
        let likeliest = running.spec.containers.iter().max_by_key(|it| peak(it));
        running.past.toll.leak.is_some()
            && !running
                .spec
                .containers
                .iter()
                .any(|it| running.leak_in(it).is_some())
            && likeliest.is_some_and(|it| it.name == container.name)
    }

    fn add_leak_of_deaths(&mut self) {
        let is_told = self
            .risks
            .iter()
            .any(|risk| matches!(risk, Risk::Leaks { .. }));
        if let Some(leak) = self.running.past.toll.leak.filter(|_| !is_told) {
            self.risks.push(Risk::Leaks {
                container: None,
                leak,
                seconds_to_limit: None,
            });
        }
    }

    fn add_exposure(&mut self, lines: &EvictionLines) {
        let running = &self.running;
        let need = running.memory_need();
        if let Some(need) = need {
            let standing = |pod| lines.standing(&running.workload, pod, need, running.nodes());
            let both = [standing(&running.spec), standing(&self.proposed)];
            self.standing = Some(both).filter(|_| both[0].nodes > 0);
        }
        if running.spec.is_critical() {
            return;
        }

        let request = running.spec.request(Resource::Memory, Version::NEWEST);
        let reading = running
            .reading
            .values()
            .copied()
            .reduce(i64::saturating_add);
        let first_on = self.standing.map_or(0, |[now, _]| now.first_on);
        let is_told = self
            .risks
            .iter()
            .any(|it| matches!(it, Risk::Unbounded(_) | Risk::Leaks { .. }));
        match need
            .or(reading)
            .filter(|used| is_well_over(Resource::Memory, *used, request))
        {
            Some(_) if first_on > 0 => self.risks.push(Risk::FirstInLine { nodes: first_on }),
            Some(_) if is_told => {}
            Some(used) => self.risks.push(Risk::OverRequest {
                resource: Resource::Memory,
                used,
                request,
                is_one_reading: need.is_none(),
            }),
            None if request == 0 => self.risks.push(Risk::NoRequest),
            None => {}
        }

        let used = running.storage_of_pod().map_or(0, |it| it.peak);
        let request = running.spec.request(Resource::Storage, Version::NEWEST);
        if is_well_over(Resource::Storage, used, request) {
            self.risks.push(Risk::OverRequest {
                resource: Resource::Storage,
                used,
                request,
                is_one_reading: false,
            });
        }
    }

    pub(super) fn has_proposal(&self) -> bool {
        self.sizes.iter().any(ContainerSize::changes)
            || self.volumes.iter().any(|it| it.proposed.is_some())
    }

    pub(super) fn status(&self) -> Status {
        if !self.risks.is_empty() {
            Status::AtRisk
        } else if !self.running.has_memory_history() {
            Status::Unknown
        } else if self.price() < 0 {
            Status::Oversized
        } else {
            Status::Sound
        }
    }

    /// How many pods the proposals would apply to at a time.
    pub(super) fn replicas(&self) -> usize {
        let running = &self.running;
        let wanted = running.template.as_ref().and_then(|it| it.replicas);
        let least = usize::from(running.workload.is_batch());
        wanted
            .map_or(running.pods.len(), |it| it as usize)
            .max(least)
    }

    /// How much more memory all its pods would request.
    pub(super) fn price(&self) -> i64 {
        let request = |pod| scheduled_request(pod, Resource::Memory);
        let of_one = request(&self.proposed).saturating_sub(request(&self.running.spec));
        of_one.saturating_mul(i64::try_from(self.replicas()).unwrap_or(0))
    }

    pub(super) fn importance(&self) -> impl Ord + use<> {
        let deaths: usize = self.risks.iter().map(Risk::deaths).sum();
        let soonest = self.risks.iter().filter_map(Risk::seconds_left).min();
        let first_on = self.standing.map_or(0, |[now, _]| now.first_on);
        (
            !self.risks.is_empty(),
            deaths,
            soonest.map(Reverse),
            first_on,
            self.price().abs(),
        )
    }
}

/// Such sizes take the place of the containers'.
fn has_own_memory(pod: &Pod) -> bool {
    pod.requests.memory.is_some() || pod.limits.memory.is_some()
}
