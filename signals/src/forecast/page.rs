//! When a fall is worth waking someone, and for how long. Times are in seconds, and shares are of
//! the capacity. `cargo bench --bench warning` scores any change to these figures.

use std::time::Duration;

use super::odds::Odds;
use super::trend::TrendStats;

/// A page waits until its time is this likely to be right within a factor of two.
const SURE: f64 = 0.895;
/// Waiting has a price if this may be the last chance to give five minutes' notice. The chance of an
/// eviction between these times counts with this weight, down to this sureness.
const LAST_CHANCE: [f64; 2] = [330.0, 600.0];
const URGENCY: f64 = 0.6;
const LEAST_SURE: f64 = 0.65;
/// What is further off than this is left to the ticket.
pub const FURTHEST: f64 = 14_400.0;
/// What is nearer than this, with more than this to spare, is as likely a start-up or a pull. A page
/// at the crossing would be no worse.
const SUDDEN: f64 = 150.0;
const SPARE: f64 = 0.05;
/// A signal's first fall may be its first saw-tooth, which the model would wait out. It pages all the
/// same once its line is this near the level.
const LAST_CALL: f64 = 420.0;
/// A [low](LOW) signal that has crossed in the last days pages once it is this likely to do so
/// again this soon.
const LIKELY: f64 = 0.7;
const AGAIN_WITHIN: f64 = 3600.0;

/// A threshold that is met pages once this much of its grace period is left.
const MOST_GRACE: Duration = Duration::from_secs(1800);
/// Until it has been met for this long, it may be a dip that passes.
const LONGEST_DIP: Duration = Duration::from_secs(300);

/// A page outlasts its cause by this long, if the signal falls further or stays within this share of
/// the level.
const LINGER: Duration = Duration::from_secs(3600);
const LOW: f64 = 0.3;
/// It then stays for this long in any case.
const HOLD: Duration = Duration::from_secs(300);

/// Whether a signal that is above its level is cause for a page that gives this time.
pub fn is_due(odds: &Odds, expected: f64, trend: &TrendStats) -> bool {
    let (sureness, [from, to]) = (odds.near(expected), LAST_CHANCE.map(|time| odds.within(time)));
    let is_timed = sureness > LEAST_SURE && sureness + URGENCY * (to - from) > SURE;
    let is_again = trend.has_crossed && trend.headroom < LOW && odds.within(AGAIN_WITHIN) > LIKELY;
    !is_sudden(expected, trend)
        && ((is_timed && trend.is_trend() && expected < FURTHEST) || is_again)
}

/// The same for [one fall](Course::is_one_fall), with the time that its line gives.
pub fn is_due_on_a_line(expected: f64, trend: &TrendStats) -> bool {
    !is_sudden(expected, trend) && expected <= LAST_CALL
}

fn is_sudden(expected: f64, trend: &TrendStats) -> bool {
    expected < SUDDEN && trend.headroom > SPARE
}

/// Whether a threshold that is met, with so much of its grace period left, is cause for a page.
pub fn is_due_in_grace(grace: Duration, left: Duration, is_lasting: impl FnOnce() -> bool) -> bool {
    let is_no_dip = left.is_zero() || grace.saturating_sub(left) >= LONGEST_DIP;
    left <= MOST_GRACE && (is_no_dip || is_lasting())
}

/// Whether a threshold that is met is likely to outlast what is left of its grace period.
pub fn is_lasting(odds: &Odds, left: f64) -> bool {
    odds.within(2.0 * left) > LIKELY
}

/// A page that is up. A node that hovers by its threshold gets one, and not one for each dip.
#[derive(Clone, Copy, Debug)]
pub struct Page {
    last_due: Duration,
    last_low: Duration,
    /// The signal has not recovered while its headroom is under this share.
    low: f64,
}

impl Page {
    /// `share` is the headroom.
    pub fn new(now: Duration, share: Option<f64>) -> Self {
        Self { last_due: now, last_low: now, low: share.map_or(LOW, |share| share.max(LOW)) }
    }

    /// The page after a pass at which it had no cause, if it stays.
    pub fn linger(mut self, now: Duration, share: Option<f64>) -> Option<Self> {
        if now.saturating_sub(self.last_due) < LINGER && share.is_some_and(|share| share < self.low)
        {
            self.last_low = now;
        }
        (now.saturating_sub(self.last_low) < HOLD).then_some(self)
    }
}
