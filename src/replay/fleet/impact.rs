//! Works out what the proposed settings would have done to one node of the fleet.

use std::time::Duration;

use evictcast_signals::{Resource, Signal};

use super::figures::NodeSeries;
use super::result::Impact;
use crate::base::figures::Margin;
use crate::discover::settings::Overrides;
use crate::model::player::Player;
use crate::model::what_if::{Comparison, Side, WhatIf};
use crate::storage::entry::SettingsEpoch;

pub struct ImpactBuilder {
    pub what_if: WhatIf,
    /// For each side, whether a threshold was met at its last pass.
    was_met: [bool; 2],
    impact: Impact,
}

/// The thresholds that the node is below at one of the grid's times.
fn breaches<'a>(
    player: &'a Player,
    figures: &'a NodeSeries,
    index: usize,
) -> impl Iterator<Item = Margin> {
    player.thresholds.iter().filter_map(move |&threshold| {
        let signal = threshold.signal();
        let seen = player.adjusted(signal, figures.observation(signal, index)?);
        Some(Margin::new(threshold, seen)).filter(Margin::is_crossed)
    })
}

impl ImpactBuilder {
    pub fn new(epoch: &SettingsEpoch, changes: &Overrides) -> Self {
        let mut what_if = WhatIf::new(changes);
        what_if.adopt(epoch);
        Self { what_if, was_met: [false; 2], impact: Impact::default() }
    }

    pub fn play(&mut self, figures: &NodeSeries) {
        let (grid, mut latest) = (figures.grid, None);
        for index in (0..grid.points).filter(|index| figures.has(*index)) {
            let (time, second) = (grid.timestamp(index), grid.time(index));
            let last = self.impact.last_sample.replace(time);
            let missing = last.map_or(0, |last| second - last.as_second() - grid.step);
            if missing > 0 {
                self.impact.gaps += 1;
                self.impact.gap_seconds += missing;
                self.what_if.skip_gap();
            }
            self.impact.first_sample.get_or_insert(time);
            latest = Some(index);

            self.what_if.play(Some(time), |side, Side { player, episodes, .. }| {
                // On a calm node a pass changes no threshold and no condition. That is nearly
                // every pass, and skipping those is what lets us keep up with the server.
                let is_calm = !self.was_met[side] && !episodes.is_under_pressure();
                if is_calm && breaches(player, figures, index).next().is_none() {
                    return None;
                }
                let mut sample = figures.sample(index);
                player.adjust(&mut sample);
                let assessment =
                    player.assess(Duration::from_secs(second.unsigned_abs()), true, &sample);
                self.was_met[side] =
                    assessment.thresholds.iter().any(|state| state.phase.is_met() == Some(true));
                Some(assessment)
            });
        }
        let approximate = figures.approximate.iter();
        self.impact.approximate.extend(approximate.map(|(signal, from)| (signal.name(), *from)));
        if let Some(index) = latest {
            self.check_latest(figures, index);
        }
    }

    /// Notes what holds at the node's latest sample so far.
    fn check_latest(&mut self, figures: &NodeSeries, index: usize) {
        let [now, proposed] = self.what_if.pair().map(|side| &side.player);
        self.impact.is_over_now = breaches(now, figures, index).next().is_some();
        self.impact.over_at_end = breaches(proposed, figures, index)
            .min_by_key(|Margin { threshold, .. }| (threshold.grace_period(), threshold.signal()));
        let guarded = proposed.guarded_signals().into_iter();
        let unchecked = guarded.filter(|signal| figures.observation(*signal, index).is_none());
        self.impact.unchecked = unchecked.map(Signal::name).collect();
        let memory = figures.observation(Signal::Memory, index);
        self.impact.allocatable_memory_change = memory.map(|seen| {
            let divide =
                |player: &Player| player.policy.allocatable(Resource::Memory, seen.capacity, 0);
            divide(proposed).allocatable - divide(now).allocatable
        });
    }

    /// `None` if the node had no data.
    pub fn finish(self) -> Option<Impact> {
        let Comparison { recorded: now, proposed, certain_until, no_longer_guarded } =
            self.what_if.comparison();
        let impact = Impact { now, proposed, certain_until, no_longer_guarded, ..self.impact };
        impact.last_sample.is_some().then_some(impact)
    }
}
