//! Works out what the proposed settings would have done to one node of the fleet.

use std::collections::BTreeSet;
use std::time::Duration;

use evictcast_formats::base::text::bytes;
use evictcast_formats::storage::entry::SettingsEpoch;
use evictcast_node::discover::settings::Overrides;
use evictcast_node::model::foresight::Foresight;
use evictcast_node::model::player::Player;
use evictcast_node::model::what_if::{Comparison, Side, WhatIf};
use evictcast_signals::{Margin, Observation, Reading, Resource, Sample, Signal};

use super::result::Impact;
use crate::prometheus::figures::NodeSeries;

pub(super) struct ImpactBuilder {
    pub what_if: WhatIf,
    /// For each side, whether a threshold was met at its last pass.
    was_met: [bool; 2],
    /// The signals that the proposal bears on.
    changed: BTreeSet<Signal>,
    foresight: Foresight,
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
        let margin = Margin::new(threshold, seen);
        margin.is_crossed().then_some(margin)
    })
}

/// Whether the pods are sure to stay clear of their cgroup's threshold, although their use is
/// unknown. They use no more than the whole node does. A change of the reservation gets no such
/// credit, because the pods' use is all that it acts on.
fn must_fit(now: &Player, proposed: &Player, memory: Option<Observation>) -> bool {
    let kept = proposed.policy.kept_from_pods();
    if kept != now.policy.kept_from_pods() {
        return false;
    }
    let Some(memory) = memory else { return false };
    let least = Observation {
        available: memory.available.saturating_sub(kept),
        capacity: memory.capacity.saturating_sub(kept),
    };
    let mut thresholds = proposed
        .thresholds
        .iter()
        .filter(|threshold| threshold.signal() == Signal::AllocatableMemory);
    thresholds.all(|threshold| !Margin::new(*threshold, least).is_crossed())
}

/// Why the node could not run with the proposed reservations, whatever its thresholds.
fn too_much_reserved(now: &Player, proposed: &Player, sample: &Sample) -> Option<String> {
    let pods = sample.observation(Signal::AllocatableMemory);
    let mut sample = sample.clone();
    if sample.observation(Signal::Memory).is_none()
        && let Some(pods) = pods
    {
        let capacity = pods.capacity.saturating_add(now.policy.kept_from_pods());
        sample.set(
            Signal::Memory,
            Reading::Known(Observation { capacity, ..pods }),
        );
    }
    if let Some(refusal) = proposed.policy.capacity_refusal(&sample) {
        return Some(format!("its kubelet would not start: {}", refusal.cause));
    }
    let pods = proposed.adjusted(Signal::AllocatableMemory, pods?);
    let used = bytes(pods.capacity.saturating_sub(pods.available));
    let limit = bytes(pods.capacity);
    (pods.available < 0)
        .then(|| format!("its pods use {used} of memory, and would be limited to {limit}"))
}

impl ImpactBuilder {
    pub(super) fn new(epoch: &SettingsEpoch, is_assumed: bool, changes: &Overrides) -> Self {
        let mut what_if = WhatIf::new(changes);
        what_if.adopt(epoch);
        let mut changed = what_if.changed_signals();
        // A threshold may equal the one that we assumed, and still be a change for the real node.
        if is_assumed {
            changed.extend(changes.signals_set_in(&what_if.proposed().player.policy));
        }
        Self {
            what_if,
            changed,
            was_met: [false; 2],
            foresight: Foresight::default(),
            impact: Impact::default(),
        }
    }

    pub(super) fn play(&mut self, figures: &NodeSeries) {
        let grid = figures.grid;
        let mut latest = None;
        let proposed = self.what_if.sides.len() - 1;
        for index in (0..grid.points).filter(|index| figures.has(*index)) {
            let time = grid.timestamp(index);
            let second = grid.time(index);
            let last = self.impact.last_sample.replace(time);
            let missing = last.map_or(0, |last| second - last.as_second() - grid.step);
            if missing > 0 {
                self.impact.gaps += 1;
                self.impact.gap_seconds += missing;
                self.what_if.skip_gap();
            }
            self.impact.first_sample.get_or_insert(time);
            latest = Some(index);

            self.what_if.play(
                Some(time),
                |side,
                 Side {
                     player, episodes, ..
                 }| {
                    // On a calm node a pass changes no threshold and no condition. That is nearly
                    // every pass, so those are skipped on the side whose forecast is not scored.
                    let is_calm = !self.was_met[side] && !episodes.is_under_pressure();
                    if side != proposed
                        && is_calm
                        && breaches(player, figures, index).next().is_none()
                    {
                        return None;
                    }
                    let mut sample = figures.sample(index);
                    player.adjust(&mut sample);
                    let assessment =
                        player.assess(Duration::from_secs(second.unsigned_abs()), true, &sample);
                    self.was_met[side] = assessment
                        .thresholds
                        .iter()
                        .any(|state| state.phase.is_met() == Some(true));
                    if side == proposed {
                        self.foresight.observe(second, &assessment);
                    }
                    Some(assessment)
                },
            );
        }

        self.impact
            .approximate
            .extend(figures.approximate.iter().copied());
        if let Some(index) = latest {
            self.check_latest(figures, index);
        }
    }

    /// Notes what holds at the node's latest sample so far.
    fn check_latest(&mut self, figures: &NodeSeries, index: usize) {
        let now = &self.what_if.recorded().player;
        let proposed = &self.what_if.proposed().player;
        self.impact.is_over_now = breaches(now, figures, index).next().is_some();
        self.impact.over_at_end = breaches(proposed, figures, index)
            .min_by_key(|Margin { threshold, .. }| (threshold.grace_period(), threshold.signal()));
        let seen = |signal| figures.observation(signal, index);
        let is_settled = |signal| {
            seen(signal).is_some()
                || (signal == Signal::AllocatableMemory
                    && must_fit(now, proposed, seen(Signal::Memory)))
        };
        let needed = proposed
            .guarded_signals()
            .into_iter()
            .chain(self.changed.iter().copied());
        self.impact.unchecked = needed.filter(|signal| !is_settled(*signal)).collect();
        self.impact.is_change_unchecked = !self.impact.unchecked.is_disjoint(&self.changed);
        self.impact.refusal = too_much_reserved(now, proposed, &figures.sample(index));
        let memory = figures.observation(Signal::Memory, index);
        let allocatable = |player: &Player| {
            Some(
                player
                    .policy
                    .allocatable(Resource::Memory, memory?.capacity, 0)
                    .allocatable,
            )
        };
        self.impact.allocatable_memory = allocatable(proposed);
        self.impact.allocatable_memory_change = allocatable(proposed)
            .zip(allocatable(now))
            .map(|(proposed, now)| proposed - now);
    }

    /// `None` if the node had no data.
    pub(super) fn finish(self) -> Option<Impact> {
        let Comparison {
            recorded: now,
            proposed,
            certain_until,
            no_longer_guarded,
        } = self.what_if.comparison();
        let impact = Impact {
            now,
            proposed,
            certain_until,
            alerts: self.foresight.counts,
            no_longer_guarded,
            ..self.impact
        };
        impact.last_sample.is_some().then_some(impact)
    }
}
