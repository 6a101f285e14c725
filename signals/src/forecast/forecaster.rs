//! Keeps each signal's past and its page, and forecasts each of its thresholds.

use std::time::Duration;

use super::fit::Point;
use super::page::{LOW, Page, Standing};
use super::prospect::{LevelAhead, Prospect, recent_fall};
use super::rule::{self, Rule};
use super::situation::Situation;
use super::trend::Trend;
use crate::outlook::{Cause, Forecast, Outcome, Outlook};
use crate::sample::Observation;
use crate::signal::{SIGNAL_COUNT, Signal};

/// Holds only raw readings, so it survives a change of the kubelet's settings.
#[derive(Clone, Debug, Default)]
pub(crate) struct Forecaster {
    /// What is added to the engine's time, when the past comes from an engine with an older clock.
    shift: Duration,
    /// The trends count their time from this.
    first_pass: Option<Duration>,
    last_pass: Option<Duration>,
    trends: [Trend; SIGNAL_COUNT],
    pages: [Option<Page>; SIGNAL_COUNT],
    /// The signals for which the kubelet has evicted since the last pass.
    evicted: [bool; SIGNAL_COUNT],
}

pub(crate) struct Prediction {
    /// When each of the assessment's thresholds will be met, in the same order.
    pub crossings: Vec<Option<Forecast>>,
    pub outlooks: Vec<Outlook>,
    /// For each signal, whether it has cause to page.
    is_due: [bool; SIGNAL_COUNT],
}

impl Prediction {
    fn standing(&self, situation: &Situation, signal: Signal) -> Standing {
        let outlook = self.outlooks.iter().find(|it| it.signal == signal);
        let (Some(outlook), Some(seen)) = (outlook, situation.sample.observation(signal)) else {
            return Standing::Recovered;
        };
        let left = outlook.forecast.map(|forecast| forecast.expected);
        let is_low = situation.headroom(signal, seen) < LOW * seen.capacity as f64;
        // The small teeth of a garbage collector would otherwise hold every page.
        let has_come_far = outlook
            .reason
            .is_some_and(|fall| fall.fallen >= fall.headroom / 4);
        if left == Some(Duration::ZERO) {
            Standing::Harmed
        } else if self.is_due[signal as usize] {
            Standing::Due
        } else if has_come_far && left.is_some_and(rule::is_within_notice) {
            Standing::Falling
        } else if is_low {
            Standing::Low
        } else {
            Standing::Recovered
        }
    }
}

impl Forecaster {
    /// For an engine whose clock started this much later.
    pub(crate) fn shifted(self, later: Duration) -> Self {
        Self {
            shift: self.shift.saturating_add(later),
            ..self
        }
    }

    /// An eviction is cause for a page at the next pass, whatever the samples showed.
    pub(crate) fn evicted(&mut self, signal: Signal) {
        self.evicted[signal as usize] = true;
    }

    /// Learns from a pass, and raises or drops pages.
    pub(crate) fn pass(&mut self, situation: Situation) -> Prediction {
        // An inherited past that ends in the future was timed by a clock that has been set back.
        if self
            .last_pass
            .is_some_and(|last| self.time(&situation) < last)
        {
            *self = Self::default();
        }
        let now = self.time(&situation);
        self.first_pass.get_or_insert(now);
        self.last_pass = Some(now);
        for (signal, seen) in situation.sample.observations() {
            let point = self.point(&situation, seen);
            self.trends[signal as usize].observe(point, situation.headroom(signal, seen));
        }
        let mut prediction = self.predict(&situation);
        let evicted = std::mem::take(&mut self.evicted);
        let is_due = std::array::from_fn(|index| prediction.is_due[index] || evicted[index]);
        while let Some(signal) = self.next_to_page(&situation, &prediction.outlooks, is_due) {
            self.pages[signal as usize] = Some(Page::new(now));
            // With a page up every fall counts, and one to another threshold may be sooner.
            prediction = self.predict(&situation);
        }
        for &signal in Signal::ALL {
            let Some(page) = self.pages[signal as usize] else {
                continue;
            };
            // A page stands for all the signals that measure the same thing.
            let mut worst = Standing::Recovered;
            for other in situation.same_filesystem(signal) {
                worst = worst.max(if evicted[other as usize] {
                    Standing::Harmed
                } else {
                    prediction.standing(&situation, other)
                });
            }
            self.pages[signal as usize] = page.after(now, worst);
        }
        self.mark_pages(&situation, &mut prediction.outlooks);
        prediction
    }

    /// Forecasts from a sample that is no pass, and so changes nothing.
    pub(crate) fn between_passes(&self, situation: Situation) -> Prediction {
        let mut prediction = self.predict(&situation);
        self.mark_pages(&situation, &mut prediction.outlooks);
        prediction
    }

    /// The soonest of the signals that are due. A filesystem gets only one page.
    fn next_to_page(
        &self,
        situation: &Situation,
        outlooks: &[Outlook],
        is_due: [bool; SIGNAL_COUNT],
    ) -> Option<Signal> {
        let has_page = |signal| {
            situation
                .same_filesystem(signal)
                .any(|other| self.pages[other as usize].is_some())
        };
        let soonest = outlooks
            .iter()
            .filter(|outlook| is_due[outlook.signal as usize] && !has_page(outlook.signal))
            .min_by_key(|outlook| outlook.forecast.map(|forecast| forecast.expected))?;
        Some(soonest.signal)
    }

    fn time(&self, situation: &Situation) -> Duration {
        situation.now.saturating_add(self.shift)
    }

    fn point(&self, situation: &Situation, seen: Observation) -> Point {
        let now = self.time(situation);
        let at = now
            .saturating_sub(self.first_pass.unwrap_or(now))
            .as_secs_f64();
        Point {
            at,
            value: seen.available as f64,
        }
    }

    fn mark_pages(&self, situation: &Situation, outlooks: &mut [Outlook]) {
        for outlook in outlooks {
            let signal = outlook.signal;
            // An inherited page can be long over, and no pass may have dropped it yet.
            if !self.pages[signal as usize].is_some_and(|page| page.is_up(self.time(situation))) {
                continue;
            }
            outlook.is_imminent = Some(true);
            if outlook.reason.is_none()
                && let Some(seen) = situation.sample.observation(signal)
            {
                let trend = &self.trends[signal as usize];
                let headroom = situation.headroom(signal, seen);
                outlook.reason = Some(recent_fall(
                    Cause::Held,
                    trend,
                    self.point(situation, seen),
                    headroom,
                ));
            }
        }
    }

    /// Forecasts every threshold and unguarded disk.
    fn predict(&self, situation: &Situation) -> Prediction {
        let mut crossings = vec![None; situation.thresholds.len()];
        let mut outlooks = Vec::with_capacity(SIGNAL_COUNT);
        let mut due = [false; SIGNAL_COUNT];
        for &signal in Signal::ALL {
            let Some(outcome) = situation.outcome(signal) else {
                continue;
            };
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
                let Prospect {
                    crossing,
                    outcome,
                    reason,
                    is_due,
                } = LevelAhead {
                    trend: &self.trends[signal as usize],
                    now: self.point(situation, seen),
                    capacity: seen.capacity as f64,
                    level: level as f64,
                    grace,
                    grace_left,
                    is_paging: self.pages[signal as usize].is_some(),
                    rule: Rule::Node,
                }
                .prospect()?;
                if outlook
                    .forecast
                    .is_none_or(|soonest| outcome.expected < soonest.expected)
                {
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
                    let grace_left = if seen.available <= 0 {
                        Some(Duration::ZERO)
                    } else {
                        None
                    };
                    aim(0, Duration::ZERO, grace_left);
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
        Prediction {
            crossings,
            outlooks,
            is_due: due,
        }
    }
}
