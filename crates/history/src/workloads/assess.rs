//! Judges one workload, sizes its containers, and tries those sizes in the kubelet's order.

use std::cmp::Reverse;

use evictcast_formats::base::number::MEBIBYTE;
use evictcast_formats::kube::limit_range::Objection;
use evictcast_formats::kube::pod_cgroup::memory_limit;
use evictcast_formats::kube::pod_spec::scheduled_request;
use evictcast_node::advice::line::{EvictionLines, Standing};
use evictcast_node::advice::size_for;
use evictcast_node::advice::sizing::{NoRoom, PastUse, Size, Sizing, is_well_over};
use evictcast_signals::{Container, Pod, Quantity, Resource, Role, Version};

use super::inventory::{Inventory, Running};
use super::past::Growth;
use super::risk::Risk;
use crate::prometheus::usage::Metered;

pub(super) const SIZED: [Resource; 2] = [Resource::Memory, Resource::Storage];
/// Storage that grows is a risk if it meets its limit within this many seconds, and a new limit
/// lasts as long.
pub(super) const HORIZON: i64 = 14 * 86_400;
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

pub(super) struct VolumeSize {
    pub name: String,
    pub limit: i64,
    pub peak: Option<i64>,
    pub proposed: Option<i64>,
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
}

impl Assessed {
    pub(super) fn new(running: Running, inventory: &Inventory, lines: &EvictionLines) -> Self {
        let namespace = &running.workload.namespace;
        let template = running.template.as_ref();
        let defaults_from = template.and_then(|it| inventory.source_of_defaults(namespace, it));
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
        assessed.size_volumes(inventory);
        for container in assessed.running.spec.containers.clone() {
            for resource in SIZED {
                assessed.size_container(&container, resource, inventory);
            }
        }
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

    fn size_volumes(&mut self, inventory: &Inventory) {
        let running = &self.running;
        let room = inventory.room(&running.nodes(), Resource::Storage);
        for volume in &mut self.proposed.volumes {
            let Some(limit @ 1..) = volume
                .size_limit
                .map(Quantity::value)
                .filter(|_| !volume.in_memory)
            else {
                continue;
            };
            let past = running.use_of_volume(&volume.name, Some(limit));
            let growth = running
                .past
                .growth_of(&Metered::EmptyDir(volume.name.clone()));
            let growth = growth.filter(|it| is_filling(*it, limit, running));
            let near = past.filter(|it| it.is_near(Resource::Storage, limit));
            let for_peak = near
                .filter(PastUse::is_enough_to_size)
                .map(|it| it.ideal_limit());
            let need = growth.map(projected).max(for_peak);
            if growth.is_some() || near.is_some_and(|it| it.killed_at.is_none()) {
                self.risks.push(Risk::Filling {
                    volume: Some(volume.name.clone()),
                    seconds_to_limit: growth.map(|it| it.seconds_until(limit)),
                });
            }
            let proposed = need.map(|need| capped(need, room)).filter(|it| *it > limit);
            volume.size_limit = Some(Quantity::bytes(proposed.unwrap_or(limit)));
            self.volumes.push(VolumeSize {
                name: volume.name.clone(),
                limit,
                peak: past.map(|it| it.peak),
                proposed,
            });
        }
    }

    /// The name, if the pod has other containers that it could be taken for.
    fn name_among_others(&self, container: &Container) -> Option<String> {
        (self.running.spec.containers.len() > 1).then(|| container.name.clone())
    }

    fn size_container(&mut self, container: &Container, resource: Resource, inventory: &Inventory) {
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
            self.add_near_limit(container, &size);
            size.withheld = Some(Withheld::SetForWholePod);
        } else if let Some(past) = &past {
            self.add_near_limit(container, &size);
            let room = inventory.room(&self.running.nodes(), resource);
            let room = room.map(|room| room - self.requests_of_others(container, resource));
            let sizing = Sizing {
                resource,
                now,
                past,
                room,
                needs_limit: resource == Resource::Memory
                    && self.unbounded_excess(container).is_some(),
            };
            match sizing.propose() {
                Ok(new) => size.new = new,
                Err(NoRoom) => size.withheld = Some(Withheld::NoRoom),
            }
            if resource == Resource::Storage && self.running.is_main(container) {
                self.leave_room_to_grow(&mut size, room);
            }
        }
        if size.changes()
            && let Some(proposed) = self
                .proposed
                .containers
                .iter_mut()
                .find(|it| it.name == container.name)
        {
            size.new.apply_to(proposed, resource);
        }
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

    fn add_near_limit(&mut self, container: &Container, size: &ContainerSize) {
        if let Some((past, limit)) = size.past.zip(size.now.limit)
            && past.killed_at.is_none_or(|then| then < limit)
            && past.is_near(size.resource, limit)
        {
            self.risks.push(Risk::NearLimit {
                container: self.name_among_others(container),
                resource: size.resource,
                used: past.need(),
                limit,
            });
        }
    }

    /// The pod's sizes count its emptyDirs too, so they must keep up with those and with any
    /// growth.
    fn leave_room_to_grow(&mut self, size: &mut ContainerSize, room: Option<i64>) {
        let limits = self
            .running
            .spec
            .containers
            .iter()
            .filter_map(|it| it.limits.storage);
        let whole_limit = limits.map(Quantity::value).reduce(i64::saturating_add);
        let mut need = self
            .volumes
            .iter()
            .filter_map(|it| it.proposed)
            .reduce(i64::saturating_add);

        let growth = self.running.past.growth_of(&Metered::PodStorage);
        if let Some((growth, limit)) = growth.zip(whole_limit)
            && is_filling(growth, limit, &self.running)
        {
            let seconds_to_limit = Some(growth.seconds_until(limit));
            self.risks.push(Risk::Filling {
                volume: None,
                seconds_to_limit,
            });
            need = need.max(Some(projected(growth)));
        }
        let Some(need) = need else { return };
        size.new.request = size.new.request.max(Some(capped(need, room)));
        if size.new.limit.is_some() {
            size.new.limit = size.new.limit.max(Some(capped(size_for(need), room)));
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

        let of_storage = self
            .sizes
            .iter()
            .filter(|it| it.resource == Resource::Storage);
        let used = of_storage
            .filter_map(|it| it.past)
            .map(|it| it.peak)
            .fold(0, i64::saturating_add);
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
        let is_sized = |size: &ContainerSize| size.past.is_some_and(|it| it.is_enough_to_size());
        let is_lasting = |size: &&ContainerSize| {
            let mut containers = self.running.spec.containers.iter();
            size.resource == Resource::Memory
                && containers.any(|it| it.name == size.container && it.role != Role::Init)
        };
        if !self.risks.is_empty() {
            Status::AtRisk
        } else if !self.sizes.iter().filter(is_lasting).all(is_sized) {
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

/// A Job's files go with it.
fn is_filling(growth: Growth, limit: i64, running: &Running) -> bool {
    !running.workload.is_batch() && growth.seconds_until(limit) < horizon_of(growth)
}

/// A short climb is trusted only as far ahead as it has lasted.
fn horizon_of(growth: Growth) -> i64 {
    if growth.trend.is_certain() {
        HORIZON
    } else {
        growth.trend.seconds
    }
}

/// The size that lasts to the horizon.
fn projected(growth: Growth) -> i64 {
    let more = growth.trend.per_hour.saturating_mul(horizon_of(growth)) / 3600;
    size_for(growth.used_now.saturating_add(more))
}

fn capped(size: i64, room: Option<i64>) -> i64 {
    size.min(room.map_or(i64::MAX, |room| room / MEBIBYTE * MEBIBYTE))
}
