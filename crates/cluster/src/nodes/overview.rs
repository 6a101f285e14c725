//! The nodes together: their order, the findings that they share, and what was not checked.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::program;
use evictcast_formats::base::text::{count, list, some_of, span};
use evictcast_formats::kube::identity::Workload;
use evictcast_node::findings::{Finding, FindingId};
use evictcast_node::model::scraped::doubts_of_order;

use crate::nodes::judge::{AgentForecast, Figures, JudgedNode, Scrape};
use crate::nodes::workloads::Risk;

/// Nodes are named one by one up to this many, and by their pools beyond it.
const MOST_NAMES: usize = 2;
/// More pools than this say less than a few names do.
const MOST_POOLS: usize = 3;

pub struct Overview {
    pub(super) server: String,
    pub(super) taken: SystemTime,
    /// The one in most danger comes first.
    pub(super) nodes: Vec<JudgedNode>,
    pub(super) at_risk: Vec<(Workload, Risk)>,
    pub(super) gaps: Vec<SweepGap>,
    pub(super) was_interrupted: bool,
    /// Why the API server stopped answering us, if it did.
    pub(super) lost_login: Option<Failure>,
    /// Whether the user gave other settings than the nodes have.
    pub(super) is_what_if: bool,
    /// `None` without a Prometheus.
    pub recent_losses: Option<RecentLosses>,
}

/// How often each node lost a pod to resources in the last day.
pub struct RecentLosses {
    pub by_node: std::collections::BTreeMap<String, usize>,
    /// What Prometheus did not have of that day. A node may then have lost more.
    pub gaps: Vec<String>,
}

impl Overview {
    /// Of the nodes that were asked about, those that lost any. The one that lost most is first.
    pub(super) fn losing_nodes(&self) -> Vec<(&str, usize)> {
        let mut losing = Vec::new();
        if let Some(losses) = &self.recent_losses {
            for node in &self.nodes {
                losing.extend(
                    losses
                        .by_node
                        .get(node.name())
                        .map(|lost| (node.name(), *lost)),
                );
            }
        }
        losing.sort_by_key(|(_, lost)| std::cmp::Reverse(*lost));
        losing
    }
}

/// What a sweep could not do for any node.
pub(super) enum SweepGap {
    AgentsNotListed,
    PodsNotListed(Failure),
}

/// One finding, and every node that has it at that severity.
pub(super) struct SharedFinding<'a> {
    /// As the first of the nodes has it.
    pub finding: &'a Finding,
    pub nodes: Vec<&'a JudgedNode>,
}

pub(super) fn sort_worst_first(nodes: &mut [JudgedNode]) {
    nodes.sort_by(|a, b| {
        a.standing()
            .worst_first(&b.standing())
            .then(a.name().cmp(b.name()))
    });
}

impl Overview {
    fn count(&self, holds: impl Fn(&JudgedNode) -> bool) -> usize {
        self.nodes.iter().filter(|node| holds(node)).count()
    }

    fn figures(&self) -> impl Iterator<Item = &Figures> {
        self.nodes.iter().filter_map(|node| node.figures.as_ref())
    }

    fn scrapes(&self) -> impl Iterator<Item = Scrape> {
        self.figures().filter_map(|figures| figures.scrape)
    }

    /// What Prometheus lacks of the nodes whose kubelets it stands in for.
    fn notes_on_scrapes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if self.scrapes().next().is_some() {
            notes.push(
                "Prometheus has neither a kubelet's whole settings nor its pods' use of \
             disk. So those nodes have no findings, and a next victim only for memory."
                    .to_owned(),
            );
        }
        let assumed = self
            .scrapes()
            .filter(|it| it.are_thresholds_assumed)
            .count();
        if assumed > 0 {
            notes.push(format!(
                "The kubelet's default thresholds are assumed for {} with no agent. Give the real \
             ones with --kubelet-config.",
                count(assumed, "node")
            ));
        }
        notes.extend(doubts_of_order(
            self.scrapes().map(|it| it.unmeasured_pods).sum(),
            self.scrapes().map(|it| it.assumed_priorities).sum(),
        ));
        notes
    }

    pub(super) fn needing_attention(&self) -> usize {
        self.count(|node| node.needs_attention() == Some(true))
    }

    pub(super) fn unread(&self) -> usize {
        self.count(|node| node.figures.is_none())
    }

    pub(super) fn headline(&self) -> String {
        let all = self.nodes.len();
        let unread = self.unread();
        let partly_read = self.count(|node| node.figures.is_some() && node.fault.is_some());
        let attention = self.needing_attention();

        let mut sentences = Vec::new();
        if unread == all {
            sentences.push(format!("No node could be read, of {all}."));
            if attention > 0 {
                sentences.push(format!(
                    "Trouble shows in {}.",
                    count(attention, "Node object")
                ));
            }
        } else if attention > 0 {
            let verb = if attention == 1 { "needs" } else { "need" };
            sentences.push(format!(
                "{attention} of {} {verb} attention.",
                count(all, "node")
            ));
        } else if unread + partly_read > 0 || self.scrapes().next().is_some() {
            sentences.push(format!(
                "Nothing that was read of {} needs attention.",
                count(all, "node")
            ));
        } else if all == 1 {
            sentences.push("The node needs no attention.".to_owned());
        } else {
            sentences.push(format!("None of {all} nodes needs attention."));
        }

        if unread > 0 && unread < all {
            sentences.push(format!("{unread} could not be read."));
        }
        if partly_read > 0 {
            sentences.push(format!("{partly_read} could be read only in part."));
        }
        if let Some(oldest) = self.scrapes().map(|it| it.at).min() {
            let age = span(self.taken.duration_since(oldest).unwrap_or_default());
            sentences.push(format!(
                "The figures of {} are from Prometheus, and up to {age} old.",
                count(self.scrapes().count(), "node")
            ));
        }
        if self.was_interrupted {
            sentences.push("The sweep was interrupted.".to_owned());
        }
        if self.is_what_if {
            sentences.push("This is under the given settings, and not the nodes' own.".to_owned());
        }
        sentences.join(" ")
    }

    /// Said once, however many nodes it holds for.
    pub(super) fn refusal(&self) -> Option<String> {
        let forbidden = self.count(JudgedNode::is_forbidden);
        if forbidden == 0 {
            return None;
        }
        Some(format!(
            "The API server refuses to pass requests on to {}: you need `get` on `nodes/proxy`. \
             That right also lets its holder run commands in containers, and GKE Autopilot grants \
             it to nobody. So only what the Node and Pod objects tell is shown for them. With \
             --prometheus URL --from-prometheus, their figures come from there.",
            count(forbidden, "kubelet")
        ))
    }

    /// The most severe come first, and then the commonest.
    pub(super) fn findings(&self) -> Vec<SharedFinding<'_>> {
        let mut by_kind = BTreeMap::new();
        for node in &self.nodes {
            let Some(figures) = &node.figures else {
                continue;
            };
            for finding in &figures.checked.findings {
                let first = SharedFinding {
                    finding,
                    nodes: Vec::new(),
                };
                by_kind
                    .entry((finding.id, finding.severity))
                    .or_insert(first)
                    .nodes
                    .push(node);
            }
        }
        let mut shared: Vec<_> = by_kind.into_values().collect();
        shared.sort_by_key(|shared| Reverse((shared.finding.severity, shared.nodes.len())));
        shared
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for gap in &self.gaps {
            notes.push(match gap {
                SweepGap::AgentsNotListed => "No agent was looked for, since the pods could not \
                                              be listed. So there is no forecast."
                    .to_owned(),
                SweepGap::PodsNotListed(why) => {
                    format!("The pods of the nodes that were not read are unknown too: {why}.")
                }
            });
        }

        let mut failed = Vec::new();
        for figures in self.figures() {
            if let AgentForecast::Failed(why) = &figures.forecast {
                failed.push(why);
            }
        }
        if let Some(why) = failed.first() {
            notes.push(format!(
                "{} gave no forecast. The first: {why}.",
                count(failed.len(), "agent")
            ));
        }
        if self.forecasts() == 0 && notes.is_empty() && self.unread() < self.nodes.len() {
            notes.push(format!(
                "No agent was found, so this has no forecast. `{} top` makes one without an agent.",
                program::name()
            ));
        } else if self.forecasts() > 0 && self.forecasts() + failed.len() < self.figures().count() {
            let without = self.figures().count() - self.forecasts() - failed.len();
            notes.push(format!(
                "There is no agent, and so no forecast, on {}.",
                count(without, "node")
            ));
        }
        notes.extend(self.notes_on_scrapes());
        notes
    }

    /// How many nodes have an agent that gave its forecast.
    fn forecasts(&self) -> usize {
        self.figures()
            .filter(|it| matches!(it.forecast, AgentForecast::Given(_)))
            .count()
    }

    pub(super) fn minor_notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if self.forecasts() > 0 {
            notes.push(format!(
                "The forecasts are those of the agents on {}.",
                count(self.forecasts(), "node")
            ));
        }
        let asked = self.figures().filter(|figures| figures.scrape.is_none());
        let skipped = asked.flat_map(|figures| &figures.checked.skipped);
        let skipped: BTreeSet<FindingId> = skipped.map(|rule| rule.id).collect();
        if !skipped.is_empty() {
            notes.push(format!(
                "{} of {} rules were skipped, on some nodes or all. Most need the node's own \
                 files or an agent's history.",
                skipped.len(),
                FindingId::all().count()
            ));
        }
        notes
    }

    /// How the command ends.
    pub fn gate(&self) -> Result<(), Failure> {
        if self.was_interrupted {
            return Err(Failure::environment(
                "interrupted, so some nodes were not asked",
            ));
        }
        if let Some(why) = &self.lost_login {
            return Err(why.clone());
        }
        if self.unread() == self.nodes.len() {
            return Err(Failure::environment("no node could be read"));
        }
        Ok(())
    }
}

impl SharedFinding<'_> {
    /// The pools, if the nodes are many and each is in one, or else the first few names.
    pub(super) fn whose(&self) -> String {
        let pools: Option<BTreeSet<_>> = self.nodes.iter().map(|node| node.object.pool()).collect();
        match pools {
            Some(pools) if self.nodes.len() > MOST_NAMES && pools.len() <= MOST_POOLS => {
                let noun = if pools.len() == 1 { "pool" } else { "pools" };
                format!("in {noun} {}", list(pools))
            }
            _ => some_names(&self.nodes),
        }
    }
}

pub(super) fn some_names(nodes: &[&JudgedNode]) -> String {
    let names: Vec<_> = nodes.iter().map(|node| node.name()).collect();
    some_of(&names, MOST_NAMES)
}
