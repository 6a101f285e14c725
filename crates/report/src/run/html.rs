//! A run, or two side by side, as an HTML report.

use evictcast_formats::base::text::{non_empty, span_of};
use evictcast_node::model::run::Run;
use evictcast_signals::{Filesystem, Signal};

use super::chart::{self, ChartData};
use super::pod_chart::PodLines;
use super::{caveat, compare, lanes, outcome_sentence, timeline};
use crate::document::{Document, Figure, HeadingLevel};
use crate::table::{BAD, BOLD, DIM, GOOD, PLAIN, Table, cell};

/// What is gathered for a report's charts while a run plays.
#[derive(Default)]
pub struct Charts {
    pub signals: ChartData,
    pub pods: PodLines,
}

pub fn render(run: &Run, charts: &Charts) -> String {
    let mut document = Document::default();
    add_run(&mut document, run, &run.name, charts);
    document.html(&run.name)
}

/// The table of differences, and then each run in full.
pub fn render_comparison(runs: [(&Run, &Charts); 2], headings: [&str; 2]) -> String {
    let [_, (second, _)] = runs;
    let rows = compare::simulation_rows(runs.map(|(run, _)| run));
    let mut document = Document::default();
    document.heading(HeadingLevel::Title, &second.name);
    document.titled_table("Side by side", compare::table(&rows, headings));
    for ((run, charts), heading) in runs.into_iter().zip(headings) {
        add_run(&mut document, run, heading, charts);
    }
    document.html(&second.name)
}

fn add_run(document: &mut Document, run: &Run, title: &str, charts: &Charts) {
    document.heading(
        HeadingLevel::Title,
        format!("{title}, for {}", span_of(run.duration)),
    );
    document.lines(BAD, caveat(run));
    document.lines(DIM, non_empty(&run.story));
    document.line(BOLD, outcome_sentence(run));
    if let Some(baseline) = &run.what_if {
        compare::add_what_if(document, baseline, run);
    }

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

    timeline::add(document.heading(HeadingLevel::Section, "Timeline"), run);
    document.titled_table("Expectations", expectations(run));

    let mut settings = Table::new(&["", ""]);
    for (name, value) in &run.setup {
        settings.row([cell(BOLD, name), cell(PLAIN, value)]);
    }
    document
        .titled_table("Settings", settings)
        .lines(DIM, &run.notes);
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
            document.figure(Figure(chart::render(run, *signal, &data.signals[signal])));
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
