//! What the kubelet's own counters say of a death for which no message is left.

use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::shortage::Shortage;
use evictcast_formats::storage::death::Death;
use evictcast_signals::{Condition, Resource, Signal};

use crate::pods::limits::LimitKind;

/// What was going on at the node when the pod died.
#[derive(Default)]
pub struct KubeletCounts {
    /// One for each series of `kubelet_evictions` that rose.
    pub evictions: Vec<CountedEviction>,
    pub has_rejected: bool,
    pub conditions: Vec<Condition>,
}

/// What the kubelet counts an eviction under.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CountedEviction {
    Signal(Signal),
    Limit(LimitKind),
    /// A label of some later kubelet.
    Unknown,
}

impl CountedEviction {
    /// From the label `eviction_signal`.
    pub fn labelled(label: &str) -> Self {
        if let Some(signal) = Signal::named(label) {
            Self::Signal(signal)
        } else {
            LimitKind::labelled(label).map_or(Self::Unknown, Self::Limit)
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum CountedCause {
    StorageLimit(Vec<LimitKind>),
    Signal(Signal),
    Rejection,
    /// Nothing was counted that settles it, but the node had only this condition.
    Condition(Condition),
}

impl KubeletCounts {
    /// Only for a bare `Evicted` does it go by weaker evidence than a counted eviction.
    pub fn explain(&self, death: &Death) -> Option<CountedCause> {
        let mut evictions = self.evictions.clone();
        if let Some(resource) = death.short_resource() {
            evictions.retain(|eviction| match eviction {
                CountedEviction::Signal(signal) => signal.resource() == resource,
                _ => false,
            });
        }
        let mut limits = Vec::new();
        for eviction in &evictions {
            if let CountedEviction::Limit(kind) = eviction {
                limits.push(*kind);
            }
        }
        if !limits.is_empty() && limits.len() == evictions.len() && !self.has_rejected {
            return Some(CountedCause::StorageLimit(limits));
        }
        if let [CountedEviction::Signal(signal)] = evictions[..] {
            return Some(CountedCause::Signal(signal));
        }
        if !death.is_bare_eviction() {
            return None;
        }
        if evictions.is_empty() && self.has_rejected {
            return Some(CountedCause::Rejection);
        }
        match self.conditions[..] {
            [condition] => Some(CountedCause::Condition(condition)),
            _ => None,
        }
    }
}

impl CountedCause {
    pub fn record(&self, death: &mut Death) {
        match self {
            Self::StorageLimit(_) => {
                death.cause = DeathCause::StorageLimit;
                death.resource = Some(Shortage::Resource(Resource::Storage));
            }
            Self::Signal(signal) => {
                death.cause = DeathCause::NodePressure;
                death.resource = Some(Shortage::Resource(signal.resource()));
                death.signal = Some(*signal);
            }
            Self::Rejection => death.cause = DeathCause::Rejected,
            Self::Condition(condition) => {
                death.cause = DeathCause::NodePressure;
                death.resource = match condition {
                    Condition::MemoryPressure => Some(Shortage::MEMORY),
                    Condition::PidPressure => Some(Shortage::Resource(Resource::Pids)),
                    // It may have been bytes or inodes.
                    Condition::DiskPressure => None,
                };
            }
        }
    }
}
