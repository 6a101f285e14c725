//! Which filesystem a directory is on. It only describes, and gives no way to measure.

use std::path::{Path, PathBuf};

use evictcast_formats::base::unknown::Unknown;
use evictcast_signals::Layout;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    /// The directory as it is configured.
    pub directory: PathBuf,
    pub mount: MountedDisk,
    /// Whether the kubelet asks ZFS itself about it.
    pub asks_zfs: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MountedDisk {
    pub point: PathBuf,
    /// The device, as in `/dev/sda1`.
    pub source: String,
    pub fstype: String,
    /// The kernel's device number, which only a host's mount table has.
    pub number: Option<String>,
}

impl MountedDisk {
    /// Bind mounts share a device number. btrfs subvolumes may share only their source.
    pub fn is_same_filesystem(&self, other: &Self) -> bool {
        let has_same_source = self.source == other.source;
        match (&self.number, &other.number) {
            (Some(ours), Some(theirs)) => {
                ours == theirs || (has_same_source && self.source.starts_with("/dev/"))
            }
            _ => has_same_source,
        }
    }
}

impl Placement {
    /// As an agent or a scenario describes it.
    pub fn described(directory: &Path, point: &Path, device: &str, fstype: &str) -> Self {
        let mount = MountedDisk {
            point: point.to_owned(),
            source: device.to_owned(),
            fstype: fstype.to_owned(),
            number: None,
        };
        Self {
            directory: directory.to_owned(),
            mount,
            asks_zfs: false,
        }
    }
}

/// For each of `Filesystem::ALL`, where it is or why that is unknown.
pub type Filesystems = [Result<Placement, Unknown>; 3];

/// `None` unless all three are known.
pub fn layout_of(filesystems: &Filesystems) -> Option<Layout> {
    let [Ok(nodefs), Ok(imagefs), Ok(containerfs)] = filesystems else {
        return None;
    };
    let all = [nodefs, imagefs, containerfs];
    let device = |placement: &Placement| {
        all.iter()
            .position(|other| other.mount.is_same_filesystem(&placement.mount))
    };
    Some(Layout::of(
        &device(nodefs),
        &device(imagefs),
        &device(containerfs),
    ))
}
