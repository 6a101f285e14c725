//! Adds a stretch of a node's time in Prometheus to the deaths in it.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::storage::death::Curve;
use evictcast_net::prometheus::error::QueryError;
use evictcast_node::deaths::fall::Moment;
use evictcast_node::deaths::oom::OomFinding;
use evictcast_node::deaths::signal::NodeAtDeath;
use evictcast_node::deaths::{SKEW, latest, lowest};
use evictcast_signals::{Observation, Signal};

use crate::prometheus::node_history::{LAST_FIGURE, NodeFigures, NodeHistory, PodHistory};
use crate::why::case::{Case, FirstInLine};
use crate::why::evidence::{EvidenceSource, Statement};

type Ranks = BTreeSet<(i64, i64, PodId)>;

/// Asks for each thing once, when a death first needs it.
pub(crate) struct Stretch<'a> {
    pub history: NodeHistory<'a>,
    objects: Vec<&'a ListedPod>,
    memory_limits: BTreeMap<(PodId, String), Curve>,
    pods: BTreeMap<Signal, PodHistory>,
    ranks: BTreeMap<Signal, Ranks>,
}

impl<'a> Stretch<'a> {
    /// `objects` are the node's Pods. Later ones outrank earlier ones of the same name.
    pub(crate) fn new(
        history: NodeHistory<'a>,
        objects: Vec<&'a ListedPod>,
        cases: &[Case],
    ) -> Result<Self, QueryError> {
        let deaths = cases.iter().map(|case| &case.death);
        let of_containers = deaths.filter(|death| death.container.is_some());
        let memory_limits = history
            .queries
            .memory_limits(of_containers.map(|death| &death.pod))?;
        Ok(Self {
            history,
            objects,
            memory_limits,
            pods: BTreeMap::new(),
            ranks: BTreeMap::new(),
        })
    }

    /// Adds the figures before the death, and what they say of its cause.
    pub(crate) fn add_to(
        &mut self,
        case: &mut Case,
        node: &NodeAtDeath,
        mut signal: Signal,
    ) -> Result<(), QueryError> {
        let died = case.death.second().unwrap_or(0);
        if self.history.available(signal, died).is_empty() {
            signal = node.fullest(signal.resource()).unwrap_or(signal);
        }
        if case.death.cause == DeathCause::NodePressure && case.first_in_line.is_none() {
            let ranks = match self.ranks.entry(signal) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => place.insert(self.history.ranks(signal)?),
            };
            case.first_in_line = first_in_line(ranks, &case.death.pod, died);
        }
        let pods = match self.pods.entry(signal) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(self.history.pods(signal, &self.objects)?),
        };
        let available = self.history.available(signal, died);
        let NodeFigures {
            before,
            is_from_agent,
        } = pods.before(Moment::of(&case.death), signal.resource(), available);

        let victim = before.pod(&case.death.pod);
        case.death.usage = case.death.usage.or(victim.and_then(|pod| pod.usage));
        if case.death.cause.is_oom() {
            // The sum of some containers' limits is no limit of the one that has none.
            let has_none = victim.and_then(|pod| pod.limit).filter(|limit| *limit == 0);
            let limit = self.containers_limit(case, died).or(has_none);
            self.place_oom_kill(case, node, limit);
        }
        if !before.available.is_empty() || !before.pods.is_empty() {
            case.death.before = Some(before);
            case.figures_source = Some(if is_from_agent {
                EvidenceSource::AgentMetrics
            } else {
                EvidenceSource::Prometheus
            });
        }
        Ok(())
    }

    /// The death may be dated at the scrape after it, by when the pod may have been replaced.
    fn containers_limit(&self, case: &Case, died: i64) -> Option<i64> {
        let key = (case.death.pod.clone(), case.death.container.clone()?);
        let curve = self.memory_limits.get(&key)?;
        latest(curve, died - LAST_FIGURE, died).or_else(|| latest(curve, died, died + SKEW))
    }

    /// `limit` is the dead container's. It is 0 if none of the pod's containers has one.
    fn place_oom_kill(&self, case: &mut Case, node: &NodeAtDeath, limit: Option<i64>) {
        let died = case.death.second().unwrap_or(0);
        case.death.limit = case.death.limit.or(limit.filter(|limit| *limit > 0));
        let at_lowest = |signal| {
            let available = self.history.available(signal, died);
            Some(Observation {
                available: lowest(&available, died - LAST_FIGURE, died + SKEW)?,
                capacity: *node.capacities.get(&signal)?,
            })
        };
        let memories = [Signal::Memory, Signal::AllocatableMemory]
            .into_iter()
            .filter_map(at_lowest);
        if case.death.cause == DeathCause::Oom
            && let Some(node) = memories.min_by_key(|seen| seen.available)
            && let Some(finding) = OomFinding::of(&case.death, node, limit)
        {
            case.death.cause = finding.cause();
            case.note(EvidenceSource::Prometheus, Statement::OomFigures(finding));
        }
    }
}

/// From our agent's own ranks, at the last step that has the victim first.
fn first_in_line(ranks: &Ranks, victim: &PodId, died: i64) -> Option<FirstInLine> {
    let from = (died - LAST_FIGURE, 0, PodId::default());
    let recent = || ranks.range(&from..).take_while(|(at, ..)| *at <= died);
    let (at, ..) = recent()
        .filter(|(_, rank, pod)| *rank == 1 && pod == victim)
        .last()?;
    let seconds: Vec<_> = recent()
        .filter(|(then, rank, _)| then == at && *rank == 2)
        .collect();
    let next = match seconds[..] {
        [(_, _, only)] => Some(only.clone()),
        _ => None,
    };
    Some(FirstInLine {
        next,
        ..FirstInLine::default()
    })
}
