//! `config`: origins, overrides and refusals.

use evictcast_testkit::tree::{HEADER, Tree};
use serde_json::json;

#[test]
fn each_setting_shows_its_origin() {
    let tree = Tree::with_kubelet("kubeReserved:\n  memory: 1Gi\n")
        .kubelet(100, "--config-dir=/etc/k.d --root-dir /k/")
        .file(
            "/etc/k.d/10.conf",
            format!("{HEADER}evictionHard:\n  memory.available: 512Mi\n"),
        );
    let text = tree
        .run(&["config", "--system-reserved", "memory=256Mi"])
        .stdout;
    let rows: Vec<String> = text
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    for row in [
        "memory.available 512Mi /etc/k.d/10.conf:4",
        "nodefs.available 10% default",
        "memory 1Gi /etc/kubelet.yaml:4",
        "memory 256Mi evictcast flag",
        "--root-dir /k/ kubelet flag",
        "memory 8Gi 1Gi 256Mi 512Mi 0 6.2Gi",
    ] {
        assert!(
            rows.iter().any(|line| line == row),
            "no row {row:?} in\n{text}"
        );
    }
    let config = tree.json(&["config"]);
    assert_eq!(config["root_dir"], "/k");
    let entry = json!({"value": "512Mi", "origin": "file", "file": "/etc/k.d/10.conf", "line": 4});
    assert_eq!(
        config["settings"]["evictionHard"]["entries"]["memory.available"],
        entry
    );
    assert_eq!(
        config["allocatable"]["memory"]["allocatable"],
        (8192_i64 - 1024 - 512) << 20
    );
}

#[test]
fn a_file_of_ours_stands_in_for_the_kubelets() {
    let tree = Tree::with_kubelet("evictionHard: {pid.available: 1%}");
    let tree = tree.file(
        "/new.yaml",
        format!("{HEADER}evictionHard: {{memory.available: 2%}}"),
    );
    let config = tree.json(&[
        "config",
        "--kubelet-config",
        tree.at("/new.yaml").to_str().unwrap(),
    ]);
    assert_eq!(config["hard"], json!({"memory.available": "2%"}));
}

#[test]
fn a_refusal_exits_2_with_the_file_the_line_and_the_cause() {
    let tree = Tree::with_kubelet("evictionHard:\n  memory.available: 100MB\n");
    let outcome = tree.run(&["config"]);
    assert_eq!(outcome.code, 2);
    let cause = "/etc/kubelet.yaml:4: evictionHard: memory.available: \"100MB\" is not a \
                 quantity; write 100Mi";
    assert!(outcome.stderr.contains(cause), "{outcome:?}");

    let status = tree.json(&["status"]);
    assert_eq!(
        status["signals"]["memory.available"]["available"],
        6_i64 << 30
    );
    assert_eq!(status["conditions"]["MemoryPressure"]["status"], "Unknown");
    assert_eq!(status["refusals"][0]["origin"], "/etc/kubelet.yaml:4");
}

#[test]
fn swap_and_cgroup_v1_are_refused_only_where_a_kubelet_would_meet_them() {
    let swaps = "Filename Type Size Used Priority\n/swap file 1 0 -2\n";
    assert_eq!(
        Tree::bare()
            .file("/proc/swaps", swaps)
            .run(&["config"])
            .code,
        0
    );
    assert_eq!(
        Tree::with_kubelet("")
            .file("/proc/swaps", swaps)
            .run(&["config"])
            .code,
        2
    );
    let v1 = Tree::with_kubelet("")
        .remove("/sys")
        .file("/sys/fs/cgroup/memory/memory.stat", "");
    assert_eq!(
        ["1.34", "1.35"].map(|version| v1.run(&["config", "--kubelet-version", version]).code),
        [0, 2]
    );
}

#[test]
fn bad_input_on_our_own_command_line_exits_2_from_every_command() {
    for command in [
        &["status"][..],
        &["config"],
        &["agent", "--web.listen-address=127.0.0.1:0"],
    ] {
        for (flag, said) in [
            (
                "--eviction-hard=memory.availble<1Gi",
                "write memory.available",
            ),
            (
                "--eviction-soft=memory.available<1Gi",
                "has no grace period",
            ),
            ("--kubelet-version=latest", "write it like 1.34"),
            (
                "--kubelet-config=/no/such/file",
                "cannot read /no/such/file",
            ),
        ] {
            let outcome = Tree::bare().run(&[command, &[flag]].concat());
            assert!(
                outcome.code == 2 && outcome.stderr.contains(said),
                "{command:?} {outcome:?}"
            );
        }
    }
}
