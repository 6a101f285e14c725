//! The memory cgroup hierarchy, v1 or v2, read as cAdvisor's `setMemoryStats` reads it.
//!
//! cgroups-rs cannot do this job. It wants files that the root cgroup of v2 lacks, and it reports a
//! failed read as zero, so a full node would look empty.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use super::memory::MemoryRules;
use super::numbers::{StatFile, read_limit, read_number};
use super::root::{ReadCause, ReadError, Root, optional};

const MOUNT: &str = "/sys/fs/cgroup";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hierarchy {
    V1,
    V2,
}

impl Hierarchy {
    pub(crate) fn detect(root: &Root) -> Result<Self, ReadError> {
        for hierarchy in [Self::V2, Self::V1] {
            if root.exists(hierarchy.top().join("memory.stat"))? {
                return Ok(hierarchy);
            }
        }
        if root.exists(Self::V1.top())? {
            return Err(ReadError::new(
                Self::V1.top().join("memory.stat"),
                ReadCause::Missing,
            ));
        }
        let why = "has no memory.stat: the memory cgroup is not mounted there, or is turned off";
        Err(ReadError::invalid(MOUNT, why))
    }

    /// The directory of the topmost cgroup that can be seen.
    pub(crate) fn top(self) -> PathBuf {
        match self {
            Self::V1 => Path::new(MOUNT).join("memory"),
            Self::V2 => MOUNT.into(),
        }
    }

    /// Whether the top is the machine's root cgroup, and not that of some container.
    pub(crate) fn top_is_machine(self, root: &Root) -> Result<bool, ReadError> {
        let has = |name| root.exists(self.top().join(name));
        Ok(match self {
            Self::V2 => !has("memory.current")?,
            // Every v1 cgroup has `notify_on_release`. Only the root has `release_agent`, and
            // only the root can take no limit.
            Self::V1 => {
                (has("release_agent")? || !has("notify_on_release")?)
                    && optional(self.limit(root, &self.top()))?.flatten().is_none()
            }
        })
    }

    /// Whether the process with this `/proc/PID/cgroup` is in the visible part of the hierarchy.
    pub(crate) fn holds(self, root: &Root, membership: &str) -> Result<bool, ReadError> {
        let path = cgroup_in(membership, if self == Self::V1 { "memory" } else { "" });
        path.map_or(Ok(false), |path| root.exists(self.top().join(path)))
    }

    pub(crate) fn limit(self, root: &Root, cgroup: &Path) -> Result<Option<i64>, ReadError> {
        let name = if self == Self::V1 {
            "memory.limit_in_bytes"
        } else {
            "memory.max"
        };
        read_limit(root, cgroup.join(name))
    }

    pub(crate) fn active_file(self, root: &Root) -> Result<i64, ReadError> {
        let name = if self == Self::V1 {
            "total_active_file"
        } else {
            "active_file"
        };
        StatFile::read(root, self.top().join("memory.stat"))?.get(name)
    }

    /// What counts against a cgroup's limit and cannot be reclaimed: anonymous memory, tmpfs, and
    /// on v2 the kernel's own. What the cgroup could still move to swap is taken off.
    pub(crate) fn unreclaimable(
        self,
        root: &Root,
        cgroup: &Path,
        swap_free: i64,
    ) -> Result<i64, ReadError> {
        let stat = StatFile::read(root, cgroup.join("memory.stat"))?;
        let sum = |names: [&str; 3]| {
            names.into_iter().try_fold(0_i64, |sum, name| {
                Ok::<_, ReadError>(sum.saturating_add(stat.get(name)?))
            })
        };
        // The pages of a tmpfs are on the anonymous lists, although they count as cache.
        if self == Self::V1 {
            return sum([
                "total_active_anon",
                "total_inactive_anon",
                "total_unevictable",
            ]);
        }
        let held = read_number(root, cgroup.join("memory.current"))?
            - sum(["active_file", "inactive_file", "slab_reclaimable"])?;
        let swap_room = || {
            let allowed = read_limit(root, cgroup.join("memory.swap.max"))
                .ok()?
                .unwrap_or(i64::MAX);
            Some(
                (allowed - read_number(root, cgroup.join("memory.swap.current")).ok()?)
                    .clamp(0, swap_free),
            )
        };
        Ok(held
            .saturating_sub((swap_free > 0).then(swap_room).flatten().unwrap_or(0))
            .max(0))
    }

    /// Usage less inactive file pages. The v2 root has no usage file, so this cannot read it.
    pub(crate) fn working_set(self, root: &Root, cgroup: &Path) -> Result<i64, ReadError> {
        let (usage, inactive) = match self {
            Self::V1 => ("memory.usage_in_bytes", "total_inactive_file"),
            Self::V2 => ("memory.current", "inactive_file"),
        };
        let inactive = StatFile::read(root, cgroup.join("memory.stat"))?.get(inactive)?;
        Ok((read_number(root, cgroup.join(usage))? - inactive).max(0))
    }
}

/// A process's cgroup under one controller, from its `/proc/PID/cgroup`. The v2 hierarchy has no
/// name. It is `None` if that is outside the part of the hierarchy that we can see.
pub(crate) fn cgroup_in<'a>(membership: &'a str, controller: &str) -> Option<&'a Path> {
    let path = membership.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        controllers
            .split(',')
            .any(|name| name == controller)
            .then_some(path)
    });
    let path = Path::new(path?.trim_start_matches('/'));
    let is_outside = path.components().any(|part| part == Component::ParentDir);
    if is_outside { None } else { Some(path) }
}

/// Each pod's cgroup, by uid. After `GetPodContainerName`, it is `pod<uid>` in the top cgroup, or
/// in that of the pod's QoS class.
pub(crate) fn pod_cgroups(root: &Root, top: &Path) -> Result<BTreeMap<String, PathBuf>, ReadError> {
    let mut found = BTreeMap::new();
    let mut parents = vec![top.to_owned()];
    while let Some(parent) = parents.pop() {
        for name in root.directories(&parent)? {
            let path = parent.join(&name);
            let name = name.to_string_lossy();
            // systemd's names spell out the ancestors, and have `_` for the uid's `-`.
            let last_part = match name.strip_suffix(".slice") {
                Some(slice) => slice.rsplit('-').next().unwrap_or(slice).replace('_', "-"),
                None => name.into_owned(),
            };
            if let Some(uid) = last_part.strip_prefix("pod") {
                found.insert(uid.to_owned(), path);
            } else if parent == top {
                parents.push(path);
            }
        }
    }
    Ok(found)
}

/// The cgroup of every pod on the node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodCgroups {
    pub(crate) hierarchy: Hierarchy,
    pub(crate) by_uid: BTreeMap<String, PathBuf>,
}

impl PodCgroups {
    pub fn read(root: &Root, rules: &MemoryRules) -> Result<Self, ReadError> {
        let hierarchy = Hierarchy::detect(root)?;
        let top = rules.find_pods(root, hierarchy)?;
        let top = top.ok_or_else(|| ReadError::invalid(MOUNT, "has no kubepods cgroup"))?;
        Ok(Self {
            hierarchy,
            by_uid: pod_cgroups(root, &top)?,
        })
    }
}

/// The cgroups in a pod's, by container id. They are named like `ID` or `cri-containerd-ID.scope`.
pub(crate) fn container_cgroups(
    root: &Root,
    pod: &Path,
) -> Result<BTreeMap<String, PathBuf>, ReadError> {
    let named = root.directories(pod)?.into_iter().filter_map(|name| {
        // CRI-O's monitor has a cgroup with its container's id.
        let text = name.to_str().filter(|text| !text.contains("conmon"))?;
        Some((
            text.trim_end_matches(".scope")
                .rsplit('-')
                .next()?
                .to_owned(),
            pod.join(&name),
        ))
    });
    Ok(named.collect())
}

/// Where the pods cgroup may be, relative to the top, with the configured driver's path first.
///
/// Both are tried, because from 1.31 the runtime's driver overrides the kubelet's.
pub(crate) fn pods_cgroups(cgroup_root: &str, driver: &str) -> [PathBuf; 2] {
    let names = cgroup_root
        .split('/')
        .filter(|name| !name.is_empty())
        .chain(["kubepods"]);
    let mut cgroupfs = PathBuf::new();
    let mut systemd = PathBuf::new();
    let mut unit = String::new();
    for name in names {
        cgroupfs.push(name);
        // After `ToSystemd`: a slice's name spells out its ancestors, joined by dashes.
        unit = format!("{unit}-{}", name.replace('-', "_"));
        systemd.push(format!("{}.slice", &unit[1..]));
    }
    if driver == "systemd" {
        [systemd, cgroupfs]
    } else {
        [cgroupfs, systemd]
    }
}

#[cfg(test)]
mod tests {
    use cgroups_rs::memory::MemController;
    use evictcast_testkit::tree::{Tree, recordings};

    use super::*;

    #[test]
    fn the_pods_cgroup_follows_the_cgroup_root_and_driver() {
        assert_eq!(
            pods_cgroups("", "cgroupfs"),
            ["kubepods", "kubepods.slice"].map(Path::new)
        );
        let nested = [
            "a_b.slice/a_b-c.slice/a_b-c-kubepods.slice",
            "a-b/c/kubepods",
        ];
        assert_eq!(pods_cgroups("/a-b/c", "systemd"), nested.map(Path::new));
    }

    #[test]
    fn cgroups_rs_reads_the_same_figures_below_the_root() {
        for recording in recordings() {
            let root = Root::new(&recording.join("snapshot/root"));
            let hierarchy = Hierarchy::detect(&root).unwrap();
            let paths = pods_cgroups("", "").map(|path| hierarchy.top().join(path));
            let pods = paths
                .iter()
                .find(|path| root.exists(path).unwrap())
                .unwrap();

            let is_v2 = hierarchy == Hierarchy::V2;
            // The snapshots lack three files that cgroups-rs insists on.
            let copy = Tree::new().copy(&root.join(pods), "/".as_ref());
            let copy = ["/memory.high", "/memory.low", "/memory.min"]
                .iter()
                .fold(copy, |copy, name| copy.file(name, "0"));
            let theirs = MemController::new(copy.path().into(), is_v2).memory_stat();
            let inactive = if is_v2 {
                theirs.stat.inactive_file
            } else {
                theirs.stat.total_inactive_file
            };
            let working_set = (theirs.usage_in_bytes - inactive).cast_signed();
            assert_eq!(hierarchy.working_set(&root, pods), Ok(working_set));
            assert_eq!(
                hierarchy.limit(&root, pods),
                Ok(Some(theirs.limit_in_bytes))
            );
        }
    }

    /// This is why cgroups-rs does not read the signal: a full node would look empty.
    #[test]
    fn cgroups_rs_takes_the_v2_root_to_use_nothing() {
        let recording = recordings()
            .into_iter()
            .find(|path| path.ends_with("pids"))
            .unwrap();
        let top = Tree::new().copy(&recording.join("snapshot/root/sys/fs/cgroup"), "/".as_ref());
        // It panics without these, which the root also lacks.
        let limits = ["/memory.high", "/memory.low", "/memory.max", "/memory.min"];
        let top = limits.iter().fold(top, |top, name| top.file(name, "0"));
        assert_eq!(
            MemController::new(top.path().into(), true)
                .memory_stat()
                .usage_in_bytes,
            0
        );
    }
}
