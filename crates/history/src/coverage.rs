//! What the sources of an answer covered, and what they did not. "Nothing was found" holds only
//! for what was covered.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use evictcast_formats::base::text::{count, date, list};
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::base::window::Window;
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::storage::recording::error::Damage;
use evictcast_net::prometheus::error::QueryError;
use jiff::Timestamp;
use serde::Serialize;

use crate::why::subject::Subject;

#[derive(Default)]
pub struct Coverage {
    pub covered: Vec<Covered>,
    pub gaps: Vec<Gap>,
}

impl Coverage {
    pub(crate) fn add_unread(&mut self, part: Part, why: impl fmt::Display) {
        self.gaps.push(Gap::Unread {
            part,
            why: Unknown::unreadable(why),
        });
    }

    /// Prometheus gives the same warning with each of its answers, and it is kept once.
    pub(crate) fn add_warnings(&mut self, warnings: BTreeSet<String>) {
        for warning in warnings {
            if !self
                .gaps
                .iter()
                .any(|gap| matches!(gap, Gap::PartialAnswer(known) if *known == warning))
            {
                self.gaps.push(Gap::PartialAnswer(warning));
            }
        }
    }
}

/// A source that was read, and how far it reaches.
pub enum Covered {
    SavedPods {
        path: PathBuf,
        pods: usize,
        lacks_named_pod: bool,
    },
    SavedEvents {
        path: PathBuf,
        events: usize,
        oldest: Option<Timestamp>,
    },
    Recording {
        directory: PathBuf,
        span: Window,
    },
    ClusterPods,
    /// The cluster was asked, and has no pod of this subject.
    NoPodOf(Subject),
    ClusterEvents {
        oldest: Option<Timestamp>,
    },
    Agent {
        agent: Part,
        since: Option<Timestamp>,
    },
    Prometheus {
        since: Timestamp,
    },
    OnlyLastDay,
    OnlyGivenTimes,
}

/// Something that could not be read, wholly or in part.
pub enum Gap {
    Unread {
        part: Part,
        why: Unknown,
    },
    DamagedLines {
        path: PathBuf,
        count: usize,
    },
    DamagedRecording(Damage),
    EmptyRecording(PathBuf),
    NoSeriesOfDeaths {
        since: Timestamp,
    },
    /// With the server's own warning.
    PartialAnswer(String),
    PartialNodeList(String),
    TooManyDeaths {
        most: usize,
    },
    NoFiguresFor {
        pod: PodId,
        why: QueryError,
    },
    /// The first error stands for all. With none, the server simply has no figures for these nodes.
    NodesLeftOut {
        names: Vec<String>,
        why: Option<QueryError>,
    },
}

#[derive(Clone)]
pub enum Part {
    ClusterPods,
    ClusterEvents,
    NodeEvents,
    GivenAgent,
    AgentOn(String),
    Prometheus,
    EvictionCounts,
}

impl fmt::Display for Part {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::ClusterPods => out.write_str("The cluster's Pods"),
            Self::ClusterEvents => out.write_str("The cluster's Events"),
            Self::NodeEvents => out.write_str("The nodes' Events"),
            Self::GivenAgent => out.write_str("The agent"),
            Self::AgentOn(node) => write!(out, "The agent on {node}"),
            Self::Prometheus => out.write_str("Prometheus"),
            Self::EvictionCounts => out.write_str("The kubelets' counts of evictions"),
        }
    }
}

impl fmt::Display for Covered {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::SavedPods {
                path,
                pods,
                lacks_named_pod,
            } => {
                let lack = if *lacks_named_pod {
                    ", and none of that name"
                } else {
                    ""
                };
                write!(
                    out,
                    "{} has {}{lack}. Each shows its own end, and the last exit of each container.",
                    path.display(),
                    count(*pods, "pod")
                )
            }
            Self::SavedEvents {
                path,
                events,
                oldest,
            } => {
                let reach = oldest
                    .map(|time| format!(", back to {} UTC", date(time)))
                    .unwrap_or_default();
                write!(
                    out,
                    "{} has {}{reach}.",
                    path.display(),
                    count(*events, "Event")
                )
            }
            Self::Recording { directory, span } => {
                write!(
                    out,
                    "The recording in {} runs from {} to {} UTC.",
                    directory.display(),
                    date(span.since),
                    date(span.until)
                )
            }
            Self::ClusterPods => out.write_str(
                "The cluster's Pods show a death until the pod is deleted, and only the last exit \
                 of each container.",
            ),
            Self::NoPodOf(subject) => out.write_str(&subject.absence()),
            Self::ClusterEvents { oldest } => {
                let reach = oldest
                    .map(|time| format!(" The oldest is of {} UTC.", date(time)))
                    .unwrap_or_default();
                write!(out, "The cluster's Events usually last an hour.{reach}")
            }
            Self::Agent { agent, since } => write!(
                out,
                "{agent} knows of deaths since {} UTC.",
                since.map(date).unwrap_or_default()
            ),
            Self::Prometheus { since } => write!(
                out,
                "Prometheus was searched back to {} UTC. --since goes further.",
                date(*since)
            ),
            Self::OnlyLastDay => {
                out.write_str("Only the last day was looked at. --since goes further.")
            }
            Self::OnlyGivenTimes => {
                out.write_str("Deaths outside --since and --until were left out.")
            }
        }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unread { part, why } => write!(out, "{part} could not be read: {why}."),
            Self::DamagedLines { path, count: lines } => {
                write!(
                    out,
                    "{} of {} could not be read.",
                    count(*lines, "line"),
                    path.display()
                )
            }
            Self::DamagedRecording(damage) => damage.fmt(out),
            Self::EmptyRecording(directory) => {
                write!(
                    out,
                    "The recording in {} has no sample.",
                    directory.display()
                )
            }
            Self::NoSeriesOfDeaths { since } => write!(
                out,
                "Prometheus could not be read: it has no series of kube-state-metrics, or of an \
                 agent that watches pods, since {} UTC; check --since, --match and any tenant \
                 header.",
                date(*since)
            ),
            Self::PartialAnswer(warning) => {
                write!(out, "Prometheus's answer is partial: {warning}")
            }
            Self::PartialNodeList(warning) => {
                write!(out, "The list of nodes may be incomplete: {warning}")
            }
            Self::TooManyDeaths { most } => write!(
                out,
                "Prometheus has more deaths than the newest {most}. Name a namespace or an owner, \
                 or give a shorter --since."
            ),
            Self::NoFiguresFor { pod, why } => {
                write!(
                    out,
                    "Prometheus gave no figures for the node of {pod}: {why}."
                )
            }
            Self::NodesLeftOut { names, why } => {
                let why = why.as_ref().map_or(
                    "the server has no figures".to_owned(),
                    QueryError::to_string,
                );
                write!(
                    out,
                    "Left out: {}, such as {}, since {why}.",
                    count(names.len(), "node"),
                    list(names.iter().take(3))
                )
            }
        }
    }
}

/// In JSON each is its sentences.
impl Serialize for Covered {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl Serialize for Gap {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}
