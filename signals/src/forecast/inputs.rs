//! What the model is told: a signal's past, as seen from one level. A change here, or in the
//! history, needs a newly trained model. See `training/`.

use super::history::{Bucket, History, Point};

/// The past is cut into this many windows, each a pass long or else [`WIDENING`] times as far back
/// as the one before it. They reach back four days.
const WINDOWS: usize = 56;
const WIDENING: f64 = 1.19;
const PASS: f64 = 10.0;
/// How many inputs say what is asked, and how many describe each window.
const FACTS: usize = 13;
const PER_WINDOW: usize = 4;
/// The largest recovery within each of these spans is described too. Scheduled jobs repeat at them.
const SPANS: [f64; 5] = [900.0, 3600.0, 21_600.0, 86_400.0, 345_600.0];
const PER_SPAN: usize = 5;
pub const INPUTS: usize = FACTS + SPANS.len() * PER_SPAN + WINDOWS * PER_WINDOW;
/// Headroom is taken on a log scale, which flattens below this share of the capacity.
const FINEST: f64 = 0.01;
/// No input goes beyond this, whatever was read.
pub const LIMIT: f32 = 8.0;

/// What is running out. Each has its own kinds of everyday load.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ResourceKind {
    Memory,
    Bytes,
    /// Inodes or process ids.
    Count,
}

/// How long until a signal has stayed below this level for this long?
#[derive(Clone, Copy, Debug)]
pub struct Question {
    pub resource: ResourceKind,
    pub capacity: f64,
    pub level: f64,
    /// In seconds.
    pub grace: f64,
    /// How much of that has passed, if it is below the level now.
    pub waited: Option<f64>,
    /// The level below which unused images are collected, if that is well above the other.
    pub collection: Option<f64>,
}

/// The readings of one window: the lowest, the mean and the highest.
type Window = [f64; 3];

#[expect(clippy::cast_possible_truncation, reason = "the model needs no more digits")]
pub fn describe(history: &History, now: Point, question: &Question) -> [f32; INPUTS] {
    let share = |amount: f64| amount / question.capacity;
    let depth = |value: f64| ((share(value - question.level).max(0.0) + FINEST) as f32).ln();
    let flag = |is: bool| f32::from(u8::from(is));
    let log_age = |at: f64| ((now.at - at + 100.0) as f32).ln() / 4.0 - 2.0;
    let began = history.backwards().last().map_or(now.at, |oldest| oldest.mean.at);
    let previous = history.backwards().nth(1).map_or(now.at, |bucket| bucket.mean.at);
    // A disk that stays below that level for a few minutes has no unused images left.
    let collection = question.collection.map_or([0.0; 3], |level| {
        let above = history.backwards().find(|bucket| bucket.high.value >= level);
        let below_for = now.at - above.map_or(began, |bucket| bucket.high.at);
        [1.0, (8.0 * share(now.value - level)).clamp(-1.5, 1.5), (below_for / 600.0).min(1.5)]
    });
    let facts: [f32; FACTS] = [
        depth(now.value) / 2.0 + 1.0,
        3.0 * share(now.value - question.level) as f32,
        (question.grace as f32 / 60.0).ln_1p(),
        flag(question.waited.is_some()),
        question.waited.map_or(0.0, |waited| 3.0 * (waited / question.grace) as f32),
        (500.0 * share(question.level - now.value).max(0.0) as f32).ln_1p(),
        flag(question.resource == ResourceKind::Memory),
        flag(question.resource == ResourceKind::Count),
        log_age(began),
        4.0 * log_age(previous).min(0.0) + 3.0,
        collection[0] as f32,
        collection[1] as f32,
        collection[2] as f32,
    ];

    let mut inputs = [0.0; INPUTS];
    let (asked, rest) = inputs.split_at_mut(FACTS);
    let (recovered, past) = rest.split_at_mut(SPANS.len() * PER_SPAN);
    asked.copy_from_slice(&facts);
    let (present, mut newer) = (depth(now.value), depth(now.value));
    let spans = SPANS.into_iter().zip(recoveries(history, now));
    for (slots, (span, (rise, age))) in recovered.chunks_exact_mut(PER_SPAN).zip(spans) {
        let (rise, left) = (share(rise) as f32, share(now.value - question.level) as f32);
        let ratio = ((rise + 0.002) / (left + 0.002)).ln();
        slots.copy_from_slice(&[
            8.0 * rise,
            0.5 * ratio.max(-4.0),
            (8.0 * ratio / (1.0 + 4.0 * ratio.abs())),
            0.5 * (((span - age) / span + 0.01) as f32).ln() + 0.5,
            2.0 * (age / span) as f32 - 1.0,
        ]);
    }
    for (slots, window) in past.chunks_exact_mut(PER_WINDOW).zip(windows(history, now)) {
        let [low, mean, high] = window.map(depth);
        slots.copy_from_slice(&[
            0.6 * (low - present),
            1.5 * (high - low),
            5.0 * (mean - newer),
            0.25 * (60.0 * (mean - present)).abs().ln_1p().copysign(mean - present),
        ]);
        newer = mean;
    }
    inputs.map(|input| input.clamp(-LIMIT, LIMIT))
}

/// The means come from a line through the buckets, so they do not jump as buckets close. The line
/// bridges gaps, and is level before the first reading.
fn windows(history: &History, now: Point) -> [Window; WINDOWS] {
    let mut ages = [0.0; WINDOWS + 1];
    for n in 1..=WINDOWS {
        ages[n] = (ages[n - 1] + PASS).max(ages[n - 1] * WIDENING);
    }
    let mut older = history.backwards().map(|bucket| bucket.mean).peekable();
    let mut newer = now;
    let mut line = |at: f64| {
        while let Some(passed) = older.next_if(|point| point.at >= at) {
            newer = passed;
        }
        let slope = older.peek().map(|old| (old.value - newer.value) / (old.at - newer.at));
        newer.value + slope.unwrap_or(0.0) * (at - newer.at)
    };
    let mut windows: [Window; WINDOWS] = std::array::from_fn(|n| {
        let at = |part: f64| now.at - ages[n] - part * (ages[n + 1] - ages[n]) - PASS / 2.0;
        [[1.0, 3.0, 5.0].into_iter().map(|sixths| line(at(sixths / 6.0))).sum::<f64>() / 3.0; 3]
    });

    let index = |point: Point| ages.partition_point(|age| *age <= now.at - point.at - PASS / 2.0);
    for point in history.backwards().flat_map(|bucket| [bucket.low, bucket.high]) {
        if let Some([low, _, high]) = index(point).checked_sub(1).and_then(|n| windows.get_mut(n)) {
            (*low, *high) = (low.min(point.value), high.max(point.value));
        }
    }
    windows
}

/// For each span, how far the signal has risen from a low point at most, and that point's age. What
/// was given back once, as by a job that ended, may be taken again.
pub fn recoveries(history: &History, now: Point) -> [(f64, f64); SPANS.len()] {
    let (mut largest, mut peak) = ([(0.0, 0.0); SPANS.len()], now.value);
    for Bucket { low, high, .. } in history.backwards() {
        let later = if high.at > low.at { peak.max(high.value) } else { peak };
        let (rise, age) = (later - low.value, now.at - low.at);
        for (record, _) in
            largest.iter_mut().zip(SPANS).filter(|(record, span)| age < *span && rise > record.0)
        {
            *record = (rise, age);
        }
        peak = peak.max(high.value);
    }
    largest
}
