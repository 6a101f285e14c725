//! Asks the kubelet about its pods, round after round, and turns the answers into metrics.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use evictcast_signals::Signal;
use jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;

use super::log::Log;
use super::published::Published;
use super::recent::RecentSamples;
use super::recorder::Recorder;
use super::series_limiter::SeriesLimiter;
use crate::clients::kubelet::{Client, KubeletApi};
use crate::discover::Node;
use crate::discover::pod_leftovers::PodLeftovers;
use crate::host::Host;
use crate::kube::pod_list::{self, ListedPod};
use crate::kube::summary::Summary;
use crate::pods::growth::GrowthBaseline;
use crate::pods::outcomes::PodOutcomes;
use crate::pods::stuck::Terminating;
use crate::pods::top::TopPods;
use crate::report::metrics::{Scrape, pods as metrics};
use crate::storage::pods::RecordedPods;

/// The wait between rounds. The kubelet refreshes its figures every 10 to 15 s at best.
const PERIOD: Duration = Duration::from_secs(15);

pub type Reports = watch::Receiver<Option<Arc<PodReport>>>;

/// What the kubelet answered in one round.
pub struct Round {
    pub leftovers: PodLeftovers,
    pub pods: Result<Vec<ListedPod>, String>,
    pub summary: Result<Summary, String>,
    pub now: Timestamp,
}

/// What one round leaves for scrapes and for the doctor's rules.
pub struct PodReport {
    scrape: Scrape,
    measured: BTreeMap<Signal, Timestamp>,
    pub evicted: Result<BTreeMap<String, usize>, String>,
}

impl PodReport {
    pub fn add_to(&self, scrape: &mut Scrape, now: Timestamp) {
        scrape.merge(self.scrape.clone());
        for (signal, measured) in &self.measured {
            let age = now.duration_since(*measured).max(SignedDuration::ZERO);
            let help = "Time since the kubelet measured the figure that we last got from it.";
            let labels = [("signal", signal.name())];
            scrape.add("kubelet_figure_age_seconds", help, &labels, age.as_secs_f64());
        }
    }
}

pub struct PodWatch {
    recent: RecentSamples,
    recorder: Option<Recorder>,
    outcomes: PodOutcomes,
    /// What the recorder was given in the last round that listed any pods.
    recorded: RecordedPods,
    log: Log,
    limiter: SeriesLimiter,
    baseline: GrowthBaseline,
    orphans: BTreeSet<PathBuf>,
    failures: BTreeMap<&'static str, (u64, Option<String>)>,
}

impl PodWatch {
    pub fn new(recent: RecentSamples, recorder: Option<Recorder>, log: Log) -> Self {
        let (outcomes, recorded, limiter, baseline, orphans, failures) = Default::default();
        Self { recent, recorder, outcomes, recorded, log, limiter, baseline, orphans, failures }
    }

    /// Every step of a round has a time limit, so a report is always replaced within a minute or so.
    pub fn run(
        mut self,
        host: &Host,
        client: &Client,
        latest: &watch::Receiver<Arc<Published>>,
        reports: &watch::Sender<Option<Arc<PodReport>>>,
    ) {
        let origin = Instant::now();
        while !latest.borrow().has_settings {
            std::thread::sleep(Duration::from_millis(100));
        }
        loop {
            let node = Arc::clone(&latest.borrow().snapshot.node);
            let (leftovers, mut kubelet) = (PodLeftovers::read(host, &node), client.session());
            let round = Round {
                leftovers,
                pods: kubelet.pods(),
                summary: kubelet.summary(),
                now: Timestamp::now(),
            };
            if reports.send(Some(self.observe(origin.elapsed(), &node, round).into())).is_err() {
                return;
            }
            std::thread::sleep(PERIOD);
        }
    }

    pub fn observe(&mut self, at: Duration, node: &Node, round: Round) -> PodReport {
        let Round { leftovers, pods, summary, now } = round;
        let mut scrape = Scrape::default();
        self.track_reader(&mut scrape, "pods", pods.as_ref().err());
        self.track_reader(&mut scrape, "summary", summary.as_ref().err());

        if let Ok(pods) = &pods {
            let leftovers = leftovers.of_node_with(pods, node);
            let summary = summary.as_ref().map_err(String::as_str);
            let mut found = Terminating::find(pods, summary, node, &leftovers, now);
            // A pod's directory normally outlives it by seconds, so report it only when seen twice.
            if let Ok(orphans) = &mut found.orphans {
                let all = orphans.iter().map(|orphan| orphan.directory.clone()).collect();
                let before = std::mem::replace(&mut self.orphans, all);
                orphans.retain(|orphan| before.contains(&orphan.directory));
            }
            metrics::add_terminating(&mut scrape, &found);
        }
        let mut recorded = RecordedPods::default();
        if let Ok(summary) = &summary {
            for (&signal, &measured) in &summary.measured {
                let ours = self.recent.available(signal, measured);
                let both = ours.zip(summary.sample.get(signal).observation());
                let difference = both.map(|(ours, theirs)| ours.saturating_sub(theirs.available));
                metrics::add_difference(&mut scrape, signal, difference);
            }
            if let Ok(pods) = &pods {
                let top =
                    TopPods::find(node, pods, summary, &self.baseline, self.recorder.is_some());
                let mut series = metrics::pod_series(&top);
                let withheld = self.limiter.apply(at, &mut series);
                metrics::add_top_pods(&mut scrape, &top, &series);
                let help =
                    "Series of pods that are left out, because too many were new in the last hour.";
                scrape.add("pod_series_withheld", help, &[], withheld as f64);
                recorded = top.to_recorded();
            }
        }
        if let (Some(recorder), Ok(pods)) = (&self.recorder, &pods) {
            let outcomes = self.outcomes.since_last(pods, &self.recorded);
            recorder.pods(RecordedPods { outcomes, ..recorded.clone() });
            self.recorded = recorded;
        }
        let measured = summary.as_ref().map(|summary| summary.measured.clone()).unwrap_or_default();
        self.baseline.update(at, || summary.ok());
        PodReport { scrape, measured, evicted: pods.map(|pods| pod_list::evicted_by_owner(&pods)) }
    }

    /// Counts a reader's failure, and logs when it starts or stops failing.
    fn track_reader(&mut self, scrape: &mut Scrape, reader: &'static str, fault: Option<&String>) {
        let (count, last) = self.failures.entry(reader).or_default();
        match (fault, &*last) {
            (Some(why), None) => self.log.warn(format!("The kubelet gave no {reader}: {why}")),
            (None, Some(_)) => self.log.info(format!("The kubelet gives its {reader} again")),
            _ => {}
        }
        (*count, *last) = (*count + u64::from(fault.is_some()), fault.cloned());
        scrape.add_reader(reader, fault.is_none());
        scrape.add_reader_failures(reader, *count);
    }
}
