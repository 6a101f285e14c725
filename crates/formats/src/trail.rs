//! What a node had available in the last hour, in a fixed amount of memory. The agent serves its
//! own at `/api/v1/history`, and `top` keeps one for each node.

use std::collections::BTreeMap;

use evictcast_signals::{Sample, Signal};
use serde::{Deserialize, Serialize};

use crate::agent_status::AnswerError;
use crate::storage::death::Curve;

/// How many seconds back a trail reaches.
pub const REACH: i64 = 3600;
/// That is about one for each dot across a chart in a terminal.
const MOST_POINTS: usize = 128;
/// The newest points stay as they were read, since the forecast of a fast fall rests on them.
const EXACT_POINTS: usize = 32;
/// Stands for a signal with no figure. Any figure is less, and so wins when two points merge.
const UNKNOWN: i64 = i64::MAX;

/// The oldest point comes first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Trail(Vec<TrailPoint>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TrailPoint {
    /// In Unix time, or for a simulation, since its start.
    pub second: i64,
    available: [i64; Signal::ALL.len()],
}

impl TrailPoint {
    fn unknown(second: i64) -> Self {
        Self {
            second,
            available: [UNKNOWN; Signal::ALL.len()],
        }
    }

    pub fn available(&self, signal: Signal) -> Option<i64> {
        Some(self.available[signal as usize]).filter(|value| *value != UNKNOWN)
    }
}

/// What `/api/v1/history` answers.
#[derive(Serialize, Deserialize)]
pub struct HistoryAnswer {
    /// By signal.
    available: BTreeMap<String, Curve>,
}

impl Trail {
    pub fn push(&mut self, second: i64, sample: &Sample) {
        let mut point = TrailPoint::unknown(second);
        for (signal, seen) in sample.observations() {
            point.available[signal as usize] = seen.available;
        }
        self.add(point);
    }

    fn add(&mut self, point: TrailPoint) {
        // If the clock was set back, what lies ahead of it now goes too.
        let kept = point.second.saturating_sub(REACH)..point.second;
        self.0.retain(|old| kept.contains(&old.second));
        if self.0.len() == MOST_POINTS {
            self.merge_closest();
        }
        self.0.push(point);
    }

    /// Makes room where that leaves the smallest gap. The lower figures are kept, so that a dip
    /// below a threshold does not vanish.
    fn merge_closest(&mut self) {
        let gap_without = |index: &usize| self.0[index + 1].second - self.0[index - 1].second;
        let Some(index) = (1..MOST_POINTS - EXACT_POINTS - 1).min_by_key(gap_without) else {
            return;
        };
        let merged = self.0.remove(index);
        for (kept, other) in self.0[index].available.iter_mut().zip(merged.available) {
            *kept = other.min(*kept);
        }
    }

    /// Takes from another source what came before this trail began.
    pub fn extend_back(&mut self, mut earlier: Self) {
        for point in self.0.drain(..) {
            earlier.add(point);
        }
        *self = earlier;
    }

    pub fn points(&self) -> &[TrailPoint] {
        &self.0
    }

    pub fn curve(&self, signal: Signal) -> Curve {
        let known = |point: &TrailPoint| Some((point.second, point.available(signal)?));
        self.0.iter().filter_map(known).collect()
    }

    pub fn to_answer(&self) -> HistoryAnswer {
        let curve = |&signal: &Signal| (signal.name().to_owned(), self.curve(signal));
        HistoryAnswer {
            available: Signal::ALL.iter().map(curve).collect(),
        }
    }

    pub fn parse(body: &[u8]) -> Result<Self, AnswerError> {
        let answer: HistoryAnswer =
            serde_json::from_slice(body).map_err(|_| AnswerError::NotAHistory)?;
        let mut points = BTreeMap::new();
        for &signal in Signal::ALL {
            for &(second, value) in answer.available.get(signal.name()).into_iter().flatten() {
                let point = points.entry(second).or_insert(TrailPoint::unknown(second));
                point.available[signal as usize] = value;
            }
        }
        let mut trail = Self::default();
        for point in points.into_values() {
            trail.add(point);
        }
        Ok(trail)
    }
}

#[cfg(test)]
mod tests {
    use evictcast_signals::{Observation, Reading};

    use super::*;

    fn trail(seconds: impl Iterator<Item = i64>, memory: impl Fn(i64) -> i64) -> Trail {
        let mut trail = Trail::default();
        for second in seconds {
            let seen = Observation {
                available: memory(second),
                capacity: 1000,
            };
            let mut sample = Sample::default();
            sample.set(Signal::Memory, Reading::Known(seen));
            trail.push(second, &sample);
        }
        trail
    }

    #[test]
    fn a_day_of_readings_leaves_an_even_hour_that_keeps_its_dip() {
        let memory = |second| if second == 84_005 { 7 } else { 500 };
        let curve = trail((0..=86_400).step_by(5), memory).curve(Signal::Memory);
        assert!(curve.len() <= MOST_POINTS);
        assert!((82_800..82_900).contains(&curve[0].0));
        assert!(curve.windows(2).all(|pair| pair[1].0 - pair[0].0 <= 90));
        assert_eq!(curve.iter().filter(|(_, value)| *value == 7).count(), 1);
    }

    #[test]
    fn another_sources_past_fills_only_the_time_before_our_own() {
        let mut own = trail([100, 110].into_iter(), |_| 1);
        own.extend_back(trail([60, 90, 105, 120].into_iter(), |_| 2));
        let expected = [(60, 2), (90, 2), (100, 1), (110, 1)];
        assert_eq!(own.curve(Signal::Memory), expected);
    }

    #[test]
    fn the_agents_answer_is_read_back_with_unknown_signals_still_unknown() {
        let written = trail((0..600).step_by(10), |second| second);
        let body = serde_json::to_vec(&written.to_answer()).unwrap();
        let read = Trail::parse(&body).unwrap();
        assert_eq!(read, written);
        assert_eq!(read.curve(Signal::Pids), []);
    }
}
