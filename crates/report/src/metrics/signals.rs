//! The metrics of signals, thresholds, timers and conditions.

use std::collections::BTreeMap;
use std::time::SystemTime;

use evictcast_formats::terms::{reading_state, unit};
use evictcast_signals::{Assessment, Phase, Sample, Signal, Status, ThresholdState};

use super::{Scrape, forecast, unix_seconds};

pub(crate) fn add(
    scrape: &mut Scrape,
    sample: &Sample,
    assessment: &Assessment,
    lowest: &BTreeMap<Signal, i64>,
) {
    for &signal in Signal::ALL {
        let reading = sample.get(signal);
        let label = ("signal", signal.name());
        for state in ["known", "absent", "unknown"] {
            let help = "Whether the signal was read, is not observed by the kubelet either, or \
                        could not be read.";
            let is_current = state == reading_state(reading);
            scrape.add(
                "signal_state",
                help,
                &[label, ("state", state)],
                f64::from(is_current),
            );
        }
        let seen = reading.observation();
        let (available, capacity) = seen.map(|seen| (seen.available, seen.capacity)).unzip();
        let least = lowest.get(&signal).copied();
        for (name, help, value) in [
            (
                "available",
                "What is available, as the kubelet measures it.",
                available,
            ),
            (
                "capacity",
                "The capacity that a percentage threshold applies to.",
                capacity,
            ),
            (
                "lowest",
                "The least that was available in the last minute.",
                least,
            ),
        ] {
            let name = format!("signal_{name}_{}", unit(signal));
            scrape.add(&name, help, &[label], value.map(|value| value as f64));
        }
        for is_hard in [true, false] {
            // A signal can have two hard thresholds, such as a soft one with no grace. The one
            // that is met first stands for both.
            let states = assessment.thresholds_on(signal);
            let states = states.filter(|state| state.threshold.is_hard() == is_hard);
            if let Some(state) = states.max_by_key(|state| (state.phase.is_met(), state.level)) {
                add_threshold(scrape, state);
            }
        }
    }

    for outlook in &assessment.outlooks {
        forecast::add_outlook(scrape, outlook);
    }

    for state in &assessment.conditions {
        let label = ("condition", state.condition.name());
        for (word, status) in [
            ("true", Status::True),
            ("false", Status::False),
            ("unknown", Status::Unknown),
        ] {
            let help = "The node's condition, in the shape of kube_node_status_condition.";
            let is_current = state.status == status;
            scrape.add(
                "node_condition",
                help,
                &[label, ("status", word)],
                f64::from(is_current),
            );
        }
        let help = "While the condition is true, the least time until it can clear.";
        let left = state.clears_in.map(|left| left.as_secs_f64());
        scrape.add("node_condition_clears_in_seconds", help, &[label], left);
    }
}

fn add_threshold(scrape: &mut Scrape, state: &ThresholdState) {
    let threshold = &state.threshold;
    let signal = state.threshold.signal();
    let labels = [("kind", threshold.kind().name()), ("signal", signal.name())];
    for (name, help, value) in [
        (
            "threshold",
            "The threshold is met when less than this is available.",
            state.level,
        ),
        (
            "threshold_headroom",
            "Available less the threshold. Negative below it.",
            state.headroom,
        ),
        (
            "threshold_recovery",
            "The threshold plus its minimum reclaim.",
            state.recovery_level,
        ),
    ] {
        let name = format!("{name}_{}", unit(signal));
        scrape.add(&name, help, &labels, value.map(|value| value as f64));
    }
    forecast::add_crossing(scrape, &labels, state.crossing);
    let met = state.phase.is_met();
    let help = "Whether the threshold was met at the last pass.";
    scrape.add("threshold_met", help, &labels, met.map(f64::from));
    let help =
        "Whether the threshold is past its grace period, so that the kubelet reclaims or evicts.";
    let is_armed = met.map(|_| state.phase == Phase::Armed);
    scrape.add("threshold_armed", help, &labels, is_armed.map(f64::from));
    if !threshold.is_hard() {
        let help = "How long a soft threshold must stay met before the kubelet acts.";
        let grace_period = threshold.grace_period().as_secs_f64();
        scrape.add(
            "threshold_grace_period_seconds",
            help,
            &labels,
            grace_period,
        );
        let help = "While a soft threshold is met, what is left of its grace period.";
        let left = state.phase.grace_left().map(|left| left.as_secs_f64());
        scrape.add("threshold_grace_left_seconds", help, &labels, left);
    }
}

pub(crate) fn add_transitions(
    scrape: &mut Scrape,
    assessment: &Assessment,
    transition_times: &[SystemTime],
) {
    for (state, since) in assessment.conditions.iter().zip(transition_times) {
        let name = "node_condition_last_transition_timestamp_seconds";
        let help = "When the condition took its status.";
        scrape.add(
            name,
            help,
            &[("condition", state.condition.name())],
            unix_seconds(*since),
        );
    }
}
