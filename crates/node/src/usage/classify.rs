//! Sorts the files of one filesystem by what they are and who owns them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use evictcast_signals::DiskUsage;

use super::breakdown::add;

/// Owners past this many in one class are counted together, so that memory stays bounded.
const MAX_OWNERS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    Logs,
    EmptyDirs,
    Runtime,
    Other,
}

#[derive(Default)]
pub(super) struct FileTotals {
    /// The directories of logs, pods and the runtime, by their paths within the filesystem.
    pub directories: Vec<(Class, PathBuf)>,
    /// By class, then by a log directory's name, a pod's uid, or a path within the filesystem.
    pub owners: BTreeMap<Class, BTreeMap<PathBuf, DiskUsage>>,
}

impl FileTotals {
    pub(super) fn count(&mut self, path: &Path, usage: DiskUsage) {
        let (class, owner) = self.classify(path);
        let owners = self.owners.entry(class).or_default();
        let owner = if owners.len() < MAX_OWNERS || owners.contains_key(&owner) {
            owner
        } else {
            PathBuf::new()
        };
        add(owners.entry(owner).or_default(), usage);
    }

    /// The first directory that claims the path has it.
    fn classify(&self, path: &Path) -> (Class, PathBuf) {
        let claim = |(class, directory): &(Class, PathBuf)| {
            let mut parts = path.strip_prefix(directory).ok()?.iter();
            let first = parts.next().unwrap_or_default();
            // The runtime's directories are named for layers, which only the runtime can place.
            let owner = if *class == Class::Runtime {
                PathBuf::new()
            } else {
                PathBuf::from(first)
            };
            let is_claimed = *class != Class::EmptyDirs
                || parts.take(2).eq(["volumes", "kubernetes.io~empty-dir"]);
            is_claimed.then_some((*class, owner))
        };
        // Most of a node's data is under these two, so group it one level deeper there.
        let depth = if path.starts_with("/var/lib") || path.starts_with("/var/log") {
            4
        } else {
            3
        };
        let other = || (Class::Other, path.iter().take(depth).collect());
        self.directories
            .iter()
            .find_map(claim)
            .unwrap_or_else(other)
    }
}
