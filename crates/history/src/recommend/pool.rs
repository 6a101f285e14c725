//! Nodes that can share one set of settings, and the figure that stands for them all.

use std::collections::BTreeMap;

use evictcast_signals::{Key, Signal};

use super::draft::all_values;
use super::history::LoadHistory;
use crate::present_settings::SAME_RESERVATION;

/// The largest node of a group has at most this many times the memory of the smallest. Instance
/// sizes go up by half or more, so this parts any two of them.
const SIZE_RATIO: f64 = 1.4;
/// A node is odd if its figure is over this many times the median, and such nodes are few.
const ODD_RATIO: f64 = 1.5;
/// Past a tenth of a pool, the high figure is a trait of the pool and not of a node.
const MOST_ODD: f64 = 0.1;

fn memory(node: &LoadHistory) -> i64 {
    node.capacity(Signal::Memory)
        .or(node.capacity(Signal::AllocatableMemory))
        .unwrap_or(0)
}

/// The largest group comes first.
pub(super) fn groups(mut nodes: Vec<LoadHistory>) -> Vec<Vec<LoadHistory>> {
    nodes.sort_by_key(|node| (memory(node), node.name.clone()));
    if nodes.iter().all(|node| node.has_gone) {
        for node in &mut nodes {
            node.has_gone = false;
        }
    }
    // A node that has gone needs no settings of its own, but its load may come again. It joins the
    // group that is nearest in size.
    let (gone, living): (Vec<_>, Vec<_>) = nodes.into_iter().partition(|node| node.has_gone);
    let mut groups = split_by_size_and_settings(living);
    for node in gone {
        let nearest = groups
            .iter_mut()
            .min_by_key(|group| memory(&group[0]).abs_diff(memory(&node)) / SAME_RESERVATION);
        if let Some(group) = nearest {
            group.push(node);
        }
    }
    groups
}

fn split_by_size_and_settings(nodes: Vec<LoadHistory>) -> Vec<Vec<LoadHistory>> {
    let mut by_settings: BTreeMap<_, Vec<Vec<LoadHistory>>> = BTreeMap::new();
    for node in nodes {
        let mut settings = all_values(&node.present.policy);
        // These depend on the node's size.
        settings.retain(|name, _| !name.is_memory_reservation() && name.key != Key::ReservedMemory);
        let alike = by_settings.entry(settings).or_default();
        let reserved = |node: &LoadHistory| node.present.reserved.value;
        let is_alike = |first: &LoadHistory| {
            memory(&node) as f64 <= memory(first) as f64 * SIZE_RATIO
                && reserved(first).abs_diff(reserved(&node)) <= SAME_RESERVATION
        };
        match alike.iter().position(|group| is_alike(&group[0])) {
            Some(index) => alike[index].push(node),
            None => alike.push(vec![node]),
        }
    }
    let mut groups: Vec<_> = by_settings.into_values().flatten().collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
    groups
}

/// The highest figure of any node that is not odd.
pub(super) struct Peak<'a> {
    pub value: i64,
    pub odd: Vec<NodeFigure<'a>>,
}

pub(super) struct NodeFigure<'a> {
    pub node: &'a str,
    pub value: i64,
}

/// `floor` is the least difference that matters. Of fewer than three nodes, none can be called the
/// odd one.
pub(super) fn peak(
    nodes: &[LoadHistory],
    floor: i64,
    figure: impl Fn(&LoadHistory) -> Option<i64>,
) -> Option<Peak<'_>> {
    let mut all: Vec<_> = nodes
        .iter()
        .filter_map(|node| {
            Some(NodeFigure {
                node: &node.name,
                value: figure(node)?,
            })
        })
        .collect();
    all.sort_by_key(|figure| figure.value);
    let median = all.get(all.len().checked_sub(1)? / 2)?.value;
    let usual = all.partition_point(|NodeFigure { value, .. }| {
        *value as f64 <= median as f64 * ODD_RATIO || value.saturating_sub(median) <= floor
    });
    // Of two nodes, neither can be called the odd one.
    let are_few =
        all.len() >= 3 && (all.len() - usual) as f64 <= (all.len() as f64 * MOST_ODD).max(1.0);
    let odd = if are_few {
        all.split_off(usual)
    } else {
        Vec::new()
    };
    Some(Peak {
        value: all.last()?.value,
        odd,
    })
}
