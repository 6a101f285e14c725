//! What pods have left on the host: directories, mounts, cgroups and processes.
//!
//! A volume may be hung, so nothing below a pod's own directory is ever opened or even looked up.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::pod_list::ListedPod;
use procfs_core::FromRead;
use procfs_core::process::Stat;

use super::disks::Mounts;
use super::runtime::RuntimeKind;
use crate::host::Host;
use crate::host::cgroup::{Hierarchy, PodCgroups, container_cgroups};
use crate::host::mounts::Mount;
use crate::host::processes::is_confined;
use crate::host::root::{ReadError, Root, optional};
use crate::model::node::Node;

/// The most cgroups that are searched in one pod, and the most processes that are named.
const MAX_CGROUPS: usize = 256;
const MAX_NAMED: usize = 64;

/// Each part is by pod uid, or is the reason why it could not be read.
pub struct PodLeftovers {
    host: Host,
    pub pods_directory: PathBuf,
    pub directories: Result<BTreeSet<String>, Unknown>,
    /// The table is long, and matters only for a pod that is stuck or gone, so it is read on
    /// demand.
    mounts: OnceCell<Result<BTreeMap<String, Vec<Mount>>, Unknown>>,
    cgroups: Result<PodCgroups, Unknown>,
    /// Where the runtime has a directory for each container.
    containers: Result<PathBuf, Unknown>,
}

#[derive(Clone, Debug)]
pub struct Task {
    pub pid: i32,
    pub name: String,
    /// The letter that `ps` shows.
    pub state: char,
}

/// A pod's cgroup.
#[derive(Clone, Debug)]
pub struct Cgroup {
    pub path: PathBuf,
    pub working_set: Option<i64>,
    pub tasks: Result<Tasks, Unknown>,
}

#[derive(Clone, Debug, Default)]
pub struct Tasks {
    pub count: usize,
    /// The first few that we can see.
    pub named: Vec<Task>,
}

impl PodLeftovers {
    /// Read these before the list of pods, or a pod that starts in between looks like an orphan.
    pub fn read(host: &Host, node: &Node) -> Self {
        let pods_directory = node.root_dir.join("pods");
        let directories = host.timed(&pods_directory, |root, path| root.directories(path));
        let directories = directories.map_err(Unknown::from).map(|names| {
            let names = names.into_iter().filter_map(|name| name.into_string().ok());
            names.filter(|name| name != "lost+found").collect()
        });

        let Ok(host_facts) = node.host() else {
            return Self::unread(host, node);
        };

        let cgroups = PodCgroups::read(host.root(), &host_facts.plan.memory);
        let containers = node.runtime_storage().and_then(|storage| {
            Ok(storage.root.join(
                match node
                    .runtime
                    .ok_or(Unknown::because("the runtime is unknown"))?
                {
                    RuntimeKind::Docker => "containers",
                    RuntimeKind::Containerd => "io.containerd.grpc.v1.cri/containers",
                    RuntimeKind::Crio => "overlay-containers",
                },
            ))
        });
        let cgroups = cgroups.map_err(Unknown::from);
        Self {
            host: host.clone(),
            pods_directory,
            directories,
            mounts: OnceCell::new(),
            cgroups,
            containers,
        }
    }

    /// For a node that we are not on.
    pub fn unread(host: &Host, node: &Node) -> Self {
        let why =
            || Unknown::because("it needs the node's own files; run this on the node, as root");
        Self {
            host: host.clone(),
            pods_directory: node.root_dir.join("pods"),
            directories: Err(why()),
            mounts: Err(why()).into(),
            cgroups: Err(why()),
            containers: Err(why()),
        }
    }

    /// Marks everything unknown if these pods seem to be another node's. They would all look clean.
    pub fn of_node_with(self, pods: &[ListedPod], node: &Node) -> Self {
        let mut uids: BTreeSet<&String> = (self.directories.iter().flatten())
            .chain(
                self.cgroups
                    .iter()
                    .flat_map(|cgroups| cgroups.by_uid.keys()),
            )
            .collect();
        if pods.iter().all(|pod| !uids.contains(&pod.uid)) {
            uids.extend(self.mounts().iter().flat_map(BTreeMap::keys));
        }
        let has_kubelet = node.kubelet_process().is_some();
        // A pod that has finished may have left nothing, but one that runs has.
        let may_have_left_nothing = || uids.is_empty() || pods.iter().all(ListedPod::is_finished);
        if pods.iter().any(|pod| uids.contains(&pod.uid))
            || (has_kubelet && may_have_left_nothing())
        {
            return self;
        }
        let why = || {
            Unknown::because(
                "this host has no trace of these pods; run this on their node, as root",
            )
        };
        Self {
            directories: Err(why()),
            mounts: Err(why()).into(),
            cgroups: Err(why()),
            containers: Err(why()),
            ..self
        }
    }

    fn mounts(&self) -> &Result<BTreeMap<String, Vec<Mount>>, Unknown> {
        self.mounts.get_or_init(|| {
            let real = self
                .host
                .resolve(&self.pods_directory)
                .unwrap_or_else(|_| self.pods_directory.clone());
            let mut by_pod: BTreeMap<String, Vec<Mount>> = BTreeMap::new();
            for mount in Mounts::of_host(&self.host).table()?.iter() {
                if let Some(uid) = mounted_for(&mount.point, &real) {
                    by_pod
                        .entry(uid.to_owned())
                        .or_default()
                        .push(mount.clone());
                }
            }
            Ok(by_pod)
        })
    }

    pub(crate) fn mounts_of(&self, uid: &str) -> Result<&[Mount], Unknown> {
        Ok(self.mounts().as_ref()?.get(uid).map_or(&[], Vec::as_slice))
    }

    pub(crate) fn cgroup_of(&self, uid: &str) -> Result<Option<Cgroup>, Unknown> {
        let cgroups = self.cgroups.as_ref()?;
        let hierarchy = cgroups.hierarchy;
        let Some(path) = cgroups.by_uid.get(uid) else {
            return Ok(None);
        };
        Ok(self.host.timed(path, move |root, path| {
            Ok(root.exists(path)?.then(|| Cgroup {
                path: path.to_owned(),
                working_set: hierarchy.working_set(root, path).ok(),
                tasks: tasks(root, hierarchy, path).map_err(Unknown::from),
            }))
        })?)
    }

    /// Whether the container's cgroup is known to have gone, as it does when the container exits.
    pub fn has_container_gone(&self, uid: &str, id: &str) -> bool {
        let Ok(cgroups) = &self.cgroups else {
            return false;
        };
        let Some(pod) = cgroups.by_uid.get(uid) else {
            return true;
        };
        container_cgroups(self.host.root(), pod).is_ok_and(|all| !all.contains_key(id))
    }

    pub fn cgroups(&self) -> Option<&PodCgroups> {
        self.cgroups.as_ref().ok()
    }

    /// The runtime's directory for a container, if it still has one.
    pub fn container(&self, id: &str) -> Result<Option<PathBuf>, Unknown> {
        let all = self.containers.as_ref()?;
        self.host
            .timed(all, |root, path| root.metadata(path).map(drop))?;
        let path = all.join(id);
        Ok(self.host.exists(&path)?.then_some(path))
    }
}

/// The pod that a mount is for. A raw block volume is published apart, on a file named for the pod.
fn mounted_for<'a>(point: &'a Path, pods_directory: &Path) -> Option<&'a str> {
    match point.strip_prefix(pods_directory) {
        Ok(inside) => inside.iter().next()?.to_str(),
        Err(_) if point.ancestors().nth(2)?.ends_with("volumeDevices/publish") => {
            point.file_name()?.to_str()
        }
        Err(_) => None,
    }
}

fn tasks(root: &Root, hierarchy: Hierarchy, cgroup: &Path) -> Result<Tasks, ReadError> {
    // Seen from another PID namespace, cgroup v2 lists each process as 0, and v1 lists none.
    if hierarchy == Hierarchy::V1 && is_confined(root) {
        let why = "hides its processes from a container; use hostPID";
        return Err(ReadError::invalid(cgroup, why));
    }
    let mut tasks = Tasks::default();
    let mut ahead = vec![cgroup.to_owned()];
    for _ in 0..MAX_CGROUPS {
        let Some(cgroup) = ahead.pop() else {
            return Ok(tasks);
        };
        for name in optional(root.directories(&cgroup))?.unwrap_or_default() {
            ahead.push(cgroup.join(name));
        }
        let pids = optional(root.read_text(cgroup.join("cgroup.procs")))?.unwrap_or_default();
        for pid in pids.lines().filter_map(|pid| pid.parse::<u32>().ok()) {
            tasks.count += 1;
            if tasks.count <= MAX_NAMED {
                let stat = root.read_text(format!("/proc/{pid}/stat")).ok();
                let stat = stat.and_then(|text| Stat::from_read(text.as_bytes()).ok());
                if let Some(stat) = stat {
                    tasks.named.push(Task {
                        pid: stat.pid,
                        name: stat.comm,
                        state: stat.state,
                    });
                }
            }
        }
    }
    match tasks.count {
        0 => Err(ReadError::invalid(
            cgroup,
            format!("holds over {MAX_CGROUPS} cgroups"),
        )),
        _ => Ok(tasks),
    }
}
