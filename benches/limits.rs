//! Scores the warning about a memory limit on real heaps. docs/measurements.md has the method.
//!
//! `cargo bench --bench limits -- DIR` takes gzipped CSV files of seconds, MiB available and MiB of
//! capacity.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

use std::fs::File;
use std::io::read_to_string;
use std::path::Path;
use std::time::Duration;

use evictcast_signals::LimitForecaster;
use flate2::read::GzDecoder;

const NOTICE: u64 = 300;
/// The first minutes, in which a heap that starts up cannot be told from one that leaks.
const START_UP: u64 = 900;

/// Each second, with the bytes in use above the trace's lowest.
fn heap(path: &Path) -> Vec<(u64, i64)> {
    let text = read_to_string(GzDecoder::new(File::open(path).unwrap())).unwrap();
    let row = |line: &str| {
        let mut cells = line.split(',');
        (
            cells.next().unwrap().parse().unwrap(),
            cells.next().unwrap().parse::<i64>().unwrap() << 20,
        )
    };
    let rows: Vec<(u64, i64)> = text.lines().skip(1).map(row).collect();
    let most = rows.iter().map(|(_, available)| *available).max().unwrap();
    rows.into_iter()
        .map(|(at, available)| (at, most - available))
        .collect()
}

/// The second at which each warning began, and the second of the death with the notice given.
fn play(heap: &[(u64, i64)], limit: i64) -> (Vec<u64>, Option<(u64, u64)>) {
    let mut forecaster = LimitForecaster::default();
    let mut warnings = Vec::new();
    let mut since = None;
    for &(at, used) in heap {
        if used >= limit {
            warnings.truncate(warnings.len() - usize::from(since.is_some()));
            return (warnings, Some((at, since.map_or(0, |since| at - since))));
        }
        let is_warning = forecaster
            .observe(Duration::from_secs(at), used, limit)
            .is_warning;
        if is_warning && since.is_none() {
            warnings.push(at);
        }
        since = if is_warning { since.or(Some(at)) } else { None };
    }
    (warnings, None)
}

fn main() {
    let Some(directory) = std::env::args().skip(1).find(|word| !word.starts_with('-')) else {
        return println!("No heaps were scored. Name their folder.");
    };
    let paths = Path::new(&directory)
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let heaps: Vec<_> = paths
        .filter(|path| path.to_string_lossy().ends_with(".csv.gz"))
        .map(|path| heap(&path))
        .collect();
    println!(
        "| Peak as a share of the limit | Hours | Deaths | Warned 5 minutes ahead | False \
         warnings | Of those, at start-up |\n|---|---|---|---|---|---|"
    );
    for percent in [50, 75, 90, 110, 125, 150] {
        let mut seconds = 0;
        let mut deaths = 0;
        let mut foreseen = 0;
        let mut false_warnings = Vec::new();
        for heap in &heaps {
            let peak = heap.iter().map(|(_, used)| *used).max().unwrap();
            let (warnings, death) = play(heap, peak * 100 / percent);
            seconds += death.map_or(heap[heap.len() - 1].0, |(at, _)| at);
            deaths += usize::from(death.is_some());
            foreseen += usize::from(death.is_some_and(|(_, notice)| notice >= NOTICE));
            false_warnings.extend(warnings);
        }
        let early = false_warnings.iter().filter(|at| **at < START_UP).count();
        println!(
            "| {percent}% | {} | {deaths} | {foreseen} | {} | {early} |",
            seconds / 3600,
            false_warnings.len()
        );
    }
}
