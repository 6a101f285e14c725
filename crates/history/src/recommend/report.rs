//! What `recommend` says.

use std::collections::BTreeSet;

use evictcast_formats::base::text::{amount, bytes, count, list, span_of};
use evictcast_formats::platform::{self, Platform, native_fields};
use evictcast_report::document::{Document, HeadingLevel};
use evictcast_report::table::{BAD, CAUTION, DIM, GOOD, PLAIN, Table};
use evictcast_signals::Resource;
use serde::Serialize;
use serde_json::{Value, json};

use super::proposal::Proposal;
use crate::coverage::Gap;
use crate::recommend::LoadHistory;
use crate::recommend::proposal::{Cost, Evicting, UndersizedNode};
use crate::recommend::rules::OddNode;

const NAMES: usize = 3;

pub struct Recommendation {
    /// The largest comes first.
    pub groups: Vec<Proposal>,
    pub platform: &'static Platform,
    /// What could not be read.
    pub missing: Vec<Gap>,
}

fn period(seconds: i64) -> String {
    match usize::try_from((seconds + 43_200) / 86_400) {
        Ok(days @ 2..) => count(days, "day"),
        _ => span_of(if seconds > 3600 {
            (seconds + 900) / 1800 * 1800
        } else {
            seconds
        }),
    }
}

/// What a proposal comes to.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Conclusion {
    Keep,
    Change,
    TooSmall,
    PartlyChecked,
}

impl Proposal {
    fn conclusion(&self) -> Conclusion {
        let is_unchecked = |node: &LoadHistory| node.outside_pods.is_none() || node.is_assumed;
        if self.shortfall().is_some() {
            Conclusion::TooSmall
        } else if !self.reasons.is_empty() || !self.faults.is_empty() {
            Conclusion::Change
        } else if self.size.memory.is_none() || self.nodes.iter().all(is_unchecked) {
            Conclusion::PartlyChecked
        } else {
            Conclusion::Keep
        }
    }

    fn headline(&self) -> String {
        let what = if let Some(UndersizedNode { nodes, signal, by }) = self.shortfall() {
            format!(
                "The nodes are too small for their load. At its peak {} would have been under a \
                 safe threshold for {signal}, by up to {}.",
                count(nodes, "node"),
                amount(signal.resource(), by)
            )
        } else if let Some(fault) = self.faults.first() {
            let limit = if self.reasons.is_empty() {
                " This platform has no setting that mends it."
            } else {
                ""
            };
            format!("{fault}{limit}")
        } else {
            match self.conclusion() {
                Conclusion::Keep => {
                    "The settings that the data bears on are sound: keep them.".to_owned()
                }
                Conclusion::PartlyChecked => "Nothing in the data speaks against the settings, so \
                                              keep them. Some could not be checked, as said below."
                    .to_owned(),
                Conclusion::Change | Conclusion::TooSmall => {
                    "Some settings should change.".to_owned()
                }
            }
        };
        let odd: BTreeSet<_> = self.odd.iter().map(|odd| &odd.name).collect();
        let odd = if odd.is_empty() {
            String::new()
        } else {
            format!(
                " That leaves out {}, named below.",
                count(odd.len(), "odd node")
            )
        };
        format!(
            "{}, {}. {what}{odd}",
            count(self.nodes.len(), "node"),
            period(self.seconds())
        )
    }

    fn price(&self) -> String {
        let mut costs = Vec::new();
        for (resource, noun) in [(Resource::Memory, "memory"), (Resource::Storage, "disk")] {
            if let Some(Cost { lost, now }) = self.cost(resource)
                && lost != 0
            {
                let percent = lost as f64 * 100.0 / now.max(1) as f64;
                costs.push(format!(
                    "{} of allocatable {noun} a node ({percent:.0}%)",
                    bytes(lost)
                ));
            }
        }
        if costs.is_empty() {
            costs.push("no allocatable memory or disk".to_owned());
        }

        let mut words = format!("It costs {}.", costs.join(", and "));
        if self.takes_memory_from_pods() {
            words += &match self.pods_displaced {
                Some(0) => " Every pod that runs now would still fit.".to_owned(),
                Some(pods) => format!(
                    " {} of those that run now would no longer fit.",
                    count(pods, "pod")
                ),
                None => " Which pods would no longer fit is unknown, since that takes their \
                         requests from kube-state-metrics."
                    .to_owned(),
            };
        }
        words
    }

    fn replayed(&self) -> String {
        let Evicting { now, proposed } = self.evicting();
        let mut words = if proposed <= now {
            "Under the same load, no more nodes would have evicted.".to_owned()
        } else {
            format!(
                "Under the same load, {} would have evicted, against {now} with the present \
                 settings.",
                count(proposed, "node")
            )
        };
        if self.oom_kills() > 0 {
            words += &format!(
                " The node's OOM killer struck {} in that time, and an eviction is what should \
                 have come first.",
                count(self.oom_kills(), "time")
            );
        }
        words
    }

    /// What the platform's own formula would reserve, or with no platform, those of the three large
    /// ones.
    fn formulas(&self, platform: &'static Platform) -> Vec<(&'static str, i64)> {
        let of = |platform: &Platform, title| {
            Some((title, platform.reserved_memory(self.size.memory?)?))
        };
        match of(platform, platform.title) {
            Some(own) => vec![own],
            None => [("nodeadm", "EKS"), ("gke", "GKE"), ("aks", "AKS")]
                .into_iter()
                .filter_map(|(name, title)| of(platform::named(name)?, title))
                .collect(),
        }
    }

    fn add_to(&self, document: &mut Document, platform: &'static Platform) {
        let style = match self.conclusion() {
            Conclusion::TooSmall => BAD,
            Conclusion::Keep => GOOD,
            Conclusion::Change | Conclusion::PartlyChecked => CAUTION,
        };
        document.section().lines(style, [self.headline()]);
        if !self.reasons.is_empty() {
            let mut table = Table::new(&["SETTING", "NOW", "PROPOSED", "WHY"]);
            let mut rules = Table::new(&["SETTING", "RULE"]);
            for reason in &self.reasons {
                let now = reason.now.as_deref().unwrap_or("none");
                let proposed = reason.proposed.as_deref().unwrap_or("none");
                let setting = reason.setting.to_string();
                table.plain_row([&setting, now, proposed, &reason.why]);
                rules.plain_row([&setting, &reason.rule]);
            }
            document.section().table(table);
            document
                .section()
                .lines(PLAIN, [self.price(), self.replayed()]);
            document
                .section()
                .lines(PLAIN, [format!("Merge this into {}:", platform.place)])
                .code(&self.file);
            document.section().table(rules);
        }
        let formulas: Vec<_> = self
            .formulas(platform)
            .into_iter()
            .map(|(title, reserved)| format!("{title} {}", bytes(reserved)))
            .collect();
        document.section();
        for OddNode { name, why } in &self.odd {
            document.line(CAUTION, format!("{name} is odd, and was left out: {why}."));
        }
        document
            .lines(CAUTION, &self.notes)
            .lines(CAUTION, self.unseen());
        if !formulas.is_empty() {
            document.line(
                DIM,
                format!(
                    "By the node's size alone, the memory reserved would be: {}.",
                    list(formulas)
                ),
            );
        }
        for alike in self.left_alone.chunk_by(|a, b| a.why == b.why) {
            let settings = list(alike.iter().map(|alone| alone.setting));
            document.line(
                DIM,
                format!("Left alone: {settings}, since {}.", alike[0].why),
            );
        }
    }

    fn json(&self, platform: &'static Platform) -> Value {
        let lost = |resource| self.cost(resource).map(|cost| cost.lost);
        let names: Vec<&String> = self.nodes.iter().map(|node| &node.name).collect();
        let formulas: Value = self.formulas(platform).into_iter().collect();
        let notes = [self.notes.clone(), self.unseen()].concat();
        json!({
            "verdict": self.conclusion(),
            "headline": self.headline(),
            "settings": native_fields(&self.values),
            "reasons": self.reasons,
            "nodes": names,
            "seconds": self.seconds(),
            "memory": self.size.memory,
            "cost": {
                "allocatable_memory": lost(Resource::Memory),
                "allocatable_disk": lost(Resource::Storage),
                "pods_displaced": self.pods_displaced,
            },
            "nodes_evicting": self.evicting(),
            "too_small": self.shortfall(),
            "odd_nodes": self.odd,
            "left_alone": self.left_alone,
            "formulas": formulas,
            "notes": notes,
            "file": self.file,
        })
    }
}

impl Recommendation {
    pub fn document(&self) -> Document {
        let mut document = Document::default();
        let groups = self.groups.len();
        if !self.missing.is_empty() {
            document.line(
                CAUTION,
                "INCOMPLETE: some of the data could not be read, as said at the end.",
            );
        }
        if groups > 1 {
            document.line(
                PLAIN,
                format!(
                    "The nodes differ in size or in settings, so there are {groups} groups. -l \
                     selects one."
                ),
            );
        }
        for (group, number) in self.groups.iter().zip(1..) {
            let names = list(group.nodes.iter().take(NAMES).map(|node| &node.name))
                + if group.nodes.len() > NAMES {
                    ", …"
                } else {
                    ""
                };
            let size = group
                .size
                .memory
                .map(|memory| format!(", with {} of memory", bytes(memory)))
                .unwrap_or_default();
            if groups > 1 {
                document.section().heading(
                    HeadingLevel::Section,
                    format!("Group {number}{size}: {names}"),
                );
            }
            group.add_to(&mut document, self.platform);
        }
        document.section().lines(CAUTION, &self.missing);
        document
    }

    /// The keys at the top are those of the largest group.
    pub fn json(&self) -> Value {
        let groups: Vec<_> = self
            .groups
            .iter()
            .map(|group| group.json(self.platform))
            .collect();
        let mut json = groups.first().cloned().unwrap_or_default();
        json["groups"] = groups.into();
        json["missing"] = json!(self.missing);
        json
    }
}
