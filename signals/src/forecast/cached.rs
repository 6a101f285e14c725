//! The answer to one question, and how long it holds. Times are in seconds.

use std::ops::Range;
use std::time::Duration;

use super::fit::{self, Fit};
use super::history::{History, KEPT, Point};
use super::inputs::{self, Question};
use super::odds::Odds;
use super::trend::{self, FEWEST, TrendStats, extremes};
use super::{Forecast, model, page};

/// There is a forecast if the crossing is this likely to come within the model's horizon.
const CREDIBLE: f64 = 0.7;
/// A fall is straight if its fastest and its slowest rate are within this factor.
const STRAIGHT: f64 = 1.02;
/// How much of its chance of being right within a factor of two the expected time may give up, so as
/// to be the model's median, or that of a straight fall that has lasted as long as it has to go.
const MEDIAN_SLACK: f64 = 0.002;
const FIT_SLACK: f64 = 0.05;
/// The range leaves out this much of the odds at each end.
const TAIL: f64 = 0.1;
/// Once the expected time is more likely right than not, it also leaves out the odds beyond this many
/// times that, which are those of the fall stopping or being undone.
const UNBROKEN: f64 = 3.0;
/// Near the model's horizon and beyond, a fit speaks alone, if it is longer than a daily cycle.
const DAY: f64 = 86_400.0;
/// The model is not asked about a signal that has not moved by this share of its headroom.
const STILL: f64 = 1.0 / 12.0;

/// An opinion holds for this share of the time that is left at least, and for so long at most.
const LIFE: f64 = 0.05;
const LONGEST_LIFE: f64 = 900.0;
/// It also ends if the headroom, with this share of the capacity added, goes below its recent lowest
/// or above its recent highest by these factors.
const CUSHION: f64 = 0.01;
const LEEWAY: [f64; 2] = [0.9, 1.25];

#[derive(Clone, Debug)]
pub struct CachedForecast {
    question: Question,
    formed: f64,
    expires: f64,
    readings: Range<f64>,
    /// The expected, the earliest and the latest time, from when it was formed.
    times: Option<[f64; 3]>,
    pub is_due: bool,
}

impl CachedForecast {
    pub fn form(history: &History, now: Point, question: Question) -> Self {
        let base = question.level - CUSHION * question.capacity;
        let (low, high) = extremes(now, history.backwards().take(KEPT));
        let mut cached = Self {
            question,
            formed: now.at,
            expires: now.at + LONGEST_LIFE,
            readings: base + LEEWAY[0] * (low.max(question.level) - base)
                ..base + LEEWAY[1] * (high - base),
            times: None,
            is_due: false,
        };
        if let Some(waited) = question.waited {
            cached.is_due = !trend::may_recover(history, now, question.level)
                || page::is_lasting(&odds(history, now, &question), question.grace - waited);
            cached.expires = now.at;
        } else if history.backwards().nth(FEWEST - 1).is_none() {
            cached.expires = now.at;
        } else if let trend = TrendStats::of(history, now, &question)
            && trend.moved > STILL * trend.headroom
        {
            let odds = odds(history, now, &question);
            if odds.at_all() > TAIL {
                let soonest = odds.quantile(TAIL / odds.at_all());
                cached.expires = cached.expires.min(now.at + LIFE * soonest);
            }
            let likely = likely_times(history, now, &question, &odds);
            cached.is_due = likely.is_some_and(|[time, ..]| page::is_due(&odds, time, &trend));
            cached.times = likely.or_else(|| distant_times(history, now, &question, &odds));
            if !cached.is_due
                && trend.is_one_fall()
                && let Some(fit) =
                    fit::longest(history, now, &question, |fit| fit.span >= fit.times[0] / 2.0)
            {
                cached.expires = cached.expires.min(now.at + LIFE * fit.times[0]);
                if page::is_due_on_a_line(fit.times[0], &trend) {
                    (cached.times, cached.is_due) = (Some(fit.times), true);
                }
            }
        }
        cached
    }

    /// Some filesystems change their capacity, and so a percentage's level, a little all the time.
    pub fn answers(&self, question: &Question) -> bool {
        let asked = &self.question;
        asked.grace == question.grace
            && asked.waited == question.waited
            && asked.collection.is_some() == question.collection.is_some()
            && (asked.level - question.level).abs() <= 1e-4 * question.capacity
    }

    pub fn holds(&self, now: Point) -> bool {
        now.at < self.expires && self.readings.contains(&now.value)
    }

    /// Counts down. Zero is kept for what has happened.
    pub fn forecast(&self, now: f64) -> Option<Forecast> {
        let [expected, earliest, latest] = self.times?.map(|time| {
            let left = (time - (now - self.formed)).round().max(1.0);
            Duration::try_from_secs_f64(left).unwrap_or(Duration::MAX)
        });
        Some(Forecast::new(expected, earliest, latest))
    }
}

fn odds(history: &History, now: Point, question: &Question) -> Odds {
    Odds::new(&model::scores(&inputs::describe(history, now, question)))
}

/// A straight fall gives the time if it is among the likely ones, and else the model's median does.
fn likely_times(
    history: &History,
    now: Point,
    question: &Question,
    odds: &Odds,
) -> Option<[f64; 3]> {
    if odds.at_all() < CREDIBLE {
        return None;
    }
    let [earliest, median, latest] = [TAIL, 0.5, 1.0 - TAIL].map(|share| odds.quantile(share));
    let is_likely =
        |fit: &Fit| fit.spread() < STRAIGHT && (earliest..=latest).contains(&fit.times[0]);
    let expected = match fit::longest(history, now, question, is_likely) {
        Some(Fit { times: [time, ..], .. }) if time >= page::FURTHEST => time,
        Some(Fit { times: [time, ..], span }) => odds.hedge(time, FIT_SLACK * span / time),
        None => odds.hedge(median, MEDIAN_SLACK),
    };
    let unbroken =
        if odds.near(expected) > 0.5 { odds.within(UNBROKEN * expected) } else { odds.at_all() };
    Some([expected, earliest, odds.quantile((1.0 - TAIL) * unbroken / odds.at_all())])
}

fn distant_times(
    history: &History,
    now: Point,
    question: &Question,
    odds: &Odds,
) -> Option<[f64; 3]> {
    let soonest = Odds::horizon() / 2.0;
    let is_distant = |fit: &Fit| fit.span >= DAY && fit.times[0] >= soonest;
    if odds.within(soonest) >= CREDIBLE {
        return None;
    }
    Some(fit::longest(history, now, question, is_distant)?.times)
}
