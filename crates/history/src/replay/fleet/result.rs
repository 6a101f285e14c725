//! What the proposed settings would have done to each node of a fleet, and to the fleet as a whole.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use evictcast_formats::base::text::as_text;
use evictcast_formats::base::window::Window;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::series::Grid;
use evictcast_node::model::foresight::AlertCounts;
use evictcast_node::model::verdict::{Unchecked, Verdict};
use evictcast_node::model::what_if::{Harm, PressureStats};
use evictcast_signals::{Margin, Refusal, Signal};
use jiff::Timestamp;
use serde::{Serialize, Serializer};
use serde_json::json;

/// Prometheus repeats a series' last value for this long, so a node that is further behind has
/// gone.
const CURRENT_SECONDS: i64 = 300;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Impact {
    pub now: PressureStats,
    pub proposed: PressureStats,
    pub certain_until: Option<Timestamp>,
    /// Under the proposed settings.
    pub alerts: AlertCounts,
    /// The proposed threshold that the node's last sample is below, if there is one.
    #[serde(serialize_with = "breach_json")]
    pub over_at_end: Option<Margin>,
    #[serde(skip)]
    pub is_over_now: bool,
    pub allocatable_memory_change: Option<i64>,
    /// Under the proposed settings.
    #[serde(skip)]
    pub allocatable_memory: Option<i64>,
    /// Whether its pods request more than that, although they fit now.
    pub requests_no_longer_fit: bool,
    pub no_longer_guarded: BTreeSet<Signal>,
    /// The signals that the proposed settings act on, and that the last sample has no figure for.
    #[serde(serialize_with = "signal_names")]
    pub unchecked: BTreeSet<Signal>,
    /// Whether what was changed acts on one of those.
    #[serde(skip)]
    pub is_change_unchecked: bool,
    /// Whether the proposal reserves whole cores, and it is unknown how many the node has.
    #[serde(skip)]
    pub lacks_cores: bool,
    /// Why the node has no room for the proposed reservations, at its last sample.
    pub refusal: Option<String>,
    /// For each signal that is not our own figure, what it was worked out from.
    pub approximate: BTreeMap<Signal, &'static str>,
    pub first_sample: Option<Timestamp>,
    pub last_sample: Option<Timestamp>,
    pub gaps: usize,
    pub gap_seconds: i64,
}

fn signal_names<S: Serializer>(signals: &BTreeSet<Signal>, out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(
        signals
            .iter()
            .map(|signal| signal.name())
            .collect::<BTreeSet<_>>(),
    )
}

fn breach_json<S: Serializer>(breach: &Option<Margin>, out: S) -> Result<S::Ok, S::Error> {
    let describe = |Margin {
                        threshold,
                        level,
                        available,
                        ..
                    }| {
        json!({
            "signal": threshold.signal().name(),
            "kind": threshold.kind(),
            "available": available,
            "threshold": level,
            "grace_seconds": threshold.grace_period().as_secs(),
        })
    };
    breach.map(describe).serialize(out)
}

impl Impact {
    pub fn harm(&self) -> Harm {
        Harm::of(&self.now, &self.proposed)
    }
}

pub enum NodeError {
    /// The node's kubelet would refuse the proposed settings, which makes them bad input.
    Refused(Refusal),
    Query(QueryError),
}

impl fmt::Display for NodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(refusal) => f.write_str(&refusal.cause),
            Self::Query(error) => error.fmt(f),
        }
    }
}

pub struct NodeGap<'a> {
    pub missing: Missing<'a>,
    /// Whether the gate needed it.
    pub is_needed: bool,
}

/// What was not read of a node.
pub enum Missing<'a> {
    Answer(&'a NodeError),
    /// The server said that it left something out.
    PartOfAnswer(&'a str),
    /// The Node exists, but no exporter has figures for it.
    Figures,
    /// The Node exists, but its figures stop at this time.
    RecentFigures(Timestamp),
    /// How many CPU cores it has.
    Cores,
    Signals(&'a BTreeSet<Signal>),
}

#[derive(Default, Serialize)]
pub struct NodeResult {
    pub node: String,
    #[serde(serialize_with = "as_text")]
    pub error: Option<NodeError>,
    pub settings_assumed: bool,
    /// Whether Kubernetes still had it at the end.
    #[serde(skip)]
    pub is_present: bool,
    pub warnings: BTreeSet<String>,
    /// `None` if the node has no data.
    #[serde(flatten)]
    pub impact: Option<Impact>,
}

#[derive(Serialize)]
pub struct FleetResult {
    pub since: Timestamp,
    pub until: Timestamp,
    pub step_seconds: i64,
    /// The newest sample of any node, which stands for the present.
    pub last_sample: Option<Timestamp>,
    pub evict_on_restart: Vec<String>,
    /// The nodes on which the proposal could not be checked.
    pub not_checked: Vec<String>,
    pub alerts: AlertCounts,
    /// The most hurt come first, and the most helped last.
    pub nodes: Vec<NodeResult>,
    pub warnings: BTreeSet<String>,
    #[serde(skip)]
    pub has_changes: bool,
}

impl FleetResult {
    pub fn new(
        grid: Grid,
        mut nodes: Vec<NodeResult>,
        warnings: BTreeSet<String>,
        has_changes: bool,
    ) -> Self {
        nodes.sort_by_cached_key(|NodeResult { node, impact, .. }| {
            let rank = impact
                .as_ref()
                .map(|impact| (impact.harm(), impact.proposed.pressure_seconds));
            (Reverse(rank), node.clone())
        });
        let last_sample = nodes
            .iter()
            .filter_map(|node| node.impact.as_ref()?.last_sample)
            .max();
        let Window { since, until } = grid.window();
        let alerts = nodes
            .iter()
            .filter_map(|node| Some(node.impact.as_ref()?.alerts))
            .sum();

        let fleet = Self {
            since,
            until,
            step_seconds: grid.step,
            last_sample,
            evict_on_restart: Default::default(),
            not_checked: Default::default(),
            alerts,
            nodes,
            warnings,
            has_changes,
        };
        let failing = fleet
            .current()
            .filter(|(_, impact)| impact.over_at_end.is_some() || impact.refusal.is_some());
        let unchecked = fleet
            .nodes
            .iter()
            .filter(|node| fleet.shortfall(node).is_some_and(|gap| gap.is_needed));
        Self {
            evict_on_restart: failing.map(|(node, _)| node.into()).collect(),
            not_checked: unchecked.map(|result| result.node.clone()).collect(),
            ..fleet
        }
    }

    pub fn verdict(&self) -> Verdict {
        match self.breaches().next() {
            Some((_, margin)) => Verdict::Pressure(margin),
            None if !self.evict_on_restart.is_empty() => Verdict::Misconfigured,
            None if !self.not_checked.is_empty() => {
                Verdict::Unknown(Unchecked::Nodes(self.not_checked.len()))
            }
            None if !self.warnings.is_empty() => Verdict::Unknown(Unchecked::NodeList),
            None if self.nodes.iter().any(|node| self.shortfall(node).is_some()) => {
                Verdict::PartlyChecked
            }
            None => Verdict::Fine(None),
        }
    }

    pub fn shortfall<'a>(&self, node: &'a NodeResult) -> Option<NodeGap<'a>> {
        let gap = |missing, is_needed| Some(NodeGap { missing, is_needed });
        if let Some(error) = &node.error {
            return gap(Missing::Answer(error), true);
        }
        if let Some(warning) = node.warnings.first() {
            return gap(Missing::PartOfAnswer(warning), true);
        }
        let Some(impact) = node
            .impact
            .as_ref()
            .filter(|impact| self.is_current(impact))
        else {
            // A node that has gone needs no check.
            return if node.is_present {
                gap(Missing::Figures, self.has_changes)
            } else {
                None
            };
        };
        if node.is_present
            && let Some(last) = impact.last_sample
            && !self.is_recent(last, self.until)
        {
            gap(Missing::RecentFigures(last), self.has_changes)
        } else if impact.lacks_cores {
            gap(Missing::Cores, true)
        } else if impact.unchecked.is_empty() {
            None
        } else {
            gap(
                Missing::Signals(&impact.unchecked),
                impact.is_change_unchecked,
            )
        }
    }

    pub fn impacts(&self) -> impl DoubleEndedIterator<Item = (&str, &Impact)> {
        self.nodes
            .iter()
            .filter_map(|result| Some((result.node.as_str(), result.impact.as_ref()?)))
    }

    /// The nodes that still had data at the end.
    pub fn current(&self) -> impl Iterator<Item = (&str, &Impact)> {
        self.impacts().filter(|(_, impact)| self.is_current(impact))
    }

    pub fn is_current(&self, impact: &Impact) -> bool {
        impact
            .last_sample
            .zip(self.last_sample)
            .is_some_and(|(at, end)| self.is_recent(at, end))
    }

    pub fn is_recent(&self, time: Timestamp, end: Timestamp) -> bool {
        end.as_second() - time.as_second() <= CURRENT_SECONDS.max(self.step_seconds)
    }

    /// The nodes that have room for the reservations, and would evict as soon as their kubelets
    /// restart.
    pub(crate) fn breaches(&self) -> impl Iterator<Item = (&str, Margin)> {
        let fitting = self
            .current()
            .filter(|(_, impact)| impact.refusal.is_none());
        fitting.filter_map(|(node, impact)| Some((node, impact.over_at_end?)))
    }
}
