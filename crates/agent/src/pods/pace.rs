//! How often the kubelet is asked. Its summary is the dearest thing that the agent causes, both to
//! itself and to the kubelet, so a calm node is asked seldom, and at once when something happens.

use std::time::Duration;

use evictcast_node::model::closest::{Closest, is_soon};
use evictcast_node::model::snapshot::Snapshot;
use evictcast_signals::{Sample, Status};

/// The wait between rounds while anything is going on. The kubelet refreshes its figures every 10
/// to 15 s at best. The cgroups of a calm node are read this often too.
pub(super) const STEP: Duration = Duration::from_secs(15);
/// On a calm node a round comes after this many steps.
pub(super) const CALM_STEPS: u32 = 4;
/// The wait after a dip under a threshold that our passes missed. The kubelet's may not have.
pub(super) const AFTER_DIP: Duration = Duration::from_secs(5);
/// Rounds stay a step apart for this long after the start, and after the last sign of trouble.
/// Statuses and the kubelet's figures trail what happens by about as much.
const ALERT_FOR: Duration = Duration::from_secs(40);
/// A signal that loses one part in this many of what it had left, between two rounds, is falling.
const FALL: i64 = 20;

pub(super) struct Pace {
    alert_until: Duration,
}

impl Pace {
    pub(super) fn new() -> Self {
        Self {
            alert_until: ALERT_FOR,
        }
    }

    pub(super) fn note_trouble(&mut self, at: Duration) {
        self.alert_until = at + ALERT_FOR;
    }

    pub(super) fn is_calm(&self, at: Duration) -> bool {
        at >= self.alert_until
    }
}

/// Whether the node's own figures call for a round. `before` is the sample of the last one.
pub(super) fn is_troubled(snapshot: &Snapshot, before: &Sample) -> bool {
    let assessment = &snapshot.assessment;
    is_pressed(snapshot)
        || has_fallen(before, &snapshot.sample)
        || assessment.paging().next().is_some()
        || assessment.soonest_forecast().is_some_and(is_soon)
        || snapshot.thrashing.is_warning == Some(true)
        || snapshot.closest().is_some_and(Closest::is_low)
}

/// Whether the kubelet may be evicting for the node's sake.
pub(super) fn is_pressed(snapshot: &Snapshot) -> bool {
    let conditions = &snapshot.assessment.conditions;
    conditions.iter().any(|state| state.status == Status::True) || has_missed_a_dip(snapshot)
}

pub(super) fn has_missed_a_dip(snapshot: &Snapshot) -> bool {
    let assessment = &snapshot.assessment;
    assessment.thresholds.iter().any(|state| {
        let signal = state.threshold.signal();
        let lowest = snapshot.lowest.get(&signal);
        assessment.condition(signal.condition()).status == Status::False
            && lowest
                .zip(state.level)
                .is_some_and(|(lowest, level)| *lowest < level)
    })
}

fn has_fallen(before: &Sample, now: &Sample) -> bool {
    before.observations().any(|(signal, then)| {
        now.observation(signal)
            .is_some_and(|now| then.available.saturating_sub(now.available) > then.available / FALL)
    })
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use evictcast_node::testing::{HostTree, node_of};
    use evictcast_testkit::tree::Tree;

    use super::*;

    /// A node of 8Gi with a threshold of 1Gi.
    fn with_available(mebibytes: i64) -> Snapshot {
        let tree = Tree::with_kubelet("evictionHard: {memory.available: 1Gi}")
            .memory_available(mebibytes << 20);
        let host = tree.host();
        let node = node_of(&host);
        let measurement = node.measure(&host);
        Snapshot::first(node.into(), measurement, SystemTime::now(), &[])
    }

    #[test]
    fn a_fall_low_headroom_and_pressure_each_call_for_a_round_and_a_wobble_does_not() {
        for (before, now, expected) in [
            (6000, 5900, false),
            (3000, 6000, false),
            (6000, 5600, true),
            (1500, 1500, true),
            (900, 900, true),
        ] {
            let found = is_troubled(&with_available(now), &with_available(before).sample);
            assert_eq!(found, expected, "from {before}Mi to {now}Mi");
        }
    }

    #[test]
    fn rounds_stay_close_for_a_while_after_the_start_and_after_trouble() {
        let mut pace = Pace::new();
        assert_eq!(
            [2, 3].map(|steps| pace.is_calm(STEP * steps)),
            [false, true]
        );
        pace.note_trouble(STEP * 10);
        assert_eq!(
            [12, 13].map(|steps| pace.is_calm(STEP * steps)),
            [false, true]
        );
    }
}
