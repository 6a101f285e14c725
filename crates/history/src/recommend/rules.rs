//! The rules that turn a group's history into settings. docs/recommend.md states each.
//!
//! A rule changes a setting only if the history shows that it falls short, and never lowers a
//! guard.

use std::collections::BTreeSet;

use evictcast_formats::base::number::MEBIBYTE;
use evictcast_formats::base::text::{amount, bytes, count, span_of};
use evictcast_signals::{Condition, Key, Policy, Resource, Signal, Threshold};
use serde::Serialize;

use super::draft::Draft;
use super::history::LoadHistory;
use super::pool::{Peak, peak};
use super::trial::play;
use crate::present_settings::{PresentSettings, memory_under};

const DISKS: [Signal; 4] = [
    Signal::NodefsBytes,
    Signal::ImagefsBytes,
    Signal::NodefsInodes,
    Signal::ImagefsInodes,
];

/// A tenth more, rounded up to 50Mi.
/// A week's worst figure is likely to be beaten a little, so proposals add a tenth to it.
fn with_tenth_in_50mi(bytes: i64) -> i64 {
    let step = 50 * MEBIBYTE;
    bytes.saturating_add(bytes / 10).saturating_add(step - 1) / step * step
}

fn in_mebibytes(bytes: i64) -> String {
    format!("{}Mi", bytes / MEBIBYTE)
}

/// A node that was left out of a figure.
#[derive(Serialize)]
pub(super) struct OddNode {
    pub name: String,
    pub why: String,
}

/// A setting on which the data says nothing.
#[derive(Serialize)]
pub(super) struct LeftAlone {
    pub setting: Topic,
    pub why: &'static str,
}

/// The settings that one rule decides.
#[derive(Clone, Copy)]
pub(super) enum Topic {
    MemoryReservation,
    OtherReservations,
    MemoryThresholds,
    Thresholds(Signal),
    ImageGc,
    PodPidsLimit,
}

impl std::fmt::Display for Topic {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(match self {
            Self::MemoryReservation => "kubeReserved.memory",
            Self::Thresholds(signal) => signal.name(),
            Self::OtherReservations => "the reservations of CPU, disk and PIDs",
            Self::MemoryThresholds => "the memory thresholds",
            Self::ImageGc => "image GC",
            Self::PodPidsLimit => "podPidsLimit",
        })
    }
}

impl Serialize for Topic {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

pub(super) struct RuleResults<'a> {
    nodes: &'a [LoadHistory],
    present: &'a PresentSettings,
    /// Every change that a rule has asked for.
    pub wished: Draft,
    /// Those of them that will be proposed.
    accepted: Draft,
    /// The changes of the rule that is being applied, which stand or fall together.
    wish: Draft,
    pub odd: Vec<OddNode>,
    pub left_alone: Vec<LeftAlone>,
    /// What the first line says is wrong, the most important first.
    pub faults: Vec<&'static str>,
    pub notes: Vec<String>,
}

impl<'a> RuleResults<'a> {
    /// `offer` gets each rule's changes, and gives all that have been accepted so far.
    pub(super) fn apply(
        nodes: &'a [LoadHistory],
        present: &'a PresentSettings,
        offer: &mut dyn FnMut(Draft) -> Draft,
    ) -> Self {
        let mut rules = Self {
            nodes,
            present,
            wished: Draft::default(),
            accepted: Draft::default(),
            wish: Draft::default(),
            odd: Vec::new(),
            left_alone: Vec::new(),
            faults: Vec::new(),
            notes: Vec::new(),
        };
        rules.run(Self::reservation, offer);
        rules.run(Self::hard_memory, offer);
        for signal in DISKS {
            rules.run(|rules| rules.hard_disk(signal), offer);
        }
        rules.run(Self::soft_memory, offer);
        rules.run(Self::minimum_reclaim, offer);
        rules.run(Self::image_gc, offer);
        rules.run(Self::pids, offer);
        rules.leave_alone(
            Topic::OtherReservations,
            "nothing here tells the daemons' use of them from the pods'",
        );
        rules
    }

    fn run(&mut self, rule: impl FnOnce(&mut Self), offer: &mut dyn FnMut(Draft) -> Draft) {
        rule(self);
        let wish = std::mem::take(&mut self.wish);
        if !wish.is_empty() {
            self.wished = self.wished.with(&wish);
            self.accepted = offer(wish);
        }
    }

    /// The present settings, with those changes of the earlier rules that were accepted.
    fn policy(&self) -> Policy {
        self.accepted.applied_to(&self.present.policy)
    }

    fn leave_alone(&mut self, setting: Topic, why: &'static str) {
        self.left_alone.push(LeftAlone { setting, why });
    }

    fn usual_nodes(&self) -> impl Iterator<Item = &'a LoadHistory> + use<'a> {
        let odd: BTreeSet<_> = self.odd.iter().map(|odd| odd.name.clone()).collect();
        self.nodes
            .iter()
            .filter(move |node| !odd.contains(&node.name))
    }

    fn capacity(&self, signal: Signal) -> Option<i64> {
        self.nodes
            .iter()
            .filter_map(|node| node.capacity(signal))
            .min()
    }

    fn threshold(&self, signal: Signal, is_hard: bool) -> Option<Threshold> {
        let all = self.policy().thresholds(None).into_iter();
        all.filter(|threshold| threshold.signal() == signal && threshold.is_hard() == is_hard)
            .max_by_key(|threshold| threshold.level(self.capacity(signal).unwrap_or(0)))
    }

    fn level(&self, signal: Signal, is_hard: bool) -> i64 {
        self.threshold(signal, is_hard).map_or(0, |threshold| {
            threshold.level(self.capacity(signal).unwrap_or(0))
        })
    }

    /// The group's figure. A node is odd only if it is more than `floor` above the usual, and is
    /// named only if it would have needed more than `enough`.
    fn figure(
        &mut self,
        what: &str,
        resource: Resource,
        floor: i64,
        enough: i64,
        figure: impl Fn(&LoadHistory) -> Option<i64>,
    ) -> Option<i64> {
        let Peak { value, odd } = peak(self.nodes, floor, figure)?;
        for own in odd.into_iter().filter(|own| own.value > enough) {
            let why = format!(
                "{what} {}, and on the others {} at most",
                amount(resource, own.value),
                amount(resource, value)
            );
            self.odd.push(OddNode {
                name: own.node.to_owned(),
                why,
            });
        }
        Some(value)
    }

    fn interval(&self, blind: i64) -> String {
        match self
            .nodes
            .iter()
            .filter_map(|node| node.step)
            .max()
            .filter(|step| *step > blind)
        {
            Some(step) => format!("between two samples {} apart", span_of(step)),
            None if blind == 10 => "between two passes".to_owned(),
            None => "in a minute".to_owned(),
        }
    }

    fn reservation(&mut self) {
        let reserved = self.present.reserved.value;
        let Some(peak) = self.figure(
            "its use outside pods peaked at",
            Resource::Memory,
            256 * MEBIBYTE,
            reserved,
            |node| node.outside_pods,
        ) else {
            self.leave_alone(
                Topic::MemoryReservation,
                "it takes figures for both the node's memory and the pods'",
            );
            return;
        };
        if peak > reserved {
            let under_other_key = reserved - memory_under(&self.present.policy, Key::KubeReserved);
            let rule =
                "The two reservations together are the peak plus a tenth, rounded up to 50Mi.";
            self.wish.set(
                Key::KubeReserved,
                "memory",
                in_mebibytes(with_tenth_in_50mi(peak) - under_other_key / MEBIBYTE * MEBIBYTE),
                &format!("use outside pods peaked at {}", bytes(peak)),
                rule,
            );
            self.faults
                .push("The daemons use more memory than is reserved for them.");
        } else if reserved > 2 * with_tenth_in_50mi(peak) {
            self.notes.push(format!(
                "Use outside pods peaked at {}, and {} is reserved. That is safe, but {} would do.",
                bytes(peak),
                bytes(reserved),
                in_mebibytes(with_tenth_in_50mi(peak))
            ));
        }
    }

    fn hard_memory(&mut self) {
        let signal = Signal::Memory;
        let level = self.level(Signal::Memory, true);

        let fall = self.figure(
            "its memory fell at once by",
            Resource::Memory,
            128 * MEBIBYTE,
            level,
            |node| {
                if node.step.is_some() {
                    node.signals.get(&signal).map(|history| history.fall)
                } else {
                    None
                }
            },
        );
        let Some((fall, capacity)) = fall.zip(self.capacity(signal)) else {
            self.leave_alone(
                Topic::MemoryThresholds,
                "there are no figures for memory.available",
            );
            return;
        };
        // A higher threshold would cost more memory than it protects. A small node gives up a
        // quarter at most.
        let most = (capacity / 10 / (50 * MEBIBYTE) * 50 * MEBIBYTE)
            .max(500 * MEBIBYTE)
            .min(capacity / 4);
        // The kernel's own memory counts as available, so it kills before the signal reaches zero.
        let killed_at = self
            .usual_nodes()
            .filter(|node| node.oom_kills > 0)
            .filter_map(|node| Some(node.signals.get(&signal)?.lowest))
            .max();
        let needed = fall.saturating_add(killed_at.unwrap_or(0).clamp(0, most / 2));
        if needed > level && with_tenth_in_50mi(needed).min(most) > level {
            let killed = killed_at
                .map(|left| {
                    format!(
                        ", and the OOM killer struck with {} left",
                        bytes(left.max(0))
                    )
                })
                .unwrap_or_default();
            let why = format!(
                "memory fell by up to {} {}{killed}",
                bytes(fall),
                self.interval(10)
            );
            let rule = "The largest fall, and what was left at any OOM kill, plus a tenth, \
                        rounded up to 50Mi. At most a tenth of the node, or 500Mi.";
            self.wish.set(
                Key::EvictionHard,
                signal.name(),
                in_mebibytes(with_tenth_in_50mi(needed).min(most)),
                &why,
                rule,
            );
            self.faults
                .push("Memory can run out between two of the kubelet's passes.");
        }
        if needed > most.max(level) {
            self.notes.push(format!(
                "Memory fell by up to {} at once, which no sensible threshold covers. Give the \
                 pods that do that a memory limit.",
                bytes(fall)
            ));
        }
    }

    fn hard_disk(&mut self, signal: Signal) {
        let level = self.level(signal, true);
        let Some(capacity) = self.capacity(signal) else {
            self.leave_alone(Topic::Thresholds(signal), "there are no such figures");
            return;
        };
        let what = format!("its {signal} fell at once by");
        // A node that differs from the median by under 2% of the disk is not odd.
        let fall = self
            .figure(&what, signal.resource(), capacity / 50, level, |node| {
                Some(node.signals.get(&signal)?.fall)
            })
            .unwrap_or(0);
        // Past a quarter of the disk, a threshold costs more than the evictions that it prevents.
        let percent = (with_tenth(fall).saturating_mul(100) / capacity + 1).min(25);
        if level > 0 && fall > level && percent.saturating_mul(capacity) / 100 > level {
            let why = format!(
                "it fell by up to {} {}",
                amount(signal.resource(), fall),
                self.interval(60)
            );
            self.wish.set(
                Key::EvictionHard,
                signal.name(),
                format!("{percent}%"),
                &why,
                "The largest fall plus a tenth, rounded up to a whole percent. At most 25%.",
            );
            self.faults
                .push("A disk can fill before the kubelet has measured it again.");
        }
    }

    /// The seconds that a node spent between the two levels just before each fall through the
    /// lower.
    fn stays(node: &LoadHistory, hard: i64, soft: i64) -> Vec<i64> {
        let mut entered = None;
        let mut stays = Vec::new();
        for (pass, second) in node.times.iter().enumerate() {
            match node
                .seen(Signal::Memory, pass, 0)
                .map(|seen| seen.available)
            {
                Some(left) if left < hard => {
                    if let Some(since) = entered.take() {
                        stays.push(second - since);
                    }
                }
                Some(left) if left < soft => entered = entered.or(Some(*second)),
                _ => entered = None,
            }
        }
        stays
    }

    fn soft_memory(&mut self) {
        let signal = Signal::Memory;
        let hard = self.level(Signal::Memory, true);
        let name = signal.name();
        let soft = in_mebibytes(hard.saturating_mul(3) / 2);
        if self.threshold(signal, false).is_some() {
            if self.level(signal, false) <= hard {
                self.wish.set(
                    Key::EvictionSoft,
                    name,
                    soft,
                    "it would be no higher than the hard threshold",
                    "Half as much again as the hard threshold.",
                );
            }
            return;
        }
        let stays = self
            .usual_nodes()
            .flat_map(|node| Self::stays(node, hard, hard.saturating_mul(3) / 2))
            .filter(|seconds| *seconds >= 120);
        let stays: Vec<_> = stays.collect();
        // One slow fall is no habit. Each must have lasted 2 minutes, so that half of it is a
        // useful grace.
        if stays.len() < 2 {
            return;
        }
        let Some(shortest) = stays.iter().min() else {
            return;
        };
        let mut draft = Draft::default();
        // Half of the quickest fall, in whole half minutes. Over 2 minutes would leave pods little
        // time to stop.
        let grace = (shortest / 2 / 30 * 30).min(120);
        let why = format!(
            "memory sank slowly to the hard threshold {}, which gives a pod no time to stop",
            count(stays.len(), "time")
        );
        draft.set(
            Key::EvictionSoft,
            name,
            soft,
            &why,
            "Half as much again as the hard threshold.",
        );
        draft.set(
            Key::EvictionSoftGracePeriod,
            name,
            format!("{grace}s"),
            &format!("the quickest of those took {}", span_of(*shortest)),
            "Half of that time, from 1m to 2m.",
        );
        if self
            .policy()
            .setting(Key::MaxPodGracePeriod)
            .integer()
            .unwrap_or(0)
            <= 0
        {
            draft.set(
                Key::MaxPodGracePeriod,
                "",
                30,
                "without it a soft eviction gives no time either",
                "A pod's default grace period.",
            );
        }
        self.wish = draft;
    }

    fn minimum_reclaim(&mut self) {
        let policy = self.policy();
        let trials: Vec<_> = self.usual_nodes().map(|node| play(node, &policy)).collect();
        for signal in [Signal::Memory, Signal::NodefsBytes, Signal::ImagefsBytes] {
            let is_its = |short: &Signal| {
                *short == signal
                    || (signal == Signal::Memory && *short == Signal::AllocatableMemory)
            };
            let flaps: usize = trials
                .iter()
                .filter(|trial| trial.short_by.keys().any(is_its))
                .filter_map(|trial| trial.flaps.get(&signal.condition()))
                .sum();
            if flaps >= 2
                && policy
                    .entry(Key::EvictionMinimumReclaim, signal.name())
                    .is_none()
            {
                let (value, rule) = match signal.condition() {
                    Condition::MemoryPressure => (
                        in_mebibytes(self.level(signal, true) / 2),
                        "Half of the hard threshold.",
                    ),
                    _ => ("5%".to_owned(), "A twentieth of the disk."),
                };
                self.wish.set(
                    Key::EvictionMinimumReclaim,
                    signal.name(),
                    value,
                    &format!(
                        "{} came back within 15 minutes {}",
                        signal.condition(),
                        count(flaps, "time")
                    ),
                    rule,
                );
                self.faults.push("Pressure comes and goes.");
            }
        }
    }

    fn image_gc(&mut self) {
        let signal = Signal::ImagefsBytes;
        let fullest = self
            .usual_nodes()
            .filter_map(|node| node.signals.get(&signal))
            .map(|history| 100 - history.lowest.saturating_mul(100) / history.capacity)
            .max();
        let Some((fullest, capacity)) = fullest.zip(self.capacity(signal)) else {
            self.leave_alone(Topic::ImageGc, "there are no figures for imagefs.available");
            return;
        };
        let evicts_at = 100
            - (self
                .level(signal, true)
                .max(self.level(signal, false))
                .saturating_mul(100)
                + capacity / 2)
                / capacity;
        let high = self
            .policy()
            .setting(Key::ImageGcHigh)
            .integer()
            .unwrap_or(0);
        let low = self
            .policy()
            .setting(Key::ImageGcLow)
            .integer()
            .unwrap_or(0);
        // Five points are what a disk can gain between two looks of image GC. A level of 100 turns
        // that off on purpose, and a kubelet that evicts at under half full leaves it no
        // room.
        if fullest >= evicts_at - 5 && high > evicts_at - 5 && high < 100 && evicts_at >= 50 {
            let why = format!(
                "imagefs was up to {fullest}% full, and the kubelet evicts at {evicts_at}%"
            );
            self.wish.set(
                Key::ImageGcHigh,
                "",
                evicts_at - 10,
                &why,
                "Ten points before the kubelet evicts, since image GC looks only every five \
                 minutes.",
            );
            if low > evicts_at - 15 {
                self.wish.set(
                    Key::ImageGcLow,
                    "",
                    evicts_at - 15,
                    "it must stay under the high level",
                    "Five points under the high level.",
                );
            }
            self.faults
                .push("Image GC starts too late to prevent DiskPressure.");
        }
    }

    fn pids(&mut self) {
        let signal = Signal::Pids;
        let policy = self.policy();
        let used = |node: &LoadHistory| {
            node.signals
                .get(&signal)
                .map(|history| history.capacity - history.lowest)
        };
        let Some((peak, capacity)) = self
            .nodes
            .iter()
            .filter_map(used)
            .max()
            .zip(self.capacity(signal))
        else {
            self.leave_alone(
                Topic::PodPidsLimit,
                "there are no figures for pid.available",
            );
            return;
        };
        // A single node counts here, because a pod that forks without end can land on any.
        if peak > capacity / 2 && policy.setting(Key::PodPidsLimit).integer() <= Some(0) {
            let why = format!("up to {peak} of {capacity} PIDs were in use");
            self.wish.set(
                Key::PodPidsLimit,
                "",
                (capacity / 4).max(1024),
                &why,
                "A quarter of the node's PIDs, once over half of them have been in use.",
            );
            if self.threshold(signal, true).is_none() && policy.version().observes(signal) {
                self.wish.set(
                    Key::EvictionHard,
                    signal.name(),
                    "10%",
                    &why,
                    "A tenth of the node's PIDs.",
                );
            }
            self.faults.push("One pod can use up the node's PIDs.");
        }
    }
}

fn with_tenth(amount: i64) -> i64 {
    amount.saturating_add(amount / 10)
}
