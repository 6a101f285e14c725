//! Where a pod would stand in the kubelet's order for memory, beside the pods that nodes have now.

use std::collections::BTreeMap;

use evictcast_formats::kube::identity::Workload;
use evictcast_formats::kube::pod_spec::scheduled_request;
use evictcast_signals::{Layout, Pod, PodRules, PodUsage, Resource, Signal};

use crate::discover::settings::Overrides;

struct Neighbour {
    workload: Workload,
    pod: Pod,
    usage: PodUsage,
}

pub struct EvictionLines {
    rules: PodRules,
    by_node: BTreeMap<String, Vec<Neighbour>>,
}

/// How a pod fares on some nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    /// Those whose pods are known.
    pub nodes: usize,
    /// Those of them on which it is over its request, and would be evicted before any other
    /// workload.
    pub first_on: usize,
}

impl Default for EvictionLines {
    fn default() -> Self {
        Self {
            rules: PodRules::new(&Overrides::default().policy(), Layout::Single),
            by_node: BTreeMap::new(),
        }
    }
}

fn using(memory: i64) -> PodUsage {
    PodUsage {
        memory,
        ..PodUsage::default()
    }
}

impl EvictionLines {
    pub fn add(&mut self, node: &str, workload: Workload, pod: Pod, memory: i64) {
        let usage = using(memory);
        self.by_node
            .entry(node.to_owned())
            .or_default()
            .push(Neighbour {
                workload,
                pod,
                usage,
            });
    }

    /// What the node's other daemons request. No pod can have that, even with the node to itself.
    pub fn taken_by_daemons(&self, node: &str, except: &Workload, resource: Resource) -> i64 {
        let neighbours = self.by_node.get(node).into_iter().flatten();
        neighbours
            .filter(|it| it.workload.kind == "DaemonSet" && it.workload != *except)
            .map(|it| scheduled_request(&it.pod, resource))
            .fold(0, i64::saturating_add)
    }

    /// For a pod of this workload that has this spec, and uses this much.
    pub fn standing<'a>(
        &self,
        workload: &Workload,
        pod: &Pod,
        memory: i64,
        nodes: impl IntoIterator<Item = &'a str>,
    ) -> Standing {
        let usage = using(memory);
        let alone = self.rules.rank(Signal::Memory, [(pod, Some(&usage))]);
        let is_exposed = alone.iter().any(|it| !it.is_exempt && memory > it.request);

        let mut standing = Standing::default();
        for neighbours in nodes.into_iter().filter_map(|node| self.by_node.get(node)) {
            standing.nodes += 1;
            if !is_exposed {
                continue;
            }
            let others = neighbours.iter().filter(|it| it.workload != *workload);
            let others = others.map(|it| (&it.pod, Some(&it.usage)));
            let ranking = self.rules.rank(
                Signal::Memory,
                [(pod, Some(&usage))].into_iter().chain(others),
            );
            let first = ranking.iter().find(|ranked| !ranked.is_exempt);
            if first.is_some_and(|ranked| ranked.index == 0) {
                standing.first_on += 1;
            }
        }
        standing
    }
}
