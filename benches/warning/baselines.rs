//! The two baselines on a real trace, at many settings. They are worked out here, since Prometheus
//! would take hours over so many.

use crate::corpus::MINUTE;
use crate::real::Trace;
use crate::score::{self, Episode};

/// A rule's `for`, and its `keep_firing_for`, in minutes. Our own page is held too, so it is only
/// fair that theirs may be.
const WAITS: [i64; 4] = [0, 2, 5, 30];
const HOLDS: [i64; 4] = [0, 60, 120, 180];

/// Each setting's name and its alarms, for `predict_linear` and for a margin.
pub(crate) fn sweeps(trace: &Trace) -> [Vec<(String, Vec<Episode>)>; 2] {
    let mut linear = Vec::new();
    let mut margin = Vec::new();
    for window in [15, 30, 60, 120, 360] {
        let lines = least_squares(trace, window * MINUTE);
        for ahead in [10, 15, 20, 30, 45, 60, 120] {
            let holds = lines
                .iter()
                .map(|(left, slope)| left + slope * ((ahead * MINUTE) as f64) < 0.0);
            linear.extend(with_waits(
                trace,
                &format!("predict_linear over {window}m, {ahead}m ahead"),
                holds,
            ));
        }
    }
    for percent in [
        0.1, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 7.5, 10.0,
    ] {
        let least = trace.threshold as f64 + percent / 100.0 * trace.capacity as f64;
        let holds = trace.rows.iter().map(|(_, left)| (*left as f64) < least);
        margin.extend(with_waits(trace, &format!("Margin of {percent}%"), holds));
    }
    [linear, margin]
}

fn with_waits(
    trace: &Trace,
    name: &str,
    holds: impl Iterator<Item = bool>,
) -> Vec<(String, Vec<Episode>)> {
    let rows: Vec<_> = trace.rows.iter().map(|(at, _)| *at).zip(holds).collect();
    let runs = rows.chunk_by(|a, b| a.1 == b.1).filter(|run| run[0].1);
    let runs: Vec<_> = runs.map(|run| (run[0].0, run[run.len() - 1].0)).collect();
    let settings = WAITS
        .into_iter()
        .flat_map(|wait| HOLDS.map(|hold| (wait, hold)));
    settings
        .map(|(wait, hold)| {
            let lasting = runs.iter().filter(|(from, to)| to - from >= wait * MINUTE);
            let firing = lasting.map(|(from, to)| from + wait * MINUTE..=to + hold * MINUTE);
            (
                format!("{name}, for {wait}m, held {hold}m"),
                score::alarms(firing.collect()),
            )
        })
        .collect::<Vec<_>>()
}

/// At each row, the headroom and the slope of the line through the window before it.
fn least_squares(trace: &Trace, window: i64) -> Vec<(f64, f64)> {
    let terms = |&(at, left): &(i64, i64)| {
        let x = i128::from(at);
        let y = i128::from(left - trace.threshold);
        [1, x, y, x * x, x * y]
    };
    let mut sums = [0; 5];
    let mut oldest = trace.rows.iter().peekable();
    let lines = trace.rows.iter().map(|row| {
        for (sum, term) in sums.iter_mut().zip(terms(row)) {
            *sum += term;
        }
        while let Some(old) = oldest.next_if(|old| old.0 <= row.0 - window) {
            for (sum, term) in sums.iter_mut().zip(terms(old)) {
                *sum -= term;
            }
        }
        let [n, x, y, xx, xy] = sums;
        let slope = (n * xy - x * y) as f64 / (n * xx - x * x) as f64;
        (
            (y as f64 + slope * (n * i128::from(row.0) - x) as f64) / n as f64,
            slope,
        )
    });
    lines.collect()
}
