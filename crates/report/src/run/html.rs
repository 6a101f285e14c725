//! A run, or two side by side, as an HTML report.

use evictcast_node::model::run::Run;

use super::chart::ChartData;
use super::compare;
use super::document::add_run;
use super::pod_chart::PodLines;
use crate::document::{Document, HeadingLevel};

/// What is gathered for a report's charts while a run plays.
#[derive(Default)]
pub struct Charts {
    pub signals: ChartData,
    pub pods: PodLines,
}

pub fn render(run: &Run, charts: &Charts) -> String {
    let mut document = Document::default();
    add_run(&mut document, run, &run.name, Some(charts));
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
        add_run(&mut document, run, heading, Some(charts));
    }
    document.html(&second.name)
}
