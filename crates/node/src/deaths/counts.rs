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
    /// Whether the counters were read both before and after the death. Only then does one that did
    /// not rise show anything.
    pub is_whole: bool,
    pub life: PodLife,
}

/// Whether a pod with the status `Evicted` had run. One that was turned away has that status too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PodLife {
    /// It has the condition that the kubelet sets when it evicts for the node's sake, and does not
    /// set for a pod's own limit or a rejection.
    StoppedByKubelet,
    Ran,
    /// It failed within moments of coming to its node, and was never seen to run.
    FailedAtOnce,
    #[default]
    Unknown,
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
    /// No rejection was counted, as none is before 1.32, but the node had this condition.
    RejectionUnder(Condition),
    /// The kubelet stopped the pod, and the node had only this condition.
    Condition(Condition),
}

impl KubeletCounts {
    /// `None` unless the counts settle it. They are the node's, and so say nothing of a pod that
    /// may have been evicted or may have been turned away.
    pub fn explain(&self, death: &Death) -> Option<CountedCause> {
        if !death.is_bare_eviction() {
            return self.counted_eviction(death);
        }
        match (self.life, &self.conditions[..]) {
            (PodLife::StoppedByKubelet, &[condition]) => self
                .counted_eviction(death)
                .or(Some(CountedCause::Condition(condition))),
            (PodLife::StoppedByKubelet | PodLife::Ran, _) => self.counted_eviction(death),
            (PodLife::FailedAtOnce, _) if self.has_rejected => Some(CountedCause::Rejection),
            (PodLife::FailedAtOnce, &[condition, ..]) => {
                Some(CountedCause::RejectionUnder(condition))
            }
            (PodLife::Unknown, _)
                if self.has_rejected && self.is_whole && self.evictions.is_empty() =>
            {
                Some(CountedCause::Rejection)
            }
            (PodLife::FailedAtOnce | PodLife::Unknown, _) => None,
        }
    }

    fn counted_eviction(&self, death: &Death) -> Option<CountedCause> {
        let mut signals = Vec::new();
        let mut limits = Vec::new();
        for eviction in &self.evictions {
            match *eviction {
                CountedEviction::Signal(signal) => signals.push(signal),
                CountedEviction::Limit(kind) => limits.push(kind),
                CountedEviction::Unknown => return None,
            }
        }
        if let Some(resource) = death.short_resource() {
            signals.retain(|signal| signal.resource() == resource);
        }
        if death.cause == DeathCause::NodePressure || self.life == PodLife::StoppedByKubelet {
            limits.clear();
        }
        match (&signals[..], &limits[..]) {
            (&[signal], []) => Some(CountedCause::Signal(signal)),
            ([], [_, ..]) => Some(CountedCause::StorageLimit(limits)),
            _ => None,
        }
    }
}

impl CountedCause {
    pub fn death_cause(&self) -> DeathCause {
        match self {
            Self::StorageLimit(_) => DeathCause::StorageLimit,
            Self::Signal(_) | Self::Condition(_) => DeathCause::NodePressure,
            Self::Rejection | Self::RejectionUnder(_) => DeathCause::Rejected,
        }
    }

    pub fn record(&self, death: &mut Death) {
        death.cause = self.death_cause();
        match self {
            Self::StorageLimit(_) => {
                death.resource = Some(Shortage::Resource(Resource::Storage));
            }
            Self::Signal(signal) => {
                death.resource = Some(Shortage::Resource(signal.resource()));
                death.signal = Some(*signal);
            }
            Self::Rejection => {}
            Self::RejectionUnder(condition) => {
                death.resource = Some(Shortage::Conditions(vec![*condition]));
            }
            Self::Condition(condition) => {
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
