//! A steady fall through a run of buckets, and where it leads. Times are in seconds.

/// The most buckets that one fit takes.
pub const LONGEST: usize = 16;
/// A fall is steady if its slow stretches keep up this share of its usual rate.
const STEADINESS: f64 = 0.35;

/// One reading.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub at: f64,
    pub value: f64,
}

/// The readings of one stretch of time.
#[derive(Clone, Copy, Debug)]
pub struct Bucket {
    pub mean: Point,
    pub low: Point,
    pub high: Point,
}

/// A fall. Its rates are positive, in units per second.
#[derive(Clone, Copy, Debug)]
pub struct Fit {
    pub rate: f64,
    pub slowest: f64,
    pub fastest: f64,
    pub start: Point,
    pub span: f64,
    /// The lines along which its dips and its peaks run, by their values at time zero.
    floor: f64,
    ceiling: f64,
    slack: f64,
}

impl Fit {
    pub fn of(buckets: &[Bucket]) -> Option<Self> {
        let lag = (buckets.len() / 4).max(1);
        let mut rates = [0.0; LONGEST];
        let rates = &mut rates[..buckets.len() - lag];
        for (rate, (a, b)) in rates.iter_mut().zip(buckets.iter().zip(&buckets[lag..])) {
            *rate = (a.mean.value - b.mean.value) / (b.mean.at - a.mean.at);
        }
        rates.sort_unstable_by(f64::total_cmp);
        let (last, spared) = (rates.len() - 1, rates.len() / 8);
        let (slowest, rate, fastest) = (rates[spared], rates[last / 2], rates[last - spared]);
        if !(rate > 0.0 && fastest.is_finite() && slowest >= STEADINESS * rate) {
            return None;
        }

        let intercept = |point: Point| point.value + rate * point.at;
        let recent = || buckets.rchunks(lag).take(2);
        let dip = |part: &[Bucket]| part.iter().map(|b| intercept(b.low)).fold(f64::MAX, f64::min);
        let (start, end) = (buckets[0].mean, buckets[buckets.len() - 1].mean);
        let span = end.at - start.at;
        Some(Self {
            rate,
            slowest,
            fastest,
            start,
            span,
            floor: recent().map(dip).fold(f64::MIN, f64::max),
            ceiling: recent().flatten().map(|b| intercept(b.high)).fold(f64::MIN, f64::max),
            slack: rate * span / buckets.len() as f64,
        })
    }

    /// How far its dips, and how far its middle, have yet to fall to a level. There is no answer
    /// once the signal has left the fall behind.
    pub fn distances(&self, now: Point, level: f64) -> Option<(f64, f64)> {
        let [floor, ceiling] = [self.floor, self.ceiling].map(|line| line - self.rate * now.at);
        let least = 0.1 * (now.value - level).max(0.0);
        let dips = (floor.min(now.value) - level).max(least);
        (now.value <= ceiling + self.slack).then(|| (dips, dips + (ceiling - floor) / 2.0))
    }
}
