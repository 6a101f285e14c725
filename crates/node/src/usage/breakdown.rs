//! What fills one filesystem, in parts that add up to `df`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;

use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::disk_usage::{FilesystemUsage, OwnerUsage, PartUsage};
use evictcast_signals::DiskUsage;

const OWNERS_KEPT: usize = 10;

#[derive(Clone, Debug, Default)]
pub struct Breakdown {
    pub mount_point: PathBuf,
    /// Why nothing was measured.
    pub reason: Option<Unknown>,
    pub is_partial: bool,
    pub size: i64,
    pub available: i64,
    pub used: DiskUsage,
    /// The highest threshold that guards it.
    pub threshold: Option<i64>,
    pub parts: Vec<Part>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Part {
    pub name: &'static str,
    pub freed_by: FreedBy,
    pub usage: Result<DiskUsage, Unknown>,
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

pub fn add(total: &mut DiskUsage, more: DiskUsage) {
    total.bytes += more.bytes;
    total.inodes += more.inodes;
}

pub fn sum(amounts: impl IntoIterator<Item = DiskUsage>) -> DiskUsage {
    let mut total = DiskUsage::default();
    for more in amounts {
        add(&mut total, more);
    }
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
        let mut owners: Vec<_> = by_owner
            .into_iter()
            .filter(|(owner, _)| !owner.is_empty())
            .collect();
        // The one with most inodes is kept too, since it may be small in bytes.
        let most_inodes = owners.iter().max_by_key(|(_, usage)| usage.inodes).cloned();
        owners.sort_by_key(|(_, usage)| Reverse(usage.bytes));
        owners.truncate(OWNERS_KEPT);
        owners.extend(most_inodes.filter(|most| !owners.contains(most)));
        Self {
            name,
            freed_by,
            usage,
            is_estimate: false,
            owners,
        }
    }

    pub fn unknown(name: &'static str, why: &Unknown) -> Self {
        Self {
            name,
            freed_by: FreedBy::Other(""),
            usage: Err(why.clone()),
            is_estimate: false,
            owners: Vec::new(),
        }
    }
}

impl Breakdown {
    /// Takes the parts, and adds one for the difference from `df`, so that nothing is hidden.
    pub(crate) fn settle(&mut self, parts: Vec<Part>, used: DiskUsage, size: i64, available: i64) {
        let found = sum(parts.iter().filter_map(|part| part.usage.clone().ok()));
        let rest = DiskUsage {
            bytes: used.bytes - found.bytes,
            inodes: used.inodes - found.inodes,
        };
        self.parts = parts;
        self.used = used;
        self.size = size;
        self.available = available;
        let unaccounted = [(String::new(), rest)];
        self.parts.push(Part::of(
            "unaccounted",
            FreedBy::Other("nothing"),
            unaccounted,
        ));
    }

    /// `None` unless every part was measured and it is known what frees each.
    pub fn reclaimable(&self) -> Option<Reclaimable> {
        let freed_by = |fits: fn(FreedBy) -> bool| {
            let parts = self.parts.iter().filter(|part| fits(part.freed_by));
            sum(parts.filter_map(|part| part.usage.clone().ok())).bytes
        };
        let by_gc = freed_by(|means| matches!(means, FreedBy::Collector(_)));
        let by_eviction = freed_by(|means| means == FreedBy::Eviction);
        let is_known = self.reason.is_none()
            && !self.is_partial
            && self
                .parts
                .iter()
                .all(|part| part.freed_by != FreedBy::Unknown);
        is_known.then(|| Reclaimable {
            by_gc,
            by_eviction,

            stays_below: self
                .threshold
                .filter(|level| self.available + by_gc + by_eviction < *level),
        })
    }
}

/// How many bytes the kubelet can free by itself.
pub struct Reclaimable {
    pub by_gc: i64,
    pub by_eviction: i64,

    /// The threshold, if freeing all that still leaves the disk below it.
    pub stays_below: Option<i64>,
}

impl From<&Breakdown> for FilesystemUsage {
    fn from(breakdown: &Breakdown) -> Self {
        let known = |value: i64| breakdown.reason.is_none().then_some(value);
        let reclaimable = breakdown.reclaimable();
        Self {
            mount_point: breakdown.mount_point.to_string_lossy().into_owned(),
            reason: breakdown.reason.as_ref().map(Unknown::to_string),
            interrupted: breakdown.is_partial,
            size: known(breakdown.size),
            available: known(breakdown.available),
            used: known(breakdown.used.bytes),
            inodes_used: known(breakdown.used.inodes),
            freed_by_gc: reclaimable.as_ref().map(|freed| freed.by_gc),
            freed_by_eviction: reclaimable.as_ref().map(|freed| freed.by_eviction),
            stays_below: reclaimable.and_then(|freed| freed.stays_below),
            parts: breakdown.parts.iter().map(PartUsage::from).collect(),
            notes: breakdown.notes.clone(),
        }
    }
}

impl From<&Part> for PartUsage {
    fn from(part: &Part) -> Self {
        let freed_by = match part.freed_by {
            FreedBy::Collector(words) | FreedBy::Other(words) => words,
            FreedBy::Eviction => "evicting the pod",
            FreedBy::Unknown => "unknown",
        };
        let owner = |(name, used): &(String, DiskUsage)| OwnerUsage {
            name: name.clone(),
            bytes: used.bytes,
            inodes: used.inodes,
        };
        let usage = part.usage.as_ref().ok();
        Self {
            name: part.name.to_owned(),
            bytes: usage.map(|usage| usage.bytes),
            inodes: usage.map(|usage| usage.inodes),
            reason: part.usage.as_ref().err().map(Unknown::to_string),
            estimate: part.is_estimate,
            freed_by: usage.map(|_| freed_by.to_owned()),
            largest: part.owners.iter().map(owner).collect(),
        }
    }
}
