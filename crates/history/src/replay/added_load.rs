//! Plays a node's past twice: as it was, and with one more pod on the node throughout.

use std::collections::BTreeSet;

use evictcast_formats::storage::entry::Entry;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::series::Grid;
use evictcast_node::discover::settings::Overrides;
use evictcast_node::model::player::Player;
use evictcast_signals::{Assessment, Observation, Phase, Reading, Resource, Sample, Signal};

use super::from_prometheus;
use crate::prometheus::{Prometheus, ScrapedNode};

/// In bytes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Load {
    pub memory: i64,
    pub storage: i64,
}

#[derive(Default)]
pub(crate) struct Outcome {
    /// The signals for which the kubelet would have acted at some time when it did not, and those
    /// that the load takes from although they never had anything to spare.
    pub evicts_for: BTreeSet<Signal>,
    /// Whether the node has figures of every resource that the load takes.
    pub is_measured: bool,
    pub are_thresholds_assumed: bool,
}

pub(crate) fn play(
    prometheus: &Prometheus,
    node: &ScrapedNode,
    grid: Grid,
    load: Load,
) -> Result<Outcome, QueryError> {
    let mut as_it_was = Player::new(Overrides::default());
    let mut with_load = Player::new(Overrides::default());
    let mut outcome = Outcome::default();
    let mut always_armed: Option<BTreeSet<Signal>> = None;
    let trust = from_prometheus::entries(prometheus, node, grid, |entry| match entry {
        Entry::Settings(epoch) => {
            as_it_was.adopt(&epoch);
            with_load.adopt(&epoch);
        }
        Entry::Sample(timed) => {
            let has = |signal| timed.sample.observation(signal).is_some();
            outcome.is_measured |= (load.memory == 0 || has(Signal::Memory))
                && (load.storage == 0 || has(Signal::NodefsBytes));
            let before = as_it_was.assess(timed.at, true, &timed.sample);
            let after = with_load.assess(timed.at, true, &load.added_to(&timed.sample));
            let armed_before = armed(&before);
            outcome
                .evicts_for
                .extend(armed(&after).difference(&armed_before));
            always_armed
                .get_or_insert_with(|| armed_before.clone())
                .retain(|it| armed_before.contains(it));
        }
        _ => {}
    })?;
    outcome.evicts_for.extend(always_armed.unwrap_or_default());
    outcome.are_thresholds_assumed = trust.are_settings_assumed;
    Ok(outcome)
}

fn armed(assessment: &Assessment) -> BTreeSet<Signal> {
    let armed = assessment
        .thresholds
        .iter()
        .filter(|it| it.phase == Phase::Armed);
    armed.map(|it| it.threshold.signal()).collect()
}

impl Load {
    pub(crate) fn of(self, resource: Resource) -> i64 {
        match resource {
            Resource::Memory => self.memory,
            Resource::Storage => self.storage,
            _ => 0,
        }
    }
    fn added_to(self, sample: &Sample) -> Sample {
        let nodefs = sample.observation(Signal::NodefsBytes);
        let mut loaded = sample.clone();
        for (signal, seen) in sample.observations() {
            let taken = match signal.resource() {
                Resource::Memory => self.memory,
                // Logs and emptyDirs are on nodefs, and so on any disk that is the same one.
                Resource::Storage if nodefs.is_some_and(|it| it.capacity == seen.capacity) => {
                    self.storage
                }
                _ => 0,
            };
            let available = seen.available.saturating_sub(taken).max(0);
            loaded.set(signal, Reading::Known(Observation { available, ..seen }));
        }
        loaded
    }
}
