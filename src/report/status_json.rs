//! `status --output json` and `/api/v1/status`.

use std::time::SystemTime;

use evictcast_signals::{ConditionState, Phase, Signal, ThresholdState};
use serde_json::{Map, Value, json};

use super::node::{filesystems_json, kubelet_json, refusals_json};
use super::snapshot::{Snapshot, reading_state, threshold_kind, unit};
use super::{forecast, notes};
use crate::host::machine::Machine;

pub fn render(snapshot: &Snapshot, machine: &Machine) -> Value {
    let signals = Signal::ALL.iter().map(|&name| (name.to_string(), signal(snapshot, name)));
    let conditions = snapshot.assessment.conditions.iter().zip(&snapshot.transitions);
    let conditions =
        conditions.map(|(state, since)| (state.condition.to_string(), condition(state, *since)));
    json!({
        "time": timestamp(snapshot.taken),
        "host": machine,
        "kubelet": kubelet_json(&snapshot.node),
        "signals": signals.collect::<Map<_, _>>(),
        "conditions": conditions.collect::<Map<_, _>>(),
        "filesystems": filesystems_json(&snapshot.node),
        "findings": snapshot.checked.findings,
        "refusals": refusals_json(&snapshot.node.refusals),
        "notes": notes(&snapshot.node),
    })
}

fn signal(snapshot: &Snapshot, signal: Signal) -> Value {
    let reading = snapshot.sample.get(signal);
    let outlook = snapshot.assessment.outlook(signal);
    json!({
        "state": reading_state(reading),
        "reason": reading.reason(),
        "unit": unit(signal),
        "available": reading.observation().map(|seen| seen.available),
        "capacity": reading.observation().map(|seen| seen.capacity),
        "lowest_1m": snapshot.lowest.get(&signal),
        "thresholds": snapshot.assessment.thresholds_on(signal).map(threshold).collect::<Value>(),
        "outcome": outlook.map(|outlook| forecast::outcome_name(outlook.outcome)),
        "forecast": outlook.and_then(|outlook| outlook.forecast).map(forecast::json),
        "imminent": outlook.and_then(|outlook| outlook.is_imminent),
    })
}

fn threshold(state: &ThresholdState) -> Value {
    json!({
        "kind": threshold_kind(&state.threshold),
        "setting": state.threshold.to_string(),
        "copied_from": state.threshold.copied_from().map(Signal::name),
        "value": state.level,
        "recovery_value": state.recovery_level,
        "headroom": state.headroom,
        "met": state.phase.is_met(),
        "armed": state.phase.is_met().map(|_| state.phase == Phase::Armed),
        "grace_period_seconds": state.threshold.grace_period().as_secs_f64(),
        "grace_left_seconds": state.phase.grace_left().map(|left| left.as_secs_f64()),
        "crossing": state.crossing.map(forecast::json),
    })
}

fn condition(state: &ConditionState, since: SystemTime) -> Value {
    json!({
        "status": state.status.to_string(),
        "reason": state.reason(),
        "message": state.message(),
        "last_transition_time": timestamp(since),
        "clears_in_seconds": state.clears_in.map(|left| left.as_secs_f64()),
    })
}

pub fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time.max(SystemTime::UNIX_EPOCH)).to_string()
}
