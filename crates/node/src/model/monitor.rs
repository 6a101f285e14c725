//! What the agent and the simulator remember of a node from one sample to the next.

use std::sync::Arc;
use std::time::SystemTime;

use evictcast_signals::{Assessment, Sample};

use super::minima::Minima;
use super::snapshot::Snapshot;
use crate::findings::history::History;
use crate::findings::{self, FindingId};
use crate::model::node::Node;

/// It takes assessments and holds no engine, because the simulator keeps the kubelet's cadence
/// itself.
pub struct Monitor {
    snapshot: Snapshot,
    pub samples: u64,
    silenced: Vec<FindingId>,
    minima: Minima,
    history: History,
    /// The rules are costly, so they run again only after a pass or a change of the node.
    needs_check: bool,
}

impl Monitor {
    pub fn new(node: Arc<Node>, silenced: Vec<FindingId>, now: SystemTime) -> Self {
        let snapshot = Snapshot::unknown(node, Arc::default(), "there is no sample yet", now);
        Self {
            snapshot,
            samples: 0,
            silenced,
            minima: Minima::default(),
            history: History::default(),
            needs_check: false,
        }
    }

    pub fn node(&self) -> &Arc<Node> {
        &self.snapshot.node
    }

    pub fn node_mut(&mut self) -> &mut Arc<Node> {
        self.needs_check = true;
        &mut self.snapshot.node
    }

    pub fn observe(&mut self, taken: SystemTime, sample: Sample, assessment: Assessment) {
        let last = &mut self.snapshot;
        let conditions = last
            .assessment
            .conditions
            .iter()
            .zip(&assessment.conditions);
        for ((old, new), since) in conditions.zip(&mut last.transition_times) {
            if self.samples == 0 || old.status != new.status {
                *since = taken;
            }
        }
        if assessment.is_pass {
            self.history.observe(&assessment);
            self.needs_check = true;
        }
        last.lowest = self.minima.observe(assessment.at, &sample);
        last.sample = sample;
        last.assessment = assessment;
        last.taken = taken;
        self.samples += 1;
    }

    pub fn snapshot(&mut self) -> &Snapshot {
        let Snapshot {
            node,
            sample,
            checked,
            ..
        } = &mut self.snapshot;
        if std::mem::take(&mut self.needs_check) {
            *checked = findings::check(node, sample, Some(&self.history), &self.silenced).into();
        }
        &self.snapshot
    }
}
