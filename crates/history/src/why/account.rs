//! Puts one death into words: what happened, whose fault it was, and what to change.

use evictcast_node::advice::size_for;
use evictcast_signals::Quantity;
use evictcast_signals::Resource;

use super::case::Case;
use super::shortage;
use super::wording::Account;
use super::wording::node_name;
use super::wording::resource_of;
use evictcast_formats::base::text::bytes;
use evictcast_formats::base::text::count;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::cause::OomScope;
use evictcast_formats::kube::message::MessageFigures;
use evictcast_formats::storage::death::Death;

const NOT_THE_NODE: &str = "The node was not at fault.";

fn headline(case: &Case) -> String {
    let (death, node) = (&case.death, node_name(&case.death));
    let who = match (&death.container, death.survived) {
        (Some(container), true) => format!("A process in container {container} of {}", death.pod()),
        (Some(container), false) => format!("Container {container} of {}", death.pod()),
        (None, _) => death.pod(),
    };
    let when = death.time.map_or("at an unknown time".to_owned(), |time| {
        time.strftime("at %R UTC on %F").to_string()
    });
    let short_of = match resource_of(death) {
        Some(Resource::Storage) => "disk space",
        Some(Resource::Pids) => "process IDs",
        Some(resource) => resource.name(),
        None => "disk space or inodes",
    };
    match (death.cause, case.exit_code) {
        (DeathCause::NodePressure, _) => {
            format!("{who} was evicted {when}, because {node} ran short of {short_of}.")
        }
        (DeathCause::StorageLimit, _) => {
            format!("{who} was evicted {when}, because it passed a storage limit of its own.")
        }
        (DeathCause::Rejected, _) => {
            format!("{who} never ran. The kubelet of {node} turned it away {when}.")
        }
        (DeathCause::OomLimit, _) => {
            format!("{who} was OOM-killed {when}, because it reached its own memory limit.")
        }
        (DeathCause::OomNode, _) => {
            format!("{who} was OOM-killed {when}, because {node} ran out of memory for its pods.")
        }
        (DeathCause::Oom, _) => format!("{who} was OOM-killed {when}."),
        (DeathCause::Preempted, _) => format!(
            "{who} was preempted {when}, to make room on {node} for a pod of higher priority."
        ),
        (DeathCause::Drained, _) => format!(
            "{who} was removed from {node} {when} through the Eviction API, as a drain does."
        ),
        (DeathCause::Taint, _) => format!(
            "{who} was deleted {when}, because {node} got a NoExecute taint that it does not tolerate."
        ),
        (DeathCause::NodeShutdown, _) => {
            format!("{who} was stopped {when}, because {node} shut down.")
        }
        (DeathCause::NodeGone, _) => format!("{who} was given up {when}, because {node} had gone."),
        (DeathCause::Other, _) if case.is_bare_eviction => {
            format!("{who} got the status Evicted {when}.")
        }
        (DeathCause::Other, Some(code)) => format!("{who} exited with code {code} {when}."),
        (DeathCause::Other, None) => format!("{who} ended {when}."),
    }
}

impl Account {
    pub fn of(case: &Case) -> Self {
        let mut account =
            Self { headline: headline(case), evidence: case.evidence.clone(), ..Self::default() };
        let death = &case.death;
        let mut say = |cause: &str, advice: &str| {
            account.cause.push(cause.to_owned());
            account.advice.extend((!advice.is_empty()).then(|| advice.to_owned()));
        };
        match death.cause {
            DeathCause::NodePressure => shortage::evicted(&mut account, case),
            DeathCause::StorageLimit => account.storage_limit(death),
            DeathCause::OomLimit | DeathCause::OomNode | DeathCause::Oom => account.oom(case),
            DeathCause::Rejected => account.rejection(death),
            DeathCause::Preempted => say(
                &format!(
                    "{} needed its place. This was no eviction by the kubelet for pressure.",
                    case.named_culprit.as_deref().unwrap_or("A pod of higher priority")
                ),
                "Add capacity, or give this pod a priority class as high as that pod's.",
            ),
            DeathCause::Drained => say(
                &format!(
                    "A drain, an autoscaler or a descheduler asked for it. This was no eviction by the kubelet. {NOT_THE_NODE}"
                ),
                "Give the workload a PodDisruptionBudget and a second replica, so that such moves cause no outage.",
            ),
            DeathCause::Taint => say(
                "That is usually a node that was NotReady or unreachable for five minutes. This was no eviction by the kubelet.",
                "Find out why the node was tainted, with `kubectl describe node`. A longer tolerationSeconds rides out short outages.",
            ),
            DeathCause::NodeShutdown => say(
                "The machine was powered off or reclaimed, as a spot instance is. This was no eviction for pressure.",
                "Run a second replica on another node, or keep the pod off spot instances.",
            ),
            DeathCause::NodeGone => say(
                "The Node was deleted or lost while the pod was on it. This was no eviction.",
                "Drain a node before you remove it, and run a second replica on another node.",
            ),
            DeathCause::Other if case.is_bare_eviction => {
                say(
                    "That status is shared by node pressure, the pod's own storage limits, and a rejection.",
                    "",
                );
                account.unknown.push("Which of the three it was. The pod's status or its Events would tell, or kubelet_evictions in Prometheus.".to_owned());
            }
            DeathCause::Other => account.other(case),
        }
        account.cause.extend(case.restarts().map(|restarts| {
            format!(
                "It has restarted {}. Kubernetes keeps only the last exit.",
                count(restarts as usize, "time")
            )
        }));
        account.unknown.extend(case.gaps.iter().cloned());
        account
    }

    fn rejection(&mut self, death: &Death) {
        let (cause, advice) = match death.resource.as_deref() {
Some(condition) if condition.ends_with("Pressure") => (
format!("The node had {condition} already, and admits few pods until that clears. This was no eviction, although its status says Evicted."),
format!("Deal with the node's pressure. The scheduler avoids such a node, unless a pod names it or tolerates its taint.{}", if condition == "MemoryPressure" { " A pod with a memory request is still admitted." } else { "" }),
),
Some(resource) => (format!("It did not fit the node, for want of {resource}. This was no eviction."), "Leave spec.nodeName to the scheduler, or lower the pod's requests.".to_owned()),
None => ("The kubelet would not admit it. This was no eviction.".to_owned(), "The message in the pod's status says what to mend. Its controller will have made another pod.".to_owned()),
};
        self.cause.push(cause);
        self.advice.push(advice);
    }

    fn storage_limit(&mut self, death: &Death) {
        let limit = death.limit.or(MessageFigures::parse(&death.message).level);
        let quoted = death
            .message
            .split('"')
            .nth(1)
            .filter(|_| death.message.starts_with("Usage of EmptyDir"));
        let setting = match quoted {
            Some(volume) => format!("the sizeLimit of its emptyDir {volume}"),
            None if death.message.is_empty() => {
                "its ephemeral-storage limit or its emptyDir's sizeLimit".to_owned()
            }
            None => "its ephemeral-storage limit".to_owned(),
        };
        let size = limit.map(|limit| format!(", which is {}", bytes(limit))).unwrap_or_default();
        self.cause.push(format!("It wrote more than {setting}{size}. {NOT_THE_NODE}"));
        let enough = limit
            .map(|limit| {
                format!(
                    " to {} or more",
                    Quantity::bytes(size_for(limit.max(death.usage.unwrap_or(0))))
                )
            })
            .unwrap_or_default();
        self.advice
            .push(format!("Write less, or raise {setting}{enough}. No request or priority helps."));
    }

    fn oom(&mut self, case: &Case) {
        let death = &case.death;
        let limit = death.limit.map(|limit| format!(" of {}", bytes(limit))).unwrap_or_default();
        let enough = death
            .limit
            .map(|limit| format!(" to {} or more", Quantity::bytes(size_for(limit))))
            .unwrap_or_default();
        match death.cause {
            DeathCause::OomLimit => {
                let whose = if death.oom == Some(OomScope::Pod) { "the pod's" } else { "its" };
                self.cause.push(format!("The kernel killed it at {whose} memory limit{limit}. This was no eviction. {NOT_THE_NODE}"));
                self.cause.extend(
                    death
                        .survived
                        .then(|| "The container lived on, so its status shows nothing.".to_owned()),
                );
                self.advice.push(format!(
                    "Use less, or raise {whose} memory limit{enough}. No request or priority helps."
                ));
            }
            DeathCause::OomNode => shortage::killed_by_node(self, case),
            _ => {
                self.cause.push(format!("The kernel killed it for lack of memory, at its own limit{limit} or on the node. This was no eviction."));
                self.unknown.push("Whose memory ran out, which OOMKilled does not say. --prometheus or the agent's --recording would tell.".to_owned());
                self.advice.push(format!(
                    "If its node had memory to spare, use less or raise the memory limit{enough}."
                ));
            }
        }
    }

    fn other(&mut self, case: &Case) {
        let logs = format!(
            "Read its last words with `kubectl logs -n {} {} --previous`.",
            case.death.namespace, case.death.name
        );
        match case.exit_code {
            Some(137) => {
                self.cause.push(
                    "It got SIGKILL, as after a failed liveness probe. This was no eviction."
                        .to_owned(),
                );
                self.unknown.push("Whether the OOM killer sent it, which the runtime does not always report. The agent's --recording would tell.".to_owned());
                self.advice.push(logs);
            }
            Some(code @ (143 | 255)) => {
                let how = if code == 143 {
                    "It got SIGTERM, as after a failed probe or when its node shuts down"
                } else {
                    "Either its own process failed, or the runtime lost it, as when the node restarts"
                };
                self.cause.push(format!("{how}. This was no eviction."));
                self.advice.push(logs);
            }
            Some(_) => {
                self.cause.push(format!(
                    "Its own process ended. This was no eviction and no OOM kill. {NOT_THE_NODE}"
                ));
                self.advice.push(logs);
            }
            None => {
                self.cause
                    .push("Nothing that was read shows an eviction or an OOM kill.".to_owned());
                self.unknown.push("Who ended it. A drain and a plain deletion leave no Event of their own. The API server's audit log would tell.".to_owned());
            }
        }
    }
}
