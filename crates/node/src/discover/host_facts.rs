//! Facts about the machine that decide whether a kubelet starts, and what its settings come to.

use std::path::PathBuf;

use evictcast_signals::Allocatable;
use evictcast_signals::Key;
use evictcast_signals::Origin;
use evictcast_signals::Policy;
use evictcast_signals::Refusal;
use evictcast_signals::Resource;

use super::runtime::Storage;
use super::version::KubeletRelease;
use crate::host::Host;
use crate::host::cgroup::Hierarchy;
use crate::host::filesystem::Location;
use crate::host::memory::MemoryCapacity;
use crate::host::numbers::read_number;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostFacts {
    pub memory: Result<MemoryCapacity, String>,
    pub nodefs_size: Result<i64, String>,
    /// The swap devices in use.
    pub swaps: Result<Vec<String>, String>,
    /// What `vm.min_free_kbytes` keeps back, in bytes.
    pub min_free: Result<i64, String>,
    /// The root cgroup's active page cache.
    pub active_file: Result<i64, String>,
    /// The directory that the runtime reports as imagefs, if it does not exist.
    pub missing_imagefs: Option<PathBuf>,
    hierarchy: Option<Hierarchy>,
}

impl HostFacts {
    pub fn read(host: &Host, nodefs: &Result<Location, String>, storage: Option<&Storage>) -> Self {
        let swaps = host.read_text("/proc/swaps").map(|text| {
            let devices = text.lines().skip(1).filter_map(|line| line.split_whitespace().next());
            devices.map(str::to_owned).collect()
        });
        let hierarchy = host.timed("/sys/fs/cgroup", |root, _| Hierarchy::detect(root));
        Self {
            memory: host
                .timed("/proc/meminfo", |root, _| MemoryCapacity::read(root))
                .map_err(String::from),
            nodefs_size: nodefs.clone().and_then(|nodefs| Ok(host.size_of(nodefs)?)),
            swaps: swaps.map_err(String::from),
            min_free: host
                .timed("/proc/sys/vm/min_free_kbytes", |root, path| {
                    Ok(read_number(root, path)?.saturating_mul(1024))
                })
                .map_err(String::from),
            active_file: hierarchy
                .clone()
                .and_then(|found| {
                    host.timed("/sys/fs/cgroup", move |root, _| found.active_file(root))
                })
                .map_err(String::from),
            missing_imagefs: storage.and_then(|storage| missing_imagefs(host, storage)),
            hierarchy: hierarchy.ok(),
        }
    }

    pub fn unread(why: &str) -> Self {
        let why = || why.to_owned();
        Self {
            memory: Err(why()),
            nodefs_size: Err(why()),
            swaps: Err(why()),
            min_free: Err(why()),
            active_file: Err(why()),
            missing_imagefs: None,
            hierarchy: None,
        }
    }

    /// The node's allocatable memory and ephemeral storage under these settings.
    pub fn allocatable(&self, policy: &Policy) -> [(Resource, Result<Allocatable, String>); 2] {
        let memory = self.memory.clone().map(|memory| (memory.total, memory.hugepages));
        let storage = self.nodefs_size.clone().map(|size| (size, 0));
        [(Resource::Memory, memory), (Resource::Storage, storage)].map(|(resource, figures)| {
            let figures = match policy.doubt() {
                Some(doubt) => Err(doubt.to_owned()),
                None => {
                    figures.map(|(capacity, huge)| policy.allocatable(resource, capacity, huge))
                }
            };
            (resource, figures)
        })
    }

    /// Everything that would stop a kubelet with these settings from starting here.
    ///
    /// `kubelet` is `None` on a machine that has none. Swap and cgroup v1 are not reported there.
    pub fn refusals(&self, policy: &Policy, kubelet: Option<&KubeletRelease>) -> Vec<Refusal> {
        let mut refusals = policy.refusals().to_vec();
        for (resource, figures) in self.allocatable(policy) {
            // Without isolation the kubelet gives the node no ephemeral storage to reserve.
            if resource == Resource::Memory || policy.setting(Key::LocalStorageIsolation).is_on() {
                refusals.extend(figures.ok().and_then(|figures| figures.refusal));
            }
        }
        let Some(release) = kubelet else { return refusals };
        let mut refuse_if = |holds: bool, key: Key, cause: &str| {
            let setting = policy.setting(key);
            if holds && setting.is_on() && *setting.origin() != Origin::Unknown {
                refusals.push(Refusal::new(setting.origin(), key, cause));
            }
        };
        let has_swap = self.swaps.as_ref().is_ok_and(|swaps| !swaps.is_empty());
        refuse_if(has_swap, Key::FailSwapOn, "swap is on; turn it off, or set this to false");
        let refuses_v1 =
            !release.is_assumed || *policy.setting(Key::FailCgroupV1).origin() != Origin::Default;
        let cause = "the node has cgroup v1; boot with cgroup v2, or set this to false";
        refuse_if(refuses_v1 && self.hierarchy == Some(Hierarchy::V1), Key::FailCgroupV1, cause);
        refusals
    }
}

/// A runtime that has never run has no directories yet, and that is no fault.
fn missing_imagefs(host: &Host, storage: &Storage) -> Option<PathBuf> {
    let has_run = || host.exists(storage.root.join("io.containerd.metadata.v1.bolt")) == Ok(true);
    let directory = storage.images.first()?;
    (host.exists(directory) == Ok(false) && (storage.is_proxied || has_run()))
        .then(|| directory.clone())
}
