//! The metrics of signals, thresholds, timers and conditions.

use std::collections::BTreeMap;
use std::time::SystemTime;

use evictcast_signals::{Assessment, Phase, Sample, Signal, Status, ThresholdState};

use super::{Scrape, forecast, unix_seconds};
use crate::base::terms::{reading_state, threshold_kind, unit};

pub fn add(
    scrape: &mut Scrape,
    sample: &Sample,
    assessment: &Assessment,
    lowest: &BTreeMap<Signal, i64>,
) {
    for &signal in Signal::ALL {
        let (reading, label) = (sample.get(signal), ("signal", signal.name()));
        for state in ["known", "absent", "unknown"] {
            let help = "Whether the signal was read, is not observed by the kubelet either, or could not be read.";
            scrape.add(
                "signal_state",
                help,
                &[label, ("state", state)],
                f64::from(state == reading_state(reading)),
            );
        }
        let seen = reading.observation();
        for (name, help, value) in [
            (
                "available",
                "What is available, as the kubelet measures it.",
                seen.map(|seen| seen.available),
            ),
            (
                "capacity",
                "The capacity that a percentage threshold applies to.",
                seen.map(|seen| seen.capacity),
            ),
            (
                "lowest",
                "The least that was available in the last minute.",
                lowest.get(&signal).copied(),
            ),
        ] {
            scrape.add(
                &format!("signal_{name}_{}", unit(signal)),
                help,
                &[label],
                value.map(|v| v as f64),
            );
        }
        for is_hard in [true, false] {
            // A signal can have two hard thresholds, such as a soft one with no grace. The one
            // that is met first stands for both.
            let states = assessment
                .thresholds_on(signal)
                .filter(|state| state.threshold.is_hard() == is_hard);
            if let Some(state) = states.max_by_key(|state| (state.phase.is_met(), state.level)) {
                add_threshold(scrape, state);
            }
        }
    }

    assessment.outlooks.iter().for_each(|outlook| forecast::add_outlook(scrape, outlook));

    for state in &assessment.conditions {
        let label = ("condition", state.condition.name());
        for (word, status) in
            [("true", Status::True), ("false", Status::False), ("unknown", Status::Unknown)]
        {
            let help = "The node's condition, in the shape of kube_node_status_condition.";
            scrape.add(
                "node_condition",
                help,
                &[label, ("status", word)],
                f64::from(state.status == status),
            );
        }
        let help = "While the condition is true, the least time until it can clear.";
        scrape.add(
            "node_condition_clears_in_seconds",
            help,
            &[label],
            state.clears_in.map(|left| left.as_secs_f64()),
        );
    }
}

fn add_threshold(scrape: &mut Scrape, state: &ThresholdState) {
    let (threshold, signal) = (&state.threshold, state.threshold.signal());
    let labels = [("kind", threshold_kind(threshold)), ("signal", signal.name())];
    for (name, help, value) in [
        ("threshold", "The threshold is met when less than this is available.", state.level),
        ("threshold_headroom", "Available less the threshold. Negative below it.", state.headroom),
        ("threshold_recovery", "The threshold plus its minimum reclaim.", state.recovery_level),
    ] {
        scrape.add(
            &format!("{name}_{}", unit(signal)),
            help,
            &labels,
            value.map(|value| value as f64),
        );
    }
    forecast::add_crossing(scrape, &labels, state.crossing);
    let met = state.phase.is_met();
    for (name, help, value) in [
        ("threshold_met", "Whether the threshold was met at the last pass.", met.map(f64::from)),
        (
            "threshold_armed",
            "Whether the threshold is past its grace period, so that the kubelet reclaims or evicts.",
            met.map(|_| f64::from(state.phase == Phase::Armed)),
        ),
        (
            "threshold_grace_period_seconds",
            "How long a soft threshold must stay met before the kubelet acts.",
            (!threshold.is_hard()).then(|| threshold.grace_period().as_secs_f64()),
        ),
        (
            "threshold_grace_left_seconds",
            "While a soft threshold is met, what is left of its grace period.",
            state
                .phase
                .grace_left()
                .filter(|_| !threshold.is_hard())
                .map(|left| left.as_secs_f64()),
        ),
    ] {
        scrape.add(name, help, &labels, value);
    }
}

pub fn add_transitions(scrape: &mut Scrape, assessment: &Assessment, transitions: &[SystemTime]) {
    for (state, since) in assessment.conditions.iter().zip(transitions) {
        let (name, help) = (
            "node_condition_last_transition_timestamp_seconds",
            "When the condition took its status.",
        );
        scrape.add(name, help, &[("condition", state.condition.name())], unix_seconds(*since));
    }
}
