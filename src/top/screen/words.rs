//! The short phrases that both screens use for a node.

use std::time::Duration;

use evictcast_formats::base::text::span;
use evictcast_formats::terms::roughly;
use evictcast_formats::trail::Trail;
use evictcast_signals::{Outcome, Outlook, Phase, Resource, Signal};

use crate::top::board::NodeRow;
use crate::top::state::{Forecaster, NodeState};

pub(super) fn short_name(signal: Signal) -> String {
    match (signal.filesystem(), signal.resource()) {
        (Some(disk), Resource::Inodes) => format!("{} inodes", disk.name()),
        (Some(disk), _) => disk.name().to_owned(),
        (None, Resource::Pids) => "PIDs".to_owned(),
        (None, _) if signal == Signal::AllocatableMemory => "allocatable".to_owned(),
        (None, _) => "memory".to_owned(),
    }
}

/// In one unit, as kubectl gives it.
pub(super) fn age(seconds: i64) -> String {
    let seconds = seconds.max(0);
    match seconds {
        0..120 => format!("{seconds}s"),
        120..7200 => format!("{}m", seconds / 60),
        _ => format!("{}h", seconds / 3600),
    }
}

/// What is left now of a time that began when the node was measured.
pub(super) fn left_of(time: Duration, state: &NodeState, now: i64) -> Duration {
    let passed = u64::try_from(now - state.measured_at).unwrap_or(0);
    time.saturating_sub(Duration::from_secs(passed))
}

/// With fewer readings than this, or in fewer seconds, no fall could have shown.
const LEAST_READINGS: usize = 6;
const LEAST_SECONDS: i64 = 120;
/// In seconds, how far back a fall is looked for.
const LATELY: i64 = 900;

/// For a signal with no forecast. A forecast looks only a few times as far ahead as the fall has
/// lasted, so having none does not show that nothing falls.
pub(super) fn without_forecast(trail: &Trail, signal: Signal) -> &'static str {
    let mut curve = trail.curve(signal);
    let newest = curve.last().map_or(0, |(second, _)| *second);
    curve.retain(|(second, _)| newest - second <= LATELY);
    if curve.len() < LEAST_READINGS || newest - curve[0].0 < LEAST_SECONDS {
        return "not known yet";
    }
    let last = curve.len() - 1;
    let quarters = [0, last / 4, last / 2, last * 3 / 4, last].map(|index| curve[index].1);
    let falls_throughout = quarters.windows(2).all(|pair| pair[1] < pair[0]);
    let is_large = quarters[0] - quarters[4] >= quarters[0] / 100;
    if falls_throughout && is_large {
        "falling"
    } else {
        "no steady fall"
    }
}

/// As in "evicts in 6m". It is `None` if there is no forecast.
pub(super) fn time_left(row: &NodeRow, outlook: Option<Outlook>, now: i64) -> Option<String> {
    let (state, outlook) = (row.state.as_ref()?, outlook?);
    let forecast = outlook.forecast?;
    let passed = now - state.measured_at - i64::try_from(forecast.expected.as_secs()).ok()?;
    if row.failure.is_some() && passed > 0 {
        return Some(format!("due {} ago", age(passed)));
    }
    let verb = match outlook.outcome {
        Outcome::Eviction => "evicts",
        Outcome::Full => "full",
    };
    if forecast.latest.is_zero() {
        return Some(format!("{verb} now"));
    }
    let left = left_of(forecast.expected, state, now);
    if left < Duration::from_secs(1) {
        return Some("any moment".to_owned());
    }
    // A grace period may have begun before our first reading.
    let of_signal = state
        .signals
        .iter()
        .filter(|it| it.signal == outlook.signal);
    let is_in_grace = of_signal
        .flat_map(|it| &it.thresholds)
        .any(|it| matches!(it.phase, Phase::Grace(_)));
    if is_in_grace && state.forecaster != Forecaster::Agent {
        return Some(format!("{verb} within {}", span(left)));
    }
    Some(format!("{verb} in {}", roughly(left)))
}

#[cfg(test)]
mod tests {
    use evictcast_signals::{Observation, Reading, Sample};

    use super::*;

    fn words_for(readings: i64, available_at: impl Fn(i64) -> i64) -> &'static str {
        let mut trail = Trail::default();
        for second in (0..readings).map(|number| number * 30) {
            let mut sample = Sample::unreadable("it was not read".to_owned());
            let seen = Observation {
                available: available_at(second) << 20,
                capacity: 8 << 30,
            };
            sample.set(Signal::Memory, Reading::Known(seen));
            trail.push(second, &sample);
        }
        without_forecast(&trail, Signal::Memory)
    }

    #[test]
    fn a_fall_with_no_forecast_is_not_called_level() {
        assert_eq!(words_for(1, |_| 2000), "not known yet");
        assert_eq!(words_for(6, |second| 2000 - second), "falling");
        assert_eq!(words_for(20, |second| 2000 - second % 90), "no steady fall");
    }
}
