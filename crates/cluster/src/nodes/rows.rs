//! Which nodes get a row of their own, and the words for it.

use std::collections::{BTreeMap, BTreeSet};

use evictcast_formats::base::text::count;
use evictcast_formats::terms::time_left;
use evictcast_node::findings::{FindingId, Severity};
use evictcast_node::model::closest::Closest;
use evictcast_signals::Outcome;

use crate::nodes::judge::JudgedNode;
use crate::nodes::overview::{Overview, some_names};

/// More nodes than this with one reason for being unread fold into a line.
const SAME_REASON: usize = 3;

pub(super) struct Row<'a> {
    pub node: &'a JudgedNode,
    /// The warnings that no other node shares, and the one that explains a full disk.
    pub findings: BTreeSet<FindingId>,
}

pub(super) struct Rows<'a> {
    pub shown: Vec<Row<'a>>,
    /// A sentence for each group of the other nodes.
    pub folded: Vec<String>,
}

pub(super) fn rows(overview: &Overview) -> Rows<'_> {
    let mut own_findings: BTreeMap<&str, BTreeSet<FindingId>> = BTreeMap::new();
    for shared in overview.findings() {
        if let [node] = shared.nodes[..]
            && shared.finding.severity >= Severity::Warning
        {
            own_findings
                .entry(node.name())
                .or_default()
                .insert(shared.finding.id);
        }
    }
    let common_faults = common_faults(overview);

    let mut shown = Vec::new();
    let mut others = Vec::new();
    for node in &overview.nodes {
        let findings = own_findings.remove(node.name()).unwrap_or_default();
        let has_own_fault = node.fault.as_ref().is_some_and(|fault| {
            !node.is_forbidden() && !common_faults.contains_key(&fault.to_string())
        });
        if node.verdict.is_about_load() || !findings.is_empty() || has_own_fault {
            shown.push(Row::new(node, findings));
        } else {
            others.push(node);
        }
    }

    let mut folded = Vec::new();
    for (why, nodes) in &common_faults {
        folded.push(format!("{}: {why}.", some_names(nodes)));
    }
    folded.extend(describe_calm_nodes(&others));
    Rows { shown, folded }
}

/// By the words of their fault, the large groups of nodes that have no other reason for a row.
fn common_faults(overview: &Overview) -> BTreeMap<String, Vec<&JudgedNode>> {
    let mut by_fault: BTreeMap<String, Vec<&JudgedNode>> = BTreeMap::new();
    for node in &overview.nodes {
        if let Some(fault) = &node.fault
            && !node.verdict.is_about_load()
            && !node.is_forbidden()
        {
            by_fault.entry(fault.to_string()).or_default().push(node);
        }
    }
    by_fault.retain(|_, nodes| nodes.len() > SAME_REASON);
    by_fault
}

fn describe_calm_nodes(nodes: &[&JudgedNode]) -> Vec<String> {
    let with = |attention| {
        nodes
            .iter()
            .filter(move |node| node.needs_attention() == Some(attention))
    };
    let mut sentences = Vec::new();
    let misconfigured = with(true).count();
    if misconfigured > 0 {
        sentences.push(format!(
            "{} far from eviction, with findings below that others share.",
            are(misconfigured)
        ));
    }
    if let Some(first) = with(false).next() {
        let fine = are(with(false).count());
        sentences.push(match first.closest() {
            Some(closest) => format!(
                "{fine} healthy. The closest is {}, with {} of headroom on {}.",
                first.name(),
                closest.headroom_text(),
                closest.signal()
            ),
            None => format!("{fine} without any threshold."),
        });
    }
    sentences
}

fn are(nodes: usize) -> String {
    format!(
        "{} {}",
        count(nodes, "node"),
        if nodes == 1 { "is" } else { "are" }
    )
}

impl<'a> Row<'a> {
    pub(super) fn new(node: &'a JudgedNode, mut findings: BTreeSet<FindingId>) -> Self {
        // The finding that explains a row belongs in it, whoever else has that too.
        if let Some(Closest::Unguarded { signal, .. }) = node.closest()
            && signal.filesystem().is_some()
            && node.has_finding(FindingId::ImagefsUnwatched)
        {
            findings.insert(FindingId::ImagefsUnwatched);
        }
        Self { node, findings }
    }

    pub(super) fn closest(&self) -> String {
        match self.node.closest() {
            None => "-".to_owned(),
            Some(Closest::Guarded(margin)) if !margin.threshold.is_hard() => {
                format!("{} soft", margin.threshold.signal())
            }
            Some(closest) => closest.signal().to_string(),
        }
    }

    pub(super) fn headroom(&self) -> String {
        self.node
            .closest()
            .map_or("-".to_owned(), Closest::headroom_text)
    }

    pub(super) fn victim(&self) -> String {
        let Some(figures) = &self.node.figures else {
            return String::new();
        };
        let passes_fail = self.node.has_finding(FindingId::ImagefsMissing);
        figures.next_victim.describe(figures.closest, passes_fail)
    }

    pub(super) fn forecast(&self) -> Option<String> {
        let outlook = self.node.outlook()?;
        let forecast = outlook
            .forecast
            .filter(|forecast| !forecast.latest.is_zero())?;
        let outcome = if outlook.outcome == Outcome::Full {
            "full"
        } else {
            "evicts"
        };
        let words = format!("{outcome} in {}", time_left(forecast));
        if self.node.closest().map(Closest::signal) == Some(outlook.signal) {
            Some(words)
        } else {
            Some(format!("{} {words}", outlook.signal))
        }
    }

    /// What could not be read.
    pub(super) fn fault(&self) -> Option<String> {
        let fault = self.node.fault.as_ref()?;
        Some(if self.node.is_forbidden() {
            "not read".to_owned()
        } else if self.node.figures.is_none() {
            format!("not read: {fault}")
        } else {
            format!("read in part: {fault}")
        })
    }
}
