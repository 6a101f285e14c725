//! Works out how far a drill may go, or why it must not start. It reads nothing.

use std::time::Duration;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::text::{bytes, span};
use evictcast_signals::{Observation, Resource, Signal, Threshold};

use super::meter::{Meter, Readings};
use super::request::{Aim, LONGEST, Request};

/// Long enough for a forecast, and for an alert's `for`.
const DEFAULT_RAMP_SECONDS: i64 = 600;

/// What is known of the node before the drill.
#[derive(Clone, Debug)]
pub(crate) struct DrillNode {
    pub readings: Readings,
    pub thresholds: Vec<Threshold>,
    /// The drilled signal, and those that measure the same thing on the same filesystem.
    pub same_filesystem: Vec<Signal>,
    /// Whether the drilled filesystem lives in memory.
    pub is_tmpfs: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Plan {
    pub signal: Signal,
    pub start: Observation,
    /// The thresholds that the drill moves towards, with their levels, the first to be met first.
    pub thresholds: Vec<(Threshold, i64)>,
    pub floor: i64,
    /// What is to be left available.
    pub target: i64,
    /// The meter whose floor keeps the target above what was asked for.
    pub limited_by: Option<Meter>,
    /// The most that is ever held. The drill therefore never takes what an eviction has freed.
    pub ballast: i64,
    /// An estimate of the memory that so much ballast takes.
    pub memory: i64,
    pub rate: i64,
    pub hold: Duration,
    pub deadline: Duration,
    pub limits: Vec<SafetyFloor>,
}

/// How low one meter may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SafetyFloor {
    pub meter: Meter,
    /// Ballast is shed to keep this much available. Only a meter in the ballast's unit has one.
    pub keep: Option<i64>,
    /// Below this the drill ends.
    pub stop: i64,
}

impl Plan {
    pub(crate) fn new(request: &Request, facts: &DrillNode) -> Result<Self, Failure> {
        let signal = request.signal;
        let drilled = Meter::Signal(request.signal);
        let known = known_readings(facts)?;
        let start = reading_of(&known, drilled)
            .ok_or_else(|| Failure::Input(format!("this node has no {signal}; try another")))?;

        let on_filesystem = facts
            .thresholds
            .iter()
            .filter(|threshold| facts.same_filesystem.contains(&threshold.signal()));
        let mut thresholds: Vec<_> = on_filesystem
            .map(|threshold| (*threshold, threshold.level(start.capacity)))
            .collect();
        thresholds.sort_by_key(|(_, level)| std::cmp::Reverse(*level));
        let first = thresholds.first().map(|(_, level)| *level);
        let floor = drilled.floor(start.capacity);
        let (asked, stop) = match (request.aim, first) {
            (Aim::Above(size), _) => {
                let first = first.unwrap_or(0);
                // Any nearer, and the holder's own needs could cross the threshold.
                let headroom = size.of(start.capacity).max(floor / 8);
                (first.saturating_add(headroom), first.max(floor))
            }
            (Aim::Below(size), Some(first)) => (first - size.of(start.capacity), floor),
            (Aim::Below(_), None) => {
                let why = format!("no threshold guards {signal}, so there is none to cross");
                return Err(Failure::Input(format!("{why}; use --headroom")));
            }
        };

        let mut limits = Vec::new();
        let mut target = asked;
        let mut limited_by = None;
        let mut keep_at_least = |level: i64, meter: Meter| {
            if level > target {
                target = level;
                limited_by = Some(meter);
            }
        };
        keep_at_least(clear_of(floor), drilled);
        for &(meter, seen) in &known {
            if matches!(meter, Meter::Signal(other) if facts.same_filesystem.contains(&other)) {
                continue;
            }
            let limit = SafetyFloor::beside(signal, meter, seen, &facts.thresholds);
            if seen.available < limit.keep.unwrap_or(limit.stop) {
                let left = meter.amount(seen.available);
                return Err(Failure::Environment(format!(
                    "{meter} is down to {left} already; drill a node that has room"
                )));
            }
            if let Meter::MemAvailable = meter
                && let Some(keep) = limit.keep
            {
                keep_at_least(start.available - (seen.available - keep), meter);
            }
            limits.push(limit);
        }

        if let Aim::Below(_) = request.aim
            && let Some(first) = first.filter(|first| target >= *first)
        {
            return Err(Failure::Input(format!(
                "the safety floor keeps {} of {signal}, so the threshold of {} cannot be crossed; \
                 raise the threshold on the node that you test",
                drilled.amount(target),
                drilled.amount(first)
            )));
        }
        limits.insert(
            0,
            SafetyFloor {
                meter: drilled,
                keep: Some(target),
                stop,
            },
        );

        let ballast = start.available.saturating_sub(target);
        if ballast < granule(signal.resource()) {
            return Err(Failure::Input(format!(
                "{signal} is at {}, and the drill would stop at {}; there is nothing to take",
                drilled.amount(start.available),
                drilled.amount(target)
            )));
        }
        let memory = ballast.saturating_mul(memory_per_unit(signal.resource(), facts.is_tmpfs));

        let by_default = (ballast - 1) / DEFAULT_RAMP_SECONDS + 1;
        let rate = request
            .rate
            .map_or(by_default, |size| size.of(start.capacity));
        let length = ramp(ballast, rate).saturating_add(request.hold);

        // Taking and releasing ballast is slower on a busy node, so the limit has a quarter and a
        // minute to spare.
        let with_slack = || {
            length
                .saturating_add(length / 4)
                .saturating_add(Duration::from_secs(60))
                .min(LONGEST)
        };
        let plan = Self {
            signal,
            start,
            thresholds,
            floor,
            target,
            limited_by,
            ballast,
            memory,
            rate,
            hold: request.hold,
            deadline: request.deadline.unwrap_or_else(with_slack),
            limits,
        };
        plan.check_memory(&known)?;
        if request.deadline.is_none() && length > LONGEST {
            return Err(Failure::Input(format!(
                "this drill would last {}, and none may pass {}; raise --rate or shorten --hold",
                span(length),
                span(LONGEST)
            )));
        }
        Ok(plan)
    }

    /// Ballast of any kind takes some memory, which the node must be able to spare.
    fn check_memory(&self, known: &[(Meter, Observation)]) -> Result<(), Failure> {
        let Self {
            signal,
            ballast,
            memory,
            ..
        } = *self;
        let of_node = [Meter::Signal(Signal::Memory), Meter::MemAvailable];
        for limit in self
            .limits
            .iter()
            .filter(|limit| limit.keep.is_none() && of_node.contains(&limit.meter))
        {
            let spare =
                reading_of(known, limit.meter).map_or(0, |seen| seen.available - limit.stop);
            if memory > spare {
                return Err(Failure::Input(format!(
                    "taking {} of {signal} needs about {} of memory, and {} can be spared; give \
                     more --headroom, or raise the threshold on the node that you test",
                    self.amount(ballast),
                    bytes(memory),
                    bytes(spare)
                )));
            }
        }

        Ok(())
    }

    pub(crate) fn ramp(&self) -> Duration {
        ramp(self.ballast, self.rate)
    }

    pub(crate) fn amount(&self, value: i64) -> String {
        Meter::Signal(self.signal).amount(value)
    }
}

/// A drill does not start unless every meter can be read.
fn known_readings(facts: &DrillNode) -> Result<Vec<(Meter, Observation)>, Failure> {
    let mut known = Vec::new();
    for (meter, reading) in &facts.readings {
        match reading {
            Ok(seen) => known.push((*meter, *seen)),
            Err(why) => {
                return Err(Failure::Environment(format!(
                    "a drill watches {meter}, which is unknown: {why}"
                )));
            }
        }
    }
    Ok(known)
}

fn reading_of(known: &[(Meter, Observation)], wanted: Meter) -> Option<Observation> {
    let (_, seen) = known.iter().find(|(meter, _)| *meter == wanted)?;
    Some(*seen)
}

impl SafetyFloor {
    /// The limit of a meter other than the drilled one. Its thresholds are never crossed.
    fn beside(drilled: Signal, meter: Meter, seen: Observation, thresholds: &[Threshold]) -> Self {
        let levels = thresholds
            .iter()
            .filter(|threshold| Meter::Signal(threshold.signal()) == meter);
        let level = levels.map(|threshold| threshold.level(seen.capacity)).max();
        let floor = meter.floor(seen.capacity);
        // Stop a little above the threshold, since the node's own load moves too.
        let stop = level.map_or(floor, |level| level.saturating_add(floor / 4).max(floor));
        // Memory ballast can count against every memory meter, byte for byte.
        let follows = drilled == Signal::Memory && meter.resource() == Resource::Memory;
        Self {
            meter,
            keep: follows.then(|| stop.saturating_add(floor / 2)),
            stop,
        }
    }
}

/// The lowest target at which the node's normal noise stays above the floor.
fn clear_of(floor: i64) -> i64 {
    floor + floor / 2
}

fn ramp(ballast: i64, rate: i64) -> Duration {
    Duration::from_secs(ballast.unsigned_abs().div_ceil(rate.unsigned_abs()))
}

/// Ballast comes in multiples of this.
pub(super) fn granule(resource: Resource) -> i64 {
    match resource {
        Resource::Memory => 1 << 20,
        Resource::Storage => 64 << 10,
        _ => 1,
    }
}

/// An open file pins its inode and its dentry, and a thread has two stacks.
fn memory_per_unit(resource: Resource, is_tmpfs: bool) -> i64 {
    match resource {
        Resource::Memory => 1,
        Resource::Storage => is_tmpfs.into(),
        Resource::Inodes => 2 << 10,
        _ => 48 << 10,
    }
}
