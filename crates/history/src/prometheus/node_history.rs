//! A stretch of one node's time, from Prometheus. It is fetched once, and gives the hour before
//! each of the deaths in it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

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
use evictcast_signals::{Resource, Sample, Signal, Threshold, Version};

use crate::prometheus::columns::{FRESH, NodeQueries};
use crate::prometheus::figures::NodeSeries;
use crate::prometheus::pods::{RunningPods, curve, pod_of};
use crate::prometheus::{NodePast, Prometheus, ScrapedNode};

/// The shortest usual scrape interval, in seconds.
const STEP: i64 = 15;
/// A pod's last figure may be up to three scrapes before its death.
pub(crate) const LAST_FIGURE: i64 = 3 * SKEW;

pub(crate) struct NodeHistory<'a> {
    pub queries: NodeQueries<'a>,
    figures: NodeSeries,
    /// It has some only if our agent exported them.
    thresholds: Vec<Threshold>,
}

/// What the node's pods used of one signal.
pub(crate) struct PodHistory {
    specs: BTreeMap<PodId, PodBeforeDeath>,
    figures: PodFigures,
}

enum PodFigures {
    /// cAdvisor has every pod's memory.
    Cadvisor {
        working_sets: BTreeMap<PodId, Curve>,
        running: RunningPods,
    },
    /// Of the other resources there is only what our agent exports.
    Agent {
        rates: Vec<GrowthRate>,
        requests: BTreeMap<PodId, Curve>,
        usages: BTreeMap<PodId, Curve>,
    },
}

/// The figures before a death, and whose they are.
pub(crate) struct NodeFigures {
    pub before: UsageBeforeDeath,
    /// Whether they are our agent's, and not cAdvisor's.
    pub is_from_agent: bool,
}

/// The Unix seconds that bear on a death.
fn hour_before(died: i64) -> RangeInclusive<i64> {
    let start = died - LOOK_BACK - died.rem_euclid(STEP);
    start..=start + LOOK_BACK + 2 * SKEW - STEP
}

fn part_of(curve: &Curve, seconds: &RangeInclusive<i64>) -> Curve {
    let start = curve.partition_point(|(at, _)| at < seconds.start());
    let end = curve.partition_point(|(at, _)| at <= seconds.end());
    curve[start..end].to_vec()
}

impl<'a> NodeHistory<'a> {
    /// `deaths` runs from the Unix second of the first to that of the last.
    pub(crate) fn fetch(
        prometheus: &'a Prometheus,
        session: &'a QuerySession<'a>,
        node: &'a ScrapedNode,
        deaths: RangeInclusive<i64>,
    ) -> Result<Self, QueryError> {
        let start = *hour_before(*deaths.start()).start();
        let grid = Grid::between(start, *hour_before(*deaths.end()).end(), STEP);
        let mut past = NodePast::open(prometheus, session, node, grid)?;
        past.queries.wants_fresh = true;
        let epoch = past.settings.fact();
        let thresholds = epoch.map(|it| it.settings.policy().thresholds(it.settings.layout));
        Ok(Self {
            queries: past.queries,
            figures: past.figures(grid)?,
            thresholds: thresholds.unwrap_or_default(),
        })
    }

    fn indices(&self, died: i64) -> impl DoubleEndedIterator<Item = usize> {
        let grid = self.figures.grid;
        let index = |second: &i64| usize::try_from((second - grid.start) / STEP).unwrap_or(0);
        let hour = hour_before(died);
        index(hour.start())..grid.points.min(index(hour.end()) + 1)
    }

    pub(crate) fn node_at(&self, died: i64) -> NodeAtDeath {
        let mut node = NodeAtDeath {
            thresholds: self.thresholds.clone(),
            ..NodeAtDeath::default()
        };
        let last = self.indices(died).rfind(|index| self.figures.has(*index));
        let last_sample = last.map(|index| self.figures.sample(index));
        for (signal, seen) in last_sample.iter().flat_map(Sample::observations) {
            node.capacities.insert(signal, seen.capacity);
        }
        for signal in self.figures.signals() {
            let available = self.available(signal, died);
            if let Some(lowest) = lowest(&available, died - LEAD_TIME, died + SKEW) {
                node.lowest.insert(signal, lowest);
            }
        }
        node
    }

    pub(crate) fn available(&self, signal: Signal, died: i64) -> Curve {
        let point = |index| {
            let seen = self.figures.observation(signal, index)?;
            Some((self.figures.grid.time(index), seen.available))
        };
        self.indices(died).filter_map(point).collect()
    }

    /// `objects` are the node's Pods, which have the priorities that kube-state-metrics lacks.
    pub(crate) fn pods(
        &self,
        signal: Signal,
        objects: &[&ListedPod],
    ) -> Result<PodHistory, QueryError> {
        let resource = signal.resource();
        let mut specs = self.queries.specs(resource)?;
        let version = self.queries.node.kubelet_version.unwrap_or(Version::NEWEST);
        for pod in objects {
            if pod.node.as_ref() == Some(&self.queries.node.own_name) {
                specs.insert(pod.id(), spec_of(pod, resource, version));
            }
        }

        if resource == Resource::Memory {
            let working_sets = self.queries.working_sets()?;
            if !working_sets.is_empty() {
                let running = self.queries.running_pods()?;
                let figures = PodFigures::Cadvisor {
                    working_sets,
                    running,
                };
                return Ok(PodHistory { specs, figures });
            }
        }
        let of_agent = |metric| {
            let series = self.queries.of_agent(metric, signal)?;
            Ok::<_, QueryError>(NodeQueries::by_pod(series))
        };
        let figures = PodFigures::Agent {
            rates: self.growth_rates(signal)?,
            requests: of_agent("request_bytes")?,
            usages: of_agent("usage_UNIT")?,
        };
        Ok(PodHistory { specs, figures })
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

    /// Our agent's own ranks: each Unix second with a place and the pod that had it.
    pub(crate) fn ranks(&self, signal: Signal) -> Result<BTreeSet<(i64, i64, PodId)>, QueryError> {
        let mut ranks = BTreeSet::new();
        for series in self.queries.of_agent("eviction_rank", signal)? {
            for (at, rank) in curve(&series) {
                ranks.insert((at, rank, pod_of(&series.labels)));
            }
        }
        Ok(ranks)
    }
}

impl PodHistory {
    fn spec(&self, id: &PodId) -> PodBeforeDeath {
        let known = self.specs.get(id).cloned();
        known.unwrap_or_else(|| PodBeforeDeath::named(id.clone()))
    }

    /// `available` is the signal's curve in the hour before that moment.
    pub(crate) fn before(
        &self,
        moment: Moment,
        resource: Resource,
        available: Curve,
    ) -> NodeFigures {
        let died = moment.second;
        let hour = hour_before(died);
        match &self.figures {
            PodFigures::Cadvisor {
                working_sets,
                running,
            } => {
                let mut pods = Vec::new();
                for (id, curve) in working_sets {
                    let curve = part_of(curve, &hour);
                    if !curve.is_empty() {
                        pods.push(PodBeforeDeath {
                            curve,
                            ..self.spec(id)
                        });
                    }
                }
                let mut before = fall::from_curves(moment, resource, available, pods, true);
                check_against_running_pods(&mut before, working_sets, running, moment);
                NodeFigures {
                    before,
                    is_from_agent: false,
                }
            }
            PodFigures::Agent {
                rates,
                requests,
                usages,
            } => {
                let last = |curve: &Curve| latest(curve, died - LAST_FIGURE, died);
                let mut pods = Vec::new();
                for (id, curve) in usages {
                    if let Some(usage) = last(curve) {
                        let pod = self.spec(id);
                        pods.push(PodBeforeDeath {
                            usage: Some(usage),
                            request: requests.get(id).and_then(last).or(pod.request),
                            ..pod
                        });
                    }
                }
                let start = rates.partition_point(|rate| rate.at < *hour.start());
                let rates = &rates[start..rates.partition_point(|rate| rate.at <= *hour.end())];
                let is_from_agent = !rates.is_empty() || !pods.is_empty();
                let mut before = fall::from_rates(moment, resource, available, pods, rates);
                for pod in before.pods.iter_mut().filter(|pod| pod.usage.is_none()) {
                    *pod = PodBeforeDeath {
                        growth: pod.growth,
                        ..self.spec(&pod.id)
                    };
                }
                NodeFigures {
                    before,
                    is_from_agent,
                }
            }
        }
    }
}

/// cAdvisor's series alone cannot tell a pod that had gone from one that was not scraped, nor a new
/// pod from one whose series had begun again. kube-state-metrics says which pods ran.
fn check_against_running_pods(
    before: &mut UsageBeforeDeath,
    curves: &BTreeMap<PodId, Curve>,
    running: &RunningPods,
    moment: Moment,
) {
    let has_figure_near = |pod: &PodId, second: i64| {
        let curve = curves.get(pod).map_or(&[][..], Vec::as_slice);
        latest(curve, second - FRESH, second + 2 * SKEW).is_some()
    };

    // A pod takes time to stop, so this is before anything that the death brought about.
    let shortly_before = moment.second - LAST_FIGURE;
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
    if let Some(living) = running.at(moment.second) {
        for pod in &mut before.pods {
            let is_victim = moment.victim == Some(&pod.id);
            if running.knows(&pod.id) && !living.contains(&pod.id) && !is_victim {
                pod.usage = None;
            }
        }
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
    let history = NodeHistory::fetch(prometheus, &session, node, second..=second)?;
    let available = history.available(signal, second);
    let pods = history.pods(signal, &[])?;
    let figures = pods.before(Moment::with_no_death(second), signal.resource(), available);
    Ok(figures.before)
}
