//! Lays out a run, for a terminal and for a page.

use evictcast_formats::base::text::{non_empty, span_of};
use evictcast_node::model::event::EventKind;
use evictcast_node::model::run::Run;
use evictcast_signals::{Filesystem, Signal};

use super::chart::{self, ChartData};
use super::html::Charts;
use super::{caveat, compare, lanes, outcome, timeline};
use crate::Verbosity;
use crate::document::{Document, Figure, HeadingLevel, Medium};
use crate::table::{BAD, BOLD, CAUTION, GOOD, PLAIN, Table, cell};

pub(super) fn add_run(
    document: &mut Document,
    run: &Run,
    charts: Option<&Charts>,
    verbosity: Verbosity,
) {
    document.lines(BAD, caveat(run));
    document.conclusion(BOLD, outcome(run).join(" "));
    add_account(document, run, charts, verbosity);
}

/// All that follows the outcome.
pub(super) fn add_account(
    document: &mut Document,
    run: &Run,
    charts: Option<&Charts>,
    verbosity: Verbosity,
) {
    if let Some(next) = &run.summary.next_victim
        && run.summary.first_eviction.is_none()
    {
        document.line(
            PLAIN,
            format!("Next victim: {}, for {}.", next.pod, next.signal),
        );
    }
    let signals = charts
        .map(|charts| signals_to_draw(run, &charts.signals))
        .unwrap_or_default();
    let draw = |document: &mut Document, signal: &Signal| {
        if let Some(charts) = charts {
            let page = document.only_in(Medium::Page);
            page.heading(HeadingLevel::Subsection, signal);
            page.figure(chart::render(run, *signal, &charts.signals.signals[signal]));
        }
    };
    let has_pods = run.events.iter().any(|event| event.pod.is_some());
    if let Some(main) = signals.first() {
        draw(document, main);
        document.figure(chart::key(has_pods));
    }
    if let Some(baseline) = &run.what_if {
        compare::add_what_if(document.section(), baseline, run);
    }

    let played = format!("{}, for {}", run.name, span_of(run.duration));
    document.section().heading(HeadingLevel::Section, played);
    document.lines(PLAIN, non_empty(&run.story));
    timeline::add(document, run, verbosity);
    document.section().lines(CAUTION, &run.notes);

    for signal in signals.iter().skip(1) {
        draw(document, signal);
    }
    let page = document.only_in(Medium::Page);
    if let Some(charts) = charts.filter(|_| has_pods) {
        page.heading(HeadingLevel::Section, "Pods");
        charts.pods.add_to(page, run);
        page.figure(Figure(lanes::render(run))).figure(lanes::key());
    }
    page.titled_table("Expectations", expectations(run));

    let mut settings = Table::new(&["", ""]);
    for (name, value) in &run.setup {
        settings.row([cell(BOLD, name), cell(PLAIN, value)]);
    }
    document.section().details("Settings").table(settings);
}

/// The one that tells the story comes first. Those that stay level or repeat another are left out,
/// unless there is no other.
pub(super) fn signals_to_draw(run: &Run, data: &ChartData) -> Vec<Signal> {
    let first_event = |signal, is_meant: fn(EventKind) -> bool| {
        let mut events = run.events.iter();
        events.position(|event| is_meant(event.kind) && event.is_about(signal))
    };
    let mut wanted = Vec::new();
    for (&signal, line) in &data.signals {
        let mut earlier = data.signals.range(..signal);
        let repeats = earlier.any(|(_, other)| other.has_same_values(line));
        let is_copy = repeats && signal.filesystem() == Some(Filesystem::Containerfs);
        let event = first_event(signal, |_| true).filter(|_| !is_copy);
        let follows_memory = signal == Signal::AllocatableMemory;
        if event.is_some() || !(repeats || follows_memory || line.is_level()) {
            let harm = first_event(signal, EventKind::is_harm);
            wanted.push((
                harm.unwrap_or(usize::MAX),
                event.unwrap_or(usize::MAX),
                signal,
            ));
        }
    }
    wanted.sort_unstable();
    // A level line shows that a calm run was calm, but would not explain an eviction.
    if wanted.is_empty() && run.summary.first_eviction.is_none() {
        return data.signals.keys().take(1).copied().collect();
    }
    wanted.into_iter().map(|(.., signal)| signal).collect()
}

fn expectations(run: &Run) -> Table {
    let mut table = Table::new(&["", "EXPECTED", "ACTUAL"]);
    for result in &run.expectations {
        let word = if result.passed {
            cell(GOOD, "holds")
        } else {
            cell(BAD, "failed")
        };
        table.row([
            word,
            cell(PLAIN, &result.expected),
            cell(PLAIN, &result.actual),
        ]);
    }
    table
}
