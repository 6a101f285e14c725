//! A steady fall through a run of buckets, and where it leads. Times are in seconds.

/// The most buckets that one fit takes.
pub(super) const LONGEST: usize = 16;
/// A fall is steady if its slow stretches, and its newest, keep up this share of its usual rate.
/// A step on a slight drift fails this, although every slope across it points down.
const STEADINESS: f64 = 0.25;
/// Most of the closest pairs miss any one step, so their median must keep up this share too.
const STEPLESS: f64 = 0.6;
/// One rate in this many, at each end, is set aside as an outlier.
const OUTLIERS: usize = 8;
/// How many buckets' worth of fall a signal may lag behind before the fall counts as over.
const SLACK: f64 = 2.0;
/// Dips that should already have reached the level, and have not, leave this share of the headroom.
const LEAST_LEFT: f64 = 0.1;

/// One reading.
#[derive(Clone, Copy, Debug)]
pub(super) struct Point {
    pub at: f64,
    pub value: f64,
}

/// The readings of one stretch of time.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bucket {
    pub mean: Point,
    pub low: Point,
    pub high: Point,
}

/// A fall. Its rates are positive, in units per second.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fit {
    pub rate: f64,
    pub slowest: f64,
    pub fastest: f64,
    pub start: Point,
    pub span: f64,
    /// The lines along which its dips and its peaks run, by their values at time zero.
    floor: f64,
    ceiling: f64,
    /// The line above which the signal has left the fall behind.
    recovery: f64,
}

/// How far a signal has yet to fall to a level.
pub(super) struct Distances {
    /// Measured from the line of its dips.
    pub dips: f64,
    /// Measured from half way between its dips and its peaks.
    pub middle: f64,
}

impl Fit {
    /// The median slope between buckets, as Theil and Sen take it, if the slopes agree.
    ///
    /// Only pairs from a quarter to three fifths of the run apart count. Closer ones are mostly
    /// noise, and wider ones nearly all straddle any step.
    pub(super) fn of(buckets: &[Bucket]) -> Option<Self> {
        let quarter = buckets.len() / 4;
        let mut rates = [0.0; LONGEST * LONGEST / 4];
        let mut count = 0;
        for lag in quarter..=buckets.len() * 3 / 5 {
            for (a, b) in buckets.iter().zip(&buckets[lag..]) {
                rates[count] = (a.mean.value - b.mean.value) / (b.mean.at - a.mean.at);
                count += 1;
            }
        }
        let rates = &mut rates[..count];
        let outliers = count / OUTLIERS;
        // Most runs fail here, which saves the sort.
        if rates.iter().filter(|rate| **rate > 0.0).count() < count - outliers {
            return None;
        }
        let closest = &mut rates[..buckets.len() - quarter];
        let newest = closest[closest.len() - 1];
        let (_, &mut stepless, _) =
            closest.select_nth_unstable_by((closest.len() - 1) / 2, f64::total_cmp);
        rates.sort_unstable_by(f64::total_cmp);
        let slowest = rates[outliers];
        let rate = rates[(count - 1) / 2];
        let fastest = rates[count - 1 - outliers];
        let is_steady =
            rate > 0.0 && fastest.is_finite() && slowest.min(newest) >= STEADINESS * rate;
        if !is_steady || stepless < STEPLESS * rate {
            return None;
        }

        let intercept = |point: Point| point.value + rate * point.at;
        let recent = || buckets.rchunks(quarter).take(2);
        let dip = |part: &[Bucket]| {
            part.iter()
                .map(|b| intercept(b.low))
                .fold(f64::MAX, f64::min)
        };
        let peak = |part: &[Bucket]| {
            part.iter()
                .map(|b| intercept(b.high))
                .fold(f64::MIN, f64::max)
        };
        let start = buckets[0].mean;
        let end = buckets[buckets.len() - 1].mean;
        let span = end.at - start.at;
        Some(Self {
            rate,
            slowest,
            fastest,
            start,
            span,
            // A dip counts only if both of the last quarters had one.
            floor: recent().map(dip).fold(f64::MIN, f64::max),
            ceiling: recent().map(peak).fold(f64::MIN, f64::max),
            // A peak in the last quarter alone may be the recovery itself.
            recovery: buckets
                .rchunks(quarter)
                .skip(1)
                .map(peak)
                .fold(f64::MIN, f64::max)
                + SLACK * rate * span / buckets.len() as f64,
        })
    }

    /// There is no answer once the signal has left the fall behind.
    pub(crate) fn distances(&self, now: Point, level: f64) -> Option<Distances> {
        let intercept = now.value + self.rate * now.at;
        let floor = self.floor - self.rate * now.at;
        let ceiling = self.ceiling - self.rate * now.at;
        let dips = (floor.min(now.value) - level).max(LEAST_LEFT * (now.value - level));
        let middle = dips + (ceiling - floor) / 2.0;
        (intercept <= self.recovery).then_some(Distances { dips, middle })
    }
}
