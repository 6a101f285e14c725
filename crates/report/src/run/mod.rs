//! A run for a terminal, as an HTML report, as JUnit XML and for a Prometheus backfill.

pub(crate) mod chart;
pub mod compare;
mod document;
pub mod html;
pub mod junit;
mod lanes;
pub mod openmetrics;
pub(crate) mod pod_chart;
pub mod text;
mod timeline;

use evictcast_formats::base::text::{clock, count, date, span_of};
use evictcast_node::model::event::EventKind;
use evictcast_node::model::run::Run;
use jiff::SignedDuration;

/// A time in the run: the date and time in UTC if they are known, or else the time since its start.
pub fn time(run: &Run, at: i64) -> String {
    match run
        .start
        .and_then(|start| start.checked_add(SignedDuration::from_secs(at)).ok())
    {
        Some(time) => date(time),
        None => clock(at),
    }
}

/// What must be said before anything else, if anything must.
pub fn caveat(run: &Run) -> Option<String> {
    match &run.refusal {
        Some(cause) => Some(format!("REFUSED: {cause}.")),
        None => (!run.missing.is_empty()).then(|| format!("INCOMPLETE: {}", run.missing.join(" "))),
    }
}

fn outcome_sentence(run: &Run) -> String {
    outcome(run).join("; ") + "."
}

/// The outcome in a few phrases.
pub fn outcome(run: &Run) -> Vec<String> {
    let summary = &run.summary;
    let mut phrases = Vec::new();
    let is_incomplete = !run.missing.is_empty();
    if run.has_pods {
        let evicted = count(run.count(EventKind::Evicted), "pod");
        phrases.push(match summary.first_eviction {
            Some(at) => format!("{evicted} evicted, the first at {}", time(run, at)),
            None if is_incomplete => "Evictions unknown".to_owned(),
            None => "No pod evicted".to_owned(),
        });
    }
    if let Some(at) = summary.first_warning {
        let warnings = count(run.count(EventKind::Warning), "warning");
        phrases.push(format!("{warnings}, the first at {}", time(run, at)));
    } else if is_incomplete {
        phrases.push(
            if run.has_pods {
                "warnings unknown"
            } else {
                "Warnings unknown"
            }
            .to_owned(),
        );
    } else if !run.has_pods {
        phrases.push("No warning".to_owned());
    }
    for (name, pressure) in summary
        .pressure
        .by_name()
        .into_iter()
        .filter(|(_, pressure)| pressure.episodes > 0)
    {
        let episodes = count(pressure.episodes, "episode");
        phrases.push(format!(
            "{name} for {} in {episodes}",
            span_of(pressure.seconds)
        ));
    }
    for (number, noun, rest) in [
        (run.count(EventKind::LimitWarning), "limit warning", ""),
        (run.count(EventKind::DiskFull), "disk", " filled up"),
        (run.count(EventKind::VolumeFull), "volume", " filled up"),
        (run.count(EventKind::Rejected), "pod", " rejected"),
        (run.count(EventKind::OomKilled), "OOM kill", ""),
        (run.count(EventKind::Restarted), "restart", ""),
        (
            run.count(EventKind::BudgetBroken),
            "eviction",
            " broke a budget",
        ),
        (summary.terminating_pods, "pod", " still Terminating"),
        (
            summary.failed_pods.try_into().unwrap_or_default(),
            "Failed pod object",
            " left",
        ),
    ] {
        if number > 0 {
            phrases.push(count(number, noun) + rest);
        }
    }
    phrases
}
