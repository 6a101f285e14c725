//! What else the doctor needs to know of a node: where logs go, Docker's settings, and symlinks.

use std::path::Path;
use std::path::PathBuf;

use evictcast_signals::Key;
use evictcast_signals::Policy;

use super::disks::Mounts;
use super::kubelet::Launch;
use super::runtime::Daemons;
use super::runtime::Docker;
use super::runtime::Runtime;
use super::runtime::RuntimeKind;
use crate::host::filesystem::Location;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogAndDockerFacts {
    /// Where container logs really are.
    pub logs: Result<Location, String>,
    /// Set if the runtime is Docker.
    pub docker: Option<Result<Docker, String>>,
    /// Where Docker's containerd keeps its snapshots, if the runtime is Docker.
    pub docker_snapshots: Option<Result<Location, String>>,
    /// The data-root of Docker's running containers, if that is not the configured one.
    pub old_docker_root: Option<PathBuf>,
    /// The root-dir or its `pods` directory, if it is a symlink, with its target.
    pub root_link: Option<(PathBuf, PathBuf)>,
    /// Whether this is a kind or minikube node, which turns eviction off on purpose.
    pub is_sandbox: bool,
}

impl LogAndDockerFacts {
    pub fn read(
        daemons: &Daemons,
        mounts: &Mounts,
        launch: Option<&Launch>,
        policy: &Policy,
        root_dir: &Path,
        runtime: &Runtime,
    ) -> Self {
        let host = daemons.host;
        let is_docker = runtime.kind == Some(RuntimeKind::Docker);
        let docker = is_docker.then(|| daemons.docker());
        let data_root = runtime.storage.clone().map(|storage| storage.root);
        // Under Docker the pod log directory holds only links.
        let logs = if is_docker {
            data_root.clone().map(|root| root.join("containers"))
        } else {
            Ok(policy.setting(Key::PodLogsDir).text().into())
        };
        let is_kind = |launch: &Launch| {
            launch.args.value(&["provider-id"]).is_some_and(|id| id.starts_with("kind://"))
        };
        let link = |path: PathBuf| host.link_target(&path).map(|target| (path, target));
        Self {
            logs: logs.and_then(|directory| mounts.locate(&directory)),
            docker_snapshots: docker.clone().map(|docker| mounts.locate(&docker?.snapshots?)),
            old_docker_root: data_root
                .ok()
                .filter(|_| is_docker)
                .and_then(|root| old_docker_root(mounts, &host.resolve(root).ok()?)),
            root_link: link(root_dir.to_owned()).or_else(|| link(root_dir.join("pods"))),
            is_sandbox: launch.is_some_and(|launch| {
                is_kind(launch) || launch.binary.starts_with("/var/lib/minikube")
            }) || host.exists("/kind/version") == Ok(true),
            docker,
        }
    }

    /// Where Docker's layers are, if it keeps them in containerd's image store.
    pub fn containerd_store(&self) -> Option<&Location> {
        let is_used =
            matches!(&self.docker, Some(Ok(docker)) if docker.uses_containerd_store == Ok(true));
        self.docker_snapshots.as_ref()?.as_ref().ok().filter(|_| is_used)
    }

    pub fn unread(why: &str) -> Self {
        Self {
            logs: Err(why.to_owned()),
            docker: None,
            docker_snapshots: None,
            old_docker_root: None,
            root_link: None,
            is_sandbox: false,
        }
    }
}

/// Each running container has a mount at `<data-root>/overlay2/<id>/merged`.
fn old_docker_root(mounts: &Mounts, configured: &Path) -> Option<PathBuf> {
    let merged = mounts.table().ok()?.iter().filter(|mount| mount.point.ends_with("merged"));
    let layers = merged.filter_map(|mount| mount.point.ancestors().nth(2));
    let roots: Vec<&Path> =
        layers.filter(|layers| layers.ends_with("overlay2")).filter_map(Path::parent).collect();
    let is_moved = !roots.iter().any(|root| root.starts_with(configured));
    roots.first().filter(|_| is_moved).map(|root| root.to_path_buf())
}
