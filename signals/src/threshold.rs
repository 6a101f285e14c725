//! One eviction threshold, and the level that it stands for on a given capacity.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::signal::Signal;
use crate::units::amount::Amount;
use crate::units::quantity::Quantity;

/// Whether a threshold has a grace period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ThresholdKind {
    /// The kubelet acts at once.
    Hard,
    /// The kubelet waits out a grace period.
    Soft,
}

impl ThresholdKind {
    /// `hard` or `soft`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Hard => "hard",
            Self::Soft => "soft",
        }
    }
}

impl fmt::Display for ThresholdKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A threshold that is in force.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Threshold {
    pub(crate) signal: Signal,
    pub(crate) amount: Amount,
    pub(crate) grace_period: Duration,
    pub(crate) minimum_reclaim: Option<Amount>,
    pub(crate) copied_from: Option<Signal>,
}

impl Threshold {
    /// The signal that it watches.
    pub fn signal(&self) -> Signal {
        self.signal
    }

    /// How long it must stay met before the kubelet acts.
    pub fn grace_period(&self) -> Duration {
        self.grace_period
    }

    /// Whether the kubelet acts at once. A soft threshold with a grace period of zero is hard.
    pub fn is_hard(&self) -> bool {
        self.grace_period.is_zero()
    }

    /// Hard or soft, as [`Self::is_hard`] has it.
    pub fn kind(&self) -> ThresholdKind {
        if self.is_hard() {
            ThresholdKind::Hard
        } else {
            ThresholdKind::Soft
        }
    }

    /// The signal whose threshold the kubelet copied to make this one, if it did.
    pub fn copied_from(&self) -> Option<Signal> {
        self.copied_from
    }

    /// The percentage of capacity, unless the threshold is a fixed quantity.
    pub fn percent(&self) -> Option<f64> {
        match self.amount {
            // Rounding undoes the error of the 32-bit share, so that 15% compares equal to 15.
            Amount::Share(share) => Some((f64::from(share) * 1e6).round() / 1e4),
            Amount::Quantity(_) => None,
        }
    }

    /// The threshold is met when strictly less than this is available.
    pub fn level(&self, capacity: i64) -> i64 {
        self.quantity(capacity).value()
    }

    /// Once past its grace period, the threshold stays met until this much is available.
    pub fn recovery_level(&self, capacity: i64) -> i64 {
        let level = self.quantity(capacity);
        self.minimum_reclaim
            .map_or(level, |extra| level.plus(extra.of(capacity)))
            .value()
    }

    pub(crate) fn quantity(&self, capacity: i64) -> Quantity {
        self.amount.of(capacity)
    }

    pub(crate) fn copy_to(self, signal: Signal) -> Self {
        Self {
            signal,
            copied_from: Some(self.signal),
            ..self
        }
    }
}

/// Prints the amount alone, such as `100Mi` or `10%`.
impl fmt::Display for Threshold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.percent() {
            Some(percent) => write!(f, "{percent}%"),
            None => self.quantity(0).fmt(f),
        }
    }
}
