//! `status`, and the mount warning.

use std::process::Command;

use evictcast_testkit::run::{Outcome, binary, evictcast};
use evictcast_testkit::tree::Tree;
use serde_json::json;

#[test]
fn json_has_signals_thresholds_and_conditions() {
    let tree =
        Tree::with_kubelet("evictionHard: {memory.available: 100Mi}").memory_available(300 << 20);
    let soft = [
        "status",
        "--eviction-soft=memory.available<1Gi",
        "--eviction-soft-grace-period=memory.available=1m",
    ];
    let status = tree.json(&soft);
    let memory = &status["signals"]["memory.available"];
    assert_eq!(
        (&memory["available"], &memory["capacity"]),
        (&json!(300 << 20), &json!(8_i64 << 30))
    );
    let parts = |n: usize| {
        json!(
            ["kind", "value", "headroom", "met", "grace_left_seconds"]
                .map(|key| &memory["thresholds"][n][key])
        )
    };
    assert_eq!(parts(0), json!(["hard", 100 << 20, 200 << 20, false, null]));
    assert_eq!(parts(1), json!(["soft", 1 << 30, -724 << 20, true, 60.0]));
    assert_eq!(
        status["conditions"]["MemoryPressure"]["reason"],
        "KubeletHasInsufficientMemory"
    );
    assert_eq!(status["signals"]["pid.available"]["available"], 32768 - 300);
    assert!(
        tree.run(&soft)
            .stdout
            .starts_with("PRESSURE: memory.available is 724Mi below its soft threshold.")
    );
}

#[test]
fn the_pods_cgroup_is_found_under_either_driver() {
    for cgroup in ["kubepods", "kubepods.slice"] {
        let files = [
            ("memory.max", "1000\n"),
            ("memory.current", "700\n"),
            ("memory.stat", "inactive_file 50\n"),
        ];
        let add =
            |tree: Tree, (name, text)| tree.file(format!("/sys/fs/cgroup/{cgroup}/{name}"), text);
        let tree = files.into_iter().fold(Tree::with_kubelet(""), add);
        assert_eq!(
            tree.json(&["status"])["signals"]["allocatableMemory.available"]["available"],
            350
        );
        let unlimited = add(tree, ("memory.max", "max\n")).json(&["status"]);
        assert_eq!(
            unlimited["signals"]["allocatableMemory.available"]["state"],
            "absent"
        );
        assert_eq!(unlimited["conditions"]["MemoryPressure"]["status"], "False");
    }
}

#[test]
fn disk_figures_equal_those_of_df() {
    let status = evictcast(&[
        "status",
        "--output=json",
        "--root-dir=/usr/no/such/directory",
    ])
    .json();
    let df =
        Outcome::of(Command::new("df").args(["--block-size=1", "--output=size", "/usr"])).stdout;
    assert_eq!(
        status["signals"]["nodefs.available"]["capacity"].to_string(),
        df.lines().nth(1).unwrap().trim()
    );
}

fn unwatched() -> Tree {
    Tree::with_kubelet(
        "evictionHard: {memory.available: 1Gi, nodefs.available: 7%, imagefs.available: 0%}",
    )
    .disk(1, "/data", "xfs")
    .file("/etc/containerd/config.toml", "root = '/data/containerd'")
}

#[test]
fn an_unwatched_imagefs_names_both_mounts_and_the_way_to_the_fix() {
    let text = unwatched().run(&["status"]).stdout;
    for part in [
        "UNWATCHED on /data",
        "on /data (/dev/sdb1)",
        "on / (/dev/sda1)",
        "`evictcast doctor` gives the fixes",
    ] {
        assert!(text.contains(part), "no {part:?} in\n{text}");
    }
}

#[test]
fn each_printed_fix_ends_the_warning_and_loses_no_threshold() {
    let tree = unwatched();
    let fix = tree.json(&["status"])["findings"][0]["fix"]
        .as_str()
        .unwrap()
        .to_owned();
    let flags: Vec<&str> = fix
        .split_whitespace()
        .filter(|word| word.starts_with("--"))
        .collect();
    assert_eq!(flags.len(), 2);
    for flag in &flags {
        let findings = tree.json(&["status", flag])["findings"].to_string();
        assert!(!findings.contains("imagefs-unwatched"), "{flag}");
    }
    let hard = json!({
        "memory.available": "1Gi",
        "nodefs.available": "7%",
        "imagefs.available": "15%",
        "imagefs.inodesFree": "5%",
    });
    assert_eq!(tree.json(&["config", flags[0]])["hard"], hard);
}

#[test]
fn a_pipe_gets_no_colour_and_a_hosts_text_cannot_steer_a_terminal() {
    let tree = unwatched().kubelet(100, "--root-dir=/a\x1b[2Jb --feature-gates=\x1b]0;x=true");
    for command in ["status", "config"] {
        let outcome = tree.run(&[command]);
        assert!(!outcome.stdout.contains('\x1b') && !outcome.stderr.contains('\x1b'));
    }
    assert!(tree.run(&["config"]).stdout.contains(r"/a\u{1b}[2Jb"));
}

#[test]
fn a_terminal_gets_colour() {
    let terminal = nix::pty::openpty(None, None).unwrap();
    let tree = Tree::bare();
    let mut command = Command::new(binary());
    command
        .env_clear()
        .env("TERM", "xterm")
        .arg("status")
        .arg("--host-root")
        .arg(tree.path());
    assert!(command.stdout(terminal.slave).status().unwrap().success());
    let mut first = [0; 2];
    nix::unistd::read(&terminal.master, &mut first).unwrap();
    assert_eq!(&first, b"\x1b[");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let outcome = Outcome::of(Command::new(binary()).arg("status").stdout(writer));
    assert_eq!((outcome.code, outcome.stderr.as_str()), (0, ""));
}
