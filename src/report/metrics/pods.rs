//! The metrics that need the kubelet's API: victims, limits, stuck pods and agreement.

use evictcast_signals::{Resource, Signal};

use super::Scrape;
use crate::pods::growth::Growth;
use crate::pods::list::Listed;
use crate::pods::order::Row;
use crate::pods::stuck::{Blocker, Terminating};
use crate::pods::{Active, NearLimit};
use crate::report::snapshot::unit;

/// The first victims that are exported for each signal.
pub const VICTIMS: usize = 3;
/// The storage limits that are exported.
pub const LIMITS: usize = 10;

/// One series that names a pod. These come and go, so the agent rations them.
#[derive(Clone, Debug, PartialEq)]
pub struct PodSeries {
    pub name: String,
    help: &'static str,
    pub labels: Vec<(&'static str, String)>,
    value: f64,
    /// Whether an alert would name it.
    pub is_vital: bool,
}

impl PodSeries {
    fn new(
        name: String,
        help: &'static str,
        pod: &Listed,
        more: &[(&'static str, &str)],
        value: f64,
    ) -> Self {
        let labels = [("namespace", pod.namespace.as_str()), ("pod", pod.name.as_str())];
        let labels = labels.iter().chain(more).map(|(name, value)| (*name, (*value).to_owned()));
        Self { name, help, labels: labels.collect(), value, is_vital: false }
    }

    pub fn add_to(&self, scrape: &mut Scrape) {
        let labels: Vec<_> =
            self.labels.iter().map(|(name, value)| (*name, value.as_str())).collect();
        scrape.add(&self.name, self.help, &labels, self.value);
    }
}

pub fn victims(
    signal: Signal,
    pods: &[Active],
    rows: &[Row],
    fastest: Option<Growth>,
) -> Vec<PodSeries> {
    let (label, unit) = ([("signal", signal.name())], unit(signal));
    let has_request = matches!(signal.resource(), Resource::Memory | Resource::Storage);
    let mut series = Vec::new();
    for (row, place) in rows.iter().filter_map(|row| Some((row, row.place?))).take(VICTIMS) {
        let new = |name, help, value| {
            PodSeries::new(name, help, pods[row.ranked.index].listed, &label, value)
        };
        let help = "The pod's place in the order of eviction for the signal, from 1.";
        series.push(PodSeries {
            is_vital: place == 1,
            ..new("pod_eviction_rank".to_owned(), help, place as f64)
        });
        let help = "What the kubelet charges a leading pod with under the signal.";
        series.extend(
            row.ranked.usage.map(|used| new(format!("pod_usage_{unit}"), help, used as f64)),
        );
        let help = "The request that a leading pod's use is compared with.";
        series.extend(
            has_request
                .then(|| new("pod_request_bytes".to_owned(), help, row.ranked.request as f64)),
        );
    }
    series.extend(fastest.map(|growth| {
        let (name, help) =
            (format!("pod_growth_{unit}_per_second"), "The rate of the pod that grows fastest.");
        PodSeries::new(name, help, pods[growth.index].listed, &label, growth.per_second())
    }));
    series
}

pub fn near_limit(near: &NearLimit) -> PodSeries {
    let help =
        "Use as a share of a storage limit that is nearly reached. Above 1 the pod is evicted.";
    let labels = [("limit", near.limit.label), ("part", near.limit.name)];
    let series =
        PodSeries::new("pod_storage_limit_ratio".to_owned(), help, near.pod, &labels, near.share);
    PodSeries { is_vital: true, ..series }
}

pub fn add_terminating(scrape: &mut Scrape, found: &Terminating) {
    scrape.add(
        "pods_stuck_terminating",
        "Pods past their deletion deadline.",
        &[],
        found.stuck.len() as f64,
    );
    let longest = found.stuck.first().map(|stuck| stuck.overdue.as_secs() as f64);
    scrape.add(
        "pods_stuck_longest_seconds",
        "How far past its deadline the longest stuck pod is.",
        &[],
        longest,
    );
    for blocker in Blocker::ALL {
        let found_in =
            found.stuck.iter().filter(|own| own.blockers.iter().any(|(own, _)| *own == blocker));
        let unchecked =
            found.stuck.iter().filter(|own| own.unchecked.iter().any(|(own, _)| *own == blocker));
        for (state, count) in [("found", found_in.count()), ("unchecked", unchecked.count())] {
            let help = "Stuck pods in which the blocker was found, or could not be checked.";
            scrape.add(
                "pods_blocked",
                help,
                &[("blocker", blocker.name()), ("state", state)],
                count as f64,
            );
        }
    }
    let orphans = found.orphans.as_ref().ok().map(|orphans| orphans.len() as f64);
    scrape.add(
        "pod_directories_orphaned",
        "Pod directories that the kubelet has no pod for.",
        &[],
        orphans,
    );
}

pub fn add_difference(scrape: &mut Scrape, signal: Signal, difference: Option<i64>) {
    let help = "What we had available less what the kubelet had, at the time of its figure.";
    let name = format!("kubelet_difference_{}", unit(signal));
    scrape.add(&name, help, &[("signal", signal.name())], difference.map(|own| own as f64));
}
