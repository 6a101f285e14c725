//! What a server has of whole workloads: their newest sizes, a pod's long life, their budgets, and
//! the room on their nodes.

use std::collections::{BTreeMap, BTreeSet};

use evictcast_formats::base::text::non_empty;
use evictcast_formats::kube::identity::{PodId, Workload};
use evictcast_formats::kube::node::Room;
use evictcast_formats::storage::death::Curve;
use evictcast_net::prometheus::MAX_POINTS;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::matcher::{any_of, literal_pattern, quoted};
use evictcast_net::prometheus::series::{Grid, Series};
use evictcast_signals::{Container, Pod, Quantity};
use jiff::Timestamp;

use super::Prometheus;
use super::pods::{curve, owner_of, pod_of};
use super::stand_ins::{WORKING_SET, by_pod};

const HOUR: i64 = 3600;
/// A week is followed by the hour, which is enough to name the day of a change.
const SPEC_STEPS: i64 = 168;
/// After a month only the last day is looked at.
const LONGEST_FOLLOWED: i64 = 31 * 24 * HOUR;
/// So many names keep a query within the length of a URL.
pub(crate) const NAMES_PER_QUERY: usize = 50;
/// Kubernetes cuts a longer name short in the names of its pods.
const WHOLE_NAME: usize = 50;
/// A leak is followed this far back, in steps of this many seconds.
const LIFE: i64 = 48 * HOUR;
const LIFE_STEP: i64 = 300;
/// A culprit that lives on may reach its peak this long after its victim's death.
const AFTERMATH: i64 = 2 * HOUR;

/// Something in the cluster that has this value of the label `cluster`.
pub(crate) type InCluster<T> = (Option<String>, T);

/// The sizes of a workload's newest pod. Its times are Unix seconds.
pub(crate) struct NewestSpec {
    pub id: PodId,
    pub pod: Pod,
    /// When a pod first had them, if that was within the time that was asked about.
    pub since: Option<i64>,
    pub last_seen: i64,
}

struct PodPast {
    id: PodId,
    workload: Workload,
    spec: Pod,
    /// When it came, or was last resized.
    changed: i64,
    last_seen: i64,
}

/// A PodDisruptionBudget, and the steps in which it had fewer healthy pods than it asks for.
pub(crate) struct ShortBudget {
    pub cluster: Option<String>,
    pub namespace: String,
    pub name: String,
    pub step: i64,
    pub times: BTreeSet<i64>,
}

fn cluster_of(series: &Series) -> Option<String> {
    non_empty(series.label("cluster"))
}

impl Prometheus {
    /// They are followed from the Unix second `since` to the present.
    pub(crate) fn newest_specs(
        &self,
        workloads: &BTreeSet<&Workload>,
        since: i64,
    ) -> Result<BTreeMap<InCluster<Workload>, NewestSpec>, QueryError> {
        let now = Timestamp::now().as_second();
        let end = now.min(since + LONGEST_FOLLOWED);
        let step = ((end - since) / SPEC_STEPS).clamp(60, HOUR);
        let start = end - (end - since + step - 1).max(0) / step * step;
        let mut grids = vec![Grid::between(start, end, step)];
        if end < now - HOUR {
            let hours = ((now - end) / HOUR).min(24) - 1;
            grids.push(Grid::between(now - hours * HOUR, now, HOUR));
        }

        let workloads: Vec<&Workload> = workloads.iter().copied().collect();
        let mut by_workload: BTreeMap<InCluster<Workload>, Vec<PodPast>> = BTreeMap::new();
        for batch in workloads.chunks(NAMES_PER_QUERY) {
            for ((cluster, _), pod) in self.pods_of(batch, &grids)? {
                if batch.contains(&&pod.workload) {
                    let key = (cluster, pod.workload.clone());
                    by_workload.entry(key).or_default().push(pod);
                }
            }
        }

        let mut specs = BTreeMap::new();
        for (key, pods) in by_workload {
            let newest = pods.iter().max_by_key(|pod| (pod.last_seen, pod.changed));
            // With no such series at all, they may have been dropped.
            if let Some(newest) = newest.filter(|pod| !pod.spec.containers.is_empty()) {
                let alike = pods.iter().filter(|pod| pod.spec == newest.spec);
                let since = alike.map(|pod| pod.changed).min();
                let spec = NewestSpec {
                    id: newest.id.clone(),
                    pod: newest.spec.clone(),
                    since: since.filter(|since| *since > start && *since <= end),
                    last_seen: newest.last_seen,
                };
                specs.insert(key, spec);
            }
        }
        Ok(specs)
    }

    /// Selects the pods whose names start as those of these workloads' do. The other arguments name
    /// the labels that hold a pod's namespace and its name.
    pub(super) fn pods_matchers(
        &self,
        workloads: &[&Workload],
        namespace: &str,
        pod: &str,
    ) -> String {
        let namespaces: BTreeSet<&str> = workloads.iter().map(|it| it.namespace.as_str()).collect();
        let mut patterns = BTreeSet::new();
        for workload in workloads {
            let start = format!("{:.WHOLE_NAME$}", workload.name);
            patterns.insert(literal_pattern(&start) + ".*");
        }
        let patterns: Vec<String> = patterns.into_iter().collect();
        format!(
            "{},{pod}=~{}{}",
            any_of(namespace, namespaces),
            quoted(&patterns.join("|")),
            self.narrowing()
        )
    }
    fn pods_of(
        &self,
        workloads: &[&Workload],
        grids: &[Grid],
    ) -> Result<BTreeMap<InCluster<PodId>, PodPast>, QueryError> {
        let matchers = self.pods_matchers(workloads, "namespace", "pod");
        let session = self.session();
        let follow = |metric: &str, more: &str, by: &str| {
            let mut all = Vec::new();
            for grid in grids {
                let query = format!(
                    "max by (cluster, namespace, pod, {by}) \
                     (last_over_time({metric}{{{matchers}{more}}}[{}s]))",
                    grid.step
                );
                all.extend(session.range(&query, *grid)?);
            }
            let mut curves: BTreeMap<_, Curve> = BTreeMap::new();
            for series in all {
                let points = curve(&series);
                curves.entry(series.labels).or_default().extend(points);
            }
            Ok::<_, QueryError>(curves)
        };

        let mut pods = BTreeMap::new();
        for (info, curve) in follow("kube_pod_info", "", "created_by_kind, created_by_name")? {
            if let Some(((first, _), (last, _))) = curve.first().zip(curve.last()) {
                let past = PodPast {
                    id: pod_of(&info),
                    workload: Workload::of(pod_of(&info), owner_of(&info).as_ref())
                        .or_its_cron_job(),
                    spec: Pod::default(),
                    changed: *first,
                    last_seen: *last,
                };
                pods.insert((info.get("cluster").cloned(), pod_of(&info)), past);
            }
        }
        for kind in ["requests", "limits"] {
            let metric = format!("kube_pod_container_resource_{kind}");
            let sized = r#",resource=~"memory|ephemeral_storage""#;
            for (labels, curve) in follow(&metric, sized, "container, resource")? {
                let label = |name| labels.get(name).map_or("", String::as_str);
                let key = (labels.get("cluster").cloned(), pod_of(&labels));
                if let Some(pod) = pods.get_mut(&key) {
                    pod.add_size(label("container"), kind, label("resource"), &curve);
                }
            }
        }
        Ok(pods)
    }

    /// The memory of a pod, or of one of its containers, for long before a death and a little
    /// after.
    pub(crate) fn life(
        &self,
        (cluster, pod): &InCluster<PodId>,
        container: Option<&str>,
        died: i64,
    ) -> Result<Curve, QueryError> {
        let mut matchers = format!(
            "{},{}{}",
            any_of("namespace", [pod.namespace.as_str()]),
            any_of("pod", [pod.name.as_str()]),
            self.narrowing()
        );
        if let Some(name) = container {
            matchers += &format!(",{}", any_of("container", [name]));
        }
        // cAdvisor's series may lack a label that kube-state-metrics' have.
        if let Some(cluster) = cluster {
            matchers += &format!(",{}", any_of("cluster", [cluster.as_str(), ""]));
        }
        let query = by_pod(&format!(
            "max_over_time({WORKING_SET}{{{matchers}}}[{LIFE_STEP}s])"
        ));
        let grid = Grid::between(died - LIFE, died + AFTERMATH, LIFE_STEP);
        Ok(self
            .session()
            .range(&query, grid)?
            .iter()
            .flat_map(curve)
            .collect())
    }

    /// By node. `seconds` takes in the time at which each was there.
    pub(crate) fn rooms(
        &self,
        seconds: Grid,
    ) -> Result<BTreeMap<InCluster<String>, Room>, QueryError> {
        let query = format!(
            "min by (cluster, node, resource) (last_over_time(kube_node_status_allocatable\
             {{resource=~\"memory|ephemeral_storage\"{}}}[{}s]))",
            self.narrowing(),
            seconds.seconds()
        );
        let mut rooms: BTreeMap<_, Room> = BTreeMap::new();
        for series in self.session().instant(&query, seconds.end())? {
            let key = (cluster_of(&series), series.label("node").to_owned());
            let room = rooms.entry(key).or_default();
            if series.label("resource") == "memory" {
                room.memory = series.whole_value();
            } else {
                room.storage = series.whole_value();
            }
        }
        Ok(rooms)
    }

    pub(crate) fn short_budgets(&self, seconds: Grid) -> Result<Vec<ShortBudget>, QueryError> {
        let most_steps = i64::try_from(MAX_POINTS).unwrap_or(SPEC_STEPS) - 1;
        let step = (seconds.seconds() / most_steps + 1).max(30);
        let of = |what: &str| {
            format!(
                "min by (cluster, namespace, poddisruptionbudget) (min_over_time(\
                 kube_poddisruptionbudget_status_{what}_healthy{{namespace!=\"\"{}}}[{step}s]))",
                self.narrowing()
            )
        };
        let query = format!("{} < {}", of("current"), of("desired"));
        let grid = Grid::between(seconds.start, seconds.end(), step);
        let mut budgets = Vec::new();
        for series in self.session().range(&query, grid)? {
            budgets.push(ShortBudget {
                cluster: cluster_of(&series),
                namespace: series.label("namespace").to_owned(),
                name: series.label("poddisruptionbudget").to_owned(),
                step,
                times: curve(&series).into_iter().map(|(at, _)| at).collect(),
            });
        }
        Ok(budgets)
    }
}

impl PodPast {
    /// `kind` is `requests` or `limits`.
    fn add_size(&mut self, container: &str, kind: &str, resource: &str, curve: &Curve) {
        // A StatefulSet's pod keeps its name, so a size that has been removed is a series that
        // ends.
        let Some(&(_, size)) = curve.last().filter(|(at, _)| *at >= self.last_seen) else {
            return;
        };
        let unchanged = curve.iter().rev().take_while(|(_, value)| *value == size);
        if let Some((since, _)) = unchanged.last() {
            self.changed = self.changed.max(*since);
        }

        let containers = &mut self.spec.containers;
        let index = containers.iter().position(|it| it.name == container);
        let container = match index {
            Some(index) => &mut containers[index],
            None => containers.push_mut(Container {
                name: container.to_owned(),
                ..Container::default()
            }),
        };
        let sizes = if kind == "requests" {
            &mut container.requests
        } else {
            &mut container.limits
        };
        if resource == "memory" {
            sizes.memory = Some(Quantity::bytes(size));
        } else {
            sizes.storage = Some(Quantity::bytes(size));
        }
    }
}
