//! Adds a node's hour in Prometheus to the case of a death.

use std::collections::BTreeSet;

use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_net::prometheus::error::QueryError;
use evictcast_node::deaths::oom::OomFinding;
use evictcast_node::deaths::{SKEW, lowest};
use evictcast_signals::{Observation, Signal};

use crate::prometheus::node_history::{LAST_FIGURE, NodeFigures, NodeHistory};
use crate::prometheus::pods::{curve, pod_of};
use crate::why::case::{Case, FirstInLine};
use crate::why::evidence::{EvidenceSource, Statement};

impl NodeHistory<'_> {
    /// Adds the figures before the death, and what they say of its cause.
    pub(crate) fn add_to(
        &self,
        case: &mut Case,
        mut signal: Signal,
        objects: &[ListedPod],
    ) -> Result<(), QueryError> {
        if self.available(signal).is_empty() {
            signal = self.node.fullest(signal.resource()).unwrap_or(signal);
        }
        // Every query comes before any change, so that one which fails leaves the case as it was.
        let death = &case.death;
        let mut first_in_line = None;
        if death.cause == DeathCause::NodePressure {
            first_in_line = self.first_in_line(&death.pod, signal)?;
        }
        let containers_limit = match &death.container {
            Some(container) => self
                .queries
                .memory_limit(&death.pod, container, self.died)?,
            None => None,
        };
        let NodeFigures {
            before,
            is_from_agent,
        } = self.figures(Some(&death.pod), signal, objects)?;

        case.first_in_line = case.first_in_line.take().or(first_in_line);
        let victim = before.pod(&case.death.pod);
        case.death.usage = case.death.usage.or(victim.and_then(|pod| pod.usage));
        if case.death.cause.is_oom() {
            // The sum of some containers' limits is no limit of the one that has none.
            let has_none = victim.and_then(|pod| pod.limit).filter(|limit| *limit == 0);
            self.place_oom_kill(case, containers_limit.or(has_none));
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

    /// From our agent's own ranks, at the last step that has the victim first.
    fn first_in_line(
        &self,
        victim: &PodId,
        signal: Signal,
    ) -> Result<Option<FirstInLine>, QueryError> {
        let mut ranks = BTreeSet::new();
        for series in self.queries.of_agent("eviction_rank", signal)? {
            for (at, rank) in curve(&series) {
                if (self.died - LAST_FIGURE..=self.died).contains(&at) {
                    ranks.insert((at, rank, pod_of(&series.labels)));
                }
            }
        }
        let Some((at, ..)) = ranks
            .iter()
            .rfind(|(_, rank, pod)| *rank == 1 && pod == victim)
        else {
            return Ok(None);
        };
        let seconds: Vec<_> = ranks
            .iter()
            .filter(|(then, rank, _)| then == at && *rank == 2)
            .collect();
        let next = match seconds[..] {
            [(_, _, only)] => Some(only.clone()),
            _ => None,
        };
        Ok(Some(FirstInLine {
            lacked_figures: false,
            next,
        }))
    }

    /// `limit` is the dead container's. It is 0 if none of the pod's containers has one.
    fn place_oom_kill(&self, case: &mut Case, limit: Option<i64>) {
        case.death.limit = case.death.limit.or(limit.filter(|limit| *limit > 0));
        let at_lowest = |signal| {
            let available = lowest(
                &self.available(signal),
                self.died - LAST_FIGURE,
                self.died + SKEW,
            )?;
            Some(Observation {
                available,
                capacity: *self.node.capacities.get(&signal)?,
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
