//! Kubelet versions, and every difference between them as a named fact.
//!
//! No other module compares version numbers.

use std::fmt;
use std::str::FromStr;

use crate::signal::Signal;
use crate::units::ParseError;

/// A minor release of Kubernetes. It parses from `1.34`, `v1.34.3`, `1.30.4+k3s1` and the like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    minor: u16,
}

impl Version {
    /// The newest release whose behaviour is known. It stands in for an unknown version.
    pub const NEWEST: Self = Self::minor(37);

    /// The release `1.minor`.
    pub const fn minor(minor: u16) -> Self {
        Self { minor }
    }

    /// Whether this release, with its default feature gates, behaves as the fact says.
    pub fn has(self, fact: Fact) -> bool {
        fact.releases().contains(&self.minor)
    }

    /// Whether this release has the signal at all.
    pub fn observes(self, signal: Signal) -> bool {
        match signal {
            Signal::ContainerfsBytes | Signal::ContainerfsInodes => {
                self.has(Fact::ContainerfsSignals)
            }
            Signal::Pids => self.has(Fact::PidSignal),
            _ => true,
        }
    }
}

impl FromStr for Version {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        text.trim_start_matches(['v', 'V'])
            .strip_prefix("1.")
            .and_then(|rest| rest.split(['.', '-', '+']).next()?.parse().ok())
            .map(Self::minor)
            .ok_or_else(|| ParseError::new(text, "a kubelet version", "write it like 1.34"))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.minor)
    }
}

macro_rules! facts {
    (@last) => { u16::MAX };
    (@last $last:literal) => { $last };
    ($($(#[$doc:meta])+ $fact:ident: from $first:literal $(to $last:literal)?,)+) => {
        /// Something that only some kubelet releases do.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Fact {
            $($(#[$doc])+ $fact,)+
        }

        impl Fact {
            fn releases(self) -> std::ops::RangeInclusive<u16> {
                match self {
                    $(Self::$fact => $first..=facts!(@last $($last)?),)+
                }
            }
        }
    };
}

facts! {
    /// On cgroup v2 the root's usage is `MemTotal − MemFree`, not `anon + file`.
    RootUsageFromMeminfo: from 0 to 28,
    /// Huge pages are taken off `memory.available`, unless `HugepageAwareEviction` is off.
    HugepagesAreUnavailable: from 37,
    /// The PID limit is the smaller of `pid_max` and `threads-max`, not `pid_max` alone.
    PidLimitHeedsThreadsMax: from 24,
    /// The kubelet drives Docker itself unless `--container-runtime=remote` is given.
    Dockershim: from 0 to 23,
    /// `--container-runtime` is a flag.
    ContainerRuntimeFlag: from 0 to 26,
    /// `containerRuntimeEndpoint` is a field of the configuration file.
    RuntimeEndpointField: from 27,
    /// The containerfs signals exist.
    ContainerfsSignals: from 29,
    /// cgroup v1 is refused unless `failCgroupV1` is false.
    RefusesCgroupV1: from 35,
    /// `pid.available` is a signal.
    PidSignal: from 14,
    /// A percentage over 100 is refused. The limit was 10,000% before.
    PercentagesEndAt100: from 21,
    /// A hand-set `allocatableMemory.available` parses but is never met.
    HandSetAllocatableIsInert: from 11 to 20,
    /// The default hard thresholds apply only when `--config` is given.
    DefaultsNeedConfigFile: from 26,
    /// `imagefs.inodesFree<5%` is one of the defaults.
    DefaultImagefsInodes: from 30,
    /// `mergeDefaultEvictionSettings` is a field.
    MergeDefaultsField: from 33,
    /// `/configz` and `/pods` have rights of their own, and no longer need `nodes/proxy`.
    FineGrainedAuthorization: from 33,
    /// `podLogsDir` is a field.
    PodLogsDirField: from 30,
    /// `imageMaximumGCAge` is a field.
    ImageMaximumAgeField: from 29,
    /// `--config-dir` is a flag.
    DropIns: from 28,
    /// Each drop-in gets the defaults before it is merged, and they overwrite earlier values.
    DropInsAreDefaulted: from 28 to 28,
    /// A `null` in a drop-in deletes the value. Kubelet 1.29.4 keeps it.
    DropInNullDeletes: from 32,
    /// k3s and RKE2 configure the kubelet by flags, not by a drop-in directory.
    K3sPassesFlags: from 0 to 31,
    /// The defaults are applied again after the drop-ins.
    DefaultsAfterDropIns: from 32,
    /// One threshold is chosen, not one resource. Before, a hard threshold always beat a soft one.
    ChoosesOneThreshold: from 11,
    /// The check after node-level reclaim includes the minimum reclaim.
    ReclaimCheckHeedsMinimum: from 22,
    /// A containerfs threshold reclaims before it evicts.
    ContainerfsReclaims: from 32,
    /// Priority takes part in ranking.
    RanksByPriority: from 11,
    /// Memory ranking uses the pod's working set, not the sum of its containers'.
    RanksByPodWorkingSet: from 14,
    /// PID ranking uses the count of processes, after priority.
    RanksByProcesses: from 19,
    /// A pod that is both static and critical is never evicted.
    CriticalStaticPodsAreExempt: from 12,
    /// No static or critical pod is ever evicted.
    CriticalPodsAreExempt: from 17,
    /// A pod's overhead counts toward its request.
    OverheadCounts: from 18,
    /// Sidecars' and pod-level requests count.
    SidecarAndPodRequestsCount: from 34,
    /// A pod's storage limit counts writable layers on a dedicated imagefs too.
    PodLimitCountsDedicatedLayers: from 21,
    /// Sidecars are held to their own storage limits.
    SidecarStorageLimits: from 37,
    /// MemoryPressure no longer lets a pod in when another condition is True as well.
    AnyOtherPressureRejects: from 17,
    /// A victim gets at least one second.
    GraceIsAtLeastOneSecond: from 22,
    /// A grace period of zero reads as unset, so a hard eviction waits out the pod's own.
    ZeroGraceMeansPodsOwn: from 22 to 30,
    /// The preStop hook is bounded by the eviction's grace period, not the pod's.
    EvictionGraceBoundsPreStop: from 28,
    /// A hard eviction asks for one second.
    HardEvictionsAskOneSecond: from 31,
    /// A soft eviction never gives more than the pod's own grace period.
    SoftGraceCappedByPod: from 32,
    /// An eviction's message names the resource as pods do, and the containers over their request.
    MessagesNameContainers: from 11,
    /// It also gives the threshold and what was available. 1.25.3 does not; 1.26 is unconfirmed.
    MessagesGiveThreshold: from 26,
    /// Images found at the start count as new.
    RestartRenewsImages: from 29,
    /// A pod stays Terminating until its dead containers are gone.
    DeadContainersBlockDeletion: from 0 to 21,
    /// A Guaranteed pod's OOM score adjustment is -997, not -998.
    GuaranteedOomScoreIs997: from 20,
    /// The memory manager runs unless its feature gate is off.
    MemoryManager: from 22,
    /// An emptyDir in memory is mounted with its `sizeLimit` as its size, so it cannot outgrow
    /// that.
    MemoryVolumesAreSized: from 22,
    /// A Job's back-off grows to ten minutes, not six. The release of this change is unconfirmed.
    JobBackoffReachesTenMinutes: from 28,
}

impl Fact {
    /// The newest release, as far as is known, that behaves as the fact says.
    pub fn newest(self) -> Version {
        Version::minor(*self.releases().end()).min(Version::NEWEST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_parse_as_distributions_write_them() {
        for text in [
            "1.30",
            "v1.30.4",
            "1.30.4-1.1",
            "v1.30.4+k3s1",
            "v1.30.4-eks-a737599",
            "1.30+",
        ] {
            assert_eq!(text.parse(), Ok(Version::minor(30)), "{text}");
        }
        for text in ["", "30", "2.0", "1.", "1.x", "latest"] {
            assert!(text.parse::<Version>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_fact_holds_from_its_first_release_to_its_last() {
        let holds = |minor| Version::minor(minor).has(Fact::HandSetAllocatableIsInert);
        assert_eq!([10, 11, 20, 21].map(holds), [false, true, true, false]);
        assert!(Version::minor(99).has(Fact::ContainerfsSignals));
    }
}
