//! The metrics from which a page names its culprit, and who would be evicted before it.

use evictcast_formats::kube::budget::BudgetCover;
use evictcast_formats::kube::identity::Culprit;
use evictcast_formats::page_cause::{MOST_NAMED, PageCause, Source, Victim};
use evictcast_node::pods::page_causes::PageCauses;
use evictcast_signals::Signal;

use super::Scrape;
use super::pods::PodSeries;

pub fn series(causes: &PageCauses) -> Vec<PodSeries> {
    let mut series = Vec::new();
    for (signal, cause) in causes.iter() {
        series.extend(culprit(signal, cause));
        let places = evicted_first(cause).unwrap_or_default().iter().zip(1..);
        // However far down it is, one pod whose budget is or may be at stake is named too.
        let further = |cover| {
            let mut rest = places.clone().skip(MOST_NAMED);
            rest.find(|(victim, _)| victim.budget == cover)
        };
        let named = places
            .clone()
            .take(MOST_NAMED)
            .chain(further(BudgetCover::Covered))
            .chain(further(BudgetCover::Unknown));
        for (Victim { pod, budget }, place) in named {
            series.push(PodSeries {
                name: "pod_before_culprit_rank".to_owned(),
                help: "The pod's place among those that would be evicted before the culprit, from \
                       1.",
                labels: vec![
                    ("signal", signal.name().to_owned()),
                    ("namespace", pod.namespace.clone()),
                    ("pod", pod.name.clone()),
                    ("budget", budget.name().to_owned()),
                ],
                value: f64::from(place),
                is_in_alerts: true,
            });
        }
    }
    series
}

pub fn add_victim_counts(scrape: &mut Scrape, causes: &PageCauses) {
    for (signal, cause) in causes.iter() {
        scrape.add(
            "pods_before_culprit",
            "How many pods would be evicted before the culprit, if it goes on growing.",
            &[("signal", signal.name())],
            evicted_first(cause).map(|victims| victims.len() as f64),
        );
    }
}

fn evicted_first(cause: &PageCause) -> Option<&[Victim]> {
    cause.workload()?.evicted_first.as_deref()
}

fn culprit(signal: Signal, cause: &PageCause) -> Option<PodSeries> {
    let mut labels = vec![("signal", signal.name().to_owned())];
    let growth = match &cause.source {
        Source::Workload(culprit) => {
            labels.push(("culprit", culprit.pod.to_string()));
            labels.push(("workload", culprit.workload().to_string()));
            culprit.growth
        }
        Source::OutsidePods { growth } => {
            labels.push(("culprit", Culprit::OutsidePods.to_string()));
            *growth
        }
        Source::Unknown => return None,
    };
    Some(PodSeries {
        name: "culprit_share_ratio".to_owned(),
        help: "For a signal that pages or soon may, the culprit's growth as a share of its fall.",
        labels,
        value: growth as f64 / cause.fall.max(1) as f64,
        is_in_alerts: true,
    })
}
