//! The ways to set up a node of EKS: its images, Karpenter and eksctl.

use evictcast_signals::Key;
use evictcast_signals::Key::{
    EvictionHard, EvictionSoft, EvictionSoftGracePeriod, ImageGcHigh, ImageGcLow, ImageMaximumAge,
    ImageMinimumAge, KubeReserved, LogMaxFiles, LogMaxSize, MaxPodGracePeriod, MemoryManagerPolicy,
    PodPidsLimit, ReservedMemory, SystemReserved,
};

use super::{PLAIN, THRESHOLDS, field, headless, kind};
use crate::platform::limits::Limit;
use crate::platform::schema::Holds::{
    Flags, MaxPods, NodeConfig, Refused, Settings, SettingsOf, Text, Unused, Version,
};
use crate::platform::schema::Scope::{Each, Group, Shared};
use crate::platform::schema::Shape::{LooseNumber, Native, NumaTable, Policy};
use crate::platform::schema::Sign::{File, Label, System};
use crate::platform::schema::{
    Form, Holds, Locator, Overflow, Passing, Platform, Rule, Scope, Syntax,
};
use crate::platform::tree::Tree;

const EKS_HARD: (Key, &str) = (
    EvictionHard,
    "memory.available<100Mi,nodefs.available<10%,nodefs.inodesFree<5%",
);
const EKS_STORAGE: (Key, &str) = (KubeReserved, "ephemeral-storage=1Gi");
/// The most pods of a small instance, such as an m5.large.
const FEW_PODS: i64 = 29;

pub(in crate::platform) fn eks_reservation(pods: Option<i64>, _: Option<i64>) -> i64 {
    255 + 11 * pods.unwrap_or(FEW_PODS)
}

/// Amazon Linux 2023, where the user's settings become a drop-in over the image's own file.
const AL2023: Platform = Platform {
    defaults: &[EKS_HARD, EKS_STORAGE],
    defaults_from: "amazon-eks-ami of July 2026",
    by_key: &[EvictionHard, KubeReserved],
    // It goes by the instance type, and not by `maxPods`.
    reservation: Some(|_, _| eks_reservation(None, None)),
    reserves_for_pods: true,
    rules: &[Rule::DropIn],
    replaces_nodes: true,
    ..PLAIN
};

/// Amazon Linux 2 and Ubuntu, where a script takes flags, and those replace whole maps.
const BOOTSTRAP_SCRIPT: Platform = Platform {
    name: "flags",
    title: "EKS's bootstrap.sh",
    form: Form::Flags,
    defaults_from: "amazon-eks-ami v20250620",
    by_key: &[],
    rules: &[],
    syntax: Syntax::Shell,
    header: "",
    passing: Passing::AllIn("--kubelet-extra-args"),
    place: "the arguments of /etc/eks/bootstrap.sh",
    rollout: "If you pass --kubelet-extra-args already, merge these flags into it and keep your \
              other flags. A second one would replace the first. Then replace the nodes.",
    ..AL2023
};

pub(in crate::platform) static EKS_BOOTSTRAP: Platform = BOOTSTRAP_SCRIPT;

pub(in crate::platform) static NODEADM: Platform = Platform {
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
    reserves_for_pods: true,
    replaces_nodes: true,
    ..PLAIN
};
const BOTTLEROCKET_KEYS: Form = Form::Fields(&[
    field("eviction-hard", EvictionHard, Native),
    field("eviction-soft", EvictionSoft, Native),
    field(
        "eviction-soft-grace-period",
        EvictionSoftGracePeriod,
        Native,
    ),
    field("eviction-max-pod-grace-period", MaxPodGracePeriod, Native),
    field("kube-reserved", KubeReserved, Native),
    field("system-reserved", SystemReserved, Native),
    field("image-gc-high-threshold-percent", ImageGcHigh, LooseNumber),
    field("image-gc-low-threshold-percent", ImageGcLow, LooseNumber),
    field("image-minimum-gc-age", ImageMinimumAge, Native),
    field("image-maximum-gc-age", ImageMaximumAge, Native),
    field("container-log-max-size", LogMaxSize, Native),
    field("container-log-max-files", LogMaxFiles, Native),
    field("pod-pids-limit", PodPidsLimit, Native),
    field("memory-manager-policy", MemoryManagerPolicy, Policy),
    field("memory-manager-reserved-memory", ReservedMemory, NumaTable),
]);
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

pub(in crate::platform) static BOTTLEROCKET: Platform = Platform {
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
const NODE_POOL_V1: Locator = Locator {
    needs: "spec.template.spec.kubelet",
    ..kind(
        "karpenter.sh/v1",
        "NodePool",
        Group(""),
        &[(
            "spec.template.spec.kubelet",
            Unused(
                "is no field from Karpenter 1.0; it belongs in \
                                                 the EC2NodeClass",
            ),
        )],
    )
};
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
        NODE_POOL_V1,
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
    defaults_from: "Karpenter 1.15 on Amazon Linux 2023",
    rules: &[
        Rule::SixSignals,
        Rule::GracePairs,
        Rule::NoUnknownFields,
        Rule::DropIn,
        Rule::Expressions,
    ],
    header: "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\n",
    path: "spec.kubelet",
    overflow: Some(Overflow {
        remark: Some("Beside a script, a NodeConfig is a MIME part of its own."),
        ..Overflow::text("spec.userData", &NODEADM)
    }),
    place: "the EC2NodeClass",
    rollout: "Then apply it. Karpenter replaces the nodes as they drift.",
    ..AL2023
};

pub(in crate::platform) static KARPENTER: Platform = Platform {
    variant: |object, _| match object.text("kind") {
        Some("NodePool") if object.text("apiVersion") == Some("karpenter.sh/v1") => {
            Some(&KARPENTER_POOL_V1)
        }
        Some("NodePool") => Some(&KARPENTER_POOL),
        Some("Provisioner") => Some(&KARPENTER_PROVISIONER),
        _ => karpenter_on(&family(object)),
    },
    rules: &[
        Rule::SixSignals,
        Rule::GracePairs,
        Rule::NoUnknownFields,
        Rule::DropIn,
        Rule::Expressions,
        Rule::LaterTakesAllFields,
    ],
    signs: &[
        Label("karpenter.k8s.aws/ec2nodeclass"),
        Label("karpenter.k8s.aws/instance-family"),
    ],
    ..KARPENTER_CLASS
};

/// The variant for an image of this family, in lower case, unless that is Amazon Linux 2023.
pub(in crate::platform) fn karpenter_on(family: &str) -> Option<&'static Platform> {
    match family {
        "al2" | "ubuntu" => Some(&KARPENTER_AL2),
        "custom" => Some(&KARPENTER_CUSTOM),
        _ if family.starts_with("bottlerocket") => Some(&KARPENTER_BOTTLEROCKET),
        _ if family.starts_with("windows") => Some(&KARPENTER_WINDOWS),
        _ => None,
    }
}

static KARPENTER_POOL: Platform = Platform {
    header: "apiVersion: karpenter.sh/v1beta1\nkind: NodePool\n",
    path: "spec.template.spec.kubelet",
    overflow: None,
    place: "the NodePool",
    ..KARPENTER_CLASS
};

static KARPENTER_PROVISIONER: Platform = Platform {
    header: "apiVersion: karpenter.sh/v1alpha5\nkind: Provisioner\n",
    path: "spec.kubeletConfiguration",
    overflow: None,
    place: "the Provisioner",
    ..KARPENTER_CLASS
};

static KARPENTER_POOL_V1: Platform = Platform {
    title: "Karpenter's NodePool",
    form: Form::Nothing,
    overflow: None,
    rollout: "Make the change in the EC2NodeClass that it refers to.",
    ..KARPENTER_CLASS
};

static KARPENTER_WINDOWS: Platform = Platform {
    title: "Karpenter on Windows",
    defaults_from: "as on Linux, since those of Windows are not known",
    by_key: &[],
    overflow: None,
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

static KARPENTER_BOTTLEROCKET: Platform = Platform {
    drops: &[ImageMinimumAge, ImageMaximumAge],
    title: "Karpenter on Bottlerocket",
    later_replaces: true,
    defaults: BOTTLEROCKET_IMAGE.defaults,
    defaults_from: "Karpenter 1.14 and bottlerocket-core-kit of October 2024",
    by_key: BOTTLEROCKET_IMAGE.by_key,
    reservation: BOTTLEROCKET_IMAGE.reservation,
    overflow: Some(Overflow::text("spec.userData", &BOTTLEROCKET)),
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
        NODE_POOL_V1,
        PROVISIONER,
    ],
    form: Form::Nothing,
    defaults_from: "if the image is built on Amazon Linux 2023",
    ..KARPENTER_CLASS
};

const fn cluster_config(scope: Scope, holds: &'static [(&'static str, Holds)]) -> Locator {
    kind("eksctl.io", "ClusterConfig", scope, holds)
}

/// The locators of an eksctl variant, from what its two lists of groups hold.
macro_rules! eksctl_groups {
    (own: [$($own:expr),*], managed: [$($managed:expr),*]) => {
        &[
            cluster_config(Shared, &[("metadata.version", Version)]),
            cluster_config(Each("nodeGroups"), &[MAX_PODS, $($own),*]),
            cluster_config(Each("managedNodeGroups"), &[MAX_PODS, $($managed),*]),
        ]
    };
}

const MAX_PODS: (&str, Holds) = ("maxPodsPerNode", MaxPods);
const EXTRA_CONFIG: (&str, Holds) = ("kubeletExtraConfig", Settings);
const OVERRIDE: (&str, Holds) = ("overrideBootstrapCommand", NodeConfig);
const OWN_SCRIPT: (&str, Holds) = ("overrideBootstrapCommand", Text);
const NOT_MANAGED: (&str, Holds) = (
    "kubeletExtraConfig",
    Refused("is not a key of a managed group; put a NodeConfig in overrideBootstrapCommand"),
);
const IN_BOTTLEROCKET: (&str, Holds) = (
    "bottlerocket.settings.kubernetes",
    SettingsOf(&BOTTLEROCKET),
);
const EKSCTL_GROUP: Platform = Platform {
    name: "eksctl",
    title: "eksctl",
    locators: eksctl_groups!(own: [EXTRA_CONFIG, OVERRIDE], managed: [NOT_MANAGED, OVERRIDE]),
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

pub(in crate::platform) static EKSCTL: Platform = Platform {
    variant: |group, list| {
        let has_script = group.get("overrideBootstrapCommand").is_some();
        let family = family(group);
        // Before eksctl asked for the family of a custom image, it took that for Amazon Linux 2.
        let is_old_custom = family.is_empty() && has_script && group.get("ami").is_some();
        let family = if is_old_custom {
            "amazonlinux2"
        } else {
            &family
        };
        eksctl_on(family, list == "managedNodeGroups", has_script)
    },
    signs: &[Label("alpha.eksctl.io/nodegroup-name")],
    ..EKSCTL_GROUP
};

/// The variant for a group with an image of this family, in lower case.
pub(in crate::platform) fn eksctl_on(
    family: &str,
    is_managed: bool,
    has_script: bool,
) -> Option<&'static Platform> {
    if family.starts_with("bottlerocket") {
        Some(&EKSCTL_BOTTLEROCKET)
    } else if family.starts_with("windows") {
        Some(&EKSCTL_WINDOWS)
    } else if family.starts_with("ubuntu") || family == "amazonlinux2" {
        Some(if is_managed || has_script {
            &EKSCTL_SCRIPTED
        } else {
            &EKSCTL_MERGED
        })
    } else {
        is_managed.then_some(&EKSCTL_MANAGED)
    }
}

static EKSCTL_MANAGED: Platform = Platform {
    title: "eksctl's managed groups",
    form: Form::Nothing,
    overflow: Some(Overflow::text(
        "managedNodeGroups.*.overrideBootstrapCommand",
        &NODEADM,
    )),
    ..EKSCTL_GROUP
};

/// eksctl's own script merges the settings into the image's file.
static EKSCTL_MERGED: Platform = Platform {
    title: "eksctl on Ubuntu or Amazon Linux 2",
    defaults_from: "eksctl 0.230 and amazon-eks-ami v20250620",
    rules: &[],
    ..EKSCTL_GROUP
};

const NOT_BESIDE_A_SCRIPT: (&str, Holds) = (
    "kubeletExtraConfig",
    Unused("is not applied beside overrideBootstrapCommand"),
);

/// Only the group's own call of the bootstrap script can give the kubelet anything.
static EKSCTL_SCRIPTED: Platform = Platform {
    name: "eksctl",
    title: "eksctl with bootstrap.sh",
    locators: eksctl_groups!(
        own: [NOT_BESIDE_A_SCRIPT, OWN_SCRIPT],
        managed: [("kubeletExtraConfig", Refused("is not a key of a managed group")), OWN_SCRIPT]
    ),
    place: "the arguments of /etc/eks/bootstrap.sh in the group's overrideBootstrapCommand",
    rollout: "Keep the rest of that command. A managed group may have one only beside a custom \
              `ami`. Then give the group a new name, run `eksctl create nodegroup -f FILE`, and \
              delete the old group.",
    ..BOOTSTRAP_SCRIPT
};

const NOT_WINDOWS: (&str, Holds) = ("kubeletExtraConfig", Refused("is refused on Windows"));

static EKSCTL_WINDOWS: Platform = Platform {
    title: "eksctl on Windows",
    locators: eksctl_groups!(own: [NOT_WINDOWS, OWN_SCRIPT], managed: [NOT_WINDOWS, OWN_SCRIPT]),
    form: Form::Nothing,
    defaults_from: "as on Linux, since those of Windows are not known",
    rollout: "A launch template of your own can pass flags to the kubelet.",
    ..EKSCTL_GROUP
};

const NOT_BOTTLEROCKET: (&str, Holds) = (
    "kubeletExtraConfig",
    Refused("is refused on Bottlerocket; use bottlerocket.settings.kubernetes"),
);

static EKSCTL_BOTTLEROCKET: Platform = Platform {
    name: "eksctl",
    title: "eksctl on Bottlerocket",
    locators: eksctl_groups!(
        own: [NOT_BOTTLEROCKET, IN_BOTTLEROCKET],
        managed: [NOT_BOTTLEROCKET, IN_BOTTLEROCKET]
    ),
    form: BOTTLEROCKET_KEYS,
    limits: BOTTLEROCKET_LIMITS,
    rules: &[Rule::NoUnknownFields],
    header: EKSCTL_GROUP.header,
    path: "nodeGroups.*.bottlerocket.settings.kubernetes",
    place: EKSCTL_GROUP.place,
    rollout: EKSCTL_GROUP.rollout,
    ..BOTTLEROCKET_IMAGE
};

pub(in crate::platform) static EKS_AUTO_MODE: Platform = Platform {
    title: "EKS Auto Mode",
    form: Form::Nothing,
    rollout: "Run the workloads that need this on a node group whose settings you can change.",
    signs: &[Label("eks.amazonaws.com/compute-type=auto")],
    ..PLAIN
};
