//! Finds the deaths of each round, and adds to each what only the node knows: the signal, the
//! threshold, and the use of the hour before.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::Sender;

use evictcast_formats::base::log::Log;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::counters::KubeletCounters;
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::storage::death::{Curve, Death, UnnamedDeaths};
use evictcast_formats::storage::pods::RecordedPods;
use evictcast_node::deaths::culprit::culprit;
use evictcast_node::deaths::fall::Moment;
use evictcast_node::deaths::history::UseHistory;
use evictcast_node::deaths::signal::NodeAtDeath;
use evictcast_node::deaths::watch::{DeathWatch, TimedKill};
use evictcast_node::deaths::{fall, lowest};
use evictcast_node::discover::pod_leftovers::PodLeftovers;
use evictcast_node::model::node::Node;
use evictcast_node::pods::live_blame::Curves;
use evictcast_node::pods::top::TopPods;
use evictcast_signals::Signal;
use jiff::Timestamp;

use crate::death_log::DeathLog;
use crate::death_tally::{DeathTally, Departure};
use crate::recent::RecentSamples;

/// A real eviction, for the engine.
pub(crate) struct Eviction {
    pub signal: Signal,
    pub time: Timestamp,
}

pub(crate) struct DeathDetector {
    pub history: UseHistory,
    pub counts: BTreeMap<DeathCause, u64>,
    pub deaths: DeathLog,
    watch: DeathWatch,
    recent: RecentSamples,
    evictions: Sender<Eviction>,
    log: Log,
    tally: DeathTally,
    /// The pods of the last round that the kubelet had not taken on.
    awaiting_admission: BTreeSet<PodId>,
}

/// What one round has shown.
pub(crate) struct Observed<'a> {
    pub now: Timestamp,
    pub pods: &'a [ListedPod],
    pub leftovers: &'a PodLeftovers,
    pub kills: Vec<TimedKill>,

    pub before: &'a Standings,
    pub is_pressed: bool,
}

/// How the pods stood in the last round that had figures for them.
#[derive(Default)]
pub(crate) struct Standings {
    pub rankings: RecordedPods,
    pub near_storage_limit: BTreeSet<PodId>,
}

impl Standings {
    /// Whether a pod that seems to have completed may have been evicted, and exited with 0.
    fn may_hide_an_eviction(&self, pod: &PodId, is_pressed: bool) -> bool {
        is_pressed || self.near_storage_limit.contains(pod)
    }
    pub(crate) fn of(top: &TopPods) -> Self {
        let of_storage = top
            .near_limits
            .iter()
            .filter(|limit| !limit.kind.is_memory());
        Self {
            rankings: top.to_recorded(),
            near_storage_limit: of_storage.map(|limit| limit.pod.id()).collect(),
        }
    }
}

/// Who has gone since the round before.
pub(crate) struct Losses {
    pub deaths: Vec<Death>,
    /// Pods that were near the head of a line, and left with no sign of why.
    pub vanished: Vec<PodId>,
    pub unnamed: Vec<UnnamedDeaths>,
}

impl DeathDetector {
    pub(crate) fn new(
        deaths: DeathLog,
        recent: RecentSamples,
        evictions: Sender<Eviction>,
        log: Log,
    ) -> Self {
        Self {
            history: UseHistory::default(),
            counts: BTreeMap::new(),
            deaths,
            watch: DeathWatch::default(),
            recent,
            evictions,
            log,
            tally: DeathTally::default(),
            awaiting_admission: BTreeSet::new(),
        }
    }

    fn needs_counters(
        &self,
        now: Timestamp,
        pods: &[ListedPod],
        before: &Standings,
        is_pressed: bool,
    ) -> bool {
        let may_be_evicted = |(id, now): (&PodId, Option<&ListedPod>)| match now {
            Some(ListedPod {
                ending: Some(ending),
                ..
            }) => DeathCause::COUNTED_BY_KUBELET.contains(&ending.cause),
            Some(_) => before.may_hide_an_eviction(id, is_pressed),
            None => {
                let death = Death::new(id.clone(), DeathCause::Other, None);
                is_pressed || self.departure(death, before).could_have_died()
            }
        };
        let may_have_evicted = self.watch.lost(pods).into_iter().any(may_be_evicted);
        self.tally.is_due(now, may_have_evicted, is_pressed)
    }

    /// Whether the next rounds may settle something that is open.
    pub(crate) fn is_waiting(&self) -> bool {
        self.tally.is_waiting() || self.watch.has_waiting_kills()
    }

    pub(crate) fn observe(
        &mut self,
        node: &Node,
        round: Observed,
        ask_counters: impl FnOnce() -> Option<KubeletCounters>,
    ) -> Losses {
        let Observed {
            now,
            pods,
            leftovers,
            kills,
            before,
            is_pressed,
        } = round;
        let mut counters = None;
        if self.needs_counters(now, pods, before, is_pressed) {
            counters = ask_counters();
        }
        if counters.is_some() {
            self.tally.note_asked(now);
        }
        self.deaths.reaches(now);
        self.watch.add_kills(kills);
        let mut news = self.watch.since_last(now, pods);
        for death in &mut news.deaths {
            // A status can be out of date, as after an outage of the API server. A cgroup cannot.
            if death.survived && has_container_gone(death, pods, leftovers) {
                death.survived = false;
            }
        }
        let mut vanished = Vec::new();
        let mut departures = Vec::new();
        for death in news.vanished {
            let departure = self.departure(death, before);
            if !departure.places.is_empty() {
                vanished.push(departure.death.pod.clone());
            }
            departures.push(departure);
        }
        for death in news.completed {
            if before.may_hide_an_eviction(&death.pod, is_pressed) {
                departures.push(self.departure(death, before));
            }
        }
        let awaiting = pods.iter().filter(|pod| pod.awaits_admission());
        self.awaiting_admission = awaiting.map(ListedPod::id).collect();

        let tallied = self.tally.observe(now, &news.counts, departures, counters);
        for signal in tallied.unexpected_evictions {
            let _ = self.evictions.send(Eviction { signal, time: now });
        }
        for death in tallied.named {
            self.watch.note_dead(&death.uid);
            vanished.retain(|pod| *pod != death.pod);
            *news.counts.entry(death.cause).or_default() += 1;
            news.deaths.push(death);
        }
        for unnamed in &tallied.unnamed {
            *news.counts.entry(unnamed.cause).or_default() += unnamed.count;
            self.deaths.add_unnamed(unnamed.clone());
        }
        for (cause, count) in news.counts {
            *self.counts.entry(cause).or_default() += count;
        }
        if !news.deaths.is_empty() {
            let node = self.node_at_death(node, tallied.signals);
            for death in &mut news.deaths {
                self.add_figures(death, &node);
                self.log_death(death);
                self.deaths.add(death.clone());
            }
        }
        Losses {
            deaths: news.deaths,
            vanished,
            unnamed: tallied.unnamed,
        }
    }

    fn departure(&self, death: Death, before: &Standings) -> Departure {
        let mut places = BTreeMap::new();
        for ranking in &before.rankings.rankings {
            if let Some(place) = ranking
                .first
                .iter()
                .position(|ranked| ranked.pod == death.pod)
            {
                places.extend(ranking.signals.iter().map(|signal| (*signal, place)));
            }
        }
        Departure {
            places,
            was_near_storage_limit: before.near_storage_limit.contains(&death.pod),
            was_never_admitted: self.awaiting_admission.contains(&death.pod),
            death,
        }
    }

    fn node_at_death(&self, node: &Node, counted: Vec<Signal>) -> NodeAtDeath {
        let mut known = NodeAtDeath {
            thresholds: node.thresholds(),
            counted,
            has_every_sample: true,
            ..NodeAtDeath::default()
        };
        for &signal in Signal::ALL {
            if let Some(capacity) = self.recent.capacity(signal) {
                known.capacities.insert(signal, capacity);
            }
            if let Some(available) = lowest(&self.recent.curve(signal), i64::MIN, i64::MAX) {
                known.lowest.insert(signal, available);
            }
        }
        known
    }

    fn add_figures(&self, death: &mut Death, node: &NodeAtDeath) {
        death.limit = death.limit.or(death.message_figures().level);
        let Some(attribution) = node.attribute(death) else {
            return;
        };
        attribution.record(death);
        let signal = attribution.signal.value;
        if death.cause == DeathCause::NodePressure
            && let Some(time) = death.time
        {
            let _ = self.evictions.send(Eviction { signal, time });
        }

        let before = if death.cause.is_own_limit() {
            let mut pods = self.history.pods(signal);
            pods.retain(|pod| pod.id == death.pod);
            fall::from_curves(
                Moment::of(death),
                signal.resource(),
                Curve::new(),
                pods,
                false,
            )
        } else {
            fall::from_curves(
                Moment::of(death),
                signal.resource(),
                self.available(signal),
                self.history.pods(signal),
                fall::pods_show_all_use(signal),
            )
        };
        death.usage = before.pod(&death.pod).and_then(|pod| pod.usage);
        death.before = Some(before);
    }

    pub(crate) fn curves(&self, now: Timestamp, signal: Signal) -> Curves {
        Curves {
            signal,
            now: now.as_second(),
            available: self.available(signal),
            pods: self.history.pods(signal),
        }
    }

    /// The kubelet's figures for the last hour, and our own finer ones for as long as we have them.
    fn available(&self, signal: Signal) -> Curve {
        let ours = self.recent.curve(signal);
        let mut curve = self.history.available(signal);
        if let Some((first, _)) = ours.first() {
            curve.retain(|(at, _)| at < first);
        }
        curve.extend(ours);
        curve
    }

    /// Rejections come in storms, so they are only counted.
    fn log_death(&self, death: &Death) {
        if death.cause == DeathCause::Rejected {
            return;
        }
        let mut line = format!("Death of {}", death.pod);
        if let Some(container) = &death.container {
            line += &format!(", container {container}");
        }
        line += &format!(": {}", death.cause);
        if let Some(culprit) = culprit(death)
            && culprit.pod() != Some(&death.pod)
        {
            line += &format!(". The culprit is {culprit}");
        }
        self.log.warn(line);
    }
}

fn has_container_gone(death: &Death, pods: &[ListedPod], leftovers: &PodLeftovers) -> bool {
    let Some(pod) = pods.iter().find(|pod| pod.uid == death.uid) else {
        return false;
    };
    let status = death
        .container
        .as_ref()
        .and_then(|name| pod.container(name));
    let id = status.and_then(|status| status.id.as_ref());
    id.is_some_and(|id| leftovers.has_container_gone(&pod.uid, id))
}
