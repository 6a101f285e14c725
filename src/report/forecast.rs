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

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use evictcast_signals::{Engine, Observation, Reading, Signal};

    use super::*;
    use crate::report::snapshot::Snapshot;
    use crate::report::{status_json, status_text};
    use crate::testing::{Tree, node_of};

    #[test]
    fn status_shows_a_forecast_once_there_is_one() {
        let tree = Tree::with_kubelet("evictionHard: {memory.available: 1Gi}");
        let host = tree.host();
        let node = node_of(&host);
        let (mut engine, read) =
            (Engine::new(node.policy(), node.layout()), host.sample(&node.plan));
        let mut snapshot = Snapshot::first(node.into(), read, SystemTime::UNIX_EPOCH, &[]);
        assert!(!status_text::render(&snapshot, &Default::default()).contains("CROSSES IN"));

        // At 4Mi a second, 1200Mi are left above the threshold at the end.
        for at in (0..=900_i64).step_by(10) {
            let seen = Observation { available: (5824 - 4 * at) << 20, capacity: 8 << 30 };
            snapshot.sample.set(Signal::Memory, Reading::Known(seen));
            snapshot.assessment =
                engine.observe(Duration::from_secs(at.unsigned_abs()), &snapshot.sample);
        }
        let text = status_text::render(&snapshot, &Default::default());
        let text = anstream::adapter::strip_str(&text).to_string();
        assert!(
            text.starts_with("IMMINENT: memory.available leads to eviction in 5m.\n"),
            "{text}"
        );
        assert!(text.contains("CROSSES IN") && text.contains("░  5m\n"), "{text}");
        let status = status_json::render(&snapshot, &Default::default());
        let memory = &status["signals"]["memory.available"];
        assert_eq!(memory["imminent"], true);
        assert_eq!(memory["forecast"]["expected_seconds"], 300.0);
        assert_eq!(memory["thresholds"][0]["crossing"], memory["forecast"]);

        for at in (910..=2700).step_by(10) {
            snapshot.assessment = engine.observe(Duration::from_secs(at), &snapshot.sample);
        }
        let text = status_text::render(&snapshot, &Default::default());
        assert!(text.contains("WARNED: memory.available has stopped falling"), "{text}");

        let day = Duration::from_secs(86_400);
        snapshot.assessment.outlooks[0].forecast = Some(Forecast::new(day, day, day));
        let text = status_text::render(&snapshot, &Default::default());
        assert!(text.contains("WARNED: memory.available falls only slowly,"), "{text}");
    }
}
