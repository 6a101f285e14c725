//! The real part of the corpus: traces of memory and disk, each played against several thresholds.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::read_to_string;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;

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

fn files(directory: &Path) -> Vec<PathBuf> {
    let paths = directory
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut found: Vec<_> = paths
        .flat_map(|path| {
            if path.is_dir() {
                files(&path)
            } else {
                vec![path]
            }
        })
        .collect();
    found.retain(|path| path.to_string_lossy().ends_with(".csv.gz"));
    found.sort();
    found
}

/// `spare` is the percentage of its capacity that a healthy run keeps.
pub(crate) fn traces(directory: &Path, spare: i64) -> Vec<Trace> {
    let traces: Vec<_> = files(directory)
        .iter()
        .flat_map(|path| placements(path, spare))
        .collect();
    assert!(
        !traces.is_empty(),
        "{} has no .csv.gz files",
        directory.display()
    );
    traces
}

fn placements(path: &Path, spare: i64) -> Vec<Trace> {
    let text = read_to_string(GzDecoder::new(File::open(path).unwrap())).unwrap();
    let signal = text.split([',', ' ']).nth(1).unwrap();
    let cell = |line: &str, column| line.split(',').nth(column).unwrap().parse::<i64>().unwrap();
    let rows: Vec<_> = text
        .lines()
        .skip(1)
        .map(|line| (cell(line, 0), cell(line, 1)))
        .collect();
    let capacity = cell(text.lines().nth(1).unwrap(), 2);
    let trace = |lift: i64, capacity, threshold, is_healthy| {
        let rows: Vec<_> = rows.iter().map(|(at, left)| (*at, left + lift)).collect();
        let below = rows
            .iter()
            .filter(|(_, left)| *left < threshold)
            .map(|(at, _)| *at)
            .collect();
        Trace {
            signal: signal.to_owned(),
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
