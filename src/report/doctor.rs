//! `doctor`: the disk map, the findings and what could not be checked.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::disk_map;
use super::findings::{finding_json, finding_text};
use super::node::{describe_kubelet, kubelet_json, notes};
use crate::base::table::{BAD, CAUTION, DIM, GOOD, join_sections, lines};
use crate::base::text::{clean, count, list};
use crate::findings::{Severity, Skipped};
use crate::model::diagnosis::Diagnosis;
use crate::model::verdict::Verdict;

pub fn text(diagnosis: &Diagnosis, disk_usage: Vec<String>) -> String {
    let Diagnosis { node, sample, checked } = diagnosis;
    let mut sections = match sample {
        Some(sample) => vec![clean(describe_kubelet(node)) + "\n", disk_map::text(node, sample)],
        None => {
            vec![format!("Judging the settings alone, for kubelet {}.\n", node.release.version)]
        }
    };
    sections.extend(disk_usage);
    sections.extend(checked.findings.iter().map(finding_text));
    if checked.has_conflicting_fixes() {
        let advice = "Several fixes rewrite the hard thresholds, and one would undo another: apply one, and run doctor again.";
        sections.push(lines(CAUTION, [advice]));
    }

    let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for skipped in &checked.skipped {
        by_reason.entry(&skipped.reason).or_default().push(skipped.id.name());
    }
    let skipped = by_reason.iter().map(|(reason, ids)| format!("Skipped {}: {reason}.", list(ids)));
    let silenced = list(checked.silenced.iter().map(|id| id.name()));
    let silenced = (!silenced.is_empty()).then(|| format!("Silenced {silenced}."));
    sections.push(lines(DIM, notes(node).into_iter().chain(skipped).chain(silenced)));

    let [critical, warnings, info] =
        [Severity::Critical, Severity::Warning, Severity::Info].map(|severity| {
            checked.findings.iter().filter(|finding| finding.severity == severity).count()
        });
    let totals = format!("{critical} critical, {}, {info} info.", count(warnings, "warning"));
    sections.push(match diagnosis.verdict() {
        Verdict::Fine(_) => lines(GOOD, [totals]),
        Verdict::Unknown(_) => {
            lines(CAUTION, [format!("INCOMPLETE: the thresholds are unknown. {totals}")])
        }
        _ => lines(BAD, [totals]),
    });
    join_sections(sections)
}

pub fn json(Diagnosis { node, sample, checked }: &Diagnosis, disk_usage: Option<Value>) -> Value {
    let skipped = |Skipped { id, reason }: &Skipped| json!({"id": id.name(), "reason": reason});
    json!({
        "findings": checked.findings.iter().map(finding_json).collect::<Value>(),
        "skipped": checked.skipped.iter().map(skipped).collect::<Value>(),
        "silenced": checked.silenced.iter().map(|id| id.name()).collect::<Value>(),
        "kubelet": sample.as_ref().map(|_| kubelet_json(node)),
        "disks": sample.as_ref().map(|sample| disk_map::json(node, sample)),
        "usage": disk_usage,
        "notes": notes(node),
    })
}
