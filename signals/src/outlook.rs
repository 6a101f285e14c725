//! The results of the forecast, as an assessment carries them.

use std::time::Duration;

use crate::signal::Signal;

/// The time until something happens, if the present fall goes on. It is zero once it has happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Forecast {
    /// The time at the fall's usual rate.
    pub expected: Duration,
    /// The time at the fastest that it has lately gone.
    pub earliest: Duration,
    /// The time at the slowest. A fall that stops takes longer still.
    pub latest: Duration,
}

impl Forecast {
    /// A forecast whose range is widened, if need be, to hold the expected time.
    pub fn new(expected: Duration, earliest: Duration, latest: Duration) -> Self {
        Self {
            expected,
            earliest: earliest.min(expected),
            latest: latest.max(expected),
        }
    }

    pub(crate) fn exactly(left: Duration) -> Self {
        Self::new(left, left, left)
    }
}

/// What a signal's fall ends in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// A threshold outlasts its grace period, so the kubelet reclaims or evicts.
    Eviction,
    /// A disk that no threshold guards runs out of bytes or inodes.
    Full,
}

/// Why there is a forecast or a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The signal falls at a steady rate.
    SteadyFall,
    /// It has come so near the threshold that any dip can cross it.
    AlmostNothingLeft,
    /// The threshold is met, or the disk is full.
    Met,
    /// The fall has stopped. The page stays for a while, and for longer if little is spare.
    Held,
}

/// The figures behind a forecast or a page, in the signal's base units.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reason {
    /// Which rule applies.
    pub cause: Cause,
    /// How far the signal has fallen.
    pub fallen: i64,
    /// How long that took.
    pub lasted: Duration,
    /// The change each second, which is negative for a fall. It is always a number.
    pub rate: f64,
    /// What is left above the threshold, or of an unguarded disk.
    pub headroom: i64,
}

impl Eq for Reason {}

impl Reason {
    /// For a reason that was read back, as from an agent's status. A rate that is no number is
    /// zero.
    pub fn new(cause: Cause, fallen: i64, lasted: Duration, rate: f64, headroom: i64) -> Self {
        Self {
            cause,
            fallen,
            lasted,
            rate: if rate.is_nan() { 0.0 } else { rate },
            headroom,
        }
    }
}

/// Where one signal is heading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outlook {
    /// The signal.
    pub signal: Signal,
    /// What is forecast.
    pub outcome: Outcome,
    /// The time until then, by the soonest threshold and with its grace period. There is none
    /// without a credible fall, or without a reading.
    pub forecast: Option<Forecast>,
    /// Every forecast has one, and so has every page whose signal can be read.
    pub reason: Option<Reason>,
    /// Whether to page, as of the last pass. It is unknown without a reading.
    ///
    /// Of the signals that measure one thing, such as nodefs and imagefs on one disk, only the
    /// first to be due is imminent.
    pub is_imminent: Option<bool>,
}
