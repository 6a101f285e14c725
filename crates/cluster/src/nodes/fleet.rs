//! The nodes together: their order, the findings that they share, and what was not checked.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::time::SystemTime;

use super::judge::Danger;
use super::judge::NodeResult;
use super::workloads::Risk;
use super::workloads::Workload;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::text::count;
use evictcast_formats::base::text::list;
use evictcast_net::cluster::proxy::ProxyFault;
use evictcast_node::findings::Finding;
use evictcast_node::findings::FindingId;

pub struct Fleet {
    pub(super) server: String,
    pub(super) taken: SystemTime,
    /// The one in most danger comes first.
    pub(super) nodes: Vec<NodeResult>,
    pub(super) at_risk: Vec<(Workload, Risk)>,
    notes: Vec<String>,
    pub(super) was_interrupted: bool,
    /// Whether the user gave other settings than the nodes have.
    pub(super) is_what_if: bool,
}

/// One finding, and every node that has it at that severity.
pub(super) struct SharedFinding<'a> {
    /// As the first of the nodes has it.
    pub finding: &'a Finding,
    pub nodes: Vec<&'a NodeResult>,
}

impl Fleet {
    pub(super) fn new(
        server: &str,
        taken: SystemTime,
        mut nodes: Vec<NodeResult>,
        at_risk: Vec<(Workload, Risk)>,
        notes: Vec<String>,
        was_interrupted: bool,
    ) -> Self {
        let share = |node: &NodeResult| node.closest().map_or(f64::MAX, |closest| closest.share);
        nodes.sort_by(|a, b| {
            a.danger()
                .cmp(&b.danger())
                .then(share(a).total_cmp(&share(b)))
                .then(a.name().cmp(b.name()))
        });
        Self {
            server: server.to_owned(),
            taken,
            nodes,
            at_risk,
            notes,
            was_interrupted,
            is_what_if: false,
        }
    }

    pub(super) fn count(&self, holds: impl Fn(&NodeResult) -> bool) -> usize {
        self.nodes.iter().filter(|node| holds(node)).count()
    }

    pub(super) fn needing_attention(&self) -> usize {
        self.count(|node| node.danger() < Danger::Unread)
    }

    pub(super) fn unread(&self) -> usize {
        self.count(|node| node.figures.is_none())
    }

    pub(super) fn forbidden(&self) -> usize {
        self.count(|node| matches!(node.error, Some(ProxyFault::Forbidden(_))))
    }

    pub(super) fn headline(&self) -> String {
        let (all, unread, attention) = (self.nodes.len(), self.unread(), self.needing_attention());
        let partly = self.count(|node| node.figures.is_some() && node.error.is_some());
        let verb = if attention == 1 { "needs" } else { "need" };
        let mut sentences = vec![match attention {
            0 if unread == all => format!("No node could be read, of {all}."),
            _ if unread == all => format!(
                "No node could be read, of {all}. Trouble shows in {}.",
                count(attention, "Node object")
            ),
            0 if unread + partly > 0 => {
                format!("Nothing that was read of {} needs attention.", count(all, "node"))
            }
            0 if all == 1 => "The node needs no attention.".to_owned(),
            0 => format!("None of {all} nodes needs attention."),
            _ => format!("{attention} of {} {verb} attention.", count(all, "node")),
        }];
        sentences
            .extend((unread > 0 && unread < all).then(|| format!("{unread} could not be read.")));
        sentences.extend((partly > 0).then(|| format!("{partly} could be read only in part.")));
        sentences.extend(self.was_interrupted.then(|| "The sweep was interrupted.".to_owned()));
        sentences.extend(
            self.is_what_if
                .then(|| "This is under the given settings, and not the nodes' own.".to_owned()),
        );
        sentences.join(" ")
    }

    /// Said once, however many nodes it holds for.
    pub(super) fn refusal(&self) -> Option<String> {
        (self.forbidden() > 0).then(|| {
            format!(
                "The API server refuses to pass requests on to {}: you need `get` on `nodes/proxy`. That right also \
                 lets its holder run commands in containers, and GKE Autopilot grants it to nobody. So only what the \
                 Node and Pod objects tell is shown for them.",
                count(self.forbidden(), "kubelet")
            )
        })
    }

    /// The most severe come first, and then the commonest.
    pub(super) fn findings(&self) -> Vec<SharedFinding<'_>> {
        let mut shared = BTreeMap::new();
        for node in &self.nodes {
            for finding in node.figures.iter().flat_map(|figures| &figures.checked.findings) {
                shared
                    .entry((finding.id, finding.severity))
                    .or_insert(SharedFinding { finding, nodes: Vec::new() })
                    .nodes
                    .push(node);
            }
        }
        let mut shared = Vec::from_iter(shared.into_values());
        shared.sort_by_key(|shared| Reverse((shared.finding.severity, shared.nodes.len())));
        shared
    }

    /// For each rule that could not run somewhere, on how many nodes.
    pub(super) fn skipped(&self) -> BTreeMap<FindingId, usize> {
        let mut skipped = BTreeMap::new();
        let all = self
            .nodes
            .iter()
            .filter_map(|node| node.figures.as_ref())
            .flat_map(|figures| &figures.checked.skipped);
        all.for_each(|rule| *skipped.entry(rule.id).or_default() += 1);
        skipped
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let mut notes = self.notes.clone();
        let forecasts =
            || self.nodes.iter().filter_map(|node| node.figures.as_ref()?.forecast.as_ref());
        let failed: Vec<_> = forecasts().filter_map(|forecast| forecast.as_ref().err()).collect();
        let given = forecasts().count() - failed.len();
        notes.extend(failed.first().map(|why| {
            format!("{} gave no forecast. The first: {why}.", count(failed.len(), "agent"))
        }));
        if given > 0 {
            notes.push(format!(
                "The forecasts are those of the agents on {}.",
                count(given, "node")
            ));
        } else if notes.is_empty() && self.unread() < self.nodes.len() {
            notes.push(
                "This is one moment. A forecast needs the agent, and none was found.".to_owned(),
            );
        }
        let skipped = self.skipped().len();
        notes.extend((skipped > 0).then(|| {
            format!("{skipped} of {} rules were skipped, on some nodes or all. Most need the node's own files or an agent's history.", FindingId::all().count())
        }));
        notes
    }

    /// How the command ends.
    pub fn gate(&self) -> Result<(), Failure> {
        match self.unread() == self.nodes.len() {
            _ if self.was_interrupted => {
                Err(Failure::Environment("interrupted, so some nodes were not asked".to_owned()))
            }
            true => Err(Failure::Environment("no node could be read".to_owned())),
            false => Ok(()),
        }
    }
}

impl SharedFinding<'_> {
    /// The pools, if the nodes are many and each is in one, or else the first few names.
    pub fn whose(&self) -> String {
        let pools: Option<BTreeSet<_>> = self.nodes.iter().map(|node| node.object.pool()).collect();
        match pools.filter(|pools| self.nodes.len() > 2 && pools.len() <= 3) {
            Some(pools) => {
                format!("in {} {}", if pools.len() == 1 { "pool" } else { "pools" }, list(pools))
            }
            None => some_names(&self.nodes),
        }
    }
}

pub(super) fn some_names(nodes: &[&NodeResult]) -> String {
    let names = list(nodes.iter().take(2).map(|node| node.name()));
    if nodes.len() > 2 { format!("{names} and {} more", nodes.len() - 2) } else { names }
}
