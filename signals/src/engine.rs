//! Runs the kubelet's eviction manager, and adds our forecast to what it finds.

use std::time::Duration;

use crate::assessment::Assessment;
use crate::forecast::forecaster::{Forecaster, Prediction};
use crate::forecast::situation::NodeFacts;
use crate::manager::EvictionManager;
use crate::policy::Policy;
use crate::sample::Sample;
use crate::signal::{Layout, Signal};

/// The kubelet's `evictionMonitoringPeriod`.
pub const PASS_PERIOD: Duration = Duration::from_secs(10);

/// One kubelet's eviction manager, and a forecast. [Restart](Self::restart) it with the kubelet.
///
/// Time is a [`Duration`] since any origin that the caller likes. It must not go backwards.
#[derive(Clone, Debug)]
pub struct Engine {
    manager: EvictionManager,
    next_pass: Option<Duration>,
    facts: NodeFacts,
    forecaster: Forecaster,
}

impl Engine {
    /// A kubelet that has just started. `layout` is `None` while its filesystems are unknown.
    pub fn new(policy: &Policy, layout: Option<Layout>) -> Self {
        let manager = EvictionManager::new(policy, layout);
        let facts = NodeFacts::new(policy, layout);
        Self {
            manager,
            next_pass: None,
            facts,
            forecaster: Forecaster::default(),
        }
    }

    /// The kubelet has restarted, so its timers begin again. The forecast keeps what it has seen.
    pub fn restart(&mut self, policy: &Policy, layout: Option<Layout>) {
        let forecaster = std::mem::take(&mut self.forecaster);
        *self = Self {
            forecaster,
            ..Self::new(policy, layout)
        };
    }

    /// Takes over what an earlier engine's forecast has seen, in place of this one's own. `later`
    /// is how long after the origin of that engine's time the origin of this one's lies.
    pub fn inherit(&mut self, earlier: Self, later: Duration) {
        self.forecaster = earlier.forecaster.shifted(later);
    }

    /// The real kubelet evicted for this signal at that time, which outranks what the samples
    /// showed. The condition and the page follow at the next sample, which is a pass, as in the
    /// kubelet.
    pub fn evicted(&mut self, at: Duration, signal: Signal) {
        self.manager.note_met(at, signal.condition());
        self.forecaster.evicted(signal);
        self.next_pass = None;
    }

    /// Takes one sample of a series. The first of every ten seconds is a pass.
    pub fn observe(&mut self, now: Duration, sample: &Sample) -> Assessment {
        let due = *self.next_pass.get_or_insert(now);
        let Some(late) = now.checked_sub(due) else {
            return self.between_passes(now, sample);
        };
        let into_period = Duration::from_nanos_u128(late.as_nanos() % PASS_PERIOD.as_nanos());
        self.next_pass = Some((now - into_period).saturating_add(PASS_PERIOD));
        self.pass(now, sample)
    }

    /// Runs a pass now, for a caller that keeps the kubelet's cadence itself.
    pub fn pass(&mut self, now: Duration, sample: &Sample) -> Assessment {
        self.manager.pass(now, sample);
        let assessment = self.manager.assess(now, sample, true);
        let prediction = self
            .forecaster
            .pass(self.facts.situation(sample, &assessment));
        with_prediction(assessment, prediction)
    }

    /// Assesses a sample that was taken between two passes. This changes no state.
    pub fn between_passes(&self, now: Duration, sample: &Sample) -> Assessment {
        let assessment = self.manager.assess(now, sample, false);
        let prediction = self
            .forecaster
            .between_passes(self.facts.situation(sample, &assessment));
        with_prediction(assessment, prediction)
    }

    /// Whether a pod must still be evicted, given a sample taken after node-level reclaim.
    ///
    /// Any threshold on any signal counts, even within its grace period. This changes no state.
    pub fn is_met_after_reclaim(&self, sample: &Sample) -> bool {
        self.manager.is_met_after_reclaim(sample)
    }
}

fn with_prediction(mut assessment: Assessment, prediction: Prediction) -> Assessment {
    for (state, crossing) in assessment.thresholds.iter_mut().zip(prediction.crossings) {
        state.crossing = crossing;
    }
    Assessment {
        outlooks: prediction.outlooks,
        ..assessment
    }
}
