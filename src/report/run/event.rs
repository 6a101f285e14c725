//! One thing that happened in a run.

use std::fmt;

use evictcast_signals::{Phase, Signal, Status};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::report::timeline::Transition;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Warning,
    AllClear,
    Threshold,
    Condition,
    Taint,
    DiskFull,
    Reclaim,
    NoVictim,
    ImageGc,
    ContainerGc,
    Cleanup,
    Evicted,
    Rejected,
    BudgetBroken,
    OomKilled,
    Pending,
    Started,
    Unhealthy,
    BackOff,
    Restarted,
    Deleted,
    Killed,
    Stopped,
    Completed,
    Failed,
    Stuck,
    Released,
    // Only a replay has these, so no scenario can expect them.
    #[serde(skip_deserializing)]
    #[schemars(skip)]
    Settings,
    #[serde(skip_deserializing)]
    #[schemars(skip)]
    Gap,
}

impl Kind {
    /// Whether such events name a pod, whether they name a signal, and the statuses they have.
    pub fn fields(self) -> (bool, bool, &'static [&'static str]) {
        match self {
            Self::Threshold => (false, true, &["met", "armed", "cleared"]),
            Self::Condition => (false, false, &["True", "False"]),
            Self::Taint => (false, false, &["added", "removed"]),
            Self::Warning | Self::AllClear | Self::DiskFull | Self::Reclaim | Self::NoVictim => {
                (false, true, &[])
            }
            Self::ImageGc | Self::ContainerGc | Self::Cleanup => (false, false, &[]),
            _ => (true, self == Self::Evicted, &[]),
        }
    }

    /// Whether it costs a pod or a node something.
    pub fn is_harm(self) -> bool {
        use Kind::{BudgetBroken, DiskFull, Evicted, Failed, NoVictim, OomKilled, Rejected, Stuck};
        matches!(
            self,
            Evicted | Rejected | BudgetBroken | OomKilled | DiskFull | NoVictim | Stuck | Failed
        )
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Event {
    /// Seconds from the start.
    pub at: i64,
    pub kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub condition: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<&'static str>,
    /// For a warning, the time that is expected to be left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds_left: Option<u64>,
    pub message: String,
    /// The reasons, one on each line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    /// Whether a real kubelet could have chosen otherwise.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub tie: bool,
}

impl Event {
    pub fn new(at: i64, kind: Kind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            at,
            kind,
            pod: None,
            workload: None,
            signal: None,
            condition: None,
            status: None,
            seconds_left: None,
            message,
            why: None,
            tie: false,
        }
    }

    pub fn because(self, why: impl Into<String>) -> Self {
        Self { why: Some(why.into()), ..self }
    }

    pub fn of(at: i64, transition: &Transition) -> Self {
        let about = |kind, signal: Signal| Self {
            signal: Some(signal.name()),
            ..Self::new(at, kind, transition.to_string())
        };
        let (kind, signal, condition, status) = match transition {
            Transition::Warning(outlook) => {
                let seconds_left = outlook.forecast.map(|forecast| forecast.expected.as_secs());
                return Self { seconds_left, ..about(Kind::Warning, outlook.signal) };
            }
            Transition::AllClear(signal) => return about(Kind::AllClear, *signal),
            Transition::Signal(signal, _) => (Kind::Threshold, Some(*signal), None, "unknown"),
            Transition::Threshold(state) => {
                let status = match state.phase {
                    Phase::Armed => "armed",
                    Phase::Grace(_) => "met",
                    _ => "cleared",
                };
                (Kind::Threshold, Some(state.threshold.signal()), None, status)
            }
            Transition::Condition(state) => {
                let status = match state.status {
                    Status::True => "True",
                    Status::False => "False",
                    Status::Unknown => "Unknown",
                };
                (Kind::Condition, None, Some(state.condition.name()), status)
            }
        };
        Self {
            signal: signal.map(|signal| signal.name()),
            condition,
            status: Some(status),
            ..Self::new(at, kind, transition.to_string())
        }
    }

    /// The message, with its pod in front.
    pub fn headline(&self) -> String {
        let joint = if matches!(self.kind, Kind::Evicted | Kind::Rejected | Kind::OomKilled) {
            ": "
        } else {
            " "
        };
        self.pod
            .iter()
            .map(|pod| format!("{pod}{joint}"))
            .chain([self.message.trim_end().to_owned()])
            .collect()
    }
}
