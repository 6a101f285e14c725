//! The reason by which `cleanup` groups and selects finished pods. It is mostly the word that
//! `kubectl get pods` shows.

use super::cause::{DeathCause, Ending, disruption_target};
use super::pod::Pod;
use super::shortage::Shortage;

const EVICTED: &str = "Evicted";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FinishReason {
    /// The most telling of the reasons that Kubernetes left, such as `Evicted` or `OOMKilled`.
    pub reason: String,
    /// Set if the kubelet evicted the pod or turned it away.
    pub cause: Option<DeathCause>,
    pub resource: Option<Shortage>,
}

impl FinishReason {
    pub fn of(pod: &Pod) -> Self {
        let ending = Ending::of(pod)
            .filter(|ending| ending.cause.is_eviction() || ending.cause == DeathCause::Rejected);
        let cause = ending.as_ref().map(|ending| ending.cause);

        let mut exits = pod
            .containers()
            .filter_map(|status| status.state.terminated.as_ref());
        let reason = if !pod.status.reason.is_empty() {
            &pod.status.reason
        } else if cause.is_some_and(DeathCause::is_eviction) {
            EVICTED
        } else if let Some(target) = disruption_target(pod)
            && !target.reason.is_empty()
        {
            &target.reason
        } else if let Some(exit) = exits.find(|exit| exit.exit_code != 0) {
            if exit.reason.is_empty() {
                "Error"
            } else {
                &exit.reason
            }
        } else {
            "Unknown"
        };
        Self {
            reason: format!("{reason:.64}"),
            cause,
            resource: ending.and_then(|ending| ending.resource),
        }
    }

    pub fn is_evicted(&self) -> bool {
        self.reason == EVICTED
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kube::pod::tests::pod;

    #[test]
    fn the_pods_own_reason_comes_before_a_containers() {
        let reason = |status| FinishReason::of(&pod(json!({}), status)).reason;
        let exits = json!([
            {"state": {"terminated": {"exitCode": 0, "reason": "Completed"}}},
            {"state": {"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}}},
        ]);
        let disrupted = |status, message| {
            let kind = "DisruptionTarget";
            let reason = "TerminationByKubelet";
            json!({
                "conditions": [
                    {"type": kind, "status": status, "reason": reason, "message": message},
                ],
            })
        };
        assert_eq!(
            reason(json!({"reason": "Evicted", "containerStatuses": exits})),
            "Evicted"
        );
        assert_eq!(
            reason(json!({"containerStatuses": exits})),
            "ContainerStatusUnknown"
        );
        assert_eq!(
            reason(disrupted("True", "The node was low on resource: pids. ")),
            "Evicted"
        );
        assert_eq!(
            reason(disrupted("True", "shutdown")),
            "TerminationByKubelet"
        );
        assert_eq!(reason(disrupted("False", "")), "Unknown");
    }
}
