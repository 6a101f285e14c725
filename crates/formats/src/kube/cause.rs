//! What ended a pod. Every command that needs to know asks here.

use jiff::Timestamp;

use serde::Deserialize;
use serde::Serialize;

use super::message::ActionKind;
use super::message::KubeletAction;
use super::pod::Pod;
use super::pod::PodCondition;

const EVICTED: &str = "Evicted";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cause {
    /// The most telling of the reasons that Kubernetes left, such as `Evicted` or `OOMKilled`.
    pub reason: String,
    /// Set if a message shows that the kubelet ended the pod.
    pub action: Option<KubeletAction>,
}

impl Cause {
    pub fn of(pod: &Pod) -> Self {
        let (status, target) = (&pod.status, disruption_target(pod));
        let action = KubeletAction::parse(&status.message)
            .or_else(|| KubeletAction::parse(&target?.message));
        let was_evicted = action.as_ref().is_some_and(|action| action.kind != ActionKind::Rejected);
        let mut exits = pod.containers().filter_map(|status| status.state.terminated.as_ref());
        let failure = exits.find(|exit| exit.exit_code != 0);
        let reasons = [
            Some(status.reason.as_str()),
            was_evicted.then_some(EVICTED),
            target.map(|condition| condition.reason.as_str()),
            failure.map(|exit| if exit.reason.is_empty() { "Error" } else { &exit.reason }),
        ];
        let reason = reasons.into_iter().flatten().find(|reason| !reason.is_empty());
        Self { reason: format!("{:.64}", reason.unwrap_or("Unknown")), action }
    }

    pub fn is_eviction(&self) -> bool {
        self.reason == EVICTED
    }
}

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

    pub fn is_oom(self) -> bool {
        matches!(self, Self::OomLimit | Self::OomNode | Self::Oom)
    }

    /// From the reason of a pod's status, of its `DisruptionTarget` condition or of an Event.
    pub fn of_reason(reason: &str) -> Option<Self> {
        Some(match reason {
            "PreemptionByScheduler" | "PreemptionByKubeScheduler" | "Preempted" | "Preempting" => {
                Self::Preempted
            }
            // The others are Events of the cluster autoscaler, the vertical one and the descheduler.
            "EvictionByEvictionAPI" | "ScaleDown" | "EvictedByVPA" | "Descheduled" => Self::Drained,
            "DeletionByTaintManager" | "TaintManagerEviction" => Self::Taint,
            "Terminated" | "Shutdown" | "NodeShutdown" => Self::NodeShutdown,
            "DeletionByPodGC" | "NodeLost" => Self::NodeGone,
            "NodeAffinity" | "UnexpectedAdmissionError" | "TopologyAffinityError" => Self::Rejected,
            _ if reason.starts_with("OutOf") => Self::Rejected,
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
    pub resource: Option<String>,
    pub reason: String,
    pub message: String,
    pub time: Option<Timestamp>,
}

impl Ending {
    pub fn of(pod: &Pod) -> Option<Self> {
        let (status, target) = (&pod.status, disruption_target(pod));
        let own = (pod.is_failed() && !status.reason.is_empty())
            .then_some((&status.reason, &status.message));
        let said = own.into_iter().chain(target.map(|target| (&target.reason, &target.message)));
        // What came first is the cause. A drain or the garbage collector may later mark a dead pod too.
        let ending = said
            .map(|(reason, message)| Self::told(reason, message, None))
            .min_by_key(|ending| ending.cause == DeathCause::Other)?;
        let stopped = pod
            .containers()
            .filter_map(|status| status.state.terminated.as_ref()?.finished())
            .max()
            .filter(|_| pod.is_failed());
        let marked = target.and_then(PodCondition::since);
        Some(Self {
            time: marked.into_iter().chain(stopped).min().or_else(|| pod.ended()?.try_into().ok()),
            ..ending
        })
    }

    /// From the reason and the message of a status, a condition or an Event.
    pub fn told(reason: &str, message: &str, time: Option<Timestamp>) -> Self {
        let action = KubeletAction::parse(message);
        let cause = match action.as_ref().map(|action| action.kind) {
            Some(ActionKind::NodePressure) => DeathCause::NodePressure,
            Some(ActionKind::StorageLimit) => DeathCause::StorageLimit,
            Some(ActionKind::Rejected) => DeathCause::Rejected,
            None if message.contains("imminent node shutdown") => DeathCause::NodeShutdown,
            None if message.contains("in order to admit critical pod")
                || message.contains("preempting to accommodate") =>
            {
                DeathCause::Preempted
            }
            // Karpenter's Event has the kubelet's reason.
            None if message.starts_with("Evicted pod") => DeathCause::Drained,
            // A recording of an earlier release has only the message.
            None if message.starts_with("Eviction API:") => DeathCause::Drained,
            None if message.starts_with("Taint manager:") => DeathCause::Taint,
            None if message.starts_with("PodGC:") => DeathCause::NodeGone,
            None => DeathCause::of_reason(reason).unwrap_or_default(),
        };
        Self {
            cause,
            resource: action.and_then(|action| action.resource),
            reason: format!("{reason:.64}"),
            message: format!("{message:.1000}"),
            time,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kube::pod::tests::pod;

    #[test]
    fn the_pods_own_reason_comes_before_a_containers() {
        let reason = |status| Cause::of(&pod(json!({}), status)).reason;
        let exits = json!([
            {"state": {"terminated": {"exitCode": 0, "reason": "Completed"}}},
            {"state": {"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}}},
        ]);
        let disrupted = |status, message| {
            let (kind, reason) = ("DisruptionTarget", "TerminationByKubelet");
            json!({"conditions": [{"type": kind, "status": status, "reason": reason, "message": message}]})
        };
        assert_eq!(reason(json!({"reason": "Evicted", "containerStatuses": exits})), "Evicted");
        assert_eq!(reason(json!({"containerStatuses": exits})), "ContainerStatusUnknown");
        assert_eq!(reason(disrupted("True", "The node was low on resource: pids. ")), "Evicted");
        assert_eq!(reason(disrupted("True", "shutdown")), "TerminationByKubelet");
        assert_eq!(reason(disrupted("False", "")), "Unknown");
    }
}
