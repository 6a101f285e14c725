//! The metrics that need the kubelet's API: victims, limits, stuck pods and agreement.

use evictcast_signals::Signal;

use super::Scrape;
use crate::base::terms::unit;
use crate::kube::pod_list::ListedPod;
use crate::pods::ActivePod;
use crate::pods::limits::NearLimit;
use crate::pods::order::{Row, has_requests};
use crate::pods::stuck::{Blocker, Terminating};
use crate::pods::top::{SignalTop, TopPods};

/// The storage limits that are exported.
const LIMITS: usize = 10;

/// One series that names a pod. Pods come and go, so the agent limits how many are new.
#[derive(Clone, Debug, PartialEq)]
pub struct PodSeries {
    pub name: String,
    help: &'static str,
    pub labels: Vec<(&'static str, String)>,
    value: f64,
    /// Whether an alert would name it.
    pub is_in_alerts: bool,
}

impl PodSeries {
    fn new(
        name: String,
        help: &'static str,
        pod: &ListedPod,
        more: &[(&'static str, &str)],
        value: f64,
    ) -> Self {
        let labels = [("namespace", pod.namespace.as_str()), ("pod", pod.name.as_str())];
        let labels = labels.iter().chain(more).map(|(name, value)| (*name, (*value).to_owned()));
        Self { name, help, labels: labels.collect(), value, is_in_alerts: false }
    }
}

pub fn pod_series(top: &TopPods) -> Vec<PodSeries> {
    let help =
        "Use as a share of a storage limit that is nearly reached. Above 1 the pod is evicted.";
    let near_limit = |NearLimit { pod, limit, share, .. }: &NearLimit| {
        let labels = [("limit", limit.label), ("part", limit.name)];
        let series = PodSeries::new("pod_storage_limit_ratio".into(), help, pod, &labels, *share);
        PodSeries { is_in_alerts: true, ..series }
    };
    let guarded = top.by_signal.iter().filter(|signal_top| signal_top.has_threshold);
    let victims = guarded.flat_map(|signal_top| victims(signal_top, &top.pods));
    top.near_limits.iter().take(LIMITS).map(near_limit).chain(victims).collect()
}

/// `series` is the part of [`pod_series`] that may be exported.
pub fn add_top_pods(scrape: &mut Scrape, top: &TopPods, series: &[PodSeries]) {
    for PodSeries { name, help, labels, value, .. } in series {
        let labels: Vec<_> = labels.iter().map(|(name, value)| (*name, value.as_str())).collect();
        scrape.add(name, help, &labels, *value);
    }
    let help = "Storage limits of pods that are 80% used or more.";
    scrape.add("pods_near_storage_limit", help, &[], top.near_limits.len() as f64);
}

fn victims(top: &SignalTop, pods: &[ActivePod]) -> Vec<PodSeries> {
    let (label, unit) = ([("signal", top.signal.name())], unit(top.signal));
    let new = |index: usize, name, help, value| {
        PodSeries::new(name, help, pods[index].listed, &label, value)
    };
    let mut series = Vec::new();
    for (Row { ranked, .. }, place) in top.victims.iter().zip(1..) {
        let help = "The pod's place in the order of eviction for the signal, from 1.";
        let rank = new(ranked.index, "pod_eviction_rank".to_owned(), help, f64::from(place));
        series.push(PodSeries { is_in_alerts: place == 1, ..rank });
        if let Some(used) = ranked.usage {
            let help = "What the kubelet charges a leading pod with under the signal.";
            series.push(new(ranked.index, format!("pod_usage_{unit}"), help, used as f64));
        }
        if has_requests(top.signal) {
            let help = "The request that a leading pod's use is compared with.";
            series.push(new(ranked.index, "pod_request_bytes".into(), help, ranked.request as f64));
        }
    }
    if let Some(growth) = top.fastest {
        let name = format!("pod_growth_{unit}_per_second");
        let help = "The rate of the pod that grows fastest.";
        series.push(new(growth.index, name, help, growth.per_second()));
    }
    series
}

pub fn add_terminating(scrape: &mut Scrape, found: &Terminating) {
    let help = "Pods past their deletion deadline.";
    scrape.add("pods_stuck_terminating", help, &[], found.stuck.len() as f64);
    let longest = found.stuck.first().map(|stuck| stuck.overdue.as_secs() as f64);
    let help = "How far past its deadline the longest stuck pod is.";
    scrape.add("pods_stuck_longest_seconds", help, &[], longest);
    for blocker in Blocker::ALL {
        let stuck = || found.stuck.iter();
        let found_in = stuck().filter(|pod| pod.blockers.iter().any(|(kind, _)| *kind == blocker));
        let unchecked =
            stuck().filter(|pod| pod.unchecked.iter().any(|(kind, _)| *kind == blocker));
        for (state, count) in [("found", found_in.count()), ("unchecked", unchecked.count())] {
            let help = "Stuck pods in which the blocker was found, or could not be checked.";
            let labels = [("blocker", blocker.name()), ("state", state)];
            scrape.add("pods_blocked", help, &labels, count as f64);
        }
    }
    let orphans = found.orphans.as_ref().ok().map(|orphans| orphans.len() as f64);
    let help = "Pod directories that the kubelet has no pod for.";
    scrape.add("pod_directories_orphaned", help, &[], orphans);
}

pub fn add_difference(scrape: &mut Scrape, signal: Signal, difference: Option<i64>) {
    let help = "What we had available less what the kubelet had, at the time of its figure.";
    let name = format!("kubelet_difference_{}", unit(signal));
    scrape.add(&name, help, &[("signal", signal.name())], difference.map(|value| value as f64));
}
