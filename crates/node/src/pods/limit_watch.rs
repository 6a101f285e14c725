//! Follows the use of each of one pod's limits, for the agent and the simulator.

use std::time::Duration;

use evictcast_signals::{LimitForecaster, LimitOutlook};

use super::limits::{LimitKind, OwnLimit, TimeLeft};

/// The kubelet repeats a disk figure until it measures again. One that has stood for this long is
/// level.
const LONGEST_REPEAT: Duration = Duration::from_secs(150);

#[derive(Default)]
pub struct LimitWatch(Vec<FollowedLimit>);

struct FollowedLimit {
    kind: LimitKind,
    part: String,
    /// Changes when the container restarts, which frees its memory.
    instance: i64,
    forecaster: LimitForecaster,
    /// The time and the use of the last measurement.
    last: Option<(Duration, i64)>,
    outlook: LimitOutlook,
}

pub struct LimitUse<'a> {
    pub kind: LimitKind,
    pub part: &'a str,
    pub instance: i64,
    /// Whether its container has lately died at this limit. That is warning enough of the next
    /// run.
    pub was_lately_killed: bool,
    pub usage: i64,
    pub limit: i64,
}

impl LimitWatch {
    /// Gives the outlook if a warning has just begun.
    pub fn observe(
        &mut self,
        now: Duration,
        LimitUse {
            kind,
            part,
            instance,
            was_lately_killed,
            usage,
            limit,
        }: LimitUse,
    ) -> Option<LimitOutlook> {
        let fresh = || FollowedLimit {
            kind,
            part: part.to_owned(),
            instance,
            forecaster: LimitForecaster::default(),
            last: None,
            outlook: LimitOutlook::default(),
        };
        let followed = match self
            .0
            .iter()
            .position(|followed| followed.kind == kind && followed.part == part)
        {
            Some(index) => &mut self.0[index],
            None => self.0.push_mut(fresh()),
        };
        if followed.instance != instance {
            *followed = fresh();
        }
        let is_repeat =
            |(at, last): (Duration, i64)| last == usage && now.saturating_sub(at) < LONGEST_REPEAT;
        if !kind.is_memory() && followed.last.is_some_and(is_repeat) {
            return None;
        }
        followed.last = Some((now, usage));

        let was_warning = followed.outlook.is_warning;
        followed.outlook = followed.forecaster.observe(now, usage, limit);
        followed.outlook.is_warning |= was_lately_killed;
        (followed.outlook.is_warning && !was_warning).then_some(followed.outlook)
    }

    /// The use that was last observed of a limit of this pod.
    pub fn last_use(&self, limit: &OwnLimit) -> Option<i64> {
        self.followed(limit)?.last.map(|(_, usage)| usage)
    }

    fn followed(&self, limit: &OwnLimit) -> Option<&FollowedLimit> {
        let mut all = self.0.iter();
        all.find(|followed| followed.kind == limit.kind && followed.part == limit.part)
    }

    /// Gives a limit of this pod its time left and its warning.
    pub fn annotate(&self, now: Duration, limit: &mut OwnLimit) {
        let followed = self.followed(limit);
        if limit.usage.is_some()
            && let Some(FollowedLimit {
                outlook,
                last: Some((at, _)),
                ..
            }) = followed
        {
            limit.time_left = outlook.forecast.map(|forecast| {
                TimeLeft::Forecast(forecast.expected.saturating_sub(now.saturating_sub(*at)))
            });
            limit.is_warning = outlook.is_warning;
        }
    }
}
