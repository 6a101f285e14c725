//! What an Event says, and to whom.

use evictcast_formats::base::text::bytes;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::cause_of_death::{self, CauseOfDeath};
use evictcast_formats::storage::death::Death;
use evictcast_formats::terms::roughly;
use evictcast_node::deaths::culprit::culprit;
use evictcast_node::pods::limits::OwnLimit;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::pods::leading_pods::PodRef;

/// The API server refuses a longer message.
const LONGEST_MESSAGE: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Notice {
    /// `None` for the Node.
    pub pod: Option<PodRef>,
    pub reason: &'static str,
    /// What tells it from other notices with this reason, such as the signal.
    pub topic: String,
    pub message: String,
    pub is_warning: bool,
    /// Whether it is of a page, and so of use only if it comes soon.
    pub is_urgent: bool,
}

impl Notice {
    pub(crate) fn warning(
        pod: Option<&PodRef>,
        reason: &'static str,
        topic: &str,
        message: String,
    ) -> Self {
        Self {
            pod: pod.cloned(),
            reason,
            topic: topic.to_owned(),
            message,
            is_warning: true,
            is_urgent: false,
        }
    }

    pub(crate) fn of_limit(limit: &OwnLimit) -> Self {
        let noun = limit.kind.noun();
        let holder = limit.kind.holder(limit.part);
        let size = bytes(limit.limit);
        let outlook = match limit.time_left {
            Some(left) => format!(
                "meets its {noun} limit of {size} ({holder}) in about {}",
                roughly(left.get())
            ),
            None if limit.last_kill.is_some_and(|kill| kill.is_recent) => {
                format!(
                    "was lately OOM-killed, and may meet its {noun} limit of {size} ({holder}) \
                     again"
                )
            }
            None => format!("meets its {noun} limit of {size} ({holder}) soon"),
        };
        let fate = if limit.throttled_at.is_some() {
            "The kernel throttles it before that"
        } else if limit.kind.is_memory() {
            "The kernel then kills a process"
        } else {
            "The kubelet then evicts the pod"
        };
        let message = format!("This pod {outlook}. {fate}. The node is not at fault.");
        Self::warning(
            Some(&limit.pod.into()),
            "LimitImminent",
            &format!("{noun} {holder}"),
            message,
        )
    }

    /// Rejections come in storms, and have the kubelet's own Event. Other ends say all that we
    /// know.
    pub(crate) fn of_death(death: &Death) -> Option<Self> {
        if matches!(death.cause, DeathCause::Rejected | DeathCause::Other) {
            return None;
        }
        let told = CauseOfDeath {
            cause: death.cause,
            signal: death.signal,
            resource: death.resource.clone(),
            container: death.container.clone(),
            survived: death.survived,
            // At a pod's own limit nothing of the node's has fallen.
            culprit: if death.cause.is_own_limit() {
                None
            } else {
                culprit(death)
            },
        };
        let pod = PodRef {
            id: death.pod.clone(),
            uid: death.uid.clone(),
        };
        Some(Self::warning(
            Some(&pod),
            cause_of_death::REASON,
            &format!("{} {}", death.cause, told.victim()),
            format!("{told} For more: kubectl evictcast why {pod}"),
        ))
    }

    /// The kubelet puts its Node's Events in this namespace too.
    pub(crate) fn namespace(&self) -> &str {
        self.pod.as_ref().map_or("default", |pod| &pod.id.namespace)
    }

    /// Its name comes from its time, so one that is sent twice is stored once.
    pub(crate) fn to_event(&self, node: &str, at: Timestamp, number: u64) -> Value {
        // `kubectl describe node` finds Events that give the Node's name as its UID, as the
        // kubelet's do.
        let (kind, name, uid) = self
            .pod
            .as_ref()
            .map_or(("Node", node, node), |pod| ("Pod", &pod.id.name, &pod.uid));
        let stem = name[..name.floor_char_boundary(200)].trim_end_matches(['.', '-']);
        let time = format!("{at:.0}");
        json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {
                "name": format!("{stem}.{:x}{number:x}", at.as_nanosecond()),
                "namespace": self.namespace(),
            },
            "involvedObject": {
                "apiVersion": "v1",
                "kind": kind,
                "namespace": self.pod.as_ref().map(|pod| &pod.id.namespace),
                "name": name,
                "uid": uid,
            },
            "type": if self.is_warning {"Warning"} else {"Normal"},
            "reason": self.reason,
            "message": &self.message[..self.message.floor_char_boundary(LONGEST_MESSAGE)],
            "source": {"component": cause_of_death::COMPONENT, "host": node},
            "firstTimestamp": time,
            "lastTimestamp": time,
            "count": 1,
        })
    }
}

#[cfg(test)]
mod tests {
    use evictcast_formats::kube::identity::PodId;

    use super::*;

    #[test]
    fn a_death_at_a_pods_own_limit_blames_no_fall() {
        let death = Death::new(PodId::new("shop", "cart"), DeathCause::OomLimit, None);
        assert_eq!(
            Notice::of_death(&death).unwrap().message,
            "The kernel killed a process at this pod's own memory limit. The node was not at \
             fault. For more: kubectl evictcast why shop/cart"
        );
    }
}
