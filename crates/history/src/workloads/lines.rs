//! Gets the pods that a workload's own would stand in line with.

use std::collections::BTreeSet;

use evictcast_node::advice::line::EvictionLines;

use super::gap::Gap;
use super::inventory::Inventory;
use crate::prometheus::{PodDetail, Prometheus};

pub(super) fn fetch(
    prometheus: Option<&Prometheus>,
    inventory: &Inventory,
    nodes: &BTreeSet<&str>,
    gaps: &mut Vec<Gap>,
) -> EvictionLines {
    let mut lines = EvictionLines::default();
    let Some(prometheus) = prometheus.filter(|_| !nodes.is_empty()) else {
        return lines;
    };
    let by_node = match prometheus.pods_on(nodes, PodDetail::ForOrder) {
        Ok(by_node) if !by_node.is_empty() => by_node,
        other => {
            gaps.push(Gap::NeighboursUnread(other.err()));
            return lines;
        }
    };

    let mut assumed_priorities = 0;
    for (node, pods) in by_node {
        for pod in pods {
            let Some(memory) = pod.whole.working_set else {
                continue;
            };
            let workload = pod.listed.workload().or_its_cron_job();
            let workload = inventory.find(workload.clone()).unwrap_or(workload);
            let mut spec = pod.listed.pod;
            if let Some(class) = &pod.unknown_priority_class {
                match inventory.priority_of(class) {
                    Some(priority) => spec.priority = priority,
                    None => assumed_priorities += 1,
                }
            }
            lines.add(&node, workload, spec, memory);
        }
    }
    if assumed_priorities > 0 {
        gaps.push(Gap::AssumedPriorities(assumed_priorities));
    }
    lines
}
