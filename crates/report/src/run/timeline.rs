//! The events of a run that are worth a line, each with its reasons.

use std::collections::BTreeMap;

use anstyle::Style;
use evictcast_node::model::event::{Event, EventKind};
use evictcast_node::model::run::Run;

use crate::Verbosity;
use crate::document::Document;
use crate::run::time;
use crate::table::{BAD, CAUTION, DIM, PLAIN, Table, cell};

/// Of events that are alike, so many are listed. Evictions and the node's own events are what a
/// run is about, so they get more lines than a pod's restarts do.
const MOST_IMPORTANT_EVENTS: usize = 12;
const MOST_OTHER_EVENTS: usize = 3;

struct Highlight<'a> {
    event: &'a Event,
    /// How many later events like it are not listed.
    more: usize,
}

pub(super) fn add(document: &mut Document, run: &Run, verbosity: Verbosity) {
    let time_width = time(run, run.duration).len();
    let mut table = Table::new(&["", "", ""]);
    for Highlight { event, more } in highlights(run) {
        table.row([
            cell(PLAIN, format!("{:>time_width$}", time(run, event.at))),
            cell(style(event), event.kind),
            cell(PLAIN, event.headline()),
        ]);
        // Why a node ran short, or a pod was harmed or moved, is the point. The other reasons are
        // evidence.
        let is_the_point = event.kind.is_harm()
            || event.starts_pressure()
            || matches!(event.kind, EventKind::Moved | EventKind::Relief);
        let mut reasons: Vec<String> = event
            .why
            .iter()
            .filter(|_| is_the_point || verbosity == Verbosity::Verbose)
            .flat_map(|why| why.lines())
            .map(str::to_owned)
            .collect();
        if more > 0 {
            reasons.push(format!("and {more} more like it later"));
        }
        for reason in reasons {
            table.row([
                cell(PLAIN, ""),
                cell(PLAIN, ""),
                cell(DIM, format!("  {reason}")),
            ]);
        }
    }

    if !table.is_empty() {
        document.table(table);
    } else if run.missing.is_empty() {
        document.line(PLAIN, "Nothing happened.");
    } else {
        document.line(
            PLAIN,
            "What happened is unknown. No event is in what could be read.",
        );
    }
    if run.events_omitted > 0 {
        document.line(
            PLAIN,
            format!(
                "{} later events are counted but not listed.",
                run.events_omitted
            ),
        );
    }
}

fn style(event: &Event) -> Style {
    let is_warning = matches!(event.kind, EventKind::Warning | EventKind::LimitWarning);
    if event.kind.is_harm() {
        BAD
    } else if is_warning || event.starts_pressure() {
        CAUTION
    } else {
        PLAIN
    }
}

fn highlights(run: &Run) -> Vec<Highlight<'_>> {
    let mut highlights: Vec<Highlight> = Vec::new();
    // For each group of events that are alike, where its listed ones are in `highlights`.
    let mut listed: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for event in &run.events {
        if event.kind == EventKind::Started && event.at == 0 {
            continue;
        }
        let is_important = event.pod.is_none() || event.kind == EventKind::Evicted;
        let most = if is_important {
            MOST_IMPORTANT_EVENTS
        } else {
            MOST_OTHER_EVENTS
        };
        let alike = listed
            .entry((event.kind, &event.workload, event.signal, event.condition))
            .or_default();
        if alike.len() < most {
            alike.push(highlights.len());
            highlights.push(Highlight { event, more: 0 });
        } else if let Some(&last) = alike.last() {
            highlights[last].more += 1;
        }
    }
    highlights
}
