//! `memory.available` and `allocatableMemory.available`.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use evictcast_signals::{Fact, Key, Observation, Policy, Reading, Resource};

use super::cgroup::{Hierarchy, pods_cgroups};
use super::numbers::StatFile;
use super::root::{ReadError, Root};

/// Even on a slow node, a kubelet has set up its cgroups this long after it started.
const START_UP: Duration = Duration::from_secs(120);
/// The kernel rounds a limit down to whole pages.
const LARGEST_PAGE: i64 = 64 << 10;

/// How one kubelet measures memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryRules {
    usage_from_meminfo: bool,
    subtracts_hugepages: bool,
    /// Empty if pods get no cgroup of their own.
    pods_cgroups: Vec<PathBuf>,
    /// The kubelet's `/proc/PID/cgroup`.
    membership: Option<String>,
    kubelet_started: Option<SystemTime>,
    /// What the kubelet's limit on the pods' cgroup keeps back.
    reserved: i64,
}

/// The figures of `/proc/meminfo` that do not follow the load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryCapacity {
    pub total: i64,
    pub hugepages: i64,
}

impl MemoryCapacity {
    pub fn read(root: &Root) -> Result<Self, ReadError> {
        Self::of(&StatFile::read(root, "/proc/meminfo")?)
    }

    fn of(meminfo: &StatFile) -> Result<Self, ReadError> {
        let total = meminfo.get("MemTotal")?;
        if total == 0 {
            return Err(meminfo.garbled("MemTotal is zero"));
        }
        // `Hugetlb` covers every page size, but kernels before 4.16 lack it.
        let hugepages = match (meminfo.find("Hugetlb")?, meminfo.find("HugePages_Total")?) {
            (Some(bytes), _) => bytes,
            (None, Some(pages)) if pages > 0 => pages.saturating_mul(meminfo.get("Hugepagesize")?),
            (None, _) => 0,
        };
        Ok(Self { total, hugepages })
    }
}

impl MemoryRules {
    pub fn new(policy: &Policy, membership: Option<String>, started: Option<SystemTime>) -> Self {
        let text = |key| policy.setting(key).text();
        let has_pods_cgroup = policy.setting(Key::CgroupsPerQos).is_on();
        let paths = pods_cgroups(text(Key::CgroupRoot), text(Key::CgroupDriver));
        Self {
            usage_from_meminfo: policy.version().has(Fact::RootUsageFromMeminfo),
            subtracts_hugepages: policy.subtracts_hugepages(),
            pods_cgroups: if has_pods_cgroup {
                paths.into()
            } else {
                Vec::new()
            },
            membership,
            kubelet_started: started,
            reserved: policy.reserved(Resource::Memory),
        }
    }

    pub fn node(&self, root: &Root) -> Result<Reading, ReadError> {
        let hierarchy = Hierarchy::detect(root)?;
        let is_machine = self.check_top(root, hierarchy)?;
        let meminfo = StatFile::read(root, "/proc/meminfo")?;
        let MemoryCapacity { total, hugepages } = MemoryCapacity::of(&meminfo)?;

        let working_set = if hierarchy == Hierarchy::V2 && is_machine {
            // After `rootStatsFromMeminfo` in runc's cgroup library.
            let stat = StatFile::read(root, hierarchy.top().join("memory.stat"))?;
            let usage = if self.usage_from_meminfo {
                total - meminfo.get("MemFree")?
            } else {
                stat.get("anon")?.saturating_add(stat.get("file")?)
            };
            usage.saturating_sub(stat.get("inactive_file")?).max(0)
        } else {
            hierarchy.working_set(root, &hierarchy.top())?
        };

        let mut available = total - working_set;
        if self.subtracts_hugepages && hugepages > 0 {
            available = available.saturating_sub(hugepages).max(0);
        }
        // The eviction manager rebuilds capacity from the two, so huge pages shrink it as well.
        Ok(Reading::Known(Observation {
            available,
            capacity: available + working_set,
        }))
    }

    pub fn allocatable(&self, root: &Root, now: SystemTime) -> Result<Reading, ReadError> {
        let hierarchy = Hierarchy::detect(root)?;
        let Some(cgroup) = self.find_pods(root, hierarchy)? else {
            self.check_top(root, hierarchy)?;
            return Ok(Reading::Absent("there is no kubepods cgroup".into()));
        };
        let Some(capacity) = hierarchy.limit(root, &cgroup)? else {
            return Ok(Reading::Absent("the kubepods cgroup has no limit".into()));
        };
        // A new kubelet runs `enforceNodeAllocatableCgroups` before its first pass, so it never
        // sees a lower limit that the last kubelet left. Raising the limit cannot fail; lowering it
        // can.
        if let Some(started) = self.kubelet_started
            && now.duration_since(started).is_ok_and(|age| age < START_UP)
            && capacity + LARGEST_PAGE
                < MemoryCapacity::read(root)?
                    .total
                    .saturating_sub(self.reserved)
        {
            let why = "the kubelet is starting, and has yet to raise the kubepods cgroup's limit";
            return Ok(Reading::Unreadable(why.into()));
        }
        let available = capacity - hierarchy.working_set(root, &cgroup)?;
        Ok(Reading::Known(Observation {
            available,
            capacity,
        }))
    }

    /// A change of driver can leave an old cgroup behind, so one with a limit is preferred.
    pub(crate) fn find_pods(
        &self,
        root: &Root,
        hierarchy: Hierarchy,
    ) -> Result<Option<PathBuf>, ReadError> {
        let mut found = Vec::new();
        for path in self
            .pods_cgroups
            .iter()
            .map(|path| hierarchy.top().join(path))
        {
            if root.exists(&path)? {
                found.push(path);
            }
        }
        if found.len() > 1 {
            found.sort_by_key(|path| hierarchy.limit(root, path) == Ok(None));
        }
        Ok(found.into_iter().next())
    }

    /// Whether the top cgroup is the machine's. It is an error if it is not the node's either.
    ///
    /// A node that is itself a container, as in kind, has that container's cgroup as its root. We
    /// tell it from our own container by finding the kubelet or its pods inside it.
    fn check_top(&self, root: &Root, hierarchy: Hierarchy) -> Result<bool, ReadError> {
        if hierarchy.top_is_machine(root)? {
            return Ok(true);
        }
        let membership = self.membership.as_deref().unwrap_or_default();
        if self.find_pods(root, hierarchy)?.is_some() || hierarchy.holds(root, membership)? {
            return Ok(false);
        }
        let why = "is a container's own cgroup, not the node's; mount the host's / and name it \
                   with --host-root";
        Err(ReadError::invalid(hierarchy.top(), why))
    }
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use evictcast_formats::base::unknown::Unknown;
    use evictcast_signals::{Layers, Origin, Version};
    use evictcast_testkit::tree::Tree;

    use super::*;

    fn read(tree: &Tree, minor: u16, membership: &str) -> Result<(i64, i64), Unknown> {
        let policy = Policy::merge(&Layers::new(Version::minor(minor)));
        let rules = MemoryRules::new(&policy, Some(membership.to_owned()), None);
        let seen = rules.node(&Root::new(tree.path()))?.observation().unwrap();
        Ok((seen.available / 1024, seen.capacity / 1024))
    }

    fn v2() -> Tree {
        Tree::new()
            .file(
                "/proc/meminfo",
                "MemTotal: 100 kB\nMemFree: 20 kB\nHugetlb: 8 kB\n",
            )
            .file(
                "/sys/fs/cgroup/memory.stat",
                "anon 40960\nfile 30720\ninactive_file 10240\n",
            )
    }

    #[test]
    fn the_v2_root_is_measured_as_each_version_measures_it() {
        let figures = [28, 29, 37].map(|minor| read(&v2(), minor, "").unwrap());
        assert_eq!(figures, [(30, 100), (40, 100), (32, 92)]);
    }

    #[test]
    fn our_own_containers_cgroup_is_never_taken_for_the_nodes() {
        let v2 = v2().file("/sys/fs/cgroup/memory.current", "20480");
        let v1 = Tree::new()
            .file(
                "/sys/fs/cgroup/memory/memory.stat",
                "total_inactive_file 0\n",
            )
            .file("/sys/fs/cgroup/memory/notify_on_release", "0");
        for (tree, kubelet) in [
            (&v2, "0::/../../system.slice"),
            (&v1, "4:memory:/system.slice"),
        ] {
            for membership in ["", kubelet] {
                assert!(
                    read(tree, 34, membership)
                        .unwrap_err()
                        .to_string()
                        .contains("container's own cgroup")
                );
            }
        }
    }

    #[test]
    fn a_node_that_is_a_container_is_measured_by_its_own_cgroup() {
        let node = || v2().file("/sys/fs/cgroup/memory.current", "20480");
        let with_kubelet = node().file("/sys/fs/cgroup/kubelet.slice/memory.stat", "");
        assert_eq!(
            read(&with_kubelet, 34, "0::/kubelet.slice\n"),
            Ok((90, 100))
        );
        let with_pods = node().file("/sys/fs/cgroup/kubepods.slice/memory.stat", "");
        assert_eq!(
            read(&with_pods, 34, "0::/../../kubelet.slice\n"),
            Ok((90, 100))
        );
    }

    #[test]
    fn a_lower_limit_that_the_last_kubelet_left_is_unknown_while_the_new_one_starts() {
        let capacity = |limit_mib: i64, age| {
            let tree = v2()
                .file("/proc/meminfo", "MemTotal: 1048576 kB\n")
                .file("/sys/fs/cgroup/kubepods/memory.stat", "inactive_file 0\n")
                .file("/sys/fs/cgroup/kubepods/memory.current", "0")
                .file(
                    "/sys/fs/cgroup/kubepods/memory.max",
                    (limit_mib << 20).to_string(),
                );
            let mut layers = Layers::new(Version::NEWEST);
            layers.flag(Key::KubeReserved, Some("memory=124Mi"), Origin::Override);
            let rules = MemoryRules::new(&Policy::merge(&layers), None, Some(UNIX_EPOCH));
            let now = UNIX_EPOCH + Duration::from_secs(age);
            let reading = rules.allocatable(&Root::new(tree.path()), now).unwrap();
            reading.observation().map(|seen| seen.capacity >> 20)
        };
        let seen = [
            capacity(500, 5),
            capacity(900, 5),
            capacity(1000, 5),
            capacity(500, 120),
        ];
        assert_eq!(seen, [None, Some(900), Some(1000), Some(500)]);
    }

    #[test]
    fn a_garbled_figure_is_an_error_and_never_zero() {
        for stat in [
            "",
            "anon 1\nfile 1\n",
            "anon x\nfile 1\ninactive_file 0",
            "anon -1\nfile 1",
        ] {
            let error = read(&v2().file("/sys/fs/cgroup/memory.stat", stat), 34, "").unwrap_err();
            assert!(
                error
                    .to_string()
                    .starts_with("/sys/fs/cgroup/memory.stat: is garbled"),
                "{error}"
            );
        }
    }

    #[test]
    fn procfs_reads_the_same_total() {
        use procfs::FromRead;
        let theirs = procfs::Meminfo::from_file("/proc/meminfo")
            .unwrap()
            .mem_total;
        let ours = MemoryCapacity::read(&Root::new("/".as_ref()))
            .unwrap()
            .total;
        assert_eq!(ours, theirs.cast_signed());
    }
}
