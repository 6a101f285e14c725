//! What a server has of nodes and their pods at the present moment.

use std::collections::{BTreeMap, BTreeSet};

use evictcast_formats::base::provenance::Sourced;
use evictcast_formats::base::text::non_empty;
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::pod_spec::system_priority;
use evictcast_formats::kube::scheduling::SchedulingNode;
use evictcast_formats::kube::taint::Taint;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::matcher::any_of;
use evictcast_net::prometheus::series::{Grid, Series, whole};
use evictcast_node::model::scraped::{ScrapedKubelet, ScrapedPod};
use evictcast_signals::{Container, Quantity};
use jiff::Timestamp;

use super::columns::{FRESH, NodeQueries};
use super::parallel::{USUAL_THREADS, for_each_node};
use super::pods::{owner_of, pod_of};
use super::stand_ins::{ANONYMOUS, WORKING_SET};
use super::targets::Exporter;
use super::{NodePast, Prometheus, ScrapedNode};

/// More names than this do not fit a URL, so every node is asked about instead.
const MOST_NAMED: usize = 100;
/// A node counts if it had any series in so many seconds.
const RECENT: i64 = 600;

/// Whether the figures of pods take in what the kernel cannot reclaim.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PodDetail {
    ForOrder,
    WithLimits,
}

impl Prometheus {
    /// By node. It is empty if the server has no requests, since no order can then be told.
    pub(crate) fn pods_on(
        &self,
        nodes: &BTreeSet<&str>,
        detail: PodDetail,
    ) -> Result<BTreeMap<String, Vec<ScrapedPod>>, QueryError> {
        let narrowing = self.narrowing();
        let mut on_nodes = r#"node!="""#.to_owned();
        if nodes.len() <= MOST_NAMED {
            on_nodes = any_of("node", nodes.iter().copied());
        }
        let infos = format!("kube_pod_info{{{on_nodes}{narrowing}}}");
        let session = self.session();
        let now = Timestamp::now().as_second();
        let ask = |query: &str| session.instant(query, now);

        let mut pods: BTreeMap<PodId, ScrapedPod> = BTreeMap::new();
        let running = format!(
            "max by (namespace, pod, node, created_by_kind, created_by_name, priority_class) \
             ({infos}) unless on (namespace, pod) \
             (kube_pod_status_phase{{phase=~\"Pending|Failed|Succeeded\"{narrowing}}} == 1)"
        );
        for info in ask(&running)? {
            if nodes.contains(info.label("node")) {
                pods.insert(pod_of(&info.labels), scraped_pod(&info));
            }
        }

        let mut kinds = vec!["requests"];
        let mut metrics = vec![WORKING_SET];
        if detail == PodDetail::WithLimits {
            kinds.push("limits");
            metrics.push(ANONYMOUS);
        }
        let by = "namespace, pod, container";
        for metric in metrics {
            let selector = format!("{metric}{{pod!=\"\",container!=\"POD\"{narrowing}}}");
            let query = format!(
                "max by ({by}) (last_over_time({selector}[{FRESH}s])) and on (namespace, pod) \
                 {infos}"
            );
            for series in ask(&query)? {
                if let Some(pod) = pods.get_mut(&pod_of(&series.labels)) {
                    add_use(pod, metric, &series);
                }
            }
        }
        for kind in kinds {
            let of = |whose| {
                format!(
                    "kube_pod_{whose}_resource_{kind}{{{on_nodes},resource=\"memory\"{narrowing}}}"
                )
            };
            let sidecars =
                format!("kube_pod_init_container_info{{restart_policy=\"Always\"{narrowing}}}");
            let query = format!(
                "max by ({by}) ({} or ({} and on ({by}) {sidecars}))",
                of("container"),
                of("init_container")
            );
            let sizes = ask(&query)?;
            if sizes.is_empty() && kind == "requests" {
                return Ok(BTreeMap::new());
            }
            for series in sizes {
                if let Some(pod) = pods.get_mut(&pod_of(&series.labels)) {
                    let container = container_of(pod, series.label("container"));
                    let sizes = if kind == "requests" {
                        &mut container.requests
                    } else {
                        &mut container.limits
                    };
                    sizes.memory = series.whole_value().map(Quantity::bytes);
                }
            }
        }

        let mut by_node: BTreeMap<String, Vec<ScrapedPod>> = BTreeMap::new();
        for mut pod in pods.into_values() {
            // The series of the pod's own cgroup may have been dropped.
            let of_containers = pod.containers.values().filter_map(|it| it.working_set);
            pod.whole.working_set = pod
                .whole
                .working_set
                .max(of_containers.reduce(i64::saturating_add));
            let of_containers = pod.containers.values().filter_map(|it| it.rss);
            pod.whole.rss = pod.whole.rss.max(of_containers.reduce(i64::saturating_add));
            by_node
                .entry(pod.listed.node.clone().unwrap_or_default())
                .or_default()
                .push(pod);
        }
        Ok(by_node)
    }

    /// The nodes with their taints and their room. They have no labels.
    pub(crate) fn scheduling_nodes(&self) -> Result<Vec<SchedulingNode>, QueryError> {
        let now = Timestamp::now().as_second();
        let mut nodes = BTreeMap::new();
        for ((_, name), room) in self.rooms(Grid::between(now - RECENT, now, 1))? {
            let mut node = SchedulingNode {
                name: name.clone(),
                ..SchedulingNode::default()
            };
            node.allocatable
                .extend(room.memory.map(|it| ("memory".to_owned(), it)));
            node.allocatable
                .extend(room.storage.map(|it| ("ephemeral-storage".to_owned(), it)));
            nodes.insert(name, node);
        }
        let taints = format!(
            "kube_node_spec_taint{{effect=~\"NoSchedule|NoExecute\"{}}}",
            self.narrowing()
        );
        for series in self.session().instant(&taints, now)? {
            if let Some(node) = nodes.get_mut(series.label("node")) {
                let mut taint = Taint::no_schedule(series.label("key"), series.label("value"));
                series.label("effect").clone_into(&mut taint.effect);
                node.taints.push(taint);
            }
        }
        Ok(nodes.into_values().collect())
    }

    /// For each of these nodes, what would stand in for its kubelet's answers, or why nothing does.
    pub fn scraped_kubelets(
        &self,
        names: &BTreeSet<&str>,
    ) -> Result<BTreeMap<String, Result<ScrapedKubelet, Unknown>>, QueryError> {
        let now = Timestamp::now().as_second();
        let mut nodes = self.nodes(Grid::between(now - RECENT, now, 60))?.nodes;
        nodes.retain(|node| names.contains(node.own_name.as_str()));
        let mut pods = self.pods_on(names, PodDetail::WithLimits)?;

        let mut kubelets = BTreeMap::new();
        let read = |node: &ScrapedNode| self.scraped_kubelet(node, now);
        for (node, result) in for_each_node(&nodes, USUAL_THREADS, read, |_| {}) {
            let kubelet = match result {
                Ok(Some(kubelet)) => Ok(ScrapedKubelet {
                    pods: pods.remove(&node.own_name).unwrap_or_default(),
                    ..kubelet
                }),
                Ok(None) => continue,
                Err(why) => Err(Unknown::unreadable(why)),
            };
            kubelets.insert(node.own_name.clone(), kubelet);
        }
        for name in names {
            let missing = || Err(Unknown::because("Prometheus has no present figures of it"));
            kubelets.entry((*name).to_owned()).or_insert_with(missing);
        }
        Ok(kubelets)
    }

    /// It has no pods yet.
    fn scraped_kubelet(
        &self,
        node: &ScrapedNode,
        now: i64,
    ) -> Result<Option<ScrapedKubelet>, QueryError> {
        let session = self.session();
        let past = NodePast::open(self, &session, node, Grid::between(now - RECENT, now, 60))?;
        let moment = Grid::between(now, now, 60);
        let figures = past.figures(moment)?;

        let queries = NodeQueries {
            grid: moment,
            ..past.queries
        };
        let mut scrapes = Vec::new();
        for (exporter, metric) in [
            (Exporter::Evictcast, "evictcast_signal_available_bytes"),
            (Exporter::Cadvisor, WORKING_SET),
            (Exporter::Node, "node_memory_MemTotal_bytes"),
        ] {
            let newest = queries.range(exporter, |node| {
                format!("max(timestamp({metric}{{{node}}}))")
            })?;
            scrapes.extend(
                newest
                    .iter()
                    .flat_map(|it| &it.values)
                    .map(|it| whole(it.value))
                    .max(),
            );
        }
        let Some(oldest) = scrapes.into_iter().min().filter(|_| figures.has(0)) else {
            return Ok(None);
        };
        Ok(Some(ScrapedKubelet {
            node: node.own_name.clone(),
            at: Timestamp::from_second(oldest).unwrap_or_default(),
            sample: figures.sample(0),
            settings: Sourced {
                value: (*past.settings.value.settings).clone(),
                provenance: past.settings.provenance,
            },
            pods: Vec::new(),
        }))
    }
}

fn scraped_pod(info: &Series) -> ScrapedPod {
    let id = pod_of(&info.labels);
    let class = non_empty(info.label("priority_class"));
    let priority = class.as_deref().and_then(system_priority);
    let mut listed = ListedPod {
        uid: id.to_string(),
        namespace: id.namespace,
        name: id.name,
        node: non_empty(info.label("node")),
        phase: "Running".to_owned(),
        owner: owner_of(&info.labels),
        ..ListedPod::default()
    };
    listed.pod.priority = priority.unwrap_or(0);
    listed.pod.is_static = info.label("created_by_kind") == "Node";
    ScrapedPod {
        listed,
        unknown_priority_class: class.filter(|_| priority.is_none()),
        ..ScrapedPod::default()
    }
}

fn add_use(pod: &mut ScrapedPod, metric: &str, series: &Series) {
    let used = match series.label("container") {
        "" => &mut pod.whole,
        name => {
            container_of(pod, name);
            pod.containers.entry(name.to_owned()).or_default()
        }
    };
    if metric == WORKING_SET {
        used.working_set = series.whole_value();
    } else {
        used.rss = series.whole_value();
    }
}

/// It is added to the pod's spec if it is new.
fn container_of<'a>(pod: &'a mut ScrapedPod, name: &str) -> &'a mut Container {
    let containers = &mut pod.listed.pod.containers;
    match containers.iter().position(|it| it.name == name) {
        Some(index) => &mut containers[index],
        None => containers.push_mut(Container {
            name: name.to_owned(),
            ..Container::default()
        }),
    }
}
