//! The same forecast for a use that rises towards a limit of a pod's own.

use std::time::Duration;

use super::fit::Point;
use super::page::Page;
use super::prospect::LevelAhead;
use super::rule::Rule;
use super::trend::Trend;
use crate::outlook::{Forecast, Reason};

/// Most uses hardly move. One gets no trend, and costs nothing, until it has risen by this share of
/// its limit.
const FIRST_RISE: f64 = 0.03;
/// The kubelet measures a volume only every minute or two. A gap of up to this many seconds is
/// filled with a straight line, or a steady rise would look like a row of steps.
const LONGEST_GAP: f64 = 200.0;
const FILL_STEP: f64 = 15.0;

/// Follows one use and its limit. Start a new one when the container restarts.
#[derive(Clone, Debug, Default)]
pub struct LimitForecaster {
    lowest: Option<i64>,
    previous: Option<Measurement>,
    followed: Option<Box<Followed>>,
}

#[derive(Clone, Copy, Debug)]
struct Measurement {
    at: Duration,
    used: i64,
}

#[derive(Clone, Debug)]
struct Followed {
    origin: Duration,
    trend: Trend,
    last: Point,
    warning: Option<Page>,
}

/// Where a use is heading.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LimitOutlook {
    /// The time until it meets its limit. There is none without a credible rise.
    pub forecast: Option<Forecast>,
    /// The figures behind the forecast. What has "fallen" is the room under the limit.
    pub reason: Option<Reason>,
    /// Whether to warn. A warning outlasts its cause by five minutes.
    pub is_warning: bool,
}

impl LimitForecaster {
    /// Takes a new measurement. Time must not go backwards.
    pub fn observe(&mut self, now: Duration, used: i64, limit: i64) -> LimitOutlook {
        let lowest = self.lowest.map_or(used, |lowest| lowest.min(used));
        self.lowest = Some(lowest);
        let current = Measurement { at: now, used };
        let previous = self.previous.replace(current).unwrap_or(current);
        // The forecaster follows what falls, so the use is negated. The limit may then be resized.
        let value = -(used as f64);
        let capacity = limit as f64;
        let headroom = capacity + value;
        // Close to the limit a smaller rise matters: a quarter of what is left.
        let has_risen =
            used.saturating_sub(lowest) as f64 > (FIRST_RISE * capacity).min(headroom.abs() / 4.0);
        if self.followed.is_none() && !has_risen {
            return LimitOutlook::default();
        }
        let followed = self.followed.get_or_insert_with(|| {
            let last = Point {
                at: 0.0,
                value: -(previous.used as f64),
            };
            let mut trend = Trend::default();
            trend.observe(last, capacity + last.value);
            Box::new(Followed {
                origin: previous.at,
                trend,
                last,
                warning: None,
            })
        });
        let point = Point {
            at: now.saturating_sub(followed.origin).as_secs_f64(),
            value,
        };
        followed.learn(point, capacity);
        let prospect = LevelAhead {
            trend: &followed.trend,
            now: point,
            capacity,
            level: -capacity,
            grace: Duration::ZERO,
            grace_left: None,
            is_paging: followed.warning.is_some(),
            rule: Rule::Limit,
        }
        .prospect();
        followed.warning = match prospect {
            Some(prospect) if prospect.is_due => Some(Page::new(now)),
            _ => followed.warning.filter(|warning| warning.is_up(now)),
        };
        LimitOutlook {
            forecast: prospect.map(|prospect| prospect.outcome),
            reason: prospect.map(|prospect| prospect.reason),
            is_warning: followed.warning.is_some(),
        }
    }
}

impl Followed {
    fn learn(&mut self, now: Point, limit: f64) {
        let last = std::mem::replace(&mut self.last, now);
        let gap = now.at - last.at;
        let mut elapsed = FILL_STEP;
        while gap <= LONGEST_GAP && elapsed + FILL_STEP / 2.0 < gap {
            let value = last.value + (now.value - last.value) * elapsed / gap;
            self.trend.observe(
                Point {
                    at: last.at + elapsed,
                    value,
                },
                limit + value,
            );
            elapsed += FILL_STEP;
        }
        self.trend.observe(now, limit + now.value);
    }
}
