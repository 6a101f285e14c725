//! What one signal's falls mean for one level. Times are in seconds.

use std::time::Duration;

use super::fit::Point;
use super::rule::{self, Evidence, Rule};
use super::trend::{Approach, RECENT_SECONDS, Trend};
use crate::outlook::{Cause, Forecast, Reason};

/// The dip that crosses comes some time after the line of the dips has, so the expected time counts
/// this share of the way from that line to the present reading. The page does not wait for it.
const SHALLOWER: f64 = 1.0 / 3.0;
/// Fits that give times within this factor are of one fall. An unsteady fall gets it as its range.
const ALIKE: u32 = 4;

/// Fits whose rates are within a quarter of each other describe the same stretch of a fall.
const SAME_RATE: std::ops::Range<f64> = 0.8..1.25;

/// Seconds until a level is reached.
#[derive(Clone, Copy)]
struct TimesLeft {
    expected: f64,
    earliest: f64,
    latest: f64,
}

/// How far a signal has fallen, for how many seconds, and by how much in a second.
struct Descent {
    fallen: f64,
    lasted: f64,
    rate: f64,
}

/// One signal now, and a level that it must not go below.
pub(super) struct LevelAhead<'a> {
    pub trend: &'a Trend,
    pub now: Point,
    pub capacity: f64,
    pub level: f64,
    pub grace: Duration,
    /// What is left of the grace period, if the threshold is met.
    pub grace_left: Option<Duration>,
    pub is_paging: bool,
    pub rule: Rule,
}

#[derive(Clone, Copy)]
pub(super) struct Prospect {
    pub crossing: Forecast,
    /// The same with the grace period.
    pub outcome: Forecast,
    pub reason: Reason,
    pub is_due: bool,
}

impl LevelAhead<'_> {
    pub(crate) fn prospect(&self) -> Option<Prospect> {
        if let Some(left) = self.grace_left {
            return Some(self.met(left));
        }
        if self.headroom() < 0.0 {
            return Some(self.met(self.grace));
        }
        let steady = self.steady();
        if steady.is_some_and(|steady| steady.is_due) {
            return steady;
        }
        let fallen = || self.trend.recent_top(self.now).value - self.now.value;
        if rule::is_at_floor(self.headroom(), self.capacity, fallen) {
            Some(self.at_floor())
        } else {
            steady
        }
    }

    fn headroom(&self) -> f64 {
        self.now.value - self.level
    }

    fn met(&self, left: Duration) -> Prospect {
        let since = self.now.at - self.grace.saturating_sub(left).as_secs_f64();
        let half_way = Point {
            at: since,
            value: self.now.value.midpoint(self.level),
        };
        let is_usual_dip = || self.trend.has_dipped(half_way, self.level);
        Prospect {
            crossing: Forecast::exactly(Duration::ZERO),
            outcome: Forecast::exactly(left),
            reason: recent_fall(Cause::Met, self.trend, self.now, self.headroom()),
            is_due: rule::is_due_in_grace(self.grace, left, is_usual_dip),
        }
    }

    /// With no steady fall to go by, the recent one is spread over the time that "recent" means.
    /// The earliest time is that of another drop like it.
    fn at_floor(&self) -> Prospect {
        let reason = recent_fall(
            Cause::AlmostNothingLeft,
            self.trend,
            self.now,
            self.headroom(),
        );
        let left = RECENT_SECONDS * self.headroom() / (reason.fallen as f64).max(1.0);
        let factor = f64::from(ALIKE);
        let times = TimesLeft {
            expected: left,
            earliest: (left / factor).min(self.headroom() / -reason.rate),
            latest: left * factor,
        };
        let crossing = forecast(times, Duration::ZERO);
        let outcome = forecast(times, self.grace);
        Prospect {
            crossing,
            outcome,
            reason,
            is_due: rule::is_within_notice(self.grace),
        }
    }

    fn steady(&self) -> Option<Prospect> {
        let approaches: Vec<_> = self.trend.approaches(self.now, self.level).collect();
        let is_due = self.is_due(&approaches);
        let mut credible: Vec<_> = approaches
            .iter()
            .filter(|approach| {
                self.is_news(approach) || (is_due && self.quorum_for(approach).is_some())
            })
            .collect();
        if credible.is_empty() && self.is_paging {
            credible.extend(&approaches);
        }
        Some(Prospect {
            is_due,
            ..consensus(credible.into_iter().map(|it| self.along(it)).collect())?
        })
    }

    /// A node that has been this low before, with no harm, is most likely on its usual way down.
    fn is_news(&self, approach: &Approach) -> bool {
        let least = self.least_headroom_before(approach);
        self.headroom() < least || least < 0.0
    }

    fn least_headroom_before(&self, approach: &Approach) -> f64 {
        self.trend.lowest_before(self.now.at - approach.lasted) - self.level
    }

    fn quorum_for(&self, approach: &Approach) -> Option<usize> {
        let grace = self.grace.as_secs_f64();
        self.rule.quorum_for(&Evidence {
            approach,
            headroom: self.headroom(),
            least_before: self.least_headroom_before(approach),
            deepest_dip: self.trend.deepest_dip(),
            capacity: self.capacity,
            left: self.distance(approach) / approach.fit.rate + grace,
            grace,
        })
    }

    /// Once a page is up, any one fit keeps it up.
    fn is_due(&self, approaches: &[Approach]) -> bool {
        let mut votes = 0;
        let mut least_quorum = usize::MAX;
        for approach in approaches {
            if let Some(quorum) = self.quorum_for(approach) {
                votes += 1;
                least_quorum = least_quorum.min(if self.is_paging { 1 } else { quorum });
            }
        }
        votes >= least_quorum
    }

    /// One dip meets a hard threshold. A grace period needs the middle of the fall to get there.
    fn distance(&self, approach: &Approach) -> f64 {
        if self.grace.is_zero() {
            approach.dips
        } else {
            approach.middle
        }
    }

    fn along(&self, approach: &Approach) -> Prospect {
        let Approach {
            fit,
            dips,
            lasted,
            fallen,
            ..
        } = *approach;
        let times = |least: f64| {
            let likely = least + SHALLOWER * (self.headroom() - least).max(0.0);
            TimesLeft {
                expected: likely / fit.rate,
                earliest: least / fit.fastest,
                latest: likely / fit.slowest,
            }
        };

        Prospect {
            crossing: forecast(times(dips), Duration::ZERO),
            outcome: forecast(times(self.distance(approach)), self.grace),
            reason: reason(
                Cause::SteadyFall,
                Descent {
                    fallen,
                    lasted,
                    rate: fit.rate,
                },
                self.headroom(),
            ),
            is_due: false,
        }
    }
}

/// The median of the sooner fits. Its range also takes in the middle half of the others.
fn consensus(mut all: Vec<Prospect>) -> Option<Prospect> {
    all.sort_by_key(|fit| fit.outcome.expected);
    // The fits of a slow leak must not outvote those of a fast one on top of it.
    let soon = all.get(1).or(all.last())?.outcome.expected;
    all.retain(|fit| fit.outcome.expected <= soon.saturating_mul(ALIKE));
    let last = all.len() - 1;
    let early = all[last / 4];
    let median = all[last / 2];
    let late = all[last - last / 4];
    let widened = |part: fn(Prospect) -> Forecast| {
        let early = part(early);
        let own = part(median);
        let late = part(late);
        Forecast::new(
            own.expected,
            own.earliest.min(early.expected),
            own.latest.max(late.expected),
        )
    };
    // A fine scale takes a fall up late, so the longest fit at about that rate says most about it.
    let is_same_fall =
        |fit: &&Prospect| SAME_RATE.contains(&(fit.reason.rate / median.reason.rate));
    let longest = all
        .iter()
        .filter(is_same_fall)
        .max_by_key(|fit| fit.reason.lasted)
        .unwrap_or(&median);
    // A fit can begin in the calm before its fall, so the time is what the fall takes at its rate.
    let lasted = longest.reason.lasted.min(whole_seconds(
        longest.reason.fallen as f64 / -median.reason.rate,
    ));
    Some(Prospect {
        crossing: widened(|fit| fit.crossing),
        outcome: widened(|fit| fit.outcome),
        reason: Reason {
            rate: median.reason.rate,
            lasted,
            ..longest.reason
        },
        ..median
    })
}

/// How far the signal is under its recent top, whether or not it fell steadily.
pub(crate) fn recent_fall(cause: Cause, trend: &Trend, now: Point, headroom: f64) -> Reason {
    let top = trend.recent_top(now);
    let fallen = top.value - now.value;
    let lasted = now.at - top.at;
    reason(
        cause,
        Descent {
            fallen,
            lasted,
            rate: fallen / lasted.max(1.0),
        },
        headroom,
    )
}

#[expect(
    clippy::cast_possible_truncation,
    reason = "the amounts came from whole numbers"
)]
fn reason(cause: Cause, descent: Descent, headroom: f64) -> Reason {
    let Descent {
        fallen,
        lasted,
        rate,
    } = descent;
    let fallen = fallen.max(0.0).round() as i64;
    let headroom = headroom.round() as i64;
    Reason {
        cause,
        fallen,
        lasted: whole_seconds(lasted),
        rate: 0.0 - rate,
        headroom,
    }
}

/// The times, each this much later.
fn forecast(times: TimesLeft, wait: Duration) -> Forecast {
    let after_wait = |time| whole_seconds(time).saturating_add(wait);
    Forecast::new(
        after_wait(times.expected),
        after_wait(times.earliest),
        after_wait(times.latest),
    )
}

/// Zero is kept for what has happened.
fn whole_seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.round().max(1.0)).unwrap_or(Duration::MAX)
}
