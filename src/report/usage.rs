//! What fills a filesystem, for a terminal and as JSON.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;

use evictcast_signals::{DiskUsage, Resource};
use serde_json::{Value, json};

use super::table::{BOLD, CAUTION, DIM, PLAIN, Table, cell, paint};
use crate::text::{amount, bytes};

const OWNERS_SHOWN: usize = 3;
const OWNERS_KEPT: usize = 10;

#[derive(Clone, Debug, Default)]
pub struct Breakdown {
    pub mount_point: PathBuf,
    /// Why nothing was measured.
    pub reason: Option<String>,
    pub is_partial: bool,
    pub size: i64,
    pub available: i64,
    pub used: DiskUsage,
    /// The highest threshold that guards it.
    pub line: Option<i64>,
    pub parts: Vec<Part>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Part {
    pub name: &'static str,
    pub freed_by: FreedBy,
    pub usage: Result<DiskUsage, String>,
    pub is_estimate: bool,
    /// The largest first.
    pub owners: Vec<(String, DiskUsage)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FreedBy {
    /// One of the kubelet's garbage collectors.
    Collector(&'static str),
    Eviction,
    Other(&'static str),
    Unknown,
}

impl FreedBy {
    fn words(self) -> &'static str {
        match self {
            Self::Collector(words) | Self::Other(words) => words,
            Self::Eviction => "evicting the pod",
            Self::Unknown => "unknown",
        }
    }
}

pub fn add(total: &mut DiskUsage, more: DiskUsage) {
    total.bytes += more.bytes;
    total.inodes += more.inodes;
}

pub fn sum(amounts: impl IntoIterator<Item = DiskUsage>) -> DiskUsage {
    let mut total = DiskUsage::default();
    amounts.into_iter().for_each(|more| add(&mut total, more));
    total
}

impl Part {
    /// An owner with no name counts, but is not listed.
    pub fn of(
        name: &'static str,
        freed_by: FreedBy,
        amounts: impl IntoIterator<Item = (String, DiskUsage)>,
    ) -> Self {
        let mut by_owner: BTreeMap<String, DiskUsage> = BTreeMap::new();
        for (owner, usage) in amounts {
            add(by_owner.entry(owner).or_default(), usage);
        }
        let usage = Ok(sum(by_owner.values().copied()));
        let mut owners: Vec<_> =
            by_owner.into_iter().filter(|(owner, _)| !owner.is_empty()).collect();
        // The one with most inodes is kept too, since it may be small in bytes.
        let most_inodes = owners.iter().max_by_key(|(_, usage)| usage.inodes).cloned();
        owners.sort_by_key(|(_, usage)| Reverse(usage.bytes));
        owners.truncate(OWNERS_KEPT);
        owners.extend(most_inodes.filter(|most| !owners.contains(most)));
        Self { name, freed_by, usage, is_estimate: false, owners }
    }

    pub fn unknown(name: &'static str, why: &str) -> Self {
        Self {
            name,
            freed_by: FreedBy::Other(""),
            usage: Err(why.to_owned()),
            is_estimate: false,
            owners: Vec::new(),
        }
    }
}

impl Breakdown {
    /// Takes the parts, and adds one for the difference from `df`, so that nothing is hidden.
    pub fn settle(&mut self, parts: Vec<Part>, used: DiskUsage, [size, available]: [i64; 2]) {
        let found = sum(parts.iter().filter_map(|part| part.usage.clone().ok()));
        let rest =
            DiskUsage { bytes: used.bytes - found.bytes, inodes: used.inodes - found.inodes };
        (self.parts, self.used, self.size, self.available) = (parts, used, size, available);
        self.parts.push(Part::of(
            "unaccounted",
            FreedBy::Other("nothing"),
            [(String::new(), rest)],
        ));
    }

    /// The bytes that garbage collection frees, and those that evictions do, if both are known.
    fn reclaimable(&self) -> Option<[i64; 2]> {
        let freed_by = |fits: fn(FreedBy) -> bool| {
            sum(self
                .parts
                .iter()
                .filter(|part| fits(part.freed_by))
                .filter_map(|part| part.usage.clone().ok()))
            .bytes
        };
        let is_known = self.reason.is_none()
            && !self.is_partial
            && self.parts.iter().all(|part| part.freed_by != FreedBy::Unknown);
        is_known.then(|| {
            [
                freed_by(|own| matches!(own, FreedBy::Collector(_))),
                freed_by(|own| own == FreedBy::Eviction),
            ]
        })
    }

    pub fn text(&self) -> String {
        let point = self.mount_point.display();
        if let Some(why) = &self.reason {
            return format!(
                "{} {}\n",
                paint(BOLD, point),
                paint(CAUTION, format!("was not measured: {why}"))
            );
        }
        let mut table = Table::new(&["PART", ">BYTES", ">INODES", "FREED BY", "LARGEST"]);
        for part in &self.parts {
            let Ok(usage) = &part.usage else {
                table.row([
                    cell(PLAIN, part.name),
                    cell(
                        CAUTION,
                        format!("unknown: {}", part.usage.clone().err().unwrap_or_default()),
                    ),
                ]);
                continue;
            };
            let about = if part.is_estimate { "~" } else { "" };
            let mut owners: Vec<_> = part
                .owners
                .iter()
                .take(OWNERS_SHOWN)
                .map(|(owner, own)| format!("{owner} {}", bytes(own.bytes)))
                .collect();
            let crowded = part
                .owners
                .iter()
                .find(|(_, own)| own.inodes > 1000 && own.inodes > self.used.inodes / 3);
            owners.extend(crowded.map(|(owner, own)| {
                format!("{owner} {} inodes", amount(Resource::Inodes, own.inodes))
            }));
            table.row([
                cell(PLAIN, part.name),
                cell(PLAIN, format!("{about}{}", bytes(usage.bytes))),
                cell(PLAIN, format!("{about}{}", amount(Resource::Inodes, usage.inodes))),
                cell(PLAIN, part.freed_by.words()),
                cell(DIM, owners.join(", ")),
            ]);
        }
        let mut notes = self.notes.clone();
        notes.extend(self.is_partial.then(|| {
            "The walk was interrupted, so most of what it missed is under unaccounted.".to_owned()
        }));
        if let Some([collected, evicted]) = self.reclaimable() {
            let never = bytes(self.used.bytes - collected - evicted);
            notes.push(format!("The kubelet can free {} by GC and {} by evicting every pod. It never frees the other {never}.", bytes(collected), bytes(evicted)));
            let short = self.line.filter(|line| self.available + collected + evicted < *line);
            notes.extend(short.map(|line| {
                format!("That is not enough to bring it above its threshold of {}.", bytes(line))
            }));
        }
        let heading = format!(
            "{point}: {} of {} used, {} available",
            bytes(self.used.bytes),
            bytes(self.size),
            bytes(self.available)
        );
        format!(
            "{}\n{}{}",
            paint(BOLD, heading),
            table.render(),
            notes.iter().map(|note| paint(PLAIN, note) + "\n").collect::<String>()
        )
    }

    pub fn json(&self) -> Value {
        let part = |part: &Part| {
            let owner = |(name, own): &(String, DiskUsage)| json!({"name": name, "bytes": own.bytes, "inodes": own.inodes});
            json!({
                "name": part.name,
                "bytes": part.usage.as_ref().ok().map(|usage| usage.bytes),
                "inodes": part.usage.as_ref().ok().map(|usage| usage.inodes),
                "reason": part.usage.as_ref().err(),
                "estimate": part.is_estimate,
                "freed_by": part.usage.is_ok().then_some(part.freed_by.words()),
                "largest": part.owners.iter().map(owner).collect::<Value>(),
            })
        };
        let known = |value: i64| self.reason.is_none().then_some(value);
        json!({
            "mount_point": self.mount_point.to_string_lossy(),
            "reason": self.reason,
            "interrupted": self.is_partial,
            "size": known(self.size),
            "available": known(self.available),
            "used": known(self.used.bytes),
            "inodes_used": known(self.used.inodes),
            "freed_by_gc": self.reclaimable().map(|[collected, _]| collected),
            "freed_by_eviction": self.reclaimable().map(|[_, evicted]| evicted),
            "parts": self.parts.iter().map(part).collect::<Value>(),
            "notes": self.notes,
        })
    }
}
