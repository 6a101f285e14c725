//! A finding for a terminal and as JSON.

use serde_json::Value;
use serde_json::json;

use crate::fix::fix_text;
use crate::table::BAD;
use crate::table::BOLD;
use crate::table::CAUTION;
use crate::table::DIM;
use crate::table::PLAIN;
use crate::table::paint;
use evictcast_formats::base::text::clean;
use evictcast_formats::base::text::clean_lines;
use evictcast_node::findings::Finding;
use evictcast_node::findings::Severity;

pub fn headline(finding: &Finding) -> String {
    let style = match finding.severity {
        Severity::Critical => BAD,
        Severity::Warning => CAUTION,
        Severity::Info => PLAIN,
    };
    let severity = paint(style, finding.severity.name());
    format!("{severity} {}: {}\n", paint(BOLD, finding.id.name()), clean(&finding.message))
}

pub(crate) fn finding_text(finding: &Finding) -> String {
    let line = |fact| format!("  {}\n", paint(DIM, format!("- {fact}")));
    let evidence: String = finding.evidence.iter().map(line).collect();
    let fix = clean_lines(&fix_text(&finding.fix), "  ");
    format!("{}{evidence}  {}\n  Fix: {fix}\n", headline(finding), clean(&finding.consequence))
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
