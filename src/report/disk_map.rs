//! The doctor's map of filesystems, for a terminal and as JSON.

use evictcast_signals::{Filesystem, Sample, Threshold};
use serde_json::{Value, json};

use crate::base::table::{BAD, CAUTION, DIM, PLAIN, Table, cell};
use crate::base::terms::{threshold_kind, threshold_text};
use crate::base::text::{list, or_none};
use crate::discover::Node;
use crate::model::disks::{Disk, disks};

pub fn text(node: &Node, sample: &Sample) -> String {
    let mut table = Table::new(&["MOUNT", "DEVICE", "ROLE", ">FULL", "GUARD", "HOLDS"]);
    for disk in disks(node) {
        let (full, limit) = disk.fullness(node, sample);
        let summary = match limit {
            _ if node.host_facts.missing_imagefs.is_some() => cell(BAD, "NEVER EVICTS, despite:"),
            _ if node.policy().doubt().is_some() => cell(CAUTION, "unknown"),
            Some(limit) => cell(PLAIN, format!("evicts at {limit:.0}% full")),
            None if disk.is_guarded(node) => cell(PLAIN, "evicts at:"),
            None => cell(BAD, "NEVER EVICTS for space"),
        };
        let thresholds = disk.thresholds(node).into_iter();
        let thresholds = thresholds.map(|threshold| cell(DIM, threshold_text(&threshold)));
        let mut guards = [summary].into_iter().chain(thresholds);
        let is_shown =
            |role: &&Filesystem| **role != Filesystem::Containerfs || disk.roles.len() == 1;
        let mount = &disk.location.mount;
        let role = or_none(list(disk.roles.iter().filter(is_shown).map(|role| role.name())));
        let mut lead = [
            mount.point.display().to_string(),
            format!("{} {}", mount.source, mount.fstype),
            role,
            full.map_or("-".to_owned(), |full| format!("{full:.0}%")),
        ];
        let mut holds = disk.directories.iter().map(|(name, location)| {
            cell(PLAIN, format!("{name}: {}", location.directory.display()))
        });

        while let rest @ ([Some(_), _] | [_, Some(_)]) = [guards.next(), holds.next()] {
            let lead = std::mem::take(&mut lead).map(|text| cell(PLAIN, text));
            table.row(lead.into_iter().chain(rest.map(|text| text.unwrap_or(cell(PLAIN, "")))));
        }
    }
    for (role, why) in
        Filesystem::ALL.into_iter().filter_map(|role| Some((role, node.disk(role).err()?)))
    {
        table.unknown_row(role.name(), why);
    }
    table.render()
}

pub fn json(node: &Node, sample: &Sample) -> Value {
    let describe = |disk: &Disk| {
        let (mount, seen) = (&disk.location.mount, disk.observation(sample));
        let threshold = |threshold: &Threshold| json!({"signal": threshold.signal().name(), "kind": threshold_kind(threshold), "setting": threshold.to_string()});
        json!({
            "mount_point": mount.point.to_string_lossy(),
            "device": mount.source,
            "type": mount.fstype,
            "roles": disk.roles.iter().map(|role| role.name()).collect::<Value>(),
            "directories": disk.directories.iter().map(|(_, location)| location.directory.to_string_lossy()).collect::<Value>(),
            "available": seen.map(|seen| seen.available),
            "capacity": seen.map(|seen| seen.capacity),
            "thresholds": node.policy().doubt().is_none().then(|| disk.thresholds(node).iter().map(threshold).collect::<Value>()),
        })
    };
    disks(node).iter().map(describe).collect()
}
