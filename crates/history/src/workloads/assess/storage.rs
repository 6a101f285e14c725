//! Sizes a workload's emptyDirs, and then all that its pod keeps on disk.

use evictcast_formats::base::number::MEBIBYTE;
use evictcast_node::advice::size_for;
use evictcast_node::advice::sizing::{NoRoom, PastUse, Size, Sizing};
use evictcast_signals::{Pod, Quantity, Resource, Role};

use super::{Assessed, Rooms, Withheld};
use crate::prometheus::usage::Metered;
use crate::workloads::HORIZON;
use crate::workloads::inventory::Running;
use crate::workloads::past::Growth;
use crate::workloads::risk::Risk;

pub(in crate::workloads) struct VolumeSize {
    pub name: String,
    pub in_memory: bool,
    pub limit: i64,
    pub peak: Option<i64>,
    pub proposed: Option<i64>,
}

/// What the kubelet holds the pod's whole use of disk to.
pub(in crate::workloads) fn storage_size_of(pod: &Pod) -> Size {
    Size {
        request: pod.container_requests().storage.map(Quantity::value),
        limit: pod.storage_limit().map(Quantity::value),
    }
}

impl Assessed {
    pub(super) fn size_volumes(&mut self, rooms: Rooms) {
        let running = &self.running;
        for volume in &mut self.proposed.volumes {
            let Some(limit @ 1..) = volume.size_limit.map(Quantity::value) else {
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
            let room = if volume.in_memory {
                running.spec.total_limit(Resource::Memory).or(rooms.memory)
            } else {
                rooms.storage
            };
            let proposed = need.map(|need| capped(need, room)).filter(|it| *it > limit);
            volume.size_limit = Some(Quantity::bytes(proposed.unwrap_or(limit)));
            self.volumes.push(VolumeSize {
                name: volume.name.clone(),
                in_memory: volume.in_memory,
                limit,
                peak: past.map(|it| it.peak),
                proposed,
            });
        }
    }

    /// It comes after the containers, and adds only what their own sizes leave uncovered.
    pub(super) fn size_storage_of_pod(&mut self, room: Option<i64>) {
        let Some(past) = self.running.storage_of_pod() else {
            return;
        };
        let present = storage_size_of(&self.running.spec);
        self.add_near_limit(None, Resource::Storage, past, present.limit);

        let so_far = storage_size_of(&self.proposed);
        let sizing = Sizing {
            resource: Resource::Storage,
            now: so_far,
            past: &past,
            room,
            needs_limit: false,
            is_brief: self.running.workload.is_batch(),
        };
        let proposal = sizing.propose();
        let mut whole = proposal.unwrap_or(so_far);
        if let Some(need) = self.storage_to_come(present.limit) {
            whole.request = whole.request.max(Some(capped(need, room)));
            if whole.limit.is_some() {
                whole.limit = whole.limit.max(Some(capped(size_for(need), room)));
            }
        }
        self.raise_main_container(so_far, whole, proposal == Err(NoRoom));
    }

    /// What its larger emptyDirs and its steady growth will take.
    fn storage_to_come(&mut self, limit: Option<i64>) -> Option<i64> {
        let on_disk = self.volumes.iter().filter(|it| !it.in_memory);
        let mut need = on_disk
            .filter_map(|it| it.proposed)
            .reduce(i64::saturating_add);

        let growth = self.running.past.growth_of(&Metered::PodStorage);
        if let Some((growth, limit)) = growth.zip(limit)
            && is_filling(growth, limit, &self.running)
        {
            self.risks.push(Risk::Filling {
                volume: None,
                seconds_to_limit: Some(growth.seconds_until(limit)),
            });
            need = need.max(Some(projected(growth)));
        }
        need
    }

    /// Takes the pod's sums from one size to another.
    fn raise_main_container(&mut self, from: Size, to: Size, lacks_room: bool) {
        let Some(main) = self.running.main_container() else {
            return;
        };
        let of_others = |part: fn(Size) -> Option<i64>| {
            let containers = self.proposed.containers.iter();
            containers
                .filter(|it| it.name != main.name && it.role != Role::Init)
                .filter_map(|it| part(Size::of(it, Resource::Storage)))
                .fold(0, i64::saturating_add)
        };
        let others_request = of_others(|size| size.request);
        let others_limit = of_others(|size| size.limit);

        let mut sizes = self.sizes.iter_mut();
        let Some(size) =
            sizes.find(|it| it.container == main.name && it.resource == Resource::Storage)
        else {
            return;
        };
        if to.request > from.request {
            size.new.request = to.request.map(|whole| whole - others_request);
        }
        if to.limit > from.limit {
            size.new.limit = to.limit.map(|whole| whole - others_limit);
            // A request that is not written would follow the limit.
            size.new.request = size.new.request.or(Some(MEBIBYTE));
        }
        if size.new.limit.is_some() {
            size.new.limit = size.new.limit.max(size.new.request);
        }
        if lacks_room {
            size.withheld = Some(Withheld::NoRoom);
        }
        size.apply_to(&mut self.proposed);
    }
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
