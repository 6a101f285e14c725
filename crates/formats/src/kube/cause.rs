//! What ended a pod, from the words that Kubernetes left. Every command that needs to know asks
//! here.

use evictcast_signals::Resource;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::pod::{Pod, PodCondition};
use crate::kube::event::EventObject;
use crate::kube::evictor::Evictor;
use crate::kube::shortage::Shortage;

/// The reasons that the kubelet's admission gives, besides `Evicted` and those that start with
/// `OutOf`. The first four are the names of the scheduler's checks, which it runs again.
const REJECTION_REASONS: [&str; 19] = [
    "NodeAffinity",
    "NodeName",
    "NodePorts",
    "TaintToleration",
    "AppArmor",
    "InitContainerRestartPolicyForbidden",
    "InvalidNodeInfo",
    "PodFeatureUnsupported",
    "PodLevelResourcesNotSupported",
    "PodOSNotSupported",
    "PodOSSelectorNodeLabelDoesNotMatch",
    "SMTAlignmentError",
    "SupplementalGroupsPolicyNotSupported",
    "SysctlForbidden",
    "TopologyAffinityError",
    "UnexpectedAdmissionError",
    "UnexpectedPredicateFailureType",
    "UnknownReason",
    "VolumeAttachmentLimitExceeded",
];

/// An evicted pod that exits with 0 ends as Succeeded, and only this condition shows what happened.
pub fn disruption_target(pod: &Pod) -> Option<&PodCondition> {
    let mut conditions = pod.status.conditions.iter();
    conditions
        .find(|condition| condition.r#type == "DisruptionTarget" && condition.status == "True")
}

/// Why a pod or a container died. The names are part of JSON, of metrics and of recordings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DeathCause {
    NodePressure,
    StorageLimit,
    OomLimit,
    OomNode,
    /// The kernel killed it, for a limit that cannot be told.
    Oom,
    Preempted,
    Drained,
    Taint,
    NodeShutdown,
    NodeGone,
    Rejected,
    #[default]
    #[serde(other)]
    Other,
}

impl DeathCause {
    /// The causes that the kubelet's own metrics count.
    pub const COUNTED_BY_KUBELET: [Self; 3] =
        [Self::NodePressure, Self::StorageLimit, Self::Rejected];
    pub const ALL: [Self; 12] = [
        Self::NodePressure,
        Self::StorageLimit,
        Self::OomLimit,
        Self::OomNode,
        Self::Oom,
        Self::Preempted,
        Self::Drained,
        Self::Taint,
        Self::NodeShutdown,
        Self::NodeGone,
        Self::Rejected,
        Self::Other,
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|cause| cause.to_string() == name)
    }

    /// Whether the kubelet evicted the pod, for the node's sake or for a limit of the pod's own.
    pub fn is_eviction(self) -> bool {
        matches!(self, Self::NodePressure | Self::StorageLimit)
    }

    /// Whether the pod reached a limit of its own, so that the node was not at fault.
    pub fn is_own_limit(self) -> bool {
        matches!(self, Self::OomLimit | Self::StorageLimit)
    }

    /// Whether the node's figures can say more of it.
    pub fn is_resource_death(self) -> bool {
        self == Self::NodePressure || self.is_oom()
    }

    /// Whether the kubelet or the kernel ended it, because some resource had run out.
    pub fn is_loss_to_resources(self) -> bool {
        self.is_eviction() || self.is_oom()
    }

    pub fn is_oom(self) -> bool {
        matches!(self, Self::OomLimit | Self::OomNode | Self::Oom)
    }

    /// From the reason of a pod's status, of its `DisruptionTarget` condition or of an Event.
    fn of_reason(reason: &str) -> Option<Self> {
        Some(match reason {
            "PreemptionByScheduler" | "PreemptionByKubeScheduler" | "Preempted" | "Preempting" => {
                Self::Preempted
            }
            // The others are Events of the cluster autoscaler, the vertical one and the
            // descheduler.
            "EvictionByEvictionAPI" | "ScaleDown" | "EvictedByVPA" | "Descheduled" => Self::Drained,
            "DeletionByTaintManager" | "TaintManagerEviction" => Self::Taint,
            "Terminated" | "Shutdown" | "NodeShutdown" => Self::NodeShutdown,
            "DeletionByPodGC" | "NodeLost" => Self::NodeGone,
            other if REJECTION_REASONS.contains(&other) => Self::Rejected,
            "OOMKilled" => Self::Oom,
            // As in OutOfcpu and OutOfmemory.
            other if other.starts_with("OutOf") => Self::Rejected,
            _ => return None,
        })
    }
}

impl std::fmt::Display for DeathCause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// Whose memory ran out when the OOM killer struck. `OOMKilled` does not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OomScope {
    Container,
    Pod,
    /// One of those two, in a pod whose cgroup had gone before it could be read.
    ContainerOrPod,
    /// The cgroup of all pods, whose limit is the node's memory less the reservations.
    Kubepods,
    Node,
    /// No pod's process was killed.
    OutsidePods,
    #[serde(other)]
    Unknown,
}

impl OomScope {
    pub const ALL: [Self; 7] = [
        Self::Container,
        Self::Pod,
        Self::ContainerOrPod,
        Self::Kubepods,
        Self::Node,
        Self::OutsidePods,
        Self::Unknown,
    ];

    pub fn cause(self) -> DeathCause {
        match self {
            Self::Container | Self::Pod | Self::ContainerOrPod => DeathCause::OomLimit,
            Self::Kubepods | Self::Node => DeathCause::OomNode,
            Self::OutsidePods | Self::Unknown => DeathCause::Oom,
        }
    }

    /// What had run out, to follow "because".
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Container => "the container reached its own memory limit",
            Self::Pod => "the pod as a whole reached its memory limit",
            Self::ContainerOrPod => "it reached a memory limit of its own",
            Self::Kubepods => "all pods together used up the node's allocatable memory",
            Self::Node => "the node ran out of memory",
            Self::OutsidePods | Self::Unknown => "memory ran out, at its own limit or on the node",
        }
    }
}

impl std::fmt::Display for OomScope {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// What stopped a pod or turned it away. A plain deletion leaves none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ending {
    pub cause: DeathCause,
    /// What the kubelet's message names as short.
    pub resource: Option<Shortage>,
    pub reason: String,
    pub message: String,
    /// It is never the time at which the pod started.
    pub time: Option<Timestamp>,
    /// The latest time that the pod's status gives, if that is not the time of its end.
    pub after: Option<Timestamp>,
}

impl Ending {
    pub fn of(pod: &Pod) -> Option<Self> {
        let status = &pod.status;
        let target = disruption_target(pod);
        let of_status = Self::from_words(&status.reason, &status.message, None);
        let of_condition =
            target.map(|target| Self::from_words(&target.reason, &target.message, None));
        let is_finished = pod.is_failed() || status.phase == "Succeeded";
        let has_cause = |ending: &Self| ending.cause != DeathCause::Other;
        // The status comes first, since a drain or the garbage collector may later mark a dead pod
        // too.
        let mut ending = if is_finished && has_cause(&of_status) {
            of_status
        } else if pod.is_failed() && !of_status.reason.is_empty() {
            of_condition.filter(has_cause).unwrap_or(of_status)
        } else {
            of_condition?
        };

        // A drain or the scheduler marks a pod before it deletes it, and may never get that far.
        let is_only_marked = !is_finished && pod.metadata.deletion_timestamp.is_none();
        if is_only_marked && target.is_some_and(|target| target.reason != "TerminationByKubelet") {
            return None;
        }

        let mut times: Vec<Timestamp> = target.and_then(PodCondition::since).into_iter().collect();
        if pod.is_failed() {
            // An init container that succeeded had ended before the pod ran.
            let of_inits = status.init_container_statuses.iter();
            let of_inits = of_inits.filter_map(|it| it.state.terminated.as_ref());
            let of_others = status.container_statuses.iter();
            let of_others = of_others.filter_map(|it| it.state.terminated.as_ref());
            let exits = of_inits.filter(|exit| exit.exit_code != 0).chain(of_others);
            times.extend(exits.filter_map(|exit| exit.finished()).max());
        }
        let latest = pod.ended().and_then(|time| time.try_into().ok());
        ending.time = times.into_iter().min().or_else(|| pod.went_down());
        // The kubelet turns a pod away as soon as it comes.
        if ending.cause == DeathCause::Rejected {
            ending.time = ending.time.or(latest);
        }
        if ending.time.is_none() {
            ending.after = latest;
        }
        Some(ending)
    }

    /// `None` if the Event tells of no death. Our agent's Events only comment on one.
    pub fn of_event(event: &EventObject) -> Option<Self> {
        if Self::called_off_by(event).is_some() {
            return None;
        }
        let mut ending = Self::from_words(&event.reason, &event.message, event.time());
        if Evictor::of_event(event).is_some() {
            ending.cause = DeathCause::Drained;
            return Some(ending);
        }
        // Other programs' Events about an OOM kill do not say which container it was.
        let cause = DeathCause::of_reason(&event.reason).filter(|cause| !cause.is_oom());
        if event.reason != "Evicted" && cause.is_none() {
            return None;
        }
        Some(ending)
    }

    /// The taint manager and the cluster autoscaler announce a removal before they try it. If this
    /// Event takes one back, it gives the reason of that announcement.
    pub fn called_off_by(event: &EventObject) -> Option<&'static str> {
        match event.reason.as_str() {
            "TaintManagerEviction" if event.message.starts_with("Cancelling") => {
                Some("TaintManagerEviction")
            }
            "ScaleDownFailed" => Some("ScaleDown"),
            _ => None,
        }
    }

    /// From the reason and the message of a status, a condition or an Event. Either may be empty.
    pub fn from_words(reason: &str, message: &str, time: Option<Timestamp>) -> Self {
        let (cause, resource) = match read_kubelets_message(message) {
            Some(read) => read,
            None => (
                cause_in_other_message(message)
                    .or(DeathCause::of_reason(reason))
                    .unwrap_or_default(),
                None,
            ),
        };
        // The lengths are well above any that Kubernetes writes, and bound what a bad source can
        // cost.
        Self {
            cause,
            resource,
            reason: format!("{reason:.64}"),
            message: format!("{message:.1000}"),
            time,
            after: None,
        }
    }

    /// Whether all that is known is that the kubelet did it. Node pressure, a storage limit and a
    /// rejection share these reasons.
    pub fn is_bare_eviction(&self) -> bool {
        // The kubelet also gives the second for a shutdown or a preemption, with a message that
        // says so.
        let is_vague = self.reason == "Evicted"
            || (self.reason == "TerminationByKubelet" && self.message.is_empty());
        self.cause == DeathCause::Other && is_vague
    }
}

/// The kubelet's three messages, each with what it names as short.
fn read_kubelets_message(message: &str) -> Option<(DeathCause, Option<Shortage>)> {
    let between = |start: &str, end: &str| {
        let (_, rest) = message.split_once(start)?;
        let name = rest.split_once(end).map_or(rest, |(name, _)| name);
        Some(Shortage::named(&format!(
            "{:.64}",
            name.trim_end_matches('.')
        )))
    };
    // Up to 1.10 a rejection had the words of an eviction, with the condition in brackets.
    let rejected_for = between("The node had condition: [", "]")
        .or_else(|| between("The node was low on resource: [", "]"))
        .or_else(|| between("Node didn't have enough resource: ", ","));

    if rejected_for.is_some() || message.starts_with("Pod was rejected") {
        Some((DeathCause::Rejected, rejected_for))
    } else if let Some(shortage) = between("The node was low on resource: ", ". ") {
        Some((DeathCause::NodePressure, Some(shortage)))
    } else if message.starts_with("Usage of EmptyDir volume") {
        Some((DeathCause::StorageLimit, Some(Shortage::EmptyDir)))
    } else if message.starts_with("Pod ephemeral local storage usage exceeds")
        || message.contains("exceeded its local ephemeral storage limit")
    {
        Some((
            DeathCause::StorageLimit,
            Some(Shortage::Resource(Resource::Storage)),
        ))
    } else {
        None
    }
}

/// These messages outrank their reasons. Some of them come with the kubelet's reason, as
/// Karpenter's does, and old recordings kept only the message.
fn cause_in_other_message(message: &str) -> Option<DeathCause> {
    if message.contains("imminent node shutdown") {
        Some(DeathCause::NodeShutdown)
    } else if message.contains("in order to admit critical pod")
        || message.contains("preempting to accommodate")
        || message.starts_with("Pod was preempted by Kubelet")
    {
        Some(DeathCause::Preempted)
    } else if message.starts_with("Evicted pod") || message.starts_with("Eviction API:") {
        Some(DeathCause::Drained)
    } else if message.starts_with("Taint manager:") {
        Some(DeathCause::Taint)
    } else if message.starts_with("PodGC:") {
        Some(DeathCause::NodeGone)
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::Value;

    use super::DeathCause::{NodePressure, Rejected, StorageLimit};
    use super::*;

    #[test]
    fn a_termination_by_the_kubelet_is_what_its_message_says() {
        let ending = |message| Ending::from_words("TerminationByKubelet", message, None);
        let preempted = ending("Pod was preempted by Kubelet to accommodate a critical pod.");
        assert_eq!(preempted.cause, DeathCause::Preempted);
        assert!(!ending("Something new.").is_bare_eviction());
        assert!(ending("").is_bare_eviction());
    }

    #[test]
    fn every_recorded_eviction_names_its_resource() {
        let mut seen = BTreeSet::new();
        let recordings = evictcast_testkit::tree::fixture("recordings");
        for file in glob::glob(&format!("{}/*/timeline.jsonl", recordings.display())).unwrap() {
            for line in std::fs::read_to_string(file.unwrap()).unwrap().lines() {
                let entry: Value = serde_json::from_str(line).unwrap();
                if entry["kind"] == "pod" && entry["reason"] == "Evicted" {
                    let ending =
                        Ending::from_words("Evicted", entry["message"].as_str().unwrap(), None);
                    seen.insert((ending.cause, ending.resource.unwrap().to_string()));
                }
            }
        }
        let expected = [
            (NodePressure, "ephemeral-storage"),
            (NodePressure, "inodes"),
            (NodePressure, "memory"),
            (NodePressure, "pids"),
            (StorageLimit, "emptyDir"),
            (StorageLimit, "ephemeral-storage"),
            (Rejected, "DiskPressure"),
            (Rejected, "MemoryPressure"),
        ];
        assert_eq!(
            seen,
            expected
                .map(|(action, name)| (action, name.to_owned()))
                .into()
        );
    }

    #[test]
    fn other_wordings_are_read_too() {
        for (message, expected, resource) in [
            (
                "The node was low on resource: nodefsInodes.",
                NodePressure,
                Some("nodefsInodes"),
            ),
            (
                "Pod The node was low on resource: [DiskPressure].",
                Rejected,
                Some("DiskPressure"),
            ),
            ("Pod The node had condition: [A B]. ", Rejected, Some("A B")),
            (
                "Pod Node didn't have enough resource: cpu, requested: 1",
                Rejected,
                Some("cpu"),
            ),
            (
                "Pod was rejected: Predicate NodeAffinity failed",
                Rejected,
                None,
            ),
            (
                "Container a exceeded its local ephemeral storage limit \"1Mi\". ",
                StorageLimit,
                Some("ephemeral-storage"),
            ),
        ] {
            let ending = Ending::from_words("", message, None);
            assert_eq!(ending.cause, expected, "{message}");
            assert_eq!(ending.resource, resource.map(Shortage::named), "{message}");
        }
        let shutdown = "Pod was terminated in response to imminent node shutdown.";
        assert_eq!(
            Ending::from_words("", shutdown, None).cause,
            DeathCause::NodeShutdown
        );
    }
}
