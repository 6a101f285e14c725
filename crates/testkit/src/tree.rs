//! Host trees for tests: fixtures, and scratch copies that a test can change.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde_json::Value;

pub const HEADER: &str = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";

pub fn fixture(path: &str) -> PathBuf {
    crate::project_file("tests/fixtures").join(path)
}

pub fn folders(path: &str) -> Vec<PathBuf> {
    let mut all: Vec<_> = fs::read_dir(fixture(path))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    all.sort();
    all
}

pub fn recordings() -> Vec<PathBuf> {
    let all = folders("recordings");
    assert_eq!(all.len(), 11);
    all
}

pub fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

pub fn read_json_lines(path: impl AsRef<Path>) -> Vec<Value> {
    fs::read_to_string(path)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// A file that a case of the lab has left, such as `left-pods.json`.
pub fn left_by(case: &str, name: &str) -> String {
    unpacked(&format!("lab/{case}/{name}"))
}

/// The text of a fixture that is kept with `.gz` after its name.
pub fn unpacked(path: &str) -> String {
    let file = fs::File::open(fixture(&format!("{path}.gz"))).unwrap();
    std::io::read_to_string(flate2::read::GzDecoder::new(file)).unwrap()
}

pub struct Tree(tempfile::TempDir);

impl AsRef<Path> for Tree {
    fn as_ref(&self) -> &Path {
        self.path()
    }
}

#[expect(
    clippy::new_without_default,
    reason = "making a directory is no default value"
)]
impl Tree {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A quiet host with no kubelet: 8Gi of memory with 6Gi available, cgroup v2 and one disk.
    pub fn bare() -> Self {
        Self::new()
            .file("/proc/1/comm", "systemd\n")
            .file("/proc/1/mountinfo", "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n")
            .file(
                "/proc/meminfo",
                "MemTotal: 8388608 kB\nMemFree: 1048576 kB\n",
            )
            .file("/proc/loadavg", "0.00 0.00 0.00 1/300 999\n")
            .file("/proc/swaps", "Filename Type Size Used Priority\n")
            .file("/proc/sys/kernel/pid_max", "32768\n")
            .file("/proc/sys/kernel/threads-max", "60000\n")
            .memory_available(6 << 30)
    }

    /// That host with a kubelet 1.34 as pid 100, given these settings in `/etc/kubelet.yaml`.
    pub fn with_kubelet(config: &str) -> Self {
        Self::bare().config(config).kubelet(100, "")
    }

    /// A copy of one of the `nodes` fixtures, with its symlinks.
    pub fn of_node(case: &Path) -> Self {
        let mut tree = Self::new().copy(&case.join("root"), "/".as_ref());
        if case.join("links.json").exists() {
            for (path, target) in read_json(case.join("links.json")).as_object().unwrap() {
                tree = tree.link(path, target.as_str().unwrap());
            }
        }
        tree
    }

    pub fn copy(self, from: &Path, to: &Path) -> Self {
        fs::read_dir(from)
            .unwrap()
            .map(Result::unwrap)
            .fold(self, |tree, entry| {
                let to = to.join(entry.file_name());
                if entry.path().is_dir() {
                    tree.copy(&entry.path(), &to)
                } else {
                    tree.file(to, fs::read(entry.path()).unwrap())
                }
            })
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Where a host path is, with its parent made.
    pub fn at(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.path().join(path.as_ref().strip_prefix("/").unwrap());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    /// Replaces a file in one step, so that a running agent never sees half of it.
    pub fn file(self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.at("/.new"), content).unwrap();
        fs::rename(self.at("/.new"), self.at(path)).unwrap();
        self
    }

    pub fn link(self, path: &str, target: &str) -> Self {
        symlink(target, self.at(path)).unwrap();
        self
    }

    pub fn remove(self, path: &str) -> Self {
        fs::remove_file(self.at(path))
            .or_else(|_| fs::remove_dir_all(self.at(path)))
            .unwrap();
        self
    }

    pub fn process(self, pid: u32, command: &str) -> Self {
        let name = command
            .split(' ')
            .next()
            .unwrap()
            .rsplit('/')
            .next()
            .unwrap();
        self.file(
            format!("/proc/{pid}/cmdline"),
            command.trim().replace(' ', "\0") + "\0",
        )
        .file(format!("/proc/{pid}/comm"), format!("{name}\n"))
    }

    pub fn kubelet(self, pid: u32, flags: &str) -> Self {
        self.process(
            pid,
            &format!("/opt/v1.34.3/kubelet --config=/etc/kubelet.yaml {flags}"),
        )
    }

    pub fn config(self, body: &str) -> Self {
        self.file("/etc/kubelet.yaml", format!("{HEADER}{body}"))
    }

    /// Mounts another disk, `/dev/sdbN`.
    pub fn disk(self, n: u32, point: &str, fstype: &str) -> Self {
        let table = fs::read_to_string(self.at("/proc/1/mountinfo")).unwrap();
        let line = format!(
            "{} 1 9:{n} / {point} rw - {fstype} /dev/sdb{n} rw\n",
            n + 10
        );
        self.file("/proc/1/mountinfo", table + &line)
            .file(format!("{point}/.keep"), "")
    }

    pub fn memory_available(self, bytes: i64) -> Self {
        let stat = format!(
            "anon {}\nfile 4096\ninactive_file 4096\nactive_file 0\n",
            (8 << 30) - bytes
        );
        self.file("/sys/fs/cgroup/memory.stat", stat)
    }
}
