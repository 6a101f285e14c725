//! What one round leaves for scrapes, for the publisher and for the doctor's rules.

use std::collections::BTreeMap;
use std::sync::Arc;

use evictcast_formats::agent_status::LimitStatus;
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::pod_list::EvictedPods;
use evictcast_node::pods::page_causes::PageCauses;
use evictcast_report::metrics::Scrape;
use evictcast_signals::Signal;
use jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;

use super::leading_pods::LeadingPods;
use crate::notice::Notice;

pub(crate) type Reports = watch::Receiver<Option<Arc<PodReport>>>;

pub(crate) struct PodReport {
    pub(super) scrape: Scrape,
    pub(super) measured: BTreeMap<Signal, Timestamp>,
    /// Whether the round saw or left something that calls for the next one soon.
    pub(super) is_unsettled: bool,
    /// By reader, why it failed.
    pub faults: BTreeMap<&'static str, Unknown>,
    pub evicted: Result<EvictedPods, Unknown>,
    /// The pods' own limits that are worth listing. `None` if there were no pods or no summary.
    pub limits: Option<Vec<LimitStatus>>,
    pub leading_pods: LeadingPods,
    pub causes: PageCauses,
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
