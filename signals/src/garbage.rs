//! Which images and dead containers the kubelet removes, routinely and under pressure.
//!
//! After `realImageGCManager` and `containerGC.evictContainers` in 1.36.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use crate::policy::Policy;
use crate::policy::key::Key;
use crate::sample::Observation;
use crate::version::Fact;

/// An image that no container refers to, not even a dead one, and that is not pinned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UnusedImage {
    /// The size that the runtime reports.
    pub size: i64,
    /// When it was pulled, or `None` if it was there when the kubelet started.
    pub pulled: Option<Duration>,
    /// When a container last referred to it.
    pub last_used: Option<Duration>,
}

/// A container that has exited and is still in the runtime.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DeadContainer {
    /// The same for all instances of one container in one pod.
    pub group: u64,
    /// When it was created. The time of its exit plays no part.
    pub created: Duration,
    /// Whether its pod has finished.
    pub is_finished: bool,
    /// Whether its pod was deleted or evicted.
    pub is_deleted: bool,
}

/// One kubelet's garbage collection. Times are since it started, and results are indexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Collector {
    high: i64,
    low: i64,
    image_minimum_age: Duration,
    image_maximum_age: Duration,
    restart_renews_images: bool,
    container_minimum_age: Duration,
    per_container: Option<usize>,
    in_all: Option<usize>,
}

impl Collector {
    /// How often images are collected.
    pub const IMAGE_PERIOD: Duration = Duration::from_secs(300);
    /// How often containers are collected.
    pub const CONTAINER_PERIOD: Duration = Duration::from_secs(60);

    /// The collector under these settings.
    pub fn new(policy: &Policy) -> Self {
        let integer = |key| policy.setting(key).integer().unwrap_or_default();
        let duration = |key| policy.setting(key).duration().unwrap_or_default();
        Self {
            high: integer(Key::ImageGcHigh),
            low: integer(Key::ImageGcLow),
            image_minimum_age: duration(Key::ImageMinimumAge),
            image_maximum_age: duration(Key::ImageMaximumAge),
            restart_renews_images: policy.version().has(Fact::RestartRenewsImages),
            container_minimum_age: duration(Key::ContainerMinimumAge),
            per_container: integer(Key::MaxDeadPerContainer).try_into().ok(),
            in_all: integer(Key::MaxDeadContainers).try_into().ok(),
        }
    }

    /// The images that a routine run removes, given the bytes of imagefs.
    pub fn routine_images(
        &self,
        now: Duration,
        images: &[UnusedImage],
        disk: Observation,
    ) -> Vec<usize> {
        if self.high == 100 && self.image_maximum_age.is_zero() {
            return Vec::new();
        }
        let is_expired = |index: &usize| {
            let since = images[*index]
                .last_used
                .or(images[*index].pulled)
                .unwrap_or_default();
            !self.image_maximum_age.is_zero() && now.saturating_sub(since) > self.image_maximum_age
        };
        let (mut removed, rest): (Vec<_>, Vec<_>) = self
            .all_images(now, images)
            .into_iter()
            .partition(is_expired);

        // Integer division rounds the usage up, so a high threshold of 85 acts below 16% free.
        let freed: i128 = removed
            .iter()
            .map(|&index| i128::from(images[index].size))
            .sum();
        let available = i128::from(disk.available) + freed;
        let capacity = i128::from(disk.capacity);
        if capacity > 0 && 100 - available * 100 / capacity >= self.high.into() {
            let mut wanted = capacity * i128::from(100 - self.low) / 100 - available;
            removed.extend(rest.into_iter().take_while(|&index| {
                let was_short = wanted > 0;
                wanted -= i128::from(images[index].size);
                was_short
            }));
        }
        removed
    }

    /// The images that go under pressure: all that are old enough, least recently used first.
    pub fn all_images(&self, now: Duration, images: &[UnusedImage]) -> Vec<usize> {
        let is_old = |index: &usize| match images[*index].pulled {
            None if !self.restart_renews_images => true,
            pulled => now.saturating_sub(pulled.unwrap_or_default()) >= self.image_minimum_age,
        };
        let mut order: Vec<usize> = (0..images.len()).filter(is_old).collect();
        order.sort_by_key(|&index| (images[index].last_used, images[index].pulled));
        order
    }

    /// The dead containers that a run removes. Under pressure it takes finished pods' too.
    pub fn containers(
        &self,
        now: Duration,
        dead: &[DeadContainer],
        under_pressure: bool,
    ) -> Vec<usize> {
        let mut newest_first: Vec<usize> = (0..dead.len()).collect();
        newest_first
            .retain(|&index| now.saturating_sub(dead[index].created) >= self.container_minimum_age);
        newest_first.sort_by_key(|&index| Reverse(dead[index].created));
        let is_unwanted =
            |index: &usize| dead[*index].is_deleted || (under_pressure && dead[*index].is_finished);
        let (mut removed, mut kept): (Vec<_>, Vec<_>) =
            newest_first.into_iter().partition(is_unwanted);

        // Keeps the newest `most` of each group, and counts the groups.
        let mut trim = |kept: &mut Vec<usize>, most: usize| {
            let mut counts = BTreeMap::new();
            removed.extend(kept.extract_if(.., |index| {
                let count = counts.entry(dead[*index].group).or_insert(0);
                *count += 1;
                *count > most
            }));
            counts.len()
        };
        let groups = trim(&mut kept, self.per_container.unwrap_or(usize::MAX));
        if let Some(cap) = self.in_all.filter(|&cap| kept.len() > cap) {
            trim(&mut kept, (cap / groups).max(1));
            removed.extend(kept.iter().skip(cap));
        }
        removed
    }

    /// How many dead instances of a container are left right after it exits, whatever their age.
    pub fn kept_after_exit(&self) -> usize {
        self.per_container.unwrap_or(0).max(1)
    }
}
