//! Adds to each death what its node was doing: the signal, the threshold and the pods' use.

use std::collections::{BTreeMap, BTreeSet};

use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_net::prometheus::error::QueryError;
use evictcast_node::deaths::signal::NodeAtDeath;

use super::case::{Case, CaseGap};
use super::sources::{Sources, cluster, prometheus};
use super::stories::{Story, stories};
use crate::coverage::{Coverage, Gap, Part};
use crate::prometheus::Prometheus;
use crate::prometheus::node_history::NodeHistory;
use crate::why::evidence::{EvidenceSource, SettingsOrigin};
use crate::why::node_finder::NodeFinder;
use crate::why::subject::Subject;

/// Looking into a death takes some thirty queries. So only this many of the newest get that, and as
/// many more that are the newest of their story.
pub(crate) const LOOKED_INTO: usize = 10;

/// The newest case comes first.
pub(super) fn run(
    sources: &Sources,
    subject: &Subject,
    cases: &mut Vec<Case>,
    coverage: &mut Coverage,
) {
    let prometheus = sources
        .prometheus
        .filter(|_| !sources.has_prometheus_failed);
    let mut finder = NodeFinder::new(cases, sources.scraped_node);
    if let Some(server) = prometheus
        && let Err(error) = prometheus::add_counts(server, &mut finder, cases)
    {
        coverage.add_unread(Part::EvictionCounts, error);
    }
    cases.retain(|case| !(case.is_unconfirmed && case.death.is_bare_eviction()));

    // The figures add nothing to a rejection, and a storm of those must not use up the places.
    let needs_figures = |index: &usize| cases[*index].death.cause.is_resource_death();
    let stories = stories(cases);
    let newest_of_stories = stories.iter().map(Story::newest).filter(needs_figures);
    let mut chosen: BTreeSet<usize> = newest_of_stories.take(LOOKED_INTO).collect();
    chosen.extend((0..cases.len()).filter(needs_figures).take(LOOKED_INTO));
    let mut lookups = Lookups {
        sources,
        prometheus,
        finder,
        kubelets: BTreeMap::new(),
        coverage,
    };
    for (index, case) in cases.iter_mut().enumerate() {
        case.asked = sources.asked();
        if subject.guesses_owner_of(&case.death) {
            case.gaps.push(CaseGap::OwnerGuessed);
        }
        if case.death.cause.is_resource_death() {
            lookups.look_into(case, chosen.contains(&index));
        }
    }
    lookups
        .coverage
        .add_warnings(lookups.finder.into_warnings());
}

/// Asks each server for each thing once.
struct Lookups<'a> {
    sources: &'a Sources<'a>,
    /// `None` once it has failed, too.
    prometheus: Option<&'a Prometheus>,
    finder: NodeFinder,
    /// By node, what its kubelet says now.
    kubelets: BTreeMap<String, Result<NodeAtDeath, Unknown>>,
    coverage: &'a mut Coverage,
}

impl Lookups<'_> {
    fn look_into(&mut self, case: &mut Case, is_chosen: bool) {
        if let Some(prometheus) = self.prometheus
            && case.death.before.is_none()
        {
            if is_chosen {
                match self.add_history(prometheus, case) {
                    Ok(true) => return,
                    Ok(false) => {}
                    // The server still answers, and may have all of the next node.
                    Err(why @ (QueryError::Partial(_) | QueryError::EmptyAndPartial { .. })) => {
                        case.gaps.push(CaseGap::FiguresUnread(why.clone()));
                        let pod = case.death.pod.clone();
                        self.coverage.gaps.push(Gap::NoFiguresFor { pod, why });
                    }
                    Err(why) => {
                        self.coverage.gaps.push(Gap::NoFiguresFor {
                            pod: case.death.pod.clone(),
                            why,
                        });
                        self.prometheus = None;
                    }
                }
            } else {
                case.gaps.push(CaseGap::NotLookedInto);
            }
        }
        let mut node = NodeAtDeath::default();
        let origin = self.add_thresholds(case, &mut node, is_chosen);
        if let Some(attribution) = node.attribute(&case.death) {
            case.note_threshold(attribution, origin);
        }
    }

    /// Returns whether the node's hour could be looked up.
    fn add_history(
        &mut self,
        prometheus: &Prometheus,
        case: &mut Case,
    ) -> Result<bool, QueryError> {
        let Some(name) = case.death.node.clone() else {
            return Ok(false);
        };
        let Some(died) = case.death.second() else {
            return Ok(false);
        };
        let Some(scraped) = self.finder.find(prometheus, &name, case.cluster.as_ref())? else {
            case.note_ambiguous_node(&name);
            return Ok(false);
        };
        let session = prometheus.session();
        let history = NodeHistory::fetch(prometheus, &session, &scraped, died)?;

        let mut node = history.node.clone();
        let origin = self.add_thresholds(case, &mut node, true);
        if let Some(attribution) = node.attribute(&case.death) {
            let objects = self.pods_on(&name, case);
            history.add_to(case, attribution.signal.value, &objects)?;
            case.note_threshold(attribution, origin);
        }
        Ok(true)
    }

    /// Whether the death may be of another cluster than the Pods and the kubelets that we can read.
    fn may_be_elsewhere(&self, case: &Case) -> bool {
        self.finder.has_several_clusters()
            && case.sources.first() >= Some(&EvidenceSource::AgentMetrics)
    }

    /// The Pod objects of a death's node. Later ones outrank earlier ones of the same name.
    fn pods_on(&self, node: &str, case: &mut Case) -> Vec<ListedPod> {
        if self.may_be_elsewhere(case) {
            return Vec::new();
        }
        let saved = self
            .sources
            .pods
            .iter()
            .filter(|pod| pod.node.as_deref() == Some(node));
        let mut pods: Vec<ListedPod> = saved.cloned().collect();
        if let Some(cluster) = self.sources.cluster {
            match cluster::pods_on(cluster, node) {
                Ok(listed) => pods.extend(listed),
                Err(why) => case
                    .gaps
                    .push(CaseGap::NeighboursUnread(Unknown::unreadable(why))),
            }
        }
        pods.extend(case.object.as_deref().cloned());
        pods
    }

    /// Gives the node the best thresholds that there are, if the death still needs them. The user's
    /// come first, then those of the time, and then those that the node has now.
    fn add_thresholds(
        &mut self,
        case: &mut Case,
        node: &mut NodeAtDeath,
        may_ask: bool,
    ) -> Option<SettingsOrigin> {
        if case.death.cause != DeathCause::NodePressure || case.death.threshold_kind.is_some() {
            return None;
        }
        if let Some(policy) = &self.sources.policy {
            node.thresholds = policy.thresholds(None);
            return Some(SettingsOrigin::Given);
        }
        if !node.thresholds.is_empty() {
            return Some(SettingsOrigin::AgentMetrics);
        }
        if !may_ask || self.may_be_elsewhere(case) {
            return None;
        }

        let cluster = self.sources.cluster?;
        let answer = self
            .kubelets
            .entry(case.death.node.clone()?)
            .or_insert_with_key(|name| cluster::node_now(cluster, name));
        match answer {
            Ok(now) => {
                node.thresholds.clone_from(&now.thresholds);
                node.capacities.extend(&now.capacities);
                Some(SettingsOrigin::KubeletNow)
            }
            Err(why) => {
                case.gaps.push(CaseGap::SettingsUnread(why.clone()));
                None
            }
        }
    }
}
