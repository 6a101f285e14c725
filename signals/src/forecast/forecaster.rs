//! Keeps each signal's past, an opinion on each of its thresholds, and its page.

use std::time::Duration;

use super::history::{History, Point};
use super::inputs::Question;
use super::opinion::Opinion;
use super::page::{self, Page};
use super::situation::Situation;
use super::{Forecast, Outcome, Outlook};
use crate::engine::assessment::Phase;
use crate::signal::{SIGNAL_COUNT, Signal};

/// How many opinions one signal keeps. A hard and a soft threshold need three.
const OPINIONS: usize = 6;

/// It knows no settings, so it outlasts them.
#[derive(Clone, Debug, Default)]
pub struct Forecaster {
    /// The time of the first pass, from which the histories count.
    origin: Option<Duration>,
    histories: [History; SIGNAL_COUNT],
    opinions: [Vec<Opinion>; SIGNAL_COUNT],
    pages: [Option<Page>; SIGNAL_COUNT],
}

/// A forecast, if there is one, and whether it is cause for a page.
type Answer = (Option<Forecast>, bool);

impl Forecaster {
    /// Learns from a pass, and raises or drops pages.
    pub fn pass(&mut self, mut situation: Situation) -> Vec<Outlook> {
        let now = situation.now;
        let at = now.saturating_sub(*self.origin.get_or_insert(now)).as_secs_f64();
        for &signal in Signal::ALL {
            if let Some(seen) = situation.sample.get(signal).observation() {
                let point = Point { at, value: seen.available as f64 };
                self.histories[signal as usize].observe(point);
                self.opinions[signal as usize].retain(|opinion| opinion.holds(point));
            }
        }

        let (mut outlooks, due) = survey(&mut situation, |signal, value, question| {
            let opinions = &mut self.opinions[signal as usize];
            let opinion = match opinions.iter().position(|own| own.answers(&question)) {
                Some(index) => &opinions[index],
                None => {
                    opinions.truncate(OPINIONS - 1);
                    let history = &self.histories[signal as usize];
                    opinions.insert_mut(0, Opinion::form(history, Point { at, value }, question))
                }
            };
            (opinion.forecast(at), opinion.is_due)
        });
        for ((page, is_due), &signal) in self.pages.iter_mut().zip(due).zip(Signal::ALL) {
            *page = page.and_then(|page| match is_due {
                true => Some(Page::new(now, situation.headroom(signal))),
                false => page.linger(now, situation.headroom(signal)),
            });
        }
        while let Some(first) = outlooks
            .iter()
            .filter(|outlook| due[outlook.signal as usize])
            .filter(|own| situation.kin(own.signal).all(|kin| self.pages[kin as usize].is_none()))
            .min_by_key(|outlook| outlook.forecast.map(|forecast| forecast.expected))
        {
            self.pages[first.signal as usize] =
                Some(Page::new(now, situation.headroom(first.signal)));
        }
        self.mark_pages(&mut outlooks);
        outlooks
    }

    /// Counts down for a sample that is no pass, and so changes nothing.
    pub fn between_passes(&self, mut situation: Situation) -> Vec<Outlook> {
        let at = situation.now.saturating_sub(self.origin.unwrap_or_default()).as_secs_f64();
        let (mut outlooks, _) = survey(&mut situation, |signal, _, question| {
            let opinion = self.opinions[signal as usize].iter().find(|own| own.answers(&question));
            (opinion.and_then(|own| own.forecast(at)), false)
        });
        self.mark_pages(&mut outlooks);
        outlooks
    }

    fn mark_pages(&self, outlooks: &mut [Outlook]) {
        for outlook in outlooks.iter_mut().filter(|own| self.pages[own.signal as usize].is_some()) {
            outlook.is_imminent = Some(true);
        }
    }
}

/// Fills in each threshold's crossing. Gives the outlooks, and which signals have cause to page.
fn survey(
    situation: &mut Situation,
    mut ask: impl FnMut(Signal, f64, Question) -> Answer,
) -> (Vec<Outlook>, [bool; SIGNAL_COUNT]) {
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
                for index in 0..situation.thresholds.len() {
                    let state = &situation.thresholds[index];
                    if state.threshold.signal == signal {
                        let question = situation.question(signal, seen, state.level.unwrap_or(0));
                        let crossing = note(question, state.threshold.grace_period, state.phase);
                        situation.thresholds[index].crossing = crossing;
                    }
                }
            }
        }
    }
    (outlooks, due)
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
