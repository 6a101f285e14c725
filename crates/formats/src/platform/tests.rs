use evictcast_signals::{Key, Layers, Origin, Policy, Version};
use evictcast_testkit::seeded;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use super::table::{ALL, CONFIGZ, eksctl_on};
use super::value::native;
use super::*;

fn read(text: &str, hint: Option<&'static Platform>) -> Vec<GivenConfig> {
    GivenConfig::parse("f", text.as_bytes(), hint).unwrap_or_else(|why| panic!("{why}\n{text}"))
}

fn policy_in(version: u16, given: &GivenConfig) -> Policy {
    let mut layers = Layers::new(Version::minor(version));
    given.add_to(&mut layers);
    Policy::merge(&layers)
}

fn setting(text: &str, key: Key) -> String {
    policy_in(34, &read(text, None)[0]).setting(key).to_string()
}

/// Values that every platform's limits allow.
fn settings() -> impl Strategy<Value = Vec<(Key, String)>> {
    let hard = (
        select(&["200Mi", "1Gi"][..]),
        select(&["10%", "12.5%"][..]),
        subsequence(
            vec![
                ",imagefs.available<15%",
                ",imagefs.inodesFree<5%",
                ",pid.available<10%",
            ],
            0..=3,
        ),
    );
    let others = vec![
        (Key::EvictionMinimumReclaim, "nodefs.available=5%"),
        (Key::TransitionPeriod, "2m0s"),
        (Key::MaxPodGracePeriod, "60"),
        (Key::KubeReserved, "cpu=200m,memory=1500Mi"),
        (Key::SystemReserved, "cpu=100m,memory=512Mi"),
        (Key::ImageGcHigh, "84"),
        (Key::ImageGcLow, "45"),
        (Key::PodPidsLimit, "8192"),
        (Key::LogMaxFiles, "3"),
    ];
    (hard, any::<bool>(), subsequence(others, 0..=9)).prop_map(
        |((memory, disk, more), has_soft, others)| {
            let hard = format!(
                "memory.available<{memory},nodefs.available<{disk},nodefs.inodesFree<5%{}",
                more.concat()
            );
            let soft = [
                (
                    Key::EvictionSoft,
                    "memory.available<2Gi,nodefs.available<20%",
                ),
                (
                    Key::EvictionSoftGracePeriod,
                    "memory.available=1m,nodefs.available=90s",
                ),
            ];
            let mut others = others.to_vec();
            if has_soft {
                others.extend(soft);
            }
            let others = others
                .into_iter()
                .map(|(key, value)| (key, value.to_owned()));
            others.chain([(Key::EvictionHard, hard)]).collect()
        },
    )
}

proptest! {
    #![proptest_config(seeded())]

    /// Each value comes back as it was, or a remark names its setting. So it does from a file
    /// that an editor on Windows has saved, with a comment.
    #[test]
    fn what_is_written_is_read_back(settings in settings(), is_from_windows: bool) {
        for platform in ALL
            .into_iter()
            .filter(|platform| **platform != CONFIGZ)
            .chain(eksctl_on("", true, false))
        {
            let written = write(
                platform,
                &Spot {
                    group: Some("pool".to_owned()),
                    ..Spot::default()
                },
                &settings,
            );
            let mut text = format!("{}{}", platform.header, written.body);
            if is_from_windows {
                let comment = if text.starts_with('{') {
                    ""
                } else {
                    "# --eviction-hard=none\n"
                };
                text = format!("\u{feff}{comment}{text}").replace('\n', "\r\n");
            }
            let [given] = &read(&text, named(platform.name))[..] else {
                panic!("{text}")
            };
            let policy = policy_in(34, given);
            prop_assert_eq!(
                (given.faults(), given.unused(), policy.refusals()),
                (vec![], vec![], &[][..]),
                "{}",
                text
            );
            prop_assert!(
                given
                    .platform()
                    .is_none_or(|found| found.name == platform.name),
                "{}",
                text
            );

            let remarks = written
                .remarks
                .concat()
                .replace("hard thresholds", "evictionHard evictionSoftGracePeriod");
            for (key, value) in settings
                .iter()
                .filter(|(key, _)| !remarks.contains(&key.name()))
            {
                let mut wanted = Layers::new(Version::minor(34));
                wanted.flag(*key, Some(value), Origin::Override);
                let wanted = Policy::merge(&wanted);
                // A platform keeps its defaults for what it has no key for, or merges by key.
                let is_default = |name: &str| {
                    policy
                        .entry(*key, name)
                        .is_some_and(|entry| given.is_assumed(&entry.origin))
                };
                let mut found = native(*key, &policy.setting(*key).to_string());
                if let Some(map) = found.as_object_mut() {
                    map.retain(|name, _| !is_default(name) || wanted.entry(*key, name).is_some());
                }
                prop_assert_eq!(
                    found,
                    native(*key, &wanted.setting(*key).to_string()),
                    "{}",
                    text
                );
            }
            let is_whole = !matches!(platform.name, "gke" | "aks" | "bottlerocket" | "gardener");
            prop_assert!(
                !is_whole
                    || written
                        .remarks
                        .iter()
                        .all(|remark| remark.contains("keep that") || remark.contains("MIME")),
                "{:?}",
                written.remarks
            );
        }
    }
}

const KARPENTER: &str = "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nspec:\n";
const NODEADM: &str = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  kubelet:\n";
const EKSCTL: &str = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\n";
const HARD: &str = "{evictionHard: {memory.available: 1Gi}}";

#[test]
fn a_partial_map_keeps_or_drops_the_others_as_the_platform_does() {
    let alone = "memory.available<1Gi";
    let with_eks = "memory.available<1Gi,nodefs.available<10%,nodefs.inodesFree<5%";
    let mime = format!(
        "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"B\"\n\n--B\nContent-Type: \
         text/x-shellscript\n\n#!/bin/sh\nif: [\n--B\nContent-Type: \
         application/node.eks.aws\n\n{NODEADM}    config: {HARD}\n--B--\n"
    );
    for (text, expected) in [
        (format!("{NODEADM}    config: {HARD}"), with_eks),
        (mime, with_eks),
        (
            format!("{NODEADM}    flags: ['--v=2 --eviction-hard={alone}']"),
            alone,
        ),
        (
            format!("{KARPENTER}  amiSelectorTerms: [{{alias: al2023@latest}}]\n  kubelet: {HARD}"),
            with_eks,
        ),
        (
            format!("{KARPENTER}  amiFamily: AL2\n  kubelet: {HARD}"),
            alone,
        ),
        (
            format!(
                "{KARPENTER}  amiFamily: Bottlerocket\n  kubelet: {HARD}\n  userData: |\n    \
                 [settings.kubernetes.eviction-hard]\n    'pid.available' = '5%'"
            ),
            alone,
        ),
        (
            format!("{EKSCTL}nodeGroups: [{{name: a, kubeletExtraConfig: {HARD}}}]"),
            with_eks,
        ),
        (
            format!(
                "{EKSCTL}managedNodeGroups: [{{name: a, amiFamily: Bottlerocket, bottlerocket: \
                 {{settings: {{kubernetes: {{eviction-hard: {{memory.available: 1Gi}}}}}}}}}}]"
            ),
            alone,
        ),
        (
            "[settings.kubernetes]\neviction-hard = {'memory.available' = '1Gi'}".to_owned(),
            alone,
        ),
        (
            r#"{"hardEvictionThreshold": {"memoryAvailable": "1Gi"}}"#.to_owned(),
            &format!("{with_eks},pid.available<2000"),
        ),
        (
            format!(
                "apiVersion: machineconfiguration.openshift.io/v1\nkind: KubeletConfig\nspec: \
                 {{kubeletConfig: {HARD}}}"
            ),
            alone,
        ),
        (
            format!("machine: {{kubelet: {{extraConfig: {HARD}}}}}"),
            alone,
        ),
        (
            format!("- {{op: add, path: /machine/kubelet/extraConfig, value: {HARD}}}"),
            alone,
        ),
        (
            format!("apiVersion: v1alpha1\nkind: KubeletConfig\nconfig: {HARD}"),
            alone,
        ),
        (format!("kubelet-arg: eviction-hard={alone}"), alone),
        (
            format!(
                "apiVersion: k0s.k0sproject.io/v1beta1\nkind: ClusterConfig\nspec: \
                 {{workerProfiles: [{{name: a, values: {HARD}}}]}}"
            ),
            alone,
        ),
        (
            format!(
                "apiVersion: kops.k8s.io/v1alpha2\nkind: Cluster\nspec: {{kubelet: \
                 {{evictionHard: '{alone}'}}}}"
            ),
            alone,
        ),
        (
            format!(
                "apiVersion: kubeadm.k8s.io/v1beta3\nkind: JoinConfiguration\nnodeRegistration: \
                 {{kubeletExtraArgs: {{eviction-hard: '{alone}'}}}}"
            ),
            alone,
        ),
        (
            format!(
                "apiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\nnodeRegistration: \
                 {{kubeletExtraArgs: [{{name: eviction-hard, value: '{alone}'}}]}}"
            ),
            alone,
        ),
        (
            format!("KUBELET_EXTRA_ARGS=\"--v=2 --eviction-hard={alone}\""),
            alone,
        ),
        (format!("{{\"kubeletconfig\": {HARD}}}"), alone),
        ("{\"kubeletconfig\": {}}".to_owned(), ""),
    ] {
        assert_eq!(setting(&text, Key::EvictionHard), expected, "{text}");
    }
}

#[test]
fn reservations_merge_as_the_platform_merges_them() {
    let cpu = "{systemReserved: {cpu: '1'}}";
    assert_eq!(
        setting(
            &format!("machine: {{kubelet: {{extraConfig: {cpu}}}}}"),
            Key::SystemReserved
        ),
        "cpu=1"
    );
    let openshift = format!(
        "apiVersion: machineconfiguration.openshift.io/v1\nkind: KubeletConfig\nspec: \
         {{kubeletConfig: {cpu}}}"
    );
    assert_eq!(
        setting(&openshift, Key::SystemReserved),
        "cpu=1,ephemeral-storage=1Gi,memory=1Gi"
    );
    assert_eq!(
        setting("[settings.kubernetes]\nmax-pods = 110", Key::KubeReserved),
        "ephemeral-storage=1Gi,memory=1465Mi"
    );
    let mut gke = read("kubeletConfig: {}", None).remove(0);
    gke.node_memory = Some(16 << 30);
    assert_eq!(
        policy_in(34, &gke).setting(Key::KubeReserved).to_string(),
        "memory=2662Mi"
    );
}

#[test]
fn k3s_adds_to_its_own_flag_only_while_that_is_a_flag() {
    let given = read("kubelet-arg: ['eviction-hard+=memory.available<1Gi']", None).remove(0);
    let hard = [31, 32].map(|version| {
        policy_in(version, &given)
            .setting(Key::EvictionHard)
            .to_string()
    });
    assert_eq!(
        hard,
        [
            "imagefs.available<5%,memory.available<1Gi,nodefs.available<5%",
            "memory.available<1Gi"
        ]
    );
}

#[test]
fn an_origin_is_the_line_in_the_users_file() {
    let config_map = "apiVersion: v1\nkind: ConfigMap\ndata:\n  kubelet: |\n    apiVersion: \
                      kubelet.config.k8s.io/v1beta1\n    kind: KubeletConfiguration\n    \
                      evictionHard:\n      memory.available: 1Gi\n";
    for (text, line) in [
        (config_map, 8),
        (
            "# a\n[settings.kubernetes.eviction-hard]\n\n\"memory.available\" = \"1Gi\"",
            4,
        ),
        (
            "kubelet-arg:\n- v=2\n- eviction-hard=memory.available<1Gi",
            3,
        ),
    ] {
        let policy = policy_in(34, &read(text, None)[0]);
        assert_eq!(
            policy
                .entry(Key::EvictionHard, "memory.available")
                .unwrap()
                .origin
                .place()
                .unwrap()
                .to_string(),
            format!("f:{line}")
        );
    }
}

#[test]
fn what_the_platform_would_refuse_has_its_line() {
    for (text, line, said) in [
        (
            format!("{KARPENTER}  amiFamily: AL2\n  kubelet:\n    evictionMinimumReclaim: {{}}"),
            6,
            "not a field here",
        ),
        (
            format!("{KARPENTER}  kubelet:\n    evictionSoftGracePeriod: {{pid.available: 1m}}"),
            5,
            "needs both",
        ),
        (
            format!("{EKSCTL}managedNodeGroups:\n- kubeletExtraConfig: {HARD}"),
            4,
            "managed group",
        ),
        (
            "[settings.kubernetes.eviction-hard]\n'nodefs.available' = '100%'".to_owned(),
            2,
            "out of range",
        ),
        (
            "[settings.kubernetes]\neviction-minimum-reclaim = {}".to_owned(),
            2,
            "Bottlerocket cannot set that",
        ),
        (
            format!("kubeletConfig:\n  {HARD}"),
            2,
            "GKE cannot set that",
        ),
        (
            "kubeletConfig:\n  evictionSoft:\n    nodeFsAvailable: 20%".to_owned(),
            3,
            "did you mean nodefsAvailable",
        ),
        (
            "kubeletConfig:\n  imageGCHighThresholdPercent: 70".to_owned(),
            2,
            "write imageGcHighThresholdPercent",
        ),
        (
            "kubeletConfig:\n  evictionMinimumReclaim: {memoryAvailable: 100Mi}".to_owned(),
            2,
            "0% to 10%",
        ),
        (
            "{\n\"kubeReserved\": {\"memoryMB\": 500}}".to_owned(),
            2,
            "750Mi or more",
        ),
        (
            "{\"softEvictionThreshold\": {\"nodeFsAvailable\": \"10%\"}, \
             \"softEvictionGracePeriod\": {\"nodeFsAvailable\": \"1m\"}}"
                .to_owned(),
            1,
            "above the hard one",
        ),
        (
            "apiVersion: machineconfiguration.openshift.io/v1\nkind: KubeletConfig\nspec:\n  \
             autoSizingReserved: true\n  kubeletConfig:\n    systemReserved: {cpu: '1'}"
                .to_owned(),
            6,
            "autoSizingReserved",
        ),
        (
            "machine:\n  kubelet:\n    extraConfig: {evictionHrad: {}}".to_owned(),
            3,
            "write evictionHard",
        ),
        (
            "machine:\n  kubelet:\n    extraArgs: {config: /a}".to_owned(),
            3,
            "may not be set",
        ),
        (
            format!(
                "apiVersion: kops.k8s.io/v1alpha2\nkind: InstanceGroup\nspec:\n  kubelet: {HARD}"
            ),
            4,
            "one string",
        ),
        (
            "kubelet-arg: [evictionHard=memory.available<1Gi]".to_owned(),
            1,
            "write eviction-hard",
        ),
    ] {
        let given = read(&text, None).remove(0);
        let [(place, why)] = &given.faults()[..] else {
            panic!("{:?}\n{text}", given.faults())
        };
        assert!(
            place.line == Some(line) && why.contains(said),
            "{place}: {why}\n{text}"
        );
    }
}

#[test]
fn a_setting_that_nothing_reads_is_reported() {
    for text in [
        format!("{NODEADM}    evictionHard: {{memory.available: 1Gi}}"),
        format!("{KARPENTER}  amiFamily: Custom\n  kubelet: {HARD}"),
        format!(
            "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmachine: \
             {{kubelet: {{extraConfig: {HARD}}}}}"
        ),
        r#"{"podMaxPids": 100, "evictionHard": {}}"#.to_owned(),
    ] {
        assert_eq!(read(&text, None)[0].unused().len(), 1, "{text}");
    }
    let script = format!(
        "{KARPENTER}  userData: |\n    #!/bin/sh\n    jq '.evictionHard = {{}}' config.json"
    );
    assert!(policy_in(34, &read(&script, None)[0]).doubt().is_some());
}

#[test]
fn a_node_shows_its_platform() {
    let found = |labels: &[&str], system, build| {
        let labels = labels
            .iter()
            .map(|key| ((*key).to_owned(), "auto".to_owned()))
            .collect();
        detect(&Clues {
            labels: &labels,
            system,
            build,
            has_file: &|_| false,
        })
        .map(|platform| platform.title)
    };
    assert_eq!(
        found(
            &["karpenter.k8s.aws/ec2nodeclass"],
            "Bottlerocket OS 1.40",
            ""
        ),
        Some("Karpenter on Bottlerocket")
    );
    assert_eq!(
        found(
            &["karpenter.sh/nodepool", "kubernetes.azure.com/cluster"],
            "Ubuntu",
            ""
        ),
        Some("AKS")
    );
    assert_eq!(
        found(
            &["eks.amazonaws.com/compute-type"],
            "Bottlerocket (EKS Auto)",
            ""
        ),
        Some("EKS Auto Mode")
    );
    assert_eq!(
        found(
            &["eks.amazonaws.com/nodegroup"],
            "Amazon Linux 2023.8",
            "v1.34.1-eks-1"
        ),
        Some("nodeadm")
    );
    assert_eq!(
        [
            found(&[], "Talos (v1.11)", ""),
            found(&[], "SLES", "v1.34.1+rke2r1"),
            found(&[], "Debian", "v1.34.1")
        ],
        [Some("Talos"), Some("RKE2"), None]
    );
}
