//! Reads how much of each memory limit is used, from the cgroups of pods and containers.
//!
//! Finding and opening a cgroup costs many times as much as reading it, so its files stay open.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::path::Path;

use evictcast_formats::kube::pod_cgroup::{has_own_limit, memory_limit, pod_limit};
use evictcast_formats::kube::pod_list::ListedPod;
use nix::unistd::{SysconfVar, sysconf};

use super::cgroup::{Hierarchy, PodCgroups, container_cgroups};
use super::memory::MemoryRules;
use super::numbers::StatFile;
use super::root::Root;

/// A meter keeps up to four files open, and half of all that we may open stays free for the rest.
const OPEN_FILES_PER_METER: i64 = 8;
/// The kernel keeps a page for each open file, and charges it to us.
const MOST_KEPT_OPEN: i64 = 500;

/// A container of a pod, or the whole pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodPart {
    pub uid: String,
    /// It is empty for the whole pod.
    pub container: String,
}

/// What the cgroup of a pod or a container says of its memory.
#[derive(Debug, PartialEq, Eq)]
pub struct CgroupMemory {
    pub unreclaimable: i64,
    /// Its `memory.high`.
    pub throttled_at: Option<i64>,
}

#[derive(Default)]
pub struct MemoryMeters(BTreeMap<PodPart, Meter>);

/// A cgroup that has a limit. A container that restarts or is resized is another.
#[derive(PartialEq)]
struct Limited {
    /// `None` for a whole pod.
    container_id: Option<String>,
    limit: i64,
}

struct Meter {
    limited: Limited,
    hierarchy: Hierarchy,
    /// The cgroup's directory, as a root of its own.
    cgroup: Root,
    throttled_at: Option<i64>,
}

impl MemoryMeters {
    /// A cgroup may go at any moment. It is then left out, and the kubelet's figure stands in.
    pub fn read(
        &mut self,
        root: &Root,
        rules: &MemoryRules,
        pods: &[ListedPod],
    ) -> BTreeMap<PodPart, CgroupMemory> {
        let mut found = BTreeMap::new();
        let swap_free = StatFile::read(root, "/proc/meminfo").and_then(|all| all.find("SwapFree"));
        let Ok(swap_free) = swap_free else {
            return found;
        };
        let cgroups = LazyCell::new(|| PodCgroups::read(root, rules).ok());
        let most_kept_open = most_kept_open();
        let mut before = std::mem::take(&mut self.0);
        for (part, limited) in pods.iter().flat_map(limited_parts) {
            let meter = match before.remove(&part) {
                Some(meter) if meter.limited == limited => Some(meter),
                _ => cgroups.as_ref().and_then(|cgroups| {
                    let keeps_open = self.0.len() + before.len() < most_kept_open;
                    Meter::open(root, cgroups, &part.uid, limited, keeps_open)
                }),
            };
            if let Some(meter) = meter
                && let Some(memory) = meter.read(swap_free.unwrap_or(0))
            {
                found.insert(part.clone(), memory);
                self.0.insert(part, meter);
            }
        }
        found
    }
}

impl Meter {
    fn open(
        root: &Root,
        cgroups: &PodCgroups,
        uid: &str,
        limited: Limited,
        keeps_open: bool,
    ) -> Option<Self> {
        let mut cgroup = root.within(&root.resolve(cgroups.by_uid.get(uid)?).ok()?);
        if let Some(id) = &limited.container_id {
            let inner = container_cgroups(&cgroup, Path::new("/"))
                .ok()?
                .remove(id)?;
            cgroup = cgroup.within(&inner);
        }
        // The file says `max` if there is no such level, and cgroup v1 has no file.
        let high = cgroup.read_text("/memory.high").ok();
        if keeps_open {
            cgroup = cgroup.keeping_files_open();
        }
        Some(Self {
            limited,
            hierarchy: cgroups.hierarchy,
            cgroup,
            throttled_at: high.and_then(|text| text.trim().parse().ok()),
        })
    }

    fn read(&self, swap_free: i64) -> Option<CgroupMemory> {
        let held = self
            .hierarchy
            .unreclaimable(&self.cgroup, Path::new("/"), swap_free);
        Some(CgroupMemory {
            unreclaimable: held.ok()?,
            throttled_at: self.throttled_at,
        })
    }
}

fn most_kept_open() -> usize {
    let allowed = sysconf(SysconfVar::OPEN_MAX).ok().flatten().unwrap_or(0);
    let meters = (allowed / OPEN_FILES_PER_METER).min(MOST_KEPT_OPEN);
    meters.try_into().unwrap_or(0)
}

fn limited_parts(listed: &ListedPod) -> Vec<(PodPart, Limited)> {
    let mut parts = Vec::new();
    if listed.is_finished() {
        return parts;
    }
    let mut add = |container: &str, container_id, limit| {
        let part = PodPart {
            uid: listed.uid.clone(),
            container: container.to_owned(),
        };
        parts.push((
            part,
            Limited {
                container_id,
                limit,
            },
        ));
    };
    if has_own_limit(&listed.pod)
        && let Some(limit) = pod_limit(&listed.pod)
    {
        add("", None, limit);
    }
    for container in &listed.pod.containers {
        if let Some(limit) = memory_limit(&container.limits)
            && let Some(status) = listed.container(&container.name)
            && status.is_running
            && status.id.is_some()
        {
            add(&container.name, status.id.clone(), limit);
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use evictcast_formats::kube::pod_list;
    use evictcast_testkit::kubelet::pod;
    use evictcast_testkit::tree::Tree;
    use serde_json::json;

    use super::*;
    use crate::testing::{HostTree, node_of};

    const POD: &str = "/sys/fs/cgroup/kubepods/poduid-web";

    fn with_container(tree: Tree, id: &str, used: i64) -> Tree {
        let stat = "active_file 10\ninactive_file 20\nslab_reclaimable 0\n";
        tree.file(format!("{POD}/{id}/memory.stat"), stat)
            .file(format!("{POD}/{id}/memory.current"), used.to_string())
    }

    #[test]
    fn a_meter_follows_its_container_through_growth_an_exit_and_a_restart() {
        let tree = with_container(Tree::with_kubelet(""), "first", 130);
        let host = tree.host();
        let node = node_of(&host);
        let mut meters = MemoryMeters::default();
        let mut read = |id: &str| {
            let status = json!({
                "name": "app",
                "containerID": format!("containerd://{id}"),
                "state": {"running": {}},
            });
            let patch = json!({"kind": "Pod", "status": {"containerStatuses": [status]}});
            let web = pod("web", json!({"limits": {"memory": "1Gi"}}), patch);
            let pods = pod_list::parse(&web.to_string()).unwrap();
            let found = meters.read(host.root(), &node.host().unwrap().plan.memory, &pods);
            found
                .into_values()
                .last()
                .map(|memory| memory.unreclaimable)
        };
        assert_eq!(read("first"), Some(100));
        let tree = with_container(tree, "first", 530);
        assert_eq!(read("first"), Some(500));
        let tree = with_container(tree, "second", 31);
        assert_eq!(read("second"), Some(1));
        let _tree = tree.remove(&format!("{POD}/second"));
        assert_eq!(read("second"), None);
    }
}
