//! The doctor's map of filesystems, for a terminal and as JSON.

use evictcast_signals::Filesystem;
use evictcast_signals::Sample;
use evictcast_signals::Threshold;
use serde_json::Value;
use serde_json::json;

use crate::table::BAD;
use crate::table::CAUTION;
use crate::table::DIM;
use crate::table::PLAIN;
use crate::table::Table;
use crate::table::cell;
use evictcast_formats::base::text::bytes;
use evictcast_formats::base::text::list;
use evictcast_formats::base::text::or_none;
use evictcast_formats::terms::threshold_text;
use evictcast_node::discover::Node;
use evictcast_node::host::filesystem::Location;
use evictcast_node::host::mounts::Mount;
use evictcast_node::model::disks::Roles;
use evictcast_node::model::disks::disks;
use evictcast_node::model::disks::reported_disks;

/// A filesystem's roles, and if the node is this machine, its mount and what it holds.
type Entry<'a> = (Roles, Option<&'a Mount>, Vec<(&'static str, &'a Location)>);

fn entries(node: &Node) -> Vec<Entry<'_>> {
    match node.is_remote() {
        true => reported_disks(node).into_iter().map(|roles| (roles, None, Vec::new())).collect(),
        false => disks(node)
            .into_iter()
            .map(|disk| (disk.roles, Some(&disk.location.mount), disk.directories))
            .collect(),
    }
}

pub fn text(node: &Node, sample: &Sample) -> String {
    let mut table = Table::new(match node.is_remote() {
        true => &["ROLE", ">SIZE", ">FULL", "GUARD", ""],
        false => &["MOUNT", "DEVICE", "ROLE", ">FULL", "GUARD", "HOLDS"],
    });
    for (roles, mount, directories) in entries(node) {
        let (full, limit) = roles.fullness(node, sample);
        let summary = match limit {
            _ if node.host_facts.missing_imagefs.is_some() => cell(BAD, "NEVER EVICTS, despite:"),
            _ if node.policy().doubt().is_some() => cell(CAUTION, "unknown"),
            Some(limit) => cell(PLAIN, format!("evicts at {limit:.0}% full")),
            None if roles.is_guarded(node) => cell(PLAIN, "evicts at:"),
            None => cell(BAD, "NEVER EVICTS for space"),
        };
        let thresholds = roles.thresholds(node).into_iter();
        let thresholds = thresholds.map(|threshold| cell(DIM, threshold_text(&threshold)));
        let mut guards = [summary].into_iter().chain(thresholds);

        let is_shown = |role: &&Filesystem| **role != Filesystem::Containerfs || roles.0.len() == 1;
        let role = or_none(list(roles.0.iter().filter(is_shown).map(|role| role.name())));
        let mut lead = match mount {
            Some(mount) => vec![
                mount.point.display().to_string(),
                format!("{} {}", mount.source, mount.fstype),
                role,
            ],
            None => vec![
                role,
                roles.observation(sample).map_or("-".to_owned(), |seen| bytes(seen.capacity)),
            ],
        };
        lead.push(full.map_or("-".to_owned(), |full| format!("{full:.0}%")));
        let mut holds = directories.iter().map(|(name, location)| {
            cell(PLAIN, format!("{name}: {}", location.directory.display()))
        });
        while let rest @ ([Some(_), _] | [_, Some(_)]) = [guards.next(), holds.next()] {
            let lead = lead.iter_mut().map(|text| cell(PLAIN, std::mem::take(text)));
            table.row(lead.chain(rest.map(|text| text.unwrap_or(cell(PLAIN, "")))));
        }
    }
    for role in Filesystem::ALL {
        let why = match node.is_remote() {
            true => sample.get(role.bytes()).reason().filter(|_| node.layout().is_none()),
            false => node.disk(role).err(),
        };
        why.into_iter().for_each(|why| table.unknown_row(role.name(), why));
    }
    table.render()
}

pub fn json(node: &Node, sample: &Sample) -> Value {
    let threshold = |threshold: &Threshold| json!({"signal": threshold.signal().name(), "kind": threshold.kind(), "setting": threshold.to_string()});
    let describe = |(roles, mount, directories): Entry| {
        let seen = roles.observation(sample);
        let directories =
            directories.iter().map(|(_, location)| location.directory.to_string_lossy());
        let thresholds = || roles.thresholds(node).iter().map(threshold).collect::<Value>();
        json!({
            "mount_point": mount.map(|mount| mount.point.to_string_lossy()),
            "device": mount.map(|mount| &mount.source),
            "type": mount.map(|mount| &mount.fstype),
            "roles": roles.0.iter().map(|role| role.name()).collect::<Value>(),
            "directories": mount.map(|_| directories.collect::<Value>()),
            "available": seen.map(|seen| seen.available),
            "capacity": seen.map(|seen| seen.capacity),
            "thresholds": node.policy().doubt().is_none().then(thresholds),
        })
    };
    entries(node).into_iter().map(describe).collect()
}
