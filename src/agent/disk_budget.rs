//! How much the recording may take, so that it never brings about an eviction itself.

use evictcast_signals::{Assessment, Observation, Resource, Sample, Status};

use crate::base::figures::signed;
use crate::host::filesystem::Usage;
use crate::storage::recording::store::Allowance;

/// A recording that has less than this may grow to it even near a threshold, or none would exist
/// of the very nodes that need one. It holds about half an hour.
const LEAST: Allowance = Allowance { bytes: 256 << 10, files: 8 };
/// A threshold that is closer than this could be crossed by that much.
const BRINK: [i64; 2] = [1 << 20, 32];
/// With this much headroom or less, a threshold is near.
const NEAR: [i64; 2] = [256 << 20, 1000];
/// What is kept free while the thresholds are unknown: the kubelet's highest defaults.
const UNKNOWN_PERCENT: [i64; 2] = [15, 5];

/// The filesystem that the recording is on.
#[derive(Clone, Copy, Debug)]
pub struct Disk {
    pub usage: Usage,
    pub is_memory: bool,
}

impl Disk {
    /// The headroom to each line that writing brings closer, in bytes and in inodes.
    fn headrooms(&self, sample: &Sample, assessment: &Assessment) -> [Vec<i64>; 2] {
        let Usage { available, size, inodes_free, inodes, .. } = self.usage;
        let ours = [(available, size), (inodes_free, inodes)].map(|(available, capacity)| {
            Observation { available: signed(available), capacity: signed(capacity) }
        });
        // Device numbers cannot tell, with btrfs and ZFS. A disk is taken for ours unless it
        // plainly is another.
        let differs = |a: i64, b: i64| a.abs_diff(b) > size / 100;
        let is_other = |seen: Observation| {
            differs(seen.capacity, ours[0].capacity) && differs(seen.available, ours[0].available)
        };

        let is_in_doubt = assessment.conditions.iter().all(|state| state.status == Status::Unknown);
        let mut headrooms = [0, 1].map(|kind| {
            let kept =
                if is_in_doubt { ours[kind].capacity / 100 * UNKNOWN_PERCENT[kind] } else { 0 };
            Vec::from_iter((ours[kind].capacity > 0).then(|| ours[kind].available - kept))
        });
        for state in &assessment.thresholds {
            let (threshold, signal) = (state.threshold, state.threshold.signal());
            let kind = usize::from(signal.resource() == Resource::Inodes);
            match signal.filesystem() {
                Some(role)
                    if !sample.get(role.bytes()).observation().is_some_and(is_other)
                        && ours[kind].capacity > 0 =>
                {
                    let levels = [
                        threshold.level(ours[kind].capacity),
                        threshold.recovery_level(ours[kind].capacity),
                    ];
                    headrooms[kind]
                        .extend(levels.map(|level| ours[kind].available.saturating_sub(level)));
                }
                None if self.is_memory && signal.resource() == Resource::Memory => {
                    headrooms[0].extend(state.headroom)
                }
                _ => {}
            }
        }
        headrooms
    }
}

/// The allowance, from one flush to the next.
pub struct DiskBudget {
    cap: u64,
    /// While a threshold is near, what the recording took when it came near.
    held: Option<Allowance>,
}

impl DiskBudget {
    pub fn new(cap: u64) -> Self {
        Self { cap, held: None }
    }

    pub fn is_near(&self) -> bool {
        self.held.is_some()
    }

    pub fn allowance(
        &mut self,
        taken: Allowance,
        disk: Disk,
        sample: &Sample,
        assessment: &Assessment,
    ) -> Allowance {
        let headrooms = disk.headrooms(sample, assessment);
        let any = |test: &dyn Fn(i64, usize) -> bool| {
            [0, 1]
                .into_iter()
                .any(|kind| headrooms[kind].iter().any(|headroom| test(*headroom, kind)))
        };
        // A small disk would always be within the fixed margin.
        let near = [disk.usage.size, disk.usage.inodes].map(|capacity| signed(capacity / 50));
        if !any(&|headroom, kind| headroom <= NEAR[kind].min(near[kind]).max(BRINK[kind])) {
            self.held = None;
            return Allowance { bytes: self.cap, files: usize::MAX };
        }
        let held = *self.held.get_or_insert(taken);
        let least =
            if any(&|headroom, kind| (0..BRINK[kind]).contains(&headroom)) { taken } else { LEAST };
        Allowance {
            bytes: held.bytes.max(least.bytes).min(self.cap),
            files: held.files.max(least.files),
        }
    }
}
