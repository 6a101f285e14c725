//! A run for a terminal, as an HTML report, as JUnit XML and for a Prometheus backfill.

pub mod chart;
pub mod compare;
pub mod html;
pub mod junit;
mod lanes;
pub mod openmetrics;
pub mod pod_chart;
pub mod text;

use std::collections::BTreeMap;

use jiff::SignedDuration;

use evictcast_formats::base::text::clock;
use evictcast_formats::base::text::count;
use evictcast_formats::base::text::date;
use evictcast_formats::base::text::span_of;
use evictcast_node::model::event::Event;
use evictcast_node::model::event::EventKind;
use evictcast_node::model::run::Run;

/// A time in the run: the date and time in UTC if they are known, or else the time since its start.
pub fn time(run: &Run, at: i64) -> String {
    match run.start.and_then(|start| start.checked_add(SignedDuration::from_secs(at)).ok()) {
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

/// What stands in for an empty timeline.
fn nothing(run: &Run) -> &'static str {
    if run.missing.is_empty() {
        "Nothing happened."
    } else {
        "What happened is unknown. No event is in what could be read."
    }
}

/// The outcome in a few phrases.
pub fn outcome(run: &Run) -> Vec<String> {
    let summary = &run.summary;
    let mut phrases = Vec::new();
    phrases.extend(run.has_pods.then(|| match summary.first_eviction {
        Some(at) => format!(
            "{} evicted, the first at {}",
            count(run.count(EventKind::Evicted), "pod"),
            time(run, at)
        ),
        None if !run.missing.is_empty() => "Evictions unknown".to_owned(),
        None => "No pod evicted".to_owned(),
    }));
    phrases.extend(match summary.first_warning {
        Some(at) => Some(format!(
            "{}, the first at {}",
            count(run.count(EventKind::Warning), "warning"),
            time(run, at)
        )),
        None if !run.missing.is_empty() => {
            Some(if run.has_pods { "warnings unknown" } else { "Warnings unknown" }.to_owned())
        }
        None => (!run.has_pods).then(|| "No warning".to_owned()),
    });
    for (name, pressure) in
        summary.pressure.by_name().into_iter().filter(|(_, pressure)| pressure.episodes > 0)
    {
        let episodes = count(pressure.episodes, "episode");
        phrases.push(format!("{name} for {} in {episodes}", span_of(pressure.seconds)));
    }
    for (number, noun, rest) in [
        (run.count(EventKind::LimitWarning), "limit warning", ""),
        (run.count(EventKind::DiskFull), "disk", " filled up"),
        (run.count(EventKind::VolumeFull), "volume", " filled up"),
        (run.count(EventKind::Rejected), "pod", " rejected"),
        (run.count(EventKind::OomKilled), "OOM kill", ""),
        (run.count(EventKind::Restarted), "restart", ""),
        (run.count(EventKind::BudgetBroken), "eviction", " broke a budget"),
        (summary.terminating_pods, "pod", " still Terminating"),
        (summary.failed_pods.try_into().unwrap_or_default(), "Failed pod object", " left"),
    ] {
        phrases.extend((number > 0).then(|| count(number, noun) + rest));
    }
    phrases
}

/// The events worth a line, each with its reasons. The last one shown of a kind says how many follow.
pub fn highlights(run: &Run) -> Vec<(&Event, Vec<String>)> {
    let mut shown: Vec<(&Event, usize)> = Vec::new();
    let mut seen = BTreeMap::new();
    let is_news = |event: &&Event| event.kind != EventKind::Started || event.at > 0;
    for event in run.events.iter().filter(is_news) {
        let kind = (event.kind, &event.workload, event.signal, event.condition);
        let (times, last) = seen.entry(kind).or_insert((0, 0));
        *times += 1;
        if *times > if event.pod.is_none() || event.kind == EventKind::Evicted { 12 } else { 3 } {
            shown[*last].1 += 1;
        } else {
            *last = shown.len();
            shown.push((event, 0));
        }
    }
    let reasons = |event: &Event, more| {
        let more = (more > 0).then(|| format!("and {more} more like it later"));
        event.why.iter().flat_map(|why| why.lines()).map(str::to_owned).chain(more).collect()
    };
    shown.into_iter().map(|(event, more)| (event, reasons(event, more))).collect()
}
