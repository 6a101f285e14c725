//! The words for a node's row, which the terminal and the HTML page share.

use std::collections::BTreeMap;
use std::collections::BTreeSet;

use evictcast_signals::Condition;
use evictcast_signals::Outcome;
use evictcast_signals::Status;

use super::fleet::Fleet;
use super::fleet::some_names;
use super::judge::Closest;
use super::judge::Danger;
use super::judge::FULL;
use super::judge::NodeResult;
use evictcast_formats::base::text::amount;
use evictcast_formats::base::text::count;
use evictcast_formats::base::text::list;
use evictcast_formats::terms::time_left;
use evictcast_net::cluster::proxy::ProxyFault;
use evictcast_node::findings::FindingId;
use evictcast_node::findings::Severity;

/// More nodes than this with one reason for being unread fold into a line.
const SAME_REASON: usize = 3;

pub struct Row<'a> {
    pub node: &'a NodeResult,
    pub closest: String,
    pub headroom: String,
    pub forecast: String,
    pub victim: String,
    /// The warnings that no other node shares, and the one that explains a full disk.
    pub findings: String,
    /// What could not be read.
    pub fault: Option<String>,
}

/// The nodes that get a row, and a sentence for each group of the others.
pub fn rows(fleet: &Fleet) -> (Vec<Row<'_>>, Vec<String>) {
    let findings = fleet.findings();
    let own = findings
        .iter()
        .filter(|shared| shared.nodes.len() == 1 && shared.finding.severity >= Severity::Warning);
    let mut own_findings: BTreeMap<&str, Vec<FindingId>> = BTreeMap::new();
    own.for_each(|shared| {
        own_findings.entry(shared.nodes[0].name()).or_default().push(shared.finding.id)
    });
    let mut by_reason: BTreeMap<String, Vec<&NodeResult>> = BTreeMap::new();
    for node in fleet
        .nodes
        .iter()
        .filter(|node| node.danger() >= Danger::Misconfigured && !is_forbidden(node))
    {
        node.error
            .iter()
            .for_each(|fault| by_reason.entry(fault.clone().into()).or_default().push(node));
    }
    by_reason.retain(|_, nodes| nodes.len() > SAME_REASON);

    let has_own_fault = |node: &NodeResult| {
        !is_forbidden(node)
            && node.error.clone().is_some_and(|fault| !by_reason.contains_key(&String::from(fault)))
    };
    let is_shown = |node: &&NodeResult| {
        node.danger() < Danger::Misconfigured
            || own_findings.contains_key(node.name())
            || has_own_fault(node)
    };
    let (shown, folded): (Vec<_>, Vec<_>) = fleet.nodes.iter().partition(is_shown);

    let mut lines = Vec::from_iter(
        by_reason.iter().map(|(why, nodes)| format!("{}: {why}.", some_names(nodes))),
    );
    let misconfigured = folded.iter().filter(|node| node.danger() == Danger::Misconfigured).count();
    lines.extend((misconfigured > 0).then(|| {
        format!("{} far from eviction, with findings below that others share.", are(misconfigured))
    }));
    let fine = Vec::from_iter(folded.iter().filter(|node| node.danger() == Danger::Fine));
    if let Some(first) = fine.first() {
        let closest = first.closest().map(|closest| {
            format!(
                " The closest is {}, with {} of headroom on {}.",
                first.name(),
                headroom(closest),
                closest.signal
            )
        });
        let state = if closest.is_some() { "healthy" } else { "without any threshold" };
        lines.push(format!("{} {state}.{}", are(fine.len()), closest.unwrap_or_default()));
    }
    (
        shown
            .into_iter()
            .map(|node| row(node, own_findings.get(node.name()).map_or(&[], Vec::as_slice)))
            .collect(),
        lines,
    )
}

fn are(nodes: usize) -> String {
    format!("{} {}", count(nodes, "node"), if nodes == 1 { "is" } else { "are" })
}

fn is_forbidden(node: &NodeResult) -> bool {
    matches!(node.error, Some(ProxyFault::Forbidden(_)))
}

pub fn headroom(closest: Closest) -> String {
    match closest.threshold {
        None if closest.share < FULL => "full".to_owned(),
        _ => amount(closest.signal.resource(), closest.headroom),
    }
}

pub fn row<'a>(node: &'a NodeResult, findings: &[FindingId]) -> Row<'a> {
    let figures = node.figures.as_ref();
    // The finding that explains a row belongs in it, whoever else has that too.
    let is_unwatched = node.closest().is_some_and(|closest| {
        closest.threshold.is_none() && closest.signal.filesystem().is_some()
    }) && figures
        .is_some_and(|figures| figures.checked.has(FindingId::ImagefsUnwatched));
    let findings: BTreeSet<_> = findings
        .iter()
        .copied()
        .chain(is_unwatched.then_some(FindingId::ImagefsUnwatched))
        .collect();
    let victim = figures.map(|figures| {
        match (&figures.next_victim, figures.closest.and_then(|closest| closest.threshold)) {
            (Some((namespace, name)), _) => format!("{namespace}/{name}"),
            _ if figures.checked.has(FindingId::ImagefsMissing) => "nothing evicts".to_owned(),
            _ if !figures.has_order => "unknown".to_owned(),
            (None, None) => "nothing evicts".to_owned(),
            (None, Some(_)) => "no pod can go".to_owned(),
        }
    });
    let forecast = figures.and_then(|figures| *figures.forecast.as_ref()?.as_ref().ok()?).and_then(
        |outlook| {
            let outcome = if outlook.outcome == Outcome::Full { "full" } else { "evicts" };
            let signal = Some(outlook.signal)
                .filter(|signal| node.closest().is_none_or(|closest| closest.signal != *signal));
            let signal = signal.map(|signal| format!("{signal} ")).unwrap_or_default();
            let forecast = outlook.forecast.filter(|forecast| !forecast.latest.is_zero())?;
            Some(format!("{signal}{outcome} in {}", time_left(forecast)))
        },
    );
    let closest = node.closest().map(|closest| match closest.threshold {
        Some(threshold) if !threshold.is_hard() => format!("{} soft", closest.signal),
        _ => closest.signal.to_string(),
    });
    let fault = node.error.clone().map(|fault| match (&fault, figures) {
        (ProxyFault::Forbidden(_), _) => "not read".to_owned(),
        (_, None) => format!("not read: {}", String::from(fault)),
        (_, Some(_)) => format!("read in part: {}", String::from(fault)),
    });
    Row {
        node,
        closest: closest.unwrap_or("-".to_owned()),
        headroom: node.closest().map_or("-".to_owned(), headroom),
        forecast: forecast.unwrap_or_default(),
        victim: victim.unwrap_or_default(),
        findings: list(findings.iter().map(|id| id.name())),
        fault,
    }
}

/// Each condition that is amiss by either account: the node, the condition, the Node's word and ours.
pub fn conditions(fleet: &Fleet) -> Vec<[String; 4]> {
    let mut rows = Vec::new();
    for node in &fleet.nodes {
        let told = |name| node.object.condition(name).unwrap_or("nothing").to_owned();
        rows.extend(
            node.object.is_not_ready().then(|| {
                [node.name().to_owned(), "Ready".to_owned(), told("Ready"), "-".to_owned()]
            }),
        );
        for &condition in Condition::ALL {
            let ours = node.our_status(condition);
            if node.object.has(condition) || ours == Status::True {
                rows.push([
                    node.name().to_owned(),
                    condition.to_string(),
                    told(condition.name()),
                    ours.to_string(),
                ]);
            }
        }
    }
    rows
}

/// Why the two accounts of a condition can differ, if they do.
pub fn disagreement(fleet: &Fleet, conditions: &[[String; 4]]) -> Option<&'static str> {
    (!fleet.is_what_if && conditions.iter().any(|[.., told, ours]| ["True", "False"].contains(&ours.as_str()) && told != ours)).then_some(
        "A Node reports pressure up to 20 s late, and for 5 minutes after it has passed, by default.",
    )
}
