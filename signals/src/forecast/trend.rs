//! One signal's past at eight scales of time, in constant memory.

use super::fit::{Bucket, Fit, LONGEST, Point};
use super::habits::{Fall, Habits};

const WIDTHS: [f64; 8] = [10.0, 30.0, 90.0, 300.0, 900.0, 2400.0, 7200.0, 21_600.0];
const WINDOWS: [usize; 4] = [5, 8, 12, LONGEST];
const REACH: f64 = 5.0;

#[derive(Clone, Debug)]
pub struct Trend {
    scales: [Scale; WIDTHS.len()],
    habits: Habits,
}

#[derive(Clone, Debug)]
struct Scale {
    width: f64,
    ends: f64,
    open: Option<(Bucket, f64)>,
    closed: Vec<Bucket>,
    fits: Vec<Fit>,
    fall: Option<(Fall, bool)>,
}

/// One fall, aimed at one level.
pub struct Approach<'a> {
    pub fit: &'a Fit,
    pub dips: f64,
    pub middle: f64,
}

impl Default for Trend {
    fn default() -> Self {
        let scale = |width| Scale {
            width,
            ends: 0.0,
            open: None,
            closed: Vec::new(),
            fits: Vec::new(),
            fall: None,
        };
        Self { scales: WIDTHS.map(scale), habits: Habits::default() }
    }
}

impl Trend {
    pub fn observe(&mut self, now: Point, headroom: f64) {
        for scale in &mut self.scales {
            if let Some((fall, has_crossed)) = &mut scale.fall {
                fall.lowest = fall.lowest.min(now.value);
                *has_crossed |= headroom <= 0.0;
            }
            if scale.add(now) {
                scale.refit(headroom);
                match scale.fits.last() {
                    Some(fit) => {
                        let fall = Fall { start: fit.start, lowest: now.value, rate: fit.rate };
                        scale.fall.get_or_insert((fall, headroom <= 0.0)).0.rate = fit.rate;
                    }
                    None => {
                        if let Some((fall, false)) = scale.fall.take() {
                            self.habits.learn(fall);
                        }
                    }
                }
            }
        }
    }

    pub fn approaches(&self, now: Point, level: f64) -> impl Iterator<Item = Approach<'_>> {
        self.scales.iter().flat_map(move |scale| {
            scale.fits.iter().filter_map(move |fit| {
                let (dips, middle) = fit.distances(now, level)?;
                let top = scale.fall?.0.start.value;
                (dips <= REACH * fit.rate * fit.span && !self.habits.explain(fit, top, now, level))
                    .then_some(Approach { fit, dips, middle })
            })
        })
    }
}

impl Scale {
    fn add(&mut self, now: Point) -> bool {
        if now.at >= self.ends + self.width {
            self.close();
        }
        let (bucket, count) =
            self.open.get_or_insert((Bucket { mean: now, low: now, high: now }, 0.0));
        *count += 1.0;
        bucket.mean.at += (now.at - bucket.mean.at) / *count;
        bucket.mean.value += (now.value - bucket.mean.value) / *count;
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
        let oldest = now.at - self.width * (LONGEST + 1) as f64;
        self.closed.retain(|bucket| bucket.mean.at > oldest);
        true
    }

    fn close(&mut self) {
        if let Some((bucket, _)) = self.open.take() {
            if self.closed.len() == LONGEST {
                self.closed.remove(0);
            }
            self.closed.push(bucket);
        }
    }

    fn refit(&mut self, headroom: f64) {
        let windows = WINDOWS.iter().filter_map(|length| {
            let window = &self.closed[self.closed.len().checked_sub(*length)?..];
            let fallen = window[0].high.value - window[length - 1].low.value;
            (fallen > 0.0 && 2.0 * REACH * fallen >= headroom).then_some(window)
        });
        self.fits.clear();
        self.fits.extend(windows.filter_map(Fit::of));
    }
}
