//! A DaemonSet lands on nodes that are full already, so their past is played again with it.

use std::collections::BTreeMap;

use evictcast_signals::{Pod, Quantity, Role};

use super::change::{Change, size_limit};
use super::finding::Finding;
use crate::prometheus::ScrapedNode;
use crate::prometheus::parallel::{USUAL_THREADS, for_each_node};
use crate::replay::added_load::{self, Load, Outcome};
use crate::workloads::Sources;

/// A week is played in steps of five minutes.
const STEPS: i64 = 2016;

/// What all the changed daemons together do to each node.
pub(super) struct Daemons<'a> {
    loads: BTreeMap<&'a str, Load>,
    outcomes: BTreeMap<String, Outcome>,
}

impl<'a> Daemons<'a> {
    pub(super) fn play(sources: &Sources, changes: &[Change<'a>]) -> Self {
        let mut loads: BTreeMap<&str, Load> = BTreeMap::new();
        for (node, load) in changes.iter().flat_map(loads_by_node) {
            let sum = loads.entry(node).or_default();
            sum.memory = sum.memory.saturating_add(load.memory);
            sum.storage = sum.storage.saturating_add(load.storage);
        }

        let grid = sources.grid(STEPS);
        let mut outcomes = BTreeMap::new();
        if !loads.is_empty()
            && let Some(prometheus) = sources.prometheus()
            && let Ok(list) = prometheus.nodes(grid)
        {
            let mut nodes = list.nodes;
            nodes.retain(|node| loads.contains_key(node.own_name.as_str()));
            let play = |node: &ScrapedNode| {
                added_load::play(prometheus, node, grid, loads[node.own_name.as_str()])
            };
            for (node, outcome) in for_each_node(&nodes, USUAL_THREADS, play, |_| {}) {
                // A node with no outcome is reported as not played.
                if let Ok(outcome) = outcome {
                    outcomes.insert(node.own_name.clone(), outcome);
                }
            }
        }
        Self { loads, outcomes }
    }

    pub(super) fn findings(&self, change: &Change) -> Vec<Finding> {
        let mut findings = Vec::new();
        if change.workload.kind != "DaemonSet" {
            return findings;
        }
        let has_unbounded_newcomer = change.new.containers.iter().any(|it| {
            change.predecessor(it).is_none() && it.role != Role::Init && it.limits.memory.is_none()
        });
        let is_bounded = change.expected_use(&change.new).is_bounded;
        if !is_bounded && (change.may_move || has_unbounded_newcomer) {
            findings.push(Finding::DaemonUnbounded);
        }
        if change.nodes.is_none() && (change.may_move || more_than_now(change) != Load::default()) {
            findings.push(Finding::NodesUnknown);
        }

        let loads = loads_by_node(change);
        let mut pushed_over = Vec::new();
        let mut played = 0;
        let mut assumed = 0;
        for (node, load) in &loads {
            let Some(outcome) = self.outcomes.get(*node) else {
                continue;
            };
            let mut signals = outcome.evicts_for.iter();
            if let Some(signal) = signals.find(|it| load.of(it.resource()) > 0) {
                pushed_over.push((*node, *signal));
            }
            played += usize::from(outcome.is_measured);
            assumed += usize::from(outcome.is_measured && outcome.are_thresholds_assumed);
        }
        if let Some((node, signal)) = pushed_over.first() {
            findings.push(Finding::PushesNodesOver {
                signal: *signal,
                takes: loads[node].of(signal.resource()),
                all_take: self.loads[node].of(signal.resource()),
                nodes: pushed_over
                    .iter()
                    .map(|(node, _)| (*node).to_owned())
                    .collect(),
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
}

/// What the change adds to each node, if it is a `DaemonSet`'s.
fn loads_by_node<'a>(change: &Change<'a>) -> BTreeMap<&'a str, Load> {
    let mut loads = BTreeMap::new();
    if change.workload.kind != "DaemonSet" {
        return loads;
    }
    let whole = Load {
        memory: change.expected_use(&change.new).memory,
        storage: storage_allowed(&change.new),
    };
    let more = more_than_now(change);
    let present = change.running.map(|it| it.nodes()).unwrap_or_default();
    for name in change.nodes.iter().flatten() {
        let is_there = present.contains(name) || !change.may_move;
        let load = if is_there { more } else { whole };
        if load != Load::default() {
            loads.insert(*name, load);
        }
    }
    loads
}

/// What it is allowed to keep on disk.
fn storage_allowed(pod: &Pod) -> i64 {
    let on_disk = pod.volumes.iter().filter(|it| !it.in_memory);
    let of_volumes = on_disk.filter_map(size_limit).fold(0, i64::saturating_add);
    pod.storage_limit().map_or(of_volumes, Quantity::value)
}

/// On a node that has the daemon already.
fn more_than_now(change: &Change) -> Load {
    let Some(old) = &change.old else {
        return Load::default();
    };
    let new = &change.new;
    let mut storage = 0_i64;
    if old.storage_limit().is_some() {
        storage = storage_allowed(new) - storage_allowed(old);
    } else {
        // A first limit on what had none adds nothing. A new or larger emptyDir does.
        for volume in new.volumes.iter().filter(|it| !it.in_memory) {
            let before = change.volume_before(volume).filter(|it| !it.in_memory);
            let before = before.map_or(Some(0), size_limit);
            if let Some((before, after)) = before.zip(size_limit(volume)) {
                storage = storage.saturating_add(after - before);
            }
        }
        storage = storage.min(storage_allowed(new));
    }
    Load {
        memory: (change.expected_use(new).memory - change.expected_use(old).memory).max(0),
        storage: storage.max(0),
    }
}
