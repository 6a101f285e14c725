//! Keeps each signal's past, an opinion on each of its thresholds, and its page.

use std::time::Duration;

use super::cached::CachedForecast;
use super::history::{History, Point};
use super::inputs::Question;
use super::page::{self, Page};
use super::situation::Situation;
use super::{Forecast, Outcome, Outlook};
use crate::assessment::Phase;
use crate::signal::{SIGNAL_COUNT, Signal};

/// How many opinions one signal keeps. A hard and a soft threshold need three.
const CACHE_SIZE: usize = 6;

/// Holds only raw readings and what follows from them, so it survives a change of settings.
#[derive(Clone, Debug, Default)]
pub struct Forecaster {
    /// The time of the first pass, from which the histories count.
    origin: Option<Duration>,
    histories: [History; SIGNAL_COUNT],
    cache: [Vec<CachedForecast>; SIGNAL_COUNT],
    pages: [Option<Page>; SIGNAL_COUNT],
}

pub struct Prediction {
    /// When each of the assessment's thresholds will be met, in the same order.
    pub crossings: Vec<Option<Forecast>>,
    pub outlooks: Vec<Outlook>,
}

/// A forecast, if there is one, and whether it is cause for a page.
type Answer = (Option<Forecast>, bool);

impl Forecaster {
    /// Learns from a pass, and raises or drops pages.
    pub fn pass(&mut self, situation: Situation) -> Prediction {
        let now = situation.now;
        let at = now.saturating_sub(*self.origin.get_or_insert(now)).as_secs_f64();
        for &signal in Signal::ALL {
            if let Some(seen) = situation.sample.get(signal).observation() {
                let point = Point { at, value: seen.available as f64 };
                self.histories[signal as usize].observe(point);
                self.cache[signal as usize].retain(|cached| cached.holds(point));
            }
        }

        let (mut prediction, due) = survey(&situation, |signal, value, question| {
            let cache = &mut self.cache[signal as usize];
            let cached = match cache.iter().position(|old| old.answers(&question)) {
                Some(index) => &cache[index],
                None => {
                    cache.truncate(CACHE_SIZE - 1);
                    let history = &self.histories[signal as usize];
                    cache
                        .insert_mut(0, CachedForecast::form(history, Point { at, value }, question))
                }
            };
            (cached.forecast(at), cached.is_due)
        });
        for ((page, is_due), &signal) in self.pages.iter_mut().zip(due).zip(Signal::ALL) {
            *page = page.and_then(|page| match is_due {
                true => Some(Page::new(now, situation.headroom(signal))),
                false => page.linger(now, situation.headroom(signal)),
            });
        }
        while let Some(first) = prediction
            .outlooks
            .iter()
            .filter(|outlook| due[outlook.signal as usize])
            .filter(|outlook| {
                situation
                    .same_filesystem(outlook.signal)
                    .all(|other| self.pages[other as usize].is_none())
            })
            .min_by_key(|outlook| outlook.forecast.map(|forecast| forecast.expected))
        {
            self.pages[first.signal as usize] =
                Some(Page::new(now, situation.headroom(first.signal)));
        }
        self.mark_pages(&mut prediction.outlooks);
        prediction
    }

    /// Counts down for a sample that is no pass, and so changes nothing.
    pub fn between_passes(&self, situation: Situation) -> Prediction {
        let at = situation.now.saturating_sub(self.origin.unwrap_or_default()).as_secs_f64();
        let (mut prediction, _) = survey(&situation, |signal, _, question| {
            let cached = self.cache[signal as usize].iter().find(|old| old.answers(&question));
            (cached.and_then(|old| old.forecast(at)), false)
        });
        self.mark_pages(&mut prediction.outlooks);
        prediction
    }

    fn mark_pages(&self, outlooks: &mut [Outlook]) {
        for outlook in
            outlooks.iter_mut().filter(|outlook| self.pages[outlook.signal as usize].is_some())
        {
            outlook.is_imminent = Some(true);
        }
    }
}

/// Forecasts every threshold and unguarded disk. Also says which signals have cause to page.
fn survey(
    situation: &Situation,
    mut ask: impl FnMut(Signal, f64, Question) -> Answer,
) -> (Prediction, [bool; SIGNAL_COUNT]) {
    let mut crossings = vec![None; situation.thresholds.len()];
    let (mut outlooks, mut due) = (Vec::with_capacity(SIGNAL_COUNT), [false; SIGNAL_COUNT]);
    for &signal in Signal::ALL {
        let Some(outcome) = situation.outcome(signal) else { continue };
        let seen = situation.sample.get(signal).observation();
        let is_imminent = seen.map(|_| false);
        let outlook = outlooks.push_mut(Outlook { signal, outcome, forecast: None, is_imminent });
        let Some(seen) = seen else { continue };

        let mut note = |question, grace, phase| {
            let value = seen.available as f64;
            let ask = |question| ask(signal, value, question);
            let (crossing, (forecast, is_due)) = aim(value, question, grace, phase, ask);
            let both = outlook.forecast.into_iter().chain(forecast);
            outlook.forecast = both.min_by_key(|forecast| forecast.expected);
            due[signal as usize] |= is_due;
            crossing
        };
        match outcome {
            // A filesystem with no inodes at all, such as btrfs, cannot run out of them.
            Outcome::Full if seen.capacity <= 0 => {}
            // Full is below one byte or inode, so that it counts as a crossing.
            Outcome::Full => {
                note(situation.question(signal, seen, 1), Duration::ZERO, Phase::Clear);
            }
            Outcome::Eviction => {
                for (state, crossing) in situation.thresholds.iter().zip(&mut crossings) {
                    if state.threshold.signal == signal {
                        let question = situation.question(signal, seen, state.level.unwrap_or(0));
                        *crossing = note(question, state.threshold.grace_period, state.phase);
                    }
                }
            }
        }
    }
    (Prediction { crossings, outlooks }, due)
}

/// What one level means for a signal: the crossing, and the eviction.
fn aim(
    value: f64,
    crossing: Question,
    grace: Duration,
    phase: Phase,
    mut ask: impl FnMut(Question) -> Answer,
) -> (Option<Forecast>, Answer) {
    let eviction = Question { grace: grace.as_secs_f64(), ..crossing };
    if let Some(left) = phase.grace_left().or((value < crossing.level).then_some(grace)) {
        let waited = Some(grace.saturating_sub(left).as_secs_f64());
        let is_due = page::is_due_in_grace(grace, left, || ask(Question { waited, ..eviction }).1);
        return (Some(Forecast::exactly(Duration::ZERO)), (Some(Forecast::exactly(left)), is_due));
    }
    match ask(crossing) {
        (Some(forecast), _) if !grace.is_zero() => (Some(forecast), ask(eviction)),
        answer => (answer.0, answer),
    }
}
