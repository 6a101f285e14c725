//! Pods past their deletion deadline, and what blocks each, after `SyncTerminatedPod`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use evictcast_formats::base::text::{count, span};
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::summary::{PodStats, Summary};
use evictcast_signals::{Fact, Key};
use jiff::Timestamp;

use crate::discover::pod_leftovers::{Cgroup, PodLeftovers, Task, Tasks};
use crate::host::mounts::Mount;
use crate::model::node::Node;

/// The most mounts or processes that one blocker's evidence names.
const MAX_EVIDENCE: usize = 5;

/// In the order in which a deletion waits for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blocker {
    RunningContainer,
    DeadContainers,
    MountedVolume,
    Cgroup,
    Finalizer,
}

impl Blocker {
    pub const ALL: [Self; 5] = [
        Self::RunningContainer,
        Self::DeadContainers,
        Self::MountedVolume,
        Self::Cgroup,
        Self::Finalizer,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::RunningContainer => "container-running",
            Self::DeadContainers => "dead-containers",
            Self::MountedVolume => "volume-mounted",
            Self::Cgroup => "cgroup-present",
            Self::Finalizer => "finalizer",
        }
    }
}

pub struct Stuck<'a> {
    pub pod: &'a ListedPod,
    pub overdue: Duration,
    /// Each blocker that was found, with its evidence.
    pub blockers: Vec<(Blocker, Vec<String>)>,
    /// Each that could not be checked, with the reason.
    pub unchecked: Vec<(Blocker, Unknown)>,
    pub memory: Result<i64, Unknown>,
    pub disk: Result<i64, Unknown>,
    /// Whether one of its processes waits in the kernel, where no signal reaches it.
    pub is_unkillable: bool,
    /// Whether a mounted volume holds data that outlives the pod.
    pub has_lasting_volume: bool,
}

/// A pod's directory that the kubelet has no pod for.
pub struct Orphan {
    pub directory: PathBuf,
    pub mounts: Result<Vec<String>, Unknown>,
}

impl Orphan {
    /// A static pod's uid is a hash. Any other is a UUID, which has dashes.
    pub fn is_of_static_pod(&self) -> bool {
        let uid = self.directory.file_name().unwrap_or_default();
        !uid.as_encoded_bytes().contains(&b'-')
    }
}

pub struct Terminating<'a> {
    /// The longest overdue come first.
    pub stuck: Vec<Stuck<'a>>,
    /// How many pods are being deleted and still have time.
    pub in_grace: usize,
    pub orphans: Result<Vec<Orphan>, Unknown>,
}

impl<'a> Terminating<'a> {
    pub fn find(
        pods: &'a [ListedPod],
        summary: Result<&Summary, &Unknown>,
        node: &Node,
        leftovers: &PodLeftovers,
        now: Timestamp,
    ) -> Self {
        let deleted = pods
            .iter()
            .filter_map(|pod| Some((pod, now.duration_since(pod.deadline?))));
        let (late, timely): (Vec<_>, Vec<_>) = deleted.partition(|(_, late)| late.is_positive());
        let mut stuck: Vec<_> = late
            .into_iter()
            .map(|(pod, late)| {
                BlockerChecks {
                    pod,
                    node,
                    leftovers,
                    now,
                }
                .examine(late.unsigned_abs(), summary)
            })
            .collect();
        stuck.sort_by_key(|stuck| std::cmp::Reverse(stuck.overdue));

        let known: BTreeSet<&String> = pods.iter().map(|pod| &pod.uid).collect();
        let orphan = |uid: &String| Orphan {
            directory: leftovers.pods_directory.join(uid),
            mounts: leftovers.mounts_of(uid).map(describe_mounts),
        };
        let directories = leftovers.directories.as_ref().map_err(Unknown::clone);
        let orphans = directories.map(|all| {
            all.iter()
                .filter(|uid| !known.contains(uid))
                .map(orphan)
                .collect()
        });
        Self {
            stuck,
            in_grace: timely.len(),
            orphans,
        }
    }
}

struct BlockerChecks<'a, 'b> {
    pod: &'a ListedPod,
    node: &'b Node,
    leftovers: &'b PodLeftovers,
    now: Timestamp,
}

/// The evidence for a blocker, which is empty if it is not there.
type Check = Result<Vec<String>, Unknown>;

impl<'a> BlockerChecks<'a, '_> {
    fn examine(&self, overdue: Duration, summary: Result<&Summary, &Unknown>) -> Stuck<'a> {
        let pod = self.pod;
        let has_cgroups = self.node.policy().setting(Key::CgroupsPerQos).is_on();
        let cgroup = self.leftovers.cgroup_of(&pod.uid);
        let mounts = self.leftovers.mounts_of(&pod.uid);
        let tasks = cgroup
            .clone()
            .and_then(|cgroup| cgroup.map_or(Ok(Tasks::default()), |cgroup| cgroup.tasks));
        let present = |cgroup: Cgroup| format!("{} still exists", cgroup.path.display());
        let checks = [
            self.running(&tasks),
            self.dead_containers(),
            mounts.clone().map(describe_mounts),
            if has_cgroups {
                cgroup
                    .clone()
                    .map(|cgroup| cgroup.map(present).into_iter().collect())
            } else {
                Ok(Vec::new())
            },
            Ok(self.finalizers()),
        ];
        let mut blockers = Vec::new();
        let mut unchecked = Vec::new();
        for (blocker, check) in Blocker::ALL.into_iter().zip(checks) {
            match check {
                Ok(evidence) if evidence.is_empty() => {}
                Ok(evidence) => blockers.push((blocker, evidence)),
                Err(why) => unchecked.push((blocker, why)),
            }
        }

        let reported = |figure: fn(&PodStats) -> Option<i64>| {
            let stats = summary?.pods.get(&pod.uid);
            stats
                .and_then(figure)
                .ok_or(Unknown::because("the kubelet no longer measures it"))
        };
        let has_directory = self
            .leftovers
            .directories
            .as_ref()
            .map(|all| all.contains(&pod.uid));
        let is_gone = has_directory == Ok(false)
            && unchecked.is_empty()
            && blockers
                .iter()
                .all(|(blocker, _)| *blocker == Blocker::Finalizer);
        Stuck {
            pod,
            overdue,
            memory: match cgroup {
                Ok(None) => Ok(0),
                Ok(Some(Cgroup {
                    working_set: Some(bytes),
                    ..
                })) => Ok(bytes),
                _ => reported(PodStats::memory),
            },
            disk: if is_gone {
                Ok(0)
            } else {
                reported(PodStats::disk)
            },
            is_unkillable: tasks
                .is_ok_and(|tasks| tasks.named.iter().any(|task| task.state == 'D')),
            has_lasting_volume: mounts.is_ok_and(|mounts| mounts.iter().any(is_lasting)),
            blockers,
            unchecked,
        }
    }

    /// `checkAndUpdatePod` never copies finalizers, so the kubelet knows only the original ones.
    fn finalizers(&self) -> Vec<String> {
        let ListedPod {
            finalizers,
            has_no_grace,
            ..
        } = self.pod;
        if finalizers.is_empty() && *has_no_grace {
            let why = "it has no grace left, so only a finalizer can keep its object; the \
                       kubelet's list lacks those that were added later, and kubectl has them";
            return vec![why.to_owned()];
        }
        finalizers
            .iter()
            .map(|name| format!("finalizer {name:?} is set"))
            .collect()
    }

    fn running(&self, tasks: &Result<Tasks, Unknown>) -> Check {
        let running = self
            .pod
            .containers
            .iter()
            .filter(|container| container.is_running);
        let said = running.map(|container| {
            format!(
                "the pod's status has container {:?} running",
                container.name
            )
        });
        let Tasks {
            count: total,
            named,
        } = match tasks {
            Ok(tasks) if tasks.count == 0 => return Ok(Vec::new()),
            Ok(tasks) => tasks,
            Err(why) => {
                let said: Vec<_> = said.collect();
                return if said.is_empty() {
                    Err(why.clone())
                } else {
                    Ok(said)
                };
            }
        };
        let mut named: Vec<_> = named.iter().collect();
        named.sort_by_key(|task| (task.state != 'D', task.name == "pause", task.pid));
        let names = named
            .iter()
            .take(MAX_EVIDENCE)
            .map(|Task { pid, name, state }| match state {
                'D' => format!("pid {pid} ({name}) is in uninterruptible sleep"),
                'Z' => format!("pid {pid} ({name}) has exited and is not reaped"),
                _ => format!("pid {pid} ({name}) is alive"),
            });
        let plural = if *total == 1 { "" } else { "es" };
        let heading = format!("its cgroup holds {total} process{plural}");
        Ok([heading].into_iter().chain(names).chain(said).collect())
    }

    fn dead_containers(&self) -> Check {
        let release = &self.node.release;
        let ttl = self
            .node
            .policy()
            .setting(Key::ContainerMinimumAge)
            .duration()
            .unwrap_or_default();
        let is_affected = release.version.has(Fact::DeadContainersBlockDeletion);
        if !is_affected && (!release.is_assumed() || ttl.is_zero()) {
            return Ok(Vec::new());
        }
        let mut evidence = Vec::new();
        for container in &self.pod.containers {
            for (id, started) in container
                .exits
                .iter()
                .filter_map(|exit| Some((exit.id.as_ref()?, exit.started)))
            {
                let Some(directory) = self.leftovers.container(id)? else {
                    continue;
                };
                let age = started.map(|started| self.now.duration_since(started).unsigned_abs());
                let left = age.and_then(|age| ttl.checked_sub(age)).map(|left| {
                    let flag = format!("--minimum-container-ttl-duration={}", span(ttl));
                    format!("; {flag} keeps it about {} longer", span(left))
                });
                let name = &container.name;
                let directory = directory.display();
                let left = left.unwrap_or_default();
                evidence.push(format!(
                    "exited container {name:?} is still in {directory}{left}"
                ));
            }
        }
        if is_affected || evidence.is_empty() {
            Ok(evidence)
        } else {
            Err(Unknown::because(format!(
                "{}, which blocks only a kubelet up to {}; give its version with --kubelet-version",
                evidence.join("; "),
                Fact::DeadContainersBlockDeletion.newest()
            )))
        }
    }
}

/// The plugin and the name of the volume that is mounted here.
fn volume(mount: &Mount) -> (&str, &str) {
    let parts: Vec<&str> = mount
        .point
        .iter()
        .filter_map(|part| part.to_str())
        .collect();
    let found = parts.windows(3).rev().find_map(|window| match window {
        ["volumes", plugin, name] if plugin.contains('~') => Some((*plugin, *name)),
        ["volume-subpaths", name, _] => Some(("subPath", *name)),
        ["volumeDevices", "publish", name] => Some(("block", *name)),
        _ => None,
    });
    found.unwrap_or_default()
}

fn is_lasting(mount: &Mount) -> bool {
    let (plugin, _) = volume(mount);
    mount.fstype != "tmpfs" && !matches!(plugin, "subPath" | "kubernetes.io~empty-dir")
}

fn describe_mounts(mounts: &[Mount]) -> Vec<String> {
    let mut mounts: Vec<_> = mounts.iter().collect();
    mounts.sort_by_key(|mount| !is_lasting(mount));
    let describe = |mount: &&Mount| {
        let what = match volume(mount) {
            (_, "") => "a filesystem".to_owned(),
            ("subPath", name) => format!("a subPath of volume {name:?}"),
            (_, name) => format!("volume {name:?}"),
        };
        let Mount {
            fstype,
            source,
            point,
            ..
        } = mount;
        format!(
            "{what} ({fstype}, {source}) is mounted on {}",
            point.display()
        )
    };
    let more = mounts.len().saturating_sub(MAX_EVIDENCE);
    let rest = (more > 0).then(|| format!("and {}", count(more, "more mount")));
    mounts
        .iter()
        .take(MAX_EVIDENCE)
        .map(describe)
        .chain(rest)
        .collect()
}
