//! `doctor`: the findings, one change that ends them, and what could not be checked.

use std::collections::BTreeMap;

use evictcast_formats::base::text::{clean_lines, count, list};
use evictcast_formats::base::unknown::{HOST_FILES, NODE_SIZE, Unknown};
use evictcast_node::findings::{CheckResults, Finding, FindingId, Severity, Skipped};
use evictcast_node::model::diagnosis::Diagnosis;
use evictcast_node::model::verdict::{Unchecked, Verdict};
use serde_json::{Value, json};

use crate::findings::{ChangesShown, finding_json, finding_text};
use crate::fix::fix_text;
use crate::node::{describe_kubelet, kubelet_json, notes, notes_at, unknown_thresholds};
use crate::table::{BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, join_sections, lines, paint};
use crate::{Verbosity, disk_map};

pub fn text(diagnosis: &Diagnosis, disk_usage: Vec<String>, verbosity: Verbosity) -> String {
    let Diagnosis {
        node,
        sample,
        checked,
        ..
    } = diagnosis;
    let is_verbose = verbosity == Verbosity::Verbose;
    let mut sections = vec![headline(diagnosis) + &lines(PLAIN, [subject(diagnosis)])];
    if let Some(sample) = sample
        .as_ref()
        .filter(|_| is_verbose || !disk_usage.is_empty())
    {
        sections.push(disk_map::text(node, sample));
    }
    sections.extend(disk_usage);

    sections.extend(findings_and_fixes(diagnosis, verbosity));

    let mut closing = notes_at(node, verbosity);
    closing.extend(if is_verbose {
        skipped_rules(checked)
    } else {
        left_out(diagnosis)
    });
    if !checked.silenced.is_empty() {
        closing.push(format!(
            "Silenced {}.",
            list(checked.silenced.iter().map(|id| id.name()))
        ));
    }
    sections.push(lines(DIM, closing));
    join_sections(sections)
}

fn findings_and_fixes(diagnosis: &Diagnosis, verbosity: Verbosity) -> Vec<String> {
    let is_verbose = verbosity == Verbosity::Verbose;
    let mut sections = Vec::new();
    let fix = if is_verbose {
        &diagnosis.merged_fix
    } else {
        &diagnosis.needed_fix
    };
    let is_listed = |finding: &&Finding| is_verbose || finding.severity > Severity::Info;
    let listed: Vec<&Finding> = diagnosis
        .checked
        .findings
        .iter()
        .filter(is_listed)
        .collect();
    let is_invalid = listed.iter().any(|it| it.id == FindingId::ConfigInvalid);
    let with_changes = listed.iter().filter(|it| !it.fix.changes.is_empty());
    let may_conflict = is_invalid && with_changes.count() > 1;
    let has_ignored = listed.iter().any(|it| it.id == FindingId::SettingIgnored);
    let has_other_fixes = listed
        .iter()
        .any(|it| it.fix.changes.is_empty() || it.fix.manual_steps.is_some());
    for finding in listed {
        let shown = if fix.is_some() {
            ChangesShown::Below
        } else if may_conflict && finding.id != FindingId::ConfigInvalid {
            ChangesShown::OnceValid
        } else {
            ChangesShown::WithTheFinding
        };
        sections.push(finding_text(finding, verbosity, shown));
    }
    if is_invalid && fix.is_none() {
        let warning = "Some rules cannot run on invalid settings. Run doctor again before you \
                       roll out the fix.";
        sections.push(lines(CAUTION, [warning]));
    }
    if let Some(fix) = fix {
        let heading = paint(BOLD, "The change of settings:");
        sections.push(format!(
            "{heading}\n  {}\n",
            clean_lines(&fix_text(fix), "  ")
        ));
        if has_other_fixes {
            let reminder = "Also make each fix that is printed under its finding. This change \
                            leaves those out.";
            sections.push(lines(PLAIN, [reminder]));
        }
    }
    if has_ignored && !is_invalid {
        let warning = "A setting that has no effect was not judged. Once you have corrected it, \
                       run doctor again before you roll it out.";
        sections.push(lines(CAUTION, [warning]));
    }
    sections
}

/// Whose settings were judged.
fn subject(Diagnosis { node, sample, .. }: &Diagnosis) -> String {
    if sample.is_some() {
        return describe_kubelet(node);
    }
    let version = node.release.version;
    let Some(given) = &node.settings.given else {
        return format!("Checked the given flags, for kubelet {version}.");
    };
    let group = given
        .name()
        .map(|name| format!("{name} in "))
        .unwrap_or_default();
    let defaults = given.platform().filter(|platform| platform.has_defaults());
    let defaults =
        defaults.map(|platform| format!(", assuming the defaults of {}", platform.title));
    format!(
        "Checked {group}{} for kubelet {version}{}.",
        given.file,
        defaults.unwrap_or_default()
    )
}

fn skipped_rules(checked: &CheckResults) -> Vec<String> {
    let mut by_reason: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for Skipped { id, reason } in &checked.skipped {
        by_reason
            .entry(reason.to_string())
            .or_default()
            .push(id.name());
    }
    let reasons = by_reason.into_iter();
    reasons
        .map(|(reason, ids)| format!("Skipped {}: {reason}.", list(ids)))
        .collect()
}

/// What a rule lacked, if nothing went wrong. For a file, all but the node's size comes to the
/// same.
fn need_of(reason: &Unknown, is_file: bool) -> Option<&'static str> {
    match reason {
        Unknown::NeedsSize => Some(NODE_SIZE),
        Unknown::NeedsNode | Unknown::NeedsHost | Unknown::Needs(_) if is_file => {
            Some("a real node")
        }
        // A signal that was not read keeps only the words of its reason.
        Unknown::Unreadable(why) if *why == Unknown::NeedsNode.to_string() => Some("a real node"),
        Unknown::NeedsHost => Some(HOST_FILES),
        Unknown::Needs(need) => Some(need),
        _ => None,
    }
}

/// Where no fault was found, a rule that did not run could change the answer, so its reason is
/// told.
fn left_out(diagnosis: &Diagnosis) -> Vec<String> {
    let checked = &diagnosis.checked;
    let mut sentences = Vec::new();
    let mut hidden = Vec::new();
    if diagnosis.verdict() == Verdict::PartlyChecked {
        let mut by_need: BTreeMap<&str, usize> = BTreeMap::new();
        let mut by_fault: BTreeMap<String, usize> = BTreeMap::new();
        for Skipped { reason, .. } in &checked.skipped {
            match need_of(reason, diagnosis.sample.is_none()) {
                Some(need) => *by_need.entry(need).or_default() += 1,
                None => *by_fault.entry(reason.to_string()).or_default() += 1,
            }
        }
        for (need, number) in by_need {
            let verb = if number == 1 { "needs" } else { "need" };
            sentences.push(format!("{} {verb} {need}.", count(number, "rule")));
        }
        for (fault, number) in by_fault {
            sentences.push(format!("{} could not run: {fault}.", count(number, "rule")));
        }
    }
    if checked.has_warning() {
        hidden.push("the evidence".to_owned());
    }
    let minor = checked
        .findings
        .iter()
        .filter(|it| it.severity == Severity::Info)
        .count();
    if minor > 0 {
        hidden.push(count(minor, "minor finding"));
    }
    if !checked.skipped.is_empty() {
        hidden.push("which rules could not run".to_owned());
    }
    if let Some(last) = hidden.pop() {
        let others = if hidden.is_empty() {
            String::new()
        } else {
            format!("{} and ", list(hidden))
        };
        sentences.push(format!("--verbose shows {others}{last}."));
    }
    sentences
}

fn headline(diagnosis: &Diagnosis) -> String {
    let Diagnosis { node, checked, .. } = diagnosis;
    let (style, text) = match diagnosis.verdict() {
        Verdict::Unknown(Unchecked::Host) => (
            CAUTION,
            "UNKNOWN: this is no host's root, since its /proc cannot be read. Give the directory \
             that holds proc and sys as --host-root, or use --no-host."
                .to_owned(),
        ),
        Verdict::Unknown(_) => (CAUTION, format!("UNKNOWN: {}", unknown_thresholds(node))),
        Verdict::PartlyChecked => {
            let skipped = checked.skipped.len();
            let all = FindingId::all().count();
            (
                CAUTION,
                format!(
                    "PARTLY CHECKED: no fault was found, but {skipped} of {all} rules \
                               could not run."
                ),
            )
        }
        Verdict::Fine(_) => (GOOD, "OK: no fault was found.".to_owned()),
        _ => {
            let mut totals = Vec::new();
            for (severity, noun) in [
                (Severity::Critical, "critical finding"),
                (Severity::Warning, "warning"),
            ] {
                let found = checked
                    .findings
                    .iter()
                    .filter(|it| it.severity == severity)
                    .count();
                if found > 0 {
                    totals.push(count(found, noun));
                }
            }
            (BAD, format!("FAULTS: {}.", totals.join(" and ")))
        }
    };
    lines(style, [text])
}

pub fn json(diagnosis: &Diagnosis, disk_usage: Option<Value>) -> Value {
    let Diagnosis {
        node,
        sample,
        checked,
        merged_fix,
        ..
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
