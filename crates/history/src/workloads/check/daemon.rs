//! A DaemonSet lands on nodes that are full already, so their past is played again with it.

use std::collections::BTreeMap;

use evictcast_signals::{Pod, Quantity, Resource};

use super::change::Change;
use super::finding::Finding;
use crate::prometheus::ScrapedNode;
use crate::prometheus::parallel::{USUAL_THREADS, for_each_node};
use crate::replay::added_load::{self, Load};
use crate::workloads::Sources;

/// A week is played in steps of five minutes.
const STEPS: i64 = 2016;

/// What it is allowed to keep on disk.
fn storage_allowed(pod: &Pod) -> i64 {
    let limits = pod.containers.iter().filter_map(|it| it.limits.storage);
    let on_disk = pod.volumes.iter().filter(|it| !it.in_memory);
    let of_volumes = on_disk
        .filter_map(|it| it.size_limit)
        .map(Quantity::value)
        .fold(0, i64::saturating_add);
    limits
        .map(Quantity::value)
        .reduce(i64::saturating_add)
        .unwrap_or(of_volumes)
}

pub(super) fn findings(sources: &Sources, change: &Change) -> Vec<Finding> {
    let mut findings = Vec::new();
    if change.workload.kind != "DaemonSet" {
        return findings;
    }
    let expected = change.expected_use(&change.new);
    let whole = Load {
        memory: expected.memory,
        storage: storage_allowed(&change.new),
    };
    let mut more = Load::default();
    if let Some(old) = &change.old {
        more.memory = (whole.memory - change.expected_use(old).memory).max(0);
    }
    let has_unbounded_newcomer = change.new.containers.iter().any(|it| {
        change.predecessor(it).is_none()
            && it.role != evictcast_signals::Role::Init
            && it.limits.get(Resource::Memory).is_none()
    });
    if !expected.is_bounded && (change.may_move || has_unbounded_newcomer) {
        findings.push(Finding::DaemonUnbounded);
    }
    if !change.may_move && more == Load::default() {
        return findings;
    }

    let Some(nodes) = &change.nodes else {
        findings.push(Finding::NodesUnknown);
        return findings;
    };
    let present = change.running.map(|it| it.nodes()).unwrap_or_default();
    let mut loads = BTreeMap::new();
    for name in nodes {
        let load = if present.contains(name) || !change.may_move {
            more
        } else {
            whole
        };
        if load != Load::default() {
            loads.insert(*name, load);
        }
    }
    if !loads.is_empty() {
        findings.extend(play(sources, &loads));
    }
    findings
}

fn play(sources: &Sources, loads: &BTreeMap<&str, Load>) -> Vec<Finding> {
    let grid = sources.grid(STEPS);
    let mut pushed_over = Vec::new();
    let mut played = 0;
    let mut assumed = 0;
    if let Some(prometheus) = sources.prometheus()
        && let Ok(list) = prometheus.nodes(grid)
    {
        let mut nodes = list.nodes;
        nodes.retain(|node| loads.contains_key(node.own_name.as_str()));
        let play = |node: &ScrapedNode| {
            added_load::play(prometheus, node, grid, loads[node.own_name.as_str()])
        };
        for (node, outcome) in for_each_node(&nodes, USUAL_THREADS, play, |_| {}) {
            let Ok(outcome) = outcome else { continue };
            pushed_over.extend(
                outcome
                    .evicts_for
                    .map(|signal| (node.own_name.clone(), signal)),
            );
            played += usize::from(outcome.is_measured);
            assumed += usize::from(outcome.is_measured && outcome.are_thresholds_assumed);
        }
    }

    let mut findings = Vec::new();
    pushed_over.sort();
    if let Some((name, signal)) = pushed_over.first() {
        let load = loads[name.as_str()];
        findings.push(Finding::PushesNodesOver {
            signal: *signal,
            takes: if signal.resource() == Resource::Memory {
                load.memory
            } else {
                load.storage
            },
            nodes: pushed_over.iter().map(|(name, _)| name.clone()).collect(),
            of: loads.len(),
        });
    }
    if played < loads.len() {
        findings.push(Finding::NodesNotPlayed {
            nodes: loads.len() - played,
            of: loads.len(),
        });
    }
    if assumed > 0 {
        findings.push(Finding::ThresholdsAssumed(assumed));
    }
    findings
}
