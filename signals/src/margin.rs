//! How far a signal is from one of its thresholds.

use crate::{Observation, Sample, Threshold};

/// One threshold, beside the figure that it is compared with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Margin {
    /// The threshold.
    pub threshold: Threshold,
    /// The threshold in base units.
    pub level: i64,
    /// What the signal has left.
    pub available: i64,
    capacity: i64,
}

impl Margin {
    /// The margin of a threshold at these figures.
    pub fn new(threshold: Threshold, seen: Observation) -> Self {
        Self {
            threshold,
            level: threshold.level(seen.capacity),
            available: seen.available,
            capacity: seen.capacity,
        }
    }

    /// `None` if the sample has no figure for the threshold's signal.
    pub fn of(sample: &Sample, threshold: Threshold) -> Option<Self> {
        let seen = sample.observation(threshold.signal())?;
        Some(Self::new(threshold, seen))
    }

    /// What is left above the threshold. It is negative below the threshold.
    pub fn headroom(&self) -> i64 {
        self.available.saturating_sub(self.level)
    }

    /// Whether the signal is below the threshold.
    pub fn is_crossed(&self) -> bool {
        self.available < self.level
    }

    /// The headroom as a share of the range from the threshold up to the capacity.
    pub fn share_left(&self) -> Option<f64> {
        if self.capacity <= 0 {
            return None;
        }
        let range = self.capacity.saturating_sub(self.level).max(1);
        Some(self.headroom() as f64 / range as f64)
    }
}
