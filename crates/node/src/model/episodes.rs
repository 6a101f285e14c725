//! Counts episodes of pressure. An episode lasts for as long as one condition stays True.

use std::collections::BTreeMap;

use evictcast_signals::{Assessment, Condition, Status};
use serde::{Serialize, Serializer};

/// An episode that starts this soon after the last one of its condition is a flap.
const FLAP_SECONDS: i64 = 15 * 60;

#[derive(Clone, Debug, Default)]
pub struct Episodes {
    conditions: BTreeMap<Condition, ConditionEpisodes>,
    /// The time for which any condition was True.
    pub seconds: i64,
    pub flaps: usize,
    /// The second of the last assessment, unless a gap has come since.
    last: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct ConditionEpisodes {
    pub episodes: usize,
    pub seconds: i64,
    /// Whether the kubelet had to act for it.
    #[serde(skip)]
    pub evicts: bool,
    #[serde(skip)]
    is_true: bool,
    #[serde(skip)]
    last_true: Option<i64>,
}

impl Episodes {
    /// `now` is in seconds from any origin.
    pub fn observe(&mut self, now: i64, assessment: &Assessment) {
        let elapsed = self.last.replace(now).map_or(0, |last| now - last);
        if self.is_under_pressure() {
            self.seconds += elapsed;
        }
        for state in &assessment.conditions {
            let counts = self.conditions.entry(state.condition).or_default();
            let acted_for = assessment
                .action
                .map(|action| action.threshold.signal().condition());
            counts.evicts |= acted_for == Some(state.condition);
            let is_true = state.status == Status::True;
            if std::mem::replace(&mut counts.is_true, is_true) {
                counts.seconds += elapsed;
            } else if is_true {
                counts.episodes += 1;
                self.flaps +=
                    usize::from(counts.last_true.is_some_and(|at| now - at <= FLAP_SECONDS));
            }
            counts.last_true = is_true.then_some(now).or(counts.last_true);
        }
    }

    /// Leaves out the time until the next assessment, because nothing is known of it.
    pub fn skip_gap(&mut self) {
        self.last = None;
    }

    pub fn is_under_pressure(&self) -> bool {
        self.conditions.values().any(|counts| counts.is_true)
    }

    pub fn total(&self) -> usize {
        self.conditions.values().map(|counts| counts.episodes).sum()
    }

    pub fn of(&self, condition: Condition) -> ConditionEpisodes {
        self.conditions.get(&condition).copied().unwrap_or_default()
    }

    pub fn by_name(&self) -> BTreeMap<&'static str, ConditionEpisodes> {
        self.conditions
            .iter()
            .map(|(condition, counts)| (condition.name(), *counts))
            .collect()
    }
}

impl Serialize for Episodes {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.by_name().serialize(out)
    }
}
