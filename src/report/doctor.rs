//! `doctor`: the disk map, the findings and what could not be checked.

use std::collections::BTreeMap;

use evictcast_signals::Sample;
use serde_json::{Value, json};

use super::node::kubelet_json;
use super::table::{BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, paint};
use super::usage::Breakdown;
use super::{describe_kubelet, disk_map, notes};
use crate::discover::Node;
use crate::findings::{Checked, Finding, Severity};
use crate::text::{clean, clean_lines, count};

pub struct Diagnosis<'a> {
    pub node: &'a Node,
    /// `None` if no host was looked at.
    pub sample: Option<&'a Sample>,
    pub checked: &'a Checked,
    pub usage: Option<&'a [Breakdown]>,
}

impl Diagnosis<'_> {
    pub fn text(&self) -> String {
        let (node, checked) = (self.node, self.checked);
        let mut sections = match self.sample {
            Some(sample) => {
                vec![clean(describe_kubelet(node)) + "\n", disk_map::text(node, sample)]
            }
            None => {
                vec![format!("Judging the settings alone, for kubelet {}.\n", node.release.version)]
            }
        };
        sections.extend(self.usage.into_iter().flatten().map(Breakdown::text));
        sections.extend(checked.findings.iter().map(finding));
        let sets_hard = |finding: &&Finding| {
            finding.fix.contains("evictionHard:") || finding.fix.contains("eviction-hard=")
        };
        if checked.findings.iter().filter(sets_hard).count() > 1 {
            let advice = "Several fixes rewrite the hard thresholds, and one would undo another: apply one, and run doctor again.";
            sections.push(paint(CAUTION, advice) + "\n");
        }

        let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        checked
            .skipped
            .iter()
            .for_each(|skipped| by_reason.entry(&skipped.reason).or_default().push(skipped.id));
        let skipped =
            by_reason.iter().map(|(reason, ids)| format!("Skipped {}: {reason}.", ids.join(", ")));
        let silenced = (!checked.silenced.is_empty())
            .then(|| format!("Silenced {}.", checked.silenced.join(", ")));
        sections.push(
            notes(node)
                .into_iter()
                .chain(skipped)
                .chain(silenced)
                .map(|line| paint(DIM, line) + "\n")
                .collect(),
        );

        let of = |severity| {
            checked.findings.iter().filter(|finding| finding.severity == severity).count()
        };
        let totals = format!(
            "{} critical, {}, {} info.",
            of(Severity::Critical),
            count(of(Severity::Warning), "warning"),
            of(Severity::Info)
        );
        sections.push(
            match (checked.has_warning(), node.policy().doubt()) {
                (true, _) => paint(BAD, totals),
                (false, Some(_)) => {
                    paint(CAUTION, format!("INCOMPLETE: the thresholds are unknown. {totals}"))
                }
                (false, None) => paint(GOOD, totals),
            } + "\n",
        );
        sections.retain(|section| !section.is_empty());
        sections.join("\n")
    }

    pub fn json(&self) -> Value {
        json!({
            "findings": self.checked.findings,
            "skipped": self.checked.skipped,
            "silenced": self.checked.silenced,
            "kubelet": self.sample.map(|_| kubelet_json(self.node)),
            "disks": self.sample.map(|sample| disk_map::json(self.node, sample)),
            "usage": self.usage.map(|usage| usage.iter().map(Breakdown::json).collect::<Value>()),
            "notes": notes(self.node),
        })
    }
}

pub fn headline(finding: &Finding) -> String {
    let style = match finding.severity {
        Severity::Critical => BAD,
        Severity::Warning => CAUTION,
        Severity::Info => PLAIN,
    };
    format!(
        "{} {}: {}\n",
        paint(style, finding.severity.name()),
        paint(BOLD, finding.id),
        clean(&finding.message)
    )
}

pub fn finding(finding: &Finding) -> String {
    let evidence: String = finding
        .evidence
        .iter()
        .map(|line| format!("  {}\n", paint(DIM, format!("- {line}"))))
        .collect();
    format!(
        "{}{evidence}  {}\n  Fix: {}\n",
        headline(finding),
        clean(&finding.consequence),
        clean_lines(&finding.fix, "  ")
    )
}
