//! The next victims and the culprits' pods, kept through the rounds in which the kubelet does not
//! answer.

use std::collections::BTreeMap;

use evictcast_formats::kube::identity::PodId;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_node::pods::ActivePod;
use evictcast_node::pods::page_causes::PageCauses;
use evictcast_node::pods::top::{SignalTop, TopPods};
use evictcast_report::metrics::pods::{PodSeries, victim_series};
use evictcast_signals::{PodUsage, Signal};
use jiff::{SignedDuration, Timestamp};

/// A kubelet under pressure answers slowly, just when the names matter.
const KEPT_FOR: SignedDuration = SignedDuration::from_mins(2);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PodRef {
    pub id: PodId,
    pub uid: String,
}

impl From<&ListedPod> for PodRef {
    fn from(pod: &ListedPod) -> Self {
        Self {
            id: pod.id(),
            uid: pod.uid.clone(),
        }
    }
}

impl std::fmt::Display for PodRef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.id.fmt(f)
    }
}

#[derive(Clone, Default)]
pub(crate) struct LeadingPods {
    /// When the kubelet last gave both its pods and their use.
    pub found: Timestamp,
    pub victims: BTreeMap<Signal, PodRef>,
    /// Those that are still running.
    pub culprits: BTreeMap<Signal, PodRef>,
    pub series: Vec<PodSeries>,
    /// Every pod's figures by uid, which `relieve` needs. They are kept only while a signal is at
    /// risk.
    pub usage: Option<BTreeMap<String, PodUsage>>,
}

impl LeadingPods {
    pub(crate) fn of(top: &TopPods, causes: &PageCauses, found: Timestamp) -> Self {
        let pod = |index: usize| PodRef::from(top.pods[index].listed);
        let victim = |of: &SignalTop| Some((of.signal, pod(of.victims.first()?.ranked.index)));
        let culprit = |of: &SignalTop| {
            let id = &causes.get(of.signal)?.workload()?.pod;
            let index = top.pods.iter().position(|pod| pod.listed.id() == *id)?;
            Some((of.signal, pod(index)))
        };
        let usage = |pod: &ActivePod| Some((pod.listed.uid.clone(), pod.usage.clone()?));
        let is_at_risk = causes.iter().next().is_some();
        Self {
            found,
            usage: is_at_risk.then(|| top.pods.iter().filter_map(usage).collect()),
            victims: top.by_signal.iter().filter_map(victim).collect(),
            culprits: top.by_signal.iter().filter_map(culprit).collect(),
            series: victim_series(top),
        }
    }

    /// `None` once they are too old to name.
    pub(crate) fn age(&self, now: Timestamp) -> Option<SignedDuration> {
        let age = now.duration_since(self.found).max(SignedDuration::ZERO);
        (age <= KEPT_FOR).then_some(age)
    }

    /// A pod that has ended is no longer next, however old the ranking is.
    pub(crate) fn keep_living(&mut self, pods: &[ListedPod]) {
        let lives = |namespace: &str, name: &str| {
            pods.iter()
                .any(|pod| pod.name == name && pod.namespace == namespace && !pod.is_finished())
        };
        self.victims
            .retain(|_, pod| lives(&pod.id.namespace, &pod.id.name));
        self.culprits
            .retain(|_, pod| lives(&pod.id.namespace, &pod.id.name));
        self.series
            .retain(|series| lives(series.label("namespace"), series.label("pod")));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_kept_for_two_minutes() {
        let age = |second| {
            LeadingPods::default()
                .age(Timestamp::from_second(second).unwrap())
                .map(|age| age.as_secs())
        };
        assert_eq!([age(-5), age(120), age(121)], [Some(0), Some(120), None]);
    }
}
