//! The thread that asks about the pods, round after round, and sleeps in between.

use std::sync::Arc;
use std::time::{Duration, Instant};

use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::pod_list::{ListedPod, PodCache};
use evictcast_net::http::HttpClient;
use evictcast_net::kubelet::{KubeletApi, KubeletSession};
use evictcast_node::discover::pod_leftovers::PodLeftovers;
use evictcast_node::host::Host;
use evictcast_node::host::cgroup::PodCgroups;
use evictcast_node::host::memory_meters::MemoryMeters;
use evictcast_node::model::node::Node;
use evictcast_node::pods::page_causes::SignalAtRisk;
use evictcast_signals::Sample;
use jiff::Timestamp;
use tokio::sync::watch;

use super::informer::Informer;
use super::observer::{PodObserver, Round};
use super::pace::{self, AFTER_DIP, CALM_STEPS, Pace, STEP};
use super::report::PodReport;
use super::store::Listing;
use crate::latest::Latest;
use crate::oom_watch::OomKills;
use crate::tick::Tick;

/// How long the first round waits for the API server's list.
const FIRST_LIST: Duration = Duration::from_secs(5);
const START_UP_WAIT: Duration = Duration::from_millis(100);

/// Where a round gets what it needs.
pub(crate) struct Sources {
    pub host: Host,
    pub kubelet: Arc<HttpClient>,
    pub informer: Option<Informer>,
    pub kills: OomKills,
    pub latest: watch::Receiver<Arc<Latest>>,
    pub tick: Tick,
}

pub(crate) struct Rounds {
    sources: Sources,
    observer: PodObserver,
    origin: Instant,
    pace: Pace,
    meters: MemoryMeters,
    cache: PodCache,
    /// Our own sample at the last round.
    sample: Sample,
    /// The kubelet's last list, if the pods came from there, with the cgroups of that moment.
    polled: Option<Polled>,
}

struct Polled {
    pods: Arc<Vec<ListedPod>>,
    cgroups: Option<PodCgroups>,
}

impl Rounds {
    pub(crate) fn new(sources: Sources, observer: PodObserver) -> Self {
        Self {
            sources,
            observer,
            origin: Instant::now(),
            pace: Pace::new(),
            meters: MemoryMeters::default(),
            cache: PodCache::default(),
            sample: Sample::default(),
            polled: None,
        }
    }

    /// Every request has a time limit, so a report is always replaced within two minutes.
    pub(crate) fn run(mut self, reports: &watch::Sender<Option<Arc<PodReport>>>) {
        while !self.is_ready() {
            std::thread::sleep(START_UP_WAIT);
        }
        loop {
            let report = self.round();
            if reports.send(Some(report.into())).is_err() {
                return;
            }
            if self.pace.is_calm(self.origin.elapsed()) {
                self.wait_while_calm();
            } else {
                let began = Instant::now();
                self.sources.tick.sleep(STEP, move |snapshot| {
                    began.elapsed() >= AFTER_DIP && pace::has_missed_a_dip(snapshot)
                });
            }
        }
    }

    fn is_ready(&self) -> bool {
        let informer = self.sources.informer.as_ref();
        let awaits_list = informer.is_some_and(|informer| informer.store().fault.is_some());
        self.sources.latest.borrow().has_settings
            && (!awaits_list || self.origin.elapsed() >= FIRST_LIST)
    }

    fn node(&self) -> Arc<Node> {
        Arc::clone(&self.sources.latest.borrow().snapshot.node)
    }

    fn round(&mut self) -> PodReport {
        let node = self.node();
        let has_news = has_news(&self.sources.kills, self.sources.informer.as_ref());
        let leftovers = PodLeftovers::read(&self.sources.host, &node);
        let client = Arc::clone(&self.sources.kubelet);
        let mut kubelet = KubeletSession::new(&client);
        let informer = self.sources.informer.clone();
        let watched = informer
            .as_ref()
            .map(|informer| informer.store().take_listing());
        let watch = watched
            .as_ref()
            .map(|listing| listing.as_ref().map(drop).map_err(Unknown::from));
        let mut listing = self.list_pods(watched, &mut kubelet, &leftovers);
        let summary = kubelet.summary();
        if let Some(informer) = &informer
            && let Ok(summary) = &summary
        {
            listing = informer.check_node(&summary.node).and(listing);
        }

        let latest = Arc::clone(&self.sources.latest.borrow());
        let mut round = Round {
            is_pressed: pace::is_pressed(&latest.snapshot),
            at_risk: SignalAtRisk::all(&latest.snapshot.sample, &latest.snapshot.assessment),
            watch,
            ..Round::new(leftovers, listing, summary, Timestamp::now())
        };
        if let Ok(listing) = &round.listing {
            round.cgroups =
                node.measure_limits(&self.sources.host, &mut self.meters, &listing.pods);
            round.kills = self.sources.kills.take();
        }
        let at = self.origin.elapsed();
        let report = self
            .observer
            .observe(at, &node, round, || kubelet.counters());

        if has_news || report.is_unsettled || pace::is_troubled(&latest.snapshot, &self.sample) {
            self.pace.note_trouble(at);
        }
        self.sample = latest.snapshot.sample.clone();
        report
    }

    /// While the API server is away, the kubelet may still give its own list.
    fn list_pods(
        &mut self,
        watched: Option<Result<Listing, Unknown>>,
        kubelet: &mut KubeletSession,
        leftovers: &PodLeftovers,
    ) -> Result<Listing, Unknown> {
        self.polled = None;
        let watch_fault = match watched {
            Some(Ok(listing)) => {
                self.cache = PodCache::default();
                return Ok(listing);
            }
            Some(Err(fault)) => Some(fault),
            None => None,
        };
        let pods = kubelet.pods_again(&mut self.cache);
        let pods = Arc::new(pods.map_err(|own_fault| watch_fault.unwrap_or(own_fault))?);
        self.polled = Some(Polled {
            pods: Arc::clone(&pods),
            cgroups: leftovers.cgroups().cloned(),
        });
        Ok(Listing::of_kubelet(pods))
    }

    /// Returns when the next round is due, or sooner if something happens.
    fn wait_while_calm(&mut self) {
        for step in 1..=CALM_STEPS {
            let kills = self.sources.kills.clone();
            let informer = self.sources.informer.clone();
            let before = self.sample.clone();
            let was_woken = self.sources.tick.sleep(STEP, move |snapshot| {
                has_news(&kills, informer.as_ref()) || pace::is_troubled(snapshot, &before)
            });
            if was_woken {
                return self.pace.note_trouble(self.origin.elapsed());
            }
            if step == CALM_STEPS || self.do_cgroups_call_for_a_round() {
                return;
            }
        }
    }

    /// Feeds the forecasts of the memory limits, for which the kubelet is not needed.
    fn do_cgroups_call_for_a_round(&mut self) -> bool {
        let node = self.node();
        let host = &self.sources.host;
        let at = self.origin.elapsed();
        let mut has_threat = |pods: &[ListedPod]| {
            let cgroups = node.measure_limits(host, &mut self.meters, pods);
            self.observer.follow_memory(at, pods, &cgroups)
        };
        match (&self.polled, &self.sources.informer) {
            // With no watch, only its cgroup shows that a pod has come or gone.
            (Some(polled), _) => {
                let read = |facts: &_| PodCgroups::read(host.root(), facts).ok();
                let cgroups = node.host().ok().and_then(|facts| read(&facts.plan.memory));
                cgroups != polled.cgroups || has_threat(&polled.pods)
            }
            (None, Some(informer)) => match informer.current() {
                Some(pods) => has_threat(&pods),
                None => true,
            },
            (None, None) => true,
        }
    }
}

/// Whether the kernel has killed, or the API server has shown a pod's end, since the last round.
fn has_news(kills: &OomKills, informer: Option<&Informer>) -> bool {
    kills.has_waiting() || informer.is_some_and(|informer| informer.store().has_new_ending)
}
