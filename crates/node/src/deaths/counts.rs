//! What the kubelet's own counters say of a death for which no message is left.

use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::shortage::Shortage;
use evictcast_formats::storage::death::Death;
use evictcast_signals::{Condition, Resource, Signal};

use crate::pods::limits::LimitKind;

/// What was going on at the node when the pod died.
#[derive(Default)]
pub struct KubeletCounts {
    /// The `eviction_signal` of each series of `kubelet_evictions` that rose.
    pub evictions: Vec<String>,
    pub has_rejected: bool,
    pub conditions: Vec<Condition>,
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
    pub fn explain(&self, death: &Death, is_bare_eviction: bool) -> Option<CountedCause> {
        let mut labels: Vec<&str> = self.evictions.iter().map(String::as_str).collect();
        if let Some(resource) = death.short_resource() {
            labels.retain(|label| Signal::named(label).map(Signal::resource) == Some(resource));
        }

        let limits: Option<Vec<LimitKind>> = labels
            .iter()
            .map(|label| LimitKind::labelled(label))
            .collect();
        if let Some(limits) = limits
            && !limits.is_empty()
            && !self.has_rejected
        {
            return Some(CountedCause::StorageLimit(limits));
        }
        if let [label] = labels[..]
            && let Some(signal) = Signal::named(label)
        {
            return Some(CountedCause::Signal(signal));
        }
        if !is_bare_eviction {
            return None;
        }
        if labels.is_empty() && self.has_rejected {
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
