//! Replays one node's past through the engine, under one set of settings.

use std::collections::BTreeMap;
use std::time::Duration;

use evictcast_node::model::episodes::Episodes;
use evictcast_signals::{Condition, Engine, Policy, Signal};

use super::history::LoadHistory;

#[derive(Clone, Debug, Default)]
pub(super) struct Trial {
    pub evicts: bool,
    /// By condition, the episodes that began soon after the last.
    pub flaps: BTreeMap<Condition, usize>,
    /// By signal, the furthest that it went under a hard threshold.
    pub short_by: BTreeMap<Signal, i64>,
}

pub(super) fn play(node: &LoadHistory, policy: &Policy) -> Trial {
    let thresholds = policy.thresholds(node.layout);
    let kept = policy.kept_from_pods();
    let mut engine = Engine::new(policy, node.layout);
    let mut trial = Trial::default();
    let mut episodes = Episodes::default();
    let mut was_met = false;
    for (pass, &second) in node.times.iter().enumerate() {
        let is_crossed = thresholds.iter().any(|threshold| {
            node.seen(threshold.signal(), pass, kept)
                .is_some_and(|seen| seen.available < threshold.level(seen.capacity))
        });
        // On a calm node a pass changes nothing, and that is nearly every pass.
        if !(is_crossed || was_met || episodes.is_under_pressure()) {
            continue;
        }
        let assessment = engine.pass(
            Duration::from_secs((second - node.times[0]).unsigned_abs()),
            &node.sample(pass, kept),
        );
        let flaps = episodes.flaps;
        episodes.observe(second, &assessment);
        trial.evicts = trial.evicts || assessment.action.is_some();
        let met = || {
            assessment
                .thresholds
                .iter()
                .filter(|state| state.phase.is_met() == Some(true))
        };
        was_met = met().next().is_some();
        if episodes.flaps > flaps
            && let Some(first) = met().next()
        {
            *trial
                .flaps
                .entry(first.threshold.signal().condition())
                .or_default() += 1;
        }
        for state in met() {
            let signal = state.threshold.signal();
            if let Some(headroom) = state
                .headroom
                .filter(|headroom| *headroom < 0 && state.threshold.is_hard())
            {
                let short_by = trial.short_by.entry(signal).or_default();
                *short_by = headroom.saturating_neg().max(*short_by);
            }
        }
    }
    trial
}
