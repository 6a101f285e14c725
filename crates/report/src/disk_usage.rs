//! What fills a filesystem, for a terminal and as JSON.

use evictcast_formats::base::text::{amount, bytes};
use evictcast_node::usage::breakdown::{Breakdown, FreedBy, Part, Reclaimable};
use evictcast_signals::{DiskUsage, Resource};
use serde_json::{Value, json};

use crate::table::{BOLD, CAUTION, DIM, PLAIN, Table, cell, lines, paint};

const OWNERS_SHOWN: usize = 3;

fn freed_by(remedy: FreedBy) -> &'static str {
    match remedy {
        FreedBy::Collector(words) | FreedBy::Other(words) => words,
        FreedBy::Eviction => "evicting the pod",
        FreedBy::Unknown => "unknown",
    }
}

pub fn text(breakdown: &Breakdown) -> String {
    let point = breakdown.mount_point.display();
    if let Some(why) = &breakdown.reason {
        let why = paint(CAUTION, format!("was not measured: {why}"));
        return format!("{} {why}\n", paint(BOLD, point));
    }
    let mut table = Table::new(&["PART", ">BYTES", ">INODES", "FREED BY", "LARGEST"]);
    for part in &breakdown.parts {
        let usage = match &part.usage {
            Ok(usage) => usage,
            Err(why) => {
                table.unknown_row(part.name, why);
                continue;
            }
        };
        let about = if part.is_estimate { "~" } else { "" };
        let largest = part.owners.iter().take(OWNERS_SHOWN);
        let mut owners: Vec<_> = largest
            .map(|(owner, used)| format!("{owner} {}", bytes(used.bytes)))
            .collect();
        let many = (breakdown.used.inodes / 3).max(1000);
        let crowded = part.owners.iter().find(|(_, used)| used.inodes > many);
        if let Some((owner, used)) = crowded {
            owners.push(format!(
                "{owner} {} inodes",
                amount(Resource::Inodes, used.inodes)
            ));
        }
        table.row([
            cell(PLAIN, part.name),
            cell(PLAIN, format!("{about}{}", bytes(usage.bytes))),
            cell(
                PLAIN,
                format!("{about}{}", amount(Resource::Inodes, usage.inodes)),
            ),
            cell(PLAIN, freed_by(part.freed_by)),
            cell(DIM, owners.join(", ")),
        ]);
    }
    let mut notes = breakdown.notes.clone();
    if breakdown.is_partial {
        notes.push(
            "The walk was interrupted, so most of what it missed is under unaccounted.".to_owned(),
        );
    }
    if let Some(Reclaimable {
        by_gc,
        by_eviction,
        never,
        stays_below,
    }) = breakdown.reclaimable()
    {
        let by_gc = bytes(by_gc);
        let by_eviction = bytes(by_eviction);
        let never = bytes(never);
        notes.push(format!(
            "The kubelet can free {by_gc} by GC and {by_eviction} by evicting every pod. It never \
             frees the other {never}."
        ));
        if let Some(line) = stays_below {
            notes.push(format!(
                "That is not enough to bring it above its threshold of {}.",
                bytes(line)
            ));
        }
    }
    let used = bytes(breakdown.used.bytes);
    let size = bytes(breakdown.size);
    let available = bytes(breakdown.available);
    let heading = format!("{point}: {used} of {size} used, {available} available");
    format!(
        "{}\n{}{}",
        paint(BOLD, heading),
        table.render(),
        lines(PLAIN, notes)
    )
}

pub fn json(breakdown: &Breakdown) -> Value {
    let part = |part: &Part| {
        let owner = |(name, used): &(String, DiskUsage)| {
            json!({
                "name": name,
                "bytes": used.bytes,
                "inodes": used.inodes,
            })
        };
        json!({
            "name": part.name,
            "bytes": part.usage.as_ref().ok().map(|usage| usage.bytes),
            "inodes": part.usage.as_ref().ok().map(|usage| usage.inodes),
            "reason": part.usage.as_ref().err(),
            "estimate": part.is_estimate,
            "freed_by": part.usage.is_ok().then_some(freed_by(part.freed_by)),
            "largest": part.owners.iter().map(owner).collect::<Value>(),
        })
    };
    let known = |value: i64| breakdown.reason.is_none().then_some(value);
    json!({
    "mount_point": breakdown.mount_point.to_string_lossy(),
    "reason": breakdown.reason,
    "interrupted": breakdown.is_partial,
    "size": known(breakdown.size),
    "available": known(breakdown.available),
    "used": known(breakdown.used.bytes),
    "inodes_used": known(breakdown.used.inodes),
    "freed_by_gc": breakdown.reclaimable().map(|freed| freed.by_gc),
    "freed_by_eviction": breakdown.reclaimable().map(|freed| freed.by_eviction),
    "parts": breakdown.parts.iter().map(part).collect::<Value>(),
    "notes": breakdown.notes,
    })
}
