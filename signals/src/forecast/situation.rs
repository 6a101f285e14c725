//! What there is to forecast at one moment: which signals, against which levels.

use std::time::Duration;

use super::Outcome;
use super::inputs::{Question, ResourceKind};
use crate::assessment::{Assessment, ThresholdState};
use crate::garbage::Collector;
use crate::policy::Policy;
use crate::sample::{Observation, Reading, Sample};
use crate::signal::{Filesystem, Layout, Resource, Signal};

/// Image GC can keep a disk off a level only if it starts this share of the capacity above it.
const COLLECTION_MARGIN: f64 = 0.03;

/// What the forecast needs to know of the node and its settings.
#[derive(Clone, Copy, Debug)]
pub struct NodeFacts {
    layout: Option<Layout>,
    /// The free share of imagefs below which image GC starts, unless it is off.
    image_gc_level: Option<f64>,
    /// Whether the kubelet may have thresholds that we could not read.
    is_in_doubt: bool,
}

impl NodeFacts {
    pub fn new(policy: &Policy, layout: Option<Layout>) -> Self {
        let image_gc_level = Collector::new(policy).image_level();
        Self { layout, image_gc_level, is_in_doubt: policy.doubt().is_some() }
    }

    pub fn situation<'a>(self, sample: &'a Sample, assessment: &'a Assessment) -> Situation<'a> {
        Situation { now: assessment.at, sample, thresholds: &assessment.thresholds, node: self }
    }
}

/// One sample, and what the kubelet's thresholds make of it.
pub struct Situation<'a> {
    pub now: Duration,
    pub sample: &'a Sample,
    pub thresholds: &'a [ThresholdState],
    node: NodeFacts,
}

impl Situation<'_> {
    pub fn on(&self, signal: Signal) -> impl Iterator<Item = &ThresholdState> {
        self.thresholds.iter().filter(move |state| state.threshold.signal == signal)
    }

    /// The share of its capacity that a signal has left above its nearest threshold, or else above zero.
    pub fn headroom(&self, signal: Signal) -> Option<f64> {
        let seen = self.sample.get(signal).observation()?;
        let nearest = self.on(signal).filter_map(|state| state.headroom).min();
        Some(nearest.unwrap_or(seen.available) as f64 / seen.capacity as f64)
    }

    /// Asks when a signal first goes below a level.
    pub fn question(&self, signal: Signal, seen: Observation, level: i64) -> Question {
        let (capacity, level) = (seen.capacity.max(seen.available).max(1) as f64, level as f64);
        let collection =
            self.node.image_gc_level.map(|share| share * capacity).filter(|gc_level| {
                *gc_level >= level + COLLECTION_MARGIN * capacity
                    && self.share_filesystem(signal, Signal::ImagefsBytes)
            });
        let resource = match signal.resource() {
            Resource::Memory => ResourceKind::Memory,
            Resource::Storage => ResourceKind::Bytes,
            Resource::Inodes | Resource::Pids => ResourceKind::Count,
        };
        Question { resource, capacity, level, grace: 0.0, waited: None, collection }
    }

    /// What there is to forecast for a signal, if anything.
    pub fn outcome(&self, signal: Signal) -> Option<Outcome> {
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
        (is_disk && !self.node.is_in_doubt && !self.same_filesystem(signal).any(is_spoken_for))
            .then_some(Outcome::Full)
    }

    /// The signals that measure the same thing as this one, itself among them.
    pub fn same_filesystem(&self, signal: Signal) -> impl Iterator<Item = Signal> {
        Signal::ALL.iter().copied().filter(move |other| self.share_filesystem(signal, *other))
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
