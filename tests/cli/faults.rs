//! What cannot be read is unknown, with a reason, and costs nothing else.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use evictcast_testkit::run::{Outcome, binary};
use evictcast_testkit::tree::Tree;
use serde_json::Value;

fn unknown_signals(status: &Value) -> Vec<&str> {
    let signals = status["signals"].as_object().unwrap().iter();
    signals
        .filter(|(_, signal)| signal["state"] == "unknown")
        .map(|(name, _)| name.as_str())
        .collect()
}

fn conditions(status: &Value) -> [&str; 3] {
    ["MemoryPressure", "DiskPressure", "PIDPressure"]
        .map(|name| status["conditions"][name]["status"].as_str().unwrap())
}

#[test]
fn a_missing_or_garbled_file_costs_one_signal() {
    let config = "evictionHard: {memory.available: 1Mi, nodefs.available: '1', pid.available: '1'}";
    for (file, signal, expected) in [
        (
            "/proc/meminfo",
            "memory.available",
            ["Unknown", "False", "False"],
        ),
        (
            "/proc/loadavg",
            "pid.available",
            ["False", "False", "Unknown"],
        ),
        (
            "/proc/sys/kernel/threads-max",
            "pid.available",
            ["False", "False", "Unknown"],
        ),
    ] {
        for content in [None, Some(&b""[..]), Some(b"\xff\xfe 12 x/\n"), Some(b"-1")] {
            let tree = Tree::with_kubelet(config).remove(file);
            let status = content
                .into_iter()
                .fold(tree, |tree, content| tree.file(file, content))
                .json(&["status"]);
            assert_eq!(
                (unknown_signals(&status), conditions(&status)),
                (vec![signal], expected)
            );
            assert!(status["signals"][signal]["available"].is_null());
            assert!(
                status["signals"][signal]["reason"]
                    .as_str()
                    .unwrap()
                    .starts_with(file)
            );
        }
    }
}

#[test]
fn a_garbled_runtime_config_costs_only_the_runtimes_filesystems_and_shows_no_secret() {
    let tree = Tree::with_kubelet("").file(
        "/etc/containerd/config.toml",
        "version = 2\npassword = hunter2\n",
    );
    let status = tree.json(&["status"]);
    assert!(
        unknown_signals(&status)
            .iter()
            .all(|name| name.starts_with("imagefs") || name.starts_with("containerfs"))
    );
    let reason = status["signals"]["imagefs.available"]["reason"]
        .as_str()
        .unwrap();
    assert!(
        reason.starts_with("/etc/containerd/config.toml: is not valid TOML on line 2"),
        "{reason}"
    );
    assert!(!status.to_string().contains("hunter2"));
}

/// Runs `status` as someone who may not read one path. Root may read anything, so it steps down.
fn denied(tree: &Tree, path: &str) -> Value {
    fs::set_permissions(tree.path(), Permissions::from_mode(0o755)).unwrap();
    fs::set_permissions(tree.at(path), Permissions::from_mode(0o000)).unwrap();
    let mut command = Command::new(binary());
    if tree.path().metadata().unwrap().uid() == 0 {
        // The build directory may be closed to that user too.
        assert!(
            Command::new("cp")
                .arg(binary())
                .arg(tree.at("/evictcast"))
                .status()
                .unwrap()
                .success()
        );
        command = Command::new(tree.at("/evictcast"));
        command.uid(65534).gid(65534);
    }
    Outcome::of(
        command
            .args(["status", "--output=json", "--host-root"])
            .arg(tree.path()),
    )
    .json()
}

#[test]
fn denied_permission_is_reported_as_that() {
    for path in ["/etc/kubelet.yaml", "/proc/100/cmdline", "/proc/100/comm"] {
        let status = denied(&Tree::with_kubelet(""), path);
        assert!(
            status
                .to_string()
                .contains(&format!("{path}: permission denied")),
            "{status}"
        );
        assert_ne!(status["kubelet"]["state"], "absent");
        assert_eq!(conditions(&status), ["Unknown"; 3]);
        assert_eq!(
            status["signals"]["memory.available"]["available"],
            6_i64 << 30
        );
    }
}

#[test]
fn a_hidden_process_table_is_never_taken_for_no_kubelet() {
    let hidepid = Tree::bare().remove("/proc/1");
    let container = Tree::bare().link("/proc/self/ns/pid", "pid:[4026532999]");
    for tree in [&hidepid, &container] {
        let text = tree.run(&["status"]).stdout;
        assert!(
            text.contains("process table is hidden") && !text.contains("No kubelet"),
            "{text}"
        );
        assert_eq!(conditions(&tree.json(&["status"])), ["Unknown"; 3]);
        assert!(tree.json(&["config"])["hard"].is_null());
        assert_eq!(
            conditions(&tree.json(&["status", "--eviction-hard=memory.available<1Gi"])),
            ["False"; 3]
        );
    }
    let hosts_proc = container.file("/proc/2/comm", "kthreadd\n");
    assert_eq!(hosts_proc.json(&["status"])["kubelet"]["state"], "absent");
}

#[test]
fn a_loop_a_fifo_or_a_huge_file_for_a_config_is_refused() {
    let without = || Tree::with_kubelet("").remove("/etc/kubelet.yaml");
    let fifo = without();
    nix::unistd::mkfifo(&fifo.at("/etc/kubelet.yaml"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    for (tree, cause) in [
        (without(), "does not exist"),
        (
            without().link("/etc/kubelet.yaml", "kubelet.yaml"),
            "its symbolic links form a loop",
        ),
        (
            without().file("/etc/kubelet.yaml", vec![b'#'; 2 << 20]),
            "is over the limit of 1 MiB",
        ),
        (fifo, "is not a regular file"),
    ] {
        let outcome = tree.run(&["config"]);
        assert!(
            outcome.code == 2
                && outcome
                    .stderr
                    .contains(&format!("/etc/kubelet.yaml: {cause}")),
            "{outcome:?}"
        );
    }
}
