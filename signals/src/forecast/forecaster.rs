//! Aims each signal's falls at its thresholds, and keeps the pages.

use std::time::Duration;

use super::fit::Point;
use super::page::{self, Page};
use super::trend::{Approach, Trend};
use super::{Forecast, Outcome, Outlook};
use crate::engine::assessment::{Phase, ThresholdState};
use crate::sample::{Observation, Reading, Sample};
use crate::signal::{Filesystem, Layout, Resource, SIGNAL_COUNT, Signal};

/// The dip that crosses comes some time after the line of the dips has, so the expected time counts
/// this share of the way from that line to the present reading. The page does not wait for it.
const SHALLOWER: f64 = 1.0 / 3.0;

/// Every signal's past, and the pages that are up. It knows no settings, so it outlasts them.
#[derive(Clone, Debug, Default)]
pub struct Forecaster {
    /// The time of the first pass, from which the trends count.
    origin: Option<Duration>,
    trends: [Trend; SIGNAL_COUNT],
    pages: [Option<Page>; SIGNAL_COUNT],
}

/// One sample, and what the kubelet's thresholds make of it.
pub struct Situation<'a> {
    pub now: Duration,
    pub sample: &'a Sample,
    pub thresholds: &'a mut [ThresholdState],
    pub layout: Option<Layout>,
    /// Whether the kubelet may have other thresholds than these.
    pub is_in_doubt: bool,
}

/// What one signal's falls mean for one level.
struct Prospect {
    crossing: Option<Forecast>,
    outcome: Option<Forecast>,
    is_due: bool,
}

impl Forecaster {
    /// Learns from a pass, and raises or drops pages.
    pub fn pass(&mut self, mut situation: Situation) -> Vec<Outlook> {
        let now = situation.now;
        self.origin.get_or_insert(now);
        for &signal in Signal::ALL {
            if let Some((seen, headroom)) = situation.headroom(signal) {
                let point = self.point(now, seen);
                self.trends[signal as usize].observe(point, headroom);
            }
        }

        let (mut outlooks, due) = self.survey(&mut situation);
        for ((page, is_due), &signal) in self.pages.iter_mut().zip(due).zip(Signal::ALL) {
            *page = page.and_then(|page| {
                let share =
                    situation.headroom(signal).map(|(seen, left)| left / seen.capacity as f64);
                if is_due { Some(Page::new(now)) } else { page.linger(now, share) }
            });
        }
        while let Some(first) = outlooks
            .iter()
            .filter(|outlook| due[outlook.signal as usize])
            .filter(|own| situation.kin(own.signal).all(|kin| self.pages[kin as usize].is_none()))
            .min_by_key(|outlook| outlook.forecast.map(|forecast| forecast.expected))
        {
            self.pages[first.signal as usize] = Some(Page::new(now));
        }
        self.mark_pages(&mut outlooks);
        outlooks
    }

    /// Forecasts from a sample that is no pass, and so changes nothing.
    pub fn between_passes(&self, mut situation: Situation) -> Vec<Outlook> {
        let (mut outlooks, _) = self.survey(&mut situation);
        self.mark_pages(&mut outlooks);
        outlooks
    }

    fn mark_pages(&self, outlooks: &mut [Outlook]) {
        for outlook in outlooks.iter_mut().filter(|own| self.pages[own.signal as usize].is_some()) {
            outlook.is_imminent = Some(true);
        }
    }

    fn point(&self, now: Duration, seen: Observation) -> Point {
        let at = now.saturating_sub(self.origin.unwrap_or(now)).as_secs_f64();
        Point { at, value: seen.available as f64 }
    }

    /// Fills in each threshold's crossing. Gives the outlooks, and which signals have cause to page.
    fn survey(&self, situation: &mut Situation) -> (Vec<Outlook>, [bool; SIGNAL_COUNT]) {
        let (mut outlooks, mut due) = (Vec::with_capacity(SIGNAL_COUNT), [false; SIGNAL_COUNT]);
        for &signal in Signal::ALL {
            let Some(outcome) = situation.outcome(signal) else { continue };
            let (seen, now) = (situation.sample.get(signal).observation(), situation.now);
            let is_imminent = seen.map(|_| false);
            let mut outlook = Outlook { signal, outcome, forecast: None, is_imminent };
            let mut add = |prospect: Prospect| {
                let both = outlook.forecast.into_iter().chain(prospect.outcome);
                outlook.forecast = both.min_by_key(|forecast| forecast.expected);
                due[signal as usize] |= prospect.is_due;
                prospect.crossing
            };
            match (seen, outcome) {
                (None, _) => {}
                // A filesystem with no inodes at all, such as btrfs, cannot run out of them.
                (Some(seen), Outcome::Full) if seen.capacity <= 0 => {}
                (Some(seen), Outcome::Full) => {
                    let phase = if seen.available > 0 { Phase::Clear } else { Phase::Armed };
                    add(self.aim(signal, now, seen, 0, Duration::ZERO, phase));
                }
                (Some(seen), Outcome::Eviction) => {
                    let own = |state: &&mut ThresholdState| state.threshold.signal == signal;
                    for state in situation.thresholds.iter_mut().filter(own) {
                        let (level, grace) =
                            (state.level.unwrap_or(0), state.threshold.grace_period);
                        state.crossing =
                            add(self.aim(signal, now, seen, level, grace, state.phase));
                    }
                }
            }
            outlooks.push(outlook);
        }
        (outlooks, due)
    }

    fn aim(
        &self,
        signal: Signal,
        now: Duration,
        seen: Observation,
        level: i64,
        grace: Duration,
        phase: Phase,
    ) -> Prospect {
        if let Some(left) = phase.grace_left().or((seen.available < level).then_some(grace)) {
            return Prospect {
                crossing: Some(Forecast::exactly(Duration::ZERO)),
                outcome: Some(Forecast::exactly(left)),
                is_due: left.as_secs_f64() <= page::MOST_NOTICE,
            };
        }
        let (point, level) = (self.point(now, seen), level as f64);
        let headroom = point.value - level;
        let (mut crossings, mut outcomes, mut votes) = (Vec::new(), Vec::new(), 0);
        for approach in self.trends[signal as usize].approaches(point, level) {
            let Approach { fit, dips, middle, .. } = approach;
            let time = |least: f64, wait| {
                let likely = least + SHALLOWER * (headroom - least).max(0.0);
                let [expected, earliest, latest] =
                    [likely / fit.rate, least / fit.fastest, likely / fit.slowest]
                        .map(|seconds| whole_seconds(seconds).saturating_add(wait));
                Forecast::new(expected, earliest, latest)
            };
            let distance = if grace.is_zero() { dips } else { middle };
            let left = distance / fit.rate + grace.as_secs_f64();
            votes += usize::from(page::is_due(&approach, left, headroom, seen.capacity as f64));
            crossings.push(time(dips, Duration::ZERO));
            outcomes.push(time(distance, grace));
        }
        let quorum = if self.pages[signal as usize].is_some() { 1 } else { page::QUORUM };
        Prospect {
            crossing: consensus(crossings),
            outcome: consensus(outcomes),
            is_due: votes >= quorum,
        }
    }
}

/// The median of the sooner fits' times. Its range also takes in the middle half of the others.
fn consensus(mut all: Vec<Forecast>) -> Option<Forecast> {
    all.sort_by_key(|forecast| forecast.expected);
    // The fits of a slow leak must not outvote those of a fast one on top of it.
    let soon = all.get(page::QUORUM - 1).or(all.last())?.expected;
    all.retain(|forecast| forecast.expected <= soon.saturating_mul(4));
    let last = all.len() - 1;
    let [early, own, late] = [last / 4, last / 2, last - last / 4].map(|n| all[n]);
    Some(Forecast::new(
        own.expected,
        own.earliest.min(early.expected),
        own.latest.max(late.expected),
    ))
}

/// Zero is kept for what has happened.
fn whole_seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.round().max(1.0)).unwrap_or(Duration::MAX)
}

impl Situation<'_> {
    fn on(&self, signal: Signal) -> impl Iterator<Item = &ThresholdState> {
        self.thresholds.iter().filter(move |state| state.threshold.signal == signal)
    }

    /// A signal's reading, and what it has left above its nearest threshold, or else above zero.
    fn headroom(&self, signal: Signal) -> Option<(Observation, f64)> {
        let seen = self.sample.get(signal).observation()?;
        let nearest = self.on(signal).filter_map(|state| state.headroom).min();
        Some((seen, nearest.unwrap_or(seen.available) as f64))
    }

    /// What there is to forecast for a signal, if anything.
    fn outcome(&self, signal: Signal) -> Option<Outcome> {
        let is_observed = |signal| !matches!(self.sample.get(signal), Reading::Absent(_));
        let is_guarded = |signal| self.on(signal).next().is_some();
        if !is_observed(signal) {
            return None;
        } else if is_guarded(signal) {
            return Some(Outcome::Eviction);
        }
        // One signal speaks for each unwatched disk.
        let is_spoken_for = |kin| is_observed(kin) && (kin < signal || is_guarded(kin));
        let is_disk = matches!(signal.resource(), Resource::Storage | Resource::Inodes);
        (is_disk && !self.is_in_doubt && !self.kin(signal).any(is_spoken_for))
            .then_some(Outcome::Full)
    }

    /// The signals that measure the same thing as this one, itself among them.
    fn kin(&self, signal: Signal) -> impl Iterator<Item = Signal> {
        let disk = move |signal: Signal| match (signal.filesystem()?, self.layout) {
            (_, Some(Layout::Single)) | (Filesystem::Containerfs, Some(Layout::Split)) => {
                Some(Filesystem::Nodefs)
            }
            (Filesystem::Containerfs, _) => Some(Filesystem::Imagefs),
            (role, _) => Some(role),
        };
        let is_kin = move |other: &Signal| {
            other.resource() == signal.resource() && disk(*other) == disk(signal)
        };
        Signal::ALL.iter().copied().filter(is_kin)
    }
}
