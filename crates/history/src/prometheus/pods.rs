//! What a server has of one node's pods: their use, their owners and what they asked for.

use std::collections::{BTreeMap, BTreeSet};

use evictcast_formats::kube::identity::{Owner, PodId};
use evictcast_formats::kube::pod::is_generated;
use evictcast_formats::kube::pod_spec::system_priority;
use evictcast_formats::storage::death::{Curve, PodBeforeDeath};
use evictcast_formats::terms::unit;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::matcher::any_of;
use evictcast_net::prometheus::series::{Labels, Series, whole};
use evictcast_node::deaths::{SKEW, latest};
use evictcast_signals::{Resource, Signal};

use super::columns::NodeQueries;
use super::stand_ins::{WORKING_SET, by_pod};
use super::targets::Exporter;
use crate::prometheus::{Prometheus, ScrapedNode};

pub(crate) fn pod_of(labels: &Labels) -> PodId {
    let label = |name| labels.get(name).map_or("", String::as_str);
    PodId::new(label("namespace"), label("pod"))
}

pub(crate) fn curve(series: &Series) -> Curve {
    series
        .values
        .iter()
        .filter(|point| point.value.is_finite())
        .map(|point| (whole(point.time), whole(point.value)))
        .collect()
}

/// From the labels of `kube_pod_info`. A Deployment names its ReplicaSets for itself and a hash.
pub(crate) fn owner_of(info: &Labels) -> Option<Owner> {
    let label = |name| {
        info.get(name)
            .filter(|value| !value.is_empty() && *value != "<none>")
    };
    let kind = label("created_by_kind")?;
    let name = label("created_by_name")?;
    if kind == "ReplicaSet"
        && let Some((deployment, hash)) = name.rsplit_once('-')
        && is_generated(hash)
    {
        return Some(Owner::new("Deployment", deployment));
    }
    Some(Owner::new(kind, name))
}

impl NodeQueries<'_> {
    pub(super) fn by_pod(series: Vec<Series>) -> BTreeMap<PodId, Curve> {
        let mut curves: BTreeMap<PodId, Curve> = BTreeMap::new();
        for series in series {
            curves
                .entry(pod_of(&series.labels))
                .or_default()
                .extend(curve(&series));
        }
        for curve in curves.values_mut() {
            curve.sort_unstable();
        }
        curves
    }

    /// cAdvisor gives its own timestamps, so a dead pod's last figure would otherwise stand for
    /// five minutes.
    pub(crate) fn working_sets(&self) -> Result<BTreeMap<PodId, Curve>, QueryError> {
        Ok(Self::by_pod(self.range(Exporter::Cadvisor, |node| {
            by_pod(&format!(
                r#"last_over_time({WORKING_SET}{{{node},pod!=""}}[75s])"#
            ))
        })?))
    }

    /// One of our agent's metrics that name a pod under a signal. `UNIT` in the name is filled in.
    pub(crate) fn of_agent(&self, name: &str, signal: Signal) -> Result<Vec<Series>, QueryError> {
        self.series(
            Exporter::Evictcast,
            &format!("evictcast_pod_{}", name.replace("UNIT", unit(signal))),
            &any_of("signal", [signal.name()]),
        )
    }

    /// What kube-state-metrics says of each pod. It has only the name of a priority class, and not
    /// its value.
    pub(crate) fn specs(
        &self,
        resource: Resource,
    ) -> Result<BTreeMap<PodId, PodBeforeDeath>, QueryError> {
        let node = &self.node.by_name;
        let seconds = self.grid.seconds();
        let mut pods = BTreeMap::new();
        let infos = format!("last_over_time(kube_pod_info{{{node}}}[{seconds}s])");
        for Series { labels: info, .. } in self.session.instant(&infos, self.grid.end())? {
            let id = pod_of(&info);
            let owner = owner_of(&info);
            let priority = info
                .get("priority_class")
                .filter(|class| !class.is_empty())
                .map_or(Some(0), |class| system_priority(class));
            let is_exempt =
                priority > Some(0) || owner.as_ref().is_some_and(|owner| owner.kind == "Node");
            pods.insert(
                id.clone(),
                PodBeforeDeath {
                    id,
                    owner,
                    priority,
                    is_exempt,
                    ..PodBeforeDeath::default()
                },
            );
        }
        let label = match resource {
            Resource::Memory => "memory",
            Resource::Storage => "ephemeral_storage",
            _ => return Ok(pods),
        };
        let totals = |what: &str| {
            let query = format!(
                "sum by (namespace, pod) ({})",
                self.of_containers(what, label)
            );
            let totals = self.session.instant(&query, self.grid.end())?;
            Ok::<BTreeMap<_, _>, QueryError>(
                totals
                    .iter()
                    .filter_map(|series| Some((pod_of(&series.labels), series.whole_value()?)))
                    .collect(),
            )
        };
        let requests = totals("requests")?;
        let limits = totals("limits")?;
        // With no such series at all, they may have been dropped.
        if !requests.is_empty() || !limits.is_empty() {
            for (name, pod) in &mut pods {
                pod.request = Some(requests.get(name).copied().unwrap_or(0));
                pod.limit = Some(limits.get(name).copied().unwrap_or(0));
            }
        }
        Ok(pods)
    }

    /// The `requests` or the `limits` of each container that runs for as long as its pod. A sidecar
    /// is an init container that is always restarted.
    fn of_containers(&self, what: &str, resource: &str) -> String {
        let node = &self.node.by_name;
        let seconds = self.grid.seconds();
        let by = "namespace, pod, container";
        let of = |kind| {
            format!(
                "max by ({by}) \
                 (max_over_time(kube_pod_{kind}_resource_{what}{{{node},resource=\"{resource}\"\
                 }}[{seconds}s]))"
            )
        };
        let sidecars = format!(
            "last_over_time(kube_pod_init_container_info{{restart_policy=\"Always\"\
             {}}}[{seconds}s])",
            self.node.in_cluster()
        );
        format!(
            "{} or ({} and on ({by}) {sidecars})",
            of("container"),
            of("init_container")
        )
    }

    /// By pod and container, the memory limit of each that has such a series.
    pub(crate) fn memory_limits<'p>(
        &self,
        pods: impl IntoIterator<Item = &'p PodId>,
    ) -> Result<BTreeMap<(PodId, String), Curve>, QueryError> {
        let names: BTreeSet<&str> = pods.into_iter().map(|pod| pod.name.as_str()).collect();
        let mut limits: BTreeMap<_, Curve> = BTreeMap::new();
        if names.is_empty() {
            return Ok(limits);
        }
        let matchers = format!(
            r#"{},{},resource="memory""#,
            self.node.by_name,
            any_of("pod", names)
        );
        let query = format!(
            "max by (namespace, pod, container) (kube_pod_container_resource_limits{{{matchers}}} \
             or kube_pod_init_container_resource_limits{{{matchers}}})"
        );
        for series in self.session.range(&query, self.grid)? {
            let key = (pod_of(&series.labels), series.label("container").to_owned());
            limits.entry(key).or_default().extend(curve(&series));
        }
        Ok(limits)
    }

    /// A query for how many of the node's running pods lack a working set. `in_cadvisor` selects
    /// the node's series there.
    pub(super) fn unmeasured_pods(&self, in_cadvisor: &str) -> String {
        let on = "on (namespace, pod)";
        let infos = format!("kube_pod_info{{{}}}", self.node.by_name);
        let measured = format!(r#"{WORKING_SET}{{{in_cadvisor},pod!=""}}"#);
        let stopped = format!(
            r#"kube_pod_status_phase{{phase=~"Pending|Failed|Succeeded"{}}} == 1"#,
            self.node.in_cluster()
        );
        format!("count({infos} unless {on} {measured} unless {on} ({stopped}))")
    }

    /// When kube-state-metrics had each pod as running on the node.
    pub(crate) fn running_pods(&self) -> Result<RunningPods, QueryError> {
        let infos = format!("kube_pod_info{{{}}}", self.node.by_name);
        let by_pod = |query: &str| {
            let query = format!("max by (namespace, pod) ({query})");
            Ok::<_, QueryError>(Self::by_pod(self.session.range(&query, self.grid)?))
        };
        let bound = by_pod(&infos)?;
        if bound.is_empty() {
            return Ok(RunningPods::default());
        }
        let pods =
            any_of("pod", bound.keys().map(|pod| pod.name.as_str())) + &self.node.in_cluster();
        let stopped = by_pod(&format!(
            "(kube_pod_status_phase{{{pods},phase=~\"Pending|Failed|Succeeded\"}} == 1 or \
             kube_pod_status_reason{{{pods},reason=~\"Evicted|TerminationByKubelet\"}} == 1) and \
             on (namespace, pod, uid) {infos}"
        ))?;
        Ok(RunningPods { bound, stopped })
    }
}

/// For each pod, the steps at which it was on its node, and those at which it was not running.
#[derive(Default)]
pub(crate) struct RunningPods {
    bound: BTreeMap<PodId, Curve>,
    stopped: BTreeMap<PodId, Curve>,
}

impl RunningPods {
    /// `None` if kube-state-metrics had no pod of the node at this Unix second.
    pub(crate) fn at(&self, second: i64) -> Option<BTreeSet<&PodId>> {
        let holds = |curve: &Curve| latest(curve, second - SKEW / 2, second).is_some();
        let mut running = BTreeSet::new();
        let mut is_known = false;
        for (pod, bound) in &self.bound {
            if holds(bound) {
                is_known = true;
                if !self.stopped.get(pod).is_some_and(holds) {
                    running.insert(pod);
                }
            }
        }
        is_known.then_some(running)
    }

    pub(crate) fn knows(&self, pod: &PodId) -> bool {
        self.bound.contains_key(pod)
    }
}

/// For each of the nodes, the memory request of each pod that runs there at this time.
pub(crate) fn memory_requests(
    prometheus: &Prometheus,
    nodes: &[&ScrapedNode],
    time: i64,
) -> Result<Vec<Vec<i64>>, QueryError> {
    let narrowing = prometheus.narrowing();
    let names = any_of("node", nodes.iter().map(|node| node.own_name.as_str()));
    let requests =
        format!(r#"kube_pod_container_resource_requests{{{names},resource="memory"{narrowing}}}"#);
    let finished = format!(r#"kube_pod_status_phase{{phase=~"Failed|Succeeded"{narrowing}}} == 1"#);
    let pod = "cluster, namespace, pod";
    let query = format!(
        "sum by (node, {pod}) (max by (node, {pod}, container) ({requests})) unless on ({pod}) \
         ({finished})"
    );
    let pods = prometheus.session().instant(&query, time)?;
    let requests_on = |node: &&ScrapedNode| {
        let is_here = |pod: &&Series| {
            pod.label("node") == node.own_name
                && node
                    .clusters
                    .iter()
                    .any(|cluster| cluster == pod.label("cluster"))
        };
        pods.iter()
            .filter(is_here)
            .filter_map(Series::whole_value)
            .collect()
    };
    Ok(nodes.iter().map(requests_on).collect())
}
