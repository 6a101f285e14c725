//! One thing that happened in a run.

use std::fmt;

use evictcast_formats::base::text::as_text;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::storage::death::Death;
use evictcast_formats::terms::reason_text;
use evictcast_signals::{Condition, Phase, Signal, Status};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::timeline::Transition;
use crate::pods::limits::LimitKind;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "Kind")]
pub enum EventKind {
    Warning,
    AllClear,
    LimitWarning,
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
    VolumeFull,
    Moved,
    Relief,
    // Only a replay has these, so no scenario can expect them.
    #[serde(skip_deserializing)]
    #[schemars(skip)]
    Settings,
    #[serde(skip_deserializing)]
    #[schemars(skip)]
    Gap,
}

impl EventKind {
    pub fn of_death(death: &Death) -> Self {
        let cause = death.cause;
        if cause.is_eviction() || death.is_bare_eviction() {
            Self::Evicted
        } else if cause.is_oom() {
            Self::OomKilled
        } else if cause == DeathCause::Rejected {
            Self::Rejected
        } else {
            Self::Deleted
        }
    }

    pub fn names_pod(self) -> bool {
        !matches!(
            self,
            Self::Threshold
                | Self::Condition
                | Self::Taint
                | Self::Warning
                | Self::AllClear
                | Self::DiskFull
                | Self::Reclaim
                | Self::NoVictim
                | Self::ImageGc
                | Self::ContainerGc
                | Self::Cleanup
                | Self::Relief
        )
    }

    pub fn names_signal(self) -> bool {
        matches!(
            self,
            Self::Threshold
                | Self::Warning
                | Self::AllClear
                | Self::DiskFull
                | Self::Reclaim
                | Self::NoVictim
                | Self::Evicted
                | Self::LimitWarning
        )
    }

    /// The statuses that a scenario can expect of such events.
    pub fn statuses(self) -> &'static [EventStatus] {
        match self {
            Self::Threshold => &[EventStatus::Met, EventStatus::Armed, EventStatus::Cleared],
            Self::Condition => &[
                EventStatus::Condition(Status::True),
                EventStatus::Condition(Status::False),
            ],
            Self::Taint => &[EventStatus::Added, EventStatus::Removed],
            _ => &[],
        }
    }

    /// Whether it costs a pod or a node something.
    pub fn is_harm(self) -> bool {
        matches!(
            self,
            Self::Evicted
                | Self::Rejected
                | Self::BudgetBroken
                | Self::OomKilled
                | Self::DiskFull
                | Self::NoVictim
                | Self::Stuck
                | Self::Failed
                | Self::VolumeFull
        )
    }
}

impl fmt::Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One of the node's signals, or the kind of a pod's own limit, which the kubelet counts as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EventSignal {
    Node(Signal),
    Limit(LimitKind),
}

impl fmt::Display for EventSignal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Node(signal) => signal.name(),
            Self::Limit(kind) => kind.label(),
        })
    }
}

/// What a threshold, a condition or a taint has changed to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum EventStatus {
    Met,
    Armed,
    Cleared,
    Unknown,
    Added,
    Removed,
    #[serde(skip)]
    Condition(Status),
}

impl fmt::Display for EventStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Condition(status) => status.fmt(f),
            _ => self.serialize(f),
        }
    }
}

/// What a warning rests on.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct EventFall {
    pub reason: String,
    /// In base units a second. It is negative for a fall.
    pub rate: f64,
    /// The signal's value then, from which a chart draws the projected line.
    #[serde(skip)]
    pub available: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Event {
    /// Seconds from the start.
    pub at: i64,
    pub kind: EventKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "as_text")]
    pub signal: Option<EventSignal>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "as_text")]
    pub condition: Option<Condition>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "as_text")]
    pub status: Option<EventStatus>,
    /// For a warning about a limit of a pod's own, `memory` or `storage`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<&'static str>,
    /// For a warning, the time that is expected to be left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds_left: Option<u64>,
    #[serde(flatten)]
    pub fall: Option<EventFall>,
    pub message: String,
    /// The reasons, one on each line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    /// Whether a real kubelet could have chosen otherwise.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub tie: bool,
}

impl Event {
    pub fn new(at: i64, kind: EventKind, message: impl Into<String>) -> Self {
        Self {
            at,
            kind,
            pod: None,
            workload: None,
            signal: None,
            condition: None,
            status: None,
            limit: None,
            seconds_left: None,
            fall: None,
            message: message.into(),
            why: None,
            tie: false,
        }
    }

    pub fn about(self, signal: Signal) -> Self {
        Self {
            signal: Some(EventSignal::Node(signal)),
            ..self
        }
    }

    pub fn is_about(&self, signal: Signal) -> bool {
        self.signal == Some(EventSignal::Node(signal))
    }

    pub fn because(self, why: impl Into<String>) -> Self {
        Self {
            why: Some(why.into()),
            ..self
        }
    }

    pub fn of(at: i64, transition: &Transition) -> Self {
        let new = |kind, status| Self {
            status,
            ..Self::new(at, kind, transition.to_string())
        };
        match transition {
            Transition::Warning(outlook, available) => {
                let fall = outlook.reason.map(|reason| EventFall {
                    reason: reason_text(outlook.signal, reason),
                    rate: reason.rate,
                    available: *available,
                });
                let seconds_left = outlook.forecast.map(|forecast| forecast.expected.as_secs());
                Self {
                    seconds_left,
                    fall,
                    ..new(EventKind::Warning, None).about(outlook.signal)
                }
            }
            Transition::AllClear(signal) => new(EventKind::AllClear, None).about(*signal),
            Transition::Signal(signal, _) => {
                new(EventKind::Threshold, Some(EventStatus::Unknown)).about(*signal)
            }
            Transition::Threshold(state) => {
                let status = match state.phase {
                    Phase::Armed => EventStatus::Armed,
                    Phase::Grace(_) => EventStatus::Met,
                    _ => EventStatus::Cleared,
                };
                new(EventKind::Threshold, Some(status)).about(state.threshold.signal())
            }
            Transition::Condition(state) => {
                let status = Some(EventStatus::Condition(state.status));
                Self {
                    condition: Some(state.condition),
                    ..new(EventKind::Condition, status)
                }
            }
        }
    }

    pub fn of_pod(self, pod: &str, workload: &str) -> Self {
        Self {
            pod: Some(pod.to_owned()),
            workload: Some(workload.to_owned()),
            ..self
        }
    }

    /// Whether a condition became True.
    pub fn starts_pressure(&self) -> bool {
        self.status == Some(EventStatus::Condition(Status::True))
    }

    /// The message, with its pod in front.
    pub fn headline(&self) -> String {
        let joint = if matches!(
            self.kind,
            EventKind::Evicted | EventKind::Rejected | EventKind::OomKilled
        ) {
            ": "
        } else {
            " "
        };
        let pod = self.pod.iter().map(|pod| format!("{pod}{joint}"));
        pod.chain([self.message.trim_end().to_owned()]).collect()
    }
}
