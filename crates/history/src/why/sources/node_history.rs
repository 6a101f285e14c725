//! One node's hour before a death, from Prometheus.

use std::collections::BTreeMap;

use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::storage::death::{Curve, PodBeforeDeath, UsageBeforeDeath};
use evictcast_net::prometheus::QuerySession;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::series::{Grid, whole};
use evictcast_node::deaths::fall::{GrowthRate, Moment, SHORTEST_GROWTH_WINDOW};
use evictcast_node::deaths::history::spec_of;
use evictcast_node::deaths::oom::OomFinding;
use evictcast_node::deaths::signal::NodeAtDeath;
use evictcast_node::deaths::victim::never_ran;
use evictcast_node::deaths::{LEAD_TIME, LOOK_BACK, SKEW, fall, latest, lowest};
use evictcast_signals::{Observation, Resource, Sample, Signal, Version};

use crate::prometheus::columns::NodeQueries;
use crate::prometheus::figures::NodeSeries;
use crate::prometheus::pods::{curve, pod_of};
use crate::prometheus::{NodePast, Prometheus, ScrapedNode};
use crate::why::case::Case;
use crate::why::evidence::{EvidenceSource, Statement};

/// The shortest usual scrape interval, in seconds.
const STEP: i64 = 15;
/// A pod's last figure may be up to three scrapes before its death.
const LAST_FIGURE: i64 = 3 * SKEW;

pub(crate) struct NodeHistory<'a> {
    queries: NodeQueries<'a>,
    figures: NodeSeries,
    /// The Unix second of the death.
    died: i64,
    /// It has thresholds only if our agent exported them.
    pub node: NodeAtDeath,
}

/// The figures before a death, and whose they are.
pub(crate) struct NodeFigures {
    pub before: UsageBeforeDeath,
    pub source: EvidenceSource,
}

impl<'a> NodeHistory<'a> {
    pub(crate) fn fetch(
        prometheus: &'a Prometheus,
        session: &'a QuerySession<'a>,
        node: &'a ScrapedNode,
        died: i64,
    ) -> Result<Self, QueryError> {
        let start = died - LOOK_BACK - died.rem_euclid(STEP);
        let grid = Grid::between(start, start + LOOK_BACK + 2 * SKEW - STEP, STEP);
        let past = NodePast::open(prometheus, session, node, grid)?;
        let mut history = Self {
            queries: past.queries,
            figures: past.figures(grid)?,
            died,
            node: NodeAtDeath::default(),
        };

        if let Some(epoch) = past.settings.fact() {
            history.node.thresholds = epoch.settings.policy().thresholds(epoch.settings.layout);
        }
        let last_sample = history
            .figures
            .indices()
            .next_back()
            .map(|index| history.figures.sample(index));
        for (signal, seen) in last_sample.iter().flat_map(Sample::observations) {
            history.node.capacities.insert(signal, seen.capacity);
        }
        for &signal in Signal::ALL {
            if let Some(available) =
                lowest(&history.available(signal), died - LEAD_TIME, died + SKEW)
            {
                history.node.lowest.insert(signal, available);
            }
        }
        Ok(history)
    }

    fn available(&self, signal: Signal) -> Curve {
        let grid = self.figures.grid;
        let point = |index| {
            Some((
                grid.time(index),
                self.figures.observation(signal, index)?.available,
            ))
        };
        (0..grid.points).filter_map(point).collect()
    }

    /// `objects` are the node's Pods, which have the priorities that kube-state-metrics lacks.
    pub(crate) fn figures(
        &self,
        victim: Option<&PodId>,
        signal: Signal,
        objects: &[ListedPod],
    ) -> Result<NodeFigures, QueryError> {
        let resource = signal.resource();
        let mut specs = self.queries.specs(resource)?;
        let version = self.queries.node.kubelet_version.unwrap_or(Version::NEWEST);
        let moment = Moment {
            second: self.died,
            victim,
        };
        let is_here = |pod: &&ListedPod| pod.node.as_ref() == Some(&self.queries.node.own_name);
        for pod in objects.iter().filter(is_here) {
            specs.insert(pod.id(), spec_of(pod, resource, version));
        }
        let spec = |id: &PodId| {
            specs
                .get(id)
                .cloned()
                .unwrap_or_else(|| PodBeforeDeath::named(id.clone()))
        };

        // cAdvisor has every pod's memory. Of the other resources there is only what our agent
        // exports.
        if resource == Resource::Memory {
            let curves = self.queries.working_sets()?;
            let pods: Vec<_> = curves
                .into_iter()
                .map(|(id, curve)| PodBeforeDeath { curve, ..spec(&id) })
                .collect();
            if !pods.is_empty() {
                let before =
                    fall::from_curves(moment, resource, self.available(signal), pods, true);
                return Ok(NodeFigures {
                    before,
                    source: EvidenceSource::Prometheus,
                });
            }
        }

        let rates = self.growth_rates(signal)?;
        let requests = self.last_values("request_bytes", signal)?;
        let mut pods = Vec::new();
        for (id, usage) in self.last_values("usage_UNIT", signal)? {
            let pod = spec(&id);
            pods.push(PodBeforeDeath {
                usage: Some(usage),
                request: requests.get(&id).copied().or(pod.request),
                ..pod
            });
        }
        let has_agent = !rates.is_empty() || !pods.is_empty();
        let mut before = fall::from_rates(moment, resource, self.available(signal), pods, &rates);
        for pod in before.pods.iter_mut().filter(|pod| pod.usage.is_none()) {
            *pod = PodBeforeDeath {
                growth: pod.growth,
                ..spec(&pod.id)
            };
        }
        let source = if has_agent {
            EvidenceSource::AgentMetrics
        } else {
            EvidenceSource::Prometheus
        };
        Ok(NodeFigures { before, source })
    }

    /// In time order.
    fn growth_rates(&self, signal: Signal) -> Result<Vec<GrowthRate>, QueryError> {
        let mut rates = Vec::new();
        for series in self.queries.of_agent("growth_UNIT_per_second", signal)? {
            for point in &series.values {
                rates.push(GrowthRate {
                    pod: pod_of(&series.labels),
                    at: whole(point.time),
                    per_second: point.value,
                    seconds: SHORTEST_GROWTH_WINDOW,
                });
            }
        }
        rates.sort_by_key(|rate| rate.at);
        Ok(rates)
    }

    /// By pod, one of the agent's metrics as it was just before the death.
    fn last_values(
        &self,
        metric: &str,
        signal: Signal,
    ) -> Result<BTreeMap<PodId, i64>, QueryError> {
        let mut values = BTreeMap::new();
        for series in self.queries.of_agent(metric, signal)? {
            if let Some(value) = latest(&curve(&series), self.died - LAST_FIGURE, self.died) {
                values.insert(pod_of(&series.labels), value);
            }
        }
        Ok(values)
    }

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
        let is_eviction = case.death.cause == DeathCause::NodePressure;
        if is_eviction {
            let rank = self
                .last_values("eviction_rank", signal)?
                .remove(&case.death.pod);
            case.place = rank.and_then(|rank| usize::try_from(rank).ok());
        }

        let NodeFigures { before, source } =
            self.figures(Some(&case.death.pod), signal, objects)?;
        let victim = before.pod(&case.death.pod);
        case.death.usage = case.death.usage.or(victim.and_then(|pod| pod.usage));
        if case.death.cause.is_oom() {
            self.place_oom_kill(case, victim.and_then(|pod| pod.limit));
        }

        // A source that had the kubelet's message has told a rejection from an eviction already.
        let has_only_series = case.sources.first() == Some(&EvidenceSource::Prometheus);
        let is_from_cadvisor =
            signal.resource() == Resource::Memory && source == EvidenceSource::Prometheus;
        if has_only_series && is_from_cadvisor && never_ran(&case.death, &before) {
            case.death.cause = DeathCause::Rejected;
            case.note(EvidenceSource::Prometheus, Statement::NeverRan);
        }

        if !before.available.is_empty() || !before.pods.is_empty() {
            case.death.before = Some(before);
            case.figures_source = Some(source);
        }
        Ok(())
    }

    /// `pods_limit` is 0 if the pod is known to have none.
    fn place_oom_kill(&self, case: &mut Case, pods_limit: Option<i64>) {
        case.death.limit = case.death.limit.or(pods_limit.filter(|limit| *limit > 0));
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
            && let Some(finding) = OomFinding::of(&case.death, node, pods_limit)
        {
            case.death.cause = finding.cause();
            case.note(EvidenceSource::Prometheus, Statement::OomFigures(finding));
        }
    }
}
