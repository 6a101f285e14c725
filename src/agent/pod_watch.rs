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
use super::ration::Ration;
use super::sampling::Keepers;
use crate::clients::kubelet::Client;
use crate::discover::Node;
use crate::host::Host;
use crate::pods::leaders::{Fates, Leaders};
use crate::pods::list::{self, Listed};
use crate::pods::stuck::Terminating;
use crate::pods::summary::Summary;
use crate::pods::traces::Traces;
use crate::report::metrics::leaders::{GROWTH_STEP, Spotlight};
use crate::report::metrics::{Scrape, pods as metrics};

/// The wait between rounds. The kubelet refreshes its figures every 10 to 15 s at best.
const PERIOD: Duration = Duration::from_secs(15);

pub type Reports = watch::Receiver<Option<Arc<PodReport>>>;

/// What the kubelet answered in one round.
pub struct Round {
    pub traces: Traces,
    pub pods: Result<Vec<Listed>, String>,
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
            scrape.add(
                "kubelet_figure_age_seconds",
                help,
                &[("signal", signal.name())],
                age.as_secs_f64(),
            );
        }
    }
}

pub struct PodWatch {
    keepers: Keepers,
    fates: Fates,
    /// Those of the last round that had any.
    leaders: Leaders,
    log: Log,
    ration: Ration,
    /// Two earlier summaries, the older first, each with its time.
    baselines: [Option<(Duration, Arc<Summary>)>; 2],
    orphans: BTreeSet<PathBuf>,
    failures: BTreeMap<&'static str, (u64, Option<String>)>,
}

impl PodWatch {
    pub fn new(keepers: Keepers, log: Log) -> Self {
        let (fates, leaders, ration, baselines, orphans, failures) = Default::default();
        Self { keepers, fates, leaders, log, ration, baselines, orphans, failures }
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
            let (traces, mut kubelet) = (Traces::read(host, &node), client.interview());
            let round = Round {
                traces,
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
        let Round { traces, pods, summary, now } = round;
        let (mut scrape, summary) = (Scrape::default(), summary.map(Arc::new));
        self.note(&mut scrape, "pods", pods.as_ref().err());
        self.note(&mut scrape, "summary", summary.as_ref().err());

        if let Ok(pods) = &pods {
            let traces = traces.of_node_with(pods, node);
            let summary = summary.as_deref().map_err(String::as_str);
            let mut found = Terminating::find(pods, summary, node, &traces, now);
            // A directory outlives its pod by a few seconds, so it counts from its second round.
            if let Ok(orphans) = &mut found.orphans {
                let all = orphans.iter().map(|orphan| orphan.directory.clone()).collect();
                let before = std::mem::replace(&mut self.orphans, all);
                orphans.retain(|orphan| before.contains(&orphan.directory));
            }
            metrics::add_terminating(&mut scrape, &found);
        }
        let mut leaders = Leaders::default();
        if let Ok(summary) = &summary {
            for (&signal, &measured) in &summary.measured {
                let ours = self.keepers.recent.available(signal, measured);
                let both = ours.zip(summary.sample.get(signal).observation());
                let difference = both.map(|(ours, theirs)| ours.saturating_sub(theirs.available));
                metrics::add_difference(&mut scrape, signal, difference);
            }
            if let Ok(pods) = &pods {
                leaders = self.add_leaders(&mut scrape, at, node, pods, summary);
            }
            if self.baselines[1]
                .as_ref()
                .is_none_or(|(then, _)| at.saturating_sub(*then) >= GROWTH_STEP)
            {
                self.baselines = [self.baselines[1].take(), Some((at, Arc::clone(summary)))];
            }
        }
        if let (Some(recorder), Ok(pods)) = (&self.keepers.recorder, &pods) {
            let fates = self.fates.since_last(pods, &self.leaders);
            recorder.pods(Leaders { fates, ..leaders.clone() });
            self.leaders = leaders;
        }
        PodReport {
            scrape,
            measured: summary.map(|summary| summary.measured.clone()).unwrap_or_default(),
            evicted: pods.map(|pods| list::evicted_by_owner(&pods)),
        }
    }

    fn add_leaders(
        &mut self,
        scrape: &mut Scrape,
        at: Duration,
        node: &Node,
        pods: &[Listed],
        summary: &Summary,
    ) -> Leaders {
        let earlier = self.baselines.iter().flatten().next().map(|(_, summary)| &**summary);
        let mut found =
            Spotlight::find(node, pods, summary, earlier, self.keepers.recorder.is_some());
        let withheld = self.ration.apply(at, &mut found.series);
        found.add_to(scrape);
        let help = "Series of pods that are left out, because too many were new in the last hour.";
        scrape.add("pod_series_withheld", help, &[], withheld as f64);
        found.leaders
    }

    /// Counts a reader's failure, and logs when it starts or stops failing.
    fn note(&mut self, scrape: &mut Scrape, reader: &'static str, fault: Option<&String>) {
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
