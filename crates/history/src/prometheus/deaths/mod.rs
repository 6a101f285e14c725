//! The deaths that a Prometheus knows of: from our agents, and from kube-state-metrics.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use evictcast_formats::base::text::non_empty;
use evictcast_formats::base::window::Window;
use evictcast_formats::kube::cause::{DeathCause, Ending};
use evictcast_formats::kube::identity::{Culprit, Owner, PodId};
use evictcast_formats::kube::shortage::Shortage;
use evictcast_formats::storage::death::Death;
use evictcast_net::prometheus::QuerySession;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::matcher::{any_of, literal_pattern, quoted};
use evictcast_net::prometheus::series::{Grid, Labels, Series};
use evictcast_node::deaths::counts::{CountedEviction, KubeletCounts};
use evictcast_signals::{Condition, Signal};
use jiff::Timestamp;

use crate::prometheus::pods::{curve, owner_of, pod_of};
use crate::prometheus::{Prometheus, ScrapedNode};

/// The most deaths that one query gives. They are the newest.
pub(crate) const MOST_DEATHS: usize = 2000;
/// The search goes in steps of this many seconds, which is the shortest usual scrape interval.
const FINE_STEP: i64 = 15;
/// A longer time is searched in longer steps, so that a query stays as cheap as a day by the
/// minute.
const MOST_STEPS: i64 = 1440;
/// How many coarse steps are searched again finely, and how many lists of pods are asked for.
/// Each is a query, and the newest come first.
const MOST_LOOKUPS: usize = 100;
/// So many names keep a query well within the length that servers take.
const PODS_PER_LOOKUP: usize = 100;
/// kube-state-metrics and the kubelet are scraped at different moments, and a pod takes time to
/// stop.
const LAG: i64 = 120;

/// The pods whose deaths are wanted. Each part that is set must hold.
#[derive(Default)]
pub struct PodFilter<'a> {
    pub namespace: Option<&'a str>,
    pub name: Option<&'a str>,
    /// The pods of a workload have its name, a dash and more.
    pub owner_name: Option<&'a str>,
    pub node: Option<&'a str>,
    /// Values of the label `cluster`. With none, any will do.
    pub clusters: &'a [String],
}

/// One series that shows a death.
pub(crate) struct Sighting {
    pub death: Death,
    pub sign: DeathSign,
}

pub(crate) enum DeathSign {
    /// Our agent exported it.
    Agent { culprit: Option<Culprit> },
    /// This metric of kube-state-metrics began to give this reason.
    Reason {
        metric: &'static str,
        ending: Ending,
    },
    /// It is the last exit of a container, and so has its exact time.
    LastOomKill,
    /// A replica ended as Succeeded, although nobody had deleted it. An evicted pod whose
    /// containers exit with 0 ends so.
    QuietEnd,
}

#[derive(Default)]
pub(crate) struct Sightings {
    pub found: Vec<Sighting>,
    /// Whether a query reached [`MOST_DEATHS`], so that older deaths may be missing.
    pub is_cut: bool,
}

/// What `kube_pod_info` says of some pods. A StatefulSet's pod has one entry for each of its lives.
#[derive(Default)]
pub(crate) struct PodInfos(BTreeMap<PodId, Vec<Labels>>);

impl PodInfos {
    /// Gives a death its node and its owner, if it lacks them.
    pub(crate) fn describe(&self, death: &mut Death) {
        let Some(lives) = self.0.get(&death.pod) else {
            return;
        };
        let life = match &lives[..] {
            [only] => Some(only),
            several => several
                .iter()
                .find(|info| info.get("uid") == Some(&death.uid)),
        };
        if death.node.is_none() {
            death.node = life.and_then(|info| info.get("node").cloned());
        }
        if death.owner.is_none() {
            death.owner = lives.first().and_then(owner_of);
        }
    }
}

pub(crate) struct DeathSearch<'a> {
    session: &'a QuerySession<'a>,
    /// The user's matchers, each after a comma.
    narrowing: String,
    /// The matchers for the pods, whatever their node.
    pods: String,
    node: Option<String>,
    /// Unix seconds.
    since: i64,
    until: i64,
}

impl<'a> DeathSearch<'a> {
    pub(crate) fn new(
        prometheus: &Prometheus,
        session: &'a QuerySession,
        filter: &PodFilter,
        window: Window,
    ) -> Self {
        let mut narrowing = prometheus.narrowing();
        if !filter.clusters.is_empty() {
            narrowing += &format!(
                ",{}",
                any_of("cluster", filter.clusters.iter().map(String::as_str))
            );
        }
        let mut pods = match filter.namespace {
            Some(namespace) => any_of("namespace", [namespace]),
            None => r#"namespace!="""#.to_owned(),
        };
        if let Some(name) = filter.name {
            pods += &format!(",{}", any_of("pod", [name]));
        }
        if let Some(owner) = filter.owner_name {
            pods += &format!(
                ",pod=~{}",
                quoted(&format!("{}-.*", literal_pattern(owner)))
            );
        }
        Self {
            session,
            pods: pods + &narrowing,
            narrowing,
            node: filter.node.map(|node| any_of("node", [node])),
            since: window.since.as_second(),
            until: window.until.as_second(),
        }
    }

    fn seconds(&self) -> i64 {
        self.until - self.since + 1
    }

    /// To follow an expression, so that it keeps only the pods of the node that was asked about.
    fn only_on_node(&self) -> String {
        let Some(node) = &self.node else {
            return String::new();
        };
        format!(
            " and on (namespace, pod) last_over_time(kube_pod_info{{{node}{}}}[1h])",
            self.narrowing
        )
    }

    pub(crate) fn of_agents(&self) -> Result<Sightings, QueryError> {
        let on_node = self
            .node
            .as_ref()
            .map(|node| format!(",{node}"))
            .unwrap_or_default();
        let deaths = format!(
            "evictcast_pod_death_timestamp_seconds{{{}{on_node}}}",
            self.pods
        );
        let query = format!(
            "topk({MOST_DEATHS}, max_over_time({deaths}[{}s]))",
            self.seconds()
        );
        let series = self.session.instant(&query, self.until)?;
        Ok(Sightings {
            is_cut: series.len() >= MOST_DEATHS,
            found: series.iter().filter_map(agents_sighting).collect(),
        })
    }

    pub(crate) fn of_kube_state_metrics(&self) -> Result<Sightings, QueryError> {
        let mut sightings = Sightings::default();
        for (metric, more) in [
            ("kube_pod_status_reason", ""),
            ("kube_pod_status_disruption_reason", ""),
            (
                "kube_pod_container_status_terminated_reason",
                r#",reason="OOMKilled""#,
            ),
            (
                "kube_pod_container_status_last_terminated_reason",
                r#",reason="OOMKilled""#,
            ),
        ] {
            let seen = self.first_seen(
                &format!("{metric}{{{}{more}}}", self.pods),
                &self.only_on_node(),
            )?;
            sightings.is_cut |= seen.len() >= MOST_DEATHS;
            for (labels, second) in seen {
                let ending =
                    Ending::from_words(labels.get("reason").map_or("", String::as_str), "", None);
                if ending.cause != DeathCause::Other || ending.is_bare_eviction() {
                    let death = death_of(&labels, ending.cause, second);
                    sightings.found.push(Sighting {
                        death,
                        sign: DeathSign::Reason { metric, ending },
                    });
                }
            }
        }

        // Only the last kill of a container has its time. The first sight of the reason may be of
        // the same one.
        let last_kills = self.last_oom_kills()?;
        let dated: BTreeSet<_> = last_kills
            .iter()
            .map(|kill| (&kill.death.pod, &kill.death.container))
            .collect();
        sightings.found.retain(|Sighting { death, .. }| {
            !death.cause.is_oom() || !dated.contains(&(&death.pod, &death.container))
        });
        sightings.found.extend(last_kills);
        sightings.found.extend(self.quiet_ends()?);
        Ok(sightings)
    }

    /// Whether the server has any series that could have shown a death.
    pub(crate) fn has_series(&self) -> Result<bool, QueryError> {
        for metric in ["kube_node_info", "evictcast_deaths_total"] {
            let query = format!(
                r#"count(last_over_time({metric}{{node!=""{}}}[{}s]))"#,
                self.narrowing,
                self.seconds()
            );
            if !self.session.instant(&query, self.until)?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The labels of each series that turned 1 in the time asked about, with the second at which it
    /// did.
    fn first_seen(&self, series: &str, filter: &str) -> Result<BTreeMap<Labels, i64>, QueryError> {
        let step = ((self.until - self.since) / MOST_STEPS).max(FINE_STEP);
        let mut seen = self.first_seen_between(series, filter, self.since..self.until, step)?;
        if step == FINE_STEP {
            return Ok(seen);
        }
        let coarse_times: BTreeSet<i64> = seen.values().copied().collect();
        for coarse in coarse_times.into_iter().rev().take(MOST_LOOKUPS) {
            for (labels, fine) in self.first_seen_between(
                series,
                filter,
                coarse - step - FINE_STEP..coarse,
                FINE_STEP,
            )? {
                if let Some(second) = seen.get_mut(&labels)
                    && *second == coarse
                {
                    *second = fine;
                }
            }
        }
        Ok(seen)
    }

    /// One query: the time of the first step at which each series is 1, without those that were 1
    /// already when the time began.
    fn first_seen_between(
        &self,
        series: &str,
        filter: &str,
        time: std::ops::Range<i64>,
        step: i64,
    ) -> Result<BTreeMap<Labels, i64>, QueryError> {
        let by_pod = "max by (namespace, pod, uid, container, reason)";
        let span = time.end - time.start;
        let is_set = format!("{by_pod} (max_over_time({series}[{step}s])) == 1{filter}");
        let was_set = format!("{by_pod} (max_over_time({series}[5m] offset {span}s)) == 1");
        let first_time = format!(
            "min_over_time(timestamp({is_set})[{}s:{step}s])",
            span + step
        );
        let query = format!("topk({MOST_DEATHS}, {first_time} unless ({was_set}))");
        // A subquery's steps fall on multiples of the step, so ask at the first one after the end.
        let answer = self
            .session
            .instant(&query, time.end + step - time.end.rem_euclid(step))?;
        Ok(answer
            .iter()
            .filter_map(|series| Some((series.labels.clone(), series.whole_value()?)))
            .collect())
    }

    fn quiet_ends(&self) -> Result<Vec<Sighting>, QueryError> {
        let pods = &self.pods;
        let replicas = format!(
            r#"kube_pod_info{{{pods},created_by_kind=~"ReplicaSet|StatefulSet|DaemonSet"}}"#
        );
        let mut filter = self.only_on_node();
        filter += &format!(" and on (namespace, pod) last_over_time({replicas}[1h])");
        filter += &format!(
            " unless on (namespace, pod, uid) \
             last_over_time(kube_pod_deletion_timestamp{{{pods}}}[1h])"
        );
        let seen = self.first_seen(
            &format!(r#"kube_pod_status_phase{{{pods},phase="Succeeded"}}"#),
            &filter,
        )?;
        let sighting = |(labels, second)| Sighting {
            death: death_of(&labels, DeathCause::Other, second),
            sign: DeathSign::QuietEnd,
        };
        Ok(seen.into_iter().map(sighting).collect())
    }

    fn last_oom_kills(&self) -> Result<Vec<Sighting>, QueryError> {
        let pods = &self.pods;
        let metric = "kube_pod_container_status_last_terminated";
        let killed = format!(
            "{metric}_timestamp{{{pods}}} and on (namespace, pod, container) \
             {metric}_reason{{{pods},reason=\"OOMKilled\"}} == 1{}",
            self.only_on_node()
        );
        let seconds = self.seconds();
        let step = (seconds / MOST_STEPS).max(FINE_STEP);
        let query = format!(
            "topk({MOST_DEATHS}, max by (namespace, pod, uid, container) \
             (max_over_time(({killed})[{seconds}s:{step}s])))"
        );
        let sighting = |series: &Series| {
            let death = death_of(&series.labels, DeathCause::Oom, series.whole_value()?);
            Some(Sighting {
                death,
                sign: DeathSign::LastOomKill,
            })
        };
        Ok(self
            .session
            .instant(&query, self.until)?
            .iter()
            .filter_map(sighting)
            .collect())
    }

    /// What kube-state-metrics had of these pods around the times of their deaths.
    pub(crate) fn pod_infos<'d>(
        &self,
        deaths: impl Iterator<Item = &'d Death>,
    ) -> Result<PodInfos, QueryError> {
        let mut dated: Vec<(i64, &PodId)> = deaths
            .filter_map(|death| Some((death.second()?, &death.pod)))
            .collect();
        dated.sort_by_key(|(second, _)| Reverse(*second));

        let mut infos = PodInfos::default();
        for batch in dated.chunks(PODS_PER_LOOKUP).take(MOST_LOOKUPS) {
            let namespaces: BTreeSet<&str> = batch
                .iter()
                .map(|(_, pod)| pod.namespace.as_str())
                .collect();
            let names: BTreeSet<&str> = batch.iter().map(|(_, pod)| pod.name.as_str()).collect();
            let selector = format!(
                r#"kube_pod_info{{{},{},node!=""{}}}"#,
                any_of("namespace", namespaces),
                any_of("pod", names),
                self.narrowing
            );
            let (newest, _) = batch[0];
            let (oldest, _) = batch[batch.len() - 1];
            for labels in self.session.series(
                &selector,
                Grid::between(oldest - LAG, newest + LAG, FINE_STEP),
            )? {
                let lives = infos.0.entry(pod_of(&labels)).or_default();
                let is_same_life = |other: &Labels| {
                    other.get("uid") == labels.get("uid") && other.get("node") == labels.get("node")
                };
                if !lives.iter().any(is_same_life) {
                    lives.push(labels);
                }
            }
        }
        Ok(infos)
    }
}

fn death_of(labels: &Labels, cause: DeathCause, second: i64) -> Death {
    let mut death = Death::new(pod_of(labels), cause, Timestamp::from_second(second).ok());
    death.uid = labels.get("uid").cloned().unwrap_or_default();
    // The series of a pod as a whole carry the `container` of kube-state-metrics' own target.
    if cause.is_oom() {
        death.container = labels.get("container").and_then(|name| non_empty(name));
    }
    death
}

fn agents_sighting(series: &Series) -> Option<Sighting> {
    let cause = DeathCause::named(series.label("cause")).unwrap_or_default();
    let mut death = death_of(&series.labels, cause, series.whole_value()?);
    death.node = non_empty(series.label("node"));
    death.resource = non_empty(series.label("resource")).map(Shortage::from);
    death.signal = Signal::named(series.label("signal"));
    let owner = Owner::new(series.label("owner_kind"), series.label("owner_name"));
    if !owner.kind.is_empty() && !owner.name.is_empty() && owner.kind != "Pod" {
        death.owner = Some(owner);
    }
    Some(Sighting {
        death,
        sign: DeathSign::Agent {
            culprit: Culprit::parse(series.label("culprit")),
        },
    })
}

/// One kubelet's counters and its node's conditions, over the time of some deaths.
pub(crate) struct KubeletCounters {
    start: i64,
    evictions: Vec<Series>,
    rejections: Vec<Series>,
    conditions: Vec<Series>,
}

impl KubeletCounters {
    /// `deaths` runs from the first death's Unix second to the last's.
    pub(crate) fn fetch(
        prometheus: &Prometheus,
        session: &QuerySession,
        node: &ScrapedNode,
        deaths: RangeInclusive<i64>,
    ) -> Result<Self, QueryError> {
        let grid = Grid::between(deaths.start() - 2 * LAG, deaths.end() + LAG, FINE_STEP);
        let node = node.by_name.clone() + &prometheus.narrowing();
        let pressure = format!(
            r#"kube_node_status_condition{{{node},status="true",condition=~".*Pressure"}}"#
        );
        Ok(Self {
            start: grid.start,
            evictions: session.range(
                &format!("max by (eviction_signal) (kubelet_evictions{{{node}}})"),
                grid,
            )?,
            rejections: session.range(
                &format!("sum(kubelet_admission_rejections_total{{{node}}})"),
                grid,
            )?,
            conditions: session.range(&format!("max by (condition) ({pressure}) == 1"), grid)?,
        })
    }

    pub(crate) fn around(&self, second: i64) -> KubeletCounts {
        // The kubelet counts an eviction before the pod's status shows it.
        let window = second - LAG..=second + LAG / 2;
        let mut counts = KubeletCounts::default();
        for series in self
            .evictions
            .iter()
            .filter(|series| self.rose(series, &window))
        {
            counts
                .evictions
                .push(CountedEviction::labelled(series.label("eviction_signal")));
        }
        counts.has_rejected = self
            .rejections
            .iter()
            .any(|series| self.rose(series, &window));
        for series in &self.conditions {
            if curve(series).iter().any(|(at, _)| window.contains(at)) {
                counts.conditions.extend(
                    Condition::ALL
                        .iter()
                        .find(|condition| condition.name() == series.label("condition")),
                );
            }
        }
        counts
    }

    fn rose(&self, counter: &Series, window: &RangeInclusive<i64>) -> bool {
        let points = curve(counter);
        let Some(&(first_at, first_value)) = points.first() else {
            return false;
        };
        // The kubelet's counters are not there until they are 1.
        let mut before = if first_at > self.start {
            0
        } else {
            first_value
        };
        for (at, value) in points {
            if value > before && window.contains(&at) {
                return true;
            }
            before = value;
        }
        false
    }
}
