//! A filesystem's bytes and inodes, after cAdvisor's `GetVfsStats`.

use std::io;
use std::path::{Path, PathBuf};

use evictcast_formats::base::number::signed;
use evictcast_signals::{Observation, Reading};

use super::mounts::Mount;
use super::root::{ReadError, Root};
use crate::model::placement::Placement;

pub type Statvfs = dyn Fn(&Path) -> io::Result<Usage> + Send + Sync;

/// What `statvfs` says, in bytes and inodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    pub size: u64,
    /// Free bytes, those that only root may use included.
    pub free: u64,
    pub available: u64,
    pub inodes: u64,
    pub inodes_free: u64,
}

/// On macOS these counts have 32 bits.
fn wide(count: impl Into<u64>) -> u64 {
    count.into()
}

pub fn statvfs(path: &Path) -> io::Result<Usage> {
    let stats = nix::sys::statvfs::statvfs(path)?;
    let bytes = |blocks| wide(blocks).saturating_mul(stats.fragment_size());
    Ok(Usage {
        size: bytes(stats.blocks()),
        free: bytes(stats.blocks_free()),
        available: bytes(stats.blocks_available()),
        inodes: wide(stats.files()),
        inodes_free: wide(stats.files_free()),
    })
}

/// A directory of this host, with what it takes to measure its filesystem.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// The directory as it is configured.
    pub directory: PathBuf,
    pub mount: Mount,
    /// The root in which the mount point is named.
    pub root: Root,
    /// Whether the kubelet asks ZFS itself about it.
    pub asks_zfs: bool,
}

impl Location {
    pub fn placement(&self) -> Placement {
        Placement {
            directory: self.directory.clone(),
            mount: self.mount.disk(),
            asks_zfs: self.asks_zfs,
        }
    }

    /// The root filesystem of these types answers from memory, and no mount lies on the way to it.
    /// Any other mount point can be covered by one that hangs.
    pub(crate) fn can_hang(&self) -> bool {
        self.mount.point != Path::new("/") || !matches!(&*self.mount.fstype, "ext4" | "xfs")
    }

    /// Like the kubelet, this measures the mount point.
    pub fn usage(&self, statvfs: &Statvfs) -> Result<Usage, ReadError> {
        let point = &self.mount.point;
        statvfs(&self.root.local_path(point)?).map_err(|error| ReadError::io(point, &error))
    }

    pub fn measure(&self, statvfs: &Statvfs) -> Result<DiskReadings, ReadError> {
        let point = &self.mount.point;
        let usage = self.usage(statvfs)?;
        if usage.size == 0 {
            return Err(ReadError::invalid(point, "reports no size"));
        }
        let known = |available: u64, capacity: u64| Observation {
            available: signed(available),
            capacity: signed(capacity),
        };
        if self.asks_zfs {
            // `GetZfsStats` adds `used`, `avail` and `usedbydataset`. The first and the last are
            // both what statvfs calls used, unless the dataset has snapshots or children.
            let capacity = usage
                .size
                .saturating_add(usage.size.saturating_sub(usage.free));
            let inodes = Reading::Absent("the kubelet reads no inodes on ZFS".into());
            return Ok(DiskReadings {
                bytes: known(usage.available, capacity),
                inodes,
            });
        }
        let inodes = Reading::Known(known(usage.inodes_free, usage.inodes));
        Ok(DiskReadings {
            bytes: known(usage.available, usage.size),
            inodes,
        })
    }
}

/// A filesystem as the kubelet sees it.
pub struct DiskReadings {
    pub bytes: Observation,
    pub inodes: Reading,
}
