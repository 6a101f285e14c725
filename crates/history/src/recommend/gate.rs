//! The checks that the manual has users run on a change of settings: `doctor`, and `replay` over
//! the same past. Nothing is proposed that would fail them.

use std::fmt;

use evictcast_formats::base::text::{count, list};
use evictcast_formats::platform::NodeSize;
use evictcast_node::findings::{Finding, FindingId};
use evictcast_node::model::what_if::Harm;
use evictcast_signals::{Policy, Resource, Signal, Threshold};

use super::draft::Draft;
use super::form::OutputForm;
use super::history::LoadHistory;
use super::trial::{Trial, play};
use crate::present_settings::{PresentSettings, ReservationSplit};

/// So many nodes are named.
const NAMES: usize = 3;

/// Why a change is not proposed.
#[derive(Clone, Debug)]
pub(super) enum Objection {
    /// These nodes would have evicted, or been under pressure, more than they were.
    Hurts(Vec<String>),
    EvictsAtRestart(String),
    NoRoom(String),
    /// One amount stands in for a percentage, which is more on this larger node.
    Lowers(String),
    NoFigures {
        node: String,
        signal: Signal,
    },
    DoctorWarns(FindingId),
    ReservationSplitUnknown,
    NotExpressible(&'static str),
}

impl fmt::Display for Objection {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Hurts(nodes) => write!(
                out,
                "under the same load it would have brought more evictions or pressure to {} ({}{})",
                count(nodes.len(), "node"),
                list(nodes.iter().take(NAMES)),
                if nodes.len() > NAMES { ", …" } else { "" }
            ),
            Self::EvictsAtRestart(node) => {
                write!(out, "{node} would evict as soon as its kubelet restarts")
            }
            Self::Lowers(node) => write!(out, "it would lower the threshold of {node}"),
            Self::NoRoom(node) => write!(out, "{node} has no room for it"),
            Self::NoFigures { node, signal } => write!(
                out,
                "{node} has no figures for {signal} to check it against"
            ),
            Self::DoctorWarns(finding) => write!(out, "`doctor` would warn of {}", finding.name()),
            Self::ReservationSplitUnknown => out.write_str(
                "it is not known which setting holds the present reservation, so writing one \
                 could lower it or double it. --kubeconfig would tell, or a --current-config that \
                 has it",
            ),
            Self::NotExpressible(platform) => write!(out, "{platform} cannot express that"),
        }
    }
}

pub(super) struct Gate<'a> {
    nodes: &'a [LoadHistory],
    present: &'a PresentSettings,
    form: &'a OutputForm,
    size: NodeSize,
    /// Each node's past under its present settings.
    pub trials: Vec<Trial>,
    /// What `doctor` warns of already.
    old_warnings: Vec<FindingId>,
}

impl<'a> Gate<'a> {
    pub(super) fn new(
        nodes: &'a [LoadHistory],
        present: &'a PresentSettings,
        form: &'a OutputForm,
        size: NodeSize,
    ) -> Self {
        let warnings = form.warnings(&present.policy, size);
        Self {
            nodes,
            present,
            form,
            size,
            trials: nodes
                .iter()
                .map(|node| play(node, &node.present.policy))
                .collect(),
            old_warnings: warnings.iter().map(|finding| finding.id).collect(),
        }
    }

    /// All that `doctor` warns of with the draft in force.
    pub(super) fn warnings(&self, draft: &Draft) -> Vec<Finding> {
        self.form
            .warnings(&draft.applied_to(&self.present.policy), self.size)
    }

    /// The first warning that the draft itself brings about.
    pub(super) fn new_warning(&self, draft: &Draft) -> Option<Finding> {
        self.warnings(draft)
            .into_iter()
            .find(|finding| !self.old_warnings.contains(&finding.id))
    }

    pub(super) fn check(&self, draft: &Draft) -> Result<(), Objection> {
        let changes = draft.changes();
        let is_split_unknown = |node: &LoadHistory| node.present.split == ReservationSplit::Unknown;
        if changes.iter().any(|(name, _)| name.is_memory_reservation())
            && self.nodes.iter().any(is_split_unknown)
        {
            return Err(Objection::ReservationSplitUnknown);
        }
        if let Some(finding) = self.new_warning(draft) {
            return Err(Objection::DoctorWarns(finding.id));
        }

        let mut hurt = Vec::new();
        let mut at_restart = Ok(());
        for (node, now) in self.nodes.iter().zip(&self.trials) {
            let proposed = draft.applied_to(&node.present.policy);
            if lowers_a_threshold(node, &proposed) {
                return Err(Objection::Lowers(node.name.clone()));
            }
            if Harm::of(&now.stats, &play(node, &proposed).stats) > Harm::NONE {
                hurt.push(node.name.clone());
            }
            if !node.has_gone {
                at_restart = at_restart.and(check_latest(node, draft, &proposed));
            }
        }
        if hurt.is_empty() {
            at_restart
        } else {
            Err(Objection::Hurts(hurt))
        }
    }
}

fn lowers_a_threshold(node: &LoadHistory, proposed: &Policy) -> bool {
    let after = proposed.thresholds(node.layout);
    for before in node.present.policy.thresholds(node.layout) {
        let Some(capacity) = node.capacity(before.signal()) else {
            continue;
        };
        let is_lower = |after: &Threshold| {
            (after.signal(), after.kind()) == (before.signal(), before.kind())
                && after.level(capacity) < before.level(capacity)
        };
        if after.iter().any(is_lower) {
            return true;
        }
    }
    false
}

/// What would happen if the node's kubelet restarted with the proposed settings now.
fn check_latest(node: &LoadHistory, draft: &Draft, proposed: &Policy) -> Result<(), Objection> {
    let name = || node.name.clone();
    let latest = node.latest(proposed.kept_from_pods());
    // A file's last row is no present state, and may lack any column.
    let is_live = node.scraped.is_some();
    for (setting, _) in draft.changes() {
        if let Some(signal) = setting.signal()
            && (!node.signals.contains_key(&signal)
                || (is_live && latest.observation(signal).is_none()))
        {
            return Err(Objection::NoFigures {
                node: name(),
                signal,
            });
        }
    }
    let capacity = node.capacity(Signal::Memory);
    if capacity.is_some_and(|capacity| {
        proposed
            .allocatable(Resource::Memory, capacity, 0)
            .refusal
            .is_some()
    }) {
        return Err(Objection::NoRoom(name()));
    }
    let is_crossed = proposed
        .thresholds(node.layout)
        .into_iter()
        .any(|threshold| {
            let seen = latest.observation(threshold.signal());
            seen.is_some_and(|seen| seen.available < threshold.level(seen.capacity))
        });
    if is_live && is_crossed {
        return Err(Objection::EvictsAtRestart(name()));
    }
    Ok(())
}
