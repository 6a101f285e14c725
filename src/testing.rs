//! What the unit tests share.

#[path = "../tests/support/tree.rs"]
mod tree;

use std::path::Path;
use std::sync::Arc;

use proptest::test_runner::{Config, RngSeed};
pub use tree::*;

use crate::discover::settings::Overrides;
use crate::discover::{self, Node};
use crate::host::Host;
use crate::host::filesystem::Usage;

pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(10147), failure_persistence: None, ..Config::default() }
}

/// A disk of this many GiB, half full.
pub fn half_full(gib: u64) -> Usage {
    Usage { size: gib << 30, free: gib << 29, available: gib << 29, inodes: 1000, inodes_free: 500 }
}

pub fn node_of(host: &Host) -> Node {
    Node::discover(host, &discover::scan(host), &Overrides::default(), None)
}

impl Tree {
    /// The tree as a host whose every disk is 100Gi and half full.
    pub fn host(&self) -> Host {
        self.host_with(|_| half_full(100))
    }

    /// The tree as a host with these figures for each mount point.
    pub fn host_with(&self, usage: impl Fn(&Path) -> Usage + Send + Sync + 'static) -> Host {
        let root = self.path().to_owned();
        let statvfs =
            move |path: &Path| Ok(usage(&Path::new("/").join(path.strip_prefix(&root).unwrap())));
        Host::new(self.path()).with_statvfs(Arc::new(statvfs))
    }
}
