//! Each change that we advise.

use evictcast_formats::kube::evictor::Evictor;
use evictcast_formats::kube::identity::{PodId, Workload};
use evictcast_formats::kube::message::empty_dir_name;
use evictcast_formats::kube::relief::MoveRole;
use evictcast_formats::storage::death::Death;
use evictcast_signals::Resource;

use crate::deaths::leak::Leak;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// The other pods are not known, so only the pod's own use can be covered.
    RequestItsUse {
        victim: Victim,
        request: NewRequest,
    },
    /// At least one of the request and the priority is set.
    MoveBack {
        victim: Victim,
        request: Option<NewRequest>,
        priority: Option<i64>,
        outcome: NewPlace,
    },
    NothingSpares(Victim),
    /// For a victim that used many times its request, and that nothing else explains.
    SuspectLeak {
        workload: Workload,
        usage: i64,
        request: i64,
    },
    FindLeak {
        workload: Workload,
        leak: Leak,
        stopgap: Option<Stopgap>,
    },
    /// For a culprit whose use is not known, or cannot be requested.
    StopCulprit {
        workload: Workload,
        resource: Resource,
        has_limit: bool,
    },
    /// For a culprit that needs what it takes. A limit under its peak would kill it.
    RequestPeak {
        workload: Workload,
        request: NewRequest,
        peak: i64,
    },
    /// No size would fit the node.
    UseLess {
        workload: Workload,
        resource: Resource,
        /// `None` if all that is known is that its limit is beyond the node's room already.
        need: Option<i64>,
        room: i64,
    },
    RaiseLimit {
        workload: Workload,
        limit: OwnLimitHit,
        now: Option<i64>,
        enough: Option<i64>,
        /// What a limit of the pod as a whole must rise to with it.
        of_whole_pod: Option<i64>,
    },
    /// For a pod that is still alive.
    RaiseLimitAhead {
        setting: LimitSetting,
        enough: i64,
    },
    FindDaemon {
        node: Option<String>,
        /// The memory that it took, with a margin.
        reservation: Option<i64>,
    },
    FindDiskUse {
        node: Option<String>,
    },
    EvictEarlier {
        node: Option<String>,
    },
    RelievePressure {
        admits_with_request: bool,
    },
    LeaveToScheduler,
    ReadRejection,
    MatchPreemptor,
    SurviveDrain(Protection),
    RestrainEvictor(Evictor),
    /// `relieve` or the controller moved it.
    AfterOurMove(MoveRole),
    FindTaint,
    SurviveShutdown(Protection),
    GoesWithNode,
    DrainFirst,
    MendProbe {
        is_startup: bool,
    },
    MendStart {
        is_short_of_memory: bool,
    },
    ReadLogs {
        pod: PodId,
        container: Option<String>,
        is_previous: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Victim {
    pub workload: Workload,
    /// The containers that were over their requests, if the advice is only for those.
    pub only_containers: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NewRequest {
    pub resource: Resource,
    pub amount: i64,
    /// What it requests now.
    pub now: Option<i64>,
    /// A request may not be above its limit.
    pub limit_rises: LimitRises,
    /// Whether the node is known to have that much.
    pub is_known_to_fit: bool,
    /// Whether it gave up some of its margin to fit.
    pub fills_node: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LimitRises {
    No,
    Yes,
    /// Its limit is not known, or only some of its containers have one.
    IfLower,
}

/// A limit to live with until a leak is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stopgap {
    /// It is killed at the limit that it has now.
    HigherLimit { now: i64, higher: i64 },
    /// It fills its node, and this would stop it in time.
    SafeLimit(i64),
}

/// Where a pod would have stood in line after a change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewPlace {
    pub place: usize,
    /// Whether it would have been the last of the pods that are known, and there were more.
    pub may_be_later: bool,
    pub next: Option<PodId>,
}

/// What keeps a workload up while one of its pods is moved. Each is `None` if it is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Protection {
    pub has_budget: Option<bool>,
    pub replicas: Option<usize>,
}

/// What sets a limit of a pod's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LimitSetting {
    Memory,
    SizeLimit,
    EphemeralStorage,
    SumOfEphemeralStorage,
}

/// The limit that a pod died at.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OwnLimitHit {
    Memory {
        /// `None` for the limit of the pod as a whole.
        container: Option<String>,
        /// Otherwise it may have been the node's memory that ran out.
        is_certain: bool,
    },
    Storage(StorageSetting),
}

/// Which of its storage limits a pod passed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StorageSetting {
    EmptyDir(String),
    EphemeralStorage,
    Unknown,
}

impl StorageSetting {
    pub fn of(death: &Death) -> Self {
        match empty_dir_name(&death.message) {
            Some(volume) => Self::EmptyDir(volume.to_owned()),
            None if death.message.is_empty() => Self::Unknown,
            None => Self::EphemeralStorage,
        }
    }
}

/// The figures that a remedy has the user write. Each is `None` if it stays as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NewSizes {
    pub request: Option<i64>,
    pub limit: Option<i64>,
}

impl Remedy {
    pub fn sizes(&self) -> NewSizes {
        let of_limit = |limit| NewSizes {
            request: None,
            limit,
        };
        match self {
            Self::RequestItsUse { request, .. }
            | Self::RequestPeak { request, .. }
            | Self::MoveBack {
                request: Some(request),
                ..
            } => NewSizes {
                request: Some(request.amount),
                limit: (request.limit_rises == LimitRises::Yes).then_some(request.amount),
            },
            Self::RaiseLimit { enough, .. } => of_limit(*enough),
            Self::FindLeak {
                stopgap:
                    Some(Stopgap::HigherLimit { higher: limit, .. } | Stopgap::SafeLimit(limit)),
                ..
            } => of_limit(Some(*limit)),
            _ => NewSizes::default(),
        }
    }
}
