//! The host's process table.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use evictcast_formats::base::unknown::Unknown;
use nix::unistd::{SysconfVar, sysconf};
use procfs_core::FromRead;
use procfs_core::process::Stat;

use super::Host;
use super::numbers::StatFile;
use super::root::{ReadCause, ReadError, Root, optional};

/// The link that the kernel gives the machine's own PID namespace, `PROC_PID_INIT_INO`.
const INITIAL_PID_NAMESPACE: &str = "pid:[4026531836]";

/// One run of a program. A restart gives another value even if the pid is used again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    /// Its `comm`.
    pub name: String,
    /// Its command line. This can hold secrets, and must never be shown whole.
    pub words: Vec<String>,
    pub start_ticks: Option<u64>,
}

/// The host's own processes with the names that were asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Processes {
    /// Oldest first.
    pub found: Vec<Process>,
    /// By name, why a process could not be read.
    pub unread: BTreeMap<String, Unknown>,
    /// Why there may be processes that we cannot see.
    pub hidden: Option<Unknown>,
}

impl Processes {
    pub fn scan(host: &Host, names: Vec<&'static str>) -> Self {
        let listing = host.timed("/proc", move |root, _| list(root, &names));
        let listing = match listing {
            Ok(listing) => listing,
            Err(error) => {
                return Self {
                    hidden: Some(error.into()),
                    ..Self::default()
                };
            }
        };
        let mut processes = Self {
            hidden: listing.hidden,
            ..Self::default()
        };
        for (pid, name) in listing.names {
            match Process::read(host, pid, &name) {
                Ok(Some(process)) => processes.found.push(process),
                Ok(None) => {}
                Err(error) => {
                    processes.unread.insert(name, error.into());
                }
            }
        }
        processes
            .found
            .sort_by_key(|process| (process.start_ticks, process.pid));
        processes
    }

    pub fn named(&self, name: &str) -> impl Iterator<Item = &Process> {
        self.found
            .iter()
            .filter(move |process| process.name == name)
    }
}

impl Process {
    /// `None` if the process has exited.
    fn read(host: &Host, pid: u32, name: &str) -> Result<Option<Self>, ReadError> {
        // Unlike `comm`, `cmdline` takes the process's memory lock, and so can hang.
        let text = optional(host.read_text(file(pid, "cmdline")))?.unwrap_or_default();
        let text = text.trim_end_matches(['\0', ' ', '\n']);
        // A program that has rewritten its title leaves one string with spaces in it.
        let separator = if text.contains('\0') { '\0' } else { ' ' };
        let stat = optional(stat(host, pid))?.flatten();
        Ok((!text.is_empty()).then(|| Self {
            pid,
            name: name.to_owned(),
            words: text.split(separator).map(str::to_owned).collect(),
            start_ticks: stat.map(|stat| stat.starttime),
        }))
    }

    /// Whether this very run is still going. A process that does not answer has not exited.
    pub fn is_running(&self, host: &Host) -> bool {
        let Some(ticks) = self.start_ticks else {
            return Self::read(host, self.pid, &self.name)
                .map_or(true, |now| now.as_ref() == Some(self));
        };
        optional(stat(host, self.pid)).map_or(true, |now| {
            now.flatten().is_some_and(|now| {
                (now.starttime, &now.comm) == (ticks, &self.name) && now.state != 'Z'
            })
        })
    }

    /// A quicker check than [`Self::is_running`], which never blocks. On a root that keeps its
    /// files open it costs one system call.
    pub fn has_gone(&self, root: &Root) -> bool {
        match optional(root.read_text(self.file("comm"))) {
            Ok(name) => name.is_none_or(|name| name.trim_end() != self.name),
            Err(_) => false,
        }
    }

    pub fn file(&self, name: &str) -> PathBuf {
        file(self.pid, name)
    }

    pub fn started(&self, host: &Host) -> Option<SystemTime> {
        let boot = host.timed("/proc/stat", |root, path| {
            StatFile::read(root, path)?.get("btime")
        });
        let ticks_per_second = sysconf(SysconfVar::CLK_TCK).ok()??.cast_unsigned();
        let since_boot = self.start_ticks?.checked_mul(1000)? / ticks_per_second;
        SystemTime::UNIX_EPOCH
            .checked_add(Duration::from_secs(boot.ok()?.cast_unsigned()))?
            .checked_add(Duration::from_millis(since_boot))
    }
}

fn stat(host: &Host, pid: u32) -> Result<Option<Stat>, ReadError> {
    Ok(Stat::from_read(host.read(file(pid, "stat"))?.as_slice()).ok())
}

fn file(pid: u32, name: &str) -> PathBuf {
    format!("/proc/{pid}/{name}").into()
}

struct Listing {
    /// By pid, the names of the processes that were asked for.
    names: BTreeMap<u32, String>,
    hidden: Option<Unknown>,
}

pub fn pids(root: &Root) -> Result<Vec<u32>, ReadError> {
    Ok(root
        .list("/proc")?
        .iter()
        .filter_map(|entry| entry.name.to_str()?.parse().ok())
        .collect())
}

fn list(root: &Root, names: &[&str]) -> Result<Listing, ReadError> {
    let pids = pids(root)?;
    let mut hidden = hidden(root, &pids);
    let mut found = BTreeMap::new();
    let kernel = kernel_threads(root).unwrap_or_default();
    for &pid in pids.iter().filter(|pid| !kernel.contains(pid)) {
        match root.read_text(file(pid, "comm")) {
            Ok(name) if names.contains(&name.trim_end()) && !is_foreign(root, pid) => {
                found.insert(pid, name.trim_end().to_owned());
            }
            Ok(_)
            | Err(ReadError {
                cause: ReadCause::Missing,
                ..
            }) => {}
            Err(error) => hidden = hidden.or(Some(error.into())),
        }
    }
    Ok(Listing {
        names: found,
        hidden,
    })
}

/// Only the machine's own `/proc` has these.
fn has_kernel_threads(root: &Root) -> bool {
    root.read_text(file(2, "comm"))
        .is_ok_and(|name| name == "kthreadd\n")
}

/// They are most of a large machine's processes, and one read lists them all.
fn kernel_threads(root: &Root) -> Option<BTreeSet<u32>> {
    let children = has_kernel_threads(root).then(|| root.read_text(file(2, "task/2/children")))?;
    Some(
        children
            .ok()?
            .split_whitespace()
            .filter_map(|pid| pid.parse().ok())
            .collect(),
    )
}

/// Whether we run in a PID namespace of our own.
pub(crate) fn is_confined(root: &Root) -> bool {
    root.link_target("/proc/self/ns/pid")
        .is_some_and(|link| link != Path::new(INITIAL_PID_NAMESPACE))
}

fn hidden(root: &Root, pids: &[u32]) -> Option<Unknown> {
    if !pids.contains(&1) {
        return Some(Unknown::because(
            "the process table is hidden: /proc has no process 1; run as root, or check that \
             /proc is mounted, and without hidepid",
        ));
    }
    // A confined reader can still be given the machine's /proc.
    if is_confined(root) && !has_kernel_threads(root) {
        return Some(Unknown::because(
            "the host's process table is hidden: /proc is a container's own; mount the host's / \
             and name it with --host-root",
        ));
    }
    None
}

/// Whether a process belongs to a container or a user, whatever it calls itself.
///
/// A machine that runs kind has other nodes' kubelets among its processes, and anyone can name
/// a program `kubelet`.
fn is_foreign(root: &Root, pid: u32) -> bool {
    let status = |pid, name: &str| {
        let text = root.read_text(file(pid, "status")).ok()?;
        let values = text.lines().find_map(|line| line.strip_prefix(name))?;
        Some(
            values
                .split_whitespace()
                .map(str::to_owned)
                .collect::<Vec<_>>(),
        )
    };
    let user = |pid| status(pid, "Uid:")?.into_iter().next();
    let in_pod = |pid| {
        root.read_text(file(pid, "cgroup"))
            .is_ok_and(|cgroup| cgroup.contains("kubepods"))
    };
    status(pid, "NSpid:").is_some_and(|namespaces| namespaces.len() > 1)
        || user(pid).is_some_and(|uid| uid != "0" && Some(uid) != user(1))
        || (in_pod(pid) && !in_pod(1))
}

#[cfg(test)]
mod tests {
    use evictcast_testkit::tree::Tree;

    use super::*;
    use crate::testing::HostTree;

    #[test]
    fn the_children_of_process_2_are_passed_over_only_if_it_is_the_kernels() {
        let found = |second: &str| {
            let tree = Tree::bare()
                .process(100, "/opt/kubelet")
                .file("/proc/2/comm", second)
                .file("/proc/2/task/2/children", "7 100 ");
            Processes::scan(&tree.host(), vec!["kubelet"]).found.len()
        };
        assert_eq!(["kthreadd\n", "bash\n"].map(found), [0, 1]);
    }
}
