//! A steady fall through a run of buckets, and where it leads. Times are in seconds.
//!
//! The model knows a time only to a bin or so. A fit gives it to the second on a straight fall, and
//! reaches beyond the model's horizon.

use super::history::{Bucket, History, KEPT, Point};
use super::inputs::Question;

/// How many of the latest buckets of a scale each fit takes.
const WINDOWS: [usize; 3] = [5, 10, KEPT];
/// A fit looks no further ahead than this many times its own length.
const REACH: f64 = 6.0;
/// A fall is steady if its slow stretches, and its newest, keep up this share of its usual rate.
/// A step on a slight drift fails this, although every slope across it points down.
const STEADINESS: f64 = 0.5;
/// One rate in this many, at each end, is set aside as an outlier.
const OUTLIERS: usize = 8;

pub struct Fit {
    /// The answer at the fall's usual rate, at its fastest and at its slowest.
    pub times: [f64; 3],
    /// How long the fall has been followed.
    pub span: f64,
}

impl Fit {
    pub fn spread(&self) -> f64 {
        self.times[2] / self.times[1]
    }
}

/// The longest of the fits that reach the level and are `wanted`.
pub fn longest(
    history: &History,
    now: Point,
    question: &Question,
    wanted: impl Fn(&Fit) -> bool,
) -> Option<Fit> {
    let fits = history.scales().flat_map(|buckets| {
        let starts = WINDOWS.iter().filter_map(|length| buckets.len().checked_sub(*length));
        starts.filter_map(|start| fit(&buckets[start..], now, question))
    });
    fits.filter(wanted).max_by(|a, b| a.span.total_cmp(&b.span))
}

/// Follows the median slope between buckets, as Theil and Sen take it, if the slopes agree.
///
/// Only pairs from a quarter to three fifths of the run apart count. Closer ones are mostly noise,
/// and wider ones nearly all straddle any step.
fn fit(buckets: &[Bucket], now: Point, question: &Question) -> Option<Fit> {
    let (start, end, left) =
        (buckets[0].mean, buckets[buckets.len() - 1].mean, now.value - question.level);
    if REACH * (start.value - end.value) < left {
        return None;
    }
    let quarter = buckets.len() / 4;
    let (mut rates, mut count) = ([0.0; KEPT * KEPT / 4], 0);
    for lag in quarter..=buckets.len() * 3 / 5 {
        for (a, b) in buckets.iter().zip(&buckets[lag..]) {
            rates[count] = (a.mean.value - b.mean.value) / (b.mean.at - a.mean.at);
            count += 1;
        }
    }
    let (newest, rates, outliers) =
        (rates[buckets.len() - quarter - 1], &mut rates[..count], count / OUTLIERS);
    rates.sort_unstable_by(f64::total_cmp);
    let [slowest, rate, fastest] =
        [outliers, (count - 1) / 2, count - 1 - outliers].map(|n| rates[n]);
    let is_steady =
        rate > 0.0 && slowest.min(newest) >= STEADINESS * rate && STEADINESS * fastest <= rate;
    let times = [rate, fastest, slowest].map(|rate| left / rate + question.grace);
    is_steady.then_some(Fit { times, span: end.at - start.at })
}
