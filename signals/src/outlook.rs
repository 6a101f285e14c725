//! The results of the forecast, as an assessment carries them.

use std::time::Duration;

use crate::signal::Signal;

/// The time until something happens, if the present fall goes on. It is zero once it has happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Forecast {
    /// The best single guess.
    pub expected: Duration,
    /// The early end of the likely range.
    pub earliest: Duration,
    /// The late end.
    pub latest: Duration,
}

impl Forecast {
    /// A forecast whose range is widened, if need be, to hold the expected time.
    pub fn new(expected: Duration, earliest: Duration, latest: Duration) -> Self {
        Self { expected, earliest: earliest.min(expected), latest: latest.max(expected) }
    }

    pub(crate) fn exactly(left: Duration) -> Self {
        Self::new(left, left, left)
    }
}

/// What a signal's fall ends in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// A threshold outlasts its grace period, so the kubelet reclaims or evicts.
    Eviction,
    /// A disk that no threshold guards runs out of bytes or inodes.
    Full,
}

/// Where one signal is heading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outlook {
    /// The signal.
    pub signal: Signal,
    /// What is forecast.
    pub outcome: Outcome,
    /// The time until then, by the soonest threshold and with its grace period. There is none
    /// without a credible fall, or without a reading.
    pub forecast: Option<Forecast>,
    /// Whether to page, as of the last pass. It is unknown without a reading.
    ///
    /// Of the signals that measure one thing, such as nodefs and imagefs on one disk, only the
    /// first to be due is imminent.
    pub is_imminent: Option<bool>,
}
