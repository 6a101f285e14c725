//! The workloads at risk, added up over the nodes.

use std::collections::BTreeMap;

use evictcast_signals::Resource;

use evictcast_formats::base::text::amount;
use evictcast_formats::base::text::count;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_node::model::ranking::EvictionRanking;
use evictcast_node::pods::order::has_requests;

/// A pod with no owner stands for itself, with the kind `Pod`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Workload {
    pub namespace: String,
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Default)]
pub struct Risk {
    /// Its pods that count for any of the reasons below.
    pub pods: usize,
    /// Those that would go on a node that is at or near a threshold.
    pub threatened: usize,
    /// The nodes on which one of its pods is first in line, however far they are from a threshold.
    pub next_in_line: usize,
    /// Those that a storage limit or a memory limit of their own threatens.
    pub near_limit: usize,
    /// How many of those are threatened by a memory limit, and how many have been OOM-killed.
    near_memory_limit: usize,
    oom_killed: usize,
    /// On nodes whose kubelet was not read: those that were evicted, and those that request no
    /// memory under MemoryPressure.
    pub evicted: usize,
    pub exposed: usize,
    /// For each resource that threatens its pods: how many, and the use and request of the largest.
    largest: BTreeMap<Resource, (usize, (i64, Option<i64>))>,
}

#[derive(Default)]
pub struct Workloads(BTreeMap<Workload, Risk>);

impl Workloads {
    /// `evicts` is false on a node whose nearest danger is a disk that no threshold guards.
    pub fn of_node(ranking: &EvictionRanking, evicts: bool, is_threatened: bool) -> Self {
        let mut workloads = Self::default();
        for row in &ranking.rows {
            let (is_first, must_go) =
                (evicts && row.place == Some(1), is_threatened && row.must_go);
            let limit = ranking.near_limit(row);
            let is_near = limit.is_some();
            if is_first || must_go || is_near {
                let request = has_requests(ranking.order.signal).then_some(row.ranked.request);
                let largest = ranking
                    .usage(row)
                    .filter(|usage| must_go && *usage > 0)
                    .map(|usage| (ranking.resource(), (1, (usage, request))))
                    .into_iter()
                    .collect();
                let risk = Risk {
                    pods: 1,
                    threatened: must_go.into(),
                    next_in_line: is_first.into(),
                    near_limit: is_near.into(),
                    near_memory_limit: limit.is_some_and(|limit| limit.kind.is_memory()).into(),
                    oom_killed: limit.is_some_and(|limit| limit.last_kill.is_some()).into(),
                    largest,
                    ..Risk::default()
                };
                workloads.add(ranking.pod(row), &risk);
            }
        }
        workloads
    }

    pub fn add(&mut self, pod: &ListedPod, risk: &Risk) {
        let (kind, name) = pod.owner.clone().unwrap_or(("Pod".to_owned(), pod.name.clone()));
        self.0
            .entry(Workload { namespace: pod.namespace.clone(), kind, name })
            .or_default()
            .add(risk);
    }

    pub fn merge(&mut self, other: Self) {
        other
            .0
            .into_iter()
            .for_each(|(workload, risk)| self.0.entry(workload).or_default().add(&risk));
    }

    /// Every node has a pod that is first in line, so that alone is no risk. The worst come first.
    pub fn at_risk(self, namespace: Option<&str>) -> Vec<(Workload, Risk)> {
        let mut all = Vec::from_iter(self.0);
        all.retain(|(workload, risk)| {
            risk.threatened + risk.near_limit + risk.evicted + risk.exposed > 0
                && namespace.is_none_or(|namespace| namespace == workload.namespace)
        });
        all.sort_by_key(|(_, risk)| {
            std::cmp::Reverse((risk.threatened, risk.near_limit, risk.pods))
        });
        all
    }
}

impl Risk {
    pub fn evicted() -> Self {
        Self { pods: 1, evicted: 1, ..Self::default() }
    }

    pub fn exposed() -> Self {
        Self { pods: 1, exposed: 1, ..Self::default() }
    }

    fn add(&mut self, other: &Self) {
        self.pods += other.pods;
        self.threatened += other.threatened;
        self.next_in_line += other.next_in_line;
        self.near_limit += other.near_limit;
        self.near_memory_limit += other.near_memory_limit;
        self.oom_killed += other.oom_killed;
        self.evicted += other.evicted;
        self.exposed += other.exposed;
        for (resource, &(pods, figures)) in &other.largest {
            let known = self.largest.entry(*resource).or_default();
            *known = (known.0 + pods, known.1.max(figures));
        }
    }

    pub fn why(&self) -> String {
        let if_any = |number: usize, text: String| (number > 0).then_some(text);
        let commonest = self.largest.iter().rev().max_by_key(|(_, (pods, _))| *pods);
        let usage = commonest.map(|(&resource, &(_, (usage, request)))| {
            let (show, noun) = (|value| amount(resource, value), resource.name());
            match (resource, request) {
                (Resource::Memory, Some(0)) => format!("uses {} and requests none", show(usage)),
                (Resource::Memory, Some(request)) => {
                    format!("uses {} and requests {}", show(usage), show(request))
                }
                (_, Some(0)) => format!("uses {} of {noun} and requests none", show(usage)),
                (_, Some(request)) => {
                    format!("uses {} of {noun} and requests {}", show(usage), show(request))
                }
                (_, None) => format!("uses {} {noun}", show(usage)),
            }
        });
        let near_storage_limit = self.near_limit - self.near_memory_limit;
        let reasons = [
            if_any(
                self.next_in_line,
                format!("next in line on {}", count(self.next_in_line, "node")),
            ),
            if_any(
                self.threatened.saturating_sub(self.next_in_line),
                format!("{} would go", count(self.threatened, "pod")),
            ),
            usage,
            if_any(
                near_storage_limit,
                format!("{} near or over a storage limit", count(near_storage_limit, "pod")),
            ),
            if_any(
                self.near_memory_limit,
                format!("{} near a memory limit", count(self.near_memory_limit, "pod")),
            ),
            if_any(
                self.oom_killed,
                format!("{} OOM-killed already", count(self.oom_killed, "pod")),
            ),
            if_any(
                self.exposed,
                format!(
                    "{} with no memory request under MemoryPressure",
                    count(self.exposed, "pod")
                ),
            ),
            if_any(self.evicted, format!("{} evicted already", count(self.evicted, "pod"))),
        ];
        Vec::from_iter(reasons.into_iter().flatten()).join("; ")
    }
}
