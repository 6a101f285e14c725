//! Each change that we advise, and its words.

use std::fmt;

use evictcast_formats::base::text::ordinal;
use evictcast_formats::kube::identity::{PodId, Workload};
use evictcast_formats::kube::message::empty_dir_name;
use evictcast_formats::kube::pod::is_name;
use evictcast_formats::kube::relief::MoveRole;
use evictcast_formats::storage::death::Death;
use evictcast_signals::{Quantity, Resource};
use serde::Serialize;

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
    RequestWhatItWrites(Workload),
    LimitCulprit {
        workload: Workload,
        resource: Resource,
        has_limit: bool,
        safe_limit: Option<i64>,
    },
    /// For a workload that runs to an end, and so has a peak. A limit under that would kill it.
    RequestPeak {
        workload: Workload,
        resource: Resource,
        amount: i64,
    },
    FindDaemon {
        reservation: i64,
    },
    FindDiskUse,
    RaiseStorageLimit {
        limit: StorageSetting,
        enough: Option<i64>,
    },
    RaiseMemoryLimit {
        is_pods_limit: bool,
        enough: Option<i64>,
    },
    PerhapsRaiseMemoryLimit {
        enough: Option<i64>,
    },
    /// For a pod that is still alive.
    RaiseLimitAhead {
        setting: LimitSetting,
        enough: i64,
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
    AddDisruptionBudget,
    /// `relieve` or the controller moved it.
    AfterOurMove(MoveRole),
    FindTaint,
    SurviveShutdown,
    DrainFirst,
    ReadLogs(PodId),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Victim {
    pub workload: Workload,
    /// Whether the advice is only for those of its containers that were over their requests.
    pub is_some_containers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NewRequest {
    pub resource: Resource,
    pub amount: i64,
    /// A request may not be above its limit.
    pub needs_higher_limit: bool,
}

/// Where a pod would have stood in line after a change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewPlace {
    pub place: usize,
    /// Whether it would have been the last of the pods that are known, and there were more.
    pub may_be_later: bool,
    pub next: Option<PodId>,
}

/// What sets a limit of a pod's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LimitSetting {
    Memory,
    SizeLimit,
    EphemeralStorage,
    SumOfEphemeralStorage,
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

impl fmt::Display for StorageSetting {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::EmptyDir(volume) => write!(out, "the sizeLimit of its emptyDir {volume}"),
            Self::EphemeralStorage => out.write_str("its ephemeral-storage limit"),
            Self::Unknown => {
                out.write_str("its ephemeral-storage limit or its emptyDir's sizeLimit")
            }
        }
    }
}

impl fmt::Display for Victim {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.is_some_containers {
            out.write_str("those containers of ")?;
        }
        out.write_str(&self.workload.short_name())
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let words = match self {
            Self::RequestItsUse { victim, request } => &format!(
                "{}. That is a fifth more than it used, and puts it behind every pod that is over \
                 its request.",
                request.words(victim)
            ),
            Self::MoveBack {
                victim,
                request,
                priority,
                outcome,
            } => &move_back(victim, *request, *priority, outcome),
            Self::NothingSpares(victim) => &format!(
                "No request or priority would have spared {victim}. It must use less, or its node \
                 needs more room."
            ),
            Self::RequestWhatItWrites(workload) => &format!(
                "Request as much ephemeral-storage for {} as it writes, volumes included.",
                workload.short_name()
            ),
            Self::LimitCulprit {
                workload,
                resource,
                has_limit,
                safe_limit,
            } => &limit_culprit(workload, *resource, *has_limit, *safe_limit),
            Self::RequestPeak {
                workload,
                resource,
                amount,
            } => &format!(
                "Request {} of {} for {}, so that the scheduler leaves room for it.",
                Quantity::bytes(*amount),
                resource.name(),
                workload.short_name()
            ),
            Self::FindDaemon { reservation } => &format!(
                "Find the daemon that grew, with `systemd-cgtop` on the node. If it must, raise \
                 systemReserved by {}.",
                Quantity::bytes(*reservation)
            ),
            Self::FindDiskUse => {
                "Find what grew with `evictcast doctor --usage` on the node. Images are the usual \
                 cause."
            }
            Self::RaiseStorageLimit { limit, enough } => &format!(
                "Write less, or raise {limit}{}. No request or priority helps.",
                to_at_least(*enough)
            ),
            Self::RaiseMemoryLimit {
                is_pods_limit,
                enough,
            } => {
                let whose = if *is_pods_limit { "the pod's" } else { "its" };
                &format!(
                    "Use less, or raise {whose} memory limit{}. No request or priority helps.",
                    to_at_least(*enough)
                )
            }
            Self::PerhapsRaiseMemoryLimit { enough } => &format!(
                "If its node had memory to spare, use less or raise the memory limit{}.",
                to_at_least(*enough)
            ),
            Self::RaiseLimitAhead { setting, enough } => &raise_limit_ahead(*setting, *enough),
            Self::EvictEarlier { node } => {
                let node = node
                    .as_ref()
                    .map_or("its node".to_owned(), |name| format!("node {name}"));
                &format!(
                    "Raise the hard memory threshold and the reservations of {node}, so that the \
                     kubelet acts first. `recommend` gives the figures."
                )
            }
            Self::RelievePressure {
                admits_with_request,
            } => {
                let exception = if *admits_with_request {
                    " A pod with a memory request is still admitted."
                } else {
                    ""
                };
                &format!(
                    "Deal with the node's pressure. The scheduler avoids such a node, unless a \
                     pod names it or tolerates its taint.{exception}"
                )
            }
            Self::LeaveToScheduler => {
                "Leave spec.nodeName to the scheduler, or lower the pod's requests."
            }
            Self::ReadRejection => {
                "The message in the pod's status says what to mend. Its controller will have made \
                 another pod."
            }
            Self::MatchPreemptor => {
                "Add capacity, or give this pod a priority class as high as that pod's."
            }
            Self::AfterOurMove(MoveRole::Culprit) => {
                "Find what makes this workload grow, since its replacement will do the same. If it \
                 really needs that much, raise its request."
            }
            Self::AfterOurMove(MoveRole::Victim) => {
                "Stop what made the node run short. A pod that requests all that it uses is among \
                 the last to be evicted."
            }
            Self::AddDisruptionBudget => {
                "Give the workload a PodDisruptionBudget and a second replica, so that such moves \
                 cause no outage."
            }
            Self::FindTaint => {
                "Find out why the node was tainted, with `kubectl describe node`. A longer \
                 tolerationSeconds rides out short outages."
            }
            Self::SurviveShutdown => {
                "Run a second replica on another node, or keep the pod off spot instances."
            }
            Self::DrainFirst => {
                "Drain a node before you remove it, and run a second replica on another node."
            }
            Self::ReadLogs(pod) => &format!(
                "Read its last words with `kubectl logs -n {} {} --previous`.",
                as_argument(&pod.namespace),
                as_argument(&pod.name)
            ),
        };
        out.write_str(words)
    }
}

/// A saved file can give a pod any name, and one that Kubernetes would refuse must not reach a
/// shell.
fn as_argument(name: &str) -> &str {
    if is_name(name) { name } else { "NAME" }
}

/// In JSON a remedy is its sentences.
impl Serialize for Remedy {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl NewRequest {
    fn words(self, victim: &Victim) -> String {
        let limit = if self.needs_higher_limit {
            ", with a limit as high"
        } else {
            ""
        };
        format!(
            "Request {} of {} for {victim}{limit}",
            Quantity::bytes(self.amount),
            self.resource.name()
        )
    }
}

fn move_back(
    victim: &Victim,
    request: Option<NewRequest>,
    priority: Option<i64>,
    outcome: &NewPlace,
) -> String {
    let mut words = match request {
        Some(request) => request.words(victim),
        None => format!("Give {victim}"),
    };
    if let Some(priority) = priority {
        if request.is_some() {
            words += " and give it";
        }
        words += &format!(" a priority of {priority}");
    }
    let or_later = if outcome.may_be_later {
        " or later"
    } else {
        ""
    };
    words += &format!(
        ", which would have put it {} in line{or_later}.",
        ordinal(outcome.place)
    );
    if let Some(next) = &outcome.next {
        words += &format!(" {next} would have gone instead.");
    }
    words
}

fn limit_culprit(
    workload: &Workload,
    resource: Resource,
    has_limit: bool,
    safe_limit: Option<i64>,
) -> String {
    let name = workload.short_name();
    let mut words = if has_limit {
        format!(
            "Lower the {} limit of {name}, or stop its growth.",
            resource.name()
        )
    } else {
        let limit = match resource {
            Resource::Memory => "a memory limit",
            Resource::Pids => "a limit on PIDs, with the kubelet's podPidsLimit",
            Resource::Storage | Resource::Inodes => "an ephemeral-storage limit",
        };
        format!("Give {name} {limit}.")
    };
    if let Some(limit) = safe_limit {
        words += &format!(
            " {} would have kept the node above its threshold, with a fifth to spare.",
            Quantity::bytes(limit)
        );
    }
    words
}

fn raise_limit_ahead(setting: LimitSetting, enough: i64) -> String {
    let name = match setting {
        LimitSetting::Memory => "memory limit",
        LimitSetting::SizeLimit => "sizeLimit",
        LimitSetting::EphemeralStorage => "ephemeral-storage limit",
        LimitSetting::SumOfEphemeralStorage => "sum of the ephemeral-storage limits",
    };
    let verb = if setting == LimitSetting::Memory {
        "use"
    } else {
        "write"
    };
    format!(
        "Raise the {name}{}, or {verb} less. No request or priority helps.",
        to_at_least(Some(enough))
    )
}

fn to_at_least(bytes: Option<i64>) -> String {
    bytes
        .map(|bytes| format!(" to {} or more", Quantity::bytes(bytes)))
        .unwrap_or_default()
}
