//! What a check of manifests can find, and its words.

use std::fmt;

use evictcast_formats::base::text::{bytes, count, some_of};
use evictcast_formats::kube::limit_range::Objection;
use evictcast_node::advice::line::Standing;
use evictcast_node::advice::size_for;
use evictcast_signals::{Quantity, Resource, Signal};

/// The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    Danger,
    Unchecked,
    Caution,
}

/// What a limit is of.
pub(super) enum Limited {
    Container(String, Resource),
    Pod(Resource),
    EmptyDir(String),
}

pub(super) enum Finding {
    LimitUnderPeak {
        what: Limited,
        limit: i64,
        peak: i64,
    },
    FirstVictim {
        used: i64,
        request: i64,
        standing: Standing,
        before: usize,
    },
    VolumeOverDisk {
        volume: String,
        limit: i64,
        smallest: i64,
        nodes: usize,
        of: usize,
    },
    PushesNodesOver {
        signal: Signal,
        takes: i64,
        /// With the other daemons of the same change.
        all_take: i64,
        nodes: Vec<String>,
        of: usize,
    },
    Refused(Objection),
    RequestOverLimit(Limited),
    FitsNoNode {
        resource: Resource,
        request: i64,
        room: i64,
    },
    FilesOverMemoryLimit {
        volume: String,
        need: i64,
        limit: i64,
    },

    PeakUnknown(Limited),
    MayBeRenamed(String),
    FilesInMemoryUnknown(String),
    UseUnknown,
    NeighboursUnknown {
        used: i64,
        request: i64,
    },
    PriorityUnknown {
        class: String,
        is_new: bool,
    },
    DisksUnknown(String),
    NodesUnknown,
    NodesNotPlayed {
        nodes: usize,
        of: usize,
    },
    DaemonUnbounded,

    LimitNearPeak {
        what: Limited,
        limit: i64,
        peak: i64,
    },
    OverRequest {
        used: i64,
        request: i64,
    },
    FirstAtLimit {
        limit: i64,
        request: i64,
        standing: Standing,
    },
    NoLimitToGoBy,
    NewContainer(String),
    ThresholdsAssumed(usize),
    Autoscaled(String),
}

impl Finding {
    /// For a limit that is new or lower. `seen` is the most that is known to have been used, and
    /// `is_peak` whether nothing higher can have been missed.
    pub(super) fn of_limit(
        what: Limited,
        limit: i64,
        seen: Option<i64>,
        is_peak: bool,
    ) -> Option<Self> {
        match seen {
            Some(peak) if peak >= limit => Some(Self::LimitUnderPeak { what, limit, peak }),
            Some(peak) if is_peak => (limit < peak.saturating_add(peak / 10))
                .then_some(Self::LimitNearPeak { what, limit, peak }),
            _ => Some(Self::PeakUnknown(what)),
        }
    }

    pub(super) fn level(&self) -> Level {
        match self {
            Self::LimitUnderPeak { .. }
            | Self::FirstVictim { .. }
            | Self::VolumeOverDisk { .. }
            | Self::PushesNodesOver { .. }
            | Self::Refused(_)
            | Self::FitsNoNode { .. }
            | Self::FilesOverMemoryLimit { .. }
            | Self::RequestOverLimit(_) => Level::Danger,
            Self::PeakUnknown(_)
            | Self::MayBeRenamed(_)
            | Self::FilesInMemoryUnknown(_)
            | Self::UseUnknown
            | Self::NeighboursUnknown { .. }
            | Self::PriorityUnknown { is_new: false, .. }
            | Self::DisksUnknown(_)
            | Self::NodesUnknown
            | Self::NodesNotPlayed { .. }
            | Self::DaemonUnbounded => Level::Unchecked,
            Self::LimitNearPeak { .. }
            | Self::OverRequest { .. }
            | Self::FirstAtLimit { .. }
            | Self::PriorityUnknown { .. }
            | Self::NoLimitToGoBy
            | Self::NewContainer(_)
            | Self::ThresholdsAssumed(_)
            | Self::Autoscaled(_) => Level::Caution,
        }
    }
}

impl fmt::Display for Limited {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Container(name, resource) => {
                write!(out, "{} limit of container {name}", resource.name())
            }
            Self::Pod(resource) => write!(out, "{} limit of the whole pod", resource.name()),
            Self::EmptyDir(name) => write!(out, "sizeLimit of emptyDir {name}"),
        }
    }
}

/// Whoever writes `1024m` for `1Gi` gets two bytes, and should be told so.
pub(super) fn exact(size: i64) -> String {
    match usize::try_from(size) {
        Ok(0) => count(0, "byte"),
        Ok(few @ ..1000) => format!("{} (is Mi meant?)", count(few, "byte")),
        _ => Quantity::bytes(size).to_string(),
    }
}

fn would_request(request: i64) -> String {
    match request {
        0 => "would request none".to_owned(),
        _ => format!("would request {}", exact(request)),
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let exact = |size: &i64| exact(*size);
        match self {
            Self::LimitUnderPeak { what, limit, peak } => write!(
                out,
                "The {what} would be {}, and it has needed {}. Keep that limit at {} or more.",
                exact(limit),
                bytes(*peak),
                exact(&size_for(*peak))
            ),
            Self::FirstVictim {
                used,
                request,
                standing,
                before,
            } => write!(
                out,
                "It would be the first to be evicted on {} of {}. Now it is on {before}. A whole \
                 pod uses up to {} and {}. Request {} in all.",
                standing.first_on,
                count(standing.nodes, "node"),
                bytes(*used),
                would_request(*request),
                exact(&size_for(*used))
            ),
            Self::VolumeOverDisk {
                volume,
                limit,
                smallest,
                nodes,
                of,
            } => write!(
                out,
                "Its emptyDir {volume} may take {}, which is more than the disk on {nodes} of {} \
                 that it could land on. The smallest has {} for pods. Lower the sizeLimit, or \
                 request as much ephemeral-storage.",
                exact(limit),
                count(*of, "node"),
                bytes(*smallest)
            ),
            Self::PushesNodesOver {
                signal,
                takes,
                all_take,
                nodes,
                of,
            } => {
                write!(
                    out,
                    "It would have pushed {} of {} over a threshold: {}. On the first it takes up \
                     to {} more of {signal}",
                    nodes.len(),
                    count(*of, "node"),
                    some_of(nodes, 5),
                    bytes(*takes)
                )?;
                if all_take > takes {
                    write!(out, ", and all these DaemonSets take {}", bytes(*all_take))?;
                }
                out.write_str(". Lower its limits, or keep it off those nodes.")
            }
            Self::FilesOverMemoryLimit {
                volume,
                need,
                limit,
            } => write!(
                out,
                "The files in emptyDir {volume} would count as memory. With them a pod needs {}, \
                 and its memory limit is {}. Raise that limit, or keep the files on disk.",
                bytes(*need),
                exact(limit)
            ),
            Self::FilesInMemoryUnknown(volume) => write!(
                out,
                "The files in emptyDir {volume} would count as memory, and no history shows how \
                 much they take."
            ),
            Self::MayBeRenamed(name) => write!(
                out,
                "Container {name} is new and others have gone, so it is not known whose history \
                 its sizes must hold. Rename one container at a time."
            ),
            Self::NewContainer(name) => write!(
                out,
                "Container {name} has no history, and may use more memory than it requests. That \
                 would make the whole pod an earlier victim."
            ),
            Self::Refused(objection) => write!(out, "Its pods would be refused: {objection}."),
            Self::RequestOverLimit(what) => write!(
                out,
                "The API server would refuse it, since \
             the {what} is under its request."
            ),

            Self::PeakUnknown(what) => write!(
                out,
                "The {what} is tighter than now, and no \
             history shows the peak that it must hold."
            ),
            Self::UseUnknown => out.write_str(
                "Its request or its priority is lower than now, \
             and no history shows what it uses.",
            ),
            Self::NeighboursUnknown { used, request } => write!(
                out,
                "A pod could use up to {} and {}. There are no figures for the other pods on its \
                 nodes, so whether it would be evicted first is unknown.",
                bytes(*used),
                would_request(*request)
            ),
            Self::PriorityUnknown { class, .. } => write!(
                out,
                "Its place in line is not known, \
             since the value of PriorityClass {class} is not. Add that class to the manifests."
            ),
            Self::DisksUnknown(volume) => write!(
                out,
                "Its emptyDir {volume} was not compared \
             with any disk, since no node that it could land on is known. That may need the \
             right to list nodes."
            ),
            Self::NodesUnknown => out.write_str(
                "It was not played on any node, since none that \
             it could land on is known. That may need the right to list nodes.",
            ),
            Self::NodesNotPlayed { nodes, of } => write!(
                out,
                "It was not played on {nodes} of \
             {}, because Prometheus lacks their history.",
                count(*of, "node")
            ),
            Self::DaemonUnbounded => out.write_str(
                "What it would take of each node is not \
             known, since a container has no history and no memory limit. Give it one.",
            ),

            Self::LimitNearPeak { what, limit, peak } => write!(
                out,
                "The {what} would be {}, \
             which is only just over its peak of {}.",
                exact(limit),
                bytes(*peak)
            ),
            Self::OverRequest { used, request } => write!(
                out,
                "A whole pod uses up to {} and {}. The kubelet evicts such a pod before any that \
                 is within its request.",
                bytes(*used),
                would_request(*request)
            ),
            Self::FirstAtLimit {
                limit,
                request,
                standing,
            } => write!(
                out,
                "If it uses its limit of {}, it is the first to be evicted on {} of {}. It {}.",
                exact(limit),
                standing.first_on,
                count(standing.nodes, "node"),
                would_request(*request)
            ),
            Self::NoLimitToGoBy => out.write_str(
                "It has no history and no memory limit, so \
             nothing bounds what it may take of a node.",
            ),
            Self::FitsNoNode {
                resource,
                request,
                room,
            } => write!(
                out,
                "It requests {} of {}, and the largest node that it could land on has {}. Its \
                 pods would stay Pending until the cluster has a larger node.",
                exact(request),
                resource.name(),
                bytes(*room)
            ),
            Self::ThresholdsAssumed(nodes) => write!(
                out,
                "The kubelet's default thresholds were \
             assumed for {} with no agent. Higher ones would be crossed sooner.",
                count(*nodes, "node")
            ),
            Self::Autoscaled(name) => write!(
                out,
                "VerticalPodAutoscaler {name} sets its memory, \
             so its pods may get other sizes than these."
            ),
        }
    }
}
