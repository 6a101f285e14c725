//! Why a pod is left where it is.

use std::time::Duration;

use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::identity::PodId;
use jiff::Timestamp;

use super::NodePod;
use super::scheduler::NoRoom;

#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    Static,
    Critical,
    DaemonSet,
    /// It has no controller.
    NotReplaced,
    /// Its controller is of this kind, which may or may not replace it.
    UnknownController(String),
    Job,
    /// With the annotation's key.
    OptedOut(&'static str),
    BudgetSpent(String),
    SeveralBudgets,
    Pinned,
    /// It tolerates our taint, and is not the culprit. So its replacement may be in the same
    /// danger.
    MayReturn,
    /// A StatefulSet usually makes no pod while an earlier one, such as this, is not ready.
    WaitsFor(PodId),
    NoRoom(NoRoom),
    RoomUnknown(Unknown),
    TooSlow {
        takes: Duration,
    },
    NoFigures,
    Stopping,
    /// The API server would not evict it, in these words.
    Refused(String),
    /// Nothing keeps it here, but the plan does not need it to go.
    NotNeeded,
}

impl Obstacle {
    /// What forbids a move whatever the state of the cluster.
    pub fn of_pod(pod: &NodePod, now: Timestamp) -> Option<Self> {
        let scheduling = &pod.scheduling;
        if pod.listed.pod.is_static {
            return Some(Self::Static);
        }
        if scheduling
            .controller
            .iter()
            .any(|it| it.kind == "DaemonSet")
        {
            return Some(Self::DaemonSet);
        }
        if pod.listed.pod.is_critical() {
            return Some(Self::Critical);
        }
        let Some(controller) = &scheduling.controller else {
            return Some(Self::NotReplaced);
        };
        if let Some(annotation) = scheduling.opt_outs.in_force(scheduling.started, now) {
            return Some(Self::OptedOut(annotation));
        }
        match controller.kind.as_str() {
            "Job" => Some(Self::Job),
            "ReplicaSet" | "StatefulSet" | "ReplicationController" if controller.is_built_in => {
                if scheduling.is_being_deleted {
                    Some(Self::Stopping)
                } else if scheduling.rules.is_pinned {
                    Some(Self::Pinned)
                } else {
                    None
                }
            }
            other => Some(Self::UnknownController(other.to_owned())),
        }
    }

    /// Whether the pod is part of the node. If it grows, it would take whatever others left.
    pub fn is_daemon(&self) -> bool {
        matches!(self, Self::Static | Self::Critical | Self::DaemonSet)
    }
}
