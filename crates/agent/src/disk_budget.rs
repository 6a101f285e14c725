//! Limits the size of the recording, so that recording never causes an eviction.

use evictcast_formats::base::number::signed;
use evictcast_formats::storage::recording::store::Allowance;
use evictcast_node::host::filesystem::Usage;
use evictcast_signals::{Assessment, Observation, Resource, Sample, Status, Threshold};

/// Even near a threshold the recording may grow to this size, which holds about half an hour.
/// Otherwise the nodes that most need a recording would have none.
const MINIMUM: Allowance = Allowance {
    bytes: 256 << 10,
    files: 8,
};
/// What counts as little headroom, of bytes or of inodes.
struct Margins {
    /// With less than this, even the minimum could cross the threshold. It is four times that.
    too_close: i64,
    /// A threshold counts as near at this headroom or less. It is several times the default
    /// recording.
    near: i64,
    /// The percent to keep free while the thresholds are unknown: the kubelet's highest default.
    unknown_percent: i64,
}

const BYTES: Margins = Margins {
    too_close: 1 << 20,
    near: 256 << 20,
    unknown_percent: 15,
};
const INODES: Margins = Margins {
    too_close: 32,
    near: 1000,
    unknown_percent: 5,
};

/// Of bytes or of inodes, the headroom to each threshold that writing brings closer.
struct Headrooms {
    margins: &'static Margins,
    disk: Observation,
    all: Vec<i64>,
}

impl Headrooms {
    fn new(margins: &'static Margins, available: u64, capacity: u64, is_in_doubt: bool) -> Self {
        let disk = Observation {
            available: signed(available),
            capacity: signed(capacity),
        };
        let mut all = Vec::new();
        // btrfs has no inodes to count.
        if disk.capacity > 0 {
            let kept = if is_in_doubt {
                disk.capacity / 100 * margins.unknown_percent
            } else {
                0
            };
            all.push(disk.available - kept);
        }
        Self { margins, disk, all }
    }

    fn add(&mut self, threshold: Threshold) {
        let Observation {
            available,
            capacity,
        } = self.disk;
        if capacity > 0 {
            self.all
                .push(available.saturating_sub(threshold.level(capacity)));
            self.all
                .push(available.saturating_sub(threshold.recovery_level(capacity)));
        }
    }

    fn is_near(&self) -> bool {
        // On a small disk the fixed margin would always apply, so it is capped at 2% of the disk.
        let near = self
            .margins
            .near
            .min(self.disk.capacity / 50)
            .max(self.margins.too_close);
        self.all.iter().any(|headroom| *headroom <= near)
    }

    fn is_too_close(&self) -> bool {
        self.all
            .iter()
            .any(|headroom| (0..self.margins.too_close).contains(headroom))
    }
}

/// The filesystem that the recording is on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RecordingDisk {
    pub usage: Usage,
    pub is_memory: bool,
}

impl RecordingDisk {
    /// Those of bytes, and those of inodes.
    fn headrooms(&self, sample: &Sample, assessment: &Assessment) -> [Headrooms; 2] {
        let is_in_doubt = assessment
            .conditions
            .iter()
            .all(|state| state.status == Status::Unknown);
        let mut bytes = Headrooms::new(&BYTES, self.usage.available, self.usage.size, is_in_doubt);
        let mut inodes = Headrooms::new(
            &INODES,
            self.usage.inodes_free,
            self.usage.inodes,
            is_in_doubt,
        );

        // Device numbers do not identify a disk on btrfs or ZFS. So a signal is taken to be on our
        // disk unless both its capacity and its free space clearly differ.
        let ours = bytes.disk;
        let differs = |a: i64, b: i64| a.abs_diff(b) > self.usage.size / 100;
        let is_other = |seen: Observation| {
            differs(seen.capacity, ours.capacity) && differs(seen.available, ours.available)
        };

        for state in &assessment.thresholds {
            let signal = state.threshold.signal();
            let is_on_our_disk = signal
                .filesystem()
                .is_some_and(|role| !sample.observation(role.bytes()).is_some_and(is_other));
            match signal.resource() {
                Resource::Storage if is_on_our_disk => bytes.add(state.threshold),
                Resource::Inodes if is_on_our_disk => inodes.add(state.threshold),
                Resource::Memory if self.is_memory => bytes.all.extend(state.headroom),
                _ => {}
            }
        }
        [bytes, inodes]
    }
}

/// Decides how large the recording may be at each flush.
pub(crate) struct DiskBudget {
    cap: u64,
    /// The size of the recording when a threshold came near. It does not grow past that.
    held: Option<Allowance>,
}

impl DiskBudget {
    pub(crate) fn new(cap: u64) -> Self {
        Self { cap, held: None }
    }

    pub(crate) fn is_near(&self) -> bool {
        self.held.is_some()
    }

    pub(crate) fn allowance(
        &mut self,
        taken: Allowance,
        disk: RecordingDisk,
        sample: &Sample,
        assessment: &Assessment,
    ) -> Allowance {
        let headrooms = disk.headrooms(sample, assessment);
        if !headrooms.iter().any(Headrooms::is_near) {
            self.held = None;
            return Allowance {
                bytes: self.cap,
                files: usize::MAX,
            };
        }
        let held = *self.held.get_or_insert(taken);
        let least = if headrooms.iter().any(Headrooms::is_too_close) {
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
