//! A node's pods as its kubelet reports them: who is evicted first, and who will not go away.

pub mod growth;
pub mod limit_watch;
pub mod limits;
pub mod live_blame;
pub mod memory_limits;
pub mod order;
pub mod page_causes;
pub(crate) mod storage_limits;
pub mod stuck;
pub mod top;

use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::summary::{PodStats, Summary};
use evictcast_signals::{PodRules, PodUsage};
use jiff::Timestamp;
use limits::OwnLimit;

/// A pod that the eviction manager would consider, with its figures if the kubelet has any.
pub struct ActivePod<'a> {
    pub listed: &'a ListedPod,
    pub stats: Option<&'a PodStats>,
    pub usage: Option<PodUsage>,
}

/// The pods that have not finished, after `GetActivePods`. Those being deleted count.
pub fn active<'a>(pods: &'a [ListedPod], summary: &'a Summary) -> Vec<ActivePod<'a>> {
    let join = |listed: &'a ListedPod| {
        let stats = summary.pods.get(&listed.uid);
        ActivePod {
            listed,
            stats,
            usage: stats.map(|stats| stats.usage(&listed.pod)),
        }
    };
    pods.iter()
        .filter(|pod| !pod.is_finished())
        .map(join)
        .collect()
}

/// Every limit of these pods, with its use as the kubelet gives it at the time `now`.
pub fn own_limits<'a>(
    rules: &PodRules,
    pods: &[ActivePod<'a>],
    now: Option<Timestamp>,
) -> Vec<OwnLimit<'a>> {
    pods.iter()
        .flat_map(|pod| {
            storage_limits::of(rules, pod)
                .into_iter()
                .chain(memory_limits::of(pod, now))
        })
        .collect()
}
