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
use evictcast_signals::PodUsage;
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
    /// Whether it is on its way out, so that what it holds will soon be free.
    pub fn is_stopping(&self, now: Timestamp) -> bool {
        let deadline = self.listed.deadline;
        deadline.is_some_and(|deadline| now - STUCK_AFTER < deadline)
    }
}
