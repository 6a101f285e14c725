//! A run, or two side by side, as an HTML report.

use evictcast_signals::Filesystem;

use super::caveat;
use super::chart::ChartData;
use super::chart::{self};
use super::compare;
use super::highlights;
use super::lanes;
use super::nothing;
use super::outcome;
use super::pod_chart::PodLines;
use super::time;
use crate::page::page;
use crate::page::paragraphs;
use crate::page::table;
use evictcast_formats::base::text::markup;
use evictcast_formats::base::text::span_of;
use evictcast_node::model::run::ExpectationResult;
use evictcast_node::model::run::Run;

const CHART_KEY: &str = r#"<p class="key dim"><span class="running">━ available</span><span class="hard">╍ hard threshold</span><span class="soft">╍ soft threshold</span><span class="soft">▒ condition True</span><span class="warning">▼ warning</span><span class="evicted">━ projected</span>"#;
const POD_MARKS: &str =
    r#"<span class="evicted">▼ evicted</span><span class="oom-killed">▼ OOM kill</span>"#;
const LANE_KEY: &str = r#"<p class="key dim"><span class="running">■ running</span><span class="waiting">■ waiting</span><span class="terminating">■ terminating</span><span class="evicted">● evicted</span><span class="oom-killed">● OOM kill</span><span class="rejected">● rejected</span></p>"#;

/// What is gathered for a report's charts while a run plays.
#[derive(Default)]
pub struct Charts {
    pub signals: ChartData,
    pub pods: PodLines,
}

pub fn render(run: &Run, charts: &Charts) -> String {
    page(&run.name, &section(run, &run.name, charts))
}

/// The table of differences, and then each run in full.
pub fn render_comparison(runs: [(&Run, &Charts); 2], headings: [&str; 2]) -> String {
    let rows = compare::simulation_rows(runs.map(|(run, _)| run));
    let rows =
        rows.into_iter().map(|row| row.map(|text| text.replace(',', ", ").replace("  ", " ")));
    let differences = table("Side by side", ["", headings[0], headings[1]], rows);
    let sections: String = runs
        .into_iter()
        .zip(headings)
        .map(|((run, charts), heading)| section(run, heading, charts))
        .collect();
    let title = &runs[1].0.name;
    page(
        title,
        &format!(
            "<h1>{}</h1>\n<div class=\"compared\">{differences}</div>\n{sections}",
            markup(title)
        ),
    )
}

fn section(run: &Run, title: &str, data: &Charts) -> String {
    let (title, story, outcome) =
        (markup(title), markup(&run.story), markup(outcome(run).join("; ")));
    let (duration, charts) = (span_of(run.duration), charts(run, &data.signals));
    let (marks, pods) = match run.events.iter().any(|event| event.pod.is_some()) {
        true => (
            POD_MARKS,
            format!(
                "<h2>Pods</h2>\n{}{LANE_KEY}\n{}",
                data.pods.render(run.duration),
                lanes::render(run)
            ),
        ),
        false => ("", String::new()),
    };
    let (timeline, expectations, what_if) = (timeline(run), expectations(run), what_if(run));
    let setting = |(name, value): &(String, String)| {
        format!("<tr><th class=\"tight\">{}<td>{}\n", markup(name), markup(value))
    };
    let setup: String = run.setup.iter().map(setting).collect();
    let (caveats, notes) = (paragraphs("bad", caveat(run)), paragraphs("dim", &run.notes));
    format!(
        r#"<h1>{title}, for {duration}</h1>
{caveats}<p class="dim">{story}</p>
<p><strong>{outcome}.</strong></p>
{what_if}{CHART_KEY}{marks}</p>
{charts}
{pods}
<h2>Timeline</h2>
{timeline}
{expectations}
<h2>Settings</h2>
<table>
{setup}</table>
{notes}"#
    )
}

/// Signals with events come first. Those that never move, or repeat another, are folded away.
fn charts(run: &Run, chart_data: &ChartData) -> String {
    let (mut eventful, mut moving, mut folded) = (String::new(), String::new(), String::new());
    for (&signal, line) in &chart_data.signals {
        let repeats =
            chart_data.signals.range(..signal).any(|(_, earlier)| earlier.has_same_values(line));
        let is_echo = repeats && signal.filesystem() == Some(Filesystem::Containerfs);
        let is_named = run.events.iter().any(|event| event.is_about(signal));
        let group = match is_named {
            true if !is_echo => &mut eventful,
            _ if repeats || line.is_level() => &mut folded,
            _ => &mut moving,
        };
        *group += &format!("<h3>{signal}</h3>\n{}\n", chart::render(run, signal, line));
    }
    if folded.is_empty() || (eventful.is_empty() && moving.is_empty()) {
        return eventful + &moving + &folded;
    }
    format!(
        "{eventful}{moving}<details><summary>Signals that stay level or repeat another</summary>\n{folded}</details>"
    )
}

fn timeline(run: &Run) -> String {
    let mut rows = String::new();
    for (event, reasons) in highlights(run) {
        let reasons: String =
            reasons.iter().map(|why| format!("<small>{}</small>", markup(why))).collect();
        let (at, kind) = (time(run, event.at), event.kind);
        let class = if kind.is_harm() { "bad" } else { "dim" };
        rows += &format!(
            "<tr><td class=\"tight\">{at}<td class=\"tight {class}\">{kind}<td>{}{reasons}\n",
            markup(event.headline())
        );
    }
    if rows.is_empty() {
        format!("<p>{}</p>", nothing(run))
    } else {
        format!("<table>\n{rows}</table>")
    }
}

fn expectations(run: &Run) -> String {
    let row = |result: &ExpectationResult| {
        let (class, word) = if result.passed { ("good", "holds") } else { ("bad", "failed") };
        let (expected, actual) = (markup(&result.expected), markup(&result.actual));
        format!("<tr><td class=\"tight {class}\">{word}<td>{expected}<td>{actual}\n")
    };
    let rows: String = run.expectations.iter().map(row).collect();
    if rows.is_empty() {
        rows
    } else {
        format!("<h2>Expectations</h2>\n<table>\n<tr><th><th>Expected<th>Actual\n{rows}</table>")
    }
}

fn what_if(run: &Run) -> String {
    let Some(baseline) = &run.what_if else { return String::new() };
    let row = |row: &[String; 3]| {
        let [name, recorded, proposed] = row.each_ref().map(|text| markup(text.replace(',', ", ")));
        format!("<tr><th class=\"tight\">{name}<td>{recorded}<td>{proposed}\n")
    };
    let rows: String = compare::what_if_rows(baseline, run).iter().map(row).collect();
    let remarks = compare::what_if_remarks(&baseline.comparison);
    let remarks: String =
        remarks.iter().map(|remark| format!("<p>{}</p>\n", markup(remark))).collect();
    format!("<table>\n<tr><th><th>Recorded<th>Proposed\n{rows}</table>\n{remarks}")
}
