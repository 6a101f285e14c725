//! How to keep a node from evicting. Nothing here has I/O or a clock, so `relieve`, the controller
//! and the simulator all decide alike.

pub mod brakes;
pub mod obstacle;
pub mod plan;
mod planner;
pub mod scheduler;
pub mod shortage;
#[cfg(test)]
mod tests;
pub mod timing;
pub mod watched;

use std::time::Duration;

use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::budget::Allowance;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::scheduling::{NodeSelector, SchedulingPod};
use evictcast_signals::{PodUsage, Resource};
use jiff::Timestamp;
pub use planner::{Situation, plan};

/// A pod that is still there this long after its deadline is stuck, and will free nothing soon.
const STUCK_AFTER: Duration = Duration::from_secs(30);

/// A pod on the node that is to be relieved.
#[derive(Clone, Debug)]
pub struct NodePod {
    pub listed: ListedPod,
    pub scheduling: SchedulingPod,
    /// `None` if the kubelet has no figures for it yet.
    pub usage: Option<PodUsage>,
    pub allowance: Allowance,
    /// For each of its persistent volumes that only some nodes can reach, which those are.
    pub volume_nodes: Result<Vec<NodeSelector>, Unknown>,
}

impl NodePod {
    /// How much more memory it can take before the kernel kills it, if it has grown by so much.
    /// Only the pod's growth is known, so a container's limit counts only if the others are too
    /// small to have had much of that.
    fn room_under_own_limit(&self, growth: i64) -> Option<i64> {
        let pod = &self.listed.pod;
        let usage = self.usage.as_ref()?;
        let of_pod = pod.total_limit(Resource::Memory);
        let of_pod = of_pod.map(|limit| limit.saturating_sub(usage.memory));
        let containers = pod.containers.iter().zip(&usage.containers);
        let of_largest = containers
            .max_by_key(|(_, used)| used.memory)
            .and_then(|(spec, used)| {
                let is_the_grower = usage.memory.saturating_sub(used.memory) < growth / 5;
                let limit = spec.limits.memory.filter(|_| is_the_grower)?;
                Some(limit.value().saturating_sub(used.memory))
            });
        of_pod.into_iter().chain(of_largest).min()
    }

    /// Whether it is on its way out, and not stuck.
    pub fn is_stopping(&self, now: Timestamp) -> bool {
        let deadline = self.listed.deadline;
        deadline.is_some_and(|deadline| now - STUCK_AFTER < deadline)
    }
}
