//! Which signal a death was for, and which threshold. The kubelet's message names neither.

use std::collections::BTreeMap;

use evictcast_formats::base::provenance::Sourced;
use evictcast_formats::kube::cause::{DeathCause, OomScope};
use evictcast_formats::kube::shortage::Shortage;
use evictcast_formats::storage::death::Death;
use evictcast_signals::{Observation, Resource, Signal, Threshold, ThresholdKind};

/// What a source knows of the node at the time of a death. Any part may be empty.
#[derive(Clone, Default)]
pub struct NodeAtDeath {
    pub thresholds: Vec<Threshold>,
    /// A percentage cannot be compared with the message without these.
    pub capacities: BTreeMap<Signal, i64>,
    /// The least that was available of each signal, shortly before the death.
    pub lowest: BTreeMap<Signal, i64>,
    /// Whether `lowest` is from a sample every second, so that no dip can have been missed.
    pub has_every_sample: bool,
    /// The signals for which the kubelet evicted at that time, by its own counts or by its
    /// recorded thresholds and figures.
    pub counted: Vec<Signal>,
}

pub struct Attribution {
    /// If it is only assumed, it says whose curve to look at, and must not be shown.
    pub signal: Sourced<Signal>,
    /// The thresholds that agree with the message, and with the signal if that is known.
    pub fitting: Vec<Threshold>,
    pub threshold_kind: Option<ThresholdKind>,
    /// The threshold in base units.
    pub level: Option<i64>,
}

impl Attribution {
    /// Adds to the death what it lacks and is now known.
    pub fn record(&self, death: &mut Death) {
        death.signal = death.signal.or(self.signal.fact().copied());
        death.threshold_kind = death.threshold_kind.or(self.threshold_kind);
        death.limit = death.limit.or(self.level);
    }

    fn without_threshold(signal: Sourced<Signal>) -> Self {
        Self {
            signal,
            fitting: Vec::new(),
            threshold_kind: None,
            level: None,
        }
    }
}

impl NodeAtDeath {
    /// `None` if the death was for no resource, or if it is not known for which.
    pub fn attribute(&self, death: &Death) -> Option<Attribution> {
        let signal = match (death.cause, death.oom) {
            (DeathCause::NodePressure, _) => return self.attribute_eviction(death),
            (DeathCause::OomNode, Some(OomScope::Kubepods)) => {
                Sourced::measured(Signal::AllocatableMemory)
            }
            (DeathCause::OomNode, Some(OomScope::Node)) => Sourced::measured(Signal::Memory),
            (DeathCause::OomNode | DeathCause::OomLimit | DeathCause::Oom, _) => {
                Sourced::assumed(Signal::Memory)
            }
            (DeathCause::StorageLimit, _) => Sourced::assumed(Signal::NodefsBytes),
            _ => return None,
        };
        Some(Attribution::without_threshold(
            death.signal.map_or(signal, Sourced::measured),
        ))
    }

    fn attribute_eviction(&self, death: &Death) -> Option<Attribution> {
        let resource = death.short_resource()?;
        let message_level = death.message_figures().level;
        let mut fitting = self.thresholds_that_fit(resource, message_level);
        let signal = if let Some(signal) = self.known_signal(death, resource, &fitting) {
            fitting.retain(|threshold| threshold.signal() == signal);
            Sourced::measured(signal)
        } else {
            let nearest = self.least_headroom(&fitting).map(|(signal, _)| signal);
            fitting.retain(|threshold| threshold.copied_from().is_none());
            Sourced::assumed(nearest.or(self.fullest(resource))?)
        };

        let met = self.thresholds_met(&fitting);
        Some(Attribution {
            signal,
            threshold_kind: unanimous(met.iter().map(Threshold::kind)),
            level: message_level
                .or(unanimous(met.iter().map(|threshold| self.level(threshold))).flatten()),
            fitting,
        })
    }

    /// The better evidence comes first.
    fn known_signal(
        &self,
        death: &Death,
        resource: Resource,
        fitting: &[Threshold],
    ) -> Option<Signal> {
        if death.signal.is_some() {
            return death.signal;
        }
        if let Some(Shortage::Filesystem(signal)) = death.resource {
            return Some(signal);
        }
        if let Some(counted) = unanimous(
            self.counted
                .iter()
                .filter(|signal| signal.resource() == resource),
        ) {
            return Some(*counted);
        }
        let nearest = self.least_headroom(fitting);
        if let Some((signal, ..0)) = nearest {
            return Some(signal);
        }
        // The pods' cgroup has a copy of the hard memory threshold. The written threshold stands
        // for both, unless the figures point to the copy.
        let written = fitting
            .iter()
            .filter(|threshold| threshold.copied_from().is_none());
        let written = unanimous(written.map(Threshold::signal));
        if written.is_some() && nearest.is_none_or(|(signal, _)| Some(signal) == written) {
            return written;
        }
        unanimous(resource.signals())
    }

    /// The message gives the resource and, from 1.26, the level.
    fn thresholds_that_fit(
        &self,
        resource: Resource,
        message_level: Option<i64>,
    ) -> Vec<Threshold> {
        let mut candidates = self.thresholds.clone();
        candidates.retain(|threshold| {
            let is_copy_for_disk = threshold
                .copied_from()
                .and_then(Signal::filesystem)
                .is_some();
            threshold.signal().resource() == resource && !is_copy_for_disk
        });
        let Some(message_level) = message_level else {
            return candidates;
        };

        // A percentage of a capacity that was read at another time may differ a little.
        let tolerance = message_level.unsigned_abs() / 1000;
        let fits = |threshold: &Threshold| {
            self.level(threshold)
                .is_some_and(|level| level.abs_diff(message_level) <= tolerance)
        };
        if candidates.iter().any(fits) {
            candidates.retain(fits);
        } else {
            candidates.retain(|threshold| self.level(threshold).is_none());
        }
        candidates
    }

    /// Of the thresholds that fit, those that the figures leave in question.
    fn thresholds_met(&self, fitting: &[Threshold]) -> Vec<Threshold> {
        let crossed = fitting
            .iter()
            .filter(|threshold| matches!(self.headroom(threshold), Some(..0)));
        // A hard threshold acts at once, before any soft one. With gaps between the samples, it
        // may have been crossed unseen.
        match crossed.min_by_key(|threshold| threshold.grace_period()) {
            Some(first) if first.is_hard() || self.has_every_sample => vec![*first],
            _ => fitting.to_vec(),
        }
    }

    /// The node's own signal of this resource that had the smallest share left.
    pub fn fullest(&self, resource: Resource) -> Option<Signal> {
        let share_left =
            |signal: &Signal| match (self.lowest.get(signal), self.capacities.get(signal)) {
                (Some(&available), Some(&capacity @ 1..)) => Observation {
                    available,
                    capacity,
                }
                .share_free(),
                _ => f64::MAX,
            };
        let signals = resource
            .signals()
            .filter(|signal| *signal != Signal::AllocatableMemory);
        signals.min_by(|a, b| share_left(a).total_cmp(&share_left(b)))
    }

    fn least_headroom(&self, thresholds: &[Threshold]) -> Option<(Signal, i64)> {
        let headrooms = thresholds
            .iter()
            .filter_map(|threshold| Some((threshold.signal(), self.headroom(threshold)?)));
        headrooms.min_by_key(|(_, headroom)| *headroom)
    }

    fn headroom(&self, threshold: &Threshold) -> Option<i64> {
        Some(
            self.lowest
                .get(&threshold.signal())?
                .saturating_sub(self.level(threshold)?),
        )
    }

    /// `None` for a percentage of an unknown capacity.
    fn level(&self, threshold: &Threshold) -> Option<i64> {
        let capacity = match threshold.percent() {
            Some(_) => *self.capacities.get(&threshold.signal())?,
            None => 0,
        };
        Some(threshold.level(capacity))
    }
}

/// The value, if there is one and all the others equal it.
fn unanimous<T: PartialEq>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut values = values.into_iter();
    let first = values.next()?;
    values.all(|value| value == first).then_some(first)
}

#[cfg(test)]
mod tests {
    use evictcast_formats::kube::cause::Ending;
    use evictcast_formats::kube::pod_list::ListedPod;
    use evictcast_signals::{Key, Layout};

    use super::*;
    use crate::discover::settings::Overrides;

    const MI: i64 = 1 << 20;

    fn node(lowest: &[(Signal, i64)]) -> NodeAtDeath {
        let flags = [
            (
                Key::EvictionHard,
                "memory.available<100Mi,nodefs.available<1Gi,imagefs.available<1Gi",
            ),
            (Key::EvictionSoft, "memory.available<500Mi"),
            (Key::EvictionSoftGracePeriod, "memory.available=1m"),
        ];
        let flags = flags.map(|(key, value)| (key, value.to_owned())).into();
        let policy = Overrides {
            flags,
            ..Overrides::default()
        }
        .policy();
        NodeAtDeath {
            thresholds: policy.thresholds(Some(Layout::Dedicated)),
            lowest: lowest.iter().copied().collect(),
            ..NodeAtDeath::default()
        }
    }

    fn eviction(node: &NodeAtDeath, resource: &str) -> Death {
        let message = format!("The node was low on resource: {resource}. ");
        let mut death = Death::ended(
            &ListedPod::default(),
            &Ending::from_words("Evicted", &message, None),
        );
        node.attribute(&death).unwrap().record(&mut death);
        death
    }

    #[test]
    fn the_kubelets_count_outranks_our_figures() {
        let mut node = node(&[(Signal::NodefsBytes, 0), (Signal::ImagefsBytes, 2000 * MI)]);
        assert_eq!(
            eviction(&node, "ephemeral-storage").signal,
            Some(Signal::NodefsBytes)
        );
        node.counted = vec![Signal::Memory, Signal::ImagefsBytes];
        assert_eq!(
            eviction(&node, "ephemeral-storage").signal,
            Some(Signal::ImagefsBytes)
        );
    }

    #[test]
    fn a_guess_at_the_signal_is_not_recorded() {
        let neither_crossed = node(&[
            (Signal::NodefsBytes, 3000 * MI),
            (Signal::ImagefsBytes, 2000 * MI),
        ]);
        let death = eviction(&neither_crossed, "ephemeral-storage");
        assert_eq!(death.signal, None);
        assert_eq!(death.threshold_kind, Some(ThresholdKind::Hard));
        assert_eq!(
            neither_crossed.attribute(&death).unwrap().signal,
            Sourced::assumed(Signal::ImagefsBytes)
        );

        assert_eq!(eviction(&NodeAtDeath::default(), "memory").signal, None);
        assert_eq!(
            eviction(&NodeAtDeath::default(), "pids").signal,
            Some(Signal::Pids)
        );
    }

    #[test]
    fn a_threshold_is_called_soft_only_if_no_dip_can_have_been_missed() {
        assert_eq!(
            eviction(&node(&[(Signal::Memory, 50 * MI)]), "memory").threshold_kind,
            Some(ThresholdKind::Hard)
        );
        let mut under_soft = node(&[(Signal::Memory, 300 * MI)]);
        assert_eq!(eviction(&under_soft, "memory").threshold_kind, None);
        under_soft.has_every_sample = true;
        assert_eq!(
            eviction(&under_soft, "memory").threshold_kind,
            Some(ThresholdKind::Soft)
        );
    }
}
