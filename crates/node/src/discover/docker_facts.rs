//! What the doctor needs to know of a host whose runtime is Docker.

use std::path::{Path, PathBuf};

use evictcast_formats::base::unknown::Unknown;

use super::disks::Mounts;
use super::runtime::{Daemons, Docker, Runtime};
use crate::model::placement::Placement;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DockerFacts {
    pub settings: Result<Docker, Unknown>,
    /// Where Docker's containerd keeps its snapshots.
    pub snapshots: Result<Placement, Unknown>,
    /// The data-root of Docker's running containers, if that is not the configured one.
    pub old_root: Option<PathBuf>,
}

impl DockerFacts {
    pub fn read(daemons: &Daemons, mounts: &Mounts, runtime: &Runtime) -> Self {
        let settings = daemons.docker();
        let snapshots = settings
            .clone()
            .and_then(|docker| Ok(mounts.locate(&docker.snapshots?)?.placement()));
        let storage = runtime.storage.as_ref().ok();
        let configured_root = storage.and_then(|storage| daemons.host.resolve(&storage.root).ok());
        let old_root = configured_root.and_then(|root| old_root(mounts, &root));
        Self {
            settings,
            snapshots,
            old_root,
        }
    }

    /// Where Docker's layers are, if it keeps them in containerd's image store.
    pub(crate) fn containerd_store(&self) -> Option<&Placement> {
        if self.settings.as_ref().ok()?.uses_containerd_store != Ok(true) {
            return None;
        }
        self.snapshots.as_ref().ok()
    }
}

/// Each running container has a mount at `<data-root>/overlay2/<id>/merged`.
fn old_root(mounts: &Mounts, configured: &Path) -> Option<PathBuf> {
    let merged = mounts
        .table()
        .ok()?
        .iter()
        .filter(|mount| mount.point.ends_with("merged"));
    let layers = merged.filter_map(|mount| mount.point.ancestors().nth(2));
    let roots: Vec<&Path> = layers
        .filter(|layers| layers.ends_with("overlay2"))
        .filter_map(Path::parent)
        .collect();
    if roots.iter().any(|root| root.starts_with(configured)) {
        return None;
    }
    roots.first().map(|root| root.to_path_buf())
}
