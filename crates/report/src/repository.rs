//! What `doctor --no-host` found in many files, a line for each finding, and the same as SARIF.

use std::collections::BTreeSet;

use evictcast_formats::base::text::{clean, count};
use evictcast_formats::base::unknown::Unknown;
use evictcast_node::findings::{FindingId, Severity};
use evictcast_node::model::diagnosis::Diagnosis;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::Verbosity;
use crate::fix::fix_text;
use crate::table::{BAD, BOLD, CAUTION, DIM, PLAIN, join_sections, lines, paint};

/// The rule that SARIF names for settings that could not be read.
const UNREAD: &str = "settings-unknown";
const NOT_IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');

/// A file that may set thresholds, and of which nothing could be made.
pub struct UnreadFile {
    pub file: String,
    pub line: Option<u64>,
    pub why: String,
}

pub struct Repository<'a> {
    pub diagnoses: &'a [Diagnosis<'a>],
    pub unread: &'a [UnreadFile],
    pub files_looked_at: usize,
}

/// One thing to say about one line.
struct Remark {
    file: String,
    line: u64,
    group: Option<String>,
    rule: &'static str,
    /// `None` if the settings are unknown.
    severity: Option<Severity>,
    message: String,
    /// The consequence and the fix.
    details: String,
}

impl Remark {
    fn text(&self) -> String {
        let label = match self.severity {
            Some(Severity::Critical) => paint(BAD, "critical"),
            Some(Severity::Warning) => paint(CAUTION, "warning"),
            Some(Severity::Info) => paint(PLAIN, "info"),
            None => paint(CAUTION, "unknown"),
        };
        let rule = self
            .severity
            .map(|_| format!(" {}", paint(BOLD, self.rule)));
        let group = self
            .group
            .as_ref()
            .map(|group| format!(" ({})", clean(group)));
        format!(
            "{}:{}: {label}{}{}: {}\n",
            clean(&self.file),
            self.line,
            rule.unwrap_or_default(),
            group.unwrap_or_default(),
            clean(&self.message)
        )
    }

    fn sarif(&self) -> Value {
        let level = match self.severity {
            Some(Severity::Critical) => "error",
            Some(Severity::Warning) | None => "warning",
            Some(Severity::Info) => "note",
        };
        let group = self.group.as_ref().map(|group| format!("{group}: "));
        let text = format!(
            "{}{}\n{}",
            group.unwrap_or_default(),
            self.message,
            self.details
        );
        // In SARIF, brackets make a link, and braces a placeholder.
        let text = text
            .trim_end()
            .replace('[', "\\[")
            .replace(']', "\\]")
            .replace('{', "{{")
            .replace('}', "}}");
        let path =
            utf8_percent_encode(self.file.trim_start_matches("./"), NOT_IN_A_PATH).to_string();
        let uri = if path.starts_with('/') {
            format!("file://{path}")
        } else {
            path
        };
        json!({
            "ruleId": self.rule,
            "level": level,
            "message": {"text": text},
            "locations": [{
                "physicalLocation": {
                    "artifactLocation": {"uri": uri},
                    "region": {"startLine": self.line.max(1)},
                },
            }],
        })
    }
}

impl Repository<'_> {
    fn remarks(&self) -> Vec<Remark> {
        let unknown = |file: &str, line: Option<u64>, message: String| Remark {
            file: file.to_owned(),
            line: line.unwrap_or(1),
            group: None,
            rule: UNREAD,
            severity: None,
            message,
            details: String::new(),
        };
        let mut remarks = Vec::new();
        for Diagnosis { node, checked, .. } in self.diagnoses {
            let Some(given) = &node.settings.given else {
                continue;
            };
            let group = given.name().map(str::to_owned);
            for finding in &checked.findings {
                let place = finding.id.place_in(node);
                let line = place.and_then(|place| place.line).unwrap_or(1);
                let evidence: String = finding
                    .evidence
                    .iter()
                    .map(|fact| format!("- {fact}\n"))
                    .collect();
                remarks.push(Remark {
                    file: given.file.clone(),
                    line,
                    group: group.clone(),
                    rule: finding.id.name(),
                    severity: Some(finding.severity),
                    message: match (finding.id, finding.evidence.first()) {
                        // This message alone does not say which setting is meant.
                        (FindingId::ConfigInvalid, Some(cause)) => {
                            let place = format!("{}:{line}: ", given.file);
                            let cause = cause.strip_prefix(&place).unwrap_or(cause);
                            format!("{} {cause}.", finding.message)
                        }
                        _ => finding.message.clone(),
                    },
                    details: format!(
                        "{evidence}{}\nFix: {}",
                        finding.consequence,
                        fix_text(&finding.fix)
                    ),
                });
            }
            if let Some((place, why)) = given.doubt() {
                let message = format!("The thresholds are unknown, since {why}.");
                remarks.push(Remark {
                    group,
                    ..unknown(&given.file, place.line, message)
                });
            }
        }
        remarks.extend(
            self.unread
                .iter()
                .map(|it| unknown(&it.file, it.line, it.why.clone())),
        );
        remarks.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
        remarks
    }

    pub fn text(&self, verbosity: Verbosity) -> String {
        let remarks = self.remarks();
        let number_of = |severity| remarks.iter().filter(|it| it.severity == severity).count();
        let [critical, warnings, info] =
            [Severity::Critical, Severity::Warning, Severity::Info].map(|it| number_of(Some(it)));
        let unknown = number_of(None);
        let given = self
            .diagnoses
            .iter()
            .filter_map(|it| it.node.settings.given.as_ref());
        let files: BTreeSet<&str> = given.map(|given| given.file.as_str()).collect();
        let scope = format!(
            "{} of settings from {}",
            count(self.diagnoses.len(), "set"),
            count(files.len(), "file")
        );
        let totals = format!(
            "{}, {} and {unknown} unknown",
            count(critical, "critical finding"),
            count(warnings, "warning")
        );
        let headline = if critical + warnings > 0 {
            lines(BAD, [format!("FAULTS: {totals}, in {scope}.")])
        } else if unknown > 0 {
            lines(CAUTION, [format!("UNKNOWN: {totals}, in {scope}.")])
        } else if files.is_empty() {
            let looked_at = count(self.files_looked_at, "file");
            return lines(
                PLAIN,
                [format!(
                    "No settings of the kubelet were found in {looked_at}."
                )],
            );
        } else {
            let text = format!(
                "PARTLY CHECKED: no fault was found in {scope}. Some rules need a real node."
            );
            lines(CAUTION, [text])
        };
        let shown = remarks
            .iter()
            .filter(|it| it.severity != Some(Severity::Info) || verbosity == Verbosity::Verbose);
        let mut closing = vec![format!(
            "Looked at {}. `evictcast doctor --no-host FILE` gives one file's fixes.",
            count(self.files_looked_at, "file")
        )];
        let mut skipped = self.diagnoses.iter().flat_map(|it| &it.checked.skipped);
        if skipped.any(|rule| rule.reason == Unknown::NeedsSize) {
            closing.push("Some rules need the node's size. Give it with --node-size.".to_owned());
        }
        if info > 0 && verbosity == Verbosity::Brief {
            closing.push(format!("--verbose shows {}.", count(info, "minor finding")));
        }
        join_sections([
            headline,
            shown.map(Remark::text).collect(),
            lines(DIM, closing),
        ])
    }

    pub fn sarif(&self) -> Value {
        let remarks = self.remarks();
        let rules: BTreeSet<&str> = remarks.iter().map(|remark| remark.rule).collect();
        json!({
            "version": "2.1.0",
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
            "runs": [{
                "tool": {
                    "driver": {
                        "name": "evictcast",
                        "version": env!("CARGO_PKG_VERSION"),
                        "rules": rules.iter().map(|id| json!({"id": id})).collect::<Value>(),
                    },
                },
                "results": remarks.iter().map(Remark::sarif).collect::<Value>(),
            }],
        })
    }
}
