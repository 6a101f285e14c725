//! Turns the answers of each round into metrics, deaths and notices.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use evictcast_formats::agent_status::LimitStatus;
use evictcast_formats::base::log::Log;
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::counters::KubeletCounters;
use evictcast_formats::kube::pod_list::{self, ListedPod};
use evictcast_formats::kube::summary::Summary;
use evictcast_formats::storage::pods::RecordedPods;
use evictcast_node::deaths::watch::TimedKill;
use evictcast_node::discover::pod_leftovers::PodLeftovers;
use evictcast_node::host::memory_meters::{CgroupMemory, PodPart};
use evictcast_node::model::node::Node;
use evictcast_node::pods::growth::GrowthBaseline;
use evictcast_node::pods::limits::OwnLimit;
use evictcast_node::pods::page_causes::{PageCauses, SignalAtRisk};
use evictcast_node::pods::stuck::Terminating;
use evictcast_node::pods::top::TopPods;
use evictcast_report::metrics::pods::PodSeries;
use evictcast_report::metrics::{Scrape, page_cause, pods as metrics};
use jiff::Timestamp;

use super::budgets::Budgets;
use super::leading_pods::LeadingPods;
use super::limits::Limits;
use super::readers::Readers;
use super::report::PodReport;
use super::series_limiter::SeriesLimiter;
use super::store::Listing;
use crate::death_detector::{DeathDetector, Losses, Observed, Standings};
use crate::notice::Notice;
use crate::recent::RecentSamples;
use crate::recorder::Recorder;

/// How many limits the status lists.
const MAX_LISTED: usize = 100;

/// What was read in one round.
pub(crate) struct Round {
    pub leftovers: PodLeftovers,
    pub listing: Result<Listing, Unknown>,
    pub summary: Result<Summary, Unknown>,
    pub now: Timestamp,
    pub cgroups: BTreeMap<PodPart, CgroupMemory>,
    pub kills: Vec<TimedKill>,
    /// Whether the kubelet may be evicting for the node's sake.
    pub is_pressed: bool,
    pub at_risk: Vec<SignalAtRisk>,
    /// Whether the watch on the API server works, if there is one.
    pub watch: Option<Result<(), Unknown>>,
}

impl Round {
    /// With nothing from the kernel, on a node that is not pressed.
    pub(crate) fn new(
        leftovers: PodLeftovers,
        listing: Result<Listing, Unknown>,
        summary: Result<Summary, Unknown>,
        now: Timestamp,
    ) -> Self {
        Self {
            leftovers,
            listing,
            summary,
            now,
            cgroups: BTreeMap::new(),
            kills: Vec::new(),
            is_pressed: false,
            at_risk: Vec::new(),
            watch: None,
        }
    }
}

/// What a round makes of the pods and their figures together.
struct Ranked {
    standings: Standings,
    series: Vec<PodSeries>,
    limits: Vec<LimitStatus>,
    notices: Vec<Notice>,
    is_any_limit_moving: bool,
}

pub(crate) struct PodObserver {
    recent: RecentSamples,
    recorder: Option<Recorder>,
    death_detector: DeathDetector,
    limits: Limits,
    standings: Standings,
    leading_pods: LeadingPods,
    causes: PageCauses,
    budgets: Budgets,
    limiter: SeriesLimiter,
    baseline: GrowthBaseline,
    orphans: BTreeSet<PathBuf>,
    readers: Readers,
}

impl PodObserver {
    pub(crate) fn new(
        recent: RecentSamples,
        recorder: Option<Recorder>,
        death_detector: DeathDetector,
        budgets: Budgets,
        log: Log,
    ) -> Self {
        Self {
            recent,
            recorder,
            limits: Limits::new(death_detector.deaths.clone(), log.clone()),
            death_detector,
            standings: Standings::default(),
            leading_pods: LeadingPods::default(),
            causes: PageCauses::default(),
            budgets,
            limiter: SeriesLimiter::default(),
            baseline: GrowthBaseline::default(),
            orphans: BTreeSet::new(),
            readers: Readers::new(log),
        }
    }

    /// Between two rounds. Returns whether a memory limit has become a threat.
    pub(super) fn follow_memory(
        &mut self,
        at: Duration,
        pods: &[ListedPod],
        cgroups: &BTreeMap<PodPart, CgroupMemory>,
    ) -> bool {
        self.limits.follow_memory(at, pods, cgroups)
    }

    /// The kubelet's counts of deaths are long, so `ask_counters` is called only if they matter.
    pub(crate) fn observe(
        &mut self,
        at: Duration,
        node: &Node,
        round: Round,
        ask_counters: impl FnOnce() -> Result<KubeletCounters, Unknown>,
    ) -> PodReport {
        let Round {
            leftovers,
            listing,
            summary,
            now,
            cgroups,
            kills,
            is_pressed,
            at_risk,
            watch,
        } = round;
        let mut scrape = Scrape::default();
        self.readers.note("pods", listing.as_ref().err());
        self.readers.note("summary", summary.as_ref().err());
        if let Some(watch) = &watch {
            self.readers.note_quietly("watch", watch.as_ref().err());
        }
        if let Ok(summary) = &summary {
            self.add_differences(&mut scrape, summary);
        }

        let mut ranked = None;
        let mut notices = Vec::new();
        let mut has_deaths = false;
        if let Ok(listing) = &listing {
            let leftovers = leftovers.of_node_with(&listing.pods, node);
            let mut found =
                Terminating::find(&listing.pods, summary.as_ref(), node, &leftovers, now);
            self.keep_lasting_orphans(&mut found, listing);
            metrics::add_terminating(&mut scrape, &found);

            if let Ok(summary) = &summary {
                let mut is_any_limit_moving = false;
                let follow = |limits: &mut [OwnLimit]| {
                    is_any_limit_moving = self.limits.follow(at, limits, &cgroups);
                };
                let is_recording = self.recorder.is_some();
                let top = TopPods::find(
                    node,
                    &listing.pods,
                    summary,
                    &self.baseline,
                    is_recording,
                    follow,
                );
                let version = node.policy().version();
                let history = &mut self.death_detector.history;
                history.push(
                    now.as_second(),
                    &summary.sample,
                    &top.rules,
                    version,
                    &top.pods,
                );

                self.causes.update(
                    &at_risk,
                    top.rules,
                    &top.pods,
                    |signal| self.death_detector.curves(now, signal),
                    |pod| self.budgets.cover_of(pod),
                );
                metrics::add_limit_counts(&mut scrape, &top);
                self.leading_pods = LeadingPods::of(&top, &self.causes, now);
                ranked = Some(Ranked::of(&top, is_any_limit_moving));
            } else {
                self.leading_pods.keep_living(&listing.pods);
            }

            let observed = Observed {
                now,
                pods: &listing.with_deleted(),
                leftovers: &leftovers,
                kills,
                before: &self.standings,
                is_pressed,
            };
            let losses = self.death_detector.observe(node, observed, || {
                let counters = ask_counters();
                self.readers.note("counters", counters.as_ref().err());
                counters.ok()
            });
            has_deaths = !losses.deaths.is_empty();
            notices.extend(losses.deaths.iter().filter_map(Notice::of_death));
            self.record(losses, ranked.as_ref());
        }

        self.readers.add_to(&mut scrape);
        let mut is_unsettled =
            has_deaths || self.death_detector.is_waiting() || matches!(watch, Some(Err(_)));
        let mut series = Vec::new();
        let mut limits = None;
        if let Some(mut ranked) = ranked {
            is_unsettled |= ranked.is_any_limit_moving;
            series = ranked.series;
            limits = Some(ranked.limits);
            notices.append(&mut ranked.notices);
            self.standings = ranked.standings;
        } else {
            // A kubelet under pressure may give no summary in the very round before a death, so the
            // last standings stay.
            is_unsettled = true;
            if self.leading_pods.age(now).is_some() {
                series.clone_from(&self.leading_pods.series);
            }
            self.causes.keep_only(&at_risk);
            if has_deaths || self.leading_pods.age(now).is_none() {
                self.causes.forget_victims();
            }
        }
        series.splice(..0, page_cause::series(&self.causes));
        page_cause::add_victim_counts(&mut scrape, &self.causes);
        // Deaths stay although the kubelet does not answer, as it may well not after one.
        if listing.is_ok() || !(series.is_empty() && self.death_detector.counts.is_empty()) {
            self.add_series(&mut scrape, at, now, series);
        }
        let measured = summary.as_ref().map(|summary| summary.measured.clone());
        let measured = measured.unwrap_or_default();
        self.baseline.update(at, || summary.ok());
        PodReport {
            scrape,
            measured,
            is_unsettled,
            faults: self.readers.faults(),
            limits,
            leading_pods: self.leading_pods.clone(),
            causes: self.causes.clone(),
            notices,
            evicted: listing.map(|listing| pod_list::evicted_by_owner(&listing.pods)),
        }
    }

    fn record(&self, losses: Losses, ranked: Option<&Ranked>) {
        let Some(recorder) = &self.recorder else {
            return;
        };
        let rankings = ranked.map(|ranked| ranked.standings.rankings.clone());
        recorder.pods(RecordedPods {
            deaths: losses.deaths,
            vanished: losses.vanished,
            unnamed: losses.unnamed,
            ..rankings.unwrap_or_default()
        });
    }

    fn keep_lasting_orphans(&mut self, found: &mut Terminating, listing: &Listing) {
        // A pod's directory normally outlives it by seconds, so report it only when seen twice.
        if let Ok(orphans) = &mut found.orphans {
            if !listing.has_every_static_pod {
                orphans.retain(|orphan| !orphan.is_of_static_pod());
            }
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
}

impl Ranked {
    fn of(top: &TopPods, is_any_limit_moving: bool) -> Self {
        let warnings = top.near_limits.iter().filter(|limit| limit.is_warning);
        let listed = top.near_limits.iter().take(MAX_LISTED);
        Self {
            standings: Standings::of(top),
            series: metrics::pod_series(top),
            limits: listed.map(OwnLimit::to_status).collect(),
            notices: warnings.map(Notice::of_limit).collect(),
            is_any_limit_moving,
        }
    }
}
