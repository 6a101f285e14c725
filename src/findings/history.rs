//! Rules about a node's recent past, which only a running agent has.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use evictcast_signals::{Assessment, Condition, Key, Phase, Signal, Status, ThresholdState};

use super::Outcome;
use super::Severity::Warning;
use super::facts::Facts;
use super::fix::{Change, set};
use crate::text::{amount, span};

const HOUR: Duration = Duration::from_secs(3600);
const FLAPS: usize = 3;
const NEEDS_AGENT: &str = "it needs the history that a running agent keeps";

#[derive(Clone, Debug, Default)]
pub struct History {
    now: Duration,
    /// Each condition's status, and when in the last hour it went from False to True.
    rises: BTreeMap<Condition, (Status, VecDeque<Duration>)>,
    /// The thresholds that only their minimum reclaim keeps met, and since when.
    held: Vec<(ThresholdState, Duration)>,
    /// For each condition, the signal that last raised it.
    causes: BTreeMap<Condition, Signal>,
}

impl History {
    pub fn observe(&mut self, assessment: &Assessment) {
        let now = assessment.at;
        self.now = now;
        for state in &assessment.conditions {
            let (was, rises) =
                self.rises.entry(state.condition).or_insert((Status::Unknown, VecDeque::new()));
            if (std::mem::replace(was, state.status), state.status) == (Status::False, Status::True)
            {
                rises.push_back(now);
            }
            rises.retain(|at| now.saturating_sub(*at) < HOUR);
        }
        let own =
            || assessment.thresholds.iter().filter(|state| state.threshold.copied_from().is_none());
        let met = own()
            .filter(|state| state.phase.is_met() == Some(true))
            .map(|state| state.threshold.signal());
        self.causes.extend(met.map(|signal| (signal.condition(), signal)));
        let since = |state: &ThresholdState| {
            self.held
                .iter()
                .find(|(old, _)| old.threshold == state.threshold)
                .map_or(now, |(_, since)| *since)
        };
        let is_held = |state: &&ThresholdState| {
            state.phase == Phase::Armed
                && state.headroom >= Some(0)
                && state.recovery_level > state.level
        };
        self.held = own().filter(is_held).map(|state| (*state, since(state))).collect();
    }
}

pub fn pressure_flapping(facts: &Facts) -> Outcome {
    let history = facts.history.ok_or(NEEDS_AGENT)?;
    let flapping: Vec<_> =
        history.rises.iter().filter(|(_, (_, rises))| rises.len() >= FLAPS).collect();
    let Some((first, _)) = flapping.first() else { return Ok(None) };
    let causes = flapping
        .iter()
        .filter_map(|(condition, _)| Some((history.causes.get(condition)?.name(), "5%")));
    Warning
        .finding(format!("{first} comes and goes."))
        .evidence(flapping.iter().map(|(condition, (_, rises))| format!("{condition} became True {} times in the last hour", rises.len())))
        .evidence([facts.cite(Key::EvictionMinimumReclaim)])
        .consequence("Each time pods are evicted or turned away. A longer transition period only hides it.")
        .fix(set(facts, &[Change::entries(facts, Key::EvictionMinimumReclaim, causes)]) + " For a disk, reclaim more than the largest image, start image GC earlier, or grow it.")
}

pub fn reclaim_holds_pressure(facts: &Facts) -> Outcome {
    let history = facts.history.ok_or(NEEDS_AGENT)?;
    let period = facts.setting(Key::TransitionPeriod)?.duration().unwrap_or_default();
    let Some((state, since)) =
        history.held.iter().find(|(_, since)| history.now.saturating_sub(*since) > period)
    else {
        return Ok(None);
    };
    let signal = state.threshold.signal();
    let (show, available) =
        (|value| amount(signal.resource(), value), facts.observed(signal)?.available);
    let recovery = state.recovery_level.unwrap_or_default();
    let lower =
        set(facts, &[Change::entries(facts, Key::EvictionMinimumReclaim, [(signal.name(), "0")])]);
    Warning
        .finding(format!(
            "{signal} is above its threshold, but the minimum reclaim keeps {}.",
            signal.condition()
        ))
        .evidence([
            format!(
                "{} is available, and it has been above the threshold for {}",
                show(available),
                span(history.now - *since)
            ),
            facts.cite(Key::EvictionMinimumReclaim),
        ])
        .consequence(format!(
            "The kubelet goes on evicting and turning pods away until {} is available.",
            show(recovery)
        ))
        .fix(format!(
            "Free {} more, or lower the minimum reclaim.\n{lower}",
            show(recovery.saturating_sub(available))
        ))
}
