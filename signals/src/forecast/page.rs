//! How long a page stays up. One incident is to give one page, and not one for each dip.

use std::time::Duration;

/// A page outlasts its cause by up to this long while the node stays low.
const LINGER: Duration = Duration::from_mins(150);
/// A new fall gets this long, so that it can become cause for the page before that clears.
const LINGER_WHILE_FALLING: Duration = Duration::from_mins(180);
/// A node is low with less than this share of its capacity spare.
pub(super) const LOW: f64 = 0.3;
/// It then stays for this long in any case.
const HOLD: Duration = Duration::from_mins(5);
/// After an eviction, a page stays up for at least this long. The node turns pods away for five
/// minutes by default, and the one that caused it may then come back and do the same again.
const AFTER_EVICTION: Duration = Duration::from_mins(30);

/// What one pass found for a page that is up, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    /// A signal that cannot be read counts as this too.
    Recovered,
    Low,
    /// It is well on its way to its threshold again, although not yet far enough to page.
    Falling,
    Due,
    /// The kubelet evicts, or an unguarded disk is full.
    Harmed,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Page {
    last_due: Duration,
    ends: Duration,
}

impl Page {
    pub(super) fn new(now: Duration) -> Self {
        Self {
            last_due: now,
            ends: now.saturating_add(HOLD),
        }
    }

    /// The page after one more pass, if it stays.
    pub(super) fn after(mut self, now: Duration, standing: Standing) -> Option<Self> {
        if standing >= Standing::Due {
            self.last_due = now;
        }
        let calm_for = now.saturating_sub(self.last_due);
        let hold = match standing {
            Standing::Harmed => AFTER_EVICTION,
            Standing::Due => HOLD,
            Standing::Falling if calm_for < LINGER_WHILE_FALLING => HOLD,
            Standing::Low if calm_for < LINGER => HOLD,
            Standing::Falling | Standing::Low | Standing::Recovered => Duration::ZERO,
        };
        self.ends = self.ends.max(now.saturating_add(hold));
        self.is_up(now).then_some(self)
    }

    pub(super) fn is_up(self, now: Duration) -> bool {
        now < self.ends
    }
}
