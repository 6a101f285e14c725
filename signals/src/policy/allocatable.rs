//! What is left for pods, after `GetNodeAllocatableReservation` and `validateNodeAllocatable`.

use super::Policy;
use super::key::Key;
use super::origin::{Origin, Refusal};
use crate::Sample;
use crate::signal::{Resource, Signal};
use crate::threshold::Threshold;
use crate::units::quantity::Quantity;

/// How a node's capacity of one resource is divided.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocatable {
    /// The whole.
    pub capacity: i64,
    /// Kept back by `kubeReserved`.
    pub kube_reserved: i64,
    /// Kept back by `systemReserved`.
    pub system_reserved: i64,
    /// Kept back by the hard threshold on `memory.available` or `nodefs.available`.
    pub hard_threshold: i64,
    /// Set aside as huge pages.
    pub hugepages: i64,
    /// What remains, and never below zero: the node's `status.allocatable`.
    pub allocatable: i64,
    /// Set if the kubelet would not start on a node of this size, as when more is kept back than
    /// there is.
    pub refusal: Option<Refusal>,
}

impl Policy {
    /// The sum of the two reservations of a resource.
    pub fn reserved(&self, resource: Resource) -> i64 {
        let kube = self.reservation(Key::KubeReserved, resource);
        kube.saturating_add(self.reservation(Key::SystemReserved, resource))
    }

    fn reservation(&self, key: Key, resource: Resource) -> i64 {
        self.entry(key, reservation_name(resource))
            .and_then(|entry| entry.text.parse().ok())
            .map_or(0, |quantity| Quantity::value(quantity).max(0))
    }

    /// The hard threshold that is kept back from pods. A soft threshold with no grace evicts like a
    /// hard one, but keeps nothing back.
    pub(super) fn kept_threshold(&self, resource: Resource) -> Option<&Threshold> {
        if self.setting(Key::AllocatableIgnoresEviction).is_on() {
            return None;
        }
        let signal = match resource {
            Resource::Memory => Signal::Memory,
            Resource::Storage => Signal::NodefsBytes,
            Resource::Inodes | Resource::Pids => return None,
        };
        self.written(Key::EvictionHard)
            .find(|(named, _)| *named == signal)?;
        self.thresholds
            .iter()
            .find(|threshold| threshold.signal == signal)
    }

    /// Divides a capacity of memory or of nodefs. `hugepages` is zero for all but memory.
    pub fn allocatable(&self, resource: Resource, capacity: i64, hugepages: i64) -> Allocatable {
        let hard = self.kept_threshold(resource);
        let hard_threshold = hard.map_or(0, |threshold| threshold.level(capacity));
        let kube_reserved = self.reservation(Key::KubeReserved, resource);
        let system_reserved = self.reservation(Key::SystemReserved, resource);
        let kept = self.reserved(resource).saturating_add(hard_threshold);

        let name = reservation_name(resource);
        let parts = [
            (
                hard_threshold,
                Key::EvictionHard,
                hard.and_then(|hard| self.entry(Key::EvictionHard, hard.signal.name())),
            ),
            (
                kube_reserved,
                Key::KubeReserved,
                self.entry(Key::KubeReserved, name),
            ),
            (
                system_reserved,
                Key::SystemReserved,
                self.entry(Key::SystemReserved, name),
            ),
        ];
        let largest = parts.into_iter().max_by_key(|(amount, ..)| *amount);
        let refusal = if kept > capacity {
            largest.map(|(_, key, entry)| {
                let cause = format!(
                    "reservations and the hard threshold keep back {} of {name}, and the node has \
                     {}; lower them",
                    Quantity::bytes(kept),
                    Quantity::bytes(capacity),
                );
                Refusal::new(
                    entry.map_or(&Origin::Default, |entry| &entry.origin),
                    key,
                    cause,
                )
            })
        } else {
            None
        };
        let mismatch = || {
            if resource == Resource::Memory {
                self.reserved_memory_mismatch(Some(capacity))
            } else {
                None
            }
        };
        let refusal = refusal.or_else(mismatch);
        let allocatable = capacity
            .saturating_sub(kept)
            .saturating_sub(hugepages)
            .max(0);
        Allocatable {
            capacity,
            kube_reserved,
            system_reserved,
            hard_threshold,
            hugepages,
            allocatable,
            refusal,
        }
    }
}

fn reservation_name(resource: Resource) -> &'static str {
    if resource == Resource::Pids {
        "pid"
    } else {
        resource.name()
    }
}

impl Policy {
    /// The memory that the kubelet keeps back from the pods' cgroup.
    pub fn kept_from_pods(&self) -> i64 {
        if self.enforces_pods() {
            self.reserved(Resource::Memory)
        } else {
            0
        }
    }

    /// The sum of the two reservations of CPU, in thousandths of a core.
    pub fn reserved_millicores(&self) -> i64 {
        [Key::KubeReserved, Key::SystemReserved]
            .into_iter()
            .filter_map(|key| self.entry(key, "cpu"))
            .map(|entry| millicores(&entry.text))
            .fold(0, i64::saturating_add)
    }

    /// Why a kubelet with these settings would not start on a node of this sample's size.
    pub fn capacity_refusal(&self, sample: &Sample) -> Option<Refusal> {
        let refusal_for = |signal: Signal| {
            let capacity = sample.observation(signal)?.capacity;
            self.allocatable(signal.resource(), capacity, 0).refusal
        };
        if let Some(refusal) = refusal_for(Signal::Memory) {
            return Some(refusal);
        }
        // Without isolation the kubelet gives the node no ephemeral storage to reserve.
        if !self.setting(Key::LocalStorageIsolation).is_on() {
            return None;
        }
        refusal_for(Signal::NodefsBytes)
    }
}

/// An amount of CPU, in thousandths of a core. A text that is no quantity gives 0.
pub fn millicores(text: &str) -> i64 {
    let whole = |text: &str| text.parse().ok().map(Quantity::value);
    let scaled = match text.strip_suffix('m') {
        Some(thousandths) => whole(thousandths),
        // The suffix `k` multiplies by 1000 before a fraction such as 0.5 is rounded.
        None => whole(&format!("{text}k")),
    };
    scaled
        .or_else(|| Some(whole(text)?.saturating_mul(1000)))
        .unwrap_or(0)
}
