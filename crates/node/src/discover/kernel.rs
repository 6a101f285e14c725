//! The kernel's settings that decide whether a kubelet starts, and how much memory it can use.

use evictcast_formats::base::unknown::Unknown;
use evictcast_signals::{Key, Origin, Policy, Refusal};

use super::version::KubeletRelease;
use crate::host::Host;
use crate::host::cgroup::Hierarchy;
use crate::host::numbers::read_number;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelFacts {
    /// The swap devices in use.
    pub swaps: Result<Vec<String>, Unknown>,
    /// What `vm.min_free_kbytes` keeps back, in bytes.
    pub min_free: Result<i64, Unknown>,
    hierarchy: Option<Hierarchy>,
}

impl KernelFacts {
    pub fn read(host: &Host) -> Self {
        let swaps = host
            .read_text("/proc/swaps")
            .map(|table| swap_devices(&table));
        let min_free_kib = host.timed("/proc/sys/vm/min_free_kbytes", |root, path| {
            read_number(root, path)
        });
        Self {
            swaps: swaps.map_err(Unknown::from),
            min_free: min_free_kib
                .map(|kib| kib.saturating_mul(1024))
                .map_err(Unknown::from),
            hierarchy: host
                .timed("/sys/fs/cgroup", |root, _| Hierarchy::detect(root))
                .ok(),
        }
    }

    pub fn unknown(why: &Unknown) -> Self {
        Self {
            swaps: Err(why.clone()),
            min_free: Err(why.clone()),
            hierarchy: None,
        }
    }

    /// Why a kubelet with these settings would not start on this kernel.
    pub fn refusals(&self, policy: &Policy, release: &KubeletRelease) -> Vec<Refusal> {
        let origin = |key| policy.setting(key).origin();
        let is_known_to_be_on =
            |key| policy.setting(key).is_on() && *origin(key) != Origin::Unknown;
        let mut refusals = Vec::new();

        let key = Key::FailSwapOn;
        if is_known_to_be_on(key) && self.swaps.as_ref().is_ok_and(|swaps| !swaps.is_empty()) {
            let cause = "swap is on; turn it off, or set this to false";
            refusals.push(Refusal::new(origin(key), key, cause));
        }

        // This default changed between versions, so under an assumed version it proves nothing.
        let key = Key::FailCgroupV1;
        let is_guessed = release.is_assumed() && *origin(key) == Origin::Default;
        if is_known_to_be_on(key) && !is_guessed && self.hierarchy == Some(Hierarchy::V1) {
            let cause = "the node has cgroup v1; boot with cgroup v2, or set this to false";
            refusals.push(Refusal::new(origin(key), key, cause));
        }
        refusals
    }
}

fn swap_devices(table: &str) -> Vec<String> {
    let rows = table.lines().skip(1);
    rows.filter_map(|row| row.split_whitespace().next())
        .map(str::to_owned)
        .collect()
}
