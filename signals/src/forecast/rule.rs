//! When a fall is worth a warning. Times are in seconds, and shares are of the capacity.
//!
//! Most falls stop by themselves, so waiting is the best filter there is. `cargo bench --bench
//! warning` scores any change to a node's figures, and `--bench limits` any change to a limit's.

use std::time::Duration;

use super::trend::Approach;

/// With less than this share spare a node is close, and a fall that stops short is still news.
const CLOSE: f64 = 0.1;
/// The notice that any fall gets there. Ten minutes of falling earn one more.
const NOTICE: f64 = 600.0;
const NOTICE_PER_SECOND: f64 = 0.1;
/// The half hour that a drain may take.
const MOST_NOTICE: f64 = 1800.0;
/// This many fits must agree on a small fall.
const QUORUM: usize = 3;
/// Fewer are enough for a rise to a limit that has lasted, since noise does not last.
const QUORUM_FOR_A_LASTING_RISE: usize = 2;

/// A signal that has been as low before, and has always kept this share spare, is on its usual way
/// down, as before a log rotation or a garbage collection. It is judged as a node with more to
/// spare.
const USUAL_SPARE: f64 = 0.02;
/// One that is not close either gets no page until it has under this share of its usual least
/// headroom, since no two runs of a nightly job are quite alike.
const UNUSUAL: f64 = 0.8;
/// A node that is close must have fallen this many times as far as it has yet to.
const FALLEN_WHEN_CLOSE: f64 = 2.0;
/// A node with more to spare is paged only once four fifths of its headroom have gone, and with
/// just over five minutes left. That gives a straight leak five minutes, or a sixth of its
/// build-up.
const FALLEN_WHEN_FAR: f64 = 4.0;
const NOTICE_WHEN_FAR: f64 = 340.0;
/// For a fall of this share, one fit is enough.
const DEEP_FALL: f64 = 0.3;

/// A rise to a limit must have gone this share of the way that it has yet to, in time and in size.
const RISEN: f64 = 0.5;
/// Far from its limit, it must also outlast an ordinary start-up.
const START_UP: f64 = 210.0;
/// A smaller rise is the wandering of a level heap, unless it is twice what is left.
const LEAST_RISE: f64 = 0.03;

/// A heap that has risen for this long is also warned of while it has less left than its deepest
/// recent burst took.
const LONG_RISE: f64 = 1800.0;

/// With less than this share left, any dip can cross, so the fall need not be steady.
const FLOOR: f64 = 0.004;
/// A soft threshold that is met may be a dip for half of its grace period, and this long at most.
const LONGEST_DIP: Duration = Duration::from_secs(300);

/// How much evidence a warning takes.
#[derive(Clone, Copy)]
pub(super) enum Rule {
    /// A page wakes someone, so the fall must have gone most of the way.
    Node,
    /// A pod's own limit is only a ticket, and its leaks are short, so it is warned of sooner.
    Limit,
}

/// One fit, with how the signal stands.
pub(super) struct Evidence<'a> {
    pub approach: &'a Approach<'a>,
    pub headroom: f64,
    /// The least headroom of the days before this fall. It is infinite if there were none.
    pub least_before: f64,
    /// How far under its mean the signal has lately dipped.
    pub deepest_dip: f64,
    pub capacity: f64,
    /// The time until the harm by this fit, with the grace period.
    pub left: f64,
    pub grace: f64,
}

impl Rule {
    /// If the fit calls for a warning, this gives how many fits must do so.
    pub(super) fn quorum_for(self, evidence: &Evidence) -> Option<usize> {
        if evidence.is_usual_and_far() {
            return None;
        }
        if evidence.is_usual() {
            return evidence
                .has_used_most()
                .then_some(evidence.quorum_by_depth());
        }
        match self {
            Self::Node => evidence.quorum_for_a_page(),
            Self::Limit => evidence.quorum_for_a_limit(),
        }
    }
}

impl Evidence<'_> {
    fn is_close(&self) -> bool {
        self.headroom < CLOSE * self.capacity
    }

    fn is_usual(&self) -> bool {
        self.least_before >= USUAL_SPARE * self.capacity && self.headroom >= self.least_before
    }

    fn is_usual_and_far(&self) -> bool {
        !self.is_close() && self.least_before >= 0.0 && self.headroom >= UNUSUAL * self.least_before
    }

    /// The present reading counts here, and not the dips, which may be a node's habit.
    fn has_used_most(&self) -> bool {
        let Approach { fit, fallen, .. } = *self.approach;
        self.headroom / fit.rate + self.grace <= NOTICE_WHEN_FAR
            && fallen >= FALLEN_WHEN_FAR * self.headroom
    }

    /// Noise can pass for a small fall, but not for a deep one.
    fn quorum_by_depth(&self) -> usize {
        if self.approach.fallen >= DEEP_FALL * self.capacity {
            1
        } else {
            QUORUM
        }
    }

    fn is_within_earned_notice(&self) -> bool {
        self.left <= MOST_NOTICE.min(NOTICE + NOTICE_PER_SECOND * self.approach.lasted)
    }

    fn quorum_for_a_page(&self) -> Option<usize> {
        let Approach { dips, fallen, .. } = *self.approach;
        let is_due = if self.is_close() {
            self.is_within_earned_notice() && fallen >= FALLEN_WHEN_CLOSE * dips
        } else {
            self.has_used_most()
        };
        is_due.then_some(self.quorum_by_depth())
    }

    fn quorum_for_a_limit(&self) -> Option<usize> {
        let Approach {
            dips,
            lasted,
            fallen,
            ..
        } = *self.approach;
        let is_large = fallen >= (LEAST_RISE * self.capacity).min(2.0 * self.headroom);
        if !is_large || lasted < RISEN * self.left {
            None
        } else if lasted > LONG_RISE && self.headroom < self.deepest_dip {
            Some(QUORUM_FOR_A_LASTING_RISE)
        } else if self.is_close() {
            self.is_within_earned_notice().then_some(QUORUM)
        } else {
            let is_due = self.left <= NOTICE && lasted >= START_UP && fallen >= RISEN * dips;
            is_due.then_some(QUORUM_FOR_A_LASTING_RISE)
        }
    }
}

/// Whether almost nothing is left. A signal that has only sat there is no news, so it must lately
/// have had twice as much. `fallen` is asked only then.
pub(super) fn is_at_floor(headroom: f64, capacity: f64, fallen: impl FnOnce() -> f64) -> bool {
    headroom < FLOOR * capacity && fallen() > headroom
}

/// Whether a threshold that is met, with so much of its grace period left, is cause for a page.
pub(super) fn is_due_in_grace(
    grace: Duration,
    left: Duration,
    is_usual_dip: impl FnOnce() -> bool,
) -> bool {
    let has_lasted = grace.saturating_sub(left) >= LONGEST_DIP.min(grace / 2);
    is_within_notice(left) && (has_lasted || !is_usual_dip())
}

/// Whether a time is short enough for any warning to give.
pub(super) fn is_within_notice(left: Duration) -> bool {
    left.as_secs_f64() <= MOST_NOTICE
}
