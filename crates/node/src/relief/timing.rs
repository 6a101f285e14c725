//! When the controller acts on a plan. Most falls stop by themselves, so it waits as long as it
//! safely can. `cargo bench --bench warning -- --relief` scores any change here.

use std::collections::VecDeque;
use std::time::Duration;

use evictcast_signals::Signal;
use jiff::{SignedDuration, Timestamp};

use super::plan::ReliefPlan;
use super::shortage::NodeShortage;

/// The eviction must be this near, beyond the time that the pods need to stop.
const LEAD: Duration = Duration::from_mins(3);
/// A forecast outlives its fall by minutes, so the headroom is also compared with that of so long
/// before.
const COMPARED_WITH: SignedDuration = SignedDuration::from_mins(1);
const KEPT_FOR: SignedDuration = SignedDuration::from_mins(3);

struct Reading {
    time: Timestamp,
    signal: Signal,
    headroom: i64,
}

/// Follows one node while it pages.
#[derive(Default)]
pub struct Timing {
    /// The oldest comes first.
    readings: VecDeque<Reading>,
}

impl Timing {
    pub fn note(&mut self, shortages: &[NodeShortage], now: Timestamp) {
        self.readings
            .retain(|it| now.duration_since(it.time) <= KEPT_FOR);
        for shortage in shortages {
            self.readings.push_back(Reading {
                time: now,
                signal: shortage.signal,
                headroom: shortage.headroom,
            });
        }
    }

    /// The moves are made one after another, and each gains time for the next.
    pub fn is_due(&self, plan: &ReliefPlan, now: Timestamp) -> bool {
        let mut taken = Duration::ZERO;
        let mut gained = Duration::ZERO;
        let mut needed = Duration::ZERO;
        for planned in &plan.moves {
            taken = taken.saturating_add(planned.stops_within);
            needed = needed.max(taken.saturating_sub(gained));
            let lasts = plan.shortage.time_to_use(planned.frees, 1.0);
            gained = gained.saturating_add(lasts.unwrap_or(Duration::MAX));
        }
        self.is_due_for(&plan.shortage, needed, now)
    }

    /// Whether it is time to start on moves that need this long.
    pub fn is_due_for(&self, shortage: &NodeShortage, needed: Duration, now: Timestamp) -> bool {
        shortage.is_paging
            && shortage.time_left.earliest <= LEAD.saturating_add(needed)
            && (shortage.is_crossed() || self.is_still_falling(shortage, now))
    }

    /// A page that has only just begun is itself the evidence of a fall.
    fn is_still_falling(&self, shortage: &NodeShortage, now: Timestamp) -> bool {
        let is_earlier = |reading: &&Reading| {
            reading.signal == shortage.signal && now.duration_since(reading.time) >= COMPARED_WITH
        };
        let Some(earlier) = self.readings.iter().rev().find(is_earlier) else {
            return true;
        };
        let fall = earlier.headroom.saturating_sub(shortage.headroom);
        let forecast_fall = shortage.rate * now.duration_since(earlier.time).as_secs_f64();
        fall as f64 > forecast_fall / 2.0
    }
}
