//! Counts of pods by cause, node, namespace and owner.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use evictcast_formats::kube::finish_reason::FinishReason;
use evictcast_formats::kube::pod::{OwnerGroup, Pod};

/// An owner is still producing dead pods if [`SEVERAL`] of them were created this recently. The
/// victims of one wave of evictions are older, so only replacements that die too are counted.
pub(super) const RECENT: Duration = Duration::from_secs(600);
const SEVERAL: usize = 3;

#[derive(Default)]
pub(super) struct PodCounts {
    pub all: Group,
    /// A pod that was never scheduled has no node.
    pub nodes: BTreeMap<Option<String>, Group>,
    pub namespaces: BTreeMap<String, Group>,
    pub owners: BTreeMap<OwnerGroup, Group>,
}

#[derive(Default)]
pub(super) struct Group {
    pub pods: usize,
    causes: BTreeMap<FinishReason, usize>,
    pub last_ended: Option<SystemTime>,
    /// The pods that were created within [`RECENT`], by an owner that can make more.
    pub recent: usize,
    /// The node of the recent pods, if they share one.
    pub recent_node: Option<String>,
}

impl PodCounts {
    pub(super) fn add(&mut self, pod: &Pod, cause: &FinishReason, is_recent: bool) {
        let node = &pod.spec.node_name;
        let ended = pod.ended();
        for group in [
            &mut self.all,
            self.nodes.entry(node.clone()).or_default(),
            self.namespaces
                .entry(pod.metadata.namespace.clone())
                .or_default(),
            self.owners.entry(pod.owner()).or_default(),
        ] {
            group.pods += 1;
            *group.causes.entry(cause.clone()).or_default() += 1;
            group.last_ended = group.last_ended.max(ended);
            if is_recent {
                let is_shared = group.recent == 0 || group.recent_node == *node;
                group.recent_node = if is_shared { node.clone() } else { None };
                group.recent += 1;
            }
        }
    }
}

impl Group {
    pub(super) fn causes(&self) -> Vec<(&FinishReason, &usize)> {
        largest_first(&self.causes, |pods| *pods)
    }

    pub(crate) fn is_growing(&self) -> bool {
        self.recent >= SEVERAL
    }
}

pub(crate) fn largest_first<K, V>(
    map: &BTreeMap<K, V>,
    size: impl Fn(&V) -> usize,
) -> Vec<(&K, &V)> {
    let mut entries: Vec<_> = map.iter().collect();
    entries.sort_by_key(|(_, value)| Reverse(size(value)));
    entries
}
