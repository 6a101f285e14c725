//! A run for a terminal: a timeline that says why each thing happened.

use evictcast_formats::base::text::{clean, non_empty, span_of};
use evictcast_node::model::run::Run;

use super::{caveat, compare, outcome, outcome_sentence, timeline};
use crate::document::{Document, HeadingLevel};
use crate::table::{BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, lines, paint};

pub fn render(run: &Run) -> String {
    let mut document = Document::default();
    document.lines(BAD, caveat(run));
    document.heading(
        HeadingLevel::Title,
        format!("{}, for {}", run.name, span_of(run.duration)),
    );
    document.lines(PLAIN, non_empty(&run.story));
    document.lines(
        DIM,
        run.setup
            .iter()
            .map(|(name, value)| format!("{name}: {value}")),
    );
    document.lines(CAUTION, &run.notes);

    timeline::add(document.section(), run);

    document.section().line(BOLD, outcome_sentence(run));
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
    document.text() + &expectations(run, true)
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
