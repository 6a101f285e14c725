//! GKE and AKS, which take only some settings, under names of their own.

use evictcast_signals::Key::{
    EvictionHard, EvictionMinimumReclaim, EvictionSoft, EvictionSoftGracePeriod, FailSwapOn,
    ImageGcHigh, ImageGcLow, ImageMaximumAge, ImageMinimumAge, KubeReserved, LogMaxFiles,
    LogMaxSize, MaxPodGracePeriod, PodPidsLimit,
};

use super::{PLAIN, THRESHOLDS, field, headless};
use crate::platform::limits::Limit;
use crate::platform::schema::Holds::Settings;
use crate::platform::schema::Shape::{LooseNumber, Native, Renamed, Unit};
use crate::platform::schema::Sign::{Build, File, Label};
use crate::platform::schema::{Form, Holds, Platform, Rule, Syntax};

const GKE_SIGNALS: &[(&str, &str)] = &[
    ("memoryAvailable", "memory.available"),
    ("nodefsAvailable", "nodefs.available"),
    ("nodefsInodesFree", "nodefs.inodesFree"),
    ("imagefsAvailable", "imagefs.available"),
    ("imagefsInodesFree", "imagefs.inodesFree"),
    ("pidAvailable", "pid.available"),
];

const GKE_POOL: Platform = Platform {
    name: "gke",
    title: "GKE",
    locators: &[headless(&[
        ("kubeletConfig", Settings),
        ("linuxConfig", Holds::Other),
    ])],
    form: Form::Fields(&[
        field("evictionSoft", EvictionSoft, Renamed(GKE_SIGNALS)),
        field(
            "evictionSoftGracePeriod",
            EvictionSoftGracePeriod,
            Renamed(GKE_SIGNALS),
        ),
        field(
            "evictionMinimumReclaim",
            EvictionMinimumReclaim,
            Renamed(GKE_SIGNALS),
        ),
        field(
            "evictionMaxPodGracePeriodSeconds",
            MaxPodGracePeriod,
            Native,
        ),
        field("imageGcHighThresholdPercent", ImageGcHigh, Native),
        field("imageGcLowThresholdPercent", ImageGcLow, Native),
        field("imageMinimumGcAge", ImageMinimumAge, Native),
        field("imageMaximumGcAge", ImageMaximumAge, Native),
        field("containerLogMaxSize", LogMaxSize, Native),
        field("containerLogMaxFiles", LogMaxFiles, Native),
        field("podPidsLimit", PodPidsLimit, Native),
    ]),
    defaults: &[(
        EvictionHard,
        "memory.available<100Mi,nodefs.available<10%,nodefs.inodesFree<5%,pid.available<10%",
    )],
    defaults_from: "GKE's manual of 2026",
    // A quarter of the first 4 GiB, a fifth of the next 4, a tenth of the next 8, 6% up to 128, and
    // 2% beyond.
    reservation: Some(|_, mib| {
        let brackets = [
            (0, 4, 25),
            (4, 8, 20),
            (8, 16, 10),
            (16, 128, 6),
            (128, 1 << 30, 2),
        ];
        brackets
            .map(|(from, to, percent): (i64, i64, i64)| {
                (mib.unwrap_or(4096).clamp(from << 10, to << 10) - (from << 10)) * percent / 100
            })
            .iter()
            .sum::<i64>()
            .max(255)
    }),
    limits: &[
        Limit {
            keys: &[EvictionSoft],
            entry: "memory",
            least: "100Mi",
            most: "",
        },
        Limit {
            keys: &[EvictionSoft],
            entry: "nodefs.available",
            least: "10%",
            most: "50%",
        },
        Limit {
            keys: &[EvictionSoft],
            entry: "pid",
            least: "10%",
            most: "50%",
        },
        Limit {
            keys: &[EvictionSoft],
            entry: "imagefs.available",
            least: "15%",
            most: "50%",
        },
        Limit {
            keys: &[EvictionSoft],
            entry: "nodefs.inodes",
            least: "5%",
            most: "50%",
        },
        Limit {
            keys: &[EvictionSoft],
            entry: "imagefs.inodes",
            least: "5%",
            most: "50%",
        },
        Limit {
            keys: &[EvictionMinimumReclaim],
            entry: "",
            least: "0%",
            most: "10%",
        },
        Limit {
            keys: &[MaxPodGracePeriod],
            entry: "",
            least: "0",
            most: "300",
        },
        Limit {
            keys: &[ImageGcHigh, ImageGcLow],
            entry: "",
            least: "10",
            most: "85",
        },
        Limit {
            keys: &[ImageMinimumAge],
            entry: "",
            least: "1s",
            most: "2m",
        },
        Limit {
            keys: &[LogMaxSize],
            entry: "",
            least: "10Mi",
            most: "500Mi",
        },
        Limit {
            keys: &[LogMaxFiles],
            entry: "",
            least: "2",
            most: "10",
        },
        Limit {
            keys: &[PodPidsLimit],
            entry: "",
            least: "1024",
            most: "4194303",
        },
    ],
    rules: &[Rule::NoUnknownFields],
    header: "",
    path: "kubeletConfig",
    place: "the node pool's system configuration",
    rollout: "Then run `gcloud container node-pools update POOL --cluster CLUSTER \
              --system-config-from-file FILE`, which recreates the nodes.",
    replaces_nodes: true,
    signs: &[
        Label("cloud.google.com/gke-nodepool"),
        Build("-gke."),
        File("/home/kubernetes/kubelet-config.yaml"),
    ],
    ..PLAIN
};

pub(super) static GKE: Platform = GKE_POOL;

const TERRAFORM_SIGNALS: &[(&str, &str)] = &[
    ("memory_available", "memory.available"),
    ("nodefs_available", "nodefs.available"),
    ("nodefs_inodes_free", "nodefs.inodesFree"),
    ("imagefs_available", "imagefs.available"),
    ("imagefs_inodes_free", "imagefs.inodesFree"),
    ("pid_available", "pid.available"),
];

/// The keys are those of `node_config.go` in terraform-provider-google.
pub(in crate::platform) static TERRAFORM_GKE: Platform = Platform {
    title: "GKE in Terraform",
    locators: &[],
    form: Form::Fields(&[
        field("eviction_soft", EvictionSoft, Renamed(TERRAFORM_SIGNALS)),
        field(
            "eviction_soft_grace_period",
            EvictionSoftGracePeriod,
            Renamed(TERRAFORM_SIGNALS),
        ),
        field(
            "eviction_minimum_reclaim",
            EvictionMinimumReclaim,
            Renamed(TERRAFORM_SIGNALS),
        ),
        field(
            "eviction_max_pod_grace_period_seconds",
            MaxPodGracePeriod,
            LooseNumber,
        ),
        field("image_gc_high_threshold_percent", ImageGcHigh, LooseNumber),
        field("image_gc_low_threshold_percent", ImageGcLow, LooseNumber),
        field("image_minimum_gc_age", ImageMinimumAge, Native),
        field("image_maximum_gc_age", ImageMaximumAge, Native),
        field("container_log_max_size", LogMaxSize, Native),
        field("container_log_max_files", LogMaxFiles, LooseNumber),
        field("pod_pids_limit", PodPidsLimit, LooseNumber),
    ]),
    rules: &[Rule::NoUnknownFields, Rule::LooseTypes],
    syntax: Syntax::Hcl,
    path: "node_config.kubelet_config",
    place: "the node pool's resource",
    rollout: "Then run `terraform apply`, which recreates the nodes.",
    ..GKE_POOL
};

const AKS_SIGNALS: &[(&str, &str)] = &[
    ("memoryAvailable", "memory.available"),
    ("nodeFsAvailable", "nodefs.available"),
    ("nodeFsInodesFree", "nodefs.inodesFree"),
];

const AKS_POOL: Platform = Platform {
    name: "aks",
    title: "AKS",
    locators: &[headless(&[("", Settings)])],
    form: Form::Fields(&[
        field("hardEvictionThreshold", EvictionHard, Renamed(AKS_SIGNALS)),
        field("softEvictionThreshold", EvictionSoft, Renamed(AKS_SIGNALS)),
        field(
            "softEvictionGracePeriod",
            EvictionSoftGracePeriod,
            Renamed(AKS_SIGNALS),
        ),
        field(
            "evictionMaxPodGracePeriodInSeconds",
            MaxPodGracePeriod,
            Native,
        ),
        field(
            "kubeReserved.cpuMillicores",
            KubeReserved,
            Unit("m", Some("cpu")),
        ),
        field(
            "kubeReserved.memoryMB",
            KubeReserved,
            Unit("Mi", Some("memory")),
        ),
        field("imageGcHighThreshold", ImageGcHigh, Native),
        field("imageGcLowThreshold", ImageGcLow, Native),
        field("containerLogMaxSizeMB", LogMaxSize, Unit("M", None)),
        field("containerLogMaxFiles", LogMaxFiles, Native),
        field("podMaxPids", PodPidsLimit, Native),
        field("failSwapOn", FailSwapOn, Native),
    ]),
    defaults: &[
        (
            EvictionHard,
            "memory.available<100Mi,nodefs.available<10%,nodefs.inodesFree<5%,pid.available<2000",
        ),
        (KubeReserved, "pid=1000"),
        (LogMaxSize, "50M"),
    ],
    other_keys: &["cpuCfsQuota", "cpuCfsQuotaPeriod"],
    defaults_from: "AKS from 1.29, without Node Hardening",
    by_key: &[EvictionHard, KubeReserved],
    // For 110 pods. With no size to cap that, for 30, so that it fits any node.
    reservation: Some(|_, mib| mib.map_or(650, |mib| (mib / 4).min(20 * 110 + 50))),
    limits: &[
        Limit {
            keys: THRESHOLDS,
            entry: "memory",
            least: "100Mi",
            most: "",
        },
        Limit {
            keys: THRESHOLDS,
            entry: "memory",
            least: "2%",
            most: "100%",
        },
        Limit {
            keys: THRESHOLDS,
            entry: "nodefs.available",
            least: "10%",
            most: "100%",
        },
        Limit {
            keys: THRESHOLDS,
            entry: "nodefs.available",
            least: "100Mi",
            most: "",
        },
        Limit {
            keys: THRESHOLDS,
            entry: "nodefs.inodes",
            least: "5%",
            most: "100%",
        },
        Limit {
            keys: THRESHOLDS,
            entry: "nodefs.inodes",
            least: "1",
            most: "",
        },
        Limit {
            keys: &[EvictionSoftGracePeriod],
            entry: "",
            least: "30s",
            most: "",
        },
        Limit {
            keys: &[MaxPodGracePeriod],
            entry: "",
            least: "0",
            most: "",
        },
        Limit {
            keys: &[KubeReserved],
            entry: "cpu",
            least: "140m",
            most: "",
        },
        Limit {
            keys: &[KubeReserved],
            entry: "memory",
            least: "750Mi",
            most: "",
        },
    ],
    rules: &[Rule::GracePairs, Rule::SoftAboveHard],
    syntax: Syntax::Json,
    header: "",
    place: "the node pool's kubelet configuration",
    rollout: "It is taken only when a pool is made: run `az aks nodepool add --kubelet-config \
              FILE`, and move the workloads. Thresholds and reservations need the feature \
              CustomNodeConfigPreview, and probably the extension aks-preview.",
    replaces_nodes: true,
    signs: &[
        Label("kubernetes.azure.com/agentpool"),
        Label("kubernetes.azure.com/cluster"),
    ],
    ..PLAIN
};

pub(super) static AKS: Platform = AKS_POOL;

/// The keys are those of `kubernetes_nodepool.go` in terraform-provider-azurerm, which has none for
/// thresholds or reservations.
pub(in crate::platform) static TERRAFORM_AKS: Platform = Platform {
    title: "AKS in Terraform",
    locators: &[],
    form: Form::Fields(&[
        field("image_gc_high_threshold", ImageGcHigh, LooseNumber),
        field("image_gc_low_threshold", ImageGcLow, LooseNumber),
        field("container_log_max_size_mb", LogMaxSize, Unit("M", None)),
        field("container_log_max_files", LogMaxFiles, LooseNumber),
        field("pod_max_pid", PodPidsLimit, LooseNumber),
    ]),
    // The name of `container_log_max_files` in older versions of the provider.
    other_keys: &["container_log_max_line"],
    rules: &[Rule::NoUnknownFields, Rule::LooseTypes],
    syntax: Syntax::Hcl,
    path: "kubelet_config",
    place: "the node pool's resource",
    rollout: "Then run `terraform apply`. The pool is made anew, for which it needs \
              temporary_name_for_rotation.",
    ..AKS_POOL
};
