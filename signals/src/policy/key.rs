//! The kubelet settings that bear on eviction: their names, syntax and defaults.
//!
//! Defaults follow `SetDefaults_KubeletConfiguration` and `NewKubeletFlags` in 1.36.

use crate::version::{Fact, Version};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A map whose flag form joins each key to its value with this character.
    Map(char),
    /// A map of booleans, the only one that flags merge into instead of replacing.
    Gates,
    List,
    /// A list of `NODE:RESOURCE=QUANTITY`.
    NumaLimits,
    Duration,
    Int32,
    Int64,
    Switch,
    Text,
}

macro_rules! keys {
    ($(
        $key:ident: $field:literal, $flag:literal, $kind:expr, $default:literal, $help:literal;
    )+) => {
        /// One kubelet setting.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Key {
            $(#[doc = $help] $key,)+
        }

        impl Key {
            /// Every setting that is read.
            pub const ALL: &[Self] = &[$(Self::$key,)+];

            fn row(self) -> Row {
                use Kind::*;
                match self {
                    $(Self::$key => Row {
                        field: $field, flag: $flag, kind: $kind, default: $default, help: $help,
                    },)+
                }
            }
        }
    };
}

struct Row {
    field: &'static str,
    flag: &'static str,
    kind: Kind,
    default: &'static str,
    help: &'static str,
}

// Field, flag, syntax, default and help. An empty field or flag means that there is none.
keys! {
    EvictionHard: "evictionHard", "eviction-hard", Map('<'), "",
        "Thresholds that evict at once, such as `memory.available<100Mi,nodefs.available<10%`";
    EvictionSoft: "evictionSoft", "eviction-soft", Map('<'), "",
        "Thresholds that evict after a grace period";
    EvictionSoftGracePeriod: "evictionSoftGracePeriod", "eviction-soft-grace-period", Map('='), "",
        "How long a soft threshold must stay met, such as `memory.available=1m30s`";
    EvictionMinimumReclaim: "evictionMinimumReclaim", "eviction-minimum-reclaim", Map('='), "",
        "How far past its threshold a signal must recover, such as `nodefs.available=5%`";
    TransitionPeriod: "evictionPressureTransitionPeriod", "eviction-pressure-transition-period",
        Duration, "5m0s", "How long a condition stays True after its last met threshold";
    MaxPodGracePeriod: "evictionMaxPodGracePeriod", "eviction-max-pod-grace-period", Int32, "0",
        "Seconds that the victim of a soft threshold gets to stop";
    MergeDefaults: "mergeDefaultEvictionSettings", "", Switch, "false",
        "Whether hard thresholds missing from the file keep their defaults";
    KubeReserved: "kubeReserved", "kube-reserved", Map('='), "",
        "Resources kept back for Kubernetes daemons, such as `memory=500Mi`";
    SystemReserved: "systemReserved", "system-reserved", Map('='), "",
        "Resources kept back for the system";
    RootDir: "", "root-dir", Text, "/var/lib/kubelet",
        "The kubelet's directory, whose filesystem is nodefs";
    PodLogsDir: "podLogsDir", "", Text, "/var/log/pods", "Where container logs are written";
    RuntimeEndpoint: "containerRuntimeEndpoint", "container-runtime-endpoint", Text,
        "unix:///run/containerd/containerd.sock", "The socket that tells which runtime is in use";
    ContainerRuntime: "", "container-runtime", Text, "", "`docker` or `remote`, up to kubelet 1.26";
    EnforceNodeAllocatable: "enforceNodeAllocatable", "enforce-node-allocatable", List, "pods",
        "Which cgroups get a limit";
    KubeReservedCgroup: "kubeReservedCgroup", "kube-reserved-cgroup", Text, "",
        "The cgroup that `kube-reserved` enforcement limits";
    SystemReservedCgroup: "systemReservedCgroup", "system-reserved-cgroup", Text, "",
        "The cgroup that `system-reserved` enforcement limits";
    AllocatableIgnoresEviction: "", "experimental-allocatable-ignore-eviction", Switch, "false",
        "Whether allocatable leaves out the hard thresholds";
    CgroupsPerQos: "cgroupsPerQOS", "cgroups-per-qos", Switch, "true",
        "Whether pods get a cgroup tree of their own";
    CgroupDriver: "cgroupDriver", "cgroup-driver", Text, "cgroupfs", "`cgroupfs` or `systemd`";
    CgroupRoot: "cgroupRoot", "cgroup-root", Text, "", "The parent of the pods cgroup";
    KernelMemcgNotification: "kernelMemcgNotification", "kernel-memcg-notification", Switch,
        "false", "Whether the kernel wakes the kubelet at a memory threshold, on cgroup v1";
    LocalStorageIsolation: "localStorageCapacityIsolation", "local-storage-capacity-isolation",
        Switch, "true", "Whether pods are held to their own storage limits";
    ImageGcHigh: "imageGCHighThresholdPercent", "image-gc-high-threshold", Int32, "85",
        "Percent of imagefs in use at which image GC starts";
    ImageGcLow: "imageGCLowThresholdPercent", "image-gc-low-threshold", Int32, "80",
        "Percent of imagefs in use that image GC aims for";
    ImageMinimumAge: "imageMinimumGCAge", "minimum-image-ttl-duration", Duration, "2m0s",
        "Age below which an image is never removed";
    ImageMaximumAge: "imageMaximumGCAge", "", Duration, "0s",
        "How long an image may stay unused";
    ContainerMinimumAge: "", "minimum-container-ttl-duration", Duration, "0s",
        "Age below which container GC keeps a dead container";
    MaxDeadPerContainer: "", "maximum-dead-containers-per-container", Int32, "1",
        "Dead instances kept of each container";
    MaxDeadContainers: "", "maximum-dead-containers", Int32, "-1", "Dead containers kept in all";
    LogMaxSize: "containerLogMaxSize", "container-log-max-size", Text, "10Mi",
        "Size at which a container's log is rotated";
    LogMaxFiles: "containerLogMaxFiles", "container-log-max-files", Int32, "5",
        "Log files kept for each container";
    PodPidsLimit: "podPidsLimit", "pod-max-pids", Int64, "-1", "The most processes in one pod";
    VolumeStatsPeriod: "volumeStatsAggPeriod", "volume-stats-agg-period", Duration, "1m0s",
        "How often volume usage is measured";
    HousekeepingInterval: "", "housekeeping-interval", Duration, "10s",
        "How often each pod's cgroup figures are read";
    StatusUpdateFrequency: "nodeStatusUpdateFrequency", "node-status-update-frequency", Duration,
        "10s", "How often conditions reach the API server";
    FailSwapOn: "failSwapOn", "fail-swap-on", Switch, "true", "Whether swap stops the kubelet";
    FailCgroupV1: "failCgroupV1", "fail-cgroupv1", Switch, "",
        "Whether cgroup v1 stops the kubelet, as it does by default from 1.35";
    FeatureGates: "featureGates", "feature-gates", Gates, "",
        "Feature gates, such as `HugepageAwareEviction=false`";
    MemoryManagerPolicy: "memoryManagerPolicy", "memory-manager-policy", Text, "None",
        "`None` or `Static`, which ties the reservations to `reservedMemory`";
    ReservedMemory: "reservedMemory", "reserved-memory", NumaLimits, "",
        "The memory kept back on each NUMA node, such as `0:memory=1Gi`";
}

impl Key {
    /// The name in a `KubeletConfiguration`, if it can be set there.
    pub fn field(self) -> Option<&'static str> {
        let field = self.row().field;
        if field.is_empty() { None } else { Some(field) }
    }

    /// The flag without its dashes, if it can be set by flag.
    pub fn flag(self) -> Option<&'static str> {
        let flag = self.row().flag;
        if flag.is_empty() { None } else { Some(flag) }
    }

    /// The field name, or the flag with its dashes for a setting that has no field.
    pub fn name(self) -> String {
        self.field()
            .map_or_else(|| format!("--{}", self.row().flag), str::to_owned)
    }

    /// One line on what the setting does.
    pub fn help(self) -> &'static str {
        self.row().help
    }

    /// Whether its flag needs no value.
    pub fn is_switch(self) -> bool {
        self.kind() == Kind::Switch
    }

    pub(crate) fn kind(self) -> Kind {
        self.row().kind
    }

    pub(crate) fn default_text(self) -> &'static str {
        self.row().default
    }

    /// Whether this kubelet reads the setting from a file. It ignores a field newer than itself.
    pub(crate) fn is_field_in(self, version: Version) -> bool {
        match self {
            Self::MergeDefaults => version.has(Fact::MergeDefaultsField),
            Self::PodLogsDir => version.has(Fact::PodLogsDirField),
            Self::ImageMaximumAge => version.has(Fact::ImageMaximumAgeField),
            Self::RuntimeEndpoint => version.has(Fact::RuntimeEndpointField),
            _ => self.field().is_some(),
        }
    }
}
