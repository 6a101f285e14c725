//! Where a chart's marks of time stand, and what they read.

use std::ops::RangeInclusive;

use evictcast_formats::base::text::span_of;
use jiff::Timestamp;

const DAY: i64 = 86_400;
/// More labels than this would touch.
const MOST_TICKS: i64 = 8;

pub(crate) struct Tick {
    pub at: i64,
    pub label: String,
    /// For a second line, under the first time of each day.
    pub date: Option<String>,
    /// Whether it stays on a narrow screen, which has room for only every other one.
    pub is_main: bool,
}

/// `zero` is the Unix second from which the times count. With none, they are shown as they are.
pub(crate) fn ticks(times: &RangeInclusive<i64>, zero: Option<i64>) -> Vec<Tick> {
    let step = step_for(times.end() - times.start());
    let offset = zero.unwrap_or(0);
    let first = (times.start() + offset + step - 1).div_euclid(step);
    let last = (times.end() + offset).div_euclid(step);
    let mut ticks = Vec::new();
    let mut dated_day = None;
    for (index, second) in (first..=last).map(|number| number * step).enumerate() {
        let mut tick = Tick {
            at: second - offset,
            label: span_of(second),
            date: None,
            is_main: index % 2 == 0,
        };
        if let Some(time) = zero.and_then(|_| Timestamp::from_second(second).ok()) {
            let format = match step {
                DAY.. => "%b %-d",
                60.. => "%R",
                _ => "%T",
            };
            tick.label = time.strftime(format).to_string();
            let day = second.div_euclid(DAY);
            if step >= DAY && index == 0 {
                tick.date = Some(time.strftime("%Y, UTC").to_string());
            } else if step < DAY && tick.is_main && dated_day.replace(day) != Some(day) {
                tick.date = Some(time.strftime("%b %-d, UTC").to_string());
            }
        }
        ticks.push(tick);
    }
    ticks
}

fn step_for(seconds: i64) -> i64 {
    let round = [
        1,
        5,
        10,
        30,
        60,
        120,
        300,
        600,
        1800,
        3600,
        7200,
        14_400,
        21_600,
        43_200,
        DAY,
        2 * DAY,
        7 * DAY,
    ];
    // Past eight weeks the step is a multiple of ten days.
    let fitting = round.into_iter().find(|step| seconds / step <= MOST_TICKS);
    fitting.unwrap_or((seconds / (MOST_TICKS * 10 * DAY) + 1) * 10 * DAY)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_real_week_has_dates_and_a_simulation_has_spans() {
        let monday = "2026-01-05T03:00:00Z"
            .parse::<Timestamp>()
            .unwrap()
            .as_second();
        let labels = |zero| {
            ticks(&(0..=7 * DAY), zero)
                .into_iter()
                .map(|it| it.label)
                .collect::<Vec<_>>()
        };
        assert_eq!(labels(Some(monday))[..2], ["Jan 6", "Jan 7"]);
        assert_eq!(labels(None)[..2], ["0s", "1d"]);
        let hour = ticks(&(0..=3600), Some(monday));
        assert_eq!(
            (&*hour[0].label, hour[0].date.as_deref()),
            ("03:00", Some("Jan 5, UTC"))
        );
    }
}
