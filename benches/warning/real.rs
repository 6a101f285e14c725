//! The real part of the corpus: traces of memory use, each played against several thresholds.

use std::path::Path;

use crate::corpus::{HOUR, MINUTE};
use crate::node::whole;

/// The traces run from 0 to this, and each unit is played as a mebibyte.
const SCALE: i64 = 10_000;
/// Where thresholds lie in a trace's range, in percent.
const INSIDE: [i64; 5] = [50, 60, 70, 80, 90];

pub struct Trace {
    pub name: String,
    /// Mebibytes, one value a minute.
    pub available: Vec<i64>,
    pub capacity: i64,
    pub threshold: i64,
    /// Whether its peak stays a fifth of capacity clear of the threshold.
    pub is_healthy: bool,
}

/// The first or the second half of each CSV file in a directory.
pub fn traces(directory: &Path, half: usize) -> Vec<Trace> {
    let mut paths: Vec<_> =
        directory.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|ending| ending == "csv"));
    paths.sort();
    assert!(!paths.is_empty(), "{} has no CSV files", directory.display());

    let mut traces = Vec::new();
    for path in paths {
        let mut file = csv::Reader::from_path(&path).unwrap();
        let used: Vec<i64> = file.deserialize().map(Result::unwrap).collect();
        assert!(
            used.iter().all(|share| (0..=SCALE).contains(share)),
            "{} is not within 0 to {SCALE}",
            path.display()
        );
        let used = used.chunks(used.len().div_ceil(2)).nth(half).unwrap();
        let (least, most) = (*used.iter().min().unwrap(), *used.iter().max().unwrap());
        let mut add = |suffix: &str, capacity: i64, threshold, is_healthy, offset: i64| {
            let name = format!("{}-{suffix}", path.file_stem().unwrap().display());
            let available = used.iter().map(|used| capacity - (used - offset)).collect();
            traces.push(Trace { name, available, capacity, threshold, is_healthy });
        };
        for percent in INSIDE {
            let threshold = SCALE - (least + (most - least) * percent / 100);
            add(&percent.to_string(), SCALE, threshold, false, 0);
        }
        // With a threshold of 1%, the peak is at 79%. Stretched, the lowest point is an empty node.
        for (suffix, offset) in [("clear", 0), ("stretched", least)] {
            let capacity = whole((most - offset) as f64 / 0.79) + 1;
            add(suffix, capacity, (capacity / 100).max(1), true, offset);
        }
    }
    traces
}

impl Trace {
    /// The times at which it goes below the threshold after an hour above it.
    pub fn crossings(&self) -> Vec<i64> {
        let below = self.times_below();
        let before = [0].into_iter().chain(below.iter().copied());
        before.zip(&below).filter(|(before, at)| *at - before > HOUR).map(|(_, at)| *at).collect()
    }

    pub fn times_below(&self) -> Vec<i64> {
        let rows = (0..).zip(&self.available);
        rows.filter(|(_, available)| **available < self.threshold)
            .map(|(n, _)| n * MINUTE)
            .collect()
    }
}
