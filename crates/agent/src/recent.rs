//! Our last samples, to compare with the kubelet's figures of the same moment and to explain a
//! death.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use evictcast_formats::storage::death::Curve;
use evictcast_signals::{Observation, Sample, Signal};
use jiff::Timestamp;

/// The kubelet's node figures are up to about 30 s old.
const KEPT: usize = 120;
const SPACING: Duration = Duration::from_millis(500);
/// If our nearest sample is further off, a difference would show a change of load, not our error.
const FARTHEST: Duration = Duration::from_millis(1500);

struct Entry {
    taken: Timestamp,
    /// One for each of `Signal::ALL`.
    values: Vec<Option<Observation>>,
}

#[derive(Clone, Default)]
pub(crate) struct RecentSamples(Arc<Mutex<VecDeque<Entry>>>);

fn distance(a: Timestamp, b: Timestamp) -> Duration {
    a.duration_since(b).unsigned_abs()
}

impl RecentSamples {
    pub(crate) fn push(&self, taken: Timestamp, sample: &Sample) {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if entries
            .back()
            .is_some_and(|last| distance(last.taken, taken) < SPACING)
        {
            return;
        }
        if entries.len() == KEPT {
            entries.pop_front();
        }
        let available = |&signal| sample.observation(signal);
        entries.push_back(Entry {
            taken,
            values: Signal::ALL.iter().map(available).collect(),
        });
    }

    /// What we had available during the second that starts at this time.
    pub(crate) fn available(&self, signal: Signal, second: Timestamp) -> Option<i64> {
        let middle = second.checked_add(Duration::from_millis(500)).ok()?;
        let entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Entry { taken, values } = entries
            .iter()
            .min_by_key(|entry| distance(entry.taken, middle))?;
        if distance(*taken, middle) <= FARTHEST {
            values[signal as usize].map(|seen| seen.available)
        } else {
            None
        }
    }

    /// What was available at each of the samples.
    pub(crate) fn curve(&self, signal: Signal) -> Curve {
        let entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        entries
            .iter()
            .filter_map(|Entry { taken, values }| {
                Some((taken.as_second(), values[signal as usize]?.available))
            })
            .collect()
    }

    pub(crate) fn capacity(&self, signal: Signal) -> Option<i64> {
        let entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        entries
            .iter()
            .rev()
            .find_map(|entry| Some(entry.values[signal as usize]?.capacity))
    }
}
