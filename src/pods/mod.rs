//! A node's pods as its kubelet reports them: who is evicted first, and who will not go away.

pub mod advice;
pub mod growth;
pub mod limits;
pub mod order;
pub mod outcomes;
pub mod stuck;
pub mod top;

use evictcast_signals::PodUsage;

use crate::kube::pod_list::ListedPod;
use crate::kube::summary::{PodStats, Summary};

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
        ActivePod { listed, stats, usage: stats.map(|stats| stats.usage(&listed.pod)) }
    };
    pods.iter().filter(|pod| !pod.is_finished()).map(join).collect()
}
