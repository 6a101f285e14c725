//! One node's past under its present settings and under the proposed ones.

use std::time::Duration;

use evictcast_signals::{Observation, Refusal, Resource, Signal, Threshold};
use jiff::Timestamp;

use super::figures::Figures;
use crate::discover::settings::Overrides;
use crate::history::player::{Player, Start};
use crate::report::fleet::{Breach, Judged};
use crate::report::snapshot::threshold_kind;
use crate::report::tally::{Tally, no_longer_guarded};

struct Side {
    player: Player,
    thresholds: Vec<Threshold>,
    tally: Tally,
    /// Whether a threshold was met or a condition held at the last pass.
    is_busy: bool,
}

impl Side {
    /// The thresholds that the figures are below at this time, each with its figures.
    fn met<'a>(
        &'a self,
        figures: &'a Figures,
        index: usize,
    ) -> impl Iterator<Item = (&'a Threshold, Observation)> {
        self.thresholds.iter().filter_map(move |threshold| {
            let signal = threshold.signal();
            let seen = self.player.adjusted(signal, figures.observation(signal, index)?);
            (seen.available < threshold.level(seen.capacity)).then_some((threshold, seen))
        })
    }
}

pub struct Judge {
    sides: [Side; 2],
    judged: Judged,
    /// The Unix second of the last sample.
    last: Option<i64>,
}

impl Judge {
    pub fn new(start: &Start, changes: &Overrides) -> Self {
        let layout = start.settings.layout();
        let sides = [Overrides::default(), changes.clone()].map(|changes| {
            let mut player = Player::new(changes);
            player.adopt(start);
            Side {
                thresholds: player.policy.thresholds(layout),
                player,
                tally: Tally::default(),
                is_busy: false,
            }
        });
        let no_longer_guarded =
            no_longer_guarded(&sides[0].player.policy, &sides[1].player.policy, layout);
        Self { sides, judged: Judged { no_longer_guarded, ..Judged::default() }, last: None }
    }

    pub fn refusal(&self) -> Option<Refusal> {
        self.sides[1].player.refusal().cloned()
    }

    pub fn play(&mut self, figures: &Figures) {
        let mut latest = None;
        for index in (0..figures.grid.points).filter(|index| figures.has(*index)) {
            let second = figures.grid.time(index);
            let missing =
                self.last.replace(second).map_or(0, |last| second - last - figures.grid.step);
            self.judged.gaps += usize::from(missing > 0);
            self.judged.gap_seconds += missing;
            let time = Timestamp::from_second(second).unwrap_or_default();
            self.judged.first_sample.get_or_insert(time);
            (self.judged.last_sample, latest) = (Some(time), Some(index));

            let mut acts = [None; 2];
            for (side, act) in self.sides.iter_mut().zip(&mut acts) {
                // A pass with nothing met and nothing running changes no threshold or condition.
                // That is nearly every pass, and skipping them is what lets us keep up with a server.
                if !side.is_busy && side.met(figures, index).next().is_none() {
                    continue;
                }
                let mut sample = figures.sample(index);
                side.player.adjust(&mut sample);
                let assessment =
                    side.player.assess(Duration::from_secs(second.unsigned_abs()), true, &sample);
                if missing > 0 {
                    side.tally.interrupt();
                }
                side.tally.observe(time, &assessment);
                side.is_busy = side.tally.is_under_pressure()
                    || assessment.thresholds.iter().any(|state| state.phase.is_met() == Some(true));
                *act = assessment.action.map(|action| action.threshold.signal().resource());
            }
            if acts[0] != acts[1] {
                self.judged.certain_until.get_or_insert(time);
            }
        }
        self.judged
            .approximate
            .extend(figures.approximate.iter().map(|(signal, source)| (signal.name(), *source)));
        if let Some(index) = latest {
            self.conclude(figures, index);
        }
    }

    /// What holds at the node's latest sample so far.
    fn conclude(&mut self, figures: &Figures, index: usize) {
        let [now, proposed] = &self.sides;
        self.judged.is_over_now = now.met(figures, index).next().is_some();
        let worst = proposed
            .met(figures, index)
            .min_by_key(|(threshold, _)| (threshold.grace_period(), threshold.signal()));
        self.judged.over_at_end = worst.map(|(threshold, seen)| Breach {
            signal: threshold.signal().name(),
            kind: threshold_kind(threshold),
            available: seen.available,
            threshold: threshold.level(seen.capacity),
            grace_seconds: threshold.grace_period().as_secs(),
        });
        let written =
            proposed.thresholds.iter().filter(|threshold| threshold.copied_from().is_none());
        let unchecked = written
            .map(Threshold::signal)
            .filter(|signal| figures.observation(*signal, index).is_none());
        self.judged.unchecked = unchecked.map(Signal::name).collect();
        self.judged.allocatable_memory_change =
            figures.observation(Signal::Memory, index).map(|seen| {
                let allocatable = |side: &Side| {
                    side.player.policy.allocatable(Resource::Memory, seen.capacity, 0).allocatable
                };
                allocatable(proposed) - allocatable(now)
            });
    }

    pub fn finish(self) -> Judged {
        let [now, proposed] = self.sides.map(|side| side.tally);
        Judged { now, proposed, ..self.judged }
    }
}
