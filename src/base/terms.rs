//! The words for the engine's types. JSON, metrics and text all use these, so that they agree.

use std::time::Duration;

use evictcast_signals::{
    Cause, Forecast, Outcome, Outlook, Reading, Reason, Resource, Signal, Threshold,
};

use super::text::{amount, span};

/// The word for a reading's kind in JSON and metrics.
pub fn reading_state(reading: &Reading) -> &'static str {
    match reading {
        Reading::Known(_) => "known",
        Reading::Absent(_) => "absent",
        Reading::Unreadable(_) => "unknown",
    }
}

pub fn threshold_kind(threshold: &Threshold) -> &'static str {
    if threshold.is_hard() { "hard" } else { "soft" }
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
    if outcome == Outcome::Full { "full" } else { "eviction" }
}

/// Such as `14m (9m to 25m)`.
pub fn time_left(forecast: Forecast) -> String {
    let [expected, earliest, latest] =
        [forecast.expected, forecast.earliest, forecast.latest].map(roughly);
    match forecast.latest {
        Duration::ZERO => "now".to_owned(),
        _ if earliest == latest => expected,
        _ => format!("{expected} ({earliest} to {latest})"),
    }
}

/// The words for the causes in JSON and metrics.
pub const CAUSES: [(Cause, &str); 4] = [
    (Cause::SteadyFall, "steady-fall"),
    (Cause::AlmostNothingLeft, "almost-nothing-left"),
    (Cause::Met, "met"),
    (Cause::NotRecovered, "not-recovered"),
];

pub fn cause_name(cause: Cause) -> &'static str {
    CAUSES.iter().find(|(known, _)| *known == cause).map_or("other", |(_, name)| name)
}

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
    let (seconds, unit) = match reason.lasted.as_secs() {
        0..60 => (1.0, "a second"),
        60..7200 => (60.0, "a minute"),
        _ => (3600.0, "an hour"),
    };
    #[expect(clippy::cast_possible_truncation, reason = "it is rounded first")]
    let rate = match (-reason.rate * seconds).round() as i64 {
        0 => "less than 1".to_owned(),
        rate => show(rate),
    };
    format!("fell {} in {}, at {rate} {unit}, {left}", show(reason.fallen), roughly(reason.lasted))
}

/// What a warning says, and why.
pub fn warning(outlook: &Outlook) -> String {
    let reason =
        outlook.reason.map(|reason| format!(": it {}", reason_text(outlook.signal, reason)));
    outcome_text(outlook) + &reason.unwrap_or_default()
}

fn outcome_text(outlook: &Outlook) -> String {
    let signal = outlook.signal;
    let left = outlook.forecast.filter(|forecast| !forecast.latest.is_zero()).map(time_left);
    match (outlook.outcome, left) {
        (_, None) if outlook.forecast.is_none() => format!("{signal} has not recovered"),
        (Outcome::Full, Some(left)) => {
            format!("{signal} runs out in {left}, and no threshold guards it")
        }
        (Outcome::Full, None) => format!("{signal} has run out, and no threshold guards it"),
        (_, Some(left)) => format!("{signal} leads to eviction in {left}"),
        (_, None) => format!("{signal} is past its threshold, so eviction can begin now"),
    }
}

/// Rounds a forecast's time, so that it does not look more precise than it is.
fn roughly(left: Duration) -> String {
    let step = match left.as_secs() {
        0..300 => 1,
        300..7200 => 60,
        7200..36_000 => 600,
        _ => 3600,
    };
    span(Duration::from_secs(left.as_secs().saturating_add(step / 2) / step * step))
}

/// Such as `hard memory.available<100Mi`.
pub fn threshold_text(threshold: &Threshold) -> String {
    format!("{} {}<{threshold}", threshold_kind(threshold), threshold.signal())
}
