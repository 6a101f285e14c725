//! Distributions of Kubernetes that have a file of their own for a node.

use evictcast_signals::Key::{
    EvictionHard, EvictionMinimumReclaim, EvictionSoft, EvictionSoftGracePeriod, FailSwapOn,
    ImageGcHigh, ImageGcLow, ImageMaximumAge, ImageMinimumAge, KubeReserved, LogMaxFiles,
    LogMaxSize, MaxPodGracePeriod, PodPidsLimit, SystemReserved, TransitionPeriod,
};

use super::{PLAIN, field, headless, kind};
use crate::platform::schema::Holds::{Flags, Settings, Version};
use crate::platform::schema::Scope::{Each, Group, Shared};
use crate::platform::schema::Shape::{FlagText, Native};
use crate::platform::schema::Sign::{Build, File, Label, System};
use crate::platform::schema::{Form, Holds, Passing, Platform, Rule, Syntax};

/// In MiB: 1 GiB, 6% of what lies between 8 and 128 GiB, and 2% beyond, rounded up to whole GiB.
pub(in crate::platform) fn openshift_reservation(mib: i64) -> i64 {
    let share = (mib.clamp(8 << 10, 128 << 10) - (8 << 10)) * 6 + (mib - (128 << 10)).max(0) * 2;
    (1024 + share / 100 + 1023) / 1024 * 1024
}

pub(super) static OPENSHIFT: Platform = Platform {
    name: "openshift",
    title: "OpenShift",
    locators: &[kind(
        "machineconfiguration.openshift.io",
        "KubeletConfig",
        Group(""),
        &[("spec.kubeletConfig", Settings)],
    )],
    defaults: &[
        (SystemReserved, "cpu=500m,memory=1Gi,ephemeral-storage=1Gi"),
        (LogMaxSize, "50Mi"),
        (PodPidsLimit, "4096"),
    ],
    defaults_from: "machine-config-operator of August 2026; automatic sizing reserves more on a \
                    node over 8Gi",
    by_key: &[SystemReserved],
    rules: &[Rule::NoReservationWithAutoSizing],
    protected: &[
        "cgroupDriver",
        "clusterDNS",
        "clusterDomain",
        "featureGates",
        "failSwapOn",
        "staticPodPath",
    ],
    header: "apiVersion: machineconfiguration.openshift.io/v1\nkind: KubeletConfig\n",
    path: "spec.kubeletConfig",
    place: "the KubeletConfig that selects the machine config pool",
    rollout: "Then run `oc apply -f FILE`. The pool drains and reboots its nodes in turn.",
    signs: &[
        Label("node.openshift.io/os_id"),
        System("rhcos"),
        System("red hat enterprise linux coreos"),
        File("/etc/node-sizing-enabled.env"),
    ],
    ..PLAIN
};

const TALOS_MACHINE: Platform = Platform {
    name: "talos",
    title: "Talos",
    locators: &[
        headless(&[
            ("machine.kubelet.extraConfig", Settings),
            ("machine.kubelet.extraArgs", Flags),
            ("machine.kubelet.image", Version),
            ("machine.type", Holds::Other),
            ("machine.install", Holds::Other),
        ]),
        kind(
            "v1alpha1",
            "KubeletConfig",
            Shared,
            &[
                ("config", Settings),
                ("extraArgs", Flags),
                ("image", Version),
            ],
        ),
    ],
    defaults: &[(
        SystemReserved,
        "cpu=50m,memory=384Mi,ephemeral-storage=256Mi,pid=100",
    )],
    defaults_from: "a worker of Talos 1.8 to 1.14",
    rules: &[Rule::NoUnknownFields],
    protected: &[
        "apiVersion",
        "kind",
        "authentication",
        "authorization",
        "cgroupRoot",
        "kubeletCgroups",
        "systemCgroups",
        "port",
        "protectKernelDefaults",
        "resolvConf",
        "rotateCertificates",
        "staticPodPath",
        "seccompDefault",
        "--config",
        "--kubeconfig",
        "--bootstrap-kubeconfig",
        "--cert-dir",
        "--container-runtime",
        "--container-runtime-endpoint",
    ],
    header: "",
    path: "machine.kubelet.extraConfig",
    place: "a patch of the machine configuration",
    rollout: "Then run `talosctl patch machineconfig --nodes NODE --patch @FILE`, which restarts \
              the kubelet.",
    ..PLAIN
};

pub(super) static TALOS: Platform = Platform {
    variant: |document, _| document.get("kind").map(|_| &TALOS_DOCUMENT),
    rollout: "Then run `talosctl patch machineconfig --nodes NODE --patch @FILE`, which restarts \
              the kubelet. If the machine has a document of the kind KubeletConfig, as those that \
              Talos 1.14 generates do, put the same settings under that document's `config` \
              instead.",
    signs: &[System("talos")],
    ..TALOS_MACHINE
};

/// From 1.14. It cannot stand beside `machine.kubelet`.
pub(super) static TALOS_DOCUMENT: Platform = Platform {
    title: "Talos 1.14",
    header: "apiVersion: v1alpha1\nkind: KubeletConfig\n",
    path: "config",
    ..TALOS_MACHINE
};

const RANCHER: Platform = Platform {
    locators: &[headless(&[
        ("kubelet-arg", Flags),
        ("kubelet-arg+", Flags),
        ("write-kubeconfig-mode", Holds::Other),
        ("tls-san", Holds::Other),
    ])],
    form: Form::Flags,
    defaults: &[
        (EvictionHard, "imagefs.available<5%,nodefs.available<5%"),
        (
            EvictionMinimumReclaim,
            "imagefs.available=10%,nodefs.available=10%",
        ),
        (FailSwapOn, "false"),
    ],
    defaults_from: "k3s's source of 2026, which RKE2 shares",
    header: "",
    path: "kubelet-arg",
    ..PLAIN
};

pub(in crate::platform) static K3S: Platform = Platform {
    name: "k3s",
    title: "k3s",
    place: "/etc/rancher/k3s/config.yaml",
    rollout: "Then restart k3s, or on a worker k3s-agent. For RKE2, whose file looks the same, \
              give --platform=rke2.",
    // Only RKE2 has these keys, and joins on this port.
    variant: |file, _| {
        (file.get("cni").or(file.get("profile")).is_some()
            || file.text("server").is_some_and(|url| url.contains(":9345")))
        .then_some(&RKE2)
    },
    signs: &[Build("+k3s")],
    ..RANCHER
};

const K3S_ARGUMENTS: Platform = Platform {
    name: "k3s",
    locators: &[],
    syntax: Syntax::Shell,
    path: "",
    ..RANCHER
};

pub(in crate::platform) static K3S_COMMAND: Platform = Platform {
    title: "the command line of k3s or RKE2",
    passing: Passing::EachIn {
        flag: "--kubelet-arg",
        before: "",
        after: "",
    },
    place: "the arguments of k3s or RKE2",
    rollout: "Then restart it with those.",
    ..K3S_ARGUMENTS
};

pub(in crate::platform) static K3D: Platform = Platform {
    title: "k3d",
    passing: Passing::EachIn {
        flag: "--k3s-arg",
        before: "--kubelet-arg=",
        after: "@server:*;agent:*",
    },
    place: "the arguments of `k3d cluster create`",
    rollout: "Then delete the cluster, and create it again.",
    replaces_nodes: true,
    ..K3S_ARGUMENTS
};

pub(super) static RKE2: Platform = Platform {
    name: "rke2",
    title: "RKE2",
    place: "/etc/rancher/rke2/config.yaml",
    rollout: "Then restart rke2-server, or on a worker rke2-agent.",
    signs: &[Build("+rke2")],
    ..RANCHER
};

pub(super) static K0S: Platform = Platform {
    name: "k0s",
    title: "k0s",
    locators: &[
        kind(
            "k0s.k0sproject.io",
            "ClusterConfig",
            Each("spec.workerProfiles"),
            &[("values", Settings)],
        ),
        kind(
            "k0sctl.k0sproject.io",
            "Cluster",
            Each("spec.k0s.config.spec.workerProfiles"),
            &[("values", Settings)],
        ),
    ],
    defaults_from: "k0s 1.36",
    protected: &["clusterDNS", "clusterDomain", "staticPodURL"],
    header: "apiVersion: k0s.k0sproject.io/v1beta1\nkind: ClusterConfig\n",
    path: "spec.workerProfiles.*.values",
    place: "the controllers' k0s.yaml",
    rollout: "Then restart the controllers, and then the workers that have this profile. With \
              dynamic configuration the file is no longer read, so make the change with `k0s \
              config edit`.",
    signs: &[
        Build("+k0s"),
        File("/run/k0s/kubelet/config.yaml"),
        File("/var/lib/k0s/kubelet-config.yaml"),
    ],
    ..PLAIN
};

pub(super) static KOPS: Platform = Platform {
    name: "kops",
    title: "kOps",
    locators: &[
        kind(
            "kops.k8s.io",
            "Cluster",
            Shared,
            &[
                ("spec.kubelet", Settings),
                ("spec.kubernetesVersion", Version),
            ],
        ),
        kind("kops.k8s.io", "Cluster", Group(""), &[]),
        kind(
            "kops.k8s.io",
            "Cluster",
            Group("-control-plane"),
            &[
                ("spec.masterKubelet", Settings),
                ("spec.controlPlaneKubelet", Settings),
            ],
        ),
        kind(
            "kops.k8s.io",
            "InstanceGroup",
            Group(""),
            &[("spec.kubelet", Settings)],
        ),
    ],
    form: Form::Fields(&[
        field("evictionHard", EvictionHard, FlagText),
        field("evictionSoft", EvictionSoft, FlagText),
        field("evictionSoftGracePeriod", EvictionSoftGracePeriod, FlagText),
        field("evictionMinimumReclaim", EvictionMinimumReclaim, FlagText),
        field("evictionPressureTransitionPeriod", TransitionPeriod, Native),
        field("evictionMaxPodGracePeriod", MaxPodGracePeriod, Native),
        field("kubeReserved", KubeReserved, Native),
        field("systemReserved", SystemReserved, Native),
        field("imageGCHighThresholdPercent", ImageGcHigh, Native),
        field("imageGCLowThresholdPercent", ImageGcLow, Native),
        field("imageMinimumGCAge", ImageMinimumAge, Native),
        field("imageMaximumGCAge", ImageMaximumAge, Native),
        field("containerLogMaxSize", LogMaxSize, Native),
        field("containerLogMaxFiles", LogMaxFiles, Native),
        field("podPidsLimit", PodPidsLimit, Native),
    ]),
    later_replaces: true,
    defaults: &[(
        EvictionHard,
        "memory.available<100Mi,nodefs.available<10%,nodefs.inodesFree<5%,imagefs.available<10%,\
         imagefs.inodesFree<5%",
    )],
    defaults_from: "kOps 1.35 and 1.36",
    by_key: &[KubeReserved, SystemReserved],
    header: "apiVersion: kops.k8s.io/v1alpha2\nkind: InstanceGroup\n",
    path: "spec.kubelet",
    place: "the InstanceGroup or the Cluster",
    rollout: "Then run `kops replace -f FILE`, `kops update cluster --yes` and `kops \
              rolling-update cluster --yes`.",
    replaces_nodes: true,
    signs: &[Label("kops.k8s.io/instancegroup")],
    ..PLAIN
};
