//! One node's hour before a death, from Prometheus.

use std::collections::BTreeMap;

use evictcast_formats::kube::identity::PodId;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::storage::death::{Curve, PodBeforeDeath, UsageBeforeDeath};
use evictcast_net::prometheus::QuerySession;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::series::{Grid, whole};
use evictcast_node::deaths::fall::{GrowthRate, Moment, SHORTEST_GROWTH_WINDOW};
use evictcast_node::deaths::history::spec_of;
use evictcast_node::deaths::signal::NodeAtDeath;
use evictcast_node::deaths::{LEAD_TIME, LOOK_BACK, SKEW, fall, latest, lowest};
use evictcast_signals::{Resource, Sample, Signal, Version};

use crate::prometheus::columns::{FRESH, NodeQueries};
use crate::prometheus::figures::NodeSeries;
use crate::prometheus::pods::{curve, pod_of};
use crate::prometheus::{NodePast, Prometheus, ScrapedNode};

/// The shortest usual scrape interval, in seconds.
const STEP: i64 = 15;
/// A pod's last figure may be up to three scrapes before its death.
pub(crate) const LAST_FIGURE: i64 = 3 * SKEW;

pub(crate) struct NodeHistory<'a> {
    pub queries: NodeQueries<'a>,
    figures: NodeSeries,
    /// The Unix second of the death.
    pub died: i64,
    /// It has thresholds only if our agent exported them.
    pub node: NodeAtDeath,
}

/// The figures before a death, and whose they are.
pub(crate) struct NodeFigures {
    pub before: UsageBeforeDeath,
    /// Whether they are our agent's, and not cAdvisor's.
    pub is_from_agent: bool,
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
        let mut past = NodePast::open(prometheus, session, node, grid)?;
        past.queries.wants_fresh = true;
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

    pub(crate) fn available(&self, signal: Signal) -> Curve {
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
                .iter()
                .map(|(id, curve)| PodBeforeDeath {
                    curve: curve.clone(),
                    ..spec(id)
                })
                .collect();
            if !pods.is_empty() {
                let mut before =
                    fall::from_curves(moment, resource, self.available(signal), pods, true);
                self.check_against_running_pods(&mut before, &curves, victim)?;
                return Ok(NodeFigures {
                    before,
                    is_from_agent: false,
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
        Ok(NodeFigures {
            before,
            is_from_agent: has_agent,
        })
    }

    /// cAdvisor's series alone cannot tell a pod that had gone from one that was not scraped, nor a
    /// new pod from one whose series had begun again. kube-state-metrics says which pods ran.
    fn check_against_running_pods(
        &self,
        before: &mut UsageBeforeDeath,
        curves: &BTreeMap<PodId, Curve>,
        victim: Option<&PodId>,
    ) -> Result<(), QueryError> {
        let running = self.queries.running_pods()?;
        let has_figure_near = |pod: &PodId, second: i64| {
            let curve = curves.get(pod).map_or(&[][..], Vec::as_slice);
            latest(curve, second - FRESH, second + 2 * SKEW).is_some()
        };

        // A pod takes time to stop, so this is before anything that the death brought about.
        let shortly_before = self.died - LAST_FIGURE;
        before.is_whole &= running
            .at(shortly_before)
            .is_some_and(|pods| pods.iter().all(|pod| has_figure_near(pod, shortly_before)));

        if let Some(fall) = before.fall {
            for pod in running.at(fall.since).into_iter().flatten() {
                if !has_figure_near(pod, fall.since) {
                    before.is_whole = false;
                    for figures in before.pods.iter_mut().filter(|figures| figures.id == *pod) {
                        figures.growth = None;
                    }
                }
            }
        }

        // The series of a dead pod can outlast it by minutes, and only the living are ranked.
        if let Some(living) = running.at(self.died) {
            for pod in &mut before.pods {
                if running.knows(&pod.id) && !living.contains(&pod.id) && victim != Some(&pod.id) {
                    pod.usage = None;
                }
            }
        }
        Ok(())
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
}

/// The hour before a moment at which nobody need have died.
pub(crate) fn usage_at(
    prometheus: &Prometheus,
    node: &ScrapedNode,
    signal: Signal,
    second: i64,
) -> Result<UsageBeforeDeath, QueryError> {
    let session = prometheus.session();
    let history = NodeHistory::fetch(prometheus, &session, node, second)?;
    Ok(history.figures(None, signal, &[])?.before)
}
