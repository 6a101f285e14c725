//! `doctor`: the disk map, the findings and what could not be checked.

use std::collections::{BTreeMap, BTreeSet};

use evictcast_formats::base::text::{clean, clean_lines, count, list};
use evictcast_node::findings::{Finding, Severity, Skipped};
use evictcast_node::model::diagnosis::Diagnosis;
use evictcast_node::model::verdict::{Unchecked, Verdict};
use serde_json::{Value, json};

use crate::disk_map;
use crate::findings::{finding_json, finding_text};
use crate::fix::fix_text;
use crate::node::{describe_kubelet, kubelet_json, notes, unknown_thresholds};
use crate::table::{BAD, BOLD, CAUTION, DIM, GOOD, join_sections, lines, paint};

pub fn text(diagnosis: &Diagnosis, disk_usage: Vec<String>) -> String {
    let Diagnosis {
        node,
        sample,
        checked,
        merged_fix,
    } = diagnosis;
    let mut sections = if let Some(sample) = sample {
        vec![
            clean(describe_kubelet(node)) + "\n",
            disk_map::text(node, sample),
        ]
    } else {
        let given = node.settings.given.as_ref().map(|given| {
            given.name().map_or(format!(" in {}", given.file), |name| {
                format!(" of {name} in {}", given.file)
            })
        });
        vec![
            clean(format!(
                "Judging the settings{} alone, for kubelet {}.",
                given.unwrap_or_default(),
                node.release.version
            )) + "\n",
        ]
    };
    sections[0].insert_str(0, &headline(diagnosis));
    sections.extend(disk_usage);
    sections.extend(checked.findings.iter().map(finding_text));
    let fixes = checked
        .findings
        .iter()
        .map(|finding| &finding.fix.changes)
        .filter(|changes| !changes.is_empty());
    if let Some(fix) = merged_fix
        .as_ref()
        .filter(|merged| !fixes.eq([&merged.changes]))
    {
        let heading = paint(
            BOLD,
            "All the changes of settings, for one rollout. Paste this instead of the fixes above.",
        );
        sections.push(format!(
            "{heading}\n  {}\n",
            clean_lines(&fix_text(fix), "  ")
        ));
    }

    let mut by_reason: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for skipped in &checked.skipped {
        by_reason
            .entry(skipped.reason.to_string())
            .or_default()
            .push(skipped.id.name());
    }
    let skipped = by_reason
        .iter()
        .map(|(reason, ids)| format!("Skipped {}: {reason}.", list(ids)));
    let silenced = list(checked.silenced.iter().map(|id| id.name()));
    let silenced = (!silenced.is_empty()).then(|| format!("Silenced {silenced}."));
    sections.push(lines(
        DIM,
        notes(node).into_iter().chain(skipped).chain(silenced),
    ));

    join_sections(sections)
}

fn headline(diagnosis: &Diagnosis) -> String {
    let Diagnosis { node, checked, .. } = diagnosis;
    let number_of = |severity| {
        checked
            .findings
            .iter()
            .filter(|finding| finding.severity == severity)
            .count()
    };
    let critical = number_of(Severity::Critical);
    let warnings = number_of(Severity::Warning);
    let info = number_of(Severity::Info);
    let totals = format!(
        "{critical} critical, {}, {info} info.",
        count(warnings, "warning")
    );
    let (style, text) = match diagnosis.verdict() {
        Verdict::Unknown(Unchecked::Host) => (
            CAUTION,
            "UNKNOWN: this is no host's root, since its /proc cannot be read. Give the directory \
             that holds proc and sys as --host-root, or use --no-host."
                .to_owned(),
        ),
        Verdict::Unknown(_) => (
            CAUTION,
            format!("UNKNOWN: {}", unknown_thresholds(node.policy())),
        ),
        Verdict::PartlyChecked => {
            let reasons: BTreeSet<_> = checked
                .skipped
                .iter()
                .map(|skipped| skipped.reason.to_string())
                .collect();
            let reasons = reasons.into_iter().collect::<Vec<_>>().join(", or ");
            (
                CAUTION,
                format!(
                    "PARTLY CHECKED: {totals} {} could not run. A rule is skipped when {reasons}.",
                    count(checked.skipped.len(), "rule")
                ),
            )
        }
        Verdict::Fine(_) => (GOOD, format!("OK: {totals}")),
        _ => (BAD, format!("FAULTS: {totals}")),
    };
    lines(style, [text])
}

pub fn json(diagnosis: &Diagnosis, disk_usage: Option<Value>) -> Value {
    let Diagnosis {
        node,
        sample,
        checked,
        merged_fix,
    } = diagnosis;
    let skipped = |Skipped { id, reason }: &Skipped| json!({"id": id.name(), "reason": reason});
    let with_line = |finding: &Finding| {
        let mut json = finding_json(finding);
        if let Some(place) = finding.id.place_in(node) {
            json["line"] = json!(place.line);
        }
        json
    };
    json!({
        "verdict": diagnosis.verdict().name(),
        "file": node.settings.given.as_ref().map(|given| &given.file),
        "group": node.settings.given.as_ref().and_then(|given| given.name()),
        "fix": merged_fix.as_ref().map(fix_text),
        "findings": checked.findings.iter().map(with_line).collect::<Value>(),
        "skipped": checked.skipped.iter().map(skipped).collect::<Value>(),
        "silenced": checked.silenced.iter().map(|id| id.name()).collect::<Value>(),
        "kubelet": sample.as_ref().map(|_| kubelet_json(node)),
        "disks": sample.as_ref().map(|sample| disk_map::json(node, sample)),
        "usage": disk_usage,
        "notes": notes(node),
    })
}
