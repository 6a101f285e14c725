//! The last hour of a node's conditions and thresholds, for the rules that need a past.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use evictcast_signals::{Assessment, Condition, Phase, Signal, Status, ThresholdState};

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, Default)]
pub struct History {
    pub(super) now: Duration,
    statuses: BTreeMap<Condition, Status>,
    /// When in the last hour each condition went from False to True.
    pub(super) rises: BTreeMap<Condition, VecDeque<Duration>>,
    /// The thresholds that only their minimum reclaim keeps met, and since when.
    pub(super) held: Vec<(ThresholdState, Duration)>,
    /// For each condition, the signal that last raised it.
    pub(super) causes: BTreeMap<Condition, Signal>,
}

impl History {
    pub fn observe(&mut self, assessment: &Assessment) {
        let now = assessment.at;
        self.now = now;
        for state in &assessment.conditions {
            let was = self.statuses.insert(state.condition, state.status);
            let rises = self.rises.entry(state.condition).or_default();
            if was == Some(Status::False) && state.status == Status::True {
                rises.push_back(now);
            }
            rises.retain(|at| now.saturating_sub(*at) < HOUR);
        }
        let written = || {
            assessment
                .thresholds
                .iter()
                .filter(|state| state.threshold.copied_from().is_none())
        };
        let met = written()
            .filter(|state| state.phase.is_met() == Some(true))
            .map(|state| state.threshold.signal());
        self.causes
            .extend(met.map(|signal| (signal.condition(), signal)));
        let since = |state: &ThresholdState| {
            let before = self
                .held
                .iter()
                .find(|(old, _)| old.threshold == state.threshold);
            before.map_or(now, |(_, since)| *since)
        };
        let is_held = |state: &&ThresholdState| {
            state.phase == Phase::Armed
                && state.headroom >= Some(0)
                && state.recovery_level > state.level
        };
        self.held = written()
            .filter(is_held)
            .map(|state| (*state, since(state)))
            .collect();
    }
}
