//! Reads a directory as a host, for the tests of this crate and of those above it.

use std::path::Path;
use std::sync::Arc;

use crate::discover;
use crate::discover::settings::Overrides;
use crate::host::Host;
use crate::host::filesystem::Usage;
use crate::model::node::Node;

/// A disk of this many GiB, half full.
pub fn half_full(gib: u64) -> Usage {
    Usage {
        size: gib << 30,
        free: gib << 29,
        available: gib << 29,
        inodes: 1000,
        inodes_free: 500,
    }
}

pub fn node_of(host: &Host) -> Node {
    Node::discover(host, &discover::scan(host), &Overrides::default(), None)
}

/// A directory that holds a host's files. It has no disks, so their figures are made up.
pub trait HostTree: AsRef<Path> {
    /// The tree as a host whose every disk is 100Gi and half full.
    fn host(&self) -> Host {
        self.host_with(|_| half_full(100))
    }

    /// The tree as a host with these figures for each mount point.
    fn host_with(&self, usage: impl Fn(&Path) -> Usage + Send + Sync + 'static) -> Host {
        let root = self.as_ref().to_owned();
        let statvfs = move |path: &Path| {
            let mount_point = Path::new("/").join(path.strip_prefix(&root).unwrap_or(path));
            Ok(usage(&mount_point))
        };
        Host::new(self.as_ref()).with_statvfs(Arc::new(statvfs))
    }
}

impl<Directory: AsRef<Path>> HostTree for Directory {}
