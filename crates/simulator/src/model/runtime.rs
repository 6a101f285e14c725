//! The model runtime's images and dead containers. What to remove is the engine's decision.

use std::collections::BTreeSet;

use evictcast_formats::base::text::{self, count};
use evictcast_node::model::event::{Event, EventKind};
use evictcast_signals::{Action, DeadContainer, DiskUsage, Fact, UnusedImage};

use super::disks::{bytes, total};
use super::pod::{Holdings, State};
use super::{Model, duration};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Image {
    pub is_present: bool,
    pulled: Option<i64>,
    last_used: Option<i64>,
}

#[derive(Clone, Debug)]
pub(super) struct DeadInstance {
    /// What the collector knows of it. Its group is its pod's id.
    pub facts: DeadContainer,
    pub pod: String,
    pub workload: usize,
    pub layer: DiskUsage,
    pub logs: DiskUsage,
}

impl Model<'_> {
    /// Whether the image is there now.
    pub(super) fn pull(&mut self, index: usize) -> bool {
        let node = &self.scenario.node;
        let size = node.images[index].size.0;
        if !self.images[index].is_present && size <= self.disks.bytes(node.places.images).available
        {
            self.disks
                .resize(node.places.images, &mut DiskUsage::default(), bytes(size));
            let pulled = (index >= node.preloaded || self.now > 0).then_some(self.now);
            self.images[index] = Image {
                is_present: true,
                pulled,
                last_used: None,
            };
        }
        self.images[index].is_present
    }

    /// Keeps an exited container, and trims its group at once, as `cleanUpContainersInPod` does.
    pub(super) fn keep_exited(&mut self, index: usize, created: i64, held: &Holdings) {
        let pod = &self.pods[index];
        let facts = DeadContainer {
            group: pod.id,
            created: duration(created),
            ..DeadContainer::default()
        };
        let group = self.dead.entry(pod.id).or_default();
        group.push(DeadInstance {
            facts,
            pod: pod.name.clone(),
            workload: pod.replica.workload,
            layer: held.layer,
            logs: held.logs,
        });
        let excess = group.len().saturating_sub(self.collector.kept_after_exit());
        self.remove_containers(facts.group, |position| position < excess);
    }

    /// A pod that was evicted or deleted loses its containers at once. Any other keeps them.
    pub(super) fn end_containers(&mut self, pod: u64, removes: bool) {
        if removes {
            self.remove_containers(pod, |_| true);
        } else {
            for dead in self.dead.get_mut(&pod).into_iter().flatten() {
                dead.facts.is_finished = true;
            }
        }
    }

    /// Removes some of one pod's containers, chosen by their position. Gives their bytes.
    fn remove_containers(&mut self, pod: u64, is_chosen: impl Fn(usize) -> bool) -> i64 {
        let Some(group) = self.dead.get_mut(&pod) else {
            return 0;
        };
        let mut positions = 0..;
        let mut freed = 0;
        let removed: Vec<_> = group
            .extract_if(.., |_| positions.next().is_some_and(&is_chosen))
            .collect();
        let is_last = group.is_empty();
        if is_last {
            self.dead.remove(&pod);
        }
        for dead in removed {
            self.disks.release_layer(self.now, dead.layer);
            self.disks
                .release(self.scenario.node.places.logs, dead.logs);
            freed += total(&[dead.layer, dead.logs]);
            let workload = &self.scenario.workloads[dead.workload];
            if let Some(image) = workload.image {
                self.images[image].last_used = Some(self.now);
            }
            if is_last && self.stuck.remove(&pod) {
                let message = "is no longer Terminating: its dead container is gone";
                let event = Event::new(self.now, EventKind::Released, message);
                self.events.push(event.of_pod(&dead.pod, &workload.name));
            }
        }
        freed
    }

    /// The object of a pod that had already finished was deleted. No container exits, so only
    /// garbage collection can remove those that it has.
    pub(super) fn orphan_containers(&mut self, pod: u64) {
        let blocks = self
            .scenario
            .policy
            .version()
            .has(Fact::DeadContainersBlockDeletion);
        for dead in self.dead.get_mut(&pod).into_iter().flatten() {
            dead.facts.is_deleted = true;
            if blocks && self.stuck.insert(pod) {
                let held = text::bytes(total(&[dead.layer, dead.logs]));
                let message = format!("is Terminating, and holds {held} of disk");
                let why = super::explain::stuck(&self.scenario.policy, dead.facts.created);
                let event = Event::new(self.now, EventKind::Stuck, message).because(why);
                self.events
                    .push(event.of_pod(&dead.pod, &self.scenario.workloads[dead.workload].name));
            }
        }
    }

    fn collect_containers(&mut self, under_pressure: bool) -> Collected {
        let placed = self
            .dead
            .values()
            .flat_map(|group| group.iter().enumerate());
        let (positions, facts): (Vec<_>, Vec<_>) = placed
            .map(|(position, dead)| (position, dead.facts))
            .unzip();
        let doomed = self
            .collector
            .containers(duration(self.now), &facts, under_pressure);
        let doomed: BTreeSet<_> = doomed
            .into_iter()
            .map(|index| (facts[index].group, positions[index]))
            .collect();
        let pods: BTreeSet<u64> = doomed.iter().map(|(pod, _)| *pod).collect();
        let freed = pods
            .into_iter()
            .map(|pod| self.remove_containers(pod, |position| doomed.contains(&(pod, position))));
        Collected {
            removed: doomed.len(),
            freed: freed.sum(),
        }
    }

    fn collect_images(&mut self, under_pressure: bool) -> Collected {
        let node = &self.scenario.node;
        let now = duration(self.now);
        let images = node.images.iter().zip(&self.images);
        let mut is_free: Vec<bool> = images
            .map(|(spec, image)| image.is_present && spec.pinned != Some(true))
            .collect();
        let running = self
            .pods
            .iter()
            .filter(|pod| pod.state != State::Pending)
            .map(|pod| pod.workload);
        let users = running.chain(
            self.dead
                .values()
                .flatten()
                .map(|dead| &self.scenario.workloads[dead.workload]),
        );
        for image in users.filter_map(|workload| workload.image) {
            is_free[image] = false;
        }

        let free: Vec<usize> = (0..is_free.len()).filter(|&index| is_free[index]).collect();
        let describe = |&index: &usize| {
            let image = self.images[index];
            UnusedImage {
                size: node.images[index].size.0,
                pulled: image.pulled.map(duration),
                last_used: image.last_used.map(duration),
            }
        };
        let unused: Vec<_> = free.iter().map(describe).collect();
        let chosen = if under_pressure {
            self.collector.all_images(now, &unused)
        } else {
            self.collector
                .routine_images(now, &unused, self.disks.bytes(node.places.images))
        };
        for &choice in &chosen {
            self.images[free[choice]].is_present = false;
            self.disks
                .release(node.places.images, bytes(unused[choice].size));
        }
        Collected {
            removed: chosen.len(),
            freed: chosen.iter().map(|&choice| unused[choice].size).sum(),
        }
    }

    pub(super) fn routine_container_gc(&mut self) {
        let Collected { removed, freed } = self.collect_containers(false);
        let message = format!(
            "removed {}, freeing {}",
            count(removed, "dead container"),
            text::bytes(freed)
        );
        if removed > 0 {
            self.events
                .push(Event::new(self.now, EventKind::ContainerGc, message));
        }
    }

    pub(super) fn routine_image_gc(&mut self) {
        let before = self.disks.bytes(self.scenario.node.places.images);
        let Collected { removed, freed } = self.collect_images(false);
        let message = format!(
            "removed {}, freeing {}",
            count(removed, "unused image"),
            text::bytes(freed)
        );
        let full = before.percent_full();
        let why = format!("imagefs was {full:.0}% full at its five-minute check");
        if removed > 0 {
            self.events
                .push(Event::new(self.now, EventKind::ImageGc, message).because(why));
        }
    }

    /// Node-level reclaim. Says what it removed, if it removed anything.
    pub(super) fn reclaim(&mut self, action: &Action) -> Option<String> {
        let containers = if action.reclaims_containers {
            self.collect_containers(true)
        } else {
            Collected::default()
        };
        let images = if action.reclaims_images {
            self.collect_images(true)
        } else {
            Collected::default()
        };
        if containers.removed + images.removed == 0 {
            return None;
        }
        Some(format!(
            "removed {} and {}, freeing {}",
            count(containers.removed, "dead container"),
            count(images.removed, "unused image"),
            text::bytes(containers.freed + images.freed)
        ))
    }
}

/// What one round of garbage collection did.
#[derive(Default)]
struct Collected {
    removed: usize,
    /// In bytes.
    freed: i64,
}
