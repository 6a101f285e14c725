//! Puts directories on filesystems, by the host's mount table.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use evictcast_formats::base::unknown::Unknown;

use super::runtime::Storage;
use crate::host::Host;
use crate::host::filesystem::Location;
use crate::host::linux::device_number;
use crate::host::mounts::MountTable;
use crate::host::processes::Process;
use crate::host::root::ReadError;

/// One mount namespace: a root and its mount table.
pub struct Mounts {
    host: Host,
    table: Result<MountTable, ReadError>,
}

impl Mounts {
    pub(crate) fn of_host(host: &Host) -> Self {
        let read = |path| host.timed(path, MountTable::read);
        // With hidepid only our own table shows, and on the host that is the same one.
        let table = read("/proc/1/mountinfo").or_else(|error| {
            if host.root().is_own() {
                read("/proc/self/mountinfo")
            } else {
                Err(error)
            }
        });
        Self {
            host: host.clone(),
            table,
        }
    }

    /// The mounts of a process that has a root of its own. `view` is the host at that root.
    pub(crate) fn of_process(host: &Host, view: &Host, process: &Process) -> Option<Self> {
        let table = host
            .timed(process.file("mountinfo"), MountTable::read)
            .ok()?;
        (view.root() != host.root()).then(|| Self {
            host: view.clone(),
            table: Ok(table),
        })
    }

    pub fn table(&self) -> Result<&MountTable, Unknown> {
        self.table.as_ref().map_err(Unknown::unreadable)
    }

    pub fn locate(&self, directory: &Path) -> Result<Location, Unknown> {
        let table = self.table()?;
        let mount = table.holding(&self.host.resolve(directory)?).cloned();
        let mount = mount.ok_or_else(|| {
            Unknown::because(format!(
                "no mount in the table holds {}",
                directory.display()
            ))
        })?;
        let location = Location {
            directory: directory.to_owned(),
            root: self.host.root().clone(),
            asks_zfs: mount.fstype == "zfs" && self.host.exists("/dev/zfs") == Ok(true),
            mount,
        };
        self.check_is_mounted(&location)?;
        Ok(location)
    }

    /// Fails if we run in a container that lacks this mount. We would measure the wrong disk.
    fn check_is_mounted(&self, Location { mount, .. }: &Location) -> Result<(), ReadError> {
        let device = self.host.timed(&mount.point, |root, path| {
            if root.is_live() {
                Ok(Some(root.metadata(path)?.dev()))
            } else {
                Ok(None)
            }
        });
        let seen = device.ok().flatten().and_then(device_number);
        // Major 0 is not checked, since on btrfs and overlayfs stat and the table disagree anyway.
        if seen.is_some_and(|seen| seen != mount.number && !mount.number.starts_with("0:")) {
            let advice = "mount the host's / with its submounts and name it with --host-root";
            let why = format!(
                "is not {} here, as it is on the host; {advice}",
                mount.source
            );
            return Err(ReadError::invalid(&mount.point, why));
        }
        Ok(())
    }

    /// Locates a directory in the kubelet's own mounts, if it has any, and names it as the host
    /// does.
    pub(crate) fn locate_within(
        &self,
        kubelets: Option<&Self>,
        directory: &Path,
    ) -> Result<Location, Unknown> {
        let Some(kubelets) = kubelets else {
            return self.locate(directory);
        };
        let inside = kubelets.locate(directory)?;
        let is_same = |mount: &_| inside.mount.is_same_filesystem(mount);
        let outside = self
            .locate(directory)
            .ok()
            .filter(|location| is_same(&location.mount))
            .or_else(|| {
                let mount = self
                    .table
                    .as_ref()
                    .ok()?
                    .iter()
                    .find(|mount| is_same(mount))?;
                self.locate(&mount.point)
                    .ok()
                    .filter(|location| is_same(&location.mount))
            });
        Ok(Location {
            directory: directory.to_owned(),
            ..outside.unwrap_or(inside)
        })
    }

    /// imagefs and containerfs.
    pub(crate) fn locate_storage(
        &self,
        storage: &Result<Storage, Unknown>,
    ) -> [Result<Location, Unknown>; 2] {
        let images = storage
            .clone()
            .and_then(|storage| self.deepest(&storage.images));
        let apart = storage
            .as_ref()
            .ok()
            .and_then(|storage| storage.containers.as_ref());
        [
            images.clone(),
            apart.map_or(images, |directory| self.locate(directory)),
        ]
    }

    fn deepest(&self, directories: &[PathBuf]) -> Result<Location, Unknown> {
        let mut best = self.locate(&directories[0])?;
        for directory in &directories[1..] {
            // cAdvisor compares these with the mount points as text, so a symlink does not count.
            if let Ok(other) = self.locate(directory)
                && other.mount.point.as_os_str().len() > best.mount.point.as_os_str().len()
                && self.host.link_target(directory).is_none()
            {
                best = other;
            }
        }
        Ok(best)
    }
}
