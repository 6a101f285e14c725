//! One node's hour before a death, from Prometheus.

use crate::prometheus::NodePast;
use crate::prometheus::Prometheus;
use evictcast_net::prometheus::error::QueryError;
use std::collections::BTreeMap;

use evictcast_signals::Resource;
use evictcast_signals::Signal;

use super::case::Case;
use super::case::Source;
use super::leaders::Rate;
use super::leaders::SHORTEST_WINDOW;
use super::leaders::{self};
use super::threshold::NodeSettings;
use crate::prometheus::ScrapedNode;
use crate::prometheus::columns::NodeQueries;
use crate::prometheus::figures::NodeSeries;
use crate::prometheus::pods::PodName;
use crate::prometheus::pods::curve;
use crate::prometheus::pods::name_of;
use evictcast_formats::base::text::bytes;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::message::starved_resource;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::storage::death::Curve;
use evictcast_formats::storage::death::Death;
use evictcast_formats::storage::death::Scene;
use evictcast_formats::storage::death::ScenePod;
use evictcast_net::prometheus::QuerySession;
use evictcast_net::prometheus::series::Grid;
use evictcast_net::prometheus::series::whole;
use evictcast_node::pods::blame::LOOK_BACK;
use evictcast_node::pods::blame::SKEW;
use evictcast_node::pods::blame::{self};
use evictcast_node::pods::history::spec_of;

const STEP: i64 = 15;

pub struct Hour<'a> {
    session: &'a QuerySession<'a>,
    node: &'a ScrapedNode,
    figures: NodeSeries,
    /// The thresholds are there only if our agent exported them.
    pub settings: NodeSettings,
}

impl<'a> Hour<'a> {
    /// `until` is a Unix second.
    pub fn fetch(
        prometheus: &'a Prometheus,
        session: &'a QuerySession<'a>,
        node: &'a ScrapedNode,
        until: i64,
    ) -> Result<Self, QueryError> {
        let start = until - LOOK_BACK - until.rem_euclid(STEP);
        let grid = Grid {
            start,
            step: STEP,
            points: usize::try_from((LOOK_BACK + 2 * SKEW) / STEP).unwrap_or(1),
        };
        let past = NodePast::open(prometheus, session, node, grid)?;
        let figures = past.figures(grid)?;
        let is_assumed = past.settings.is_assumed();
        let epoch = past.settings.value;
        let mut samples =
            (0..grid.points).filter(|index| figures.has(*index)).map(|index| figures.sample(index));
        let capacities = samples
            .next_back()
            .map(|sample| {
                sample.observations().map(|(signal, seen)| (signal, seen.capacity)).collect()
            })
            .unwrap_or_default();
        let thresholds = if is_assumed {
            Vec::new()
        } else {
            epoch.settings.policy().thresholds(epoch.settings.layout)
        };
        Ok(Self {
            session,
            node,
            figures,
            settings: NodeSettings { thresholds, capacities, origin: "as the agent exported them" },
        })
    }

    fn queries(&self) -> NodeQueries<'_> {
        NodeQueries { session: self.session, node: self.node, grid: self.figures.grid }
    }

    fn available(&self, signal: Signal) -> Curve {
        let grid = self.figures.grid;
        (0..grid.points)
            .filter_map(|index| {
                Some((grid.time(index), self.figures.observation(signal, index)?.available))
            })
            .collect()
    }

    /// `known` are Pod objects, which have the priorities that kube-state-metrics lacks.
    pub fn scene(
        &self,
        death: &Death,
        signal: Signal,
        known: &[ListedPod],
    ) -> Result<(Scene, Source), QueryError> {
        let (resource, queries) = (signal.resource(), self.queries());
        let mut specs = queries.specs(resource)?;
        for pod in known.iter().filter(|pod| pod.node == death.node) {
            let spec = spec_of(
                pod,
                resource,
                self.node.kubelet_version.unwrap_or(evictcast_signals::Version::NEWEST),
            );
            specs.insert((pod.namespace.clone(), pod.name.clone()), spec);
        }
        let mut described = |name: PodName| {
            specs.remove(&name).unwrap_or(ScenePod {
                namespace: name.0,
                name: name.1,
                ..ScenePod::default()
            })
        };
        let curves =
            if resource == Resource::Memory { queries.working_sets()? } else { BTreeMap::new() };
        if !curves.is_empty() {
            let pods = curves
                .into_iter()
                .map(|(name, curve)| ScenePod { curve, ..described(name) })
                .collect();
            return Ok((
                blame::scene(death, resource, self.available(signal), pods, true),
                Source::Prometheus,
            ));
        }
        let mut rates = Vec::new();
        for series in queries.of_agent("growth_UNIT_per_second", signal)? {
            let pod = format!("{}/{}", series.label("namespace"), series.label("pod"));
            rates.extend(series.values.iter().map(|point| Rate {
                pod: pod.clone(),
                at: whole(point.time),
                per_second: point.value,
                seconds: SHORTEST_WINDOW,
            }));
        }
        rates.sort_by_key(|rate| rate.at);
        let (mut pods, requests) = (Vec::new(), self.last_values("request_bytes", signal, death)?);
        for (name, usage) in self.last_values("usage_UNIT", signal, death)? {
            let (request, pod) = (requests.get(&name).copied(), described(name));
            pods.push(ScenePod { usage: Some(usage), request: request.or(pod.request), ..pod });
        }
        let source = if rates.is_empty() && pods.is_empty() {
            Source::Prometheus
        } else {
            Source::AgentMetrics
        };
        let mut scene = leaders::scene(death, resource, self.available(signal), pods, &rates);
        for pod in scene.pods.iter_mut().filter(|pod| pod.usage.is_none()) {
            *pod = ScenePod {
                growth: pod.growth,
                ..described((pod.namespace.clone(), pod.name.clone()))
            };
        }
        Ok((scene, source))
    }

    /// By pod, one of the agent's metrics as it was in the minute before the death.
    fn last_values(
        &self,
        metric: &str,
        signal: Signal,
        death: &Death,
    ) -> Result<BTreeMap<PodName, i64>, QueryError> {
        let died = death.time.map_or(0, |time| time.as_second());
        let last = |series| {
            curve(series).into_iter().rev().find(|(at, _)| (died - 3 * SKEW..=died).contains(at))
        };
        Ok(self
            .queries()
            .of_agent(metric, signal)?
            .iter()
            .filter_map(|series| Some((name_of(&series.labels), last(series)?.1)))
            .collect())
    }

    pub fn explain(&self, case: &mut Case, known: &[ListedPod]) -> Result<(), QueryError> {
        let death = &case.death;
        let resource = death
            .resource
            .as_deref()
            .and_then(starved_resource)
            .filter(|_| death.cause != DeathCause::StorageLimit);
        let lowest_share = |signal: &Signal| {
            self.available(*signal)
                .iter()
                .rev()
                .take(20)
                .map(|(_, left)| {
                    left.saturating_mul(1000)
                        / self.settings.capacities.get(signal).map_or(1, |all| (*all).max(1))
                })
                .min()
        };
        let of_resource = Signal::ALL.iter().copied().filter(|signal| {
            Some(signal.resource()) == resource && *signal != Signal::AllocatableMemory
        });
        let fullest = of_resource.min_by_key(|signal| lowest_share(signal).unwrap_or(i64::MAX));
        let Some(signal) = death
            .signal
            .as_deref()
            .and_then(Signal::named)
            .filter(|signal| lowest_share(signal).is_some())
            .or(fullest)
        else {
            return Ok(());
        };
        if death.cause == DeathCause::NodePressure {
            case.place = self
                .last_values("eviction_rank", signal, death)?
                .get(&(death.namespace.clone(), death.name.clone()))
                .and_then(|place| usize::try_from(*place).ok());
        }
        let (scene, source) = self.scene(death, signal, known)?;
        let victim = scene.pods.iter().find(|pod| death.is(pod));
        let (usage, limit) = (victim.and_then(|pod| pod.usage), victim.and_then(|pod| pod.limit));
        let never_ran = case.sources.first() == Some(&Source::Prometheus)
            && death.cause == DeathCause::NodePressure
            && signal.resource() == Resource::Memory
            && source == Source::Prometheus
            && !scene.pods.is_empty()
            && victim.is_none();
        let death = &mut case.death;
        death.usage = death.usage.or(usage);
        if death.cause.is_oom() {
            death.limit = death.limit.or(limit.filter(|limit| *limit > 0));
            self.tell_oom(case, limit);
        } else if never_ran {
            death.cause = DeathCause::Rejected;
            case.note(
                Source::Prometheus,
                "cAdvisor has figures for the node's other pods, and none for this one.",
            );
        }
        if !scene.available.is_empty() || !scene.pods.is_empty() {
            (case.death.scene, case.scene_source) = (Some(scene), Some(source));
        }
        Ok(())
    }

    /// A kill is put down to one side only if the other had room to spare.
    fn tell_oom(&self, case: &mut Case, pod_limit: Option<i64>) {
        let (died, death) = (case.death.time.map_or(0, |time| time.as_second()), &mut case.death);
        let shares = [Signal::Memory, Signal::AllocatableMemory].into_iter().filter_map(|signal| {
            let least = self
                .available(signal)
                .into_iter()
                .filter(|(at, _)| (died - 3 * SKEW..=died + SKEW).contains(at))
                .map(|(_, left)| left)
                .min()?;
            Some((least, *self.settings.capacities.get(&signal)?))
        });
        let Some((least, capacity)) = shares.min().filter(|_| death.cause == DeathCause::Oom)
        else {
            return;
        };
        let limit = pod_limit.filter(|limit| *limit > 0).or(death.limit);
        let room_under_limit =
            limit.zip(death.usage).map(|(limit, usage)| limit.saturating_sub(usage));
        let statement = match (limit, room_under_limit) {
            (Some(limit), room) if least > capacity / 10 && least > room.unwrap_or(limit) => {
                death.cause = DeathCause::OomLimit;
                format!(
                    "The node had {} available, which is more than this pod had left under its limit.",
                    bytes(least)
                )
            }
            _ if pod_limit == Some(0) && death.limit.is_none() => {
                death.cause = DeathCause::OomNode;
                "The pod had no memory limit.".to_owned()
            }
            (Some(limit), Some(room))
                if least < capacity / 20 && room > limit / 5 && room > least =>
            {
                death.cause = DeathCause::OomNode;
                format!(
                    "The node was down to {} available, and this pod had {} left under its limit.",
                    bytes(least),
                    bytes(room)
                )
            }
            _ => return,
        };
        case.note(Source::Prometheus, statement);
    }
}
