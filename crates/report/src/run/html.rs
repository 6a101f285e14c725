//! A run, or two side by side, as an HTML report.

use evictcast_node::model::run::Run;

use super::chart::{ChartData, render_both};
use super::document::{add_account, add_run, signals_to_draw};
use super::pod_chart::PodLines;
use super::{caveat, compare, outcome};
use crate::Verbosity;
use crate::document::{Document, Figure, HeadingLevel};
use crate::table::{BAD, BOLD};

/// What is gathered for a report's charts while a run plays.
#[derive(Default)]
pub struct Charts {
    pub signals: ChartData,
    pub pods: PodLines,
}

pub fn render(run: &Run, charts: &Charts) -> String {
    let mut document = Document::default();
    add_run(&mut document, run, Some(charts), Verbosity::Verbose);
    document.html(&run.name)
}

/// What differs, and then each run in full, folded.
pub fn render_comparison(runs: [(&Run, &Charts); 2], headings: [&str; 2]) -> String {
    let [(first, first_charts), (second, charts)] = runs;
    let mut document = Document::default();
    document.conclusion(BOLD, compare::conclusion([first, second], headings));
    // The marks are the second run's, so if that run has harm, it chooses the signal.
    let signals = if second.events.iter().any(|event| event.kind.is_harm()) {
        signals_to_draw(second, &charts.signals)
    } else {
        signals_to_draw(first, &first_charts.signals)
    };
    if let Some(signal) = signals.first()
        && let Some(first_line) = first_charts.signals.signals.get(signal)
        && let Some(line) = charts.signals.signals.get(signal)
    {
        let lines = [(first, first_line), (second, line)];
        let key = [
            ("waiting", format!("━ {}", headings[0])),
            ("running", format!("━ {}", headings[1])),
            (
                "dim",
                format!("The thresholds and the marks are those of {}.", headings[1]),
            ),
        ];
        document.heading(HeadingLevel::Subsection, signal);
        document
            .figure(render_both(lines, *signal, headings))
            .figure(Figure::key(key));
    }
    document.table(compare::table(
        &compare::simulation_rows([first, second]),
        headings,
    ));
    for ((run, charts), heading) in runs.into_iter().zip(headings) {
        let mut whole = Document::default();
        whole
            .lines(BAD, caveat(run))
            .line(BOLD, outcome(run).join(" "));
        add_account(&mut whole, run, Some(charts), Verbosity::Verbose);
        document.folded(format!("The whole run: {heading}"), whole);
    }
    document.html(&second.name)
}
