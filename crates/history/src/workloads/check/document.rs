//! A check's result: for a terminal, for a pull request's comment, and as JSON.

use evictcast_formats::base::text::count;
use evictcast_report::document::{Document, Field, HeadingLevel};
use evictcast_report::table::{BAD, CAUTION, DIM, GOOD, PLAIN};
use serde_json::{Value, json};

use super::finding::Level;
use super::{Check, Checked};
use crate::workloads::json::texts;

/// A pull request's comment holds 65,536 characters.
const MOST_SHOWN: usize = 40;

impl Checked {
    fn findings_at(&self, level: Level) -> Vec<String> {
        let found = self.findings.iter().filter(|it| it.level() == level);
        found.map(ToString::to_string).collect()
    }

    fn is_changed(&self) -> bool {
        self.is_new || !self.differences.is_empty()
    }
}

impl Check {
    fn verdict(&self) -> &'static str {
        if self.count_with(Level::Danger) > 0 {
            "unsafe"
        } else if self.count_with(Level::Unchecked) > 0 {
            "unknown"
        } else {
            "safe"
        }
    }

    fn headline(&self) -> String {
        let all = count(self.workloads.len(), "workload");
        let changed = self.workloads.iter().filter(|it| it.is_changed()).count();
        match (
            self.count_with(Level::Danger),
            self.count_with(Level::Unchecked),
        ) {
            (0, 0) if changed == 0 => {
                format!("OK: nothing that bears on eviction changes in {all}.")
            }
            (0, 0) => format!("OK: no danger was found in the change to {changed} of {all}."),
            (0, unchecked) => {
                format!("UNKNOWN: the change to {unchecked} of {all} could not be checked.")
            }
            (dangerous, _) => {
                format!("FAILED: the change to {dangerous} of {all} puts pods or nodes at risk.")
            }
        }
    }

    pub fn document(&self) -> Document {
        let mut document = Document::default();
        let style = match self.gate() {
            Ok(()) => GOOD,
            Err(_) => BAD,
        };
        document.conclusion(style, self.headline());
        let changed: Vec<&Checked> = self.workloads.iter().filter(|it| it.is_changed()).collect();
        for checked in changed.iter().take(MOST_SHOWN) {
            let field = |label, style, sentences| Field {
                label,
                style,
                sentences,
            };
            let change = if checked.is_new {
                "It is new".to_owned()
            } else {
                checked.differences.join("; ")
            };
            document
                .section()
                .heading(HeadingLevel::Subsection, &checked.workload)
                .fields(vec![
                    field("Change", PLAIN, vec![change]),
                    field("Danger", BAD, checked.findings_at(Level::Danger)),
                    field(
                        "Not checked",
                        CAUTION,
                        checked.findings_at(Level::Unchecked),
                    ),
                    field("Note", PLAIN, checked.findings_at(Level::Caution)),
                ]);
        }
        document.section();
        if changed.len() > MOST_SHOWN {
            document.line(
                DIM,
                format!("--output json has {} more.", changed.len() - MOST_SHOWN),
            );
        }
        if !changed.is_empty() {
            document.lines(DIM, &self.gaps);
        }
        document
    }

    pub fn json(&self) -> Value {
        let workloads = self.workloads.iter().map(|checked| {
            let workload = &checked.workload;
            json!({
                "namespace": workload.namespace,
                "kind": workload.kind,
                "name": workload.name,
                "new": checked.is_new,
                "changes": checked.differences,
                "risks": checked.findings_at(Level::Danger),
                "unchecked": checked.findings_at(Level::Unchecked),
                "notes": checked.findings_at(Level::Caution),
            })
        });
        json!({
            "verdict": self.verdict(),
            "headline": self.headline(),
            "workloads": workloads.collect::<Value>(),
            "notes": texts(&self.gaps),
        })
    }
}
