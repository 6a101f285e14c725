//! What there is to forecast at one moment: which signals, against which levels.

use std::time::Duration;

use crate::assessment::{Assessment, ThresholdState};
use crate::outlook::Outcome;
use crate::policy::Policy;
use crate::sample::{Observation, Reading, Sample};
use crate::signal::{Filesystem, Layout, Resource, Signal};

/// What the forecast needs to know of the node and its settings.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NodeFacts {
    layout: Option<Layout>,

    /// Whether the kubelet may have thresholds that we could not read.
    is_in_doubt: bool,
}

impl NodeFacts {
    pub(crate) fn new(policy: &Policy, layout: Option<Layout>) -> Self {
        Self {
            layout,
            is_in_doubt: policy.doubt().is_some(),
        }
    }

    pub(crate) fn situation<'a>(
        self,
        sample: &'a Sample,
        assessment: &'a Assessment,
    ) -> Situation<'a> {
        Situation {
            now: assessment.at,
            sample,
            thresholds: &assessment.thresholds,
            node: self,
        }
    }
}

/// One sample, and what the kubelet's thresholds make of it.
pub(crate) struct Situation<'a> {
    pub now: Duration,
    pub sample: &'a Sample,
    pub thresholds: &'a [ThresholdState],
    node: NodeFacts,
}

impl Situation<'_> {
    pub(crate) fn on(&self, signal: Signal) -> impl Iterator<Item = &ThresholdState> {
        self.thresholds
            .iter()
            .filter(move |state| state.threshold.signal == signal)
    }

    /// What a signal has left above its nearest threshold, or else above zero.
    pub(crate) fn headroom(&self, signal: Signal, seen: Observation) -> f64 {
        let nearest = self.on(signal).filter_map(|state| state.headroom).min();
        nearest.unwrap_or(seen.available) as f64
    }

    /// What there is to forecast for a signal, if anything.
    pub(crate) fn outcome(&self, signal: Signal) -> Option<Outcome> {
        let is_observed = |signal| !matches!(self.sample.get(signal), Reading::Absent(_));
        let is_guarded = |signal| self.on(signal).next().is_some();
        if !is_observed(signal) {
            return None;
        } else if is_guarded(signal) {
            return Some(Outcome::Eviction);
        }
        // One signal speaks for each unwatched disk.
        let is_spoken_for = |other| is_observed(other) && (other < signal || is_guarded(other));
        let is_disk = matches!(signal.resource(), Resource::Storage | Resource::Inodes);
        if is_disk && !self.node.is_in_doubt && !self.same_filesystem(signal).any(is_spoken_for) {
            Some(Outcome::Full)
        } else {
            None
        }
    }

    /// The signals that measure the same thing as this one, itself among them.
    pub(crate) fn same_filesystem(&self, signal: Signal) -> impl Iterator<Item = Signal> {
        Signal::ALL
            .iter()
            .copied()
            .filter(move |other| self.share_filesystem(signal, *other))
    }

    fn share_filesystem(&self, one: Signal, other: Signal) -> bool {
        let disk = |signal: Signal| match (signal.filesystem()?, self.node.layout) {
            (_, Some(Layout::Single)) | (Filesystem::Containerfs, Some(Layout::Split)) => {
                Some(Filesystem::Nodefs)
            }
            (Filesystem::Containerfs, _) => Some(Filesystem::Imagefs),
            (role, _) => Some(role),
        };
        one.resource() == other.resource() && disk(one) == disk(other)
    }
}
