//! The short phrases that both screens use for a node.

use std::time::Duration;

use evictcast_formats::base::text::span;
use evictcast_formats::terms::roughly;
use evictcast_signals::{Outcome, Outlook, Phase, Resource, Signal};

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

/// As in "evicts in 6m".
pub(super) fn time_left(state: &NodeState, outlook: Option<Outlook>, now: i64) -> String {
    let Some((outlook, forecast)) = outlook.and_then(|it| Some((it, it.forecast?))) else {
        return match state.forecaster {
            Forecaster::Here { has_enough: false } => "not known yet".to_owned(),
            _ => "no steady fall".to_owned(),
        };
    };
    let verb = match outlook.outcome {
        Outcome::Eviction => "evicts",
        Outcome::Full => "full",
    };
    if forecast.latest.is_zero() {
        return format!("{verb} now");
    }
    let left = left_of(forecast.expected, state, now);
    if left < Duration::from_secs(1) {
        return "any moment".to_owned();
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
        return format!("{verb} within {}", span(left));
    }
    format!("{verb} in {}", roughly(left))
}
