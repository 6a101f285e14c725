//! A forecast in words and in JSON.

use std::time::Duration;

use evictcast_signals::{Forecast, Outcome, Outlook};
use serde_json::{Value, json};

use crate::text::span;

/// The word for an outcome in JSON and metrics.
pub fn outcome_name(outcome: Outcome) -> &'static str {
    if outcome == Outcome::Full { "full" } else { "eviction" }
}

pub fn json(forecast: Forecast) -> Value {
    json!({
        "expected_seconds": forecast.expected.as_secs_f64(),
        "earliest_seconds": forecast.earliest.as_secs_f64(),
        "latest_seconds": forecast.latest.as_secs_f64(),
    })
}

/// Such as `14m (9m to 25m)`.
pub fn brief(forecast: Forecast) -> String {
    let [expected, earliest, latest] =
        [forecast.expected, forecast.earliest, forecast.latest].map(roughly);
    match forecast.latest {
        Duration::ZERO => "now".to_owned(),
        _ if earliest == latest => expected,
        _ => format!("{expected} ({earliest} to {latest})"),
    }
}

/// What a warning says.
pub fn sentence(outlook: &Outlook) -> String {
    let signal = outlook.signal;
    let left = outlook.forecast.filter(|forecast| !forecast.latest.is_zero()).map(brief);
    match (outlook.outcome, left) {
        (Outcome::Full, Some(left)) => {
            format!("{signal} runs out in {left}, and no threshold guards it")
        }
        (Outcome::Full, None) => format!("{signal} has run out, and no threshold guards it"),
        (_, Some(left)) => format!("{signal} leads to eviction in {left}"),
        (_, None) => format!("{signal} is past its threshold, so eviction can begin now"),
    }
}

/// A span without the digits that a forecast cannot vouch for.
fn roughly(left: Duration) -> String {
    let step = match left.as_secs() {
        0..300 => 1,
        300..7200 => 60,
        7200..36_000 => 600,
        _ => 3600,
    };
    span(Duration::from_secs(left.as_secs().saturating_add(step / 2) / step * step))
}
