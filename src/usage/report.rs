//! What fills a filesystem, for a terminal and as JSON.

use evictcast_signals::{DiskUsage, Resource};
use serde_json::{Value, json};

use super::breakdown::{Breakdown, FreedBy, Part, Reclaimable};
use crate::base::table::{BOLD, CAUTION, DIM, PLAIN, Table, cell, lines, paint};
use crate::base::text::{amount, bytes};

const OWNERS_SHOWN: usize = 3;

impl FreedBy {
    fn words(self) -> &'static str {
        match self {
            Self::Collector(words) | Self::Other(words) => words,
            Self::Eviction => "evicting the pod",
            Self::Unknown => "unknown",
        }
    }
}

impl Breakdown {
    pub fn text(&self) -> String {
        let point = self.mount_point.display();
        if let Some(why) = &self.reason {
            let why = paint(CAUTION, format!("was not measured: {why}"));
            return format!("{} {why}\n", paint(BOLD, point));
        }
        let mut table = Table::new(&["PART", ">BYTES", ">INODES", "FREED BY", "LARGEST"]);
        for part in &self.parts {
            let usage = match &part.usage {
                Ok(usage) => usage,
                Err(why) => {
                    table.unknown_row(part.name, why);
                    continue;
                }
            };
            let about = if part.is_estimate { "~" } else { "" };
            let largest = part.owners.iter().take(OWNERS_SHOWN);
            let mut owners: Vec<_> =
                largest.map(|(owner, used)| format!("{owner} {}", bytes(used.bytes))).collect();
            let many = (self.used.inodes / 3).max(1000);
            let crowded = part.owners.iter().find(|(_, used)| used.inodes > many);
            owners.extend(crowded.map(|(owner, used)| {
                format!("{owner} {} inodes", amount(Resource::Inodes, used.inodes))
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
        if let Some(Reclaimable { by_gc, by_eviction, never, stays_below }) = self.reclaimable() {
            let [by_gc, by_eviction, never] = [by_gc, by_eviction, never].map(bytes);
            notes.push(format!("The kubelet can free {by_gc} by GC and {by_eviction} by evicting every pod. It never frees the other {never}."));
            notes.extend(stays_below.map(|line| {
                format!("That is not enough to bring it above its threshold of {}.", bytes(line))
            }));
        }
        let [used, size, available] = [self.used.bytes, self.size, self.available].map(bytes);
        let heading = format!("{point}: {used} of {size} used, {available} available");
        format!("{}\n{}{}", paint(BOLD, heading), table.render(), lines(PLAIN, notes))
    }

    pub fn json(&self) -> Value {
        let part = |part: &Part| {
            let owner = |(name, used): &(String, DiskUsage)| json!({"name": name, "bytes": used.bytes, "inodes": used.inodes});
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
            "freed_by_gc": self.reclaimable().map(|freed| freed.by_gc),
            "freed_by_eviction": self.reclaimable().map(|freed| freed.by_eviction),
            "parts": self.parts.iter().map(part).collect::<Value>(),
            "notes": self.notes,
        })
    }
}
