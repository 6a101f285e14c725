//! `status --output json` and `/api/v1/status`.

use std::time::SystemTime;

use evictcast_formats::agent_status::{
    FallStatus, ForecastSeconds, SignalStatus, StallStatus, ThrashingStatus, ThresholdStatus,
};
use evictcast_formats::base::text::rfc3339;
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::terms::{outcome_name, reading_state, unit};
use evictcast_node::host::machine::Machine;
use evictcast_node::host::stall::DAEMONS;
use evictcast_node::model::snapshot::Snapshot;
use evictcast_node::model::thrashing::Thrashing;
use evictcast_node::model::verdict::Verdict;
use evictcast_signals::{ConditionState, Phase, Signal, ThresholdState};
use serde_json::{Map, Value, json};

use crate::findings::finding_json;
use crate::node::{filesystems_json, kubelet_json, refusals_json};
use crate::notes;

pub fn render(snapshot: &Snapshot, machine: &Machine) -> Value {
    let signals = signals(snapshot).map(|(signal, status)| (signal.to_string(), json!(status)));
    let conditions = snapshot
        .assessment
        .conditions
        .iter()
        .zip(&snapshot.transition_times);
    let conditions =
        conditions.map(|(state, since)| (state.condition.to_string(), condition(state, *since)));
    json!({
        "time": rfc3339(snapshot.taken),
        "verdict": Verdict::of_node(snapshot).name(),
        "host": machine,
        "kubelet": kubelet_json(&snapshot.node),
        "signals": signals.collect::<Map<_, _>>(),
        "conditions": conditions.collect::<Map<_, _>>(),
        "filesystems": filesystems_json(&snapshot.node),
        "thrashing": thrashing(&snapshot.thrashing),
        "findings": snapshot.checked.findings.iter().map(finding_json).collect::<Value>(),
        "refusals": refusals_json(&snapshot.node.refusals),
        "notes": notes(&snapshot.node),
    })
}

pub fn signals(snapshot: &Snapshot) -> impl Iterator<Item = (Signal, SignalStatus)> {
    Signal::ALL
        .iter()
        .map(|&name| (name, signal(snapshot, name)))
}

fn signal(snapshot: &Snapshot, signal: Signal) -> SignalStatus {
    let reading = snapshot.sample.get(signal);
    let outlook = snapshot.assessment.outlook(signal);
    SignalStatus {
        state: reading_state(reading).to_owned(),
        reason: reading.reason().map(str::to_owned),
        unit: unit(signal).to_owned(),
        available: reading.observation().map(|seen| seen.available),
        capacity: reading.observation().map(|seen| seen.capacity),
        lowest_1m: snapshot.lowest.get(&signal).copied(),
        thresholds: snapshot
            .assessment
            .thresholds_on(signal)
            .map(threshold)
            .collect(),
        outcome: outlook.map(|outlook| outcome_name(outlook.outcome).to_owned()),
        forecast: outlook
            .and_then(|outlook| outlook.forecast)
            .map(ForecastSeconds::new),
        imminent: outlook.and_then(|outlook| outlook.is_imminent),
        fall: outlook
            .and_then(|outlook| outlook.reason)
            .map(|reason| FallStatus::new(signal, reason)),
    }
}

fn thrashing(
    Thrashing {
        stalls, is_warning, ..
    }: &Thrashing,
) -> ThrashingStatus {
    let stall = |stall: &Result<f64, Unknown>| StallStatus {
        ratio: stall.clone().ok(),
        reason: stall.as_ref().err().map(Unknown::to_string),
    };
    ThrashingStatus {
        warning: *is_warning,
        stalls: DAEMONS
            .map(str::to_owned)
            .into_iter()
            .zip(stalls.iter().map(stall))
            .collect(),
    }
}

fn threshold(state: &ThresholdState) -> ThresholdStatus {
    ThresholdStatus {
        kind: state.threshold.kind().to_string(),
        setting: state.threshold.to_string(),
        copied_from: state
            .threshold
            .copied_from()
            .map(|signal| signal.to_string()),
        value: state.level,
        recovery_value: state.recovery_level,
        headroom: state.headroom,
        met: state.phase.is_met(),
        armed: state.phase.is_met().map(|_| state.phase == Phase::Armed),
        grace_period_seconds: state.threshold.grace_period().as_secs_f64(),
        grace_left_seconds: state.phase.grace_left().map(|left| left.as_secs_f64()),
        crossing: state.crossing.map(ForecastSeconds::new),
    }
}

fn condition(state: &ConditionState, since: SystemTime) -> Value {
    json!({
        "status": state.status.to_string(),
        "reason": state.reason(),
        "message": state.message(),
        "last_transition_time": rfc3339(since),
        "clears_in_seconds": state.clears_in.map(|left| left.as_secs_f64()),
    })
}
