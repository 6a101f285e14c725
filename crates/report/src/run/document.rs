//! Lays out a run, for a terminal and for a page.

use evictcast_formats::base::text::{non_empty, span_of};
use evictcast_node::model::run::Run;
use evictcast_signals::{Filesystem, Signal};

use super::chart::{self, ChartData};
use super::html::Charts;
use super::{caveat, compare, lanes, outcome_sentence, timeline};
use crate::document::{Document, Figure, HeadingLevel, Medium};
use crate::table::{BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, Table, cell};

/// A terminal is read from its last line, so there the outcome follows the timeline. A page opens
/// with it.
pub(super) fn add_run(document: &mut Document, run: &Run, title: &str, charts: Option<&Charts>) {
    document.only_in(Medium::Terminal).lines(BAD, caveat(run));
    document.heading(
        HeadingLevel::Title,
        format!("{title}, for {}", span_of(run.duration)),
    );
    document.only_in(Medium::Page).lines(BAD, caveat(run));
    document.lines(PLAIN, non_empty(&run.story));
    let setup = run
        .setup
        .iter()
        .map(|(name, value)| format!("{name}: {value}"));
    document
        .only_in(Medium::Terminal)
        .lines(DIM, setup)
        .lines(CAUTION, &run.notes);

    let page = document.only_in(Medium::Page);
    add_outcome(page, run);
    if let Some(charts) = charts {
        add_charts(page, run, charts);
    }
    page.heading(HeadingLevel::Section, "Timeline");
    timeline::add(document.section(), run);
    add_outcome(document.section().only_in(Medium::Terminal), run);

    let mut settings = Table::new(&["", ""]);
    for (name, value) in &run.setup {
        settings.row([cell(BOLD, name), cell(PLAIN, value)]);
    }
    document
        .only_in(Medium::Page)
        .titled_table("Expectations", expectations(run))
        .titled_table("Settings", settings)
        .lines(DIM, &run.notes);
}

fn add_outcome(document: &mut Document, run: &Run) {
    document.line(BOLD, outcome_sentence(run));
    if let Some(next) = &run.summary.next_victim
        && run.summary.first_eviction.is_none()
    {
        document.line(
            PLAIN,
            format!("Next victim: {}, for {}.", next.pod, next.signal),
        );
    }
    if let Some(baseline) = &run.what_if {
        compare::add_what_if(document.section(), baseline, run);
    }
}

fn add_charts(document: &mut Document, run: &Run, charts: &Charts) {
    let has_pods = run.events.iter().any(|event| event.pod.is_some());
    document.figure(chart::key(has_pods));
    add_signal_charts(document, run, &charts.signals);
    if has_pods {
        document.heading(HeadingLevel::Section, "Pods");
        charts.pods.add_to(document, run.duration);
        document
            .figure(lanes::key())
            .figure(Figure(lanes::render(run)));
    }
}

/// Signals with events come first. Those that never move, or repeat another, are folded away.
fn add_signal_charts(document: &mut Document, run: &Run, data: &ChartData) {
    let mut eventful = Vec::new();
    let mut moving = Vec::new();
    let mut quiet = Vec::new();
    for (&signal, line) in &data.signals {
        let repeats = data
            .signals
            .range(..signal)
            .any(|(_, earlier)| earlier.has_same_values(line));
        let is_copy = repeats && signal.filesystem() == Some(Filesystem::Containerfs);
        if !is_copy && run.events.iter().any(|event| event.is_about(signal)) {
            eventful.push(signal);
        } else if repeats || line.is_level() {
            quiet.push(signal);
        } else {
            moving.push(signal);
        }
    }

    let draw = |document: &mut Document, signals: &[Signal]| {
        for signal in signals {
            document.heading(HeadingLevel::Subsection, signal);
            document.figure(chart::render(run, *signal, &data.signals[signal]));
        }
    };
    draw(document, &eventful);
    draw(document, &moving);
    if eventful.is_empty() && moving.is_empty() {
        draw(document, &quiet);
    } else if !quiet.is_empty() {
        let mut folded = Document::default();
        draw(&mut folded, &quiet);
        document.folded("Signals that stay level or repeat another", folded);
    }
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
