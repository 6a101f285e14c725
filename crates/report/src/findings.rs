//! A finding for a terminal and as JSON.

use evictcast_formats::base::text::{clean, clean_lines};
use evictcast_node::findings::fix::Fix;
use evictcast_node::findings::{Finding, Severity};
use serde_json::{Value, json};

use crate::Verbosity;
use crate::fix::fix_text;
use crate::table::{BAD, BOLD, CAUTION, DIM, PLAIN, paint};

pub fn headline(finding: &Finding) -> String {
    let style = match finding.severity {
        Severity::Critical => BAD,
        Severity::Warning => CAUTION,
        Severity::Info => PLAIN,
    };
    let severity = paint(style, finding.severity.name());
    format!(
        "{severity} {}: {}\n",
        paint(BOLD, finding.id.name()),
        clean(&finding.message)
    )
}

/// Where a finding's changes of settings are printed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ChangesShown {
    WithTheFinding,
    /// In one block for all the findings.
    Below,
    /// Nowhere yet. Each would write a whole map, and undo the others.
    OnceValid,
}

pub(crate) fn finding_text(finding: &Finding, verbosity: Verbosity, shown: ChangesShown) -> String {
    let mut text = headline(finding);
    if verbosity == Verbosity::Verbose {
        for fact in &finding.evidence {
            text += &format!("  {}\n", paint(DIM, format!("- {fact}")));
        }
    }
    text += &format!("  {}\n", clean(&finding.consequence));

    let Fix {
        changes,
        manual_steps,
        alternative,
        note,
        ..
    } = &finding.fix;
    if shown == ChangesShown::OnceValid && !changes.is_empty() {
        return text + "  Fix: Mend config-invalid first. The next run then prints this fix.\n";
    }
    if shown == ChangesShown::WithTheFinding || changes.is_empty() {
        return text + &format!("  Fix: {}\n", clean_lines(&fix_text(&finding.fix), "  "));
    }
    let mut steps: Vec<String> = manual_steps.iter().cloned().collect();
    if !steps.is_empty() || alternative.is_some() || note.is_some() {
        steps.push(
            format!(
                "Change the settings as shown below. {}",
                note.unwrap_or_default()
            )
            .trim_end()
            .to_owned(),
        );
        steps.extend(alternative.clone());
        text += &format!("  Fix: {}\n", clean_lines(&steps.join("\n"), "  "));
    }
    text
}

pub fn finding_json(finding: &Finding) -> Value {
    json!({
        "id": finding.id.name(),
        "severity": finding.severity.name(),
        "message": finding.message,
        "evidence": finding.evidence,
        "consequence": finding.consequence,
        "fix": fix_text(&finding.fix),
    })
}
