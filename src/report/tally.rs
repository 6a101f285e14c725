//! What a node's past comes to under one set of settings, so that two sets can be compared.

use std::collections::BTreeSet;

use evictcast_signals::{Assessment, Layout, Policy, Signal, Status};
use jiff::Timestamp;
use serde::Serialize;

/// An episode that starts this soon after the condition cleared is a flap.
const FLAP_SECONDS: i64 = 15 * 60;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub episodes: usize,
    /// The time for which any condition was True.
    pub pressure_seconds: i64,
    pub flaps: usize,
    /// When the kubelet first had to act. On a disk, reclaim may have been enough.
    pub first_eviction: Option<Timestamp>,
    pub first_eviction_signal: Option<&'static str>,
    /// For each condition, whether it is True, and the last second at which it was.
    #[serde(skip)]
    conditions: [(bool, Option<i64>); 3],
    #[serde(skip)]
    last: Option<i64>,
}

impl Tally {
    pub fn observe(&mut self, time: Timestamp, assessment: &Assessment) {
        let now = time.as_second();
        if let Some(last) = self.last.replace(now).filter(|_| self.is_under_pressure()) {
            self.pressure_seconds += now - last;
        }
        for ((is_held, last_held), state) in self.conditions.iter_mut().zip(&assessment.conditions)
        {
            let holds = state.status == Status::True;
            if holds && !*is_held {
                self.episodes += 1;
                self.flaps += usize::from(last_held.is_some_and(|then| now - then <= FLAP_SECONDS));
            }
            (*is_held, *last_held) = (holds, if holds { Some(now) } else { *last_held });
        }
        if let Some(action) = assessment.action.filter(|_| self.first_eviction.is_none()) {
            (self.first_eviction, self.first_eviction_signal) =
                (Some(time), Some(action.threshold.signal().name()));
        }
    }

    /// Nothing is known of the time since the last sample, so it does not count.
    pub fn interrupt(&mut self) {
        self.last = None;
    }

    pub fn is_under_pressure(&self) -> bool {
        self.conditions.iter().any(|(is_held, _)| *is_held)
    }
}

/// The signals that have a threshold in one policy and none in the other.
pub fn no_longer_guarded(
    now: &Policy,
    proposed: &Policy,
    layout: Option<Layout>,
) -> BTreeSet<&'static str> {
    let guarded = |policy: &Policy| -> BTreeSet<Signal> {
        let written =
            policy.thresholds(layout).into_iter().filter(|own| own.copied_from().is_none());
        written.map(|threshold| threshold.signal()).collect()
    };
    guarded(now).difference(&guarded(proposed)).map(|signal| signal.name()).collect()
}
