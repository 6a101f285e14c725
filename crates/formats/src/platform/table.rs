//! One entry for each platform. docs/reference/platforms.md says what each was checked against.

use evictcast_signals::Key;
use evictcast_signals::Key::{
    EvictionHard, EvictionMinimumReclaim, EvictionSoft, EvictionSoftGracePeriod, FailSwapOn,
    ImageGcHigh, ImageGcLow, ImageMaximumAge, ImageMinimumAge, KubeReserved, LogMaxFiles,
    LogMaxSize, MaxPodGracePeriod, MemoryManagerPolicy, PodPidsLimit, ReservedMemory,
    SystemReserved, TransitionPeriod,
};

use super::limits::Limit;
use super::schema::Holds::{Flags, Refused, Settings, SettingsOf, Text, Unused, Version};
use super::schema::Scope::{Each, Group, Shared};
use super::schema::Shape::{FlagText, LooseNumber, Native, NumaTable, Policy, Renamed, Unit};
use super::schema::Sign::{Build, File, Label, System};
use super::schema::{Field, Form, Holds, Locator, Platform, Rule, Scope, Syntax};
use super::tree::Tree;
use crate::platform::schema::{ObjectKind, Overflow};

/// What manages nodes comes before the images that it runs, since a node shows signs of both.
pub(super) static ALL: [&Platform; 16] = [
    &GKE,
    &AKS,
    &OPENSHIFT,
    &KOPS,
    &KARPENTER,
    &EKSCTL,
    &BOTTLEROCKET,
    &NODEADM,
    &TALOS,
    &K3S,
    &RKE2,
    &K0S,
    &KUBEADM,
    &FLAGS,
    &KUBELET,
    &CONFIGZ,
];

pub fn names() -> impl Iterator<Item = &'static str> {
    ALL.iter()
        .filter(|platform| ***platform != CONFIGZ)
        .map(|platform| platform.name)
        .rev()
}

pub fn named(name: &str) -> Option<&'static Platform> {
    ALL.iter().copied().find(|platform| platform.name == name)
}

const fn kind(
    group: &'static str,
    kind: &'static str,
    scope: Scope,
    holds: &'static [(&'static str, Holds)],
) -> Locator {
    Locator {
        header: Some(ObjectKind { group, kind }),
        scope,
        holds,
    }
}

const fn headless(holds: &'static [(&'static str, Holds)]) -> Locator {
    Locator {
        header: None,
        scope: Shared,
        holds,
    }
}

const PLAIN: Platform = Platform {
    name: "kubelet",
    title: "the kubelet",
    locators: &[],
    variant: |_| None,
    form: Form::Native,
    later_replaces: false,
    defaults: &[],
    defaults_from: "",
    by_key: &[],
    reservation: None,
    limits: &[],
    rules: &[],
    protected: &[],
    syntax: Syntax::Yaml,
    header: "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n",
    path: "",
    overflow: None,
    place: "the kubelet's configuration file",
    rollout: "Then restart the kubelet.",
    replaces_nodes: false,
    signs: &[],
};

pub static KUBELET: Platform = PLAIN;

pub(super) static CONFIGZ: Platform = Platform {
    title: "/configz",
    locators: &[headless(&[("kubeletconfig", Settings)])],
    ..PLAIN
};

pub static FLAGS: Platform = Platform {
    name: "flags",
    title: "the kubelet's flags",
    form: Form::Flags,
    defaults_from: "with an empty --config file",
    syntax: Syntax::Shell,
    header: "",
    place: "the kubelet's flags",
    ..PLAIN
};

const REGISTRATION: &[(&str, Holds)] = &[("nodeRegistration.kubeletExtraArgs", Flags)];

pub static KUBEADM: Platform = Platform {
    name: "kubeadm",
    title: "kubeadm",
    locators: &[
        kind(
            "kubelet.config.k8s.io",
            "KubeletConfiguration",
            Shared,
            &[("", Settings)],
        ),
        kind("v1", "ConfigMap", Shared, &[("data.kubelet", Text)]),
        kind(
            "kubeadm.k8s.io",
            "ClusterConfiguration",
            Shared,
            &[("kubernetesVersion", Version)],
        ),
        kind(
            "kubeadm.k8s.io",
            "InitConfiguration",
            Group(""),
            REGISTRATION,
        ),
        kind(
            "kubeadm.k8s.io",
            "JoinConfiguration",
            Group(""),
            REGISTRATION,
        ),
    ],
    defaults_from: "v1beta3 or v1beta4",
    place: "the KubeletConfiguration of the ConfigMap kube-system/kubelet-config",
    rollout: "With that in the ConfigMap, run `kubeadm upgrade node phase kubelet-config` on each \
              node, which writes /var/lib/kubelet/config.yaml, and restart the kubelet.",
    signs: &[File("/var/lib/kubelet/kubeadm-flags.env")],
    ..PLAIN
};

const EKS_HARD: (Key, &str) = (
    EvictionHard,
    "memory.available<100Mi,nodefs.available<10%,nodefs.inodesFree<5%",
);
const EKS_STORAGE: (Key, &str) = (KubeReserved, "ephemeral-storage=1Gi");
/// The most pods of a small instance, such as an m5.large.
const FEW_PODS: i64 = 29;

fn eks_reservation(pods: Option<i64>, _: Option<i64>) -> i64 {
    255 + 11 * pods.unwrap_or(FEW_PODS)
}

/// Amazon Linux 2023, where the user's settings become a drop-in over the image's own file.
const AL2023: Platform = Platform {
    defaults: &[EKS_HARD, EKS_STORAGE],
    defaults_from: "amazon-eks-ami of July 2026",
    by_key: &[EvictionHard, KubeReserved],
    // It goes by the instance type, and not by `maxPods`.
    reservation: Some(|_, _| eks_reservation(None, None)),
    rules: &[Rule::DropIn],
    replaces_nodes: true,
    ..PLAIN
};

pub(crate) static NODEADM: Platform = Platform {
    name: "nodeadm",
    title: "nodeadm",
    locators: &[kind(
        "node.eks.aws",
        "NodeConfig",
        Shared,
        &[
            ("spec.kubelet.config", Settings),
            ("spec.kubelet.flags", Flags),
        ],
    )],
    header: "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n",
    path: "spec.kubelet.config",
    place: "the NodeConfig in the launch template's user data",
    rollout: "Then publish a new version of the launch template, and replace the nodes.",
    signs: &[
        System("amazon linux 2023"),
        System("amzn 2023"),
        File("/etc/kubernetes/kubelet/config.json.d"),
        File("/etc/eks/nodeadm.d"),
    ],
    ..AL2023
};

const BOTTLEROCKET_IMAGE: Platform = Platform {
    defaults: &[EKS_STORAGE, (PodPidsLimit, "1048576")],
    defaults_from: "bottlerocket-core-kit of October 2024",
    by_key: &[KubeReserved],
    reservation: Some(eks_reservation),
    replaces_nodes: true,
    ..PLAIN
};
const BOTTLEROCKET_KEYS: Form = Form::Fields(&[
    Field {
        path: "eviction-hard",
        key: EvictionHard,
        shape: Native,
    },
    Field {
        path: "eviction-soft",
        key: EvictionSoft,
        shape: Native,
    },
    Field {
        path: "eviction-soft-grace-period",
        key: EvictionSoftGracePeriod,
        shape: Native,
    },
    Field {
        path: "eviction-max-pod-grace-period",
        key: MaxPodGracePeriod,
        shape: Native,
    },
    Field {
        path: "kube-reserved",
        key: KubeReserved,
        shape: Native,
    },
    Field {
        path: "system-reserved",
        key: SystemReserved,
        shape: Native,
    },
    Field {
        path: "image-gc-high-threshold-percent",
        key: ImageGcHigh,
        shape: LooseNumber,
    },
    Field {
        path: "image-gc-low-threshold-percent",
        key: ImageGcLow,
        shape: LooseNumber,
    },
    Field {
        path: "image-minimum-gc-age",
        key: ImageMinimumAge,
        shape: Native,
    },
    Field {
        path: "image-maximum-gc-age",
        key: ImageMaximumAge,
        shape: Native,
    },
    Field {
        path: "container-log-max-size",
        key: LogMaxSize,
        shape: Native,
    },
    Field {
        path: "container-log-max-files",
        key: LogMaxFiles,
        shape: Native,
    },
    Field {
        path: "pod-pids-limit",
        key: PodPidsLimit,
        shape: Native,
    },
    Field {
        path: "memory-manager-policy",
        key: MemoryManagerPolicy,
        shape: Policy,
    },
    Field {
        path: "memory-manager-reserved-memory",
        key: ReservedMemory,
        shape: NumaTable,
    },
]);
const THRESHOLDS: &[Key] = &[EvictionHard, EvictionSoft];
const BOTTLEROCKET_LIMITS: &[Limit] = &[
    Limit {
        keys: THRESHOLDS,
        entry: "",
        least: "0",
        most: "",
    },
    Limit {
        keys: THRESHOLDS,
        entry: "",
        least: "0%",
        most: "99.99%",
    },
    Limit {
        keys: &[MaxPodGracePeriod],
        entry: "",
        least: "0",
        most: "",
    },
];

pub(crate) static BOTTLEROCKET: Platform = Platform {
    name: "bottlerocket",
    title: "Bottlerocket",
    locators: &[headless(&[("settings.kubernetes", Settings)])],
    form: BOTTLEROCKET_KEYS,
    limits: BOTTLEROCKET_LIMITS,
    rules: &[Rule::SixSignals, Rule::NoUnknownFields],
    syntax: Syntax::Toml,
    header: "",
    path: "settings.kubernetes",
    place: "the nodes' user data",
    rollout: "Then replace the nodes. `apiclient apply` tries it on one that runs.",
    signs: &[System("bottlerocket")],
    ..BOTTLEROCKET_IMAGE
};

/// The image that an EC2NodeClass or an eksctl node group runs, in lower case.
fn family(holder: &Tree) -> String {
    let terms = holder
        .get("spec.amiSelectorTerms")
        .map_or(&[][..], Tree::items);
    let alias = terms
        .iter()
        .find_map(|term| term.text("alias")?.split('@').next());
    holder
        .text("spec.amiFamily")
        .or(holder.text("amiFamily"))
        .or(alias)
        .unwrap_or_default()
        .to_lowercase()
}

const NODE_POOL: Locator = kind(
    "karpenter.sh/v1beta1",
    "NodePool",
    Group(""),
    &[("spec.template.spec.kubelet", Settings)],
);
const PROVISIONER: Locator = kind(
    "karpenter.sh",
    "Provisioner",
    Group(""),
    &[("spec.kubeletConfiguration", Settings)],
);
const KARPENTER_CLASS: Platform = Platform {
    name: "karpenter",
    title: "Karpenter",
    // Its own part follows the user data, and so wins.
    locators: &[
        kind(
            "karpenter.k8s.aws",
            "EC2NodeClass",
            Group(""),
            &[("spec.userData", Text), ("spec.kubelet", Settings)],
        ),
        NODE_POOL,
        PROVISIONER,
    ],
    form: Form::NativeOnly(&[
        EvictionHard,
        EvictionSoft,
        EvictionSoftGracePeriod,
        MaxPodGracePeriod,
        KubeReserved,
        SystemReserved,
        ImageGcHigh,
        ImageGcLow,
    ]),
    defaults_from: "Karpenter 1.14 on Amazon Linux 2023",
    rules: &[
        Rule::SixSignals,
        Rule::GracePairs,
        Rule::NoUnknownFields,
        Rule::DropIn,
    ],
    header: "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\n",
    path: "spec.kubelet",
    overflow: Some(Overflow {
        path: "spec.userData",
        platform: &NODEADM,
    }),
    place: "the EC2NodeClass",
    rollout: "Then apply it. Karpenter replaces the nodes as they drift.",
    ..AL2023
};

pub(crate) static KARPENTER: Platform = Platform {
    variant: |class| match family(class).as_str() {
        "al2" | "ubuntu" => Some(&KARPENTER_AL2),
        "bottlerocket" => Some(&KARPENTER_BOTTLEROCKET),
        "custom" => Some(&KARPENTER_CUSTOM),
        _ => None,
    },
    signs: &[
        Label("karpenter.k8s.aws/ec2nodeclass"),
        Label("karpenter.k8s.aws/instance-family"),
    ],
    ..KARPENTER_CLASS
};

/// Here the settings become flags, which replace whole maps.
static KARPENTER_AL2: Platform = Platform {
    title: "Karpenter on Amazon Linux 2",
    defaults_from: "Karpenter 1.14 and amazon-eks-ami v20250620",
    by_key: &[],
    overflow: None,
    ..KARPENTER_CLASS
};

pub(crate) static KARPENTER_BOTTLEROCKET: Platform = Platform {
    title: "Karpenter on Bottlerocket",
    later_replaces: true,
    defaults: BOTTLEROCKET_IMAGE.defaults,
    defaults_from: "Karpenter 1.14 and bottlerocket-core-kit of October 2024",
    by_key: BOTTLEROCKET_IMAGE.by_key,
    reservation: BOTTLEROCKET_IMAGE.reservation,
    overflow: Some(Overflow {
        path: "spec.userData",
        platform: &BOTTLEROCKET,
    }),
    ..KARPENTER_CLASS
};

static KARPENTER_CUSTOM: Platform = Platform {
    title: "Karpenter with a custom image",
    locators: &[
        kind(
            "karpenter.k8s.aws",
            "EC2NodeClass",
            Group(""),
            &[
                ("spec.userData", Text),
                (
                    "spec.kubelet",
                    Unused(
                        "only tells Karpenter how to plan, since with a custom image only \
                         userData reaches the node",
                    ),
                ),
            ],
        ),
        NODE_POOL,
        PROVISIONER,
    ],
    form: Form::Nothing,
    defaults_from: "if the image is built on Amazon Linux 2023",
    ..KARPENTER_CLASS
};

const OVERRIDE: (&str, Holds) = ("overrideBootstrapCommand", Text);
const NOT_MANAGED: (&str, Holds) = (
    "kubeletExtraConfig",
    Refused("is not a key of a managed group; put a NodeConfig in overrideBootstrapCommand"),
);
const IN_BOTTLEROCKET: (&str, Holds) = (
    "bottlerocket.settings.kubernetes",
    SettingsOf(&BOTTLEROCKET),
);
const EKSCTL_VERSION: Locator = kind(
    "eksctl.io",
    "ClusterConfig",
    Shared,
    &[("metadata.version", Version)],
);
const EKSCTL_GROUP: Platform = Platform {
    name: "eksctl",
    title: "eksctl",
    locators: &[
        EKSCTL_VERSION,
        kind(
            "eksctl.io",
            "ClusterConfig",
            Each("nodeGroups"),
            &[("kubeletExtraConfig", Settings), OVERRIDE],
        ),
        kind(
            "eksctl.io",
            "ClusterConfig",
            Each("managedNodeGroups"),
            &[NOT_MANAGED, OVERRIDE],
        ),
    ],
    defaults_from: "eksctl 0.230 on Amazon Linux 2023",
    protected: &[
        "kind",
        "apiVersion",
        "address",
        "clusterDomain",
        "authentication",
        "authorization",
        "serverTLSBootstrap",
    ],
    header: "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\n",
    path: "nodeGroups.*.kubeletExtraConfig",
    place: "eksctl's ClusterConfig",
    rollout: "Then give the group a new name, run `eksctl create nodegroup -f FILE`, and delete \
              the old group.",
    ..AL2023
};

pub(crate) static EKSCTL: Platform = Platform {
    variant: |group| (family(group) == "bottlerocket").then_some(&EKSCTL_BOTTLEROCKET),
    signs: &[Label("alpha.eksctl.io/nodegroup-name")],
    ..EKSCTL_GROUP
};

pub(crate) static EKSCTL_MANAGED: Platform = Platform {
    title: "eksctl's managed groups",
    form: Form::Nothing,
    overflow: Some(Overflow {
        path: "managedNodeGroups.*.overrideBootstrapCommand",
        platform: &NODEADM,
    }),
    ..EKSCTL_GROUP
};

const NOT_BOTTLEROCKET: (&str, Holds) = (
    "kubeletExtraConfig",
    Refused("is refused on Bottlerocket; use bottlerocket.settings.kubernetes"),
);

pub(crate) static EKSCTL_BOTTLEROCKET: Platform = Platform {
    name: "eksctl",
    title: "eksctl on Bottlerocket",
    locators: &[
        EKSCTL_VERSION,
        kind(
            "eksctl.io",
            "ClusterConfig",
            Each("nodeGroups"),
            &[NOT_BOTTLEROCKET, IN_BOTTLEROCKET],
        ),
        kind(
            "eksctl.io",
            "ClusterConfig",
            Each("managedNodeGroups"),
            &[NOT_BOTTLEROCKET, IN_BOTTLEROCKET],
        ),
    ],
    form: BOTTLEROCKET_KEYS,
    limits: BOTTLEROCKET_LIMITS,
    rules: &[Rule::NoUnknownFields],
    header: EKSCTL_GROUP.header,
    path: "nodeGroups.*.bottlerocket.settings.kubernetes",
    place: EKSCTL_GROUP.place,
    rollout: EKSCTL_GROUP.rollout,
    ..BOTTLEROCKET_IMAGE
};

pub(crate) static EKS_AUTO_MODE: Platform = Platform {
    title: "EKS Auto Mode",
    form: Form::Nothing,
    rollout: "Run the workloads that need this on a node group whose settings you can change.",
    signs: &[Label("eks.amazonaws.com/compute-type=auto")],
    ..PLAIN
};

const GKE_SIGNALS: &[(&str, &str)] = &[
    ("memoryAvailable", "memory.available"),
    ("nodefsAvailable", "nodefs.available"),
    ("nodefsInodesFree", "nodefs.inodesFree"),
    ("imagefsAvailable", "imagefs.available"),
    ("imagefsInodesFree", "imagefs.inodesFree"),
    ("pidAvailable", "pid.available"),
];

static GKE: Platform = Platform {
    name: "gke",
    title: "GKE",
    locators: &[headless(&[
        ("kubeletConfig", Settings),
        ("linuxConfig", Holds::Other),
    ])],
    form: Form::Fields(&[
        Field {
            path: "evictionSoft",
            key: EvictionSoft,
            shape: Renamed(GKE_SIGNALS),
        },
        Field {
            path: "evictionSoftGracePeriod",
            key: EvictionSoftGracePeriod,
            shape: Renamed(GKE_SIGNALS),
        },
        Field {
            path: "evictionMinimumReclaim",
            key: EvictionMinimumReclaim,
            shape: Renamed(GKE_SIGNALS),
        },
        Field {
            path: "evictionMaxPodGracePeriodSeconds",
            key: MaxPodGracePeriod,
            shape: Native,
        },
        Field {
            path: "imageGcHighThresholdPercent",
            key: ImageGcHigh,
            shape: Native,
        },
        Field {
            path: "imageGcLowThresholdPercent",
            key: ImageGcLow,
            shape: Native,
        },
        Field {
            path: "imageMinimumGcAge",
            key: ImageMinimumAge,
            shape: Native,
        },
        Field {
            path: "imageMaximumGcAge",
            key: ImageMaximumAge,
            shape: Native,
        },
        Field {
            path: "containerLogMaxSize",
            key: LogMaxSize,
            shape: Native,
        },
        Field {
            path: "containerLogMaxFiles",
            key: LogMaxFiles,
            shape: Native,
        },
        Field {
            path: "podPidsLimit",
            key: PodPidsLimit,
            shape: Native,
        },
    ]),
    defaults: &[(
        EvictionHard,
        "memory.available<100Mi,nodefs.available<10%,nodefs.inodesFree<5%,pid.available<10%",
    )],
    defaults_from: "GKE's manual of 2026; only the memory threshold is confirmed",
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
              --system-config-from-file FILE`, which makes the nodes anew.",
    replaces_nodes: true,
    signs: &[
        Label("cloud.google.com/gke-nodepool"),
        Build("-gke."),
        File("/home/kubernetes/kubelet-config.yaml"),
    ],
    ..PLAIN
};

const AKS_SIGNALS: &[(&str, &str)] = &[
    ("memoryAvailable", "memory.available"),
    ("nodeFsAvailable", "nodefs.available"),
    ("nodeFsInodesFree", "nodefs.inodesFree"),
];

static AKS: Platform = Platform {
    name: "aks",
    title: "AKS",
    locators: &[headless(&[("", Settings)])],
    form: Form::Fields(&[
        Field {
            path: "hardEvictionThreshold",
            key: EvictionHard,
            shape: Renamed(AKS_SIGNALS),
        },
        Field {
            path: "softEvictionThreshold",
            key: EvictionSoft,
            shape: Renamed(AKS_SIGNALS),
        },
        Field {
            path: "softEvictionGracePeriod",
            key: EvictionSoftGracePeriod,
            shape: Renamed(AKS_SIGNALS),
        },
        Field {
            path: "evictionMaxPodGracePeriodInSeconds",
            key: MaxPodGracePeriod,
            shape: Native,
        },
        Field {
            path: "kubeReserved.cpuMillicores",
            key: KubeReserved,
            shape: Unit("m", Some("cpu")),
        },
        Field {
            path: "kubeReserved.memoryMB",
            key: KubeReserved,
            shape: Unit("Mi", Some("memory")),
        },
        Field {
            path: "imageGcHighThreshold",
            key: ImageGcHigh,
            shape: Native,
        },
        Field {
            path: "imageGcLowThreshold",
            key: ImageGcLow,
            shape: Native,
        },
        Field {
            path: "containerLogMaxSizeMB",
            key: LogMaxSize,
            shape: Unit("M", None),
        },
        Field {
            path: "containerLogMaxFiles",
            key: LogMaxFiles,
            shape: Native,
        },
        Field {
            path: "podMaxPids",
            key: PodPidsLimit,
            shape: Native,
        },
        Field {
            path: "failSwapOn",
            key: FailSwapOn,
            shape: Native,
        },
    ]),
    defaults: &[
        (
            EvictionHard,
            "memory.available<100Mi,nodefs.available<10%,nodefs.inodesFree<5%,pid.available<2000",
        ),
        (KubeReserved, "pid=1000"),
        (LogMaxSize, "50M"),
    ],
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
              CustomNodeConfigPreview.",
    replaces_nodes: true,
    signs: &[
        Label("kubernetes.azure.com/agentpool"),
        Label("kubernetes.azure.com/cluster"),
    ],
    ..PLAIN
};

/// In MiB: 1 GiB, 6% of what lies between 8 and 128 GiB, and 2% beyond, rounded up to whole GiB.
pub(super) fn openshift_reservation(mib: i64) -> i64 {
    let share = (mib.clamp(8 << 10, 128 << 10) - (8 << 10)) * 6 + (mib - (128 << 10)).max(0) * 2;
    (1024 + share / 100 + 1023) / 1024 * 1024
}

static OPENSHIFT: Platform = Platform {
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

static TALOS: Platform = Platform {
    variant: |document| document.get("kind").map(|_| &TALOS_DOCUMENT),
    signs: &[System("talos")],
    ..TALOS_MACHINE
};

/// From 1.14. It cannot stand beside `machine.kubelet`.
static TALOS_DOCUMENT: Platform = Platform {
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

static K3S: Platform = Platform {
    name: "k3s",
    title: "k3s",
    place: "/etc/rancher/k3s/config.yaml",
    rollout: "Then restart k3s, or on a worker k3s-agent. For RKE2, whose file looks the same, \
              give --platform=rke2.",
    // Only RKE2 has these keys, and joins on this port.
    variant: |file| {
        (file.get("cni").or(file.get("profile")).is_some()
            || file.text("server").is_some_and(|url| url.contains(":9345")))
        .then_some(&RKE2)
    },
    signs: &[Build("+k3s")],
    ..RANCHER
};

static RKE2: Platform = Platform {
    name: "rke2",
    title: "RKE2",
    place: "/etc/rancher/rke2/config.yaml",
    rollout: "Then restart rke2-server, or on a worker rke2-agent.",
    signs: &[Build("+rke2")],
    ..RANCHER
};

static K0S: Platform = Platform {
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
    rollout: "Then restart the controllers, and then the workers that have this profile.",
    signs: &[
        Build("+k0s"),
        File("/run/k0s/kubelet/config.yaml"),
        File("/var/lib/k0s/kubelet-config.yaml"),
    ],
    ..PLAIN
};

static KOPS: Platform = Platform {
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
        Field {
            path: "evictionHard",
            key: EvictionHard,
            shape: FlagText,
        },
        Field {
            path: "evictionSoft",
            key: EvictionSoft,
            shape: FlagText,
        },
        Field {
            path: "evictionSoftGracePeriod",
            key: EvictionSoftGracePeriod,
            shape: FlagText,
        },
        Field {
            path: "evictionMinimumReclaim",
            key: EvictionMinimumReclaim,
            shape: FlagText,
        },
        Field {
            path: "evictionPressureTransitionPeriod",
            key: TransitionPeriod,
            shape: Native,
        },
        Field {
            path: "evictionMaxPodGracePeriod",
            key: MaxPodGracePeriod,
            shape: Native,
        },
        Field {
            path: "kubeReserved",
            key: KubeReserved,
            shape: Native,
        },
        Field {
            path: "systemReserved",
            key: SystemReserved,
            shape: Native,
        },
        Field {
            path: "imageGCHighThresholdPercent",
            key: ImageGcHigh,
            shape: Native,
        },
        Field {
            path: "imageGCLowThresholdPercent",
            key: ImageGcLow,
            shape: Native,
        },
        Field {
            path: "imageMinimumGCAge",
            key: ImageMinimumAge,
            shape: Native,
        },
        Field {
            path: "imageMaximumGCAge",
            key: ImageMaximumAge,
            shape: Native,
        },
        Field {
            path: "containerLogMaxSize",
            key: LogMaxSize,
            shape: Native,
        },
        Field {
            path: "containerLogMaxFiles",
            key: LogMaxFiles,
            shape: Native,
        },
        Field {
            path: "podPidsLimit",
            key: PodPidsLimit,
            shape: Native,
        },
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
