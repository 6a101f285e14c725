//! The host files of an invented node that is full of pods.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use evictcast_testkit::tree::Tree;

const KUBEPODS: &str = "sys/fs/cgroup/kubepods.slice";
const MOUNTS_PER_POD: usize = 10;
const USED: usize = 104_857_600;

pub(crate) fn tree(pods: usize) -> Tree {
    let mut table = "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n".to_owned();
    for n in 0..pods * MOUNTS_PER_POD {
        let point = format!(
            "/var/lib/kubelet/pods/uid-p{}/volumes/kubernetes.io~projected/kube-api-access-{n}",
            n / MOUNTS_PER_POD
        );
        let id = n + 100;
        table += &format!(
            "{id} 1 0:{id} / {point} rw,relatime shared:{n} - tmpfs tmpfs rw,size=65536k\n"
        );
    }
    let tree = Tree::with_kubelet("")
        .file("/proc/1/mountinfo", table)
        .file("/proc/vmstat", "oom_kill 0\n")
        .file(
            "/proc/100/stat",
            format!("100 (kubelet) S{}\n", " 1".repeat(49)),
        );
    add_cgroup(&tree.path().join(KUBEPODS));
    for n in 0..pods {
        add_pod(tree.path(), n);
    }
    tree
}

pub(crate) fn add_pod(root: &Path, n: usize) {
    add_cgroup(&pod_cgroup(root, n));
    add_cgroup(&container_cgroup(root, n));
    fs::create_dir_all(pod_directory(root, n)).unwrap();
}

pub(crate) fn remove_pod(root: &Path, n: usize) {
    fs::remove_dir_all(pod_cgroup(root, n)).unwrap();
    fs::remove_dir_all(pod_directory(root, n)).unwrap();
}

/// It writes over the old figure, so that no reader meets an empty file.
pub(crate) fn wobble_memory(root: &Path, n: usize) {
    let path = container_cgroup(root, n).join("memory.current");
    let mut file = OpenOptions::new().write(true).open(path).unwrap();
    let used = USED + fastrand::usize(..8 << 20);
    file.write_all(used.to_string().as_bytes()).unwrap();
}

fn pod_directory(root: &Path, n: usize) -> PathBuf {
    root.join(format!("var/lib/kubelet/pods/uid-p{n}"))
}

fn pod_cgroup(root: &Path, n: usize) -> PathBuf {
    root.join(KUBEPODS).join(format!(
        "kubepods-burstable.slice/kubepods-burstable-poduid_p{n}.slice"
    ))
}

fn container_cgroup(root: &Path, n: usize) -> PathBuf {
    pod_cgroup(root, n).join(format!("cri-containerd-c{n}.scope"))
}

fn add_cgroup(path: &Path) {
    let others: String = (0..48)
        .map(|n| format!("other_figure_{n} 1234567\n"))
        .collect();
    let stat = format!("{others}active_file 4096\ninactive_file 4096\nslab_reclaimable 0\n");
    fs::create_dir_all(path).unwrap();
    for (name, text) in [
        ("memory.stat", stat),
        ("memory.current", format!("{USED}\n")),
        ("memory.max", "8000000000\n".to_owned()),
        ("memory.events", "oom 0\noom_kill 0\n".to_owned()),
    ] {
        fs::write(path.join(name), text).unwrap();
    }
}
