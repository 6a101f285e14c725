//! The kubelet's eviction signals, and the conditions, resources and filesystems they belong to.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A figure that the kubelet compares with its thresholds.
///
/// The order is also our tie-break between thresholds, where the kubelet's is arbitrary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Signal {
    /// Total memory less the root cgroup's working set.
    Memory,
    /// The pods cgroup's limit less its working set.
    AllocatableMemory,
    /// Bytes available where the kubelet's root-dir is.
    NodefsBytes,
    /// Inodes free where the kubelet's root-dir is.
    NodefsInodes,
    /// Bytes available where the runtime keeps images.
    ImagefsBytes,
    /// Inodes free where the runtime keeps images.
    ImagefsInodes,
    /// Bytes available where the runtime keeps writable layers.
    ContainerfsBytes,
    /// Inodes free where the runtime keeps writable layers.
    ContainerfsInodes,
    /// The kernel's task limit less the threads that exist.
    Pids,
}

pub(crate) const SIGNAL_COUNT: usize = 9;

impl Signal {
    /// Every signal, in order.
    pub const ALL: &[Self] = &[
        Self::Memory,
        Self::AllocatableMemory,
        Self::NodefsBytes,
        Self::NodefsInodes,
        Self::ImagefsBytes,
        Self::ImagefsInodes,
        Self::ContainerfsBytes,
        Self::ContainerfsInodes,
        Self::Pids,
    ];

    /// The name that the kubelet's settings use, such as `memory.available`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory.available",
            Self::AllocatableMemory => "allocatableMemory.available",
            Self::NodefsBytes => "nodefs.available",
            Self::NodefsInodes => "nodefs.inodesFree",
            Self::ImagefsBytes => "imagefs.available",
            Self::ImagefsInodes => "imagefs.inodesFree",
            Self::ContainerfsBytes => "containerfs.available",
            Self::ContainerfsInodes => "containerfs.inodesFree",
            Self::Pids => "pid.available",
        }
    }

    /// The signal with exactly this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|signal| signal.name() == name)
    }

    /// What the signal counts.
    pub fn resource(self) -> Resource {
        match self {
            Self::Memory | Self::AllocatableMemory => Resource::Memory,
            Self::NodefsBytes | Self::ImagefsBytes | Self::ContainerfsBytes => Resource::Storage,
            Self::NodefsInodes | Self::ImagefsInodes | Self::ContainerfsInodes => Resource::Inodes,
            Self::Pids => Resource::Pids,
        }
    }

    /// The node condition that a met threshold on this signal raises.
    pub fn condition(self) -> Condition {
        match self.resource() {
            Resource::Memory => Condition::MemoryPressure,
            Resource::Storage | Resource::Inodes => Condition::DiskPressure,
            Resource::Pids => Condition::PidPressure,
        }
    }

    /// The filesystem that the signal measures, if it measures one.
    pub fn filesystem(self) -> Option<Filesystem> {
        Filesystem::ALL
            .into_iter()
            .find(|fs| self == fs.bytes() || self == fs.inodes())
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Serialize for Signal {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Signal {
    fn deserialize<D: Deserializer<'de>>(field: D) -> Result<Self, D::Error> {
        let name = String::deserialize(field)?;
        Self::named(&name).ok_or_else(|| serde::de::Error::custom("there is no such signal"))
    }
}

/// What a node can run short of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    /// Bytes of memory.
    Memory,
    /// Bytes of disk.
    Storage,
    /// Inodes.
    Inodes,
    /// Process ids, which threads use up too.
    Pids,
}

impl Resource {
    /// Every resource, in order.
    pub const ALL: [Self; 4] = [Self::Memory, Self::Storage, Self::Inodes, Self::Pids];

    /// The signals that count this resource, in order.
    pub fn signals(self) -> impl Iterator<Item = Signal> {
        Signal::ALL
            .iter()
            .copied()
            .filter(move |signal| signal.resource() == self)
    }

    /// Whether a pod can request it. Inodes and PIDs cannot be requested.
    pub fn can_be_requested(self) -> bool {
        matches!(self, Self::Memory | Self::Storage)
    }

    /// The name in the kubelet's messages, such as `ephemeral-storage`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Storage => "ephemeral-storage",
            Self::Inodes => "inodes",
            Self::Pids => "pids",
        }
    }
}

/// The role that a filesystem plays for the kubelet. One disk can play all three.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Filesystem {
    /// Holds the kubelet's root-dir.
    Nodefs,
    /// Holds the runtime's images.
    Imagefs,
    /// Holds the containers' writable layers.
    Containerfs,
}

impl Filesystem {
    /// Every role, in order.
    pub const ALL: [Self; 3] = [Self::Nodefs, Self::Imagefs, Self::Containerfs];

    /// The prefix of its signals' names.
    pub fn name(self) -> &'static str {
        match self {
            Self::Nodefs => "nodefs",
            Self::Imagefs => "imagefs",
            Self::Containerfs => "containerfs",
        }
    }

    /// Its `.available` signal.
    pub fn bytes(self) -> Signal {
        match self {
            Self::Nodefs => Signal::NodefsBytes,
            Self::Imagefs => Signal::ImagefsBytes,
            Self::Containerfs => Signal::ContainerfsBytes,
        }
    }

    /// Its `.inodesFree` signal.
    pub fn inodes(self) -> Signal {
        match self {
            Self::Nodefs => Signal::NodefsInodes,
            Self::Imagefs => Signal::ImagefsInodes,
            Self::Containerfs => Signal::ContainerfsInodes,
        }
    }
}

/// How the three filesystem roles are spread over disks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    /// Everything is on nodefs.
    Single,
    /// Images and writable layers share a filesystem that is not nodefs.
    Dedicated,
    /// Images are apart from writable layers, which only CRI-O can do.
    Split,
}

impl Layout {
    /// The layout of a node whose roles are on these devices.
    pub fn of<D: PartialEq>(nodefs: &D, imagefs: &D, containerfs: &D) -> Self {
        if imagefs != containerfs {
            Self::Split
        } else if imagefs != nodefs {
            Self::Dedicated
        } else {
            Self::Single
        }
    }
}

/// A node condition that eviction thresholds control.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    /// Raised by the two memory signals.
    MemoryPressure,
    /// Raised by bytes and inodes of any filesystem.
    DiskPressure,
    /// Raised by `pid.available`.
    PidPressure,
}

impl Condition {
    /// Every condition, in the order of a Node's status.
    pub const ALL: &[Self] = &[Self::MemoryPressure, Self::DiskPressure, Self::PidPressure];

    /// The condition's type in a Node's status.
    pub fn name(self) -> &'static str {
        match self {
            Self::MemoryPressure => "MemoryPressure",
            Self::DiskPressure => "DiskPressure",
            Self::PidPressure => "PIDPressure",
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
