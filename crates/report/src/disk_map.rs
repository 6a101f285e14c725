//! The doctor's map of filesystems, for a terminal and as JSON.

use evictcast_formats::base::text::{bytes, list, or_none};
use evictcast_formats::terms::threshold_text;
use evictcast_node::model::disks::{Roles, disks, reported_disks};
use evictcast_node::model::node::Node;
use evictcast_node::model::placement::{MountedDisk, Placement};
use evictcast_signals::{Filesystem, Sample, Threshold};
use serde_json::{Value, json};

use crate::table::{BAD, CAUTION, Cell, DIM, PLAIN, Table, cell};

struct Entry<'a> {
    roles: Roles,
    /// Of a node on another machine, neither the mount nor the directories are known.
    mount: Option<&'a MountedDisk>,
    directories: Vec<(&'static str, &'a Placement)>,
}

fn entries(node: &Node) -> Vec<Entry<'_>> {
    let mut entries = Vec::new();
    if node.is_remote() {
        for roles in reported_disks(node) {
            entries.push(Entry {
                roles,
                mount: None,
                directories: Vec::new(),
            });
        }
    } else {
        for disk in disks(node) {
            entries.push(Entry {
                roles: disk.roles,
                mount: Some(&disk.location.mount),
                directories: disk.directories,
            });
        }
    }
    entries
}

pub(crate) fn text(node: &Node, sample: &Sample) -> String {
    let mut table = if node.is_remote() {
        Table::new(&["ROLE", ">SIZE", ">FULL", "GUARD", ""])
    } else {
        Table::new(&["MOUNT", "DEVICE", "ROLE", ">FULL", "GUARD", "HOLDS"])
    };
    for entry in entries(node) {
        add_rows(&mut table, &entry, node, sample);
    }
    for role in Filesystem::ALL {
        if node.is_remote() {
            if node.layout.is_none()
                && let Some(why) = sample.get(role.bytes()).reason()
            {
                table.unknown_row(role.name(), why);
            }
        } else if let Err(why) = node.disk(role) {
            table.unknown_row(role.name(), why);
        }
    }
    table.render()
}

/// A disk takes as many rows as it has thresholds or directories.
fn add_rows(table: &mut Table, entry: &Entry, node: &Node, sample: &Sample) {
    let Entry {
        roles,
        mount,
        directories,
    } = entry;
    let is_shown = |role: &&Filesystem| **role != Filesystem::Containerfs || roles.0.len() == 1;
    let role = or_none(list(
        roles.0.iter().filter(is_shown).map(|role| role.name()),
    ));
    let seen = roles.observation(sample);
    let full = seen.map_or("-".to_owned(), |seen| {
        format!("{:.0}%", seen.percent_full())
    });
    let first_columns = match mount {
        Some(mount) => vec![
            mount.point.display().to_string(),
            format!("{} {}", mount.source, mount.fstype),
            role,
            full,
        ],
        None => vec![
            role,
            seen.map_or("-".to_owned(), |seen| bytes(seen.capacity)),
            full,
        ],
    };

    let mut guards = vec![guard_summary(roles, node, sample)];
    for threshold in roles.thresholds(node) {
        guards.push(cell(DIM, threshold_text(&threshold)));
    }
    let rows = guards.len().max(directories.len());
    let mut guards = guards.into_iter();
    for index in 0..rows {
        let mut row: Vec<Cell> = first_columns
            .iter()
            .map(|text| cell(PLAIN, if index == 0 { text } else { "" }))
            .collect();
        row.push(guards.next().unwrap_or(cell(PLAIN, "")));
        row.push(match directories.get(index) {
            Some((name, placement)) => {
                cell(PLAIN, format!("{name}: {}", placement.directory.display()))
            }
            None => cell(PLAIN, ""),
        });
        table.row(row);
    }
}

fn guard_summary(roles: &Roles, node: &Node, sample: &Sample) -> Cell {
    if node.is_imagefs_missing() {
        cell(BAD, "NEVER EVICTS, despite:")
    } else if node.policy().doubt().is_some() {
        cell(CAUTION, "unknown")
    } else if let Some(limit) = roles.percent_full_at_eviction(node, sample) {
        cell(PLAIN, format!("evicts at {limit:.0}% full"))
    } else if roles.is_guarded(node) {
        cell(PLAIN, "evicts at:")
    } else {
        cell(BAD, "NEVER EVICTS for space")
    }
}

pub(crate) fn json(node: &Node, sample: &Sample) -> Value {
    let threshold = |threshold: &Threshold| {
        json!({
            "signal": threshold.signal().name(),
            "kind": threshold.kind(),
            "setting": threshold.to_string(),
        })
    };
    let describe = |Entry {
                        roles,
                        mount,
                        directories,
                    }: Entry| {
        let seen = roles.observation(sample);
        let directories = directories
            .iter()
            .map(|(_, location)| location.directory.to_string_lossy());
        let thresholds = || {
            roles
                .thresholds(node)
                .iter()
                .map(threshold)
                .collect::<Value>()
        };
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
