//! Replays one node's past through the engine, under one set of settings.

use std::collections::BTreeMap;
use std::time::Duration;

use evictcast_node::model::episodes::Episodes;
use evictcast_node::model::what_if::PressureStats;
use evictcast_signals::{Condition, Engine, Policy, Signal};
use jiff::Timestamp;

use super::history::LoadHistory;

/// The low that comes within this many seconds of a crossing is of the same fall.
pub(super) const EPISODE_SECONDS: i64 = 30 * 60;
/// A crossing that comes this soon after the last one is of the same episode.
const SAME_EPISODE: i64 = 15 * 60;

#[derive(Clone, Debug, Default)]
pub(super) struct Trial {
    pub stats: PressureStats,
    /// By condition, the episodes that began soon after the last.
    pub flaps: BTreeMap<Condition, usize>,
    /// By signal, the furthest that it went under a hard threshold.
    pub short_by: BTreeMap<Signal, i64>,
    pub episodes: Vec<Episode>,
}

/// A time for which one resource was under a threshold. Its times are Unix seconds.
#[derive(Clone, Debug)]
pub(super) struct Episode {
    pub began: i64,
    last_met: i64,
    /// When it was furthest under, in the fall that began it, and for which signal.
    pub deepest: i64,
    pub signal: Signal,
    pub headroom: i64,
}

impl Trial {
    pub(super) fn evicts(&self) -> bool {
        self.stats.first_eviction.is_some()
    }

    fn note_met(&mut self, second: i64, signal: Signal, headroom: i64) {
        let mut earlier = self.episodes.iter_mut().rev();
        match earlier.find(|episode| episode.signal.resource() == signal.resource()) {
            Some(episode) if second - episode.last_met <= SAME_EPISODE => {
                episode.last_met = second;
                if headroom < episode.headroom && second - episode.began <= EPISODE_SECONDS {
                    *episode = Episode {
                        deepest: second,
                        signal,
                        headroom,
                        ..*episode
                    };
                }
            }
            _ => self.episodes.push(Episode {
                began: second,
                last_met: second,
                deepest: second,
                signal,
                headroom,
            }),
        }
    }
}

pub(super) fn play(node: &LoadHistory, policy: &Policy) -> Trial {
    let thresholds = policy.thresholds(node.layout);
    let kept = policy.kept_from_pods();
    let mut engine = Engine::new(policy, node.layout);
    let mut trial = Trial::default();
    let mut episodes = Episodes::default();
    let mut first_eviction = None;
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
        if let Some(action) = assessment.action {
            let time = Timestamp::from_second(second).unwrap_or_default();
            first_eviction.get_or_insert((time, action.threshold.signal()));
        }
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
            let Some(headroom @ ..0) = state.headroom else {
                continue;
            };
            trial.note_met(second, signal, headroom);
            if state.threshold.is_hard() {
                let short_by = trial.short_by.entry(signal).or_default();
                *short_by = headroom.saturating_neg().max(*short_by);
            }
        }
    }
    trial.stats = PressureStats::new(&episodes, first_eviction);
    trial
}
