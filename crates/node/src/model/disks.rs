//! Which directory sits on which filesystem, and which thresholds guard it.

use evictcast_signals::{Filesystem, Layout, Observation, Resource, Sample, Signal, Threshold};

use crate::model::node::Node;
use crate::model::placement::Placement;

/// One filesystem, however many mounts it has.
pub struct Disk<'a> {
    pub location: &'a Placement,
    pub roles: Roles,
    /// What it holds, and where.
    pub directories: Vec<(&'static str, &'a Placement)>,
}

pub fn disks(node: &Node) -> Vec<Disk<'_>> {
    let names = ["root-dir", "images", "writable layers"];
    let roles = Filesystem::ALL.into_iter().zip(names);
    let roles = roles.map(|(role, name)| (Some(role), name, node.disk(role).ok()));

    let others = [
        (None, "logs", node.logs.as_ref().ok()),
        (None, "Docker's layers", node.docker_image_store()),
    ];
    let mut disks: Vec<Disk> = Vec::new();
    for (role, name, location) in roles
        .chain(others)
        .filter_map(|(role, name, location)| Some((role, name, location?)))
    {
        let is_same = |disk: &Disk| disk.location.mount.is_same_filesystem(&location.mount);
        let disk = match disks.iter().position(is_same) {
            Some(index) => &mut disks[index],
            None => disks.push_mut(Disk {
                location,
                roles: Roles(Vec::new()),
                directories: Vec::new(),
            }),
        };
        disk.roles.0.extend(role);
        if disk
            .directories
            .iter()
            .all(|(_, other)| other.directory != location.directory)
        {
            disk.directories.push((name, location));
        }
    }
    disks
}

/// What one filesystem is to the kubelet.
pub struct Roles(pub Vec<Filesystem>);

/// The filesystems of a node on another machine, of which only the layout is known.
pub fn reported_disks(node: &Node) -> Vec<Roles> {
    use Filesystem::{Containerfs, Imagefs, Nodefs};
    let layout = if node.is_remote() { node.layout } else { None };
    let groups: &[&[Filesystem]] = match layout {
        None => &[],
        Some(Layout::Single) => &[&Filesystem::ALL],
        Some(Layout::Dedicated) => &[&[Nodefs], &[Imagefs, Containerfs]],
        Some(_) => &[&[Nodefs, Containerfs], &[Imagefs]],
    };
    groups.iter().map(|roles| Roles(roles.to_vec())).collect()
}

impl Roles {
    pub fn thresholds(&self, node: &Node) -> Vec<Threshold> {
        let mut thresholds = node.thresholds();
        let is_here = |signal: Signal| {
            signal
                .filesystem()
                .is_some_and(|role| self.0.contains(&role))
        };
        thresholds.retain(|threshold| is_here(threshold.signal()));
        // Leave out a threshold that the kubelet copied from another on the same disk.
        thresholds.retain(|threshold| !threshold.copied_from().is_some_and(is_here));
        thresholds
    }

    /// The most bytes that any threshold keeps free.
    pub(crate) fn guard_level(&self, node: &Node, capacity: i64) -> Option<i64> {
        let thresholds = self.thresholds(node).into_iter();
        let on_bytes =
            thresholds.filter(|threshold| threshold.signal().resource() == Resource::Storage);
        on_bytes.map(|threshold| threshold.level(capacity)).max()
    }

    pub fn is_guarded(&self, node: &Node) -> bool {
        self.guard_level(node, 0).is_some()
    }

    /// Its bytes as the kubelet sees them. A disk with no role is not measured.
    pub fn observation(&self, sample: &Sample) -> Option<Observation> {
        sample.get(self.0.first()?.bytes()).observation()
    }

    /// How full it may get before the kubelet evicts.
    pub fn percent_full_at_eviction(&self, node: &Node, sample: &Sample) -> Option<f64> {
        let capacity = self.observation(sample)?.capacity;
        let available = self.guard_level(node, capacity)?;
        Some(
            Observation {
                available,
                capacity,
            }
            .percent_full(),
        )
    }
}
