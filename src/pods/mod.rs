//! A node's pods as its kubelet reports them: who is evicted first, and who will not go away.

pub mod advice;
pub mod growth;
mod json;
pub mod leaders;
pub mod list;
pub mod message;
pub mod order;
pub mod stuck;
pub mod summary;
pub mod traces;

use evictcast_signals::{PodRules, PodUsage, StorageLimit};

use list::Listed;
use summary::{PodStats, Summary};

/// The most that is read of `/pods` or `/stats/summary`, or of a saved copy.
pub const SIZE_LIMIT: u32 = 64 << 20;
/// The share of a storage limit from which a pod counts as near it.
const NEAR: f64 = 0.8;

/// A pod that the eviction manager would consider, with its figures if the kubelet has any.
pub struct Active<'a> {
    pub listed: &'a Listed,
    pub stats: Option<&'a PodStats>,
    pub usage: Option<PodUsage>,
}

/// The pods that have not finished, after `GetActivePods`. Those being deleted count.
pub fn active<'a>(pods: &'a [Listed], summary: &'a Summary) -> Vec<Active<'a>> {
    let join = |listed: &'a Listed| {
        let stats = summary.pods.get(&listed.uid);
        Active { listed, stats, usage: stats.map(|stats| stats.usage(&listed.pod)) }
    };
    pods.iter().filter(|pod| !pod.is_finished()).map(join).collect()
}

pub struct NearLimit<'a> {
    pub pod: &'a Listed,
    pub limit: StorageLimit<'a>,
    /// Use as a share of the limit. Above 1 the pod is evicted at the next pass.
    pub share: f64,
}

/// The storage limits that are nearly used up, fullest first.
pub fn near_limits<'a>(rules: &PodRules, pods: &[Active<'a>]) -> Vec<NearLimit<'a>> {
    let mut near = Vec::new();
    for Active { listed: pod, usage, .. } in pods {
        let limits = usage.iter().flat_map(|usage| rules.storage_limits(&pod.pod, usage));
        let mut limits: Vec<_> = limits.collect();
        // A pod's only limited container has the pod's limit, and never more use than the pod.
        limits.dedup_by(|own, whole| {
            whole.name.is_empty() && own.limit == whole.limit && own.usage <= whole.usage
        });
        near.extend(limits.into_iter().map(|limit| NearLimit {
            pod,
            limit,
            share: limit.usage as f64 / limit.limit.value().max(1) as f64,
        }));
    }
    near.retain(|near| near.share >= NEAR);
    near.sort_by(|a, b| b.share.total_cmp(&a.share));
    near
}
