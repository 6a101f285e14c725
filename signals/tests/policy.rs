//! Merging, copies and limits. Verdicts recorded from real kubelets are tested with the binary.

use evictcast_signals::*;

const HEADER: &str = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";

fn with_file(minor: u16, body: &str) -> Layers {
    let mut layers = Layers::new(Version::minor(minor));
    layers.config_file("config.yaml", format!("{HEADER}{body}").as_bytes());
    layers
}

fn in_force(layers: &Layers, layout: Layout) -> Vec<String> {
    let thresholds = Policy::merge(layers).thresholds(Some(layout));
    thresholds
        .iter()
        .map(|threshold| format!("{}<{threshold}", threshold.signal()))
        .collect()
}

#[test]
fn each_value_remembers_its_line() {
    let layers = with_file(34, "evictionHard:\n  # note\n  memory.available: 1Gi\n");
    let policy = Policy::merge(&layers);
    let entry = policy.entry(Key::EvictionHard, "memory.available").unwrap();
    assert_eq!(entry.origin.to_string(), "config.yaml:5");
    assert_eq!(
        policy.setting(Key::TransitionPeriod).origin(),
        &Origin::Default
    );
}

#[test]
fn our_own_flag_replaces_the_kubelets_instead_of_adding_to_it() {
    let mut layers = with_file(34, "");
    layers.flag(Key::EvictionHard, Some("pid.available<1"), Origin::Override);
    layers.flag(
        Key::EvictionHard,
        Some("nodefs.available<1"),
        Origin::Flag(None),
    );
    assert_eq!(in_force(&layers, Layout::Single), ["pid.available<1"]);
}

#[test]
fn only_hard_memory_thresholds_are_copied_to_the_pods_cgroup() {
    let body = "evictionHard: {memory.available: 5%}\nevictionSoft: {memory.available: \
                1Gi}\nevictionSoftGracePeriod: {memory.available: 1m}\n";
    let written = ["memory.available<5%", "memory.available<1Gi"];
    let mut layers = with_file(34, body);
    assert_eq!(
        in_force(&layers, Layout::Single),
        [written[0], written[1], "allocatableMemory.available<5%"]
    );
    layers.flag(
        Key::EnforceNodeAllocatable,
        Some("none"),
        Origin::Flag(None),
    );
    assert_eq!(in_force(&layers, Layout::Single), written);
}

#[test]
fn containerfs_takes_the_thresholds_of_the_disk_that_it_shares() {
    let body = "evictionHard: {nodefs.available: 1%, imagefs.available: 2%}\n";
    let last = |minor, layout| in_force(&with_file(minor, body), layout).pop().unwrap();
    assert_eq!(last(34, Layout::Single), "containerfs.available<1%");
    assert_eq!(last(34, Layout::Dedicated), "containerfs.available<2%");
    assert_eq!(last(34, Layout::Split), "containerfs.available<1%");
    assert_eq!(last(28, Layout::Single), "imagefs.available<2%");
}

#[test]
fn old_kubelets_refuse_and_accept_other_things() {
    let refused = |minor, threshold: &str| {
        let layers = with_file(minor, &format!("evictionHard: {{{threshold}}}\n"));
        !Policy::merge(&layers).refusals().is_empty()
    };
    assert_eq!(
        [13, 14].map(|minor| refused(minor, "pid.available: 1%")),
        [true, false]
    );
    assert_eq!(
        [20, 21].map(|minor| refused(minor, "nodefs.available: 200%")),
        [false, true]
    );
    assert_eq!(
        [28, 29].map(|minor| refused(minor, "containerfs.available: 1%")),
        [true, false]
    );
}

#[test]
fn in_1_28_a_drop_in_brings_the_defaults_back() {
    let memory = |minor| {
        let mut layers = with_file(minor, "evictionHard: {memory.available: 1Gi}\n");
        layers.drop_in("10.conf", format!("{HEADER}maxPods: 50\n").as_bytes());
        in_force(&layers, Layout::Single).remove(0)
    };
    assert_eq!(
        [28, 29].map(memory),
        ["memory.available<100Mi", "memory.available<1Gi"]
    );
}

#[test]
fn allocatable_is_capacity_less_all_that_is_kept_back() {
    let layers = with_file(
        34,
        "kubeReserved: {memory: 1Gi}\nsystemReserved: {memory: 512Mi}\n",
    );
    let policy = Policy::merge(&layers);
    let memory = policy.allocatable(Resource::Memory, 8192 << 20, 2048 << 20);
    assert_eq!(memory.allocatable, (8192 - 1024 - 512 - 100 - 2048) << 20);
    assert_eq!(memory.refusal, None);
    let refusal = policy
        .allocatable(Resource::Memory, 1600 << 20, 0)
        .refusal
        .unwrap();
    assert!(
        refusal
            .to_string()
            .starts_with("config.yaml:3: kubeReserved: "),
        "{refusal}"
    );
}

#[test]
fn a_file_saved_on_windows_gives_the_same_settings() {
    let clean = format!("{HEADER}evictionHard:\n  memory.available: 1Gi\n");
    let policy = |bytes: &[u8]| {
        let mut layers = Layers::new(Version::NEWEST);
        layers.config_file("config.yaml", bytes);
        Policy::merge(&layers)
    };
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(policy(windows.as_bytes()), policy(clean.as_bytes()));
    assert_eq!(policy(&utf16), policy(clean.as_bytes()));
}

#[test]
fn deep_nesting_and_alias_bombs_are_refused() {
    let bomb: String = (1..30)
        .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1))
        .collect();
    for (body, start) in [
        (
            format!("a0: &a0 x\n{bomb}"),
            "the configuration is past the limit",
        ),
        (format!("a: {}", "[".repeat(100_000)), "not valid YAML"),
    ] {
        let policy = Policy::merge(&with_file(34, &body));
        let cause = &policy.refusals()[0].cause;
        assert!(cause.starts_with(start), "{cause}");
        assert!(policy.doubt().is_some());
    }
}

#[test]
fn settings_without_effect_are_listed() {
    let body = "evictionsoft: {}\nrootDir: /data\nimageGCHighThresholdPercent: 90\nmaxPods: 1\n";
    let mut layers = with_file(34, body);
    layers.flag(Key::ImageGcHigh, Some("95"), Origin::Flag(None));
    let policy = Policy::merge(&layers);
    let ignored: Vec<_> = policy
        .ignored()
        .iter()
        .map(|i| (i.key, i.origin.to_string()))
        .collect();
    let expected = [
        (Key::EvictionSoft, 3),
        (Key::RootDir, 4),
        (Key::ImageGcHigh, 5),
    ];
    assert_eq!(
        ignored,
        expected.map(|(key, line)| (key, format!("config.yaml:{line}")))
    );
}

#[test]
fn a_header_that_is_lost_to_something_invisible_names_it() {
    let json = r#"{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}"#;
    for (text, said) in [
        (String::new(), "empty"),
        (HEADER.replacen(':', "\u{a0}:", 1), "no-break space"),
        (format!("// note\n{json}"), "// starts no comment"),
    ] {
        let mut layers = Layers::new(Version::NEWEST);
        layers.config_file("config.yaml", text.as_bytes());
        assert!(
            Policy::merge(&layers).refusals()[0].cause.contains(said),
            "{said}"
        );
    }
}
