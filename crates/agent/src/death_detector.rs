//! Finds the deaths of each round, and adds to each what only the node knows: the signal, the
//! threshold, and the use of the hour before.

use std::collections::BTreeMap;
use std::sync::mpsc::Sender;

use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::storage::death::{Curve, Death};
use evictcast_formats::storage::pods::RecordedPods;
use evictcast_node::deaths::counts::CountedCause;
use evictcast_node::deaths::culprit::culprit;
use evictcast_node::deaths::fall::Moment;
use evictcast_node::deaths::history::UseHistory;
use evictcast_node::deaths::signal::NodeAtDeath;
use evictcast_node::deaths::watch::{DeathWatch, News, TimedKill};
use evictcast_node::deaths::{fall, lowest};
use evictcast_node::model::node::Node;
use evictcast_signals::Signal;
use jiff::Timestamp;

use crate::death_log::DeathLog;
use crate::log::Log;
use crate::recent::RecentSamples;

/// The kubelet evicts one pod in each pass, so a counter that rises by more in one round is broken.
const MOST_EVICTIONS_IN_A_ROUND: u64 = 100;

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
    /// The kubelet's own counts of evictions, when they were last asked for.
    counted: Option<BTreeMap<Signal, u64>>,
    /// Evictions that the pods' statuses have shown, less those that the kubelet has counted.
    /// Either may come first.
    uncounted: i64,
    /// The counts may trail a pod's end, so they are asked for in the next round too.
    asks_again: bool,
}

/// What one round has shown.
pub(crate) struct Observed<'a> {
    pub now: Timestamp,
    pub pods: &'a [ListedPod],
    pub kills: Vec<TimedKill>,
    pub counted: Option<BTreeMap<Signal, u64>>,
    /// The rankings of the round before.
    pub last_round: &'a RecordedPods,
}

/// Who has gone since the round before.
pub(crate) struct Losses {
    pub deaths: Vec<Death>,
    /// Pods that were near the head of a line, and left with no sign of why.
    pub vanished: Vec<PodId>,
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
            counted: None,
            uncounted: 0,
            asks_again: true,
        }
    }

    /// The kubelet's metrics are long, so they are fetched only when a pod has gone.
    pub(crate) fn needs_counts(&mut self, pods: &[ListedPod]) -> bool {
        let has_lost_any = self.watch.has_lost_any(pods);
        let is_due = self.asks_again || has_lost_any;
        self.asks_again = has_lost_any;
        is_due
    }

    pub(crate) fn observe(&mut self, node: &Node, round: Observed) -> Losses {
        let Observed {
            now,
            pods,
            kills,
            counted,
            last_round,
        } = round;
        self.deaths.reaches(now);
        self.watch.add_kills(kills);
        let mut news = self.watch.since_last(now, pods);
        news.vanished.retain(|death| {
            let mut leading = last_round
                .rankings
                .iter()
                .flat_map(|ranking| &ranking.first);
            leading.any(|ranked| ranked.pod == death.pod)
        });

        let counted = self.newly_counted(counted);
        self.uncounted += news
            .counts
            .get(&DeathCause::NodePressure)
            .copied()
            .unwrap_or(0)
            .cast_signed();
        for &signal in &counted {
            if self.uncounted > 0 {
                self.uncounted -= 1;
            } else if let Some(mut death) = take_unseen_victim(&mut news, last_round, signal) {
                CountedCause::Signal(signal).record(&mut death);
                *news.counts.entry(death.cause).or_default() += 1;
                news.deaths.push(death);
            } else {
                self.uncounted -= 1;
                let _ = self.evictions.send(Eviction { signal, time: now });
            }
        }

        for (cause, count) in news.counts {
            *self.counts.entry(cause).or_default() += count;
        }
        if !news.deaths.is_empty() {
            let node = self.node_at_death(node, counted);
            for death in &mut news.deaths {
                self.add_figures(death, &node);
                self.log_death(death);
                self.deaths.add(death.clone());
            }
        }
        Losses {
            deaths: news.deaths,
            vanished: news.vanished.into_iter().map(|death| death.pod).collect(),
        }
    }

    /// A signal for each eviction that the kubelet has counted since it was last asked.
    fn newly_counted(&mut self, counted: Option<BTreeMap<Signal, u64>>) -> Vec<Signal> {
        let Some(counted) = counted else {
            self.uncounted = 0;
            return Vec::new();
        };
        let Some(before) = self.counted.replace(counted.clone()) else {
            return Vec::new();
        };
        let mut signals = Vec::new();
        for (signal, count) in counted {
            let rise = count.saturating_sub(before.get(&signal).copied().unwrap_or(0));
            for _ in 0..rise.min(MOST_EVICTIONS_IN_A_ROUND) {
                signals.push(signal);
            }
        }
        signals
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

        let mut pods = self.history.pods(signal);
        let before = if death.cause.is_own_limit() {
            pods.retain(|pod| pod.id == death.pod);
            fall::from_curves(
                Moment::of(death),
                signal.resource(),
                Curve::new(),
                pods,
                false,
            )
        } else {
            // Threads use up PIDs, and the kubelet counts only a pod's processes.
            let is_whole = signal != Signal::Pids;
            fall::from_curves(
                Moment::of(death),
                signal.resource(),
                self.available(signal),
                pods,
                is_whole,
            )
        };
        death.usage = before.pod(&death.pod).and_then(|pod| pod.usage);
        death.before = Some(before);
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

/// No status has shown an eviction that the kubelet has counted. So the victim is the first pod in
/// that signal's line that has vanished or ended.
fn take_unseen_victim(news: &mut News, last_round: &RecordedPods, signal: Signal) -> Option<Death> {
    for ranked in &last_round.of(signal)?.first {
        for gone in [&mut news.vanished, &mut news.completed] {
            if let Some(index) = gone.iter().position(|death| death.pod == ranked.pod) {
                return Some(gone.remove(index));
            }
        }
    }
    None
}
