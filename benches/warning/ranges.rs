//! How often a forecast's times hold on real traces.

use std::time::Duration;

use evictcast_signals::{
    Engine, Forecast, Key, Layers, Layout, Observation, Origin, Policy, Reading, Sample, Signal,
    Version,
};

use crate::corpus::{DAY, HOUR, MINUTE};
use crate::fleet::Share;
use crate::real::Trace;
use crate::{heading, score};

/// A forecast, and the time until the crossing if one ever came.
struct Judged {
    /// The expected, the earliest and the latest time.
    said: [i64; 3],
    truth: Option<i64>,
    begins_page: bool,
}

/// The forecasts at the start of a page and at every tenth minute, on a node that has not crossed
/// for a day. One whose latest time is past the trace's end cannot be judged.
fn judge(trace: &Trace) -> Vec<Judged> {
    let signal = Signal::named(&trace.signal).unwrap();
    let mut layers = Layers::new(Version::NEWEST);
    layers.flag(
        Key::EvictionHard,
        Some(&format!("{signal}<{}Mi", trace.threshold)),
        Origin::Override,
    );
    let mut engine = Engine::new(&Policy::merge(&layers), Some(Layout::Single));
    let mut was_paging = false;
    let mut next = 0;
    let mut judged = Vec::new();
    for &(at, left) in &trace.rows {
        let mut sample = Sample::default();
        sample.set(
            signal,
            Reading::Known(Observation {
                available: left << 20,
                capacity: trace.capacity << 20,
            }),
        );
        let outlook = *engine
            .observe(Duration::from_secs(at.unsigned_abs()), &sample)
            .outlook(signal)
            .unwrap();
        let is_paging = outlook.is_imminent == Some(true);
        let begins_page = !std::mem::replace(&mut was_paging, is_paging) && is_paging;
        let Some(Forecast {
            expected,
            earliest,
            latest,
            ..
        }) = outlook.forecast
        else {
            continue;
        };
        let said = [expected, earliest, latest].map(|time| time.as_secs().cast_signed());
        let crossing = trace.next_crossing(at - DAY);
        if (begins_page || at >= next)
            && crossing.is_none_or(|crossing| crossing > at)
            && at + said[2] <= trace.end()
        {
            judged.push(Judged {
                said,
                truth: crossing.map(|crossing| crossing - at),
                begins_page,
            });
            next = at + 10 * MINUTE;
        }
    }
    judged
}

pub(crate) fn print(traces: &[Trace]) {
    let all: Vec<_> = traces
        .iter()
        .filter(|trace| !trace.is_healthy)
        .flat_map(judge)
        .collect();
    heading(&[
        "Forecasts",
        "No crossing before `earliest`",
        "A crossing by `latest`",
        "Both",
        "Within a factor of two",
    ]);
    let row = |name: &str, is_counted: fn(&Judged) -> bool| {
        let share = |holds: fn([i64; 3], i64) -> bool| {
            let counted = all.iter().filter(|judged| is_counted(judged));
            counted
                .map(|judged| holds(judged.said, judged.truth.unwrap_or(i64::MAX / 2)))
                .collect::<Share>()
        };
        let earliest = share(|[_, earliest, _], truth| truth >= earliest);
        let latest = share(|[.., latest], truth| truth <= latest);
        let both = share(|[_, earliest, latest], truth| (earliest..=latest).contains(&truth));
        let right = share(|[expected, ..], truth| score::is_right(expected, truth));
        println!("| {name} | {earliest} | {latest} | {both} | {right} |");
    };
    row("As a page begins", |judged| judged.begins_page);
    row("Under four hours", |judged| judged.said[0] < 4 * HOUR);
    row("Further off", |judged| judged.said[0] >= 4 * HOUR);
}
