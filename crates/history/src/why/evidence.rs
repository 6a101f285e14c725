//! What one source says of a death, and the words for it.

use std::fmt;

use evictcast_formats::base::text::{amount, bytes, list, non_empty, span_of};
use evictcast_formats::kube::cause::{DeathCause, Ending, OomScope};
use evictcast_formats::kube::identity::{Culprit, PodId};
use evictcast_formats::storage::death::Fall;
use evictcast_formats::terms::threshold_text;
use evictcast_node::deaths::counts::CountedCause;
use evictcast_node::deaths::oom::OomFinding;
use evictcast_signals::{Resource, Threshold};
use serde::Serialize;

/// Those that know most come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum EvidenceSource {
    Recording,
    Event,
    Pod,
    Log,
    AgentMetrics,
    Prometheus,
    Settings,
}

impl EvidenceSource {
    pub fn title(self) -> &'static str {
        match self {
            Self::Recording => "the agent's recording",
            Self::Event => "an Event",
            Self::Pod => "the pod's status",
            Self::Log => "the kubelet's log",
            Self::AgentMetrics => "the agent's metrics",
            Self::Prometheus => "Prometheus",
            Self::Settings => "the kubelet's settings",
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Evidence {
    pub source: EvidenceSource,
    pub statement: Statement,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    /// Kubernetes' own words.
    Message(String),
    /// A reason that came with no message.
    Reason(String),
    FailedWithoutReason,
    ContainerExited {
        container: String,
        code: i64,
        reason: String,
    },
    ChildWasKilled,
    /// With the message of the node's Event.
    SystemOom(String),
    KernelCounters(OomScope),
    AgentSaw(DeathCause),
    AgentExported {
        cause: DeathCause,
        culprit: Option<Culprit>,
    },
    ReasonSeries {
        metric: &'static str,
        reason: String,
    },
    ControllerMoved,
    LastExitWasOomKill,
    RestartedAfterOomKill,
    ReplicaSucceeded,
    KubeletCounted(CountedCause),
    OomFigures(OomFinding),
    Thresholds(ThresholdSearch),
    Fell {
        resource: Resource,
        fall: Fall,
    },
    GrewMost {
        resource: Resource,
        pods: Vec<(PodId, i64)>,
    },
}

/// Which of a node's thresholds agree with an eviction's message.
#[derive(Clone, Debug, PartialEq)]
pub struct ThresholdSearch {
    pub resource: Resource,
    pub message_level: Option<i64>,
    pub fitting: Vec<Threshold>,
    pub origin: SettingsOrigin,
}

/// Where the thresholds of a death's node came from, which says what time they are of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SettingsOrigin {
    Given,
    Recording,
    AgentMetrics,
    KubeletNow,
}

impl Statement {
    pub(crate) fn of_ending(ending: &Ending) -> Self {
        match non_empty(ending.message.trim()) {
            Some(message) => Self::Message(message),
            None => Self::Reason(ending.reason.clone()),
        }
    }
}

impl fmt::Display for Statement {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Message(message) => write!(out, "\"{message}\""),
            Self::Reason(reason) => write!(out, "The reason given is {reason}."),
            Self::FailedWithoutReason => {
                out.write_str("The pod is Failed, and no reason is given.")
            }
            Self::ContainerExited {
                container,
                code,
                reason,
            } => {
                let reason = if reason.is_empty() { "Error" } else { reason };
                let container = if container.is_empty() {
                    "A container".to_owned()
                } else {
                    format!("Container {container}")
                };
                write!(
                    out,
                    "{container} exited with code {code} and the reason {reason}."
                )
            }
            Self::ChildWasKilled => out.write_str(
                "That is not the code of a killed process, so the kernel killed a child, perhaps \
                 long before.",
            ),
            Self::SystemOom(message) => write!(out, "At that time the node reported \"{message}\""),
            Self::KernelCounters(scope) => write!(
                out,
                "The kernel's counters show that {}.",
                scope.explanation()
            ),
            Self::AgentSaw(cause) => write!(out, "The agent saw it die, with the cause {cause}."),
            Self::AgentExported {
                cause,
                culprit: None,
            } => write!(out, "The agent gave the cause {cause}."),
            Self::AgentExported {
                cause,
                culprit: Some(culprit),
            } => write!(
                out,
                "The agent gave the cause {cause}, and named {culprit} as the culprit."
            ),
            Self::ControllerMoved => out.write_str("The controller's metrics list this move."),
            Self::ReasonSeries { metric, reason } => {
                write!(out, "{metric} gave the reason {reason} from that time.")
            }
            Self::LastExitWasOomKill => {
                out.write_str("The container's last exit has the reason OOMKilled.")
            }
            Self::ReplicaSucceeded => out.write_str(
                "The pod ended as Succeeded at that time, although it is a replica and nobody had \
                 deleted it.",
            ),
            Self::KubeletCounted(counted) => {
                write!(out, "At that time {}.", counted_words(counted))
            }
            Self::RestartedAfterOomKill => out.write_str(
                "The container's count of restarts rose then, and its last exit has the reason \
                 OOMKilled.",
            ),
            Self::OomFigures(finding) => out.write_str(&oom_words(*finding)),
            Self::Thresholds(search) => search.fmt(out),
            Self::Fell { resource, fall } => write!(
                out,
                "What was available fell by {} in {}.",
                amount(*resource, fall.amount),
                duration_of(*fall)
            ),
            Self::GrewMost { resource, pods } => {
                let pods: Vec<String> = pods
                    .iter()
                    .map(|(pod, growth)| format!("{pod} by {}", amount(*resource, *growth)))
                    .collect();
                write!(out, "In that time these grew most: {}.", pods.join(", "))
            }
        }
    }
}

/// In JSON a statement is its sentence.
impl Serialize for Statement {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl fmt::Display for ThresholdSearch {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let origin = match self.origin {
            SettingsOrigin::Given => "as given",
            SettingsOrigin::Recording => "as they were then",
            SettingsOrigin::AgentMetrics => "as the agent exported them",
            SettingsOrigin::KubeletNow => "as they are now",
        };
        let names = list(self.fitting.iter().map(threshold_text));
        match (self.fitting.len(), self.message_level) {
            (0, Some(level)) => write!(
                out,
                "None of the thresholds, {origin}, is the {} that the message names. They may \
                 have changed.",
                amount(self.resource, level)
            ),
            (0, None) => write!(
                out,
                "There is no threshold on {} in the settings, {origin}.",
                self.resource.name()
            ),
            (1, _) => write!(out, "Of the thresholds, {origin}, only {names} fits."),
            _ => write!(out, "Of the thresholds, {origin}, these fit: {names}."),
        }
    }
}

/// Over ten minutes, seconds would claim more than the samples show, so it is in whole minutes.
pub(crate) fn duration_of(fall: Fall) -> String {
    let seconds = fall.until - fall.since;
    span_of(if seconds > 600 {
        (seconds + 30) / 60 * 60
    } else {
        seconds
    })
}

fn counted_words(counted: &CountedCause) -> String {
    match counted {
        CountedCause::StorageLimit(limits) => {
            let labels: Vec<&str> = limits.iter().map(|limit| limit.label()).collect();
            format!(
                "the kubelet counted an eviction for {}",
                labels.join(" and ")
            )
        }
        CountedCause::Signal(signal) => format!("the kubelet counted an eviction for {signal}"),
        CountedCause::Rejection => {
            "the kubelet counted a rejection, and this pod was never seen to run".to_owned()
        }
        CountedCause::RejectionUnder(condition) => {
            format!("the node had {condition}, and this pod failed as soon as it came")
        }
        CountedCause::Condition(condition) => {
            format!("the kubelet stopped this pod, and the node had {condition}")
        }
    }
}

fn oom_words(finding: OomFinding) -> String {
    match finding {
        OomFinding::NodeHadRoom { available } => format!(
            "The node had {} available, which is more than this pod had left under its limit.",
            bytes(available)
        ),
        OomFinding::PodHadNoLimit { available } => format!(
            "The node was down to {} available, and none of the pod's containers had a memory \
             limit.",
            bytes(available)
        ),
        OomFinding::PodHadRoom {
            available,
            under_limit,
        } => format!(
            "The node was down to {} available, and this pod had {} left under its limit.",
            bytes(available),
            bytes(under_limit)
        ),
    }
}
