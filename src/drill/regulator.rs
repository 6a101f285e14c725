//! Decides how much ballast to hold, from the time and the readings alone.

use std::time::Duration;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::unknown::Unknown;
use evictcast_signals::Resource;

use super::meter::{Meter, Readings};
use super::plan::{Plan, granule};
use crate::drill::error::BallastError;

/// Why the ballast was released.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum DrillEnd {
    Completed,
    Deadline,
    /// This meter fell to this figure, which is below its limit.
    Low(Meter, i64),
    Interrupted,
    /// The drill could no longer read the node or resize the ballast.
    Fault(Fault),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("{0} is unknown: {1}")]
    MeterUnknown(Meter, Unknown),
    #[error("{0} is no longer there")]
    MeterGone(Meter),
    #[error("the kubelet has stopped, so its thresholds may change")]
    KubeletStopped,
    #[error(transparent)]
    Ballast(BallastError),
}

impl DrillEnd {
    pub(crate) fn result(&self) -> Result<(), Failure> {
        match self {
            Self::Completed => Ok(()),
            Self::Deadline | Self::Low(..) => Err(Failure::Check),
            Self::Interrupted => Err(Failure::Environment("interrupted".to_owned())),
            Self::Fault(why) => Err(Failure::environment(why)),
        }
    }
}

/// What has happened so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct DrillProgress {
    pub held: i64,
    pub most_held: i64,
    /// The signal's last and least readings.
    pub available: i64,
    pub lowest: i64,
    /// When the ramp ended.
    pub arrived: Option<Duration>,
}

pub(super) struct Regulator<'a> {
    plan: &'a Plan,
    pub progress: DrillProgress,
    last: Duration,
    /// What the rate has allowed, and has not been taken.
    credit: f64,
}

impl<'a> Regulator<'a> {
    pub(super) fn new(plan: &'a Plan) -> Self {
        let available = plan.start.available;
        let progress = DrillProgress {
            available,
            lowest: available,
            ..DrillProgress::default()
        };
        Self {
            plan,
            progress,
            last: Duration::ZERO,
            credit: 0.0,
        }
    }

    /// How much ballast to hold from now on. The readings must be from after the last resize.
    pub(super) fn step(&mut self, now: Duration, readings: &Readings) -> Result<i64, DrillEnd> {
        let plan = self.plan;
        let resource = self.plan.signal.resource();
        let room = self.room(readings)?;
        let progress = &mut self.progress;
        if progress
            .arrived
            .is_some_and(|arrived| now >= arrived + plan.hold)
        {
            return Err(DrillEnd::Completed);
        }
        if now >= plan.deadline {
            return Err(DrillEnd::Deadline);
        }

        // Unused credit is capped, so a pause is never followed by a burst.
        let granule = granule(resource);
        let earned = plan.rate as f64 * now.saturating_sub(self.last).as_secs_f64();
        self.credit = (self.credit + earned).min(plan.rate as f64 + granule as f64);
        self.last = now;

        let wanted = room.min(plan.ballast - progress.held);
        if wanted < granule {
            progress.arrived.get_or_insert(now);
            // Rounding down releases at least the missing amount, and does so at once.
            progress.held = (progress.held + wanted.div_euclid(granule) * granule).max(0);
        } else {
            // A signal can fall by more than we took, as when reclaim turns page cache active.
            // Taking only half of the remaining room at a time allows for that.
            #[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
            let allowed = (self.credit as i64).min(largest_step(resource));
            let step = wanted.min((room / 2).max(granule)).min(allowed) / granule * granule;
            self.credit -= step as f64;
            progress.held += step;
        }
        progress.most_held = progress.most_held.max(progress.held);
        Ok(progress.held)
    }

    /// How much more the tightest meter can give. Below zero, that much must be given back.
    fn room(&mut self, readings: &Readings) -> Result<i64, DrillEnd> {
        let mut room = i64::MAX;
        for limit in &self.plan.limits {
            let meter = limit.meter;
            let available = match readings.get(&meter) {
                Some(Ok(seen)) => seen.available,
                Some(Err(why)) => {
                    return Err(DrillEnd::Fault(Fault::MeterUnknown(meter, why.clone())));
                }
                None => return Err(DrillEnd::Fault(Fault::MeterGone(meter))),
            };
            if meter == Meter::Signal(self.plan.signal) {
                self.progress.available = available;
                self.progress.lowest = self.progress.lowest.min(available);
            }
            if available < limit.stop {
                return Err(DrillEnd::Low(meter, available));
            }
            room = limit.keep.map_or(room, |keep| room.min(available - keep));
        }
        Ok(room)
    }
}

/// The most that is taken between two looks at the node, whatever the rate. Each is about what a
/// small node can take in one tick, so that the next look is not late.
fn largest_step(resource: Resource) -> i64 {
    match resource {
        Resource::Memory => 128 << 20,
        Resource::Storage => 1 << 30,
        Resource::Inodes => 2000,
        _ => 200,
    }
}
