//! One made-up signal from the agent's start, and the passes at which it caused an eviction.

use crate::dice::Dice;
use crate::images::Images;
use crate::inputs::{Question, ResourceKind};
use crate::leak::Leak;
use crate::load::Load;
use crate::{DAY, HOUR, MINUTE, PASS, passes, shapes};

pub struct Episode {
    /// Its capacity is 1 and its level 0.
    pub question: Question,
    pub headroom: Vec<f64>,
    pub evictions: Vec<usize>,
    /// How many passes have a known outcome.
    pub known: usize,
    pub jitter: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A daily cycle, a heap and batch jobs.
    Services,
    /// Logs, scratch files and perhaps images.
    Disk,
    /// Little but noise, or nothing at all.
    Calm,
    /// It sits just above its level.
    Near,
    /// Large swings of many sorts, which may cross again and again.
    Restless,
}

/// What the everyday load leaves.
struct Node {
    headroom: Vec<f64>,
    /// What a culprit must use, about.
    room: f64,
    jitter: f64,
    /// The level at which images are collected, and how far above it that stops.
    collection: Option<(f64, f64)>,
    images: Option<Images>,
}

impl Episode {
    /// A bold shape, with little or no noise.
    pub fn shape(dice: &mut Dice) -> Self {
        let resource = dice.pick(&[
            (2, ResourceKind::Memory),
            (2, ResourceKind::Bytes),
            (1, ResourceKind::Count),
        ]);
        let jitter = if dice.chance(0.5) { dice.wide(1e-4..0.02) } else { 0.0 };
        let mut headroom = shapes::headroom(dice);
        headroom.iter_mut().for_each(|left| *left -= jitter * dice.even(0.0..1.0));
        let question = Question {
            resource,
            capacity: 1.0,
            level: 0.0,
            grace: dice.pick(&[(3, 0.0), (1, 1.0)]) * dice.wide(30.0..10.0 * MINUTE),
            waited: None,
            collection: (resource == ResourceKind::Bytes && dice.chance(0.6))
                .then(|| dice.even(0.04..0.18)),
        };
        let node = Node { headroom, room: 0.0, jitter, collection: None, images: None };
        let mut episode = node.play(dice, question, None);
        episode.known = episode.evictions.last().copied().unwrap_or(episode.headroom.len());
        episode
    }

    /// Everyday load, and mostly a leak.
    pub fn node(dice: &mut Dice) -> Self {
        use {Kind::*, ResourceKind::*};
        let (kind, resource) = dice.pick(&[
            (30, (Services, Memory)),
            (28, (Disk, Bytes)),
            (8, (Calm, Memory)),
            (7, (Calm, Bytes)),
            (11, (Calm, Count)),
            (2, (Near, Memory)),
            (2, (Near, Bytes)),
            (8, (Restless, Memory)),
            (3, (Restless, Bytes)),
            (1, (Restless, Count)),
        ]);
        let leaks = dice.chance(if matches!(kind, Near | Restless) { 0.25 } else { 0.82 });
        let leak = leaks.then(|| Leak::new(dice));
        let build_up = leak.as_ref().map_or(dice.wide(HOUR..5.0 * DAY), |leak| leak.build_up);
        let onsets = [
            (2, -dice.even(0.0..0.6) * build_up),
            (1, 0.0),
            (20, dice.wide(5.0 * MINUTE..2.5 * DAY)),
            (2, dice.even(2.0 * DAY..6.0 * DAY)),
        ];
        let onset = dice.pick(&onsets);
        let lives = if leaks && build_up < DAY { dice.pick(&[(9, 1.0), (1, 3.0)]) } else { 1.0 };
        let sequel = if kind == Restless { 2.0 * DAY } else { 0.0 };
        let duration = onset + 2.0 * build_up * lives + 20.0 * MINUTE + sequel;

        let node = Node::new(dice, kind, resource, duration, leaks);
        let graces = [(14, 0.0), (5, dice.even(50.0..130.0)), (1, dice.wide(10.0..HOUR))];
        let is_soft = resource == Memory || dice.chance(0.2);
        let question = Question {
            resource,
            capacity: 1.0,
            level: 0.0,
            grace: if is_soft { dice.pick(&graces) } else { 0.0 },
            waited: None,
            collection: node.collection.map(|(level, _)| level),
        };
        let mut episode = node.play(dice, question, leak.map(|leak| (leak, onset)));
        episode.known = match (kind, episode.evictions.as_slice()) {
            (Restless, _) => passes(duration - sequel),
            (_, [.., last]) if lives > 1.0 => *last,
            (_, [first, ..]) => *first,
            (_, []) => episode.headroom.len(),
        };
        episode
    }
}

impl Node {
    fn new(
        dice: &mut Dice,
        kind: Kind,
        resource: ResourceKind,
        duration: f64,
        leaks: bool,
    ) -> Self {
        let is_clean = dice.chance(0.2);
        let extras = [0.45, 0.5, 0.5, 0.5, 0.4, 0.3].map(|share| dice.chance(share));
        let mut load = Load::new(dice, duration);
        match (kind, resource) {
            (Kind::Services, _) => {
                load.daily(0.0..0.2);
                load.drift(0.0..0.08, 5.0 * MINUTE..20.0 * MINUTE);
                load.noise(0.002..0.04);
                load.teeth(0.0..0.08, 0.8 * MINUTE..40.0 * MINUTE);
                load.jobs(0.0..0.25, 10.0..16.0 * MINUTE);
            }
            (Kind::Disk, _) => {
                (0..3).for_each(|_| load.teeth(0.001..0.02, 10.0 * MINUTE..DAY));
                load.jobs(0.0..0.15, 8.0 * MINUTE..100.0 * MINUTE);
            }
            (Kind::Calm, _) if is_clean => {}
            (Kind::Calm, ResourceKind::Memory) => {
                load.noise(0.002..0.04);
                load.teeth(0.0..0.04, 0.8 * MINUTE..40.0 * MINUTE);
            }
            (Kind::Calm, ResourceKind::Count) if extras[0] => load.noise(0.0..0.06),
            (Kind::Calm, ResourceKind::Count) => load.teeth(0.0..0.07, 10.0 * MINUTE..DAY),
            (Kind::Calm, ResourceKind::Bytes) => {
                load.teeth(0.0..0.025, 5.0 * MINUTE..12.0 * HOUR);
                load.noise(0.0..if extras[5] { 0.03 } else { 0.0 });
            }
            (Kind::Near, _) => {
                load.drift(0.003..0.02, 5.0 * MINUTE..20.0 * MINUTE);
                load.noise(0.0..0.015);
                load.teeth(0.0..0.02, MINUTE..6.0 * HOUR);
            }
            (Kind::Restless, _) => {
                load.swell(0.001..0.08, 20.0..10.0 * MINUTE);
                let parts: [fn(&mut Load); 6] = [
                    |load| load.refills(0.04..0.8),
                    |load| load.daily(0.0..0.3),
                    |load| load.swell(0.01..0.25, 30.0 * MINUTE..2.0 * DAY),
                    |load| load.steps(0.01..0.3),
                    |load| load.jobs(0.0..0.15, 10.0..HOUR),
                    |load| load.teeth(0.0..0.15, MINUTE..HOUR),
                ];
                parts.iter().zip(extras).filter(|(_, is)| *is).for_each(|(add, _)| add(&mut load));
            }
        }
        let Load { used, mut peak, jitter, .. } = load;
        let usual = used.iter().sum::<f64>() / used.len() as f64;
        if kind == Kind::Restless {
            peak = used.iter().copied().fold(0.0, f64::max);
        }

        let has_images = kind == Kind::Disk && dice.chance(0.75);
        let collection = (has_images || resource == ResourceKind::Bytes && dice.chance(0.5))
            .then(|| (dice.even(0.04..0.18), dice.even(0.03..0.11)))
            .map(|(level, gap)| (level + if dice.chance(0.15) { 0.15 } else { 0.0 }, gap));
        let margin = match (kind, collection) {
            (Kind::Near, _) => dice.even(0.003..0.04),
            (Kind::Restless, _) if !leaks && dice.chance(0.5) => {
                -dice.even(0.0..1.0) * (peak - usual)
            }
            (_, Some((level, _))) if has_images => level + dice.even(0.08..0.32),
            (Kind::Calm, _) => dice.even(0.1..0.9),
            _ => dice.even(if leaks { 0.07 } else { 0.03 }..0.48),
        };
        let images = collection.filter(|_| has_images);
        let scale = (0.95 / (peak + margin)).min(1.0);
        Self {
            headroom: used.into_iter().map(|used| scale * (margin + peak - used)).collect(),
            room: scale * (margin + peak - usual),
            jitter,
            images: images.map(|(level, _)| Images::new(dice, margin - level)),
            collection,
        }
    }

    /// An evicted culprit starts afresh. The other load goes on regardless.
    fn play(mut self, dice: &mut Dice, question: Question, leak: Option<(Leak, f64)>) -> Episode {
        let (mut leak, mut below_since, mut evictions) = (leak, None, Vec::new());
        let (period, phase) = (passes(5.0 * MINUTE), passes(dice.even(0.0..5.0 * MINUTE)));
        for (n, headroom) in self.headroom.iter_mut().enumerate() {
            let at = n as f64 * PASS;
            *headroom -=
                leak.as_ref().map_or(0.0, |(leak, onset)| self.room * leak.used(at - onset));
            let mut reclaimed = 0.0;
            if let Some((images, (level, gap))) = self.images.as_mut().zip(self.collection) {
                images.roll_out(dice, at);
                let free = *headroom - images.total;
                if (n + phase) % period == 0 && free < level {
                    images.collect(level + gap - free);
                }
                *headroom -= images.total;
                if *headroom < 0.0 {
                    reclaimed = images.total;
                    images.collect(1.0);
                    reclaimed -= images.total;
                }
            }
            below_since = (*headroom + reclaimed < 0.0).then(|| below_since.unwrap_or(at));
            if below_since.is_some_and(|since| at - since >= question.grace) {
                evictions.push(n);
                if let Some((_, onset)) = &mut leak {
                    *onset = onset.max(at + dice.wide(PASS..HOUR));
                }
            }
        }
        Episode { question, headroom: self.headroom, evictions, known: 0, jitter: self.jitter }
    }
}
