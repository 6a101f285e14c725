//! A run for a terminal: a timeline that says why each thing happened.

use super::caveat;
use super::compare;
use super::highlights;
use super::nothing;
use super::outcome;
use super::time;
use crate::table::BAD;
use crate::table::BOLD;
use crate::table::CAUTION;
use crate::table::DIM;
use crate::table::GOOD;
use crate::table::PLAIN;
use crate::table::paint;
use evictcast_formats::base::text::clean;
use evictcast_formats::base::text::span_of;
use evictcast_node::model::event::EventKind;
use evictcast_node::model::run::Run;

pub fn render(run: &Run) -> String {
    let mut lines = Vec::from_iter(caveat(run).map(|caveat| paint(BAD, caveat)));
    lines.push(format!("{}, for {}", paint(BOLD, &run.name), span_of(run.duration)));
    lines.extend((!run.story.is_empty()).then(|| clean(&run.story)));
    lines.extend(run.setup.iter().map(|(name, value)| paint(DIM, format!("{name}: {value}"))));
    lines.extend(run.notes.iter().map(|note| paint(CAUTION, note)));
    lines.push(String::new());

    let highlights = highlights(run);
    let width = time(run, run.duration).len();
    let kind_width =
        highlights.iter().map(|(event, _)| event.kind.to_string().len()).max().unwrap_or(0);
    for (event, reasons) in &highlights {
        let style = match event.kind {
            kind if kind.is_harm() => BAD,
            EventKind::Warning | EventKind::LimitWarning => CAUTION,
            _ if event.starts_pressure() => CAUTION,
            _ => PLAIN,
        };
        let kind = paint(style, format!("{:kind_width$}", event.kind.to_string()));
        lines.push(format!("{:>width$}  {kind}  {}", time(run, event.at), clean(event.headline())));
        let indent = " ".repeat(width + kind_width + 6);
        lines.extend(reasons.iter().map(|why| indent.clone() + &paint(DIM, why)));
    }
    lines.extend(highlights.is_empty().then(|| nothing(run).to_owned()));
    let omitted = format!("{} later events are counted but not listed.", run.events_omitted);
    lines.extend((run.events_omitted > 0).then_some(omitted));

    lines.extend([String::new(), paint(BOLD, outcome(run).join("; ") + ".")]);
    let next = run.summary.next_victim.as_ref().filter(|_| run.summary.first_eviction.is_none());
    lines.extend(
        next.map(|next| format!("Next victim: {}, for {}.", clean(&next.pod), next.signal)),
    );
    if let Some(baseline) = &run.what_if {
        let table = compare::table(&compare::what_if_rows(baseline, run), ["RECORDED", "PROPOSED"]);
        lines.extend([String::new(), table]);
        let remarks = compare::what_if_remarks(&baseline.comparison);
        lines.extend(remarks.iter().map(|remark| paint(CAUTION, remark)));
    }
    lines.join("\n") + "\n" + &expectations(run, true)
}

/// A line for each run, with its failed expectations.
pub fn render_many(runs: &[Run]) -> String {
    let width = runs.iter().map(|run| clean(&run.name).chars().count()).max().unwrap_or(0);
    let line = |run: &Run| {
        let result = match (run.expectations.len(), run.failures().count()) {
            (0, _) => paint(DIM, "ran   "),
            (_, 0) => paint(GOOD, "ok    "),
            _ => paint(BAD, "FAILED"),
        };
        let (name, outcome) = (clean(&run.name), &outcome(run)[0]);
        format!("{result}  {name:width$}  {outcome}\n{}", expectations(run, false))
    };
    let failed = runs.iter().filter(|run| run.failures().count() > 0).count();
    runs.iter().map(line).collect::<String>()
        + &format!("\n{} scenarios, {failed} failed\n", runs.len())
}

pub fn expectations(run: &Run, with_total: bool) -> String {
    let mut out = String::new();
    for result in run.failures() {
        out += &format!("{} line {}\n", paint(BAD, "Expectation failed:"), result.line);
        let (expected, actual) = (clean(&result.expected), clean(&result.actual));
        out += &format!("  expected  {expected}\n  actual    {actual}\n");
    }
    let (all, failed) = (run.expectations.len(), run.failures().count());
    if with_total && all > 0 {
        let style = if failed == 0 { GOOD } else { BAD };
        out += &(paint(style, format!("{} of {all} expectations hold.", all - failed)) + "\n");
    }
    out
}
