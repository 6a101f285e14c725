//! The deaths that a Prometheus knows of: from our agents, and from kube-state-metrics.
//!
//! A server refuses a query that holds too many samples at once. So each search first asks which
//! series matter, which takes one sample for each, and then follows only those through time.

mod first_seen;
mod oom_kills;
mod pod_infos;
mod scraped;

use std::collections::{BTreeMap, BTreeSet};

use evictcast_formats::base::text::non_empty;
use evictcast_formats::base::window::Window;
use evictcast_formats::kube::cause::{DeathCause, Ending};
use evictcast_formats::kube::identity::{Culprit, Owner};
use evictcast_formats::kube::relief::MoveRole;
use evictcast_formats::kube::shortage::Shortage;
use evictcast_formats::storage::death::Death;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::matcher::{any_of, literal_pattern, quoted};
use evictcast_net::prometheus::series::{Grid, Labels};
use evictcast_net::prometheus::{MAX_POINTS, QuerySession};
use evictcast_signals::Signal;
use jiff::Timestamp;
pub(crate) use scraped::ScrapedTimes;

use crate::prometheus::Prometheus;
use crate::prometheus::pods::{curve, pod_of};

/// The most series of one kind that are followed.
pub(crate) const MOST_DEATHS: usize = 2000;
/// The search goes in steps of this many seconds, which is the shortest usual scrape interval.
const FINE_STEP: i64 = 15;
/// A longer time is searched in longer steps, so that a query stays as cheap as a day by the
/// minute.
const MOST_STEPS: i64 = 1440;
/// So many names keep a query well within the length that servers take.
const PODS_PER_QUERY: usize = 100;
/// The labels that tell one pod from any other. Clusters that share a server repeat its name.
const POD: &str = "cluster, namespace, pod, uid";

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

/// A death, and the series that shows it.
pub(crate) struct Sighting {
    pub death: Death,
    pub cluster: Option<String>,
    pub sign: DeathSign,
}

pub(crate) enum DeathSign {
    /// Our agent exported it.
    Agent { culprit: Option<Culprit> },
    /// Our controller exported that it moved the pod.
    Moved(MoveRole),
    /// This metric of kube-state-metrics began to give this reason.
    Reason {
        metric: &'static str,
        ending: Ending,
    },
    /// It was the last exit of a container.
    LastOomKill,
    /// The container's count of restarts rose, and its last exit is an OOM kill.
    RestartAfterOomKill,
    /// A replica ended as Succeeded, although nobody had deleted it. An evicted pod whose
    /// containers exit with 0 ends so.
    QuietEnd,
}

impl Sighting {
    fn new(labels: &Labels, cause: DeathCause, second: Option<i64>, sign: DeathSign) -> Self {
        let time = second.and_then(|second| Timestamp::from_second(second).ok());
        let mut death = Death::new(pod_of(labels), cause, time);
        label(labels, "uid").clone_into(&mut death.uid);
        // The series of a pod as a whole carry the `container` of kube-state-metrics' own target.
        if cause.is_oom() {
            death.container = non_empty(label(labels, "container"));
        }
        Self {
            death,
            cluster: non_empty(label(labels, "cluster")),
            sign,
        }
    }
}

#[derive(Default)]
pub(crate) struct Sightings {
    pub found: Vec<Sighting>,
    /// Whether a search reached [`MOST_DEATHS`], so that some deaths are missing.
    pub is_cut: bool,
}

pub(crate) struct DeathSearch<'a> {
    session: &'a QuerySession<'a>,
    /// The user's matchers, each after a comma.
    narrowing: String,
    /// The matchers for the pods, whatever their node.
    pods: String,
    /// A matcher for the node after a comma, or nothing.
    on_node: String,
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
            let clusters = filter.clusters.iter().map(String::as_str);
            narrowing += &format!(",{}", any_of("cluster", clusters));
        }
        let mut pods = match filter.namespace {
            Some(namespace) => any_of("namespace", [namespace]),
            None => r#"namespace!="""#.to_owned(),
        };
        if let Some(name) = filter.name {
            pods += &format!(",{}", any_of("pod", [name]));
        }
        if let Some(owner) = filter.owner_name {
            let pattern = format!("{}-.*", literal_pattern(owner));
            pods += &format!(",pod=~{}", quoted(&pattern));
        }
        let on_node = filter
            .node
            .map(|node| format!(",{}", any_of("node", [node])));
        Self {
            session,
            pods: pods + &narrowing,
            narrowing,
            on_node: on_node.unwrap_or_default(),
            since: window.since.as_second(),
            until: window.until.as_second(),
        }
    }

    fn seconds(&self) -> i64 {
        self.until - self.since + 1
    }

    /// To follow an expression over so many seconds, so that it keeps only the pods of the node
    /// that was asked about.
    fn only_on_node(&self, seconds: i64) -> String {
        if self.on_node.is_empty() {
            return String::new();
        }
        format!(
            " and on ({POD}) last_over_time(kube_pod_info{{{}{}}}[{seconds}s])",
            self.pods, self.on_node
        )
    }

    /// Matchers that select these pods, and perhaps a few more, in batches of one query each.
    fn batches<'l>(&self, pods: impl IntoIterator<Item = &'l Labels>) -> Vec<String> {
        let pods: BTreeSet<_> = pods.into_iter().map(pod_of).collect();
        let pods: Vec<_> = pods.into_iter().collect();
        let mut batches = Vec::new();
        for batch in pods.chunks(PODS_PER_QUERY) {
            let namespaces: BTreeSet<_> = batch.iter().map(|pod| pod.namespace.as_str()).collect();
            let names: BTreeSet<_> = batch.iter().map(|pod| pod.name.as_str()).collect();
            batches.push(format!(
                "{},{}{}",
                any_of("namespace", namespaces),
                any_of("pod", names),
                self.narrowing
            ));
        }
        batches
    }

    /// The finest times at which one query can follow a series, up to the first one after the end.
    fn grid(&self) -> Grid {
        let most_steps = i64::try_from(MAX_POINTS).unwrap_or(MOST_STEPS) - 2;
        let step = (self.seconds() / most_steps / FINE_STEP + 1) * FINE_STEP;
        Grid::between(self.since, self.until + step - 1, step)
    }

    /// For each group of series, its first value, and each later one that differs from the last.
    fn changes(&self, by: &str, selector: &str) -> Result<Vec<Change>, QueryError> {
        let grid = self.grid();
        let step = grid.step;
        let now = format!("max by ({by}) ({selector})");
        let before = format!("max by ({by}) ({selector} offset {step}s)");
        let mut series = self
            .session
            .range(&format!("{now} unless ({now} == {before})"), grid)?;
        series.extend(self.session.range(&now, Grid { points: 1, ..grid })?);

        let mut changes = BTreeSet::new();
        for series in &series {
            for (at, value) in curve(series) {
                changes.insert(Change {
                    at,
                    labels: series.labels.clone(),
                    value,
                });
            }
        }
        Ok(changes.into_iter().collect())
    }

    /// A container that dies again keeps its series, which then takes the later time.
    pub(crate) fn of_agents(&self) -> Result<Sightings, QueryError> {
        const METRIC: &str = "evictcast_pod_death_timestamp_seconds";
        const BY: &str = "cluster, node, namespace, pod, container, cause, resource, signal, \
                          culprit, owner_kind, owner_name";

        let deaths = format!(
            "{METRIC}{{{}{}}}[{}s]",
            self.pods,
            self.on_node,
            self.seconds()
        );
        let query = format!("topk({MOST_DEATHS}, max by ({BY}) (max_over_time({deaths})))");
        let newest = self.session.instant(&query, self.until)?;
        let mut times: BTreeMap<Labels, BTreeSet<i64>> = BTreeMap::new();
        for series in &newest {
            times
                .entry(series.labels.clone())
                .or_default()
                .extend(series.whole_value());
        }

        let may_repeat = newest.iter().filter(|series| {
            DeathCause::named(series.label("cause")).is_some_and(DeathCause::is_oom)
        });
        for batch in self.batches(may_repeat.map(|series| &series.labels)) {
            for change in self.changes(BY, &format!("{METRIC}{{{batch}}}"))? {
                if let Some(times) = times.get_mut(&change.labels) {
                    times.insert(change.value);
                }
            }
        }

        let mut sightings = Sightings {
            found: Vec::new(),
            is_cut: newest.len() >= MOST_DEATHS,
        };
        for (labels, seconds) in &times {
            for &second in seconds {
                sightings.found.push(agents_sighting(labels, second));
            }
        }
        Ok(sightings)
    }

    /// The controller's Events are gone in an hour, and a pod that it moved leaves no object.
    pub(crate) fn of_controller(&self) -> Result<Vec<Sighting>, QueryError> {
        const METRIC: &str = "evictcast_relief_move_timestamp_seconds";
        const BY: &str = "cluster, node, namespace, pod, uid, owner_kind, owner_name, role";

        let moves = format!(
            r#"{METRIC}{{result="done",{}{}}}[{}s]"#,
            self.pods,
            self.on_node,
            self.seconds()
        );
        let query = format!("topk({MOST_DEATHS}, max by ({BY}) (max_over_time({moves})))");
        let mut found = Vec::new();
        for series in self.session.instant(&query, self.until)? {
            let mut roles = MoveRole::ALL.into_iter();
            if let Some(role) = roles.find(|role| role.name() == series.label("role")) {
                let sign = DeathSign::Moved(role);
                let time = series.whole_value();
                let mut sighting = Sighting::new(&series.labels, DeathCause::Drained, time, sign);
                let owner = Owner::new(series.label("owner_kind"), series.label("owner_name"));
                sighting.death.owner = Some(owner);
                sighting.death.node = non_empty(series.label("node"));
                found.push(sighting);
            }
        }
        Ok(found)
    }

    pub(crate) fn of_kube_state_metrics(
        &self,
        scraped: &ScrapedTimes,
    ) -> Result<Sightings, QueryError> {
        let mut sightings = Sightings::default();
        for metric in [
            "kube_pod_status_reason",
            "kube_pod_status_disruption_reason",
        ] {
            self.add_reasons(metric, "", scraped, &mut sightings)?;
        }
        self.add_oom_kills(scraped, &mut sightings)?;
        self.add_quiet_ends(scraped, &mut sightings)?;
        Ok(sightings)
    }

    /// `more` is further matchers after a comma, or nothing.
    fn add_reasons(
        &self,
        metric: &'static str,
        more: &str,
        scraped: &ScrapedTimes,
        sightings: &mut Sightings,
    ) -> Result<(), QueryError> {
        let seen = self.first_seen(metric, more, |seconds| self.only_on_node(seconds))?;
        sightings.is_cut |= seen.is_cut;
        for (labels, second) in seen.seconds {
            let ending = Ending::from_words(label(&labels, "reason"), "", None);
            if ending.cause != DeathCause::Other || ending.is_bare_eviction() {
                let time = scraped.dated(&labels, second);
                let cause = ending.cause;
                let sign = DeathSign::Reason { metric, ending };
                sightings
                    .found
                    .push(Sighting::new(&labels, cause, time, sign));
            }
        }
        Ok(())
    }

    fn add_quiet_ends(
        &self,
        scraped: &ScrapedTimes,
        sightings: &mut Sightings,
    ) -> Result<(), QueryError> {
        let Self { pods, on_node, .. } = self;
        let replicas = format!(
            "kube_pod_info{{{pods}{on_node},created_by_kind=~\"ReplicaSet|StatefulSet|DaemonSet\"\
             }}"
        );
        let deleted = format!("kube_pod_deletion_timestamp{{{pods}}}");
        let filter = |seconds| {
            format!(
                " and on ({POD}) last_over_time({replicas}[{seconds}s]) unless on ({POD}) \
                 last_over_time({deleted}[{seconds}s])"
            )
        };
        let seen = self.first_seen("kube_pod_status_phase", r#",phase="Succeeded""#, filter)?;
        sightings.is_cut |= seen.is_cut;
        for (labels, second) in seen.seconds {
            let time = scraped.dated(&labels, second);
            sightings.found.push(Sighting::new(
                &labels,
                DeathCause::Other,
                time,
                DeathSign::QuietEnd,
            ));
        }
        Ok(())
    }
}

/// A series took this value at this Unix second. Changes sort by their times.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Change {
    at: i64,
    labels: Labels,
    value: i64,
}

/// A label that the series lacks is empty, as it is in PromQL.
fn label<'l>(labels: &'l Labels, name: &str) -> &'l str {
    labels.get(name).map_or("", String::as_str)
}

fn agents_sighting(labels: &Labels, second: i64) -> Sighting {
    let value = |name| label(labels, name);
    let cause = DeathCause::named(value("cause")).unwrap_or_default();
    let sign = DeathSign::Agent {
        culprit: Culprit::parse(value("culprit")),
    };
    let mut sighting = Sighting::new(labels, cause, Some(second), sign);
    let death = &mut sighting.death;
    death.node = non_empty(value("node"));
    death.resource = non_empty(value("resource")).map(Shortage::from);
    death.signal = Signal::named(value("signal"));
    let owner = Owner::new(value("owner_kind"), value("owner_name"));
    if !owner.kind.is_empty() && !owner.name.is_empty() && owner.kind != "Pod" {
        death.owner = Some(owner);
    }
    sighting
}
