//! What the sources of an answer covered, and what they did not. "Nothing was found" holds only
//! for what was covered.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use evictcast_formats::base::text::{count, date, list};
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::base::window::{Window, Windows};
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::storage::death::UnnamedDeaths;
use evictcast_formats::storage::recording::error::Damage;
use evictcast_net::kubelet::KubeletError;
use evictcast_net::prometheus::error::QueryError;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::prometheus::discovery::NotFound;
use crate::why::subject::Subject;

/// A restart of Prometheus or of an agent leaves a shorter hole than this, and loses no death.
const SHORTEST_GAP: SignedDuration = SignedDuration::from_mins(5);
/// So many of the times without data are named.
const GAPS_NAMED: usize = 3;

#[derive(Default)]
pub struct Coverage {
    covered: Vec<Covered>,
    pub gaps: Vec<Gap>,
    /// When some source would have shown a death of the subject.
    times: Windows,
    /// Whether a source has the subject, and does not say of what time it is.
    has_undated: bool,
}

/// How much a source would have shown of the subject's deaths. Each source must say.
pub enum Extent {
    /// Nothing shows that it ever saw the subject.
    Nothing,
    /// It has the subject, as of some time that it does not give.
    Undated,
    During(Windows),
}

impl Extent {
    pub(crate) fn if_seen(has_seen_subject: bool, times: impl Into<Windows>) -> Self {
        if has_seen_subject {
            Self::During(times.into())
        } else {
            Self::Nothing
        }
    }
}

impl Coverage {
    /// Whether `--since` or `--until` may have left deaths out.
    pub fn is_of_given_times(&self) -> bool {
        let mut covered = self.covered.iter();
        covered.any(|it| matches!(it, Covered::OnlyGivenTimes))
    }
    pub fn note_no_prometheus(&mut self, why: NotFound) {
        self.covered.push(Covered::NoPrometheus(why));
    }

    pub(crate) fn add(&mut self, source: Covered, extent: Extent) {
        self.covered.push(source);
        match extent {
            Extent::Nothing => {}
            Extent::Undated => self.has_undated = true,
            Extent::During(times) => self.times = self.times.union(&times),
        }
    }

    pub fn sources(&self) -> &[Covered] {
        &self.covered
    }

    /// Whether any source would have shown a death of the subject, in any part of this time.
    pub(crate) fn reaches_into(&self, window: Window) -> bool {
        self.has_undated || self.times.intersection(&window.into()).span().is_some()
    }

    /// Whether the sources would have shown a death at any moment of this time.
    pub(crate) fn is_whole_for(&self, window: Window) -> bool {
        self.missing_times(window).is_empty()
    }

    fn missing_times(&self, asked: Window) -> Vec<Window> {
        let mut missing = self.times.gaps_in(asked);
        missing.retain(|gap| gap.until.duration_since(gap.since) >= SHORTEST_GAP);
        missing
    }

    /// From the first time that is covered to the last.
    pub(crate) fn span(&self) -> Option<Window> {
        self.times.span()
    }

    /// Notes the parts of this time that no source covered.
    pub(crate) fn add_missing_times(&mut self, asked: Window) {
        let missing = self.missing_times(asked);
        if !missing.is_empty() && !self.has_undated {
            self.gaps.push(Gap::MissingTimes(missing));
        }
    }

    /// For when a death has been found, so that the subject's name was right after all.
    pub(crate) fn forget_absence(&mut self) {
        self.covered
            .retain(|covered| !matches!(covered, Covered::NoPodOf(_)));
    }
    pub(crate) fn add_unread(&mut self, part: Part, why: impl fmt::Display) {
        self.gaps.push(Gap::Unread {
            part,
            why: Unknown::unreadable(why),
        });
    }

    /// Those that came at the time that was asked about may have been the subject's.
    pub(crate) fn add_unnamed(
        &mut self,
        node: Option<String>,
        mut deaths: Vec<UnnamedDeaths>,
        asked: Window,
    ) {
        deaths.retain(|unnamed| asked.holds(unnamed.time));
        if !deaths.is_empty() {
            self.gaps.push(Gap::UnnamedDeaths { node, deaths });
        }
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
        has_subject: bool,
    },
    SavedEvents {
        path: PathBuf,
        events: usize,
        oldest: Option<Timestamp>,
    },
    KubeletLog {
        path: PathBuf,
        endings: usize,
    },
    Recording {
        directory: PathBuf,
        node: Option<String>,
        span: Window,
        has_subject: bool,
    },
    ClusterPods,
    /// The cluster was asked, and has no pod of this subject.
    NoPodOf(Subject),
    ClusterEvents {
        oldest: Option<Timestamp>,
    },
    Agent {
        agent: Part,
        since: Timestamp,
    },
    Prometheus {
        searched: Window,
        has_subject: bool,
    },
    NoPrometheus(NotFound),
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
    RecordingSawNoPods(PathBuf),
    AgentSeesNoPods(Part),
    /// The kubelet counted these, and an agent could not tell whose they were.
    UnnamedDeaths {
        node: Option<String>,
        deaths: Vec<UnnamedDeaths>,
    },
    /// Of a bundle. Only the first few faults are kept.
    UnreadFiles {
        count: usize,
        faults: Vec<String>,
    },
    MayHaveBeenEvicted(Vec<PodId>),
    /// Each is a clause, such as "shop/cart-0 keeps restarting".
    OnlySigns(Vec<String>),
    NoSeriesOfDeaths(Window),
    /// No source covered these parts of the time that was asked about.
    MissingTimes(Vec<Window>),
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
    /// The first error stands for all.
    SettingsUnread {
        names: Vec<String>,
        why: KubeletError,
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
    AgentList,
    /// With the pod that was asked.
    AgentOn {
        node: String,
        pod: PodId,
    },
    Prometheus,
    EvictionCounts,
    WorkloadHistory,
}

impl fmt::Display for Part {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::ClusterPods => out.write_str("The cluster's Pods"),
            Self::ClusterEvents => out.write_str("The cluster's Events"),
            Self::NodeEvents => out.write_str("The nodes' Events"),
            Self::GivenAgent => out.write_str("The agent"),
            Self::AgentList => out.write_str("The list of our agents"),
            Self::AgentOn { node, pod } => write!(out, "The agent on {node} ({pod})"),
            Self::Prometheus => out.write_str("Prometheus"),
            Self::WorkloadHistory => out.write_str("The workloads' history in Prometheus"),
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
                has_subject,
            } => {
                let lack = if *has_subject {
                    ""
                } else {
                    ", but not the one that you named. For a Deployment's pods, write deploy/NAME"
                };
                write!(
                    out,
                    "{} has {}{lack}. A pod's status keeps only each container's last exit.",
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
            Self::Recording {
                directory,
                node,
                span,
                has_subject,
            } => {
                let node = node.as_ref().map(|name| format!(" It is of node {name}."));
                let lack = if *has_subject {
                    ""
                } else {
                    " It names no pod that was asked about."
                };
                write!(
                    out,
                    "The recording in {} runs {}.{}{lack}",
                    directory.display(),
                    from_to(*span),
                    node.unwrap_or_default()
                )
            }
            Self::KubeletLog { path, endings } => write!(
                out,
                "{} is a kubelet's log, with {} evicted or turned away. It shows no other death.",
                path.display(),
                count(*endings, "pod")
            ),
            Self::NoPrometheus(why) => write!(
                out,
                "No Prometheus was used, since {why}. Name one with --prometheus."
            ),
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
            Self::Agent { agent, since } => {
                write!(out, "{agent} knows of deaths since {} UTC.", date(*since))
            }
            Self::Prometheus {
                searched,
                has_subject,
            } => {
                let lack = if *has_subject {
                    ""
                } else {
                    " It has no pod that was asked about."
                };
                write!(
                    out,
                    "Prometheus was searched {}.{lack} --since goes further.",
                    from_to(*searched)
                )
            }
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
            Self::RecordingSawNoPods(directory) => write!(
                out,
                "The recording in {} never saw any pod. The agent needs --kubelet-url to see them.",
                directory.display()
            ),
            Self::AgentSeesNoPods(agent) => write!(
                out,
                "{agent} has never seen any pod. It needs --kubelet-url, and an answer from there."
            ),
            Self::UnnamedDeaths { node, deaths } => {
                let mut by_cause: BTreeMap<DeathCause, u64> = BTreeMap::new();
                for unnamed in deaths {
                    *by_cause.entry(unnamed.cause).or_default() += unnamed.count;
                }
                let counts = list(
                    by_cause
                        .iter()
                        .map(|(cause, count)| format!("{count} {cause}")),
                );
                let kubelet = node.as_ref().map_or("The kubelet".to_owned(), |node| {
                    format!("The kubelet of {node}")
                });
                write!(
                    out,
                    "{kubelet} counted deaths of pods that were deleted before the agent saw \
                     their end: {counts}. The cluster's Events name them for an hour."
                )
            }
            Self::UnreadFiles {
                count: files,
                faults,
            } => write!(
                out,
                "{} could not be read. {}.",
                count(*files, "file"),
                faults.join(". ")
            ),
            Self::MayHaveBeenEvicted(pods) => write!(
                out,
                "No death can be proved for {}. It has a storage limit, and an eviction for that \
                 leaves no mark if the pod exits with 0. Its Events would tell, from the cluster \
                 or --events-file.",
                list(pods)
            ),
            Self::OnlySigns(signs) => write!(
                out,
                "Something may have died, since {}. The Pods would tell, from the cluster or \
                 `kubectl describe pod`.",
                signs.join(", and ")
            ),
            Self::NoSeriesOfDeaths(searched) => write!(
                out,
                "Prometheus has no record of deaths {}, since it has no series from \
                 kube-state-metrics or from our agent. If it should have those, check --since, \
                 --match and any tenant header.",
                from_to(*searched)
            ),
            Self::MissingTimes(times) => {
                let named: Vec<String> = times
                    .iter()
                    .take(GAPS_NAMED)
                    .copied()
                    .map(from_to)
                    .collect();
                write!(out, "No source has data {}", named.join(", or "))?;
                if times.len() > GAPS_NAMED {
                    write!(
                        out,
                        ", or for {}",
                        count(times.len() - GAPS_NAMED, "later time")
                    )?;
                }
                out.write_str(".")
            }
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
            Self::SettingsUnread { names, why } => write!(
                out,
                "The settings of {}, such as {}, could not be read: {why}.",
                count(names.len(), "node"),
                list(names.iter().take(3))
            ),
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

fn from_to(window: Window) -> String {
    format!("from {} to {} UTC", date(window.since), date(window.until))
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
