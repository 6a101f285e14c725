//! The workloads at risk, added up over the nodes.

use std::collections::BTreeMap;

use evictcast_formats::base::text::{amount, count};
use evictcast_formats::kube::identity::Workload;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_node::model::ranking::EvictionRanking;
use evictcast_signals::Resource;

#[derive(Clone, Default)]
pub(super) struct Risk {
    /// Its pods that count for any of the reasons below.
    pub pods: usize,
    /// Those that would go on a node that is at or near a threshold.
    pub threatened: usize,
    /// The nodes among those on which one of its pods is first in line.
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
    /// For each resource that threatens its pods.
    threats: BTreeMap<Resource, Threatened>,
}

#[derive(Clone, Copy, Default)]
struct Threatened {
    pods: usize,
    largest: PodUse,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct PodUse {
    usage: i64,
    /// `None` for a resource that cannot be requested.
    request: Option<i64>,
}

#[derive(Default)]
pub(super) struct Workloads(BTreeMap<Workload, Risk>);

impl Workloads {
    /// Every node has a pod that is first in line, so that is a risk only on a threatened node.
    pub(super) fn of_node(ranking: &EvictionRanking) -> Self {
        let is_threatened = ranking.is_node_threatened();
        let mut workloads = Self::default();
        for row in &ranking.rows {
            let is_first = is_threatened && row.place == Some(1);
            let must_go = is_threatened && row.must_go;
            let limit = ranking.near_limit(row);
            let is_near = limit.is_some();
            if is_first || must_go || is_near {
                let mut threats = BTreeMap::new();
                if must_go && let Some(usage @ 1..) = ranking.usage(row) {
                    let resource = ranking.resource();
                    let request = resource.can_be_requested().then_some(row.ranked.request);
                    threats.insert(
                        resource,
                        Threatened {
                            pods: 1,
                            largest: PodUse { usage, request },
                        },
                    );
                }
                let risk = Risk {
                    pods: 1,
                    threatened: must_go.into(),
                    next_in_line: is_first.into(),
                    near_limit: is_near.into(),
                    near_memory_limit: limit.is_some_and(|limit| limit.kind.is_memory()).into(),
                    oom_killed: limit.is_some_and(|limit| limit.last_kill.is_some()).into(),
                    threats,
                    ..Risk::default()
                };
                workloads.add(ranking.pod(row), &risk);
            }
        }
        workloads
    }

    pub(super) fn add(&mut self, pod: &ListedPod, risk: &Risk) {
        self.0.entry(pod.workload()).or_default().add(risk);
    }

    pub(super) fn merge(&mut self, other: Self) {
        for (workload, risk) in other.0 {
            self.0.entry(workload).or_default().add(&risk);
        }
    }

    /// The worst come first.
    pub(super) fn at_risk(self, namespace: Option<&str>) -> Vec<(Workload, Risk)> {
        let mut all: Vec<_> = self.0.into_iter().collect();
        all.retain(|(workload, _)| {
            namespace.is_none_or(|namespace| namespace == workload.namespace)
        });
        all.sort_by_key(|(_, risk)| {
            std::cmp::Reverse((risk.threatened, risk.near_limit, risk.pods))
        });
        all
    }
}

impl Risk {
    pub(super) fn evicted() -> Self {
        Self {
            pods: 1,
            evicted: 1,
            ..Self::default()
        }
    }

    pub(crate) fn exposed() -> Self {
        Self {
            pods: 1,
            exposed: 1,
            ..Self::default()
        }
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
        for (resource, threatened) in &other.threats {
            let known = self.threats.entry(*resource).or_default();
            known.pods += threatened.pods;
            known.largest = known.largest.max(threatened.largest);
        }
    }

    pub(super) fn why(&self) -> String {
        let mut reasons = Vec::new();
        if self.next_in_line > 0 {
            reasons.push(format!(
                "next in line on {}",
                count(self.next_in_line, "node")
            ));
        }
        if self.threatened > self.next_in_line {
            reasons.push(format!("{} would go", count(self.threatened, "pod")));
        }
        let commonest = self
            .threats
            .iter()
            .rev()
            .max_by_key(|(_, threatened)| threatened.pods);
        if let Some((resource, threatened)) = commonest {
            reasons.push(threatened.largest.describe(*resource));
        }
        for (pods, state) in [
            (
                self.near_limit - self.near_memory_limit,
                "near or over a storage limit",
            ),
            (self.near_memory_limit, "near a memory limit"),
            (self.oom_killed, "OOM-killed already"),
            (self.exposed, "with no memory request under MemoryPressure"),
            (self.evicted, "evicted already"),
        ] {
            if pods > 0 {
                reasons.push(format!("{} {state}", count(pods, "pod")));
            }
        }
        reasons.join("; ")
    }
}

impl PodUse {
    fn describe(self, resource: Resource) -> String {
        let usage = amount(resource, self.usage);
        let request = match self.request {
            None => return format!("uses {usage} {}", resource.name()),
            Some(0) => "none".to_owned(),
            Some(request) => amount(resource, request),
        };
        if resource == Resource::Memory {
            format!("uses {usage} and requests {request}")
        } else {
            format!("uses {usage} of {} and requests {request}", resource.name())
        }
    }
}
