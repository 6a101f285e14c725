//! A finding for a terminal and as JSON.

use evictcast_formats::base::text::{clean, clean_lines};
use evictcast_node::findings::{Finding, Severity};
use serde_json::{Value, json};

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

pub(crate) fn finding_text(finding: &Finding) -> String {
    let line = |fact| format!("  {}\n", paint(DIM, format!("- {fact}")));
    let evidence: String = finding.evidence.iter().map(line).collect();
    let fix = clean_lines(&fix_text(&finding.fix), "  ");
    format!(
        "{}{evidence}  {}\n  Fix: {fix}\n",
        headline(finding),
        clean(&finding.consequence)
    )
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
