//! A run for a terminal: a timeline that says why each thing happened.

use evictcast_formats::base::text::clean;
use evictcast_node::model::run::Run;

use super::document::add_run;
use super::outcome;
use crate::Verbosity;
use crate::document::Document;
use crate::table::{BAD, DIM, GOOD, join_sections, lines, paint};

pub fn render(run: &Run, verbosity: Verbosity) -> String {
    let mut document = Document::default();
    add_run(&mut document, run, None, verbosity);
    join_sections([document.text_at(verbosity), expectations(run, true)])
}

/// A line for each run, with its failed expectations.
pub fn render_many(runs: &[Run]) -> String {
    let width = runs
        .iter()
        .map(|run| clean(&run.name).chars().count())
        .max()
        .unwrap_or(0);
    let mut out = String::new();
    let mut failed = 0;
    for run in runs {
        let result = if run.expectations.is_empty() {
            paint(DIM, "ran   ")
        } else if run.failures().count() == 0 {
            paint(GOOD, "ok    ")
        } else {
            failed += 1;
            paint(BAD, "FAILED")
        };
        out += &format!(
            "{result}  {:width$}  {}\n",
            clean(&run.name),
            outcome(run)[0]
        );
        out += &expectations(run, false);
    }
    out + &format!("\n{} scenarios, {failed} failed\n", runs.len())
}

pub fn expectations(run: &Run, with_total: bool) -> String {
    let mut out = String::new();
    for result in run.failures() {
        out += &format!(
            "{} line {}\n",
            paint(BAD, "Expectation failed:"),
            result.line
        );
        out += &format!("  expected  {}\n", clean(&result.expected));
        out += &format!("  actual    {}\n", clean(&result.actual));
    }
    let all = run.expectations.len();
    let failed = run.failures().count();
    if with_total && all > 0 {
        let style = if failed == 0 { GOOD } else { BAD };
        out += &lines(
            style,
            [format!("{} of {all} expectations hold.", all - failed)],
        );
    }
    out
}
