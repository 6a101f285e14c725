//! One entry for each platform. docs/reference/platforms.md says what each was checked against.

mod distributions;
mod eks;
mod installers;
mod managed;

use distributions::{K0S, KOPS, OPENSHIFT, RKE2, TALOS};
pub(super) use distributions::{K3D, K3S, K3S_COMMAND, openshift_reservation};
pub(super) use eks::{
    BOTTLEROCKET, EKS_AUTO_MODE, EKS_BOOTSTRAP, EKSCTL, KARPENTER, NODEADM, eks_reservation,
    eksctl_on, karpenter_on,
};
use evictcast_signals::Key;
use evictcast_signals::Key::{EvictionHard, EvictionSoft};
use installers::{CLUSTER_API, GARDENER, KIND, KUBESPRAY};
use managed::{AKS, GKE};
pub(super) use managed::{TERRAFORM_AKS, TERRAFORM_GKE};

use super::schema::Holds::{Flags, Settings, Text, Version};
use super::schema::Scope::{Group, Shared};
use super::schema::Sign::File;
use super::schema::{
    Field, Form, Holds, Locator, ObjectKind, Passing, Platform, Scope, Shape, Syntax,
};

/// What manages nodes comes before the images that it runs, since a node shows signs of both.
pub(super) static ALL: [&Platform; 20] = [
    &GARDENER,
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
    &CLUSTER_API,
    &KIND,
    &KUBESPRAY,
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
        needs: "",
        scope,
        holds,
    }
}

const fn headless(holds: &'static [(&'static str, Holds)]) -> Locator {
    Locator {
        header: None,
        needs: "",
        scope: Shared,
        holds,
    }
}

const fn field(path: &'static str, key: Key, shape: Shape) -> Field {
    Field { path, key, shape }
}

const PLAIN: Platform = Platform {
    name: "kubelet",
    title: "the kubelet",
    locators: &[],
    variant: |_, _| None,
    form: Form::Native,
    other_keys: &[],
    drops: &[],
    later_replaces: false,
    defaults: &[],
    defaults_from: "",
    by_key: &[],
    reservation: None,
    reserves_for_pods: false,
    limits: &[],
    rules: &[],
    protected: &[],
    syntax: Syntax::Yaml,
    header: "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n",
    path: "",
    passing: Passing::Directly,
    overflow: None,
    place: "the kubelet's configuration file",
    rollout: "Then restart the kubelet.",
    replaces_nodes: false,
    signs: &[],
};

pub static KUBELET: Platform = PLAIN;

pub(super) static CONFIGZ: Platform = Platform {
    title: "/configz",
    locators: &[
        headless(&[("kubeletconfig", Settings)]),
        // What `jq .kubeletconfig` leaves. Nobody writes this key by hand, and an answer always has
        // it.
        Locator {
            needs: "fileCheckFrequency",
            ..headless(&[("", Settings)])
        },
    ],
    ..PLAIN
};

const OWN_FILE: Locator = kind(
    "kubelet.config.k8s.io",
    "KubeletConfiguration",
    Shared,
    &[("", Settings)],
);

/// A KubeletConfiguration that a script writes, or that some other object holds.
pub(super) static EMBEDDED: Platform = Platform {
    title: "the kubelet, wrapped in another",
    locators: &[OWN_FILE],
    defaults_from: "taken for its only file",
    place: "the KubeletConfiguration within this file",
    rollout: "Then have the nodes take it, and restart the kubelet.",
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
        OWN_FILE,
        Locator {
            needs: "data.kubelet",
            ..kind("v1", "ConfigMap", Shared, &[("data.kubelet", Text)])
        },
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

const THRESHOLDS: &[Key] = &[EvictionHard, EvictionSoft];
