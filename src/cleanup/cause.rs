//! Why a pod ended, read from its reason and from the kubelet's message.

use super::pod::Pod;
use crate::pods::message::{Action, action};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cause {
    pub reason: String,
    /// What the kubelet did, and the resource or the condition that its message names.
    pub action: Option<(Action, Option<String>)>,
}

impl Cause {
    pub fn of(pod: &Pod) -> Self {
        let (status, disruption) = (&pod.status, pod.disruption());
        let action = action(&status.message).or_else(|| action(&disruption?.message));
        let was_evicted = matches!(action, Some((Action::NodePressure | Action::StorageLimit, _)));
        let exit = pod.exits().find(|exit| exit.exit_code != 0);
        let reasons = [
            Some(status.reason.as_str()),
            was_evicted.then_some("Evicted"),
            disruption.map(|condition| condition.reason.as_str()),
            exit.map(|exit| if exit.reason.is_empty() { "Error" } else { &exit.reason }),
        ];
        let reason = reasons.into_iter().flatten().find(|reason| !reason.is_empty());
        Self { reason: format!("{:.64}", reason.unwrap_or("Unknown")), action }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cleanup::pod::tests::pod;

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
