//! Tools that build a cluster, and write the kubelet's settings from their own.

use evictcast_signals::Key::{
    EvictionHard, EvictionMinimumReclaim, EvictionSoft, EvictionSoftGracePeriod, FailSwapOn,
    ImageGcHigh, ImageGcLow, ImageMaximumAge, ImageMinimumAge, KubeReserved, LogMaxFiles,
    LogMaxSize, MaxPodGracePeriod, PodPidsLimit, SystemReserved, TransitionPeriod,
};

use super::{KUBELET, PLAIN, field, headless, kind};
use crate::platform::schema::Holds::{
    Flags, Settings, SettingsInstead, SettingsOf, Text, Unread, Version,
};
use crate::platform::schema::Scope::{Each, Group, Shared};
use crate::platform::schema::Shape::{Entry, LooseNumber, Native, Renamed, UnlessEmpty};
use crate::platform::schema::Sign::Label;
use crate::platform::schema::{Form, Locator, Overflow, Packing, Platform, Rule};

/// The nodes that `$step` sets up, in a `$kind` that has kubeadm's settings under `$spec`.
macro_rules! kubeadm_nodes {
    ($group:literal, $kind:literal, $spec:literal, $step:literal, $word:literal) => {
        kind(
            concat!($group, ".cluster.x-k8s.io"),
            $kind,
            Group($word),
            &[
                ("spec.version", Version),
                (concat!($spec, ".files"), Text),
                (concat!($spec, ".preKubeadmCommands"), Text),
                (concat!($spec, ".postKubeadmCommands"), Text),
                (
                    concat!($spec, ".", $step, ".nodeRegistration.kubeletExtraArgs"),
                    Flags,
                ),
            ],
        )
    };
}

pub(super) static CLUSTER_API: Platform = Platform {
    name: "cluster-api",
    title: "Cluster API",
    locators: &[
        kubeadm_nodes!(
            "bootstrap",
            "KubeadmConfigTemplate",
            "spec.template.spec",
            "joinConfiguration",
            ""
        ),
        kubeadm_nodes!(
            "bootstrap",
            "KubeadmConfig",
            "spec",
            "joinConfiguration",
            ""
        ),
        kubeadm_nodes!(
            "controlplane",
            "KubeadmControlPlane",
            "spec.kubeadmConfigSpec",
            "joinConfiguration",
            ""
        ),
        kubeadm_nodes!(
            "controlplane",
            "KubeadmControlPlane",
            "spec.kubeadmConfigSpec",
            "initConfiguration",
            "-first"
        ),
        kubeadm_nodes!(
            "controlplane",
            "KubeadmControlPlaneTemplate",
            "spec.template.spec.kubeadmConfigSpec",
            "joinConfiguration",
            ""
        ),
        kubeadm_nodes!(
            "controlplane",
            "KubeadmControlPlaneTemplate",
            "spec.template.spec.kubeadmConfigSpec",
            "initConfiguration",
            "-first"
        ),
    ],
    form: Form::FlagMap,
    defaults_from: "its bootstrap provider for kubeadm, v1beta1 or v1beta2",
    header: "apiVersion: bootstrap.cluster.x-k8s.io/v1beta1\nkind: KubeadmConfigTemplate\n",
    path: "spec.template.spec.joinConfiguration.nodeRegistration.kubeletExtraArgs",
    place: "the kubeadm configuration of these machines",
    rollout: "Then apply it. A template needs a new name, and the MachineDeployment must refer to \
              that, before the machines are replaced.",
    replaces_nodes: true,
    ..PLAIN
};

/// With no `apiVersion`, a patch applies whichever version kind writes.
static KIND_PATCH: Platform = Platform {
    header: "kind: KubeletConfiguration\n",
    ..PLAIN
};

pub(super) static KIND: Platform = Platform {
    name: "kind",
    title: "kind",
    locators: &[
        kind(
            "kind.x-k8s.io",
            "Cluster",
            Shared,
            &[
                ("kubeadmConfigPatches", Text),
                ("kubeadmConfigPatchesJSON6902", Unread),
            ],
        ),
        kind(
            "kind.x-k8s.io",
            "Cluster",
            Each("nodes"),
            &[
                ("kubeadmConfigPatches", Text),
                ("kubeadmConfigPatchesJSON6902", Unread),
                ("image", Version),
            ],
        ),
    ],
    form: Form::Nothing,
    defaults: &[
        (
            EvictionHard,
            "nodefs.available<0%,nodefs.inodesFree<0%,imagefs.available<0%",
        ),
        (ImageGcHigh, "100"),
        (FailSwapOn, "false"),
    ],
    defaults_from: "kind's source of 2026",
    by_key: &[EvictionHard],
    rules: &[Rule::Sandbox],
    header: "apiVersion: kind.x-k8s.io/v1alpha4\nkind: Cluster\n",
    overflow: Some(Overflow {
        packing: Packing::ListOfTexts,
        ..Overflow::text("kubeadmConfigPatches", &KIND_PATCH)
    }),
    place: "kind's configuration",
    rollout: "Then delete the cluster, and run `kind create cluster --config FILE`.",
    replaces_nodes: true,
    ..PLAIN
};

pub(super) static KUBESPRAY: Platform = Platform {
    name: "kubespray",
    title: "Kubespray",
    locators: &[headless(&[
        ("", Settings),
        ("kubelet_config_extra_args", SettingsOf(&KUBELET)),
        ("kubelet_custom_flags", Flags),
        // Only older releases have these.
        ("kubelet_node_custom_flags", Flags),
        ("kubelet_node_config_extra_args", Unread),
        ("eviction_hard_control_plane", Unread),
        ("kube_version", Version),
    ])],
    form: Form::Fields(&[
        field("eviction_hard", EvictionHard, UnlessEmpty),
        field("kube_cpu_reserved", KubeReserved, Entry("cpu")),
        field("kube_memory_reserved", KubeReserved, Entry("memory")),
        field(
            "kube_ephemeral_storage_reserved",
            KubeReserved,
            Entry("ephemeral-storage"),
        ),
        field("kube_pid_reserved", KubeReserved, Entry("pid")),
        field("system_cpu_reserved", SystemReserved, Entry("cpu")),
        field("system_memory_reserved", SystemReserved, Entry("memory")),
        field(
            "system_ephemeral_storage_reserved",
            SystemReserved,
            Entry("ephemeral-storage"),
        ),
        field("system_pid_reserved", SystemReserved, Entry("pid")),
        field("kubelet_image_gc_high_threshold", ImageGcHigh, LooseNumber),
        field("kubelet_image_gc_low_threshold", ImageGcLow, LooseNumber),
        field("kubelet_logfiles_max_size", LogMaxSize, Native),
        field("kubelet_logfiles_max_nr", LogMaxFiles, LooseNumber),
        field("kubelet_pod_pids_limit", PodPidsLimit, LooseNumber),
    ]),
    // The first two only say whether the reservation has a cgroup.
    other_keys: &[
        "kube_reserved",
        "system_reserved",
        "kubelet_config_extra_args",
        "kubelet_custom_flags",
        "kubelet_node_custom_flags",
        "kubelet_node_config_extra_args",
        "eviction_hard_control_plane",
        "kube_master_cpu_reserved",
        "kube_master_memory_reserved",
        "kube_master_ephemeral_storage_reserved",
        "kube_master_pid_reserved",
        "system_master_cpu_reserved",
        "system_master_memory_reserved",
        "system_master_ephemeral_storage_reserved",
        "system_master_pid_reserved",
    ],
    defaults: &[
        (
            KubeReserved,
            "cpu=100m,memory=256Mi,ephemeral-storage=500Mi,pid=1000",
        ),
        (
            SystemReserved,
            "cpu=500m,memory=512Mi,ephemeral-storage=500Mi,pid=1000",
        ),
    ],
    defaults_from: "Kubespray's source of 2026, for a worker, with no other file of variables",
    by_key: &[KubeReserved, SystemReserved],
    rules: &[Rule::LooseTypes],
    header: "",
    overflow: Some(Overflow {
        packing: Packing::Map,
        ..Overflow::text("kubelet_config_extra_args", &KUBELET)
    }),
    place: "the inventory's variables for these nodes",
    rollout: "Then run the playbook upgrade-cluster.yml with `--tags=node`.",
    ..PLAIN
};

const GARDENER_SIGNALS: &[(&str, &str)] = &[
    ("memoryAvailable", "memory.available"),
    ("nodeFSAvailable", "nodefs.available"),
    ("nodeFSInodesFree", "nodefs.inodesFree"),
    ("imageFSAvailable", "imagefs.available"),
    ("imageFSInodesFree", "imagefs.inodesFree"),
];
const GARDENER_RESOURCES: &[(&str, &str)] = &[
    ("cpu", "cpu"),
    ("memory", "memory"),
    ("ephemeralStorage", "ephemeral-storage"),
    ("pid", "pid"),
];
const SHOOT_LOCATORS: &[Locator] = &[
    kind(
        "core.gardener.cloud",
        "Shoot",
        Shared,
        &[
            ("spec.kubernetes.kubelet", Settings),
            ("spec.kubernetes.version", Version),
        ],
    ),
    kind(
        "core.gardener.cloud",
        "Shoot",
        Each("spec.provider.workers"),
        &[
            ("kubernetes.kubelet", SettingsInstead),
            ("kubernetes.version", Version),
        ],
    ),
];

const SHOOT: Platform = Platform {
    name: "gardener",
    title: "Gardener",
    locators: SHOOT_LOCATORS,
    form: Form::Fields(&[
        field("evictionHard", EvictionHard, Renamed(GARDENER_SIGNALS)),
        field("evictionSoft", EvictionSoft, Renamed(GARDENER_SIGNALS)),
        field(
            "evictionSoftGracePeriod",
            EvictionSoftGracePeriod,
            Renamed(GARDENER_SIGNALS),
        ),
        field(
            "evictionMinimumReclaim",
            EvictionMinimumReclaim,
            Renamed(GARDENER_SIGNALS),
        ),
        field("evictionMaxPodGracePeriod", MaxPodGracePeriod, Native),
        field("evictionPressureTransitionPeriod", TransitionPeriod, Native),
        field("kubeReserved", KubeReserved, Renamed(GARDENER_RESOURCES)),
        field("imageGCHighThresholdPercent", ImageGcHigh, Native),
        field("imageGCLowThresholdPercent", ImageGcLow, Native),
        field("imageMinimumGCAge", ImageMinimumAge, Native),
        field("imageMaximumGCAge", ImageMaximumAge, Native),
        field("containerLogMaxSize", LogMaxSize, Native),
        field("containerLogMaxFiles", LogMaxFiles, Native),
        field("podPidsLimit", PodPidsLimit, Native),
        field("failSwapOn", FailSwapOn, Native),
    ]),
    defaults: &[
        (
            EvictionHard,
            "memory.available<100Mi,nodefs.available<5%,nodefs.inodesFree<5%,imagefs.available<5%,\
             imagefs.inodesFree<5%",
        ),
        (
            EvictionSoft,
            "memory.available<200Mi,nodefs.available<10%,nodefs.inodesFree<10%,\
             imagefs.available<10%,imagefs.inodesFree<10%",
        ),
        (
            EvictionSoftGracePeriod,
            "memory.available=1m30s,nodefs.available=1m30s,nodefs.inodesFree=1m30s,\
             imagefs.available=1m30s,imagefs.inodesFree=1m30s",
        ),
        (MaxPodGracePeriod, "90"),
        (TransitionPeriod, "4m"),
        (KubeReserved, "cpu=80m,memory=1Gi"),
        (ImageGcHigh, "50"),
        (ImageGcLow, "40"),
        (LogMaxSize, "100Mi"),
    ],
    defaults_from: "Gardener's source of 2026",
    by_key: &[
        EvictionHard,
        EvictionSoft,
        EvictionSoftGracePeriod,
        KubeReserved,
    ],
    rules: &[Rule::LooseTypes],
    header: "apiVersion: core.gardener.cloud/v1beta1\nkind: Shoot\n",
    path: "spec.kubernetes.kubelet",
    place: "the Shoot",
    rollout: "Then apply it. A change of thresholds or reservations may replace the nodes.",
    replaces_nodes: true,
    ..PLAIN
};

pub(super) static GARDENER: Platform = Platform {
    variant: |pool, _| pool.get("kubernetes.kubelet").map(|_| &GARDENER_POOL),
    signs: &[Label("worker.gardener.cloud/pool")],
    ..SHOOT
};

/// A pool with a block of its own, which replaces the Shoot's.
static GARDENER_POOL: Platform = Platform {
    path: "spec.provider.workers.*.kubernetes.kubelet",
    ..SHOOT
};
