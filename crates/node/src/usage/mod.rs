//! What fills each of the kubelet's filesystems, in parts that add up to `df`.

pub mod breakdown;
mod classify;
mod deleted;
mod parts;
#[cfg(test)]
mod tests;
mod walk;

use std::path::{Path, PathBuf};

use breakdown::{Breakdown, FreedBy, Part};
use classify::{Class, FileTotals};
use evictcast_formats::base::number::signed;
use evictcast_formats::base::text::count;
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::cri::Inventory;
use evictcast_signals::{DiskUsage, Filesystem, Key};
use parts::{OwnerNames, RuntimeData};
pub use walk::{GENTLE_RATE, WalkControl};
use walk::{Start, Walk};

use crate::discover::disks::Mounts;
use crate::host::Host;
use crate::host::filesystem::Location;
use crate::host::mounts::{Mount, MountTable};
use crate::model::disks::{Disk, disks};
use crate::model::node::Node;
use crate::usage::deleted::DeletedFiles;

/// Only these types are walked. We list the local ones, since network types are too many to list.
const LOCAL_TYPES: [&str; 11] = [
    "ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "jfs", "tmpfs", "overlay",
];

pub fn measure(
    host: &Host,
    node: &Node,
    inventory: Result<&Inventory, &Unknown>,
    control: &mut WalkControl,
) -> Vec<Breakdown> {
    let mounts = Mounts::of_host(host);
    let names = host
        .list(node.policy().setting(Key::PodLogsDir).text())
        .unwrap_or_default();
    let names = names
        .iter()
        .map(|entry| entry.name.to_string_lossy().into_owned());
    let owner_names = OwnerNames::new(inventory.ok(), names);
    let measure = |disk: &Disk| {
        let mut breakdown = Breakdown {
            mount_point: disk.location.mount.point.clone(),
            ..Breakdown::default()
        };
        let scan = mounts.table().and_then(|table| {
            let location = locate(node, &mounts, disk)?;
            Ok(DiskScan {
                host,
                node,
                table,
                disk,
                location,
                inventory,
                owner_names: &owner_names,
            })
        });
        breakdown.reason = scan
            .and_then(|scan| scan.run(control, &mut breakdown))
            .err();
        breakdown
    };
    disks(node).iter().map(measure).collect()
}

/// The way to measure a disk. Where the kubelet measures it too, we measure it as the kubelet does.
fn locate(node: &Node, mounts: &Mounts, disk: &Disk) -> Result<Location, Unknown> {
    match disk.roles.0.first() {
        Some(role) => node.host()?.plan.disks[*role as usize].clone(),
        None => mounts.locate(&disk.location.directory),
    }
}

struct DiskScan<'a> {
    location: Location,
    host: &'a Host,
    node: &'a Node,
    table: &'a MountTable,
    disk: &'a Disk<'a>,
    inventory: Result<&'a Inventory, &'a Unknown>,
    owner_names: &'a OwnerNames<'a>,
}

impl DiskScan<'_> {
    fn run(&self, control: &mut WalkControl, breakdown: &mut Breakdown) -> Result<(), Unknown> {
        let mount = &self.location.mount;
        if !LOCAL_TYPES.contains(&mount.fstype.as_str()) {
            return Err(Unknown::because(format!(
                "{} is not known to be a local filesystem, so it is not touched",
                mount.fstype
            )));
        }
        // Try statvfs first. It has a time limit, and the walk would hang on a dead disk.
        self.host.usage_of(&self.location)?;
        let mut totals = self.totals();
        let mut walk = Walk::new(control);
        let starts = self.starts();
        for start in &starts {
            let below = self
                .table
                .iter()
                .filter_map(|other| other.point.strip_prefix(&start.point).ok());
            let other_mounts = below.map(|rest| start.root.join(rest)).collect();
            let start = Start {
                real: self.host.root().local_path(&start.point)?,
                inner: &start.root,
                other_mounts,
                crosses_devices: mount.fstype == "btrfs",
            };
            walk.run(&start, &mut |path, usage| totals.count(path, usage));
        }

        let has = |role| self.disk.roles.0.contains(&role);
        let freed_by = if self.disk.roles.is_guarded(self.node) {
            FreedBy::Eviction
        } else {
            FreedBy::Other("deleting the pod")
        };
        let roles = RuntimeData {
            images: has(Filesystem::Imagefs),
            layers: has(Filesystem::Containerfs),
        };
        let mut parts = parts::of_runtime(&totals, self.inventory, roles, freed_by);
        parts.extend(parts::of_pods(&totals, self.owner_names, freed_by));
        parts.push(match deleted::find(self.host.root(), mount) {
            Ok(DeletedFiles {
                files,
                denied_processes: denied,
            }) => {
                if denied > 0 {
                    breakdown.notes.push(format!(
                        "The open files of {denied} of the processes could not be read."
                    ));
                }
                Part::of(
                    "deleted-but-open",
                    FreedBy::Other("restarting the process"),
                    files,
                )
            }
            Err(why) => Part::unknown("deleted-but-open", &why),
        });
        let shown = |inner: &Path| {
            starts
                .iter()
                .find_map(|start| Some(start.point.join(inner.strip_prefix(&start.root).ok()?)))
        };
        let others = totals.owners.remove(&Class::Other).into_iter().flatten();
        let others = others
            .map(|(inner, usage)| (shown(&inner).unwrap_or(inner).display().to_string(), usage));
        parts.push(Part::of("other", FreedBy::Other("you"), others));

        if walk.unreadable > 0 {
            let paths = count(walk.unreadable.try_into().unwrap_or(usize::MAX), "path");
            breakdown
                .notes
                .push(format!("{paths} could not be read; run as root."));
        }
        if walk.has_too_many_links() {
            let note = "Too many files have several names, so some of them are under unaccounted.";
            breakdown.notes.push(note.to_owned());
        }
        breakdown.is_partial = walk.is_interrupted();
        let df = self.host.usage_of(&self.location)?;
        let used = DiskUsage {
            bytes: signed(df.size.saturating_sub(df.free)),
            inodes: signed(df.inodes.saturating_sub(df.inodes_free)),
        };
        breakdown.settle(parts, used, signed(df.size), signed(df.available));
        breakdown.threshold = self.disk.roles.guard_level(self.node, signed(df.size));
        Ok(())
    }

    /// The mounts that between them show all that can be seen of the filesystem, each part once.
    fn starts(&self) -> Vec<&Mount> {
        let is_on_disk = |mount: &&Mount| mount.is_same_filesystem(&self.location.mount);
        let mut mounts: Vec<&Mount> = self.table.iter().filter(is_on_disk).collect();
        mounts.sort_by_key(|mount| mount.root.components().count());
        let mut starts: Vec<&Mount> = Vec::new();
        for mount in mounts {
            if !starts
                .iter()
                .any(|start| mount.root.starts_with(&start.root))
                && self.table.holding(&mount.point) == Some(mount)
            {
                starts.push(mount);
            }
        }
        starts
    }

    fn totals(&self) -> FileTotals {
        let mut totals = FileTotals::default();
        let mut classify = |class, directory: &Path| {
            if let Some(inner) = self.inner_path(directory) {
                totals.directories.push((class, inner));
            }
        };
        if let Ok(logs) = &self.node.logs {
            classify(Class::Logs, &logs.directory);
        }
        classify(Class::EmptyDirs, &self.node.root_dir.join("pods"));
        if let Ok(storage) = self.node.runtime_storage() {
            classify(Class::Runtime, &storage.root);
            for directory in storage.images.iter().chain(&storage.store) {
                classify(Class::Runtime, directory);
            }
        }
        if let Some(snapshots) = self.node.docker_image_store() {
            classify(Class::Runtime, &snapshots.directory);
        }
        totals
    }

    /// Where a directory is within this filesystem, if it is on it.
    fn inner_path(&self, directory: &Path) -> Option<PathBuf> {
        let resolved = self.host.resolve(directory).ok()?;
        let mount = self.table.holding(&resolved);
        let mount = mount.filter(|mount| mount.is_same_filesystem(&self.location.mount))?;
        Some(mount.root.join(resolved.strip_prefix(&mount.point).ok()?))
    }
}
