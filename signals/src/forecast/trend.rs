//! One signal's past at eight scales of time, in constant memory.

use super::fit::{Bucket, Fit, LONGEST, Point};
use crate::forecast::fit::Distances;

/// The width of a bucket at each scale, in seconds. Sixteen of the last make four days.
const WIDTHS: [f64; 8] = [10.0, 30.0, 90.0, 300.0, 900.0, 2400.0, 7200.0, 21_600.0];
/// How many of the latest buckets each fit takes. Only the finest scale uses the first, as at any
/// other a finer one covers that time with more buckets.
const WINDOWS: [usize; 4] = [5, 8, 12, LONGEST];
/// A fit looks no further ahead than this many times its own length.
const REACH: f64 = 6.0;
/// Every scale reaches back this many seconds at least, so that five readings that are a minute
/// apart make a fit.
const LEAST_MEMORY: f64 = 310.0;
/// The scales whose buckets reach back 80 minutes, and 4 hours.
const RECENT: usize = 3;
const HOURS: usize = 4;
pub(crate) const RECENT_SECONDS: f64 = WIDTHS[RECENT] * LONGEST as f64;

#[derive(Clone, Debug)]
pub(super) struct Trend {
    scales: [Scale; WIDTHS.len()],
}

#[derive(Clone, Debug, Default)]
struct Scale {
    width: f64,
    /// The first reading at or after this time closes the open bucket.
    ends: f64,
    open: Option<OpenBucket>,
    closed: Vec<Bucket>,
    fits: Vec<Fit>,
    /// Where the fall began that has had a fit at every refit since.
    top: Option<Point>,
}

/// The bucket that is filling.
#[derive(Clone, Debug)]
struct OpenBucket {
    bucket: Bucket,
    readings: f64,
}

/// One fit, aimed at one level.
#[derive(Clone, Copy)]
pub(super) struct Approach<'a> {
    pub fit: &'a Fit,
    /// How far its dips have yet to fall, which is when a threshold is first met.
    pub dips: f64,
    /// The same for its middle, which is about when a threshold stays met.
    pub middle: f64,
    /// How long and how far the fall has gone, which can be more than the fit covers.
    pub lasted: f64,
    pub fallen: f64,
}

impl Default for Trend {
    fn default() -> Self {
        let scales = WIDTHS.map(|width| Scale {
            width,
            ..Scale::default()
        });
        Self { scales }
    }
}

impl Trend {
    /// `headroom` is what is left above the nearest level that matters.
    pub(super) fn observe(&mut self, now: Point, headroom: f64) {
        for scale in &mut self.scales {
            if scale.add(now) {
                scale.refit(headroom);
            }
        }
    }

    /// The fits that are still followed, and that reach the level.
    pub(crate) fn approaches(&self, now: Point, level: f64) -> impl Iterator<Item = Approach<'_>> {
        let falls = self
            .scales
            .iter()
            .filter_map(|scale| Some((scale.top?, &scale.fits)));
        let fits = falls.flat_map(|(top, fits)| fits.iter().map(move |fit| (top, fit)));
        fits.filter_map(move |(top, fit)| {
            let Distances { dips, middle } = fit.distances(now, level)?;
            if dips > REACH * fit.rate * fit.span {
                return None;
            }
            Some(Approach {
                fit,
                dips,
                middle,
                lasted: now.at - top.at,
                fallen: top.value - now.value,
            })
        })
    }

    /// Where the signal last was about as high as at any time in the last 80 minutes.
    pub(crate) fn recent_top(&self, now: Point) -> Point {
        let highest = self.scales[RECENT]
            .buckets()
            .map(|bucket| bucket.mean.value)
            .fold(now.value, f64::max);
        // Within a hundredth of the fall counts as level, so that noise does not pick an old top.
        let about = highest - (highest - now.value) / 100.0;
        let means = self.scales[..=RECENT]
            .iter()
            .flat_map(Scale::buckets)
            .map(|bucket| bucket.mean);
        let top = means
            .filter(|mean| mean.value >= about && highest > now.value)
            .max_by(|a, b| a.at.total_cmp(&b.at));
        top.unwrap_or(now)
    }

    /// The furthest that a reading of the last four hours was under the mean of its quarter of an
    /// hour.
    pub(crate) fn deepest_dip(&self) -> f64 {
        self.scales[HOURS]
            .buckets()
            .map(|bucket| bucket.mean.value - bucket.low.value)
            .fold(0.0, f64::max)
    }

    /// Whether it was this low in the four hours before this time, while it mostly stayed above the
    /// level.
    pub(crate) fn has_dipped(&self, to: Point, level: f64) -> bool {
        let mut buckets = self.scales[..=HOURS].iter().flat_map(|scale| &scale.closed);
        buckets.any(|bucket| {
            bucket.low.at < to.at && bucket.low.value <= to.value && bucket.mean.value > level
        })
    }

    /// The lowest reading of the last four days that came before this time.
    pub(crate) fn lowest_before(&self, time: f64) -> f64 {
        let lows = self.scales[HOURS + 1..]
            .iter()
            .flat_map(Scale::buckets)
            .map(|bucket| bucket.low);
        lows.filter(|low| low.at < time)
            .map(|low| low.value)
            .fold(f64::INFINITY, f64::min)
    }
}

impl Scale {
    fn buckets(&self) -> impl Iterator<Item = &Bucket> {
        self.closed
            .iter()
            .chain(self.open.as_ref().map(|open| &open.bucket))
    }
    /// Whether the reading closed a bucket.
    fn add(&mut self, now: Point) -> bool {
        // No bucket spans a gap.
        if now.at >= self.ends + self.width {
            self.close();
        }
        let empty = OpenBucket {
            bucket: Bucket {
                mean: now,
                low: now,
                high: now,
            },
            readings: 0.0,
        };
        let OpenBucket { bucket, readings } = self.open.get_or_insert(empty);
        *readings += 1.0;
        bucket.mean.at += (now.at - bucket.mean.at) / *readings;
        bucket.mean.value += (now.value - bucket.mean.value) / *readings;
        if now.value <= bucket.low.value {
            bucket.low = now;
        }
        if now.value >= bucket.high.value {
            bucket.high = now;
        }
        if now.at < self.ends {
            return false;
        }
        self.close();
        self.ends = ((now.at / self.width).floor() + 1.0) * self.width;
        let oldest = now.at - LEAST_MEMORY.max(self.width * (LONGEST + 1) as f64);
        self.closed.retain(|bucket| bucket.mean.at > oldest);
        true
    }

    fn close(&mut self) {
        if let Some(OpenBucket { bucket, .. }) = self.open.take() {
            if self.closed.len() == LONGEST {
                self.closed.remove(0);
            }
            self.closed.push(bucket);
        }
    }

    /// A window that has fallen far too little to reach the level is not worth a fit.
    fn refit(&mut self, headroom: f64) {
        let lengths = if self.width > WIDTHS[0] {
            &WINDOWS[1..]
        } else {
            &WINDOWS[..]
        };
        let windows = lengths.iter().filter_map(|length| {
            let window = &self.closed[self.closed.len().checked_sub(*length)?..];
            let fallen = window[0].high.value - window[length - 1].low.value;
            (fallen > 0.0 && 2.0 * REACH * fallen >= headroom).then_some(window)
        });
        self.fits.clear();
        self.fits.extend(windows.filter_map(Fit::of));
        self.top = self.fits.last().map(|fit| self.top.unwrap_or(fit.start));
    }
}
