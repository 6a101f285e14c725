//! When a fall is worth waking someone, and for how long. Times are in seconds, and shares are of
//! the capacity. `cargo bench --bench warning` scores any change to these figures.

use std::time::Duration;

use super::trend::Approach;

/// The notice that any fall gets. Most falls stop by themselves, so waiting is the best filter.
const NOTICE: f64 = 600.0;
/// Within this share of the level, a fall gets more notice the longer it has lasted.
const NEAR: f64 = 0.1;
/// Ten minutes of falling earn one more of notice, up to the half hour that a drain may take.
const NOTICE_PER_SECOND: f64 = 0.1;
const MOST_NOTICE: f64 = 1800.0;
/// Further off than that, a fall must outlast an ordinary start-up.
const START_UP: f64 = 210.0;
/// A page wakes someone, so a node's fall must have gone most of the way.
pub(crate) const NODE_PATIENCE: Patience = Patience {
    time: 0.8,
    distance: 1.0,
};
/// A pod's own limit is only a ticket, and its leaks are short, so it is warned of sooner.
pub(crate) const LIMIT_PATIENCE: Patience = Patience {
    time: 2.0,
    distance: 2.0,
};
/// A smaller fall is the wandering of a node that sits still, unless it is twice what is left.
const LEAST_FALL: f64 = 0.03;
/// This much of the node's deepest burst is taken off the headroom, as one may come at any time.
const BURST_WEIGHT: f64 = 0.25;
/// A fall that is further off than this without a burst is left to the ticket.
const FURTHEST: f64 = 14_400.0;
/// With less than this share left, any dip can cross, so the fall need not be steady.
const FLOOR: f64 = 0.004;
/// A soft threshold that is met may be a dip for half of its grace period, and this long at most.
const LONGEST_DIP: Duration = Duration::from_secs(300);

/// A page outlasts its cause by this long, if the signal stays within this share of the level.
const LINGER: Duration = Duration::from_secs(3600);
const LOW: f64 = 0.3;
/// It stays for twice that while the headroom is also under this many times the node's recent dips.
const DIPS: f64 = 2.0;
/// It then stays for this long in any case.
const HOLD: Duration = Duration::from_secs(300);

/// How much of a fall may still lie ahead, as a multiple of what has been seen of it.
#[derive(Clone, Copy)]
pub(super) struct Patience {
    time: f64,
    distance: f64,
}

/// Whether one fit is cause for a page, when it gives this much time.
pub(super) fn is_due(
    approach: &Approach,
    left: f64,
    headroom: f64,
    capacity: f64,
    patience: Patience,
) -> bool {
    let Approach {
        fit,
        dips,
        lasted,
        fallen,
        burst,
        ..
    } = *approach;
    let margin = BURST_WEIGHT * burst;
    let with_burst = left - margin / fit.rate;
    let is_soon = if headroom - margin <= NEAR * capacity {
        with_burst <= MOST_NOTICE.min(NOTICE + NOTICE_PER_SECOND * lasted)
    } else {
        with_burst <= NOTICE && lasted >= START_UP && dips <= patience.distance * fallen
    };
    let is_large = fallen >= (LEAST_FALL * capacity).min(2.0 * headroom);
    is_soon && is_large && left <= FURTHEST && dips / fit.rate <= patience.time * lasted
}

/// How many fits must agree. Near the level, where noise can pass for a fall, it takes more.
pub(crate) fn quorum(is_up: bool, headroom: f64, capacity: f64) -> usize {
    if is_up {
        1
    } else if headroom > NEAR * capacity {
        2
    } else {
        3
    }
}

/// Whether almost nothing is left. A signal that has only sat there is no news, so it must lately
/// have had twice as much. `fallen` is asked only then.
pub(crate) fn is_at_floor(headroom: f64, capacity: f64, fallen: impl FnOnce() -> f64) -> bool {
    headroom < FLOOR * capacity && fallen() > headroom
}

/// Whether a threshold that is met, with so much of its grace period left, is cause for a page.
pub(crate) fn is_due_in_grace(
    grace: Duration,
    left: Duration,
    is_usual_dip: impl FnOnce() -> bool,
) -> bool {
    let has_lasted = grace.saturating_sub(left) >= LONGEST_DIP.min(grace / 2);
    is_grace_short(left) && (has_lasted || !is_usual_dip())
}

pub(crate) fn is_grace_short(left: Duration) -> bool {
    left.as_secs_f64() <= MOST_NOTICE
}

/// A page that is up. A node that hovers by its threshold gets one, and not one for each dip.
#[derive(Clone, Copy, Debug)]
pub(super) struct Page {
    last_due: Duration,
    last_low: Duration,
}

impl Page {
    pub(super) fn new(now: Duration) -> Self {
        Self {
            last_due: now,
            last_low: now,
        }
    }

    /// The page after a pass at which it had no cause, if it stays. There are no `shares` if
    /// the signal could not be read.
    pub(super) fn linger(mut self, now: Duration, shares: Option<Shares>) -> Option<Self> {
        let calm_for = now.saturating_sub(self.last_due);
        let is_low = |shares: Shares| {
            let linger = if shares.headroom < DIPS * shares.deepest_dip {
                2 * LINGER
            } else {
                LINGER
            };
            shares.headroom < LOW && calm_for < linger
        };
        if shares.is_some_and(is_low) {
            self.last_low = now;
        }
        self.is_up(now).then_some(self)
    }

    pub(super) fn is_up(self, now: Duration) -> bool {
        now.saturating_sub(self.last_low) < HOLD
    }
}

/// How a signal stands, in shares of its capacity.
#[derive(Clone, Copy)]
pub(super) struct Shares {
    pub headroom: f64,
    pub deepest_dip: f64,
}
