//! Asks the kubelet about its pods, round after round, and turns the answers into metrics.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use evictcast_formats::agent_status::LimitStatus;
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::counters::KubeletCounters;
use evictcast_formats::kube::pod_list::{self, EvictedPods, ListedPod, PodCache};
use evictcast_formats::kube::summary::Summary;
use evictcast_formats::storage::pods::RecordedPods;
use evictcast_formats::terms::time_left;
use evictcast_net::http::HttpClient;
use evictcast_net::kubelet::{KubeletApi, KubeletSession};
use evictcast_node::deaths::watch::TimedKill;
use evictcast_node::discover::pod_leftovers::PodLeftovers;
use evictcast_node::host::Host;
use evictcast_node::model::node::Node;
use evictcast_node::model::snapshot::Snapshot;
use evictcast_node::pods::growth::GrowthBaseline;
use evictcast_node::pods::limit_watch::{LimitUse, LimitWatch};
use evictcast_node::pods::limits::OwnLimit;
use evictcast_node::pods::memory_limits::take_from_kernel;
use evictcast_node::pods::stuck::Terminating;
use evictcast_node::pods::top::TopPods;
use evictcast_report::metrics::pods::PodSeries;
use evictcast_report::metrics::{Scrape, pods as metrics};
use evictcast_signals::{Signal, Status};
use jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;

use crate::death_detector::{DeathDetector, Losses, Observed, Standings};
use crate::latest::Latest;
use crate::leading_pods::LeadingPods;
use crate::log::Log;
use crate::notice::Notice;
use crate::oom_watch::OomKills;
use crate::recent::RecentSamples;
use crate::recorder::Recorder;
use crate::series_limiter::SeriesLimiter;

/// The wait between rounds. The kubelet refreshes its figures every 10 to 15 s at best.
const PERIOD: Duration = Duration::from_secs(15);
/// The wait after a dip under a threshold that our passes missed. The kubelet's may not have.
const AFTER_DIP: Duration = Duration::from_secs(5);

/// How many limits the status lists.
const MAX_LISTED: usize = 100;

pub(crate) type Reports = watch::Receiver<Option<Arc<PodReport>>>;

/// What the kubelet answered in one round.
pub(crate) struct Round {
    pub leftovers: PodLeftovers,
    pub pods: Result<Vec<ListedPod>, Unknown>,
    pub summary: Result<Summary, Unknown>,
    pub now: Timestamp,
    pub kills: Vec<TimedKill>,
    /// The kubelet's counts of deaths, if they were asked for.
    pub counters: Option<KubeletCounters>,
}

/// What one round leaves for scrapes and for the doctor's rules.
pub(crate) struct PodReport {
    scrape: Scrape,
    measured: BTreeMap<Signal, Timestamp>,
    pub evicted: Result<EvictedPods, Unknown>,
    /// The pods' own limits that are worth listing. `None` if the kubelet gave no pods or no
    /// summary.
    pub limits: Option<Vec<LimitStatus>>,
    pub leading_pods: LeadingPods,
    /// This round's deaths, and the pods that are about to meet a limit of their own.
    pub notices: Vec<Notice>,
}

impl PodReport {
    pub(crate) fn add_to(&self, scrape: &mut Scrape, now: Timestamp) {
        scrape.merge(self.scrape.clone());
        let age = self.leading_pods.age(now).map(|age| age.as_secs_f64());
        scrape.add(
            "pod_ranking_age_seconds",
            "Time since the kubelet gave the figures that the victims and the fastest grower are \
             from.",
            &[],
            age,
        );
        for (signal, measured) in &self.measured {
            let age = now.duration_since(*measured).max(SignedDuration::ZERO);
            let help = "Time since the kubelet measured the figure that we last got from it.";
            let labels = [("signal", signal.name())];
            scrape.add(
                "kubelet_figure_age_seconds",
                help,
                &labels,
                age.as_secs_f64(),
            );
        }
    }
}

pub(crate) struct PodWatch {
    recent: RecentSamples,
    recorder: Option<Recorder>,
    death_detector: DeathDetector,
    /// By pod uid.
    limits: BTreeMap<String, LimitWatch>,
    standings: Standings,
    leading_pods: LeadingPods,
    log: Log,
    limiter: SeriesLimiter,
    baseline: GrowthBaseline,
    orphans: BTreeSet<PathBuf>,
    readers: BTreeMap<&'static str, ReaderState>,
}

#[derive(Default)]
struct ReaderState {
    failures: u64,
    is_failing: bool,
}

impl PodWatch {
    pub(crate) fn new(
        recent: RecentSamples,
        recorder: Option<Recorder>,
        death_detector: DeathDetector,
        log: Log,
    ) -> Self {
        Self {
            recent,
            recorder,
            death_detector,
            limits: BTreeMap::new(),
            standings: Standings::default(),
            leading_pods: LeadingPods::default(),
            log,
            limiter: SeriesLimiter::default(),
            baseline: GrowthBaseline::default(),
            orphans: BTreeSet::new(),
            readers: BTreeMap::new(),
        }
    }

    /// Every step of a round has a time limit, so a report is always replaced within a minute or
    /// so.
    pub(crate) fn run(
        mut self,
        host: &Host,
        client: &HttpClient,
        kills: &OomKills,
        latest: &watch::Receiver<Arc<Latest>>,
        reports: &watch::Sender<Option<Arc<PodReport>>>,
    ) {
        let origin = Instant::now();
        let mut cache = PodCache::default();
        while !latest.borrow().has_settings {
            std::thread::sleep(Duration::from_millis(100));
        }
        loop {
            let node = Arc::clone(&latest.borrow().snapshot.node);
            let leftovers = PodLeftovers::read(host, &node);
            let mut kubelet = KubeletSession::new(client);
            let pods = kubelet.pods_again(&mut cache);
            let summary = kubelet.summary();
            let is_pressed = is_under_pressure(&latest.borrow().snapshot);
            let needs_counters = pods.as_ref().is_ok_and(|pods| {
                self.death_detector
                    .needs_counters(Timestamp::now(), pods, is_pressed)
            });
            let counters = if needs_counters {
                kubelet.counters().ok()
            } else {
                None
            };
            let kills = if pods.is_ok() {
                kills.take()
            } else {
                Vec::new()
            };
            let round = Round {
                leftovers,
                pods,
                summary,
                now: Timestamp::now(),
                kills,
                counters,
            };
            if reports
                .send(Some(self.observe(origin.elapsed(), &node, round).into()))
                .is_err()
            {
                return;
            }
            let began = Instant::now();
            loop {
                std::thread::sleep(AFTER_DIP);
                if began.elapsed() >= PERIOD || has_missed_a_dip(&latest.borrow().snapshot) {
                    break;
                }
            }
        }
    }

    pub(crate) fn observe(&mut self, at: Duration, node: &Node, round: Round) -> PodReport {
        let Round {
            leftovers,
            pods,
            summary,
            now,
            kills,
            counters,
        } = round;
        let mut scrape = Scrape::default();
        self.track_reader(&mut scrape, "pods", pods.as_ref().err());
        self.track_reader(&mut scrape, "summary", summary.as_ref().err());

        let cgroups = pods
            .as_ref()
            .map(|pods| leftovers.memory(pods))
            .unwrap_or_default();
        if let Ok(pods) = &pods {
            let leftovers = leftovers.of_node_with(pods, node);
            let summary = summary.as_ref();
            let mut found = Terminating::find(pods, summary, node, &leftovers, now);
            self.keep_lasting_orphans(&mut found);
            metrics::add_terminating(&mut scrape, &found);
        }
        let mut standings = None;
        let mut series = Vec::new();
        let mut limits = None;
        let mut notices = Vec::new();
        if let Ok(summary) = &summary {
            self.add_differences(&mut scrape, summary);
            if let Ok(pods) = &pods {
                let refine = |limits: &mut [OwnLimit]| {
                    take_from_kernel(limits, &cgroups);
                    follow(&mut self.limits, at, limits, &self.log);
                };
                let top = TopPods::find(
                    node,
                    pods,
                    summary,
                    &self.baseline,
                    self.recorder.is_some(),
                    refine,
                );
                self.death_detector.history.push(
                    now.as_second(),
                    &summary.sample,
                    &top.rules,
                    node.policy().version(),
                    &top.pods,
                );
                metrics::add_limit_counts(&mut scrape, &top);
                self.leading_pods = LeadingPods::of(&top, now);
                notices.extend(
                    top.near_limits
                        .iter()
                        .filter(|limit| limit.is_warning)
                        .map(Notice::of_limit),
                );
                series = metrics::pod_series(&top);
                standings = Some(Standings::of(&top));
                limits = Some(
                    top.near_limits
                        .iter()
                        .take(MAX_LISTED)
                        .map(OwnLimit::to_status)
                        .collect(),
                );
            }
        }
        if let Ok(pods) = &pods {
            let observed = Observed {
                now,
                pods,
                kills,
                counters,
                before: &self.standings,
            };
            let Losses {
                deaths,
                vanished,
                unnamed,
            } = self.death_detector.observe(node, observed);
            if let Some(recorder) = &self.recorder {
                let rankings = standings
                    .as_ref()
                    .map(|standings| standings.rankings.clone());
                recorder.pods(RecordedPods {
                    deaths: deaths.clone(),
                    vanished,
                    unnamed,
                    ..rankings.unwrap_or_default()
                });
            }
            // A kubelet under pressure may give no summary in the very round before a death.
            if let Some(standings) = standings {
                self.standings = standings;
            }
            notices.splice(..0, deaths.iter().filter_map(Notice::of_death));
        }
        if limits.is_none() && self.leading_pods.age(now).is_some() {
            if let Ok(pods) = &pods {
                self.leading_pods.keep_living(pods);
            }
            series.clone_from(&self.leading_pods.series);
        }
        // Deaths stay although the kubelet does not answer, as it may well not after one.
        if pods.is_ok() || !(series.is_empty() && self.death_detector.counts.is_empty()) {
            self.add_series(&mut scrape, at, now, series);
        }
        let measured = summary
            .as_ref()
            .map(|summary| summary.measured.clone())
            .unwrap_or_default();
        self.baseline.update(at, || summary.ok());
        PodReport {
            scrape,
            measured,
            limits,
            leading_pods: self.leading_pods.clone(),
            notices,
            evicted: pods.map(|pods| pod_list::evicted_by_owner(&pods)),
        }
    }

    fn keep_lasting_orphans(&mut self, found: &mut Terminating) {
        // A pod's directory normally outlives it by seconds, so report it only when seen twice.
        if let Ok(orphans) = &mut found.orphans {
            let all = orphans
                .iter()
                .map(|orphan| orphan.directory.clone())
                .collect();
            let before = std::mem::replace(&mut self.orphans, all);
            orphans.retain(|orphan| before.contains(&orphan.directory));
        }
    }

    /// How far our own readings are from the kubelet's.
    fn add_differences(&self, scrape: &mut Scrape, summary: &Summary) {
        for (&signal, &measured) in &summary.measured {
            let ours = self.recent.available(signal, measured);
            let both = ours.zip(summary.sample.observation(signal));
            let difference = both.map(|(ours, theirs)| ours.saturating_sub(theirs.available));
            metrics::add_difference(scrape, signal, difference);
        }
    }

    /// Adds the series that name pods, with the deaths first, as far as the limiter allows.
    fn add_series(
        &mut self,
        scrape: &mut Scrape,
        at: Duration,
        now: Timestamp,
        mut series: Vec<PodSeries>,
    ) {
        series.splice(..0, self.death_detector.deaths.series(now));
        let withheld = self.limiter.apply(at, &mut series);
        metrics::add_series(scrape, &series);
        metrics::add_death_counts(scrape, &self.death_detector.counts);
        scrape.add(
            "pod_series_withheld",
            "Series of pods that are left out, because there were too many, or too many new ones.",
            &[],
            withheld as f64,
        );
    }

    /// Counts a reader's failure, and logs when it starts or stops failing.
    fn track_reader(&mut self, scrape: &mut Scrape, reader: &'static str, fault: Option<&Unknown>) {
        let state = self.readers.entry(reader).or_default();
        if let Some(why) = fault {
            state.failures += 1;
            if !state.is_failing {
                self.log
                    .warn(format!("The kubelet gave no {reader}: {why}"));
            }
        } else if state.is_failing {
            self.log
                .info(format!("The kubelet gives its {reader} again"));
        }
        state.is_failing = fault.is_some();
        scrape.add_reader(reader, fault.is_none());
        scrape.add_reader_failures(reader, state.failures);
    }
}

fn is_under_pressure(snapshot: &Snapshot) -> bool {
    let conditions = &snapshot.assessment.conditions;
    conditions.iter().any(|state| state.status == Status::True)
}

fn has_missed_a_dip(
    Snapshot {
        assessment, lowest, ..
    }: &Snapshot,
) -> bool {
    assessment.thresholds.iter().any(|state| {
        let signal = state.threshold.signal();
        assessment.condition(signal.condition()).status == Status::False
            && lowest
                .get(&signal)
                .zip(state.level)
                .is_some_and(|(lowest, level)| *lowest < level)
    })
}

/// Feeds each limit's forecast, and gives the limit what that expects.
fn follow(
    watches: &mut BTreeMap<String, LimitWatch>,
    at: Duration,
    limits: &mut [OwnLimit],
    log: &Log,
) {
    let mut before = std::mem::take(watches);
    for limit in limits {
        let OwnLimit {
            pod, kind, part, ..
        } = *limit;
        let watch = watches
            .entry(pod.uid.clone())
            .or_insert_with(|| before.remove(&pod.uid).unwrap_or_default());
        // A working set that rises may be page cache alone.
        if limit.includes_cache {
            continue;
        }
        let Some(usage) = limit.usage else { continue };
        let restarts = pod
            .containers
            .iter()
            .filter(|status| kind.is_memory() && (part.is_empty() || status.name == part))
            .map(|status| i64::from(status.restarts));
        let begun = watch.observe(
            at,
            LimitUse {
                kind,
                part,
                instance: restarts.sum(),
                usage,
                limit: limit.limit,
            },
        );
        if usage < limit.limit
            && let Some(forecast) = begun.and_then(|outlook| outlook.forecast)
        {
            log.warn(format!(
                "{pod} meets its {} limit ({}) in {}",
                kind.noun(),
                kind.holder(part),
                time_left(forecast)
            ));
        }
        watch.annotate(at, limit);
    }
}
