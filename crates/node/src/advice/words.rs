//! The words of each remedy: in full, and short enough for a table.

use std::fmt;

use evictcast_formats::base::number::MEBIBYTE;
use evictcast_formats::base::text::{bytes, count, list, ordinal, span_of};
use evictcast_formats::kube::evictor::Evictor;
use evictcast_formats::kube::identity::{PodId, Workload};
use evictcast_formats::kube::pod::is_name;
use evictcast_formats::kube::relief::MoveRole;
use evictcast_signals::{Quantity, Resource};
use serde::Serialize;

use super::remedy::{
    LimitRises, LimitSetting, NewPlace, NewRequest, OwnLimitHit, Protection, Remedy, Stopgap,
    StorageSetting, Victim,
};
use crate::deaths::leak::Leak;

/// A request up to this fits nearly any node, and needs no word of caution.
const FITS_MOST_NODES: i64 = 2048 * MEBIBYTE;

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

impl fmt::Display for OwnLimitHit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Memory {
                container: Some(name),
                ..
            } => write!(out, "the memory limit of its container {name}"),
            Self::Memory { .. } => out.write_str("its memory limit"),
            Self::Storage(setting) => setting.fmt(out),
        }
    }
}

impl fmt::Display for Victim {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.only_containers[..] {
            [] => {}
            [name] => write!(out, "container {name} of ")?,
            names => write!(out, "containers {} together, of ", list(names))?,
        }
        out.write_str(&self.workload.short_name())
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let words = match self {
            Self::RequestItsUse { victim, request } => &format!(
                "{}. That covers the use that was seen. Pods that are over their requests will \
                 then be evicted before it.{}",
                request.words(victim),
                request.caution()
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
            Self::SuspectLeak {
                workload,
                usage,
                request,
            } => &suspect_leak(workload, *usage, *request),
            Self::FindLeak {
                workload,
                leak,
                stopgap,
            } => &find_leak(workload, *leak, *stopgap),
            Self::StopCulprit {
                workload,
                resource,
                has_limit,
            } => &stop_culprit(workload, *resource, *has_limit),
            Self::RequestPeak {
                workload,
                request,
                peak,
            } => &request_peak(workload, *request, *peak),
            Self::UseLess {
                workload,
                resource,
                need,
                room,
            } => &use_less(workload, *resource, *need, *room),
            Self::RaiseLimit {
                workload,
                limit,
                now,
                enough,
                of_whole_pod,
            } => {
                &(raise_limit(workload, limit, *now, *enough)
                    + &raise_with_it(limit, *of_whole_pod))
            }
            Self::RaiseLimitAhead { setting, enough } => &raise_limit_ahead(*setting, *enough),
            Self::FindDaemon { node, reservation } => &find_daemon(node.as_deref(), *reservation),
            Self::FindDiskUse { node } => &format!(
                "Find what fills the disk of {}: run `evictcast doctor --usage` there. Images, \
                 logs and emptyDirs are the usual causes. If all of it is needed, enlarge the \
                 disk.",
                named_node(node.as_deref())
            ),
            Self::EvictEarlier { node } => &format!(
                "Raise the hard memory threshold and the reservations of {}, so that the kubelet \
                 acts first. `recommend` tries such settings on the node's past. If one pod took \
                 the memory, give that pod a limit.",
                named_node(node.as_deref())
            ),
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
            Self::SurviveDrain(protection) => &survive_drain(*protection),
            Self::RestrainEvictor(evictor) => restrain(*evictor),
            Self::FindTaint => {
                "Find out why the node was tainted, with `kubectl describe node`. A longer \
                 tolerationSeconds rides out short outages."
            }
            Self::SurviveShutdown(protection) => match protection.replicas {
                Some(replicas @ 2..) => &format!(
                    "It has {replicas} replicas. Keep them on different nodes, or off spot \
                     instances."
                ),
                _ => "Run a second replica on another node, or keep the pod off spot instances.",
            },
            Self::GoesWithNode => "Nothing. A DaemonSet's pod comes and goes with its node.",
            Self::DrainFirst => "Drain a node before you remove it.",
            Self::MendProbe { is_startup: true } => {
                "Find why it starts slowly, or raise the startup probe's failureThreshold."
            }
            Self::MendProbe { is_startup: false } => {
                "Find why it failed the liveness probe. If it was only slow, raise the probe's \
                 timeoutSeconds or failureThreshold, and give a slow start a startupProbe."
            }
            Self::MendStart {
                is_short_of_memory: true,
            } => {
                "Raise its memory limit, which is too low for the runtime to start it. Check its \
                 unit: 512m is half a byte, and 512Mi is meant."
            }
            Self::MendStart { .. } => {
                "Mend what that message names, in the container's command, image or mounts. There \
                 is no log to read."
            }
            Self::ReadLogs {
                pod,
                container,
                is_previous,
            } => &read_logs(pod, container.as_deref(), *is_previous),
        };
        out.write_str(words)
    }
}

impl Remedy {
    /// One line, which starts with what is to be changed.
    pub fn brief(&self) -> String {
        let of = |workload: &Workload, change: &str| format!("{}: {change}", workload.short_name());
        let on = |node: &Option<String>, change: &str| match node {
            Some(node) => format!("Node {node}: {change}"),
            None => format!("Its node: {change}"),
        };
        match self {
            Self::RequestPeak {
                workload, request, ..
            } => of(workload, &request.brief()),
            Self::RequestItsUse { victim, request } => of(&victim.workload, &request.brief()),
            Self::MoveBack {
                victim,
                request,
                priority,
                ..
            } => {
                let mut changes: Vec<String> = request.iter().map(|it| it.brief()).collect();
                changes.extend(priority.map(|priority| format!("priority {priority}")));
                of(&victim.workload, &changes.join(", and "))
            }
            Self::NothingSpares(Victim { workload, .. }) | Self::UseLess { workload, .. } => {
                of(workload, "use less, or get larger nodes")
            }
            Self::SuspectLeak { workload, .. } => of(workload, "look for a leak, or set a limit"),
            Self::FindLeak { workload, leak, .. } => leaks(workload, *leak),
            Self::StopCulprit {
                workload, resource, ..
            } => of(workload, &format!("stop its growth in {}", resource.name())),
            Self::RaiseLimit {
                workload,
                limit,
                now,
                enough,
                ..
            } => {
                let (name, doubt) = match limit {
                    OwnLimitHit::Memory {
                        is_certain: false, ..
                    } => ("memory limit", ", if its node had room"),
                    OwnLimitHit::Memory { .. } => ("memory limit", ""),
                    OwnLimitHit::Storage(StorageSetting::EmptyDir(_)) => ("sizeLimit", ""),
                    OwnLimitHit::Storage(_) => ("storage limit", ""),
                };
                let change = match enough {
                    Some(enough) => format!("{name} {}{}", Quantity::bytes(*enough), not(*now)),
                    None => format!("raise its {name}"),
                };
                of(workload, &(change + doubt))
            }
            Self::FindDaemon { node, .. } => on(node, "find the daemon that grows"),
            Self::FindDiskUse { node } => on(node, "find what fills its disk"),
            Self::EvictEarlier { node } => on(node, "make its kubelet evict earlier"),
            other => other.to_string(),
        }
    }
}

/// In JSON a remedy is its sentences.
impl Serialize for Remedy {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

fn named_node(node: Option<&str>) -> String {
    node.map_or("its node".to_owned(), |name| format!("node {name}"))
}

/// To follow a new figure.
fn not(now: Option<i64>) -> String {
    match now {
        Some(now @ 1..) => format!(", not {}", Quantity::bytes(now)),
        _ => String::new(),
    }
}

impl NewRequest {
    fn words(self, whom: impl fmt::Display) -> String {
        let limit = match self.limit_rises {
            LimitRises::No => "",
            LimitRises::Yes => ", with its limit raised to match",
            LimitRises::IfLower => ", with any limit at least as high",
        };
        format!(
            "Request {} of {} for {whom}{limit}",
            Quantity::bytes(self.amount),
            self.resource.name()
        )
    }

    fn brief(self) -> String {
        let mut words = match self.limit_rises {
            LimitRises::Yes => format!("request and limit {}", Quantity::bytes(self.amount)),
            _ => format!("request {}", Quantity::bytes(self.amount)),
        };
        if self.resource != Resource::Memory {
            words += &format!(" of {}", self.resource.name());
        }
        words + &not(self.now)
    }

    fn caution(self) -> &'static str {
        if self.fills_node {
            " That is all the room that its node has, so it has less margin than it should."
        } else if self.is_known_to_fit || self.amount <= FITS_MOST_NODES {
            ""
        } else {
            " Check first that your nodes have that much."
        }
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
    words + request.map_or("", NewRequest::caution)
}

fn find_daemon(node: Option<&str>, reservation: Option<i64>) -> String {
    let by = reservation.map(|amount| format!(" by {}", Quantity::bytes(amount)));
    format!(
        "Find the daemon that grew on {}, with `systemd-cgtop`. If it must grow, raise \
         systemReserved{}.",
        named_node(node),
        by.unwrap_or_default()
    )
}

fn suspect_leak(workload: &Workload, usage: i64, request: i64) -> String {
    let against = match usage.checked_div(request) {
        Some(times) => format!("{times} times its request"),
        None => "with no request".to_owned(),
    };
    format!(
        "Look for a leak in {}, or give it a memory limit. It used {}, {against}, and has no \
         memory limit. A higher request alone would not stop its growth, and may fit no node.",
        workload.short_name(),
        bytes(usage)
    )
}

fn leaks(workload: &Workload, leak: Leak) -> String {
    format!("{} {}", workload.short_name(), leak_rate(leak))
}

/// As in "leaks 80Mi an hour".
pub fn leak_rate(leak: Leak) -> String {
    let verb = if leak.is_certain() {
        "leaks"
    } else {
        "probably leaks"
    };
    // A rate for an hour would mislead about something that dies in minutes.
    let rate = if leak.seconds < 3600 {
        format!("{} a minute", bytes(leak.per_hour / 60))
    } else {
        format!("{} an hour", bytes(leak.per_hour))
    };
    format!("{verb} {rate}")
}

/// In one unit or two, since it is only a projection.
pub fn roughly(seconds: i64) -> String {
    let unit = if seconds >= 3 * 3600 {
        3600
    } else if seconds >= 2 * 3600 {
        600
    } else {
        60
    };
    span_of((seconds.saturating_add(unit / 2) / unit).max(1) * unit)
}

fn find_leak(workload: &Workload, leak: Leak, stopgap: Option<Stopgap>) -> String {
    let mut words = format!(
        "{}: its memory grew steadily for {}, and never levelled off. Find the leak.",
        leaks(workload, leak),
        roughly(leak.seconds)
    );
    match stopgap {
        Some(Stopgap::HigherLimit { now, higher }) => {
            words += &format!(
                " A limit of {} would last about {}, where {} lasts {}.",
                Quantity::bytes(higher),
                roughly(leak.lasts(higher)),
                Quantity::bytes(now),
                roughly(leak.lasts(now))
            );
        }
        Some(Stopgap::SafeLimit(limit)) => {
            words += &format!(
                " Until then a memory limit of {} would spare its neighbours, by killing it about \
                 every {}.",
                Quantity::bytes(limit),
                roughly(leak.lasts(limit))
            );
        }
        None => words += " No request or limit is enough for a leak.",
    }
    words
}

fn stop_culprit(workload: &Workload, resource: Resource, has_limit: bool) -> String {
    let name = workload.short_name();
    match resource {
        Resource::Pids => format!(
            "Stop the growth of {name}, and set the kubelet's podPidsLimit, so that no pod can \
             take every PID."
        ),
        Resource::Inodes => {
            format!("Make {name} keep fewer files. Kubernetes has no limit on them.")
        }
        Resource::Memory | Resource::Storage => {
            let limit = if has_limit {
                "A lower limit"
            } else {
                "A limit"
            };
            format!(
                "Stop the growth of {name}, or request all the {} that it needs. {limit} would \
                 spare its neighbours by killing it.",
                resource.name()
            )
        }
    }
}

fn request_peak(workload: &Workload, request: NewRequest, peak: i64) -> String {
    let when = if workload.is_batch() {
        " in each such run"
    } else {
        ""
    };
    let mut words = format!(
        "{}, so that the scheduler leaves room for it. It used up to {}, and a limit under that \
         would kill it{when}.",
        request.words(workload.short_name()),
        bytes(peak)
    );
    if request.resource == Resource::Storage && !workload.is_batch() {
        words += " If it never stops writing, make it delete old files instead.";
    }
    words + request.caution()
}

fn raise_limit(
    workload: &Workload,
    limit: &OwnLimitHit,
    now: Option<i64>,
    enough: Option<i64>,
) -> String {
    let name = workload.short_name();
    let from = now.map(|now| format!(" from {}", Quantity::bytes(now)));
    let change = format!("{limit}{}{}", from.unwrap_or_default(), to_at_least(enough));
    match limit {
        OwnLimitHit::Memory {
            is_certain: false, ..
        } => format!(
            "It may have hit its own limit. If so, make {name} use less, or raise {change}."
        ),
        OwnLimitHit::Memory { .. } => {
            format!("Make {name} use less, or raise {change}. No request or priority helps.")
        }
        OwnLimitHit::Storage(_) => {
            format!("Make {name} write less, or raise {change}. No request or priority helps.")
        }
    }
}

fn raise_with_it(limit: &OwnLimitHit, of_whole_pod: Option<i64>) -> String {
    let Some(size) = of_whole_pod.map(Quantity::bytes) else {
        return String::new();
    };
    match limit {
        OwnLimitHit::Memory { .. } => {
            format!(" The limit of the pod as a whole must rise to {size} with it.")
        }
        OwnLimitHit::Storage(_) => format!(
            " Its ephemeral-storage limit counts the emptyDir too, and must rise to {size} with it."
        ),
    }
}

fn use_less(workload: &Workload, resource: Resource, need: Option<i64>, room: i64) -> String {
    let why = match need {
        Some(need) => format!("It needs over {}, and its node has room for", bytes(need)),
        None => "A higher limit cannot help, since its node has room for only".to_owned(),
    };
    format!(
        "Make {} use less {}, or run it on larger nodes. {why} {}.",
        workload.short_name(),
        resource.name(),
        bytes(room)
    )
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

fn survive_drain(protection: Protection) -> String {
    match (protection.has_budget, protection.replicas) {
        (Some(true), Some(replicas @ 2..)) => format!(
            "Nothing. It has a PodDisruptionBudget and {}, so such a move causes no outage.",
            count(replicas, "replica")
        ),
        (Some(true), _) => {
            "It has a PodDisruptionBudget. With a second replica, such a move causes no outage."
                .to_owned()
        }
        (Some(false), Some(replicas @ 2..)) => format!(
            "Give it a PodDisruptionBudget, so that its {replicas} replicas are not all moved at \
             once."
        ),
        (Some(false), Some(_)) => {
            "Give it a PodDisruptionBudget and a second replica, so that such a move causes no \
             outage."
                .to_owned()
        }
        (Some(false), None) | (None, _) => {
            "Nothing, if it has a PodDisruptionBudget and a second replica. Such a move then \
             causes no outage."
                .to_owned()
        }
    }
}

fn restrain(evictor: Evictor) -> &'static str {
    match evictor {
        Evictor::Karpenter => {
            "If such moves hurt, annotate its pods with karpenter.sh/do-not-disrupt: \"true\", or \
             change the NodePool's disruption settings."
        }
        Evictor::ClusterAutoscaler => {
            "If such moves hurt, annotate its pods with \
             cluster-autoscaler.kubernetes.io/safe-to-evict: \"false\"."
        }
        Evictor::Vpa => {
            "If such moves hurt, set its VerticalPodAutoscaler's updateMode to Initial, which \
             sizes only new pods."
        }
        Evictor::Descheduler => {
            "If such moves hurt, leave its namespace or its labels out of the descheduler's \
             policy."
        }
        Evictor::Evictcast => {
            "If such moves hurt, annotate its pods with evictcast/do-not-move: \"true\"."
        }
    }
}

fn read_logs(pod: &PodId, container: Option<&str>, is_previous: bool) -> String {
    // A saved file can give a pod any name, and one that Kubernetes would refuse must not reach a
    // shell.
    let argument = |name: &'_ str| if is_name(name) { name } else { "NAME" }.to_owned();
    let mut command = "kubectl logs".to_owned();
    if !pod.namespace.is_empty() {
        command += &format!(" -n {}", argument(&pod.namespace));
    }
    command += &format!(" {}", argument(&pod.name));
    if let Some(container) = container {
        command += &format!(" -c {}", argument(container));
    }
    if is_previous {
        command += " --previous";
    }
    format!("Read its last logs with `{command}`.")
}
