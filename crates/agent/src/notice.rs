//! What an Event says, and to whom.

use evictcast_formats::base::text::bytes;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::cause_of_death::{self, CauseOfDeath};
use evictcast_formats::kube::new_event::NewEvent;
use evictcast_formats::storage::death::Death;
use evictcast_formats::terms::roughly;
use evictcast_node::deaths::culprit::culprit;
use evictcast_node::pods::limits::OwnLimit;

use crate::pods::leading_pods::PodRef;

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

    pub(crate) fn to_event<'a>(&'a self, node: &'a str) -> NewEvent<'a> {
        NewEvent {
            node,
            pod: self.pod.as_ref().map(|pod| (&pod.id, pod.uid.as_str())),
            reason: self.reason,
            message: &self.message,
            is_warning: self.is_warning,
        }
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
