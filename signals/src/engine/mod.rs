//! The eviction manager's loop, after `synchronize` in `pkg/kubelet/eviction` of 1.36.

pub mod action;
pub mod assessment;

use std::time::Duration;

use crate::forecast::forecaster::Forecaster;
use crate::forecast::situation::Situation;
use crate::garbage::Collector;
use crate::policy::Policy;
use crate::policy::key::Key;
use crate::sample::{Reading, Sample};
use crate::signal::{Condition, Layout};
use crate::threshold::Threshold;
use crate::version::{Fact, Version};
use action::Action;
use assessment::{Assessment, ConditionState, Phase, Status, ThresholdState};

/// The kubelet's `evictionMonitoringPeriod`.
pub const PASS_PERIOD: Duration = Duration::from_secs(10);

/// The state of one kubelet's eviction manager. [Restart](Self::restart) it with the kubelet.
///
/// Time is a [`Duration`] since any origin that the caller likes. It must not go backwards.
#[derive(Clone, Debug)]
pub struct Engine {
    version: Version,
    layout: Option<Layout>,
    transition_period: Duration,
    doubt: Option<String>,
    thresholds: Vec<Watched>,
    conditions: Vec<Tracked>,
    next_pass: Option<Duration>,
    collector: Collector,
    forecaster: Forecaster,
}

#[derive(Clone, Debug)]
struct Watched {
    threshold: Threshold,
    met_since: Option<Duration>,
    armed: bool,
    unreadable: bool,
}

#[derive(Clone, Debug)]
struct Tracked {
    condition: Condition,
    last_met: Option<Duration>,
    status: Status,
    since: Option<Duration>,
    doubt: Option<String>,
}

impl Engine {
    /// A kubelet that has just started. `layout` is `None` while its filesystems are unknown.
    pub fn new(policy: &Policy, layout: Option<Layout>) -> Self {
        let watch =
            |threshold| Watched { threshold, met_since: None, armed: false, unreadable: false };
        let track = |&condition| Tracked {
            condition,
            last_met: None,
            status: Status::False,
            since: None,
            doubt: None,
        };
        Self {
            // A negative period keeps a condition False, exactly as zero does.
            transition_period: policy.setting(Key::TransitionPeriod).duration().unwrap_or_default(),
            doubt: policy.doubt().map(|doubt| format!("the thresholds are unknown: {doubt}")),
            thresholds: policy.thresholds(layout).into_iter().map(watch).collect(),
            conditions: Condition::ALL.iter().map(track).collect(),
            next_pass: None,
            collector: Collector::new(policy),
            forecaster: Forecaster::default(),
            version: policy.version(),
            layout,
        }
    }

    /// The kubelet has restarted, so its timers begin again. The forecast keeps what it has seen.
    pub fn restart(&mut self, policy: &Policy, layout: Option<Layout>) {
        let forecaster = std::mem::take(&mut self.forecaster);
        *self = Self { forecaster, ..Self::new(policy, layout) };
    }

    /// Takes one sample of a series. The first of every ten seconds is a pass.
    pub fn observe(&mut self, now: Duration, sample: &Sample) -> Assessment {
        let due = *self.next_pass.get_or_insert(now);
        let Some(late) = now.checked_sub(due) else { return self.between_passes(now, sample) };
        let into_period = Duration::from_nanos_u128(late.as_nanos() % PASS_PERIOD.as_nanos());
        self.next_pass = Some((now - into_period).saturating_add(PASS_PERIOD));
        self.pass(now, sample)
    }

    /// Runs a pass now, for a caller that keeps the kubelet's cadence itself.
    pub fn pass(&mut self, now: Duration, sample: &Sample) -> Assessment {
        for watched in &mut self.thresholds {
            watched.advance(now, sample.get(watched.threshold.signal));
        }
        for tracked in &mut self.conditions {
            let condition = tracked.condition;
            let own =
                || self.thresholds.iter().filter(|w| w.threshold.signal.condition() == condition);
            // A soft threshold raises its condition at once. Only eviction waits for the grace.
            if own().any(|watched| watched.met_since.is_some()) {
                tracked.last_met = Some(now);
            }
            let holds =
                tracked.last_met.is_some_and(|at| now.saturating_sub(at) < self.transition_period);
            let unreadable = own().find(|watched| watched.unreadable).map(|watched| {
                let signal = watched.threshold.signal;
                format!("{signal} is unknown: {}", sample.get(signal).reason().unwrap_or_default())
            });
            tracked.doubt = unreadable.or_else(|| self.doubt.clone()).filter(|_| !holds);
            let status = match tracked.doubt {
                Some(_) => Status::Unknown,
                None if holds => Status::True,
                None => Status::False,
            };
            if status != tracked.status || tracked.since.is_none() {
                (tracked.status, tracked.since) = (status, Some(now));
            }
        }
        let mut assessment = self.assess(now, sample, true);
        let situation = self.situation(sample, &mut assessment);
        assessment.outlooks = self.forecaster.pass(situation);
        assessment
    }

    /// Assesses a sample that is no pass, and so changes nothing.
    pub fn between_passes(&self, now: Duration, sample: &Sample) -> Assessment {
        let mut assessment = self.assess(now, sample, false);
        let situation = self.situation(sample, &mut assessment);
        assessment.outlooks = self.forecaster.between_passes(situation);
        assessment
    }

    /// Whether a pod must still go, given a sample taken after node-level reclaim.
    ///
    /// Any threshold on any signal counts, grace period or not. This changes no state.
    pub fn is_met_after_reclaim(&self, sample: &Sample) -> bool {
        let heeds_minimum = self.version.has(Fact::ReclaimCheckHeedsMinimum);
        let level = if heeds_minimum { Threshold::recovery_level } else { Threshold::level };
        self.thresholds.iter().any(|Watched { threshold, .. }| {
            let seen = sample.get(threshold.signal).observation();
            seen.is_some_and(|seen| seen.available < level(threshold, seen.capacity))
        })
    }

    fn situation<'a>(&self, sample: &'a Sample, assessment: &'a mut Assessment) -> Situation<'a> {
        Situation {
            now: assessment.at,
            sample,
            thresholds: &mut assessment.thresholds,
            layout: self.layout,
            collection: self.collector.image_level(),
            is_in_doubt: self.doubt.is_some(),
        }
    }

    fn assess(&self, now: Duration, sample: &Sample, is_pass: bool) -> Assessment {
        let conditions = self.conditions.iter().map(|tracked| ConditionState {
            condition: tracked.condition,
            status: tracked.status,
            last_transition: tracked.since.unwrap_or(now),
            clears_in: (tracked.last_met.filter(|_| tracked.status == Status::True))
                .map(|at| self.transition_period.saturating_sub(now.saturating_sub(at))),
            doubt: tracked.doubt.clone(),
        });
        let armed =
            self.thresholds.iter().filter(|watched| watched.armed).map(|watched| watched.threshold);
        Assessment {
            at: now,
            action: Action::choose(armed, self.layout.unwrap_or(Layout::Single), self.version),
            is_pass,
            thresholds: self.thresholds.iter().map(|watched| watched.state(now, sample)).collect(),
            conditions: conditions.collect(),
            outlooks: Vec::new(),
        }
    }
}

impl Watched {
    fn advance(&mut self, now: Duration, reading: &Reading) {
        // The minimum reclaim extends only a threshold that was already past its grace period.
        let met = reading.observation().is_some_and(|seen| {
            let level = if self.armed { Threshold::recovery_level } else { Threshold::level };
            seen.available < level(&self.threshold, seen.capacity)
        });
        self.met_since = met.then(|| self.met_since.unwrap_or(now));
        self.armed = self.grace_left(now).is_some_and(|left| left.is_zero());
        self.unreadable = matches!(reading, Reading::Unreadable(_));
    }

    fn grace_left(&self, now: Duration) -> Option<Duration> {
        Some(self.threshold.grace_period.saturating_sub(now.saturating_sub(self.met_since?)))
    }

    fn state(&self, now: Duration, sample: &Sample) -> ThresholdState {
        let threshold = self.threshold;
        let seen = sample.get(threshold.signal).observation();
        let level = match seen {
            Some(seen) => Some(threshold.level(seen.capacity)),
            None => threshold.percent().is_none().then(|| threshold.level(0)),
        };
        ThresholdState {
            threshold,
            level,
            recovery_level: seen.map(|seen| threshold.recovery_level(seen.capacity)),
            headroom: seen.zip(level).map(|(seen, level)| seen.available.saturating_sub(level)),
            phase: match self.grace_left(now) {
                _ if self.unreadable => Phase::Unknown,
                _ if self.armed => Phase::Armed,
                Some(left) => Phase::Grace(left),
                None => Phase::Clear,
            },
            crossing: None,
        }
    }
}
