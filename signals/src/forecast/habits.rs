//! The falls that a signal has come back from: log rotation, garbage collection, a nightly job.

use super::fit::Point;

/// Enough for the few jobs that recur on a node, while the memory for each signal stays fixed.
const KEPT: usize = 16;
/// Long enough to know a weekly job again, in seconds.
const MEMORY: f64 = 8.0 * 86_400.0;
/// A fall is like an earlier one if their rates are within this factor.
const LIKE: f64 = 3.0;
/// It stays so until it has gone this many times as deep.
const LEEWAY: f64 = 1.25;
/// A fall that took less than this is a burst, in seconds.
pub(super) const BURST: f64 = 1800.0;

/// A fall from its start to the lowest reading since.
#[derive(Clone, Copy, Debug)]
pub(super) struct PastFall {
    pub start: Point,
    pub lowest: f64,
    pub rate: f64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Habits {
    known: Vec<PastFall>,
    /// Falls whose fits have ended, which a step or a pause in a leak also brings about.
    ended: Vec<PastFall>,
}

impl PastFall {
    fn depth(&self) -> f64 {
        self.start.value - self.lowest
    }

    pub(crate) fn is_as_fast_as(&self, rate: f64, factor: f64) -> bool {
        self.rate <= rate * factor && rate <= self.rate * factor
    }

    fn is_remembered(&self, at: f64) -> bool {
        at - self.start.at < MEMORY
    }
}

impl Habits {
    pub(super) fn note(&mut self, fall: PastFall) {
        if self.ended.len() == KEPT {
            self.ended.remove(0);
        }
        self.ended.push(fall);
    }

    /// Learns each ended fall of which the signal has won back a third.
    pub(super) fn observe(&mut self, value: f64) {
        let is_undone = |fall: &PastFall| value > fall.lowest + fall.depth() / 3.0;
        while let Some(index) = self.ended.iter().position(is_undone) {
            let fall = self.ended.remove(index);
            self.learn(fall);
        }
    }

    /// A fall replaces shallower ones of about its rate, or else the shallowest of all.
    fn learn(&mut self, fall: PastFall) {
        let is_replaced =
            |old: &PastFall| old.is_as_fast_as(fall.rate, 1.2) && old.depth() <= fall.depth();
        self.known
            .retain(|old| old.is_remembered(fall.start.at) && !is_replaced(old));
        self.known.sort_by(|a, b| b.depth().total_cmp(&a.depth()));
        self.known.truncate(KEPT - 1);
        self.known.push(fall);
    }

    pub(super) fn forget(&mut self) {
        self.known.clear();
        self.ended.clear();
    }

    /// Whether a like fall has ended before, at a depth that would leave this one above the level.
    /// That is no comfort once this one is two thirds of the way from where that ended to the
    /// level.
    pub(super) fn explain(&self, rate: f64, top: f64, now: Point, level: f64) -> bool {
        self.at(now).any(|old| {
            old.is_as_fast_as(rate, LIKE)
                && top - now.value <= LEEWAY * old.depth()
                && top - old.depth() > level
                && now.value - level > (old.lowest - level) / 3.0
        })
    }

    pub(crate) fn deepest_burst(&self, now: Point) -> f64 {
        let bursts = self.at(now).filter(|old| old.depth() / old.rate < BURST);
        bursts.map(PastFall::depth).fold(0.0, f64::max)
    }

    fn at(&self, now: Point) -> impl Iterator<Item = &PastFall> {
        self.known
            .iter()
            .filter(move |old| old.is_remembered(now.at))
    }
}
