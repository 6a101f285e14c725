//! Turns a series of assessments into events, each transition once.

use std::collections::BTreeSet;
use std::fmt;
use std::mem::discriminant;

use evictcast_formats::base::text::{amount, span};
use evictcast_formats::terms::warning;
use evictcast_signals::{
    Assessment, ConditionState, Outlook, Phase, Reading, Sample, Signal, Status, ThresholdState,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Transition {
    /// A signal became unreadable for this reason, or with none, readable again.
    Signal(Signal, Option<String>),
    /// The page for a signal went up, while it had this much available.
    Warning(Outlook, Option<i64>),
    /// It came down.
    AllClear(Signal),
    Threshold(ThresholdState),
    Condition(ConditionState),
}

/// At the start every signal is readable, no threshold is met and every condition is False.
#[derive(Clone, Debug, Default)]
pub struct Timeline {
    unreadable: BTreeSet<Signal>,
    warned: BTreeSet<Signal>,
    met: Vec<ThresholdState>,
    statuses: Vec<Status>,
}

impl Timeline {
    pub fn observe(&mut self, sample: &Sample, assessment: &Assessment) -> Vec<Transition> {
        let mut transitions = Vec::new();
        for &signal in Signal::ALL {
            match sample.get(signal) {
                Reading::Unreadable(why) if self.unreadable.insert(signal) => {
                    transitions.push(Transition::Signal(signal, Some(why.to_string())));
                }
                Reading::Unreadable(_) => {}
                _ => {
                    if self.unreadable.remove(&signal) {
                        transitions.push(Transition::Signal(signal, None));
                    }
                }
            }
        }

        let pages = || assessment.paging();
        // A page also lapses when its signal stays unreadable, but that must not read as an
        // all-clear.
        let over = self.warned.extract_if(.., |signal| {
            pages().all(|outlook| outlook.signal != *signal)
        });
        transitions.extend(
            over.filter(|signal| !self.unreadable.contains(signal))
                .map(Transition::AllClear),
        );
        let new = pages().filter(|outlook| self.warned.insert(outlook.signal));
        let available = |signal| sample.observation(signal).map(|seen| seen.available);
        transitions
            .extend(new.map(|outlook| Transition::Warning(*outlook, available(outlook.signal))));

        // A containerfs copy changes with its original, so reporting it would repeat each event.
        let is_echo = |state: &&ThresholdState| {
            let original = state
                .threshold
                .copied_from()
                .filter(|signal| signal.filesystem().is_some());
            original.is_some_and(|original| {
                sample.get(original) == sample.get(state.threshold.signal())
            })
        };
        let before = std::mem::take(&mut self.met);
        for state in assessment.thresholds.iter().filter(|state| !is_echo(state)) {
            let old = before.iter().find(|old| old.threshold == state.threshold);
            let was = old.map_or(Phase::Clear, |old| old.phase);
            if state.phase != Phase::Unknown && discriminant(&was) != discriminant(&state.phase) {
                transitions.push(Transition::Threshold(*state));
            }
            if state.phase.is_met() == Some(true) {
                self.met.push(*state);
            }
        }

        self.statuses
            .resize(assessment.conditions.len(), Status::False);
        for (was, state) in self.statuses.iter_mut().zip(&assessment.conditions) {
            if std::mem::replace(was, state.status) != state.status {
                transitions.push(Transition::Condition(state.clone()));
            }
        }
        transitions
    }
}

impl Transition {
    pub fn is_recovery(&self) -> bool {
        match self {
            Self::Signal(_, reason) => reason.is_none(),
            Self::Warning(..) => false,
            Self::AllClear(_) => true,
            Self::Threshold(state) => state.phase == Phase::Clear,
            Self::Condition(state) => state.status == Status::False,
        }
    }
}

impl fmt::Display for Transition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = match self {
            Self::Signal(signal, Some(why)) => return write!(f, "{signal} is unknown: {why}"),
            Self::Signal(signal, None) => return write!(f, "{signal} can be read again"),
            Self::Warning(outlook, _) => return f.write_str(&warning(outlook)),
            Self::AllClear(signal) => return write!(f, "the warning for {signal} is over"),
            Self::Condition(state) => {
                return write!(
                    f,
                    "{} is {}: {}",
                    state.condition,
                    state.status,
                    state.message()
                );
            }
            Self::Threshold(state) => state,
        };
        let threshold = &state.threshold;
        let signal = state.threshold.signal();
        write!(f, "{} threshold {signal}<{threshold} ", threshold.kind())?;
        match state.phase {
            Phase::Grace(left) => write!(f, "is met, and its {} of grace begin", span(left))?,
            Phase::Armed if threshold.is_hard() => f.write_str("is met")?,
            Phase::Armed => {
                write!(
                    f,
                    "has outlasted its {} of grace",
                    span(threshold.grace_period())
                )?;
            }
            _ => f.write_str("is no longer met")?,
        }
        match state.level.zip(state.headroom) {
            Some((level, headroom)) => write!(
                f,
                ": {} available",
                amount(signal.resource(), level.saturating_add(headroom))
            ),
            None => Ok(()),
        }
    }
}
