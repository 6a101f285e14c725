//! The kubelet's eviction manager, after `synchronize` in `pkg/kubelet/eviction` of 1.36.
//!
//! Everything here can be checked against the kubelet's source. It knows nothing of the forecast.

pub(crate) mod action;

use std::time::Duration;

use action::Action;

use crate::assessment::{Assessment, ConditionState, Phase, Status, ThresholdState};
use crate::policy::Policy;
use crate::policy::key::Key;
use crate::sample::{Reading, Sample};
use crate::signal::{Condition, Layout};
use crate::threshold::Threshold;
use crate::version::{Fact, Version};

#[derive(Clone, Debug)]
pub(crate) struct EvictionManager {
    version: Version,
    layout: Option<Layout>,
    transition_period: Duration,
    doubt: Option<String>,
    thresholds: Vec<ThresholdTimer>,
    conditions: Vec<ConditionTimer>,
}

#[derive(Clone, Debug)]
struct ThresholdTimer {
    threshold: Threshold,
    met_since: Option<Duration>,
    armed: bool,
    unreadable: bool,
}

#[derive(Clone, Debug)]
struct ConditionTimer {
    condition: Condition,
    last_met: Option<Duration>,
    status: Status,
    doubt: Option<String>,
}

impl EvictionManager {
    pub(crate) fn new(policy: &Policy, layout: Option<Layout>) -> Self {
        let start_timer = |threshold| ThresholdTimer {
            threshold,
            met_since: None,
            armed: false,
            unreadable: false,
        };
        let start_condition = |&condition| ConditionTimer {
            condition,
            last_met: None,
            status: Status::False,
            doubt: None,
        };
        Self {
            // A negative period keeps a condition False, exactly as zero does.
            transition_period: policy
                .setting(Key::TransitionPeriod)
                .duration()
                .unwrap_or_default(),
            doubt: policy
                .doubt()
                .map(|doubt| format!("the thresholds are unknown: {doubt}")),
            thresholds: policy
                .thresholds(layout)
                .into_iter()
                .map(start_timer)
                .collect(),
            conditions: Condition::ALL.iter().map(start_condition).collect(),
            version: policy.version(),
            layout,
        }
    }

    /// The real kubelet met a threshold of this condition at that time.
    pub(crate) fn note_met(&mut self, at: Duration, condition: Condition) {
        let last_met = &mut self.conditions[condition as usize].last_met;
        *last_met = Some(at).max(*last_met);
    }

    /// Moves the thresholds and the conditions. Nothing else changes them.
    pub(crate) fn pass(&mut self, now: Duration, sample: &Sample) {
        for timer in &mut self.thresholds {
            timer.advance(now, sample.get(timer.threshold.signal));
        }
        for state in &mut self.conditions {
            let condition = state.condition;
            let timers = || {
                self.thresholds
                    .iter()
                    .filter(|timer| timer.threshold.signal.condition() == condition)
            };
            // A soft threshold raises its condition at once. Only eviction waits for the grace.
            if timers().any(|timer| timer.met_since.is_some()) {
                state.last_met = Some(now);
            }
            let holds = state
                .last_met
                .is_some_and(|at| now.saturating_sub(at) < self.transition_period);
            let unreadable = timers().find(|timer| timer.unreadable).map(|timer| {
                let signal = timer.threshold.signal;
                format!(
                    "{signal} is unknown: {}",
                    sample.get(signal).reason().unwrap_or_default()
                )
            });
            state.doubt = if holds {
                None
            } else {
                unreadable.or_else(|| self.doubt.clone())
            };
            let status = match state.doubt {
                Some(_) => Status::Unknown,
                None if holds => Status::True,
                None => Status::False,
            };
            state.status = status;
        }
    }

    pub(crate) fn is_met_after_reclaim(&self, sample: &Sample) -> bool {
        let heeds_minimum = self.version.has(Fact::ReclaimCheckHeedsMinimum);
        let level = if heeds_minimum {
            Threshold::recovery_level
        } else {
            Threshold::level
        };
        self.thresholds
            .iter()
            .any(|ThresholdTimer { threshold, .. }| {
                let seen = sample.observation(threshold.signal);
                seen.is_some_and(|seen| seen.available < level(threshold, seen.capacity))
            })
    }

    pub(crate) fn assess(&self, now: Duration, sample: &Sample, is_pass: bool) -> Assessment {
        let conditions = self.conditions.iter().map(|state| ConditionState {
            condition: state.condition,
            status: state.status,

            clears_in: (if state.status == Status::True {
                state.last_met
            } else {
                None
            })
            .map(|at| {
                self.transition_period
                    .saturating_sub(now.saturating_sub(at))
            }),
            doubt: state.doubt.clone(),
        });
        let armed = self
            .thresholds
            .iter()
            .filter(|timer| timer.armed)
            .map(|timer| timer.threshold);
        Assessment {
            at: now,
            action: Action::choose(armed, self.layout.unwrap_or(Layout::Single), self.version),
            is_pass,
            thresholds: self
                .thresholds
                .iter()
                .map(|timer| timer.state(now, sample))
                .collect(),
            conditions: conditions.collect(),
            outlooks: Vec::new(),
        }
    }
}

impl ThresholdTimer {
    fn advance(&mut self, now: Duration, reading: &Reading) {
        // The minimum reclaim extends only a threshold that was already past its grace period.
        let met = reading.observation().is_some_and(|seen| {
            let level = if self.armed {
                Threshold::recovery_level
            } else {
                Threshold::level
            };
            seen.available < level(&self.threshold, seen.capacity)
        });
        self.met_since = met.then(|| self.met_since.unwrap_or(now));
        self.armed = self.grace_left(now).is_some_and(|left| left.is_zero());
        self.unreadable = matches!(reading, Reading::Unreadable(_));
    }

    fn grace_left(&self, now: Duration) -> Option<Duration> {
        Some(
            self.threshold
                .grace_period
                .saturating_sub(now.saturating_sub(self.met_since?)),
        )
    }

    fn state(&self, now: Duration, sample: &Sample) -> ThresholdState {
        let threshold = self.threshold;
        let seen = sample.observation(threshold.signal);
        let level = match seen {
            Some(seen) => Some(threshold.level(seen.capacity)),
            None => threshold.percent().is_none().then(|| threshold.level(0)),
        };
        ThresholdState {
            threshold,
            level,
            recovery_level: seen.map(|seen| threshold.recovery_level(seen.capacity)),
            headroom: seen
                .zip(level)
                .map(|(seen, level)| seen.available.saturating_sub(level)),
            phase: if self.unreadable {
                Phase::Unknown
            } else if self.armed {
                Phase::Armed
            } else {
                match self.grace_left(now) {
                    Some(left) => Phase::Grace(left),
                    None => Phase::Clear,
                }
            },
            crossing: None,
        }
    }
}
