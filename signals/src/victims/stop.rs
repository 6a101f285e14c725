//! How long a pod gets to stop, after `calculateEffectiveGracePeriod` and `killContainer`.

use std::time::Duration;

use super::PodRules;
use crate::pod::Pod;
use crate::version::Fact;

const SECOND: Duration = Duration::from_secs(1);
/// The least time between SIGTERM and SIGKILL, where it applies.
const MINIMUM_NOTICE: Duration = Duration::from_secs(2);

/// Why a pod is being stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopCause {
    /// A hard threshold, or one of its own storage limits.
    HardEviction,
    /// A soft threshold.
    SoftEviction,
    /// A deletion or a failed liveness probe.
    Ordinary,
}

/// The times, from the start of a stop, at which its steps come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StopPlan {
    /// When the preStop hook ends or is cut off, and SIGTERM is sent.
    pub sigterm: Duration,
    /// When SIGKILL is sent.
    pub sigkill: Duration,
    /// When an eviction pass stops waiting for the kill, after `killPodNow`.
    pub patience: Duration,
}

impl PodRules {
    /// The steps of stopping a pod whose preStop hook would take `pre_stop`.
    pub fn stop_plan(&self, pod: &Pod, cause: StopCause, pre_stop: Duration) -> StopPlan {
        let has = |fact| self.version.has(fact);
        let pod_grace = pod.grace_period;
        let asked = match cause {
            StopCause::Ordinary => pod_grace,
            StopCause::HardEviction if has(Fact::HardEvictionsAskOneSecond) => SECOND,
            StopCause::HardEviction => Duration::ZERO,
            StopCause::SoftEviction if has(Fact::SoftGraceCappedByPod) => {
                self.soft_grace.min(pod_grace)
            }
            StopCause::SoftEviction => self.soft_grace,
        };
        let grace = match asked {
            Duration::ZERO if has(Fact::ZeroGraceMeansPodsOwn) => pod_grace,
            asked => asked,
        };
        let grace = if has(Fact::GraceIsAtLeastOneSecond) {
            grace.max(SECOND)
        } else {
            grace
        };

        let (sigterm, notice) =
            if cause == StopCause::Ordinary || has(Fact::EvictionGraceBoundsPreStop) {
                (
                    pre_stop.min(grace),
                    grace.saturating_sub(pre_stop).max(MINIMUM_NOTICE),
                )
            } else {
                (pre_stop.min(pod_grace), grace)
            };
        let patience = asked.saturating_add(asked / 2).max(10 * SECOND);
        StopPlan {
            sigterm,
            sigkill: sigterm.saturating_add(notice),
            patience,
        }
    }
}
