//! Plain facts about a signal's past, which overrule the model where it has seen too few cases.

use super::history::{Bucket, History, Point};
use super::inputs::{self, Question};

/// Fewer readings than this show no trend.
pub const FEWEST: usize = 5;
/// A signal's range over this many seconds is the measure of its noise.
const RECENT: f64 = 160.0;
/// The total fall must be this many times that range. This filters out noise and single jumps.
const TREND: f64 = 1.5;
/// A fall is unbroken if no more than this share of it was ever given back.
const RALLY: f64 = 0.1;

/// What a signal that is above its level has done. Amounts are shares of the capacity.
pub struct TrendStats {
    pub headroom: f64,
    /// Whether it has been below a level that has no grace period.
    pub has_crossed: bool,
    /// Its whole range, or if it has been below the level, how far it has fallen again since.
    pub moved: f64,
    /// How far it is below its highest since then.
    fallen: f64,
    /// The range of its last minutes, or of its last readings if they are sparse.
    recent: f64,
    /// Its largest rise.
    rise: f64,
}

impl TrendStats {
    pub fn of(history: &History, now: Point, question: &Question) -> Self {
        let is_above = |bucket: &Bucket| bucket.low.value >= question.level;
        let was_below = !history.backwards().all(is_above);
        let (low, high) = extremes(now, history.backwards().take_while(|bucket| is_above(bucket)));
        let young =
            history.backwards().take_while(|bucket| now.at - bucket.mean.at < RECENT).count();
        let (least, most) = extremes(now, history.backwards().take(young.max(FEWEST)));
        Self {
            headroom: (now.value - question.level) / question.capacity,
            has_crossed: was_below && question.grace == 0.0,
            moved: (high - if was_below { now.value } else { low }) / question.capacity,
            fallen: (high - now.value) / question.capacity,
            recent: (most - least) / question.capacity,
            rise: largest_rise(history, now) / question.capacity,
        }
    }

    pub fn is_trend(&self) -> bool {
        self.fallen > TREND * self.recent
    }

    /// Whether all that is known of it is one fall, which has come half way or more.
    pub fn is_one_fall(&self) -> bool {
        self.is_trend() && self.rise < RALLY * self.fallen && self.fallen >= self.headroom
    }
}

/// A signal below its level can be in a dip only if it still moves, has been above the level, and
/// has once risen as far as it would have to.
pub fn may_recover(history: &History, now: Point, level: f64) -> bool {
    let (low, high) = extremes(now, history.backwards().take(FEWEST));
    let (_, highest) = extremes(now, history.backwards());
    low < high && highest.min(now.value + largest_rise(history, now)) >= level
}

/// The lowest and the highest reading.
pub fn extremes<'a>(now: Point, buckets: impl Iterator<Item = &'a Bucket>) -> (f64, f64) {
    buckets.fold((now.value, now.value), |(low, high), bucket| {
        (low.min(bucket.low.value), high.max(bucket.high.value))
    })
}

fn largest_rise(history: &History, now: Point) -> f64 {
    let [.., (rise, _)] = inputs::recoveries(history, now);
    rise
}
