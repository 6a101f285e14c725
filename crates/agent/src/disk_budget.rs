//! Limits the size of the recording, so that recording never causes an eviction.

use evictcast_signals::Assessment;
use evictcast_signals::Observation;
use evictcast_signals::Resource;
use evictcast_signals::Sample;
use evictcast_signals::Status;

use evictcast_formats::base::number::signed;
use evictcast_formats::storage::recording::store::Allowance;
use evictcast_node::host::filesystem::Usage;

/// Even near a threshold the recording may grow to this size, which holds about half an hour.
/// Otherwise the nodes that most need a recording would have none.
const MINIMUM: Allowance = Allowance { bytes: 256 << 10, files: 8 };
/// With less headroom than this, in bytes and inodes, even the minimum could cross the threshold.
const TOO_CLOSE: [i64; 2] = [1 << 20, 32];
/// A threshold counts as near at this headroom or less, in bytes and inodes.
const NEAR: [i64; 2] = [256 << 20, 1000];
/// The percent to keep free while the thresholds are unknown: the kubelet's highest defaults.
const UNKNOWN_PERCENT: [i64; 2] = [15, 5];

/// The filesystem that the recording is on.
#[derive(Clone, Copy, Debug)]
pub struct Disk {
    pub usage: Usage,
    pub is_memory: bool,
}

impl Disk {
    /// The headroom to each threshold that writing brings closer, in bytes and in inodes.
    fn headrooms(&self, sample: &Sample, assessment: &Assessment) -> [Vec<i64>; 2] {
        let Usage { available, size, inodes_free, inodes, .. } = self.usage;
        let ours = [(available, size), (inodes_free, inodes)].map(|(available, capacity)| {
            Observation { available: signed(available), capacity: signed(capacity) }
        });
        // Device numbers do not identify a disk on btrfs or ZFS. So a signal is taken to be on our
        // disk unless both its capacity and its free space clearly differ.
        let differs = |a: i64, b: i64| a.abs_diff(b) > size / 100;
        let is_other = |seen: Observation| {
            differs(seen.capacity, ours[0].capacity) && differs(seen.available, ours[0].available)
        };

        let is_in_doubt = assessment.conditions.iter().all(|state| state.status == Status::Unknown);
        let mut headrooms = [0, 1].map(|kind| {
            let kept =
                if is_in_doubt { ours[kind].capacity / 100 * UNKNOWN_PERCENT[kind] } else { 0 };
            (ours[kind].capacity > 0)
                .then(|| ours[kind].available - kept)
                .into_iter()
                .collect::<Vec<_>>()
        });
        for state in &assessment.thresholds {
            let threshold = state.threshold;
            let signal = state.threshold.signal();
            let kind = usize::from(signal.resource() == Resource::Inodes);
            match signal.filesystem() {
                Some(role)
                    if !sample.observation(role.bytes()).is_some_and(is_other)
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

/// Decides how large the recording may be at each flush.
pub struct DiskBudget {
    cap: u64,
    /// The size of the recording when a threshold came near. It does not grow past that.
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
        // On a small disk the fixed margin would always apply, so it is capped at 2% of the disk.
        let near = [disk.usage.size, disk.usage.inodes].map(|capacity| signed(capacity / 50));
        if !any(&|headroom, kind| headroom <= NEAR[kind].min(near[kind]).max(TOO_CLOSE[kind])) {
            self.held = None;
            return Allowance { bytes: self.cap, files: usize::MAX };
        }
        let held = *self.held.get_or_insert(taken);
        let least = if any(&|headroom, kind| (0..TOO_CLOSE[kind]).contains(&headroom)) {
            taken
        } else {
            MINIMUM
        };
        Allowance {
            bytes: held.bytes.max(least.bytes).min(self.cap),
            files: held.files.max(least.files),
        }
    }
}
