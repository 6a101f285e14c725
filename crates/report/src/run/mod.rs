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

use evictcast_formats::base::text::{clock, count, date, list, span_of};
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

/// "at" a date and time if they are known, or else "after" the time since the run's start.
fn when(run: &Run, at: i64) -> String {
    match run.start {
        Some(_) => format!("at {}", time(run, at)),
        None => format!("after {}", span_of(at)),
    }
}

/// "1 pod after 5m", or "2 pods, the first after 5m".
fn count_with_first(run: &Run, kind: EventKind, noun: &str, first: i64) -> String {
    match run.count(kind) {
        1 => format!("1 {noun} {}", when(run, first)),
        number => format!("{}, the first {}", count(number, noun), when(run, first)),
    }
}

/// The outcome in a few sentences, of which the first matters most.
pub fn outcome(run: &Run) -> Vec<String> {
    let summary = &run.summary;
    let mut sentences = Vec::new();
    let is_incomplete = !run.missing.is_empty();
    if run.has_pods {
        sentences.push(match summary.first_eviction {
            Some(at) => format!(
                "The kubelet evicted {}.",
                count_with_first(run, EventKind::Evicted, "pod", at)
            ),
            None if is_incomplete => "Whether any pod was evicted is unknown.".to_owned(),
            None => "No pod was evicted.".to_owned(),
        });
    }
    if let Some(at) = summary.first_warning {
        sentences.push(format!(
            "evictcast gave {}.",
            count_with_first(run, EventKind::Warning, "warning", at)
        ));
    } else if is_incomplete {
        sentences.push("Whether evictcast would have warned is unknown.".to_owned());
    } else if !run.has_pods {
        sentences.push("evictcast gave no warning.".to_owned());
    }
    for (name, pressure) in summary.pressure.by_name() {
        if pressure.episodes > 0 {
            sentences.push(format!(
                "{name} was True for {}, in {}.",
                span_of(pressure.seconds),
                count(pressure.episodes, "episode")
            ));
        }
    }
    let mut others = Vec::new();
    for (number, noun, rest) in [
        (run.count(EventKind::OomKilled), "OOM kill", ""),
        (run.count(EventKind::DiskFull), "full disk", ""),
        (run.count(EventKind::VolumeFull), "full volume", ""),
        (run.count(EventKind::Rejected), "rejected pod", ""),
        (run.count(EventKind::Restarted), "restart", ""),
        (run.count(EventKind::BudgetBroken), "broken budget", ""),
        (run.count(EventKind::LimitWarning), "warning", " of a limit"),
        (summary.terminating_pods, "pod", " left Terminating"),
        (
            summary.failed_pods.try_into().unwrap_or_default(),
            "Failed pod",
            " left over",
        ),
    ] {
        if number > 0 {
            others.push(count(number, noun) + rest);
        }
    }
    if !others.is_empty() {
        sentences.push(format!("The run also had {}.", list(others)));
    }
    sentences
}
