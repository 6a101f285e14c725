//! Keeps each signal's past and its page, and forecasts each of its thresholds.

use std::time::Duration;

use super::fit::Point;
use super::page::NODE_PATIENCE;
use super::page::Page;
use super::prospect::Prospect;
use super::prospect::Target;
use super::prospect::recent_fall;
use super::situation::Situation;
use super::trend::Trend;

use crate::outlook::Cause;
use crate::outlook::Forecast;
use crate::outlook::Outcome;
use crate::outlook::Outlook;
use crate::sample::Observation;
use crate::signal::SIGNAL_COUNT;
use crate::signal::Signal;

/// It knows no settings, so it outlasts a change of them.
#[derive(Clone, Debug, Default)]
pub struct Forecaster {
    /// What is added to the engine's time, when the past comes from an engine with an older clock.
    shift: Duration,
    /// The times of the first pass, from which the trends count, and of the last.
    passes: Option<[Duration; 2]>,
    trends: [Trend; SIGNAL_COUNT],
    pages: [Option<Page>; SIGNAL_COUNT],
    /// The signals for which the kubelet has evicted since the last pass.
    evicted: [bool; SIGNAL_COUNT],
}

pub struct Prediction {
    /// When each of the assessment's thresholds will be met, in the same order.
    pub crossings: Vec<Option<Forecast>>,
    pub outlooks: Vec<Outlook>,
}

impl Forecaster {
    /// For an engine whose clock started this much later.
    pub fn shifted(self, later: Duration) -> Self {
        Self { shift: self.shift.saturating_add(later), ..self }
    }

    /// An eviction is cause for a page at the next pass, whatever the samples showed.
    pub fn evicted(&mut self, signal: Signal) {
        self.evicted[signal as usize] = true;
    }

    /// Learns from a pass, and raises or drops pages.
    pub fn pass(&mut self, situation: Situation) -> Prediction {
        // An inherited past that ends in the future was timed by a clock that has been set back.
        if self.passes.is_some_and(|[_, last]| self.time(&situation) < last) {
            *self = Self::default();
        }
        let now = self.time(&situation);
        self.passes.get_or_insert([now; 2])[1] = now;
        for &signal in Signal::ALL {
            if let Some((seen, headroom)) = situation.headroom(signal) {
                let point = self.point(&situation, seen);
                self.trends[signal as usize].observe(point, headroom);
            }
        }

        let (mut prediction, mut due) = self.survey(&situation);
        for (due, has_evicted) in due.iter_mut().zip(std::mem::take(&mut self.evicted)) {
            *due |= has_evicted;
        }
        for &signal in Signal::ALL {
            let index = signal as usize;
            let shares = || {
                let (seen, headroom) = situation.headroom(signal)?;
                Some(
                    [headroom, self.trends[index].deepest_dip()]
                        .map(|amount| amount / seen.capacity as f64),
                )
            };
            self.pages[index] = self.pages[index].and_then(|page| {
                if due[index] { Some(Page::new(now)) } else { page.linger(now, shares()) }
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
            self.pages[first.signal as usize] = Some(Page::new(now));
            // With a page up every fall counts, and one to another threshold may be sooner.
            prediction = self.survey(&situation).0;
        }
        self.mark_pages(&situation, &mut prediction.outlooks);
        prediction
    }

    /// Forecasts from a sample that is no pass, and so changes nothing.
    pub fn between_passes(&self, situation: Situation) -> Prediction {
        let (mut prediction, _) = self.survey(&situation);
        self.mark_pages(&situation, &mut prediction.outlooks);
        prediction
    }

    fn time(&self, situation: &Situation) -> Duration {
        situation.now.saturating_add(self.shift)
    }

    fn point(&self, situation: &Situation, seen: Observation) -> Point {
        let now = self.time(situation);
        let at = now.saturating_sub(self.passes.map_or(now, |[first, _]| first)).as_secs_f64();
        Point { at, value: seen.available as f64 }
    }

    fn mark_pages(&self, situation: &Situation, outlooks: &mut [Outlook]) {
        // An inherited page can be long over, and no pass may have dropped it yet.
        let is_up = |page: Page| page.is_up(self.time(situation));
        for outlook in outlooks
            .iter_mut()
            .filter(|outlook| self.pages[outlook.signal as usize].is_some_and(is_up))
        {
            outlook.is_imminent = Some(true);
            outlook.reason = outlook.reason.or_else(|| {
                let (seen, headroom) = situation.headroom(outlook.signal)?;
                let trend = &self.trends[outlook.signal as usize];
                Some(recent_fall(Cause::Held, trend, self.point(situation, seen), headroom))
            });
        }
    }

    /// Forecasts every threshold and unguarded disk. Also says which signals have cause to page.
    fn survey(&self, situation: &Situation) -> (Prediction, [bool; SIGNAL_COUNT]) {
        let mut crossings = vec![None; situation.thresholds.len()];
        let mut outlooks = Vec::with_capacity(SIGNAL_COUNT);
        let mut due = [false; SIGNAL_COUNT];
        for &signal in Signal::ALL {
            let Some(outcome) = situation.outcome(signal) else { continue };
            let seen = situation.sample.observation(signal);
            let is_imminent = seen.map(|_| false);
            let outlook = outlooks.push_mut(Outlook {
                signal,
                outcome,
                forecast: None,
                reason: None,
                is_imminent,
            });
            let Some(seen) = seen else { continue };
            let mut aim = |level: i64, grace, grace_left| {
                let Prospect { crossing, outcome, reason, is_due } = Target {
                    trend: &self.trends[signal as usize],
                    now: self.point(situation, seen),
                    capacity: seen.capacity as f64,
                    level: level as f64,
                    grace,
                    grace_left,
                    is_paging: self.pages[signal as usize].is_some(),
                    patience: NODE_PATIENCE,
                }
                .prospect()?;
                if outlook.forecast.is_none_or(|soonest| outcome.expected < soonest.expected) {
                    outlook.forecast = Some(outcome);
                    outlook.reason = Some(reason);
                }
                due[signal as usize] |= is_due;
                Some(crossing)
            };
            match outcome {
                // A filesystem with no inodes at all, such as btrfs, cannot run out of them.
                Outcome::Full if seen.capacity <= 0 => {}
                Outcome::Full => {
                    _ = aim(0, Duration::ZERO, (seen.available <= 0).then_some(Duration::ZERO))
                }
                Outcome::Eviction => {
                    let states = situation.thresholds.iter().zip(&mut crossings);
                    for (state, crossing) in
                        states.filter(|(state, _)| state.threshold.signal == signal)
                    {
                        *crossing = aim(
                            state.level.unwrap_or(0),
                            state.threshold.grace_period,
                            state.phase.grace_left(),
                        );
                    }
                }
            }
        }
        (Prediction { crossings, outlooks }, due)
    }
}
