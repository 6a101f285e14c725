//! Adds to each death what its node was doing: the signal, the threshold and the pods' use.
//!
//! Deaths that are close together on one node share their queries.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_net::prometheus::error::QueryError;
use evictcast_node::deaths::LOOK_BACK;
use evictcast_node::deaths::signal::NodeAtDeath;
use evictcast_signals::Policy;

use super::case::{Case, CaseGap};
use super::evidence::{EvidenceSource, SettingsOrigin};
use super::node_finder::NodeFinder;
use super::sources::Sources;
use super::sources::node_history::Stretch;
use super::sources::nodes_now::{self, NodeNow, Wanted};
use crate::coverage::{Coverage, Gap};
use crate::prometheus::node_history::NodeHistory;
use crate::prometheus::parallel::{USUAL_THREADS, for_each_node};
use crate::prometheus::{Prometheus, ScrapedNode};

/// With the hour before it, a stretch of this many seconds has some 1,700 points for each pod.
const LONGEST_STRETCH: i64 = 6 * 3600;
/// A stretch takes some thirty queries. This many are three for each node of a large cluster, and
/// only a workload that dies everywhere all week has more.
pub(super) const MOST_STRETCHES: usize = 2000;

/// Deaths on one node that are looked into together.
struct Group {
    node: ScrapedNode,
    /// Where they are among the cases. The newest comes first.
    indices: Vec<usize>,
}

/// What is known of the nodes besides Prometheus's figures. Threads share it.
struct Nodes<'a> {
    policy: Option<&'a Policy>,
    saved_pods: &'a [ListedPod],
    now: BTreeMap<String, NodeNow>,
    has_several_clusters: bool,
}

/// The newest case comes first.
pub(super) fn run(
    sources: &Sources,
    finder: &mut NodeFinder,
    cases: &mut [Case],
    coverage: &mut Coverage,
) {
    let prometheus = sources.working_prometheus();
    let mut groups = Vec::new();
    if let Some(prometheus) = prometheus {
        groups = group(prometheus, finder, cases, coverage);
    }
    let mut nodes = Nodes {
        policy: sources.policy.as_ref(),
        saved_pods: &sources.pods,
        now: BTreeMap::new(),
        has_several_clusters: finder.has_several_clusters(),
    };
    if let Some(cluster) = sources.cluster {
        nodes.now = nodes_now::fetch(cluster, nodes.wanted(cases, &groups));
    }

    let mut has_history = vec![false; cases.len()];
    if let Some(prometheus) = prometheus {
        for (group, result) in nodes.fetch_all(prometheus, &groups, cases) {
            match result {
                Ok(looked_into) => {
                    for (index, case) in group.indices.iter().zip(looked_into) {
                        cases[*index] = case;
                        has_history[*index] = true;
                    }
                }
                Err(why) => note_failure(why, &group.indices, cases, coverage),
            }
        }
    }
    for (case, has_history) in cases.iter_mut().zip(has_history) {
        if let Some(now) = nodes.now_of(case) {
            case.room = now.room;
        }
        if !has_history && case.death.cause.is_resource_death() {
            let mut node = NodeAtDeath::default();
            let origin = nodes.add_thresholds(case, &mut node);
            if let Some(attribution) = node.attribute(&case.death) {
                case.note_threshold(attribution, origin);
            }
        }
    }
}

fn note_failure(why: QueryError, indices: &[usize], cases: &mut [Case], coverage: &mut Coverage) {
    for index in indices {
        cases[*index].gaps.push(CaseGap::FiguresUnread(why.clone()));
    }
    let is_told = |gap: &Gap| matches!(gap, Gap::NoFiguresFor { .. });
    if !matches!(why, QueryError::NotAsked) && !coverage.gaps.iter().any(is_told) {
        let pod = cases[indices[0]].death.pod.clone();
        coverage.gaps.push(Gap::NoFiguresFor { pod, why });
    }
}

fn group(
    prometheus: &Prometheus,
    finder: &mut NodeFinder,
    cases: &mut [Case],
    coverage: &mut Coverage,
) -> Vec<Group> {
    /// The group that a node's next older death may join, with its times so far.
    struct Open {
        group: usize,
        newest: i64,
        oldest: i64,
    }

    let mut groups: Vec<Group> = Vec::new();
    let mut open: BTreeMap<(Option<String>, String), Open> = BTreeMap::new();
    for index in 0..cases.len() {
        let case = &mut cases[index];
        let needs_figures = case.death.cause.is_resource_death() && case.death.before.is_none();
        let (true, Some(name), Some(died)) =
            (needs_figures, case.death.node.clone(), case.death.second())
        else {
            continue;
        };
        let key = (case.cluster.clone(), name.clone());
        // Any gap of a container's crash loop is bridged, since more points cost less than more
        // queries.
        let longest_gap = if case.death.cause.is_oom() {
            LONGEST_STRETCH
        } else {
            LOOK_BACK
        };
        if let Some(open) = open.get_mut(&key)
            && open.oldest - died <= longest_gap
            && open.newest - died <= LONGEST_STRETCH
        {
            groups[open.group].indices.push(index);
            open.oldest = died;
            continue;
        }
        if groups.len() == MOST_STRETCHES {
            case.gaps.push(CaseGap::NotLookedInto);
            continue;
        }
        match finder.find(prometheus, &name, case.cluster.as_ref()) {
            Ok(Some(node)) => {
                let started = Open {
                    group: groups.len(),
                    newest: died,
                    oldest: died,
                };
                open.insert(key, started);
                let indices = vec![index];
                groups.push(Group { node, indices });
            }
            Ok(None) => case.note_ambiguous_node(&name),
            Err(why) => note_failure(why, &[index], cases, coverage),
        }
    }
    groups
}

impl Nodes<'_> {
    /// Whether the death may be of another cluster than the Pods and the kubelets that we can read.
    fn may_be_elsewhere(&self, case: &Case) -> bool {
        self.has_several_clusters && case.sources.first() >= Some(&EvidenceSource::AgentMetrics)
    }

    fn now_of(&self, case: &Case) -> Option<&NodeNow> {
        if self.may_be_elsewhere(case) {
            return None;
        }
        self.now.get(case.death.node.as_ref()?)
    }

    fn wanted(&self, cases: &[Case], groups: &[Group]) -> BTreeMap<String, Wanted> {
        let mut wanted: BTreeMap<String, Wanted> = BTreeMap::new();
        for case in cases {
            if let Some(node) = &case.death.node
                && case.death.cause.is_loss_to_resources()
                && !self.may_be_elsewhere(case)
            {
                let of_node = wanted.entry(node.clone()).or_default();
                of_node.thresholds |= lacks_threshold(case) && self.policy.is_none();
            }
        }
        for group in groups {
            if let Some(of_node) = wanted.get_mut(&group.node.own_name) {
                of_node.pods = true;
            }
        }
        wanted
    }

    fn fetch_all<'g>(
        &self,
        prometheus: &Prometheus,
        groups: &'g [Group],
        cases: &[Case],
    ) -> Vec<(&'g Group, Result<Vec<Case>, QueryError>)> {
        let is_down = AtomicBool::new(false);
        let work = |group: &Group| {
            if is_down.load(Ordering::Relaxed) {
                return Err(QueryError::NotAsked);
            }
            let result = self.look_into(prometheus, group, cases);
            // After any other error the server still answers, and may have all of the next node.
            if matches!(result, Err(QueryError::Http(_))) {
                is_down.store(true, Ordering::Relaxed);
            }
            result
        };
        let mut results = for_each_node(groups, USUAL_THREADS, work, |_| {});
        results.sort_by_key(|(group, _)| group.indices[0]);
        results
    }

    /// Gives the group's cases with their figures. A query that fails leaves them all as they were.
    fn look_into(
        &self,
        prometheus: &Prometheus,
        group: &Group,
        all: &[Case],
    ) -> Result<Vec<Case>, QueryError> {
        let originals = || group.indices.iter().map(|index| &all[*index]);
        let mut cases: Vec<Case> = originals().cloned().collect();
        let seconds = || cases.iter().filter_map(|case| case.death.second());
        let times = seconds().min().unwrap_or(0)..=seconds().max().unwrap_or(0);
        let session = prometheus.session();
        let history = NodeHistory::fetch(prometheus, &session, &group.node, times)?;

        let mut objects = Vec::new();
        let mut neighbours_fault = None;
        if !self.may_be_elsewhere(&cases[0]) {
            objects.extend(self.saved_pods);
            match self.now_of(&cases[0]).and_then(|now| now.pods.as_ref()) {
                Some(Ok(pods)) => objects.extend(pods),
                Some(Err(why)) => neighbours_fault = Some(why),
                None => {}
            }
            objects.extend(originals().filter_map(|case| case.object.as_deref()));
        }
        let mut stretch = Stretch::new(history, objects, &cases)?;

        for index in 0..cases.len() {
            let (newer, rest) = cases.split_at_mut(index);
            let case = &mut rest[0];
            let mut node = stretch.history.node_at(case.death.second().unwrap_or(0));
            let origin = self.add_thresholds(case, &mut node);
            if let Some(attribution) = node.attribute(&case.death) {
                stretch.add_to(case, &node, attribution.signal.value)?;
                case.note_threshold(attribution, origin);
            }
            if case.death.cause == DeathCause::NodePressure {
                case.gaps
                    .extend(neighbours_fault.cloned().map(CaseGap::NeighboursUnread));
            }
            // A crash loop has thousands of kills, and only its newest is ever drawn.
            let is_same_loop = |other: &Case| other.death.pod == case.death.pod;
            if case.death.cause == DeathCause::OomLimit && newer.last().is_some_and(is_same_loop) {
                case.death.before = None;
            }
        }
        Ok(cases)
    }

    /// Gives the node the best thresholds that there are, if the death still needs them. The user's
    /// come first, then those of the time, and then those that the node has now.
    fn add_thresholds(&self, case: &mut Case, node: &mut NodeAtDeath) -> Option<SettingsOrigin> {
        if !lacks_threshold(case) {
            return None;
        }
        if let Some(policy) = self.policy {
            node.thresholds = policy.thresholds(None);
            return Some(SettingsOrigin::Given);
        }
        if !node.thresholds.is_empty() {
            return Some(SettingsOrigin::AgentMetrics);
        }
        let kubelet: &Result<NodeAtDeath, Unknown> = self.now_of(case)?.kubelet.as_ref()?;
        match kubelet {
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

fn lacks_threshold(case: &Case) -> bool {
    case.death.cause == DeathCause::NodePressure && case.death.threshold_kind.is_none()
}
