//! Plays one node's past under the settings of the time and under proposed ones, and compares them.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use evictcast_formats::base::text::as_text;
use evictcast_formats::storage::entry::SettingsEpoch;
use evictcast_signals::{Assessment, Condition, Filesystem, Refusal, Resource, Signal, Threshold};
use jiff::Timestamp;
use serde::Serialize;

use super::episodes::Episodes;
use super::player::Player;
use crate::discover::settings::Overrides;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Comparison {
    pub recorded: PressureStats,
    pub proposed: PressureStats,
    /// The first pass at which one kubelet evicts and the other does not, if there is one.
    pub certain_until: Option<Timestamp>,
    /// The signals that lose their last threshold.
    pub no_longer_guarded: BTreeSet<Signal>,
}

/// What the past comes to under one set of settings.
#[derive(Clone, Debug, Default, Serialize)]
pub struct PressureStats {
    pub episodes: usize,
    /// The time for which any condition was True.
    pub pressure_seconds: i64,
    pub flaps: usize,
    /// When the kubelet first had to act. On a disk, reclaim may have been enough.
    pub first_eviction: Option<Timestamp>,
    #[serde(serialize_with = "as_text")]
    pub first_eviction_signal: Option<Signal>,
    #[serde(skip)]
    by_condition: Episodes,
}

impl PressureStats {
    pub fn new(episodes: &Episodes, first_eviction: Option<(Timestamp, Signal)>) -> Self {
        Self {
            episodes: episodes.total(),
            pressure_seconds: episodes.seconds,
            flaps: episodes.flaps,
            first_eviction: first_eviction.map(|(time, _)| time),
            first_eviction_signal: first_eviction.map(|(_, signal)| signal),
            by_condition: episodes.clone(),
        }
    }
}

/// How much worse the proposed settings are. Harms compare field by field, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Harm {
    /// It is greater if only the proposed settings evict.
    evicts: Ordering,
    more_pressure_seconds: i64,
    more_episodes: isize,
}

impl Harm {
    pub const NONE: Self = Self {
        evicts: Ordering::Equal,
        more_pressure_seconds: 0,
        more_episodes: 0,
    };

    /// Less pressure of one kind does not make up for more of another.
    pub fn of(now: &PressureStats, proposed: &PressureStats) -> Self {
        let mut worst = Self::NONE;
        let mut best = Self::NONE;
        for &condition in Condition::ALL {
            let now = now.by_condition.of(condition);
            let proposed = proposed.by_condition.of(condition);
            let harm = Self {
                evicts: proposed.evicts.cmp(&now.evicts),
                more_pressure_seconds: proposed.seconds - now.seconds,
                more_episodes: proposed.episodes.cast_signed() - now.episodes.cast_signed(),
            };
            worst = worst.max(harm);
            best = best.min(harm);
        }
        if worst > Self::NONE { worst } else { best }
    }
}

pub struct WhatIf {
    /// The recorded settings, and then the proposed ones if anything is proposed.
    pub sides: Vec<Side>,
    certain_until: Option<Timestamp>,
}

pub struct Side {
    pub player: Player,
    pub episodes: Episodes,
    first_eviction: Option<(Timestamp, Signal)>,
}

impl WhatIf {
    pub fn new(changes: &Overrides) -> Self {
        let side = |changes| Side {
            player: Player::new(changes),
            episodes: Episodes::default(),
            first_eviction: None,
        };
        let mut sides = vec![side(Overrides::default())];
        if !changes.is_empty() {
            sides.push(side(changes.clone()));
        }
        Self {
            sides,
            certain_until: None,
        }
    }

    /// The side with the settings of the time.
    pub fn recorded(&self) -> &Side {
        &self.sides[0]
    }

    /// With nothing proposed it is the recorded side.
    pub fn proposed(&self) -> &Side {
        &self.sides[self.sides.len() - 1]
    }

    pub fn adopt(&mut self, epoch: &SettingsEpoch) {
        for side in &mut self.sides {
            side.player.adopt(epoch);
        }
    }

    /// What the kubelet would refuse of the proposed settings.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.sides.get(1)?.player.refusal()
    }

    /// The signals that the proposed thresholds and reservations act on differently.
    pub fn changed_signals(&self) -> BTreeSet<Signal> {
        let now = &self.recorded().player;
        let proposed = &self.proposed().player;
        let new = proposed
            .thresholds
            .iter()
            .filter(|threshold| !now.thresholds.contains(threshold));
        let mut changed: BTreeSet<_> = new.map(Threshold::signal).collect();
        changed.retain(|signal| signal.filesystem() != Some(Filesystem::Containerfs));

        let is_moved =
            |resource| now.policy.reserved(resource) != proposed.policy.reserved(resource);
        let limits_pods = now.policy.kept_from_pods() != proposed.policy.kept_from_pods();
        if limits_pods {
            changed.insert(Signal::AllocatableMemory);
        }
        if is_moved(Resource::Memory) && !limits_pods {
            changed.insert(Signal::Memory);
        }
        if is_moved(Resource::Storage) {
            changed.insert(Signal::NodefsBytes);
        }
        changed
    }

    /// Those of [`Self::changed_signals`] that the user would name. A new memory threshold is
    /// copied to the pods' cgroup too, but that is named only if a reservation has moved.
    pub fn named_changes(&self) -> BTreeSet<Signal> {
        let now = self.recorded().player.policy.kept_from_pods();
        let proposed = self.proposed().player.policy.kept_from_pods();
        let mut changed = self.changed_signals();
        changed.retain(|signal| *signal != Signal::AllocatableMemory || now != proposed);
        changed
    }

    pub fn skip_gap(&mut self) {
        for side in &mut self.sides {
            side.episodes.skip_gap();
        }
    }

    /// Plays one sample. `assess` gets each side with its index, and may skip it by giving `None`.
    /// With no `time` the sample only warms the engines up, and is not counted.
    pub fn play(
        &mut self,
        time: Option<Timestamp>,
        mut assess: impl FnMut(usize, &mut Side) -> Option<Assessment>,
    ) {
        let mut evicts_for = [None; 2];
        for (index, side) in self.sides.iter_mut().enumerate() {
            let Some((assessment, time)) = assess(index, side).zip(time) else {
                continue;
            };
            side.episodes.observe(time.as_second(), &assessment);
            let signal = assessment.action.map(|action| action.threshold.signal());
            side.first_eviction = side.first_eviction.or(signal.map(|signal| (time, signal)));
            evicts_for[index] = signal.map(Signal::resource);
        }
        if evicts_for[0] != evicts_for[self.sides.len() - 1] {
            self.certain_until = self.certain_until.or(time);
        }
    }

    pub fn comparison(&self) -> Comparison {
        let stats = |side: &Side| PressureStats::new(&side.episodes, side.first_eviction);
        let recorded = stats(self.recorded());
        let proposed = stats(self.proposed());
        let before = self.recorded().player.guarded_signals();
        let after = self.proposed().player.guarded_signals();
        let no_longer_guarded = before.difference(&after).copied().collect();
        Comparison {
            recorded,
            proposed,
            certain_until: self.certain_until,
            no_longer_guarded,
        }
    }
}
