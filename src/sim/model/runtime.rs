//! The model runtime's images and dead containers. What to remove is the engine's decision.

use evictcast_signals::{Action, DeadContainer, DiskUsage, Fact, UnusedImage};

use super::disks::{bytes, total};
use super::pod::{Holdings, State};
use super::{Model, duration};
use crate::base::figures::percent_full;
use crate::base::text::{self, count};
use crate::model::event::{Event, EventKind};

#[derive(Clone, Copy, Debug, Default)]
pub struct Image {
    pub is_present: bool,
    pulled: Option<i64>,
    last_used: Option<i64>,
}

#[derive(Clone, Debug)]
pub struct DeadInstance {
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
        if !self.images[index].is_present
            && size <= self.disks.observe(node.places.images)[0].available
        {
            self.disks.resize(node.places.images, &mut DiskUsage::default(), bytes(size));
            let pulled = (index >= node.preloaded || self.now > 0).then_some(self.now);
            self.images[index] = Image { is_present: true, pulled, last_used: None };
        }
        self.images[index].is_present
    }

    /// Keeps an exited container, and trims its group at once, as `cleanUpContainersInPod` does.
    pub(super) fn keep_exited(&mut self, index: usize, created: i64, held: &Holdings) {
        let pod = &self.pods[index];
        let mut facts = DeadContainer::default();
        (facts.group, facts.created) = (pod.id, duration(created));
        self.dead.push(DeadInstance {
            facts,
            pod: pod.name.clone(),
            workload: pod.owner.0,
            layer: held.layer,
            logs: held.logs,
        });
        let group =
            (0..self.dead.len()).rev().filter(|&index| self.dead[index].facts.group == facts.group);
        self.remove_containers(group.skip(self.collector.kept_after_exit()).collect());
    }

    /// A pod that was evicted or deleted loses its containers at once. Any other keeps them.
    pub(super) fn end_containers(&mut self, pod: u64, removes: bool) {
        let of_pod: Vec<usize> =
            (0..self.dead.len()).filter(|&index| self.dead[index].facts.group == pod).collect();
        if removes {
            self.remove_containers(of_pod);
        } else {
            of_pod.into_iter().for_each(|index| self.dead[index].facts.is_finished = true);
        }
    }

    /// Gives how many there were, and their bytes.
    fn remove_containers(&mut self, mut indexes: Vec<usize>) -> (usize, i64) {
        indexes.sort_unstable();
        let (mut index, mut freed) = (0, 0);
        let is_listed = |_: &mut DeadInstance| {
            index += 1;
            indexes.binary_search(&(index - 1)).is_ok()
        };
        for dead in self.dead.extract_if(.., is_listed).collect::<Vec<_>>() {
            self.disks.release_layer(self.now, dead.layer);
            self.disks.release(self.scenario.node.places.logs, dead.logs);
            freed += total(&[dead.layer, dead.logs]);
            let workload = &self.scenario.workloads[dead.workload];
            if let Some(image) = workload.image {
                self.images[image].last_used = Some(self.now);
            }
            if self.dead.iter().all(|other| other.facts.group != dead.facts.group)
                && self.stuck.remove(&dead.facts.group)
            {
                let message = "is no longer Terminating: its dead container is gone";
                let event = Event::new(self.now, EventKind::Released, message);
                self.events.push(event.of_pod(&dead.pod, &workload.name));
            }
        }
        (indexes.len(), freed)
    }

    /// The object of a pod that had already finished was deleted. No container exits, so only
    /// garbage collection can remove those that it has.
    pub(super) fn orphan_containers(&mut self, pod: u64) {
        let blocks = self.scenario.policy.version().has(Fact::DeadContainersBlockDeletion);
        for dead in self.dead.iter_mut().filter(|dead| dead.facts.group == pod) {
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

    fn collect_containers(&mut self, under_pressure: bool) -> (usize, i64) {
        let facts: Vec<_> = self.dead.iter().map(|dead| dead.facts).collect();
        let doomed = self.collector.containers(duration(self.now), &facts, under_pressure);
        self.remove_containers(doomed)
    }

    fn collect_images(&mut self, under_pressure: bool) -> (usize, i64) {
        let (node, now) = (&self.scenario.node, duration(self.now));
        let images = node.images.iter().zip(&self.images);
        let mut is_free: Vec<bool> =
            images.map(|(spec, image)| image.is_present && spec.pinned != Some(true)).collect();
        let running =
            self.pods.iter().filter(|pod| pod.state != State::Pending).map(|pod| pod.workload);
        let users =
            running.chain(self.dead.iter().map(|dead| &self.scenario.workloads[dead.workload]));
        users.filter_map(|workload| workload.image).for_each(|image| is_free[image] = false);

        let free: Vec<usize> = (0..is_free.len()).filter(|&index| is_free[index]).collect();
        let describe = |&index: &usize| {
            let (mut unused, image) = (UnusedImage::default(), self.images[index]);
            unused.size = node.images[index].size.0;
            unused.pulled = image.pulled.map(duration);
            unused.last_used = image.last_used.map(duration);
            unused
        };
        let unused: Vec<_> = free.iter().map(describe).collect();
        let chosen = match under_pressure {
            true => self.collector.all_images(now, &unused),
            false => self.collector.routine_images(
                now,
                &unused,
                self.disks.observe(node.places.images)[0],
            ),
        };
        for &choice in &chosen {
            self.images[free[choice]].is_present = false;
            self.disks.release(node.places.images, bytes(unused[choice].size));
        }
        (chosen.len(), chosen.iter().map(|&choice| unused[choice].size).sum())
    }

    pub(super) fn routine_container_gc(&mut self) {
        let (removed, freed) = self.collect_containers(false);
        let message =
            format!("removed {}, freeing {}", count(removed, "dead container"), text::bytes(freed));
        self.events
            .extend((removed > 0).then(|| Event::new(self.now, EventKind::ContainerGc, message)));
    }

    pub(super) fn routine_image_gc(&mut self) {
        let [before, _] = self.disks.observe(self.scenario.node.places.images);
        let (removed, freed) = self.collect_images(false);
        let message =
            format!("removed {}, freeing {}", count(removed, "unused image"), text::bytes(freed));
        let full = percent_full(before.available, before.capacity);
        let why = format!("imagefs was {full:.0}% full at its five-minute check");
        self.events.extend(
            (removed > 0).then(|| Event::new(self.now, EventKind::ImageGc, message).because(why)),
        );
    }

    /// Node-level reclaim. Says what it removed, if it removed anything.
    pub(super) fn reclaim(&mut self, action: &Action) -> Option<String> {
        let (containers, layers) =
            if action.reclaims_containers { self.collect_containers(true) } else { (0, 0) };
        let (images, sizes) =
            if action.reclaims_images { self.collect_images(true) } else { (0, 0) };
        let any = containers + images > 0;
        let (containers, images) =
            (count(containers, "dead container"), count(images, "unused image"));
        any.then(|| {
            format!("removed {containers} and {images}, freeing {}", text::bytes(layers + sizes))
        })
    }
}
