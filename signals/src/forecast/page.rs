//! When a fall is worth waking someone, and for how long. Times are in seconds, and shares are of
//! the capacity. `cargo bench --bench warning` scores any change to these figures.

use std::time::Duration;

use super::trend::Approach;

/// The notice that any fall gets. Most falls stop by themselves, so waiting is the best filter.
const NOTICE: f64 = 600.0;
/// Within this share of the level, a fall gets more notice the longer it has lasted.
const NEAR: f64 = 0.1;
const NOTICE_PER_SECOND: f64 = 0.1;
pub const MOST_NOTICE: f64 = 1800.0;
/// Further off than that, a fall must outlast an ordinary start-up, and be half done.
const START_UP: f64 = 240.0;
/// A fall must go on for no more than this many times as long as it has so far.
const TRUST: f64 = 0.8;
/// A smaller fall is the wandering of a node that sits still.
const LEAST_FALL: f64 = 0.03;
/// This much of the node's deepest burst is taken off the headroom, as one may come at any time.
const BURST_WEIGHT: f64 = 0.5;
/// A fall that is further off than this without a burst is left to the ticket.
const FURTHEST: f64 = 14_400.0;
/// How many fits must agree to raise a page. One keeps it up.
pub const QUORUM: usize = 2;

/// A page outlasts its cause by this long, if the signal stays within this share of the level.
const LINGER: Duration = Duration::from_secs(3600);
const LOW: f64 = 0.3;
/// It then stays for this long in any case.
const HOLD: Duration = Duration::from_secs(300);

/// Whether one fit is cause for a page, when it gives this much time.
pub fn is_due(approach: &Approach, left: f64, headroom: f64, capacity: f64) -> bool {
    let Approach { fit, dips, lasted, fallen, burst, .. } = *approach;
    let is_in_reach = left <= FURTHEST;
    let left = left - BURST_WEIGHT * burst / fit.rate;
    let is_soon = match headroom - BURST_WEIGHT * burst <= NEAR * capacity {
        true => left <= MOST_NOTICE.min(NOTICE + NOTICE_PER_SECOND * lasted),
        false => left <= NOTICE && lasted >= START_UP && dips <= fallen,
    };
    is_soon && is_in_reach && fallen >= LEAST_FALL * capacity && dips / fit.rate <= TRUST * lasted
}

/// A page that is up. A node that hovers by its threshold gets one, and not one for each dip.
#[derive(Clone, Copy, Debug)]
pub struct Page {
    last_due: Duration,
    last_low: Duration,
}

impl Page {
    pub fn new(now: Duration) -> Self {
        Self { last_due: now, last_low: now }
    }

    /// The page after a pass at which it had no cause, if it stays. `share` is the headroom.
    pub fn linger(mut self, now: Duration, share: Option<f64>) -> Option<Self> {
        if now.saturating_sub(self.last_due) < LINGER && share.is_some_and(|share| share < LOW) {
            self.last_low = now;
        }
        (now.saturating_sub(self.last_low) < HOLD).then_some(self)
    }
}
