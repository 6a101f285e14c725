//! The words for the engine's types. JSON, metrics and text all use these, so that they agree.

use std::time::Duration;

use evictcast_signals::{
    Cause, Forecast, Outcome, Outlook, Reading, Reason, Resource, Signal, Threshold,
};

use crate::base::text::{amount, span};

/// The word for a reading's kind in JSON and metrics.
pub fn reading_state(reading: &Reading) -> &'static str {
    match reading {
        Reading::Known(_) => "known",
        Reading::Absent(_) => "absent",
        Reading::Unreadable(_) => "unknown",
    }
}

pub fn unit(signal: Signal) -> &'static str {
    match signal.resource() {
        Resource::Inodes => "inodes",
        Resource::Pids => "pids",
        _ => "bytes",
    }
}

/// The word for an outcome in JSON and metrics.
pub fn outcome_name(outcome: Outcome) -> &'static str {
    if outcome == Outcome::Full {
        "full"
    } else {
        "eviction"
    }
}

/// Such as `14m (9m to 25m)`.
pub fn time_left(forecast: Forecast) -> String {
    let expected = roughly(forecast.expected);
    let earliest = roughly(forecast.earliest);
    let latest = roughly(forecast.latest);
    if forecast.latest.is_zero() {
        "now".to_owned()
    } else if earliest == latest {
        expected
    } else {
        format!("{expected} ({earliest} to {latest})")
    }
}

/// The words for the causes in JSON and metrics.
pub(crate) const CAUSES: [(Cause, &str); 4] = [
    (Cause::SteadyFall, "steady-fall"),
    (Cause::AlmostNothingLeft, "almost-nothing-left"),
    (Cause::Met, "met"),
    (Cause::Held, "held"),
];

pub fn cause_name(cause: Cause) -> &'static str {
    CAUSES
        .iter()
        .find(|(known, _)| *known == cause)
        .map_or("other", |(_, name)| name)
}

/// A rate that accounts for less of a fall than this would seem to contradict it.
const LEAST_SHARE_EXPLAINED: f64 = 0.8;

/// Such as `fell 1.2Gi in 20m, at 60Mi a minute, with 400Mi left`.
pub fn reason_text(signal: Signal, reason: Reason) -> String {
    let show = |value| amount(signal.resource(), value);
    let left = match (reason.cause, reason.headroom) {
        (_, ..0) => format!("and is {} short", show(reason.headroom.saturating_neg())),
        (Cause::AlmostNothingLeft, headroom) => format!("with only {} left", show(headroom)),
        (_, headroom) => format!("with {} left", show(headroom)),
    };
    if reason.fallen == 0 {
        return format!("has not fallen lately, {left}");
    }
    // A slow count needs a longer unit to come to a whole number.
    let units = [
        (1.0, "a second"),
        (60.0, "a minute"),
        (3600.0, "an hour"),
        (86_400.0, "a day"),
    ];
    let shortest = [60, 7200]
        .iter()
        .filter(|least| reason.lasted.as_secs() >= **least)
        .count();
    let (seconds, unit) = units
        .into_iter()
        .skip(shortest)
        .find(|(seconds, _)| -reason.rate * seconds >= 5.0)
        .unwrap_or(units[3]);
    #[expect(clippy::cast_possible_truncation, reason = "it is rounded first")]
    let rate = show((-reason.rate * seconds).round() as i64);
    // The forecast goes by the fall's usual rate, which a sudden drop does not raise.
    let explained = -reason.rate * reason.lasted.as_secs_f64();
    let at = if explained < reason.fallen as f64 * LEAST_SHARE_EXPLAINED {
        "is expected to go on at"
    } else {
        "at"
    };
    format!(
        "fell {} in {}, {at} {rate} {unit}, {left}",
        show(reason.fallen),
        roughly(reason.lasted)
    )
}

/// What a warning says, and why.
pub fn warning(outlook: &Outlook) -> String {
    let reason = outlook
        .reason
        .map(|reason| format!(": it {}", reason_text(outlook.signal, reason)));
    outcome_text(outlook) + &reason.unwrap_or_default()
}

fn outcome_text(outlook: &Outlook) -> String {
    let signal = outlook.signal;
    let left = outlook
        .forecast
        .filter(|forecast| !forecast.latest.is_zero())
        .map(time_left);
    match (outlook.outcome, left) {
        (_, None) if outlook.forecast.is_none() => format!("the page for {signal} is still held"),
        (Outcome::Full, Some(left)) => {
            format!("{signal} runs out in {left}, and no threshold guards it")
        }
        (Outcome::Full, None) => format!("{signal} has run out, and no threshold guards it"),
        (_, Some(left)) => format!("{signal} leads to eviction in {left}"),
        (_, None) => format!("{signal} is past its threshold, so eviction can begin now"),
    }
}

/// Rounds a forecast's time, so that it does not look more precise than it is.
pub fn roughly(left: Duration) -> String {
    let step = match left.as_secs() {
        0..300 => 1,
        300..7200 => 60,
        7200..36_000 => 600,
        _ => 3600,
    };
    span(Duration::from_secs(
        left.as_secs().saturating_add(step / 2) / step * step,
    ))
}

/// Such as `hard memory.available<100Mi`.
pub fn threshold_text(threshold: &Threshold) -> String {
    format!("{} {}<{threshold}", threshold.kind(), threshold.signal())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_has_units_that_suit_it() {
        let text = |signal, fallen: i64, seconds: u64, headroom| {
            let rate = -(fallen as f64) / seconds as f64;
            reason_text(
                signal,
                Reason::new(
                    Cause::SteadyFall,
                    fallen,
                    Duration::from_secs(seconds),
                    rate,
                    headroom,
                ),
            )
        };
        assert_eq!(
            text(Signal::Memory, 1200 << 20, 1200, 400 << 20),
            "fell 1.2Gi in 20m, at 60Mi a minute, with 400Mi left"
        );
        assert_eq!(
            text(Signal::Pids, 18, 3600, -2),
            "fell 18 in 1h, at 18 an hour, and is 2 short"
        );
    }

    #[test]
    fn a_rate_that_does_not_explain_the_fall_is_given_as_the_forecasts() {
        let ten_minutes = Duration::from_secs(600);
        let reason = Reason::new(Cause::SteadyFall, 1200, ten_minutes, -1.0, 400);
        assert_eq!(
            reason_text(Signal::Pids, reason),
            "fell 1200 in 10m, is expected to go on at 60 a minute, with 400 left"
        );
    }
}
