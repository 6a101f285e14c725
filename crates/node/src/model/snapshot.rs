//! Everything that is reported about a node at one instant.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use evictcast_signals::{Assessment, Engine, Sample, Signal};

use super::thrashing::Thrashing;
use crate::findings::{self, CheckResults, FindingId};
use crate::host::sampler::{Measurement, ReaderHealth};
use crate::model::closest::Closest;
use crate::model::node::Node;

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub node: Arc<Node>,
    pub checked: Arc<CheckResults>,
    pub sample: Sample,
    pub health: Vec<ReaderHealth>,
    pub assessment: Assessment,
    pub taken: SystemTime,
    /// When each of the assessment's conditions took its status.
    pub transition_times: Vec<SystemTime>,
    /// The least that each signal had available in the last minute. One sample has no such past.
    pub lowest: BTreeMap<Signal, i64>,
    pub thrashing: Thrashing,
    /// What the real kubelet was found to have evicted for since the last sample, and at which
    /// engine time.
    pub evictions: Vec<(Signal, Duration)>,
}

impl Snapshot {
    /// What a kubelet that had just started would make of one sample.
    pub fn first(
        node: Arc<Node>,
        measurement: Measurement,
        taken: SystemTime,
        silence: &[FindingId],
    ) -> Self {
        let checked = findings::check(&node, &measurement.sample, None, silence).into();
        Self::assessed(node, checked, measurement, taken)
    }

    pub(super) fn assessed(
        node: Arc<Node>,
        checked: Arc<CheckResults>,
        measurement: Measurement,
        taken: SystemTime,
    ) -> Self {
        let Measurement { sample, health } = measurement;
        let assessment = Engine::new(node.policy(), node.layout).pass(Duration::ZERO, &sample);
        Self {
            checked,
            transition_times: vec![taken; assessment.conditions.len()],
            lowest: BTreeMap::new(),
            thrashing: Thrashing::default(),
            evictions: Vec::new(),
            node,
            sample,
            health,
            assessment,
            taken,
        }
    }

    /// The signal that is nearest to doing harm.
    pub fn closest(&self) -> Option<Closest> {
        let are_thresholds_known = self.node.policy().doubt().is_none();
        Closest::find(
            &self.sample,
            &self.assessment,
            self.node.layout,
            are_thresholds_known,
        )
    }

    /// The node with every signal unknown, and so every condition that has a threshold.
    pub fn unknown(
        node: Arc<Node>,
        checked: Arc<CheckResults>,
        reason: &'static str,
        since: SystemTime,
    ) -> Self {
        Self::assessed(node, checked, Sample::unreadable(reason).into(), since)
    }
}
