//! What places a node in a list that has the most danger first. `nodes` and `top` both go by it.

use std::cmp::Ordering;
use std::time::Duration;

use evictcast_signals::Outlook;

use super::closest::Closest;
use super::verdict::Verdict;

#[derive(Clone, Copy, Debug)]
pub struct Standing {
    pub verdict: Verdict,
    pub closest: Option<Closest>,
    /// The soonest forecast.
    pub outlook: Option<Outlook>,
    /// Whether it has a finding that is a warning or worse.
    pub has_warning: bool,
}

impl Standing {
    /// For a node that has no figures.
    pub fn of_verdict(verdict: Verdict) -> Self {
        Self {
            verdict,
            closest: None,
            outlook: None,
            has_warning: false,
        }
    }

    /// A warning is a known fault, even on a node whose verdict is unknown.
    pub fn needs_attention(&self) -> Option<bool> {
        if self.has_warning {
            Some(true)
        } else {
            self.verdict.needs_attention()
        }
    }

    pub fn worst_first(&self, other: &Self) -> Ordering {
        let by_verdict = self.verdict.rank().cmp(&other.verdict.rank());
        by_verdict
            .then(self.time_left().cmp(&other.time_left()))
            .then(self.share_left().total_cmp(&other.share_left()))
    }

    fn time_left(&self) -> Duration {
        let forecast = self.outlook.and_then(|outlook| outlook.forecast);
        forecast.map_or(Duration::MAX, |forecast| forecast.expected)
    }

    fn share_left(&self) -> f64 {
        self.closest.map_or(f64::MAX, Closest::share_left)
    }
}
