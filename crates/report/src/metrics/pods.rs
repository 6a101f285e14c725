//! The metrics that need the kubelet's API: victims, limits, stuck pods and agreement.

use std::collections::BTreeMap;

use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::identity::Culprit;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::shortage::Shortage;
use evictcast_formats::storage::death::Death;
use evictcast_formats::terms::unit;
use evictcast_node::deaths::culprit::culprit;
use evictcast_node::pods::ActivePod;
use evictcast_node::pods::limits::{NEAR, OwnLimit};
use evictcast_node::pods::order::Row;
use evictcast_node::pods::stuck::{Blocker, Terminating};
use evictcast_node::pods::top::{SignalTop, TopPods};
use evictcast_signals::{Filesystem, Signal};

use super::Scrape;

/// How many storage limits, memory limits and warnings are exported, of each.
const LIMITS: usize = 10;
/// How many deaths are.
const DEATHS: usize = 20;

/// One series that names a pod. Pods come and go, so the agent limits how many are new.
#[derive(Clone, Debug, PartialEq)]
pub struct PodSeries {
    pub name: String,
    pub(super) help: &'static str,
    pub labels: Vec<(&'static str, String)>,
    pub(super) value: f64,
    /// Whether an alert would name it.
    pub is_in_alerts: bool,
}

impl PodSeries {
    pub fn label(&self, name: &str) -> &str {
        self.labels
            .iter()
            .find(|(known, _)| *known == name)
            .map_or("", |(_, value)| value)
    }

    fn new(
        name: String,
        help: &'static str,
        pod: &ListedPod,
        more: &[(&'static str, &str)],
        value: f64,
    ) -> Self {
        let labels = [
            ("namespace", pod.namespace.as_str()),
            ("pod", pod.name.as_str()),
        ];
        let labels = labels
            .iter()
            .chain(more)
            .map(|(name, value)| (*name, (*value).to_owned()));
        Self {
            name,
            help,
            labels: labels.collect(),
            value,
            is_in_alerts: false,
        }
    }
}

pub fn victim_series(top: &TopPods) -> Vec<PodSeries> {
    let can_page = |of: &&SignalTop| {
        of.has_threshold
            || matches!(
                of.signal.filesystem(),
                Some(Filesystem::Nodefs | Filesystem::Imagefs)
            )
    };
    top.by_signal
        .iter()
        .filter(can_page)
        .flat_map(|signal_top| victims(signal_top, &top.pods))
        .collect()
}

/// The most important come first.
pub fn pod_series(top: &TopPods) -> Vec<PodSeries> {
    let warnings = top
        .near_limits
        .iter()
        .filter(|limit| limit.is_warning)
        .take(LIMITS)
        .flat_map(limit_warning);
    let ratios = |is_memory| {
        let near = top.near_limits.iter().filter(move |limit| {
            limit.kind.is_memory() == is_memory && limit.share() >= Some(NEAR)
        });
        near.take(LIMITS).filter_map(limit_ratio)
    };

    warnings
        .chain(ratios(false))
        .chain(victim_series(top))
        .chain(ratios(true))
        .collect()
}

fn limit_ratio(limit: &OwnLimit) -> Option<PodSeries> {
    let help = if limit.kind.is_memory() {
        "What the kernel cannot reclaim, as a share of a memory limit that is nearly reached."
    } else {
        "Use as a share of a storage limit that is nearly reached. Above 1 the pod is evicted."
    };
    let name = format!("pod_{}_limit_ratio", limit.kind.noun());
    let labels = [("limit", limit.kind.label()), ("part", limit.part)];
    Some(PodSeries {
        is_in_alerts: !limit.kind.is_memory(),
        ..PodSeries::new(name, help, limit.pod, &labels, limit.share()?)
    })
}

fn limit_warning(limit: &OwnLimit) -> impl Iterator<Item = PodSeries> {
    let workload = limit.pod.workload();
    let labels = [
        ("limit", limit.kind.label()),
        ("part", limit.part),
        ("owner_kind", &workload.kind),
        ("owner_name", &workload.name),
    ];
    let new = |name: &str, help, value| PodSeries {
        is_in_alerts: true,
        ..PodSeries::new(name.to_owned(), help, limit.pod, &labels, value)
    };
    let left = limit.time_left.map(|left| {
        new(
            "pod_limit_seconds",
            "The time until a pod that is warned of meets a limit of its own.",
            left.get().as_secs_f64(),
        )
    });
    [new(
        "pod_limit_warning",
        "A pod is about to meet a limit of its own.",
        1.0,
    )]
    .into_iter()
    .chain(left)
}

/// One series for each death. `deaths` has the newest first. Rejections come last, since they come
/// in storms.
pub fn death_series<'a>(deaths: impl Iterator<Item = &'a Death>) -> Vec<PodSeries> {
    let mut deaths: Vec<_> = deaths.collect();
    deaths.sort_by_key(|death| death.cause == DeathCause::Rejected);
    let series = |death: &Death| {
        let workload = death.workload();
        let labels = [
            ("namespace", death.pod.namespace.clone()),
            ("pod", death.pod.name.clone()),
            ("container", death.container.clone().unwrap_or_default()),
            ("cause", death.cause.to_string()),
            (
                "resource",
                death
                    .resource
                    .as_ref()
                    .map(Shortage::to_string)
                    .unwrap_or_default(),
            ),
            (
                "signal",
                death
                    .signal
                    .map(Signal::name)
                    .unwrap_or_default()
                    .to_owned(),
            ),
            (
                "culprit",
                culprit(death)
                    .as_ref()
                    .map(Culprit::to_string)
                    .unwrap_or_default(),
            ),
            ("owner_kind", workload.kind),
            ("owner_name", workload.name),
        ];
        Some(PodSeries {
            name: "pod_death_timestamp_seconds".to_owned(),
            help: "When a pod or a container died, for the deaths of the last 15 minutes.",
            labels: labels.into(),
            value: death.time?.as_second() as f64,
            is_in_alerts: death.cause != DeathCause::Rejected,
        })
    };
    deaths.into_iter().take(DEATHS).filter_map(series).collect()
}

pub fn add_death_counts(scrape: &mut Scrape, counts: &BTreeMap<DeathCause, u64>) {
    for cause in DeathCause::ALL {
        let count = counts.get(&cause).copied().unwrap_or(0);
        scrape.add(
            "deaths_total",
            "Pods and containers that have died, by cause.",
            &[("cause", &cause.to_string())],
            count as f64,
        );
    }
}

pub fn add_series(scrape: &mut Scrape, series: &[PodSeries]) {
    for PodSeries {
        name,
        help,
        labels,
        value,
        ..
    } in series
    {
        let labels: Vec<_> = labels
            .iter()
            .map(|(name, value)| (*name, value.as_str()))
            .collect();
        scrape.add(name, help, &labels, *value);
    }
}

pub fn add_limit_counts(scrape: &mut Scrape, top: &TopPods) {
    let near = top
        .near_limits
        .iter()
        .filter(|limit| !limit.kind.is_memory() && limit.share() >= Some(NEAR));
    scrape.add(
        "pods_near_storage_limit",
        "Storage limits of pods that are 80% used or more.",
        &[],
        near.count() as f64,
    );
    let warnings = top.near_limits.iter().filter(|limit| limit.is_warning);
    scrape.add(
        "pod_limit_warnings",
        "Limits of pods' own that are about to be met.",
        &[],
        warnings.count() as f64,
    );
}

fn victims(top: &SignalTop, pods: &[ActivePod]) -> Vec<PodSeries> {
    let label = [("signal", top.signal.name())];
    let unit = unit(top.signal);
    let new = |index: usize, name, help, value| {
        PodSeries::new(name, help, pods[index].listed, &label, value)
    };
    let mut series = Vec::new();
    // Without a threshold nothing is evicted, so no pod has a rank.
    let victims = if top.has_threshold {
        &top.victims[..]
    } else {
        &[]
    };
    for (Row { ranked, .. }, place) in victims.iter().zip(1..) {
        let help = "The pod's place in the order of eviction for the signal, from 1.";
        let rank = new(
            ranked.index,
            "pod_eviction_rank".to_owned(),
            help,
            f64::from(place),
        );
        series.push(PodSeries {
            is_in_alerts: place == 1,
            ..rank
        });
        if let Some(used) = ranked.usage {
            let help = "What the kubelet charges a leading pod with under the signal.";
            series.push(new(
                ranked.index,
                format!("pod_usage_{unit}"),
                help,
                used as f64,
            ));
        }
        if top.signal.resource().can_be_requested() {
            let help = "The request that a leading pod's use is compared with.";
            series.push(new(
                ranked.index,
                "pod_request_bytes".into(),
                help,
                ranked.request as f64,
            ));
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
    scrape.add(
        "pods_stuck_terminating",
        help,
        &[],
        found.stuck.len() as f64,
    );
    let longest = found
        .stuck
        .first()
        .map(|stuck| stuck.overdue.as_secs() as f64);
    let help = "How far past its deadline the longest stuck pod is.";
    scrape.add("pods_stuck_longest_seconds", help, &[], longest);
    for blocker in Blocker::ALL {
        let stuck = || found.stuck.iter();
        let found_in = stuck().filter(|pod| pod.blockers.iter().any(|(kind, _)| *kind == blocker));
        let unchecked =
            stuck().filter(|pod| pod.unchecked.iter().any(|(kind, _)| *kind == blocker));
        for (state, count) in [
            ("found", found_in.count()),
            ("unchecked", unchecked.count()),
        ] {
            let help = "Stuck pods in which the blocker was found, or could not be checked.";
            let labels = [("blocker", blocker.name()), ("state", state)];
            scrape.add("pods_blocked", help, &labels, count as f64);
        }
    }
    let orphans = found
        .orphans
        .as_ref()
        .ok()
        .map(|orphans| orphans.len() as f64);
    let help = "Pod directories that the kubelet has no pod for.";
    scrape.add("pod_directories_orphaned", help, &[], orphans);
}

pub fn add_difference(scrape: &mut Scrape, signal: Signal, difference: Option<i64>) {
    let help = "What we had available less what the kubelet had, at the time of its figure.";
    let name = format!("kubelet_difference_{}", unit(signal));
    scrape.add(
        &name,
        help,
        &[("signal", signal.name())],
        difference.map(|value| value as f64),
    );
}
