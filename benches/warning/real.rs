//! The real part of the corpus: traces of memory and disk, each played against several thresholds.

use std::collections::BTreeSet;
use std::path::Path;

use evictcast_testkit::traces::{RealTrace, read_all};

use crate::corpus::{DAY, HOUR, MINUTE};

/// Amounts are in mebibytes.
pub(crate) struct Trace {
    pub signal: String,
    /// Each second, and what was available then.
    pub rows: Vec<(i64, i64)>,
    pub capacity: i64,
    pub threshold: i64,
    /// Whether it stays well clear of the threshold.
    pub is_healthy: bool,
    /// The seconds at which it is below the threshold.
    pub below: Vec<i64>,
}

/// `spare` is the percentage of its capacity that a healthy run keeps.
pub(crate) fn traces(directory: &Path, spare: i64) -> Vec<Trace> {
    read_all(directory)
        .into_iter()
        .flat_map(|trace| placements(trace, spare))
        .collect()
}

fn placements(real: RealTrace, spare: i64) -> Vec<Trace> {
    let RealTrace {
        signal,
        rows,
        capacity,
    } = real;
    let trace = |lift: i64, capacity, threshold, is_healthy| {
        let rows: Vec<_> = rows.iter().map(|(at, left)| (*at, left + lift)).collect();
        let below = rows
            .iter()
            .filter(|(_, left)| *left < threshold)
            .map(|(at, _)| *at)
            .collect();
        Trace {
            signal: signal.clone(),
            rows,
            capacity,
            threshold,
            is_healthy,
            below,
        }
    };

    // The first hour is a start-up, and does not count towards the range.
    let mut settled: Vec<_> = rows
        .iter()
        .filter(|(at, _)| *at >= HOUR)
        .map(|(_, left)| *left)
        .collect();
    settled.sort_unstable();
    let low = settled[0];
    let high = settled[settled.len() - 1];
    let mut thresholds = BTreeSet::from([5, 7, 9].map(|tenths| high - (high - low) * tenths / 10));
    thresholds.insert(settled[settled.len() / 100]);
    thresholds.retain(|threshold| *threshold > low && (high - low) * 50 >= capacity);
    let inside = thresholds
        .into_iter()
        .map(|threshold| trace(0, capacity, threshold, false));

    let amounts = || rows.iter().map(|(_, left)| *left);
    let least = amounts().min().unwrap();
    let most = amounts().max().unwrap();
    let room = capacity.max((most - least) * 100 / 89 + 3);
    let lift = (room * 11 / 100 - least).max(0);
    inside
        .chain([trace(
            lift,
            room,
            ((least + lift) * 100 - room * spare) / 100,
            true,
        )])
        .collect()
}

impl Trace {
    pub(crate) fn end(&self) -> i64 {
        self.rows[self.rows.len() - 1].0
    }

    /// The crossings with none in the day before, and whether each had come half way, from the high
    /// of six hours, ten minutes before.
    pub(crate) fn first_crossings(&self) -> impl Iterator<Item = (i64, bool)> {
        let before = [-DAY].into_iter().chain(self.below.iter().copied());
        let first = before
            .zip(&self.below)
            .filter(|(before, at)| *at - before >= DAY && **at >= HOUR);
        first.map(|(_, &at)| {
            let [start, end] = [6 * HOUR, 10 * MINUTE]
                .map(|ago| self.rows.partition_point(|(time, _)| *time <= at - ago));
            let high = self.rows[start.min(end - 1)..end]
                .iter()
                .map(|(_, left)| *left)
                .max()
                .unwrap();
            (
                at,
                2 * (self.rows[end - 1].1 - self.threshold) <= high - self.threshold,
            )
        })
    }

    pub(crate) fn next_crossing(&self, from: i64) -> Option<i64> {
        self.below
            .get(self.below.partition_point(|at| *at < from))
            .copied()
    }
}
