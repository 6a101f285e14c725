//! `pods --terminating` against host trees.

use std::fs;

use evictcast_testkit::kubelet::{MI, list, patched, pod, stats, summary};
use evictcast_testkit::tree::Tree;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

const PODS: &str = "/sys/fs/cgroup/kubepods.slice";

fn minutes_ago(minutes: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_mins(minutes)
}

pub(crate) fn deleted(name: &str, patch: Value) -> Value {
    pod(
        name,
        json!({}),
        patched(
            json!({"metadata": {"deletionTimestamp": minutes_ago(47)}}),
            patch,
        ),
    )
}

/// Adds to a host what a stuck pod leaves behind, and asks about it.
pub(crate) trait StuckPods: Sized {
    fn pod_cgroup(self, name: &str, pids: &str) -> Self;
    /// Adds a line to the mount table. The point is a loop of links, so that touching it would
    /// fail.
    fn mounted(self, point: &str, what: &str) -> Self;
    fn stuck(self, pods: Value, args: &[&str]) -> (Value, String);
}

impl StuckPods for Tree {
    fn pod_cgroup(self, name: &str, pids: &str) -> Self {
        let cgroup =
            format!("{PODS}/kubepods-burstable.slice/kubepods-burstable-poduid_{name}.slice");
        self.file(format!("{cgroup}/memory.current"), (3200 * MI).to_string())
            .file(
                format!("{cgroup}/memory.stat"),
                format!("inactive_file {}\n", 128 * MI),
            )
            .file(
                format!("{cgroup}/cri-containerd-1.scope/cgroup.procs"),
                pids,
            )
    }

    fn mounted(self, point: &str, what: &str) -> Self {
        let table = fs::read_to_string(self.at("/proc/1/mountinfo")).unwrap();
        self.file(
            "/proc/1/mountinfo",
            format!("{table}50 1 0:50 / {point} rw - {what} rw\n"),
        )
        .link(point, point)
    }

    fn stuck(self, pods: Value, args: &[&str]) -> (Value, String) {
        let tree = self.file("/pods.json", pods.to_string());
        let file = format!("--pods-file={}", tree.at("/pods.json").display());
        let args = [&["pods", "--terminating", &file], args].concat();
        (tree.json(&args), tree.run(&args).stdout)
    }
}

/// A node with one pod that is running as it should.
pub(crate) fn node(tree: Tree) -> Tree {
    tree.file("/var/lib/kubelet/pods/uid-well/etc-hosts", "")
        .file(format!("{PODS}/memory.stat"), "")
}

fn well() -> Value {
    pod("well", json!({}), json!({}))
}

fn names(list: &Value) -> Vec<&str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["blocker"].as_str().unwrap())
        .collect()
}

fn stat(pid: u32, name: &str, state: char) -> String {
    format!("{pid} ({name}) {state}{}\n", " 0".repeat(49))
}

#[test]
fn each_blocker_is_named_with_its_evidence() {
    let volume = "/var/lib/kubelet/pods/uid-pg/volumes/kubernetes.io~csi/data/mount";
    let tree = node(Tree::with_kubelet(""))
        .pod_cgroup("hung", "70\n71\n")
        .file("/proc/70/stat", stat(70, "pause", 'S'))
        .file("/proc/71/stat", stat(71, "postgres", 'D'))
        .pod_cgroup("pg", "")
        .mounted(volume, "nfs4 filer:/pg")
        .mounted(
            "/var/lib/kubelet/plugins/kubernetes.io/csi/volumeDevices/publish/raw/uid-block",
            "devtmpfs udev",
        )
        .file(
            "/summary.json",
            summary(
                minutes_ago(0),
                1,
                [stats(
                    "pg",
                    1,
                    json!({"ephemeral-storage": {"usedBytes": 5 * MI}}),
                )],
            )
            .to_string(),
        );
    let finalized =
        json!({"metadata": {"finalizers": ["example.com/audit"]}, "status": {"phase": "Failed"}});
    let timely = json!({"metadata": {"deletionTimestamp": minutes_ago(-1)}});
    let pods = [
        ("hung", json!({})),
        ("pg", json!({})),
        ("block", json!({})),
        ("held", finalized),
        (
            "held-later",
            json!({"metadata": {"deletionGracePeriodSeconds": 0}}),
        ),
        ("clean", json!({})),
        ("timely", timely),
    ];
    let file = format!("--summary-file={}", tree.at("/summary.json").display());
    let (report, text) = tree.stuck(
        list(
            pods.map(|(name, patch)| deleted(name, patch))
                .into_iter()
                .chain([well()]),
        ),
        &[&file],
    );

    let of = |name: &str| {
        report["pods"]
            .as_array()
            .unwrap()
            .iter()
            .find(|pod| pod["name"] == name)
            .unwrap()
    };
    for (name, blockers, remedy) in [
        (
            "hung",
            &["container-running", "cgroup-present"][..],
            "No signal reaches",
        ),
        (
            "pg",
            &["volume-mounted", "cgroup-present"],
            "why the unmount fails",
        ),
        ("block", &["volume-mounted"], "why the unmount fails"),
        ("held", &["finalizer"], "The node is done with it"),
        ("held-later", &["finalizer"], "The node is done with it"),
        ("clean", &[], "Nothing on the host holds it"),
    ] {
        assert_eq!(
            (names(&of(name)["blockers"]), &of(name)["unchecked"]),
            (blockers.to_vec(), &json!([])),
            "{name}"
        );
        assert!(
            of(name)["remedy"].as_str().unwrap().contains(remedy),
            "{name}"
        );
    }
    assert_eq!(
        json!([
            report["within_grace"],
            of("held")["phase"],
            of("held")["terminating"]
        ]),
        json!([1, "Failed", true])
    );
    assert_eq!(
        json!([
            of("pg")["memory"]["bytes"],
            of("pg")["disk"]["bytes"],
            of("hung")["disk"]["bytes"]
        ]),
        json!([3072 * MI, 5 * MI, null])
    );
    for line in [
        "shop/pg  47m",
        "pid 71 (postgres) is in uninterruptible sleep",
        &format!("volume \"data\" (nfs4, filer:/pg) is mounted on {volume}"),
        "a replacement may write to it elsewhere",
        "--force does not remove a finalizer",
    ] {
        assert!(text.contains(line), "{line}: {text}");
    }
}

#[test]
fn dead_containers_block_only_an_old_kubelet() {
    let exited = json!({"containerID": "containerd://c0ffee", "startedAt": minutes_ago(60)});
    let status = json!({
        "status": {
            "phase": "Succeeded",
            "containerStatuses": [{"name": "app", "state": {"terminated": exited}}],
        },
    });
    let check = |version: &str, id: &str| {
        let directory =
            format!("/var/lib/containerd/io.containerd.grpc.v1.cri/containers/{id}/status");
        let flags = "--minimum-container-ttl-duration=3h --container-runtime=remote \
                     --container-runtime-endpoint=unix:///run/containerd/containerd.sock";
        let tree = node(Tree::bare().config("").kubelet(100, flags)).file(directory, "");
        tree.stuck(list([deleted("job", status.clone()), well()]), &[version])
    };
    let (old, text) = check("--kubelet-version=1.21", "c0ffee");
    assert_eq!(names(&old["pods"][0]["blockers"]), ["dead-containers"]);
    assert!(
        text.contains("--minimum-container-ttl-duration=3h keeps it about 2h longer"),
        "{text}"
    );
    assert_eq!(
        check("--kubelet-version=1.22", "c0ffee").0["pods"][0]["blockers"],
        json!([])
    );
    assert_eq!(
        check("--kubelet-version=1.21", "other").0["pods"][0]["blockers"],
        json!([])
    );
}

#[test]
fn what_could_not_be_checked_is_never_taken_for_clear() {
    let pods = list([
        deleted("pg", json!({"metadata": {"finalizers": ["a"]}})),
        well(),
    ]);
    let another_node =
        Tree::with_kubelet("").file("/var/lib/kubelet/pods/uid-stranger/etc-hosts", "");
    for tree in [Tree::bare(), another_node] {
        let (report, _) = tree.stuck(pods.clone(), &[]);
        let pod = &report["pods"][0];
        assert_eq!(
            names(&pod["unchecked"]),
            ["container-running", "volume-mounted", "cgroup-present"]
        );
        assert_eq!(
            json!([
                pod["memory"]["bytes"],
                pod["disk"]["bytes"],
                report["orphans"]
            ]),
            json!([null, null, null])
        );
        assert!(
            pod["remedy"]
                .as_str()
                .unwrap()
                .starts_with("Run this on the node")
        );
    }
    let (garbled, _) = node(Tree::with_kubelet(""))
        .file("/proc/1/mountinfo", "?\n")
        .stuck(pods, &[]);
    assert_eq!(names(&garbled["pods"][0]["unchecked"]), ["volume-mounted"]);
}

#[test]
fn a_directory_with_no_pod_is_found_behind_a_linked_root_dir() {
    let tree = Tree::with_kubelet("")
        .link("/var/lib/kubelet", "/data/kubelet")
        .file("/data/kubelet/pods/uid-well/etc-hosts", "")
        .mounted(
            "/data/kubelet/pods/uid-lost/volumes/kubernetes.io~nfs/share",
            "nfs filer:/x",
        );
    let (report, text) = tree.stuck(list([well()]), &[]);
    assert_eq!(report["orphans"].as_array().unwrap().len(), 1);
    assert!(
        text.contains("  /var/lib/kubelet/pods/uid-lost\n    volume \"share\" (nfs, filer:/x)"),
        "{text}"
    );
}
