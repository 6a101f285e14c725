//! What ended a pod. Every command that needs to know asks here.

use jiff::Timestamp;

use super::message::{ActionKind, KubeletAction};
use super::pod::{ContainerStatus, Pod, PodCondition};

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

/// Kubernetes' message on why the pod was stopped or rejected. A plain deletion leaves none.
pub fn disruption_message(pod: &Pod) -> Option<&String> {
    let has_reason = pod.is_failed() && !pod.status.reason.is_empty();
    has_reason.then_some(&pod.status.message).or_else(|| Some(&disruption_target(pod)?.message))
}

/// When the last instance of the container that the OOM killer ended had started.
pub fn last_oom_kill(container: &ContainerStatus) -> Option<Timestamp> {
    container.exits().find(|exit| exit.reason == "OOMKilled")?.started_at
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
