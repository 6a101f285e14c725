//! What `recommend` says.

use std::collections::BTreeSet;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::text::{amount, bytes, clean, count, list, span_of};
use evictcast_formats::platform::{self, Platform, Syntax, native_fields};
use evictcast_report::document::{Document, HeadingLevel};
use evictcast_report::table::{BAD, CAUTION, CHANGED, DIM, GOOD, PLAIN, Table, cell};
use evictcast_signals::Resource;
use serde::Serialize;
use serde_json::{Value, json};

use super::causes::Cause;
use super::draft::{Draft, SettingName, all_values, as_flags};
use super::proposal::Proposal;
use super::{chart, notes};
use crate::coverage::Gap;
use crate::recommend::LoadHistory;
use crate::recommend::proposal::{Cost, UndersizedNode};
use crate::recommend::rules::OddNode;

const NAMES: usize = 3;
const REPLAYED: &str = "With these settings and the same load, no node would have had more \
                        evictions or more pressure.";

#[derive(Serialize)]
struct SettingChange {
    /// Such as `evictionHard.memory.available`.
    setting: SettingName,
    now: Option<String>,
    now_assumed: bool,
    proposed: String,
    /// What the data showed, and the rule that turns that into the number.
    why: String,
    rule: String,
}

pub struct Recommendation {
    /// The largest comes first.
    pub(super) groups: Vec<Proposal>,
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
    /// One workload made the nodes run short.
    Workload,
    TooSmall,
    PartlyChecked,
}

impl Proposal {
    fn conclusion(&self) -> Conclusion {
        let is_unchecked = |node: &LoadHistory| node.outside_pods.is_none() || node.is_assumed();
        if !self.causes.culprits.is_empty() {
            Conclusion::Workload
        } else if self.shortfall().is_some() {
            Conclusion::TooSmall
        } else if !self.draft.is_empty() || !self.held_back.is_empty() || !self.faults.is_empty() {
            Conclusion::Change
        } else if self.size.memory.is_none() || self.nodes.iter().all(is_unchecked) {
            Conclusion::PartlyChecked
        } else {
            Conclusion::Keep
        }
    }

    fn headline(&self) -> String {
        let what = if let Some(cause) = self.causes.culprits.first() {
            blame(cause)
        } else if let Some(UndersizedNode { nodes, signal, by }) = self.shortfall() {
            let finding = if self.causes.has_general_load {
                "The nodes are too small for their load."
            } else {
                "The load does not fit the nodes, and the data does not show whether one workload \
                 is behind that."
            };
            format!(
                "{finding} At its peak {} would have been under a safe threshold for {signal}, by \
                 up to {}.",
                count(nodes, "node"),
                amount(signal.resource(), by)
            )
        } else if let Some(fault) = self.faults.first() {
            let limit = if self.draft.is_empty() {
                " No change is proposed, for the reason below."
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
                _ if self.draft.is_empty() => "Some settings should change, but no change is \
                                               proposed, for the reason below."
                    .to_owned(),
                Conclusion::Change | Conclusion::Workload | Conclusion::TooSmall => {
                    "Some settings should change.".to_owned()
                }
            }
        };
        let odd: BTreeSet<_> = self.odd.iter().map(|odd| &odd.name).collect();
        let odd = if odd.is_empty() {
            String::new()
        } else {
            format!(
                " That leaves out {} unlike the others.",
                count(odd.len(), "node")
            )
        };
        format!(
            "{what} The data is from {0}, and covers {1}.{odd}",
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
                    "{} of allocatable {noun} on each node ({percent:.0}%)",
                    bytes(lost)
                ));
            }
        }
        if costs.is_empty() {
            costs.push("no allocatable memory or disk".to_owned());
        }

        let mut words = format!("The change costs {}.", costs.join(", and "));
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

    fn rows(&self, draft: &Draft) -> Vec<SettingChange> {
        let now = all_values(&self.present.policy);
        let mut rows = Vec::new();
        for (name, change) in draft.changes() {
            let mut is_now_assumed = self.present.is_assumed(name.key, &name.entry);
            if name.is_memory_reservation() {
                is_now_assumed = self.present.reserved.is_assumed();
            }
            rows.push(SettingChange {
                setting: name.clone(),
                now: now.get(name).cloned(),
                now_assumed: is_now_assumed,
                proposed: change.value.clone(),
                why: change.why.clone(),
                rule: change.rule.clone(),
            });
        }
        rows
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

    /// With `is_only`, there is no other group of nodes.
    fn add_to(&self, document: &mut Document, platform: &'static Platform, is_only: bool) {
        let style = match self.conclusion() {
            Conclusion::Workload | Conclusion::TooSmall => BAD,
            Conclusion::Keep => GOOD,
            Conclusion::Change | Conclusion::PartlyChecked => CAUTION,
        };
        if is_only {
            document.section().conclusion(style, self.headline());
        } else {
            document.section().line(style, self.headline());
        }
        chart::add(document, self);
        for (index, cause) in self.causes.culprits.iter().enumerate() {
            if index > 0 {
                document.line(CAUTION, blame(cause));
            }
            document.line(PLAIN, cause.advice.to_string());
        }
        if !self.draft.is_empty() {
            let mut table = Table::new(&["SETTING", "NOW", "PROPOSED", "WHY"]);
            let mut rules = Table::new(&["SETTING", "RULE"]);
            for row in self.rows(&self.draft) {
                let mut now = row.now.unwrap_or("none".to_owned());
                if row.now_assumed {
                    now += " (assumed)";
                }
                let setting = row.setting.to_string();
                table.row([
                    cell(PLAIN, &setting),
                    cell(PLAIN, now),
                    cell(CHANGED, &row.proposed),
                    cell(PLAIN, &row.why),
                ]);
                rules.plain_row([&setting, &row.rule]);
            }
            document.section().table(table);
            document
                .section()
                .lines(PLAIN, [self.price(), REPLAYED.to_owned()]);
            document
                .section()
                .lines(PLAIN, [format!("Merge this into {}:", platform.place)])
                .code(&self.file.text);
            document.section().details("The rules").table(rules);
        }
        document.section().lines(CAUTION, notes::held_back(self));
        let formulas: Vec<_> = self
            .formulas(platform)
            .into_iter()
            .map(|(title, reserved)| format!("{title} {}", bytes(reserved)))
            .collect();
        document.section();
        for OddNode { name, why } in &self.odd {
            document.line(CAUTION, format!("{name} was left out, since {why}."));
        }
        document.lines(CAUTION, notes::others(self, platform));
        let document = document.details("Notes");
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
        let notes = [notes::held_back(self), notes::others(self, platform)].concat();
        let mut held_back = Vec::new();
        for held in &self.held_back {
            for row in self.rows(&held.draft) {
                held_back.push(json!({
                    "setting": row.setting,
                    "now": row.now,
                    "wanted": row.proposed,
                    "why": row.why,
                    "objection": held.objection.to_string(),
                }));
            }
        }
        let mut culprits = Vec::new();
        for cause in &self.causes.culprits {
            culprits.push(json!({
                "namespace": cause.workload.namespace,
                "kind": cause.workload.kind,
                "name": cause.workload.name,
                "resource": cause.resource.name(),
                "episodes": cause.episodes,
                "advice": [cause.advice],
            }));
        }
        json!({
            "verdict": self.conclusion(),
            "headline": self.headline(),
            "settings": native_fields(&as_flags(&self.file.values)),
            "reasons": self.rows(&self.draft),
            "held_back": held_back,
            "culprits": culprits,
            "nodes": names,
            "seconds": self.seconds(),
            "memory": self.size.memory,
            "cost": {
                "allocatable_memory": lost(Resource::Memory),
                "allocatable_disk": lost(Resource::Storage),
                "pods_displaced": self.pods_displaced,
            },
            "nodes_evicting": {"now": self.nodes_evicting(), "proposed": self.nodes_evicting()},
            "too_small": self.shortfall().filter(|_| self.conclusion() == Conclusion::TooSmall),
            "odd_nodes": self.odd,
            "left_alone": self.left_alone,
            "formulas": formulas,
            "notes": notes,
            "file": self.file.text,
        })
    }
}

fn blame(cause: &Cause) -> String {
    let episodes = match (cause.episodes, cause.looked_into) {
        (1, 1) => "the one episode".to_owned(),
        (caused, all) if caused == all => format!("all {all} episodes"),
        (caused, all) => format!("{caused} of the {all} episodes"),
    };
    format!(
        "{} caused {episodes} in which a node ran short of {}. One of its pods grew by {}.",
        cause.workload.short_name(),
        cause.resource.name(),
        amount(cause.resource, cause.growth)
    )
}

impl Recommendation {
    /// What `--write` saves.
    pub fn file(&self) -> Result<String, Failure> {
        let text = &self.groups[0].file.text;
        if self.groups.iter().any(|group| group.file.text != *text) {
            self.gate()?;
            return Err(Failure::input(
                "--write saves one set of settings, and these groups need different ones; select \
                 one with -l or --match, or name only its files",
            ));
        }
        if self.platform.syntax == Syntax::Json {
            // It could not say what is missing, since JSON has no comments.
            self.gate()?;
            return Ok(if text.is_empty() {
                "{}\n".to_owned()
            } else {
                text.clone()
            });
        }
        let mut comments = vec![
            "Written by evictcast recommend. It has only what should change, so merge it into \
             your own file."
                .to_owned(),
        ];
        if self
            .groups
            .iter()
            .any(|group| group.nodes.iter().any(LoadHistory::is_assumed))
        {
            comments.push(
                "The present settings were assumed. Keep any threshold of your own that is higher \
                 than these."
                    .to_owned(),
            );
        }
        if self.groups[0].draft.is_empty() {
            comments.push("No change is proposed.".to_owned());
        }
        comments.extend(
            self.missing
                .iter()
                .map(|gap| format!("INCOMPLETE: {}", clean(gap))),
        );
        let mut file = String::new();
        for comment in comments {
            file += &format!("# {}\n", comment.replace(['\u{2028}', '\u{2029}'], " "));
        }
        Ok(file + text)
    }

    pub fn gate(&self) -> Result<(), Failure> {
        match self.missing.first() {
            Some(gap) => Err(Failure::Environment(format!(
                "the recommendation is incomplete. {gap}"
            ))),
            None => Ok(()),
        }
    }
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
            document.conclusion(
                PLAIN,
                format!(
                    "The nodes differ in size or in settings, so there are {groups} groups. \
                     Select one with -l, or name only its files."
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
            group.add_to(&mut document, self.platform, groups == 1);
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
