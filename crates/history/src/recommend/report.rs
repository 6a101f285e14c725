//! What `recommend` says.

use crate::coverage::Gap;
use std::collections::BTreeSet;

use evictcast_signals::Resource;
use evictcast_signals::Signal;
use serde_json::Value;
use serde_json::json;

use super::proposal::Proposal;
use evictcast_formats::base::text::amount;
use evictcast_formats::base::text::bytes;
use evictcast_formats::base::text::count;
use evictcast_formats::base::text::list;
use evictcast_formats::base::text::span_of;
use evictcast_formats::platform::Platform;
use evictcast_formats::platform::native_fields;
use evictcast_formats::platform::{self};
use evictcast_report::document::Document;
use evictcast_report::table::BAD;
use evictcast_report::table::BOLD;
use evictcast_report::table::CAUTION;
use evictcast_report::table::DIM;
use evictcast_report::table::GOOD;
use evictcast_report::table::PLAIN;
use evictcast_report::table::Table;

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
        _ => span_of(if seconds > 3600 { (seconds + 900) / 1800 * 1800 } else { seconds }),
    }
}

impl Proposal {
    fn verdict(&self) -> &'static str {
        match self.shortfall() {
            Some(_) => "too-small",
            None if !(self.reasons.is_empty() && self.faults.is_empty()) => "change",
            None if self.size.memory.is_none()
                || self.nodes.iter().all(|node| node.outside_pods.is_none() || node.is_assumed) =>
            {
                "partly-checked"
            }
            None => "keep",
        }
    }

    fn headline(&self) -> String {
        let what = match (self.shortfall(), self.faults.first()) {
            (Some((nodes, signal, by)), _) => format!("The nodes are too small for their load. At its peak {} would have been under a safe threshold for {signal}, by up to {}.", count(nodes, "node"), amount(signal.resource(), by)),
            (None, Some(fault)) if self.reasons.is_empty() => format!("{fault} This platform has no setting that mends it."),
            (None, _) if self.verdict() == "keep" => "The settings that the data bears on are sound: keep them.".to_owned(),
            (None, _) if self.reasons.is_empty() => "Nothing in the data speaks against the settings, so keep them. Some could not be checked, as said below.".to_owned(),
            (None, Some(fault)) => (*fault).to_owned(),
            (None, None) => "Some settings should change.".to_owned(),
        };
        let odd: BTreeSet<_> = self.odd.iter().map(|(name, _)| name).collect();
        let odd = if odd.is_empty() {
            String::new()
        } else {
            format!(" That leaves out {}, named below.", count(odd.len(), "odd node"))
        };
        format!("{}, {}. {what}{odd}", count(self.nodes.len(), "node"), period(self.seconds()))
    }

    fn price(&self) -> String {
        let cost = |resource: Resource, noun| {
            let (lost, now) = self.cost(resource).filter(|(lost, _)| *lost != 0)?;
            Some(format!(
                "{} of allocatable {noun} a node ({:.0}%)",
                bytes(lost),
                lost as f64 * 100.0 / now.max(1) as f64
            ))
        };
        let costs: Vec<_> = [cost(Resource::Memory, "memory"), cost(Resource::Storage, "disk")]
            .into_iter()
            .flatten()
            .collect();
        let pods = if self.cost(Resource::Memory).is_none_or(|(lost, _)| lost <= 0) {
            String::new()
        } else {
            match self.pods_displaced {

            Some(0) => " Every pod that runs now would still fit.".to_owned(),
            Some(pods) => format!(" {} of those that run now would no longer fit.", count(pods, "pod")),
            None => " Which pods would no longer fit is unknown, since that takes their requests from kube-state-metrics.".to_owned(),
        }
        };
        format!(
            "It costs {}.{pods}",
            if costs.is_empty() {
                "no allocatable memory or disk".to_owned()
            } else {
                costs.join(", and ")
            }
        )
    }

    fn replayed(&self) -> String {
        let killed = (self.oom_kills() > 0).then(|| format!(" The node's OOM killer struck {} in that time, and an eviction is what should have come first.", count(self.oom_kills(), "time")));
        let outcome = match self.evicting() {
            [now, proposed] if proposed <= now => {
                "Under the same load, no more nodes would have evicted.".to_owned()
            }
            [now, proposed] => format!(
                "Under the same load, {} would have evicted, against {now} with the present settings.",
                count(proposed, "node")
            ),
        };
        outcome + &killed.unwrap_or_default()
    }

    /// What the platform's own formula would reserve, or with no platform, those of the three large ones.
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
        let style = match self.verdict() {
            "too-small" => BAD,
            "keep" => GOOD,
            _ => CAUTION,
        };
        document.section().lines(style, [self.headline()]);
        if !self.reasons.is_empty() {
            let mut table = Table::new(&["SETTING", "NOW", "PROPOSED", "WHY"]);
            let mut rules = Table::new(&["SETTING", "RULE"]);
            for reason in &self.reasons {
                let [now, proposed] =
                    [&reason.now, &reason.proposed].map(|value| value.as_deref().unwrap_or("none"));
                table.plain_row([&reason.setting, now, proposed, &reason.why]);
                rules.plain_row([&reason.setting, &reason.rule]);
            }
            document.section().table(table);
            document.section().lines(PLAIN, [self.price(), self.replayed()]);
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
        let formulas = (!formulas.is_empty()).then(|| {
            format!("By the node's size alone, the memory reserved would be: {}.", list(formulas))
        });
        let odd =
            self.odd.iter().map(|(name, why)| format!("{name} is odd, and was left out: {why}."));
        document
            .section()
            .lines(CAUTION, odd.chain(self.notes.iter().cloned()).chain(self.unseen()))
            .lines(DIM, formulas);
        let alone = self.left_alone.chunk_by(|a, b| a.1 == b.1).map(|same| {
            format!(
                "Left alone: {}, since {}.",
                list(same.iter().map(|(setting, _)| setting)),
                same[0].1
            )
        });
        document.lines(DIM, alone);
    }

    fn json(&self, platform: &'static Platform) -> Value {
        let [now, proposed] = self.evicting();
        let cost = |resource| self.cost(resource).map(|(lost, _)| lost);
        json!({
            "verdict": self.verdict(),
            "headline": self.headline(),
            "settings": native_fields(&self.values),
            "reasons": self.reasons,
            "nodes": Vec::from_iter(self.nodes.iter().map(|node| &node.name)),
            "seconds": self.seconds(),
            "memory": self.size.memory,
            "cost": {"allocatable_memory": cost(Resource::Memory), "allocatable_disk": cost(Resource::Storage), "pods_displaced": self.pods_displaced},
            "nodes_evicting": {"now": now, "proposed": proposed},
            "too_small": self.shortfall().map(|(nodes, signal, by): (_, Signal, _)| json!({"nodes": nodes, "signal": signal.name(), "by": by})),
            "odd_nodes": Vec::from_iter(self.odd.iter().map(|(name, why)| json!({"name": name, "why": why}))),
            "left_alone": Vec::from_iter(self.left_alone.iter().map(|(setting, why)| json!({"setting": setting, "why": why}))),
            "formulas": Value::from_iter(self.formulas(platform)),
            "notes": ([self.notes.clone(), self.unseen()].concat()),
            "file": self.file,
        })
    }
}

impl Recommendation {
    pub fn document(&self) -> Document {
        let mut document = Document::default();
        let groups = self.groups.len();
        document.section().lines(
            CAUTION,
            self.missing
                .first()
                .map(|_| "INCOMPLETE: some of the data could not be read, as said at the end."),
        );
        document.lines(PLAIN, (groups > 1).then(|| format!("The nodes differ in size or in settings, so there are {groups} groups. -l selects one.")));
        for (group, number) in self.groups.iter().zip(1..) {
            let names = list(group.nodes.iter().take(NAMES).map(|node| &node.name))
                + if group.nodes.len() > NAMES { ", …" } else { "" };
            let size = group
                .size
                .memory
                .map(|memory| format!(", with {} of memory", bytes(memory)))
                .unwrap_or_default();
            document
                .section()
                .lines(BOLD, (groups > 1).then(|| format!("Group {number}{size}: {names}")));
            group.add_to(&mut document, self.platform);
        }
        document.section().lines(CAUTION, &self.missing);
        document
    }

    /// The keys at the top are those of the largest group.
    pub fn json(&self) -> Value {
        let groups: Vec<_> = self.groups.iter().map(|group| group.json(self.platform)).collect();
        let mut json = groups.first().cloned().unwrap_or_default();
        json["groups"] = groups.into();
        json["missing"] = json!(self.missing);
        json
    }
}
