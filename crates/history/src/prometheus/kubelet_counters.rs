//! What one kubelet counted around some deaths, and whether those pods had ever run.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use evictcast_formats::storage::death::Death;
use evictcast_net::prometheus::QuerySession;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::matcher::any_of;
use evictcast_net::prometheus::series::{Grid, Series};
use evictcast_node::deaths::counts::{CountedEviction, KubeletCounts, PodLife};
use evictcast_signals::Condition;

use super::columns::FRESH;
use super::pods::{curve, pod_of};
use super::stand_ins::WORKING_SET;
use super::{Prometheus, ScrapedNode};

const STEP: i64 = 15;
/// kube-state-metrics and the kubelet are scraped at different moments, and a pod takes time to
/// stop.
const LAG: i64 = 120;
/// The kubelet admits a pod or turns it away at once. One that was bound to its node for this many
/// seconds was admitted.
const ADMITTED_AFTER: i64 = 180;

/// The names are repeated in a query, which must fit a URL.
const MOST_NAMED: usize = 200;

/// By the value of one label, a counter's points.
type Counters = BTreeMap<String, BTreeMap<i64, i64>>;

pub(crate) struct KubeletCounters {
    start: i64,
    evictions: Counter,
    rejections: Counter,
    /// The steps at which the kubelet's own metrics had just been scraped.
    scraped: BTreeSet<i64>,
    /// The same for its cAdvisor, which is a target of its own.
    cadvisor_scraped: BTreeSet<i64>,
    conditions: Vec<Series>,
    /// When each pod was bound to the node.
    bound: Vec<Series>,
    /// The pods that were seen to run, and those of which kube-state-metrics has the phase.
    running: Vec<Series>,
    with_phase: Vec<Series>,
    /// The pods that the kubelet has marked as stopped by itself.
    stopped_by_kubelet: Vec<Series>,
}

struct Counter {
    points: Counters,
    /// The series that had a value at some time before the first point.
    older: BTreeSet<String>,
}

impl KubeletCounters {
    pub(crate) fn fetch(
        prometheus: &Prometheus,
        session: &QuerySession,
        node: &ScrapedNode,
        deaths: &[&Death],
    ) -> Result<Self, QueryError> {
        let times = || deaths.iter().filter_map(|death| death.second());
        let first = times().min().unwrap_or(0);
        let last = times().max().unwrap_or(0);
        let grid = Grid::between(first - 2 * LAG, last + FRESH + STEP, STEP);
        // A storm of rejections has more names than fit a URL, and is then nearly all of the node.
        let names = if deaths.len() <= MOST_NAMED {
            any_of("pod", deaths.iter().map(|death| death.pod.name.as_str()))
        } else {
            r#"pod!="""#.to_owned()
        };
        let narrowing = prometheus.narrowing();
        let kubelet = node.kubelet_matchers(&narrowing);
        let last = |metric: &str, more: &str, range: &str| {
            let of_each: Vec<String> = kubelet
                .iter()
                .map(|node| format!("last_over_time({metric}{{{node}{more}}}[{range}])"))
                .collect();
            of_each.join(" or ")
        };
        let fresh = format!("{FRESH}s");
        let counter = |metric: &str, more: &str, label: &str| {
            let by_label = |range| format!("max by ({label}) ({})", last(metric, more, range));
            let mut points = Counters::new();
            for series in session.range(&by_label(&fresh), grid)? {
                points
                    .entry(series.label(label).to_owned())
                    .or_default()
                    .extend(curve(&series));
            }
            let older = session.instant(&by_label("7d"), grid.start)?;
            let older = older
                .iter()
                .map(|series| series.label(label).to_owned())
                .collect();
            Ok::<_, QueryError>(Counter { points, older })
        };
        let steps_with = |metric: &str| {
            let series = session.range(&format!("count({})", last(metric, "", &fresh)), grid)?;
            Ok::<_, QueryError>(series.iter().flat_map(curve).map(|(at, _)| at).collect())
        };

        let on_node = node.by_name.clone() + &narrowing;
        let pressure = format!(
            r#"kube_node_status_condition{{{on_node},status="true",condition=~".*Pressure"}}"#
        );
        let seconds = grid.seconds();
        let infos = format!("kube_pod_info{{{on_node},{names}}}");
        let of_pods = |metric: &str, more: &str| {
            format!(
                "max by (namespace, pod, uid) \
                 (max_over_time({metric}{{{names}{more}{}{narrowing}}}[{seconds}s])) and on \
                 (namespace, pod, uid) last_over_time({infos}[{seconds}s])",
                node.in_cluster()
            )
        };
        let has_run = format!(
            "({}) == 1 or ({}) or max by (namespace, pod) ({})",
            of_pods("kube_pod_status_phase", r#",phase="Running""#),
            of_pods("kube_pod_container_status_restarts_total", ""),
            last(WORKING_SET, &format!(",{names}"), &format!("{seconds}s"))
        );
        let by_kubelet = r#",reason="TerminationByKubelet""#;
        let stopped_by_kubelet = format!(
            "({}) == 1 or ({}) == 1",
            of_pods("kube_pod_status_reason", by_kubelet),
            of_pods("kube_pod_status_disruption_reason", by_kubelet)
        );
        let with_phase = of_pods("kube_pod_status_phase", r#",phase="Failed""#);

        Ok(Self {
            start: grid.start,
            evictions: counter("kubelet_evictions", "", "eviction_signal")?,
            // Any other reason of a rejection is in the pod's status too.
            rejections: counter(
                "kubelet_admission_rejections_total",
                r#",reason=~"Evicted|""#,
                "reason",
            )?,
            scraped: steps_with("kubelet_node_name")?,
            cadvisor_scraped: steps_with("machine_memory_bytes")?,
            conditions: session.range(&format!("max by (condition) ({pressure}) == 1"), grid)?,
            bound: session.range(&format!("max by (namespace, pod, uid) ({infos})"), grid)?,
            running: session.instant(&has_run, grid.end())?,
            with_phase: session.instant(&with_phase, grid.end())?,
            stopped_by_kubelet: session.instant(&stopped_by_kubelet, grid.end())?,
        })
    }

    /// `second` is the death's.
    pub(crate) fn around(&self, death: &Death, second: i64) -> KubeletCounts {
        // The kubelet counts an eviction before the pod's status shows it.
        let window = second - LAG..=second + LAG / 2;
        let mut counts = KubeletCounts {
            has_rejected: !self.risen(&self.rejections, &window).is_empty(),
            is_whole: self.was_scraped(second - LAG) && self.was_scraped(second + FRESH),
            life: self.life(death, second),
            ..KubeletCounts::default()
        };
        for signal in self.risen(&self.evictions, &window) {
            counts.evictions.push(CountedEviction::labelled(signal));
        }
        for series in &self.conditions {
            if curve(series).iter().any(|(at, _)| window.contains(at)) {
                let is_it = |condition: &&Condition| condition.name() == series.label("condition");
                counts.conditions.extend(Condition::ALL.iter().find(is_it));
            }
        }
        counts
    }

    fn life(&self, death: &Death, second: i64) -> PodLife {
        let is_it = |series: &Series| {
            let uid = series.label("uid");
            pod_of(&series.labels) == death.pod
                && (uid.is_empty() || death.uid.is_empty() || uid == death.uid)
        };
        let bound_since = self
            .bound
            .iter()
            .filter(|series| is_it(series))
            .flat_map(curve)
            .min();
        let was_admitted = bound_since.is_some_and(|(at, _)| at <= second - ADMITTED_AFTER);
        if self.stopped_by_kubelet.iter().any(is_it) {
            PodLife::StoppedByKubelet
        } else if was_admitted || self.running.iter().any(is_it) {
            PodLife::Ran
        } else if self.with_phase.iter().any(is_it) {
            PodLife::FailedAtOnce
        } else {
            PodLife::Unknown
        }
    }

    /// Whether the kubelet's counters had been read shortly before the first step from this second.
    fn was_scraped(&self, second: i64) -> bool {
        let step = second..second + STEP;
        let mut counters = self
            .evictions
            .points
            .values()
            .chain(self.rejections.points.values());
        self.scraped.range(step.clone()).next().is_some()
            || counters.any(|points| points.range(step.clone()).next().is_some())
    }

    /// The series of a counter that are known to have risen in the window.
    fn risen<'c>(&self, counter: &'c Counter, window: &RangeInclusive<i64>) -> Vec<&'c str> {
        let mut risen = Vec::new();
        for (name, points) in &counter.points {
            let mut has_had_value = counter.older.contains(name);
            for (&at, &value) in points {
                let step_before = at - STEP;
                // A counter is not there until it is 1. So one that begins was 0 only if its
                // kubelet was being scraped. After a gap in the scrapes, it may
                // have risen at any time.
                let was_zero = self.scraped.contains(&step_before)
                    || (!has_had_value && self.cadvisor_scraped.contains(&step_before));
                let before = points.get(&step_before).copied().or(was_zero.then_some(0));
                has_had_value = true;
                // A kubelet that has restarted counts from 0 again.
                let has_risen = before.is_some_and(|before| value != before && value > 0);
                if has_risen && at > self.start && window.contains(&at) {
                    risen.push(name.as_str());
                    break;
                }
            }
        }
        risen
    }
}
