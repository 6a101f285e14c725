//! What the engine makes of one sample.

use std::fmt;
use std::time::Duration;

use crate::Outcome;
use crate::manager::action::Action;
use crate::outlook::{Forecast, Outlook};
use crate::signal::{Condition, Signal};
use crate::threshold::Threshold;

/// The state of every threshold and condition at one time.
#[derive(Clone, Debug, PartialEq)]
pub struct Assessment {
    /// The time that was passed in.
    pub at: Duration,
    /// Whether this sample was an eviction pass. Only a pass moves thresholds and conditions.
    pub is_pass: bool,
    /// Each threshold in force, by signal and then hard before soft.
    pub thresholds: Vec<ThresholdState>,
    /// Each of [`Condition::ALL`].
    pub conditions: Vec<ConditionState>,
    /// What the kubelet does about the thresholds that were armed at the last pass.
    pub action: Option<Action>,
    /// Each observed signal that has a threshold, and each disk that has none, in the signals'
    /// order.
    pub outlooks: Vec<Outlook>,
}

impl Assessment {
    /// The thresholds on one signal.
    pub fn thresholds_on(&self, signal: Signal) -> impl Iterator<Item = &ThresholdState> {
        self.thresholds
            .iter()
            .filter(move |state| state.threshold.signal() == signal)
    }

    /// Where one signal is heading, if there is anything to forecast for it.
    pub fn outlook(&self, signal: Signal) -> Option<&Outlook> {
        self.outlooks
            .iter()
            .find(|outlook| outlook.signal == signal)
    }

    /// The outlooks whose page is up.
    pub fn paging(&self) -> impl Iterator<Item = &Outlook> {
        self.outlooks
            .iter()
            .filter(|outlook| outlook.is_imminent == Some(true))
    }

    /// The page whose forecast is nearest. One that is only held, with no forecast, comes last.
    pub fn soonest_page(&self) -> Option<&Outlook> {
        self.paging()
            .min_by_key(|outlook| outlook.forecast.map_or(Duration::MAX, |it| it.expected))
    }

    /// The outlook whose forecast is nearest, whether or not it pages.
    pub fn soonest_forecast(&self) -> Option<&Outlook> {
        soonest(self.outlooks.iter())
    }

    /// The same among the signals that the kubelet evicts for.
    pub fn soonest_eviction(&self) -> Option<&Outlook> {
        let all = self.outlooks.iter();
        soonest(all.filter(|outlook| outlook.outcome == Outcome::Eviction))
    }

    /// Whether any threshold watches this signal.
    pub fn guards(&self, signal: Signal) -> bool {
        self.thresholds_on(signal).next().is_some()
    }

    /// The state of one condition.
    pub fn condition(&self, condition: Condition) -> &ConditionState {
        &self.conditions[condition as usize]
    }
}

fn soonest<'a>(outlooks: impl Iterator<Item = &'a Outlook>) -> Option<&'a Outlook> {
    outlooks
        .filter(|outlook| outlook.forecast.is_some())
        .min_by_key(|outlook| outlook.forecast.map(|forecast| forecast.expected))
}

/// Where one threshold stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ThresholdState {
    /// The threshold.
    pub threshold: Threshold,
    /// Its level in base units. A percentage has none while the capacity is unknown.
    pub level: Option<i64>,
    /// That level with the minimum reclaim added.
    pub recovery_level: Option<i64>,
    /// What this sample has available above the level. Below the level it is negative.
    pub headroom: Option<i64>,
    /// What the last pass made of it.
    pub phase: Phase,
    /// The time until it is met. There is none without a credible fall, or without a reading.
    pub crossing: Option<Forecast>,
}

/// What the eviction manager thinks of a threshold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Its signal could not be read.
    Unknown,
    /// It is not met.
    Clear,
    /// It is met, and this much of its grace period is left.
    Grace(Duration),
    /// It is met and past its grace period, so the kubelet reclaims or evicts.
    Armed,
}

impl Phase {
    /// While the threshold is met, the time until the kubelet acts on it.
    pub fn grace_left(self) -> Option<Duration> {
        match self {
            Self::Unknown | Self::Clear => None,
            Self::Grace(left) => Some(left),
            Self::Armed => Some(Duration::ZERO),
        }
    }

    /// Whether the threshold is met, if that is known.
    pub fn is_met(self) -> Option<bool> {
        match self {
            Self::Unknown => None,
            Self::Clear => Some(false),
            Self::Grace(_) | Self::Armed => Some(true),
        }
    }
}

/// A condition's status, as a Node reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// A threshold was met within the transition period.
    True,
    /// None was.
    False,
    /// None that we could check was, and there is one that we could not check.
    Unknown,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::True => "True",
            Self::False => "False",
            Self::Unknown => "Unknown",
        })
    }
}

/// Where one condition stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConditionState {
    /// The condition.
    pub condition: Condition,
    /// Its status at the last pass.
    pub status: Status,

    /// While it is True, the least time until it can clear.
    pub clears_in: Option<Duration>,
    pub(crate) doubt: Option<String>,
}

struct Wording {
    reason: &'static str,
    message: &'static str,
}

impl ConditionState {
    /// The kubelet's reason, such as `KubeletHasDiskPressure`, or ours for an unknown status.
    pub fn reason(&self) -> &'static str {
        self.wording().reason
    }

    /// The kubelet's message, or for an unknown status, what could not be read.
    pub fn message(&self) -> &str {
        self.doubt.as_deref().unwrap_or(self.wording().message)
    }

    /// After `MemoryPressureCondition` and its two siblings in `nodestatus/setters.go`.
    fn wording(&self) -> Wording {
        use Condition::{DiskPressure, MemoryPressure, PidPressure};
        let (reason, message) = match (self.condition, self.status) {
            (_, Status::Unknown) => ("Unreadable", ""),
            (MemoryPressure, Status::True) => (
                "KubeletHasInsufficientMemory",
                "kubelet has insufficient memory available",
            ),
            (MemoryPressure, Status::False) => (
                "KubeletHasSufficientMemory",
                "kubelet has sufficient memory available",
            ),
            (DiskPressure, Status::True) => ("KubeletHasDiskPressure", "kubelet has disk pressure"),
            (DiskPressure, Status::False) => {
                ("KubeletHasNoDiskPressure", "kubelet has no disk pressure")
            }
            (PidPressure, Status::True) => (
                "KubeletHasInsufficientPID",
                "kubelet has insufficient PID available",
            ),
            (PidPressure, Status::False) => (
                "KubeletHasSufficientPID",
                "kubelet has sufficient PID available",
            ),
        };
        Wording { reason, message }
    }
}
