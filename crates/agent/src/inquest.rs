//! Looks into each death as it is found: the signal, the limit, the use and the scene.

use std::collections::BTreeMap;
use std::sync::mpsc::Sender;

use evictcast_signals::Resource;
use evictcast_signals::Signal;
use evictcast_signals::Threshold;
use jiff::Timestamp;

use crate::death_log::DeathLog;
use crate::log::Log;
use crate::recent::RecentSamples;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::cause::OomScope;
use evictcast_formats::kube::message::MessageFigures;
use evictcast_formats::kube::message::starved_resource;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::storage::death::Death;
use evictcast_formats::storage::pods::PodOutcome;
use evictcast_formats::storage::pods::RecordedPods;
use evictcast_node::host::oom::OomKill;
use evictcast_node::model::node::Node;
use evictcast_node::pods::blame::culprit_name;
use evictcast_node::pods::blame::{self};
use evictcast_node::pods::deaths::DeathWatch;
use evictcast_node::pods::deaths::thresholds_met;
use evictcast_node::pods::history::UseHistory;

/// A real eviction, for the engine.
pub type Eviction = (Signal, Timestamp);

pub struct Inquest {
    pub history: UseHistory,
    pub counts: BTreeMap<DeathCause, u64>,
    pub deaths: DeathLog,
    watch: DeathWatch,
    recent: RecentSamples,
    evictions: Sender<Eviction>,
    log: Log,
    /// The kubelet's own counts of evictions, when they were last asked for.
    counted: Option<BTreeMap<Signal, u64>>,
    /// Evictions that the pods' statuses have shown, less those that the kubelet has counted. Either may come first.
    uncounted: i64,
    /// The counts may trail a pod's end, so they are asked for in the next round too.
    asks_again: bool,
}

/// What one round has shown.
pub struct Evidence<'a> {
    pub now: Timestamp,
    pub pods: &'a [ListedPod],
    pub kills: Vec<(Timestamp, OomKill)>,
    pub counted: Option<BTreeMap<Signal, u64>>,
    /// The rankings of the round before.
    pub last_round: &'a RecordedPods,
}

impl Inquest {
    pub fn new(
        deaths: DeathLog,
        recent: RecentSamples,
        evictions: Sender<Eviction>,
        log: Log,
    ) -> Self {
        let (history, counts, watch, counted, uncounted) = Default::default();
        Self {
            history,
            counts,
            deaths,
            watch,
            recent,
            evictions,
            log,
            counted,
            uncounted,
            asks_again: true,
        }
    }

    /// The kubelet's metrics are long, so they are fetched only when a pod has gone.
    pub fn needs_counts(&mut self, pods: &[ListedPod]) -> bool {
        let has_lost_any = self.watch.has_lost_any(pods);
        std::mem::replace(&mut self.asks_again, has_lost_any) || has_lost_any
    }

    /// The new deaths, and the same in the older form of the recording's fates.
    pub fn hold(
        &mut self,
        node: &Node,
        Evidence { now, pods, kills, counted, last_round }: Evidence,
    ) -> (Vec<Death>, Vec<PodOutcome>) {
        self.watch.add_kills(kills);
        let mut news = self.watch.since_last(now, pods);
        let leads = |death: &Death| {
            last_round
                .rankings
                .iter()
                .flat_map(|ranking| &ranking.first)
                .any(|ranked| ranked.pod == death.pod())
        };
        news.vanished.retain(leads);
        let mut fates: Vec<_> = news.deaths.iter().map(fate).collect();
        fates.extend(news.vanished.iter().map(|death| PodOutcome::Vanished { pod: death.pod() }));

        news.vanished.append(&mut news.completed);
        let signals = self.newly_counted(counted);
        self.uncounted +=
            news.counts.get(&DeathCause::NodePressure).copied().unwrap_or(0).cast_signed();
        for &signal in &signals {
            self.uncounted -= 1;
            if self.uncounted >= 0 {
                continue;
            }
            // No status has shown this eviction. The pod that vanished or ended at the head of its line was the victim.
            let line = last_round.of(signal).into_iter().flat_map(|ranking| &ranking.first);
            match line
                .filter_map(|ranked| {
                    news.vanished.iter().position(|death| death.pod() == ranked.pod)
                })
                .next()
            {
                Some(index) => {
                    self.uncounted += 1;
                    *news.counts.entry(DeathCause::NodePressure).or_default() += 1;
                    news.deaths.push(Death {
                        cause: DeathCause::NodePressure,
                        resource: Some(signal.resource().name().to_owned()),
                        ..news.vanished.remove(index)
                    });
                }
                None => _ = self.evictions.send((signal, now)),
            }
        }
        news.counts
            .into_iter()
            .for_each(|(cause, count)| *self.counts.entry(cause).or_default() += count);
        for death in &mut news.deaths {
            self.look_into(death, node, &signals);
            let part = death
                .container
                .as_ref()
                .map(|container| format!(", container {container}"))
                .unwrap_or_default();
            let culprit = culprit_name(death)
                .filter(|culprit| *culprit != death.pod())
                .map(|culprit| format!(". The culprit is {culprit}"))
                .unwrap_or_default();
            if death.cause != DeathCause::Rejected {
                self.log.warn(format!("Death of {}{part}: {}{culprit}", death.pod(), death.cause));
            }
            self.deaths.add(death.clone());
        }
        (news.deaths, fates)
    }

    /// A signal for each eviction that the kubelet has counted since it was last asked.
    fn newly_counted(&mut self, counted: Option<BTreeMap<Signal, u64>>) -> Vec<Signal> {
        let Some(counted) = counted else {
            self.uncounted = 0;
            return Vec::new();
        };
        let Some(before) = self.counted.replace(counted.clone()) else { return Vec::new() };
        let new = |(signal, count): (Signal, u64)| {
            (0..count.saturating_sub(before.get(&signal).copied().unwrap_or(0)).min(100))
                .map(move |_| signal)
        };
        counted.into_iter().flat_map(new).collect()
    }

    fn look_into(&self, death: &mut Death, node: &Node, counted: &[Signal]) {
        let level = MessageFigures::parse(&death.message).level;
        let signal = match death.cause {
            DeathCause::NodePressure => self.starved_signal(death, node, level, counted),
            DeathCause::OomNode if death.oom == Some(OomScope::Kubepods) => {
                Some(Signal::AllocatableMemory)
            }
            DeathCause::OomNode | DeathCause::OomLimit | DeathCause::Oom => Some(Signal::Memory),
            DeathCause::StorageLimit => Some(Signal::NodefsBytes),
            _ => None,
        };
        death.limit = death.limit.or(level);
        let Some(signal) = signal else { return };
        if let (DeathCause::NodePressure, Some(time)) = (death.cause, death.time) {
            let _ = self.evictions.send((signal, time));
        }
        let is_own = matches!(death.cause, DeathCause::OomLimit | DeathCause::StorageLimit);
        let (mut pods, mut available) = (self.history.pods(signal), Vec::new());
        if is_own {
            pods.retain(|pod| death.is(pod));
        } else {
            let own = self.recent.curve(signal);
            available = self.history.available(signal);
            available.retain(|(at, _)| own.first().is_none_or(|(first, _)| at < first));
            available.extend(own);
            death.signal = Some(signal.to_string()).filter(|_| death.cause != DeathCause::Oom);
        }
        // Threads use up PIDs, and the kubelet counts only a pod's processes.
        let scene = blame::scene(
            death,
            signal.resource(),
            available,
            pods,
            signal != Signal::Pids && !is_own,
        );
        death.usage = scene.pods.iter().find(|pod| death.is(pod)).and_then(|pod| pod.usage);
        death.scene = Some(scene);
    }

    /// The kubelet's counts name the signal. Failing that, it is the one that came nearest to a threshold that fits the message.
    fn starved_signal(
        &self,
        death: &mut Death,
        node: &Node,
        level: Option<i64>,
        counted: &[Signal],
    ) -> Option<Signal> {
        let resource: Resource = starved_resource(death.resource.as_deref()?)?;
        let capacity = |signal| self.recent.capacity(signal);
        let mut candidates =
            thresholds_met(&node.policy().thresholds(node.layout), resource, level, capacity);
        let headroom = |threshold: &Threshold| {
            let lowest = self
                .recent
                .curve(threshold.signal())
                .into_iter()
                .map(|(_, available)| available)
                .min();
            lowest.zip(capacity(threshold.signal())).map_or(i64::MAX, |(lowest, capacity)| {
                lowest.saturating_sub(threshold.level(capacity))
            })
        };
        let nearest =
            candidates.iter().min_by_key(|threshold| headroom(threshold)).map(Threshold::signal);
        let any = Signal::ALL.iter().copied().find(|signal| signal.resource() == resource);
        let signal = counted
            .iter()
            .copied()
            .find(|signal| signal.resource() == resource)
            .or(nearest)
            .or(any)?;
        candidates.retain(|threshold| threshold.signal() == signal);
        // A hard threshold that our samples show as crossed acts at once, before any soft one.
        let met = match &candidates[..] {
            [only] => Some(only),
            several => several
                .iter()
                .filter(|threshold| headroom(threshold) < 0)
                .min_by_key(|threshold| threshold.grace_period()),
        };
        death.threshold_kind = met.map(|threshold| threshold.kind().to_string());
        death.limit = level.or_else(|| Some(met?.level(capacity(signal)?)));
        Some(signal)
    }
}

fn fate(death: &Death) -> PodOutcome {
    match death.cause.is_oom() {
        true => PodOutcome::OomKilled {
            pod: death.pod(),
            container: death.container.clone().unwrap_or_default(),
        },
        false => PodOutcome::Disrupted { pod: death.pod(), message: death.message.clone() },
    }
}
