//! Which directory sits on which filesystem, and which threshold guards it.

use evictcast_signals::{Filesystem, Sample, Threshold};
use serde_json::{Value, json};

use super::snapshot::threshold_kind;
use super::table::{BAD, CAUTION, DIM, PLAIN, Table, cell};
use crate::discover::Node;
use crate::host::filesystem::Location;

/// One filesystem, however many mounts it has.
pub struct Disk<'a> {
    pub location: &'a Location,
    pub roles: Vec<Filesystem>,
    /// What it holds, and where.
    pub directories: Vec<(&'static str, &'a Location)>,
}

pub fn uses_containerd_store(node: &Node) -> bool {
    matches!(&node.surroundings.docker, Some(Ok(docker)) if docker.uses_containerd_store == Ok(true))
}

pub fn disks(node: &Node) -> Vec<Disk<'_>> {
    let roles = Filesystem::ALL
        .into_iter()
        .zip(["root-dir", "images", "writable layers"])
        .map(|(role, name)| (Some(role), name, node.disk(role).ok()));
    let snapshots = node
        .surroundings
        .docker_snapshots
        .as_ref()
        .and_then(|found| found.as_ref().ok())
        .filter(|_| uses_containerd_store(node));
    let others = [
        (None, "logs", node.surroundings.logs.as_ref().ok()),
        (None, "Docker's layers", snapshots),
    ];
    let mut disks: Vec<Disk> = Vec::new();
    for (role, name, location) in
        roles.chain(others).filter_map(|(role, name, location)| Some((role, name, location?)))
    {
        let index = disks
            .iter()
            .position(|disk| disk.location.mount.is_same_filesystem(&location.mount))
            .unwrap_or(disks.len());
        disks.extend((index == disks.len()).then(|| Disk {
            location,
            roles: Vec::new(),
            directories: Vec::new(),
        }));
        let disk = &mut disks[index];
        disk.roles.extend(role);
        if disk.directories.iter().all(|(_, other)| other.directory != location.directory) {
            disk.directories.push((name, location));
        }
    }
    disks
}

impl Disk<'_> {
    fn thresholds(&self, node: &Node) -> Vec<Threshold> {
        let mut thresholds = node.policy().thresholds(node.layout());
        thresholds
            .retain(|own| own.signal().filesystem().is_some_and(|role| self.roles.contains(&role)));
        // A copy says nothing new on the disk that has its original.
        thresholds.retain(|own| {
            own.copied_from()
                .and_then(|signal| signal.filesystem())
                .is_none_or(|role| !self.roles.contains(&role))
        });
        thresholds
    }

    /// The highest level of bytes that a threshold keeps free, with that threshold.
    pub fn line(&self, node: &Node, capacity: i64) -> Option<(i64, Threshold)> {
        let on_bytes = self
            .thresholds(node)
            .into_iter()
            .filter(|own| own.signal().name().ends_with(".available"));
        on_bytes.map(|own| (own.level(capacity), own)).max_by_key(|(level, _)| *level)
    }

    pub fn is_guarded(&self, node: &Node) -> bool {
        self.line(node, 0).is_some()
    }

    /// How full it is and how full it may get, in percent, as the kubelet sees them.
    fn fullness(&self, node: &Node, sample: &Sample) -> (Option<f64>, Option<f64>) {
        let seen = self.roles.first().and_then(|role| sample.get(role.bytes()).observation());
        let full = |available: i64| {
            seen.map(|seen| 100.0 - available as f64 * 100.0 / seen.capacity as f64)
        };
        (
            seen.and_then(|seen| full(seen.available)),
            seen.and_then(|seen| full(self.line(node, seen.capacity)?.0)),
        )
    }
}

pub fn text(node: &Node, sample: &Sample) -> String {
    let mut table = Table::new(&["MOUNT", "DEVICE", "ROLE", ">FULL", "GUARD", "HOLDS"]);
    for disk in disks(node) {
        let (full, limit) = disk.fullness(node, sample);
        let mut guards: Vec<_> = disk
            .thresholds(node)
            .iter()
            .map(|own| cell(DIM, format!("{} {}<{own}", threshold_kind(own), own.signal())))
            .collect();
        guards.insert(
            0,
            match limit {
                _ if node.policy().doubt().is_some() => cell(CAUTION, "unknown"),
                Some(limit) => cell(PLAIN, format!("evicts at {limit:.0}% full")),
                None if disk.is_guarded(node) => cell(PLAIN, "evicts at:"),
                None => cell(BAD, "NEVER EVICTS for space"),
            },
        );
        let roles: Vec<_> = disk
            .roles
            .iter()
            .filter(|role| **role != Filesystem::Containerfs || disk.roles.len() == 1)
            .map(|role| role.name())
            .collect();
        let mount = &disk.location.mount;
        let role = if roles.is_empty() { "none".to_owned() } else { roles.join(", ") };
        let mut lead = [
            mount.point.display().to_string(),
            format!("{} {}", mount.source, mount.fstype),
            role,
            full.map_or("-".to_owned(), |full| format!("{full:.0}%")),
        ];
        let mut holds = disk.directories.iter().map(|(name, location)| {
            cell(PLAIN, format!("{name}: {}", location.directory.display()))
        });
        let mut guards = guards.into_iter();
        while let rest @ ([Some(_), _] | [_, Some(_)]) = [guards.next(), holds.next()] {
            let lead = std::mem::take(&mut lead).map(|text| cell(PLAIN, text));
            table.row(
                lead.into_iter()
                    .chain(rest.map(|own| own.unwrap_or(cell(PLAIN, ""))))
                    .collect::<Vec<_>>(),
            );
        }
    }
    for (role, why) in
        Filesystem::ALL.into_iter().filter_map(|role| Some((role, node.disk(role).err()?)))
    {
        table.row([cell(PLAIN, role.name()), cell(CAUTION, format!("unknown: {why}"))]);
    }
    table.render()
}

pub fn json(node: &Node, sample: &Sample) -> Value {
    let describe = |disk: &Disk| {
        let (mount, seen) = (
            &disk.location.mount,
            disk.roles.first().and_then(|role| sample.get(role.bytes()).observation()),
        );
        let threshold = |own: &Threshold| json!({"signal": own.signal().name(), "kind": threshold_kind(own), "setting": own.to_string()});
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
