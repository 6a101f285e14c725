//! What the planner has chosen for one node.

use std::time::Duration;

use evictcast_formats::kube::budget::BudgetCover;
use evictcast_formats::kube::identity::{PodId, Workload};
use evictcast_formats::kube::relief::MoveRole;
use evictcast_formats::page_cause::Victim;

use super::obstacle::Obstacle;
use super::shortage::NodeShortage;

#[derive(Clone, Debug)]
pub struct ReliefPlan {
    pub node: String,
    pub shortage: NodeShortage,
    /// The pods that the kubelet would evict, in turn. If there is a culprit, these come before
    /// it.
    pub victims: Vec<Victim>,
    pub moves: Vec<Move>,
    /// Every other pod of the node.
    pub left_alone: Vec<LeftAlone>,
    pub prospect: Prospect,
    /// What else the node is short of. This plan is not for those.
    pub other_shortages: Vec<NodeShortage>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    pub pod: PodId,
    pub uid: String,
    pub workload: Workload,
    /// The uid of what will replace it.
    pub controller: String,
    pub role: MoveRole,
    pub frees: i64,
    /// The share of the fall that goes with it.
    pub share_of_fall: f64,
    /// The longest that it may take to stop.
    pub stops_within: Duration,
    pub budget: BudgetCover,
    pub nodes_with_room: usize,
    /// Whether it tolerates our taint, so that the scheduler may put it back.
    pub may_return: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LeftAlone {
    pub pod: PodId,
    /// Set if the plan would have moved it.
    pub role: Option<MoveRole>,
    pub obstacle: Obstacle,
}

/// What the plan comes to.
#[derive(Clone, Debug, PartialEq)]
pub enum Prospect {
    Relieves,
    /// The growth goes on, and will have used what the moves free after this long.
    BuysTime(Duration),
    /// The moves do not free what the kubelet will reclaim.
    FallsShort,
    /// The culprit is stopping, or enough other pods are.
    AlreadyUnderWay,
    /// The culprit has gone, and the figures do not yet show what that has done.
    CulpritGone,
    /// The kernel will kill the culprit at its own limit before the node is short.
    MeetsOwnLimit,
    DaemonGrows,
    OutsidePods,
    /// All the pods that the kubelet can evict hold only this much.
    PodsHoldTooLittle(i64),
    /// Moving would help, but no pod that matters can be moved.
    Blocked,
}

/// The pods' figures and the node's are never of quite the same moments, so a culprit seldom
/// accounts for all of a fall. A share that is smaller than this is taken for that.
const UNEXPLAINED: f64 = 0.2;

/// The share of a fall that goes on, once pods with so much of it have stopped.
pub fn remaining_share(stopped: f64) -> f64 {
    let share = 1.0 - stopped;
    if share < UNEXPLAINED { 0.0 } else { share }
}

impl ReliefPlan {
    /// Whether the node will be spared an eviction although we do nothing.
    pub fn needs_nothing(&self) -> bool {
        let is_spared = matches!(
            self.prospect,
            Prospect::AlreadyUnderWay | Prospect::MeetsOwnLimit
        );
        is_spared && self.other_shortages.is_empty()
    }

    /// Whether there is no move to make although the node needs one.
    pub fn is_hopeless(&self) -> bool {
        self.moves.is_empty() && !self.needs_nothing() && self.prospect != Prospect::CulpritGone
    }
}
