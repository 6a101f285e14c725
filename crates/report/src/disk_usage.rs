//! What fills a filesystem, for a terminal.

use evictcast_formats::base::text::{amount, bytes};
use evictcast_formats::disk_usage::{FilesystemUsage, PartUsage};
use evictcast_signals::Resource;

use crate::table::{BOLD, CAUTION, DIM, PLAIN, Table, cell, lines, paint};

const OWNERS_SHOWN: usize = 3;

pub fn text(disk: &FilesystemUsage) -> String {
    let point = &disk.mount_point;
    let (Some(used), Some(size), Some(available)) = (disk.used, disk.size, disk.available) else {
        let why = disk.reason.as_deref().unwrap_or_default();
        let why = paint(CAUTION, format!("was not measured: {why}"));
        return format!("{} {why}\n", paint(BOLD, point));
    };
    let mut table = Table::new(&["PART", ">BYTES", ">INODES", "FREED BY", "LARGEST"]);
    for part in &disk.parts {
        add_part(&mut table, part, disk.inodes_used.unwrap_or(0));
    }

    let mut notes = disk.notes.clone();
    if disk.interrupted {
        notes.push(
            "The walk was interrupted, so most of what it missed is under unaccounted.".to_owned(),
        );
    }
    if let Some((by_gc, by_eviction)) = disk.freed_by_gc.zip(disk.freed_by_eviction) {
        let never = bytes(used.saturating_sub(by_gc).saturating_sub(by_eviction));
        let by_gc = bytes(by_gc);
        let by_eviction = bytes(by_eviction);
        notes.push(format!(
            "The kubelet can free {by_gc} by GC and {by_eviction} by evicting every pod. It never \
             frees the other {never}."
        ));
    }
    if let Some(line) = disk.stays_below {
        notes.push(format!(
            "That is not enough to bring it above its threshold of {}.",
            bytes(line)
        ));
    }
    let [used, size, available] = [used, size, available].map(bytes);
    let heading = format!("{point}: {used} of {size} used, {available} available");
    format!(
        "{}\n{}{}",
        paint(BOLD, heading),
        table.render(),
        lines(PLAIN, notes)
    )
}

fn add_part(table: &mut Table, part: &PartUsage, all_inodes: i64) {
    let Some((used, inodes)) = part.bytes.zip(part.inodes) else {
        return table.unknown_row(&part.name, part.reason.as_deref().unwrap_or_default());
    };
    let largest = part.largest.iter().take(OWNERS_SHOWN);
    let mut owners: Vec<_> = largest
        .map(|owner| format!("{} {}", owner.name, bytes(owner.bytes)))
        .collect();
    let many = (all_inodes / 3).max(1000);
    if let Some(crowded) = part.largest.iter().find(|owner| owner.inodes > many) {
        let inodes = amount(Resource::Inodes, crowded.inodes);
        owners.push(format!("{} {inodes} inodes", crowded.name));
    }
    let about = if part.estimate { "~" } else { "" };
    table.row([
        cell(PLAIN, &part.name),
        cell(PLAIN, format!("{about}{}", bytes(used))),
        cell(
            PLAIN,
            format!("{about}{}", amount(Resource::Inodes, inodes)),
        ),
        cell(PLAIN, part.freed_by.as_deref().unwrap_or_default()),
        cell(DIM, owners.join(", ")),
    ]);
}
