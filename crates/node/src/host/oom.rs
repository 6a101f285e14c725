//! Counts OOM kills, and tells from the cgroups' counters whose memory had run out.
//!
//! The kernel counts a kill in the victim's cgroup, and the shortage in the cgroup whose limit was
//! reached. On v2 both counts also go to every ancestor, so they outlive the container. On v1 they
//! go with it, and the only sign of a shortage is `failcnt`, which reclaiming page cache raises
//! too.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use evictcast_formats::kube::cause::OomScope;
use evictcast_signals::Observation;

use super::cgroup::{Hierarchy, container_cgroups, pod_cgroups};
use super::memory::MemoryRules;
use super::numbers::{StatFile, read_number};
use super::root::{ReadError, Root};

/// Processes that were killed together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OomKill {
    pub scope: OomScope,
    pub processes: i64,
    /// The pod's uid and the container's id, as far as their cgroups still told.
    pub pod_uid: Option<String>,
    pub container: Option<String>,
    /// If the scope is unknown, the pods that met their own limit meanwhile. A status may show
    /// that it was one of them.
    pub short_pods: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Counts {
    kills: i64,
    /// How often this cgroup's own limit was reached.
    shortages: i64,
    /// How often that of a cgroup inside it was. It is known only on v2.
    inner_shortages: i64,
}

#[derive(Clone, Debug, Default)]
struct PodCounts {
    own: Counts,
    containers: BTreeMap<String, Counts>,
}

/// Every counter at one moment.
#[derive(Clone, Debug)]
pub struct OomCounters {
    pub total: i64,
    /// `None` if there are no pods' cgroups to tell the kills apart by.
    cgroups: Option<KubepodsCounts>,
    pods: BTreeMap<String, PodCounts>,
}

/// The counters of the cgroup that holds all pods.
#[derive(Clone, Copy, Debug)]
struct KubepodsCounts {
    hierarchy: Hierarchy,
    counts: Counts,
}

/// The kills of every kind since the machine started.
pub fn total_kills(root: &Root) -> Result<i64, ReadError> {
    let kills = StatFile::read(root, "/proc/vmstat")?.find("oom_kill")?;
    kills.ok_or_else(|| ReadError::invalid("/proc/vmstat", "counts no OOM kills before Linux 4.13"))
}

impl Counts {
    fn read(root: &Root, hierarchy: Hierarchy, cgroup: &Path) -> Result<Self, ReadError> {
        let file = |name| StatFile::read(root, cgroup.join(name));
        if hierarchy == Hierarchy::V1 {
            // With swap accounting a charge fails at the limit of memory plus swap, which is
            // checked first.
            let with_swap = read_number(root, cgroup.join("memory.memsw.failcnt")).unwrap_or(0);
            let shortages =
                read_number(root, cgroup.join("memory.failcnt"))?.saturating_add(with_swap);
            return Ok(Self {
                kills: file("memory.oom_control")?.get("oom_kill")?,
                shortages,
                inner_shortages: 0,
            });
        }
        let all = file("memory.events")?;
        let anywhere = all.get("oom")?;
        let shortages = if anywhere == 0 {
            0
        } else {
            file("memory.events.local")?.get("oom")?
        };
        Ok(Self {
            kills: all.get("oom_kill")?,
            shortages,
            inner_shortages: anywhere - shortages,
        })
    }

    /// A cgroup that is new has counted from zero.
    fn since(self, before: Option<&Self>) -> Self {
        let before = before.copied().unwrap_or_default();
        Self {
            kills: (self.kills - before.kills).max(0),
            shortages: (self.shortages - before.shortages).max(0),
            inner_shortages: (self.inner_shortages - before.inner_shortages).max(0),
        }
    }
}

impl OomCounters {
    /// It reads again if a kill comes meanwhile, so that the counters agree with each other.
    pub fn read(root: &Root, rules: &MemoryRules) -> Result<Self, ReadError> {
        let mut counters = Self {
            total: total_kills(root)?,
            cgroups: None,
            pods: BTreeMap::new(),
        };
        for _ in 0..3 {
            counters.cgroups = counters.read_cgroups(root, rules).ok().flatten();
            if std::mem::replace(&mut counters.total, total_kills(root)?) == counters.total {
                break;
            }
        }
        Ok(counters)
    }

    fn read_cgroups(
        &mut self,
        root: &Root,
        rules: &MemoryRules,
    ) -> Result<Option<KubepodsCounts>, ReadError> {
        let hierarchy = Hierarchy::detect(root)?;
        let Some(top) = rules.find_pods(root, hierarchy)? else {
            return Ok(None);
        };
        let all_pods = Counts::read(root, hierarchy, &top)?;
        // A cgroup that cannot be read has just gone.
        let read = |cgroup: &Path| Counts::read(root, hierarchy, cgroup).ok();
        let mut pods = BTreeMap::new();
        for (uid, path) in pod_cgroups(root, &top)? {
            let Some(own) = read(&path) else { continue };
            let mut containers = BTreeMap::new();
            // On v2 a pod's count includes its containers', so a pod with no kill needs no closer
            // look.
            if hierarchy == Hierarchy::V1 || own.kills > 0 {
                for (id, path) in container_cgroups(root, &path).unwrap_or_default() {
                    if let Some(counts) = read(&path) {
                        containers.insert(id, counts);
                    }
                }
            }
            pods.insert(uid, PodCounts { own, containers });
        }
        self.pods = pods;
        Ok(Some(KubepodsCounts {
            hierarchy,
            counts: all_pods,
        }))
    }

    /// How long this reading is good to compare a kill with. On v1 the counters move without any
    /// kill. A reading from before the kubelet made the pods' cgroup can tell no kill apart.
    pub fn lifetime(&self) -> Duration {
        let is_v2 = self
            .cgroups
            .is_some_and(|cgroups| cgroups.hierarchy == Hierarchy::V2);
        Duration::from_secs(if is_v2 { 300 } else { 10 })
    }

    pub fn has_pods_cgroup(&self) -> bool {
        self.cgroups.is_some()
    }

    /// The kills since an earlier reading.
    pub fn since(&self, before: &Self) -> Vec<OomKill> {
        let mut left = self.total - before.total;
        let rest = |scope, processes: i64| {
            (processes > 0).then_some(OomKill {
                scope,
                processes,
                pod_uid: None,
                container: None,
                short_pods: Vec::new(),
            })
        };
        let Some((now, then)) = self.cgroups.zip(before.cgroups) else {
            return rest(OomScope::Unknown, left)
                .into_iter()
                .collect::<Vec<_>>();
        };
        let all_pods = now.counts.since(Some(&then.counts));
        let shared = if all_pods.shortages > 0 {
            OomScope::Kubepods
        } else {
            OomScope::Node
        };
        let mut kills = Vec::new();
        let mut unexplained_shortages = all_pods.inner_shortages;
        for (uid, pod) in &self.pods {
            let was = before.pods.get(uid);
            let own = pod.own.since(was.map(|was| &was.own));
            unexplained_shortages -= own.shortages + own.inner_shortages;
            let mut add = |container: Option<&String>, processes, has_reached_limit| {
                let scope = if has_reached_limit {
                    OomScope::Container
                } else if own.shortages > 0 {
                    OomScope::Pod
                } else {
                    shared
                };
                if processes > 0 {
                    kills.push(OomKill {
                        short_pods: Vec::new(),
                        scope,
                        processes,
                        pod_uid: Some(uid.clone()),
                        container: container.cloned(),
                    });
                }
            };
            let mut in_containers = 0;
            for (id, counts) in &pod.containers {
                let counts = counts.since(was.and_then(|was| was.containers.get(id)));
                in_containers += counts.kills;
                add(
                    Some(id),
                    counts.kills,
                    counts.shortages + counts.inner_shortages > 0,
                );
            }
            add(None, own.kills - in_containers, own.inner_shortages > 0);
        }
        let in_known_pods: i64 = kills.iter().map(|kill| kill.processes).sum();
        left -= in_known_pods;
        if now.hierarchy == Hierarchy::V2 {
            let in_gone_pods = (all_pods.kills - in_known_pods).max(0);
            kills.extend(rest(
                if unexplained_shortages > 0 {
                    OomScope::ContainerOrPod
                } else {
                    shared
                },
                in_gone_pods,
            ));
            kills.extend(rest(OomScope::OutsidePods, left - in_gone_pods));
        } else if left > 0 {
            kills.push(self.in_gone_container(before, left, all_pods.shortages > 0));
        }
        kills
    }

    /// On v1 a pod that only reclaims its page cache looks as if it had met its limit. So if the
    /// node was nearly out of memory too, nothing tells which of the two a kill was for.
    pub fn doubt_limits(&self, kills: &mut [OomKill], lowest_of_node: Observation) {
        let is_v1 = self
            .cgroups
            .is_some_and(|cgroups| cgroups.hierarchy == Hierarchy::V1);
        if !is_v1 || lowest_of_node.available >= lowest_of_node.capacity / 20 {
            return;
        }
        for kill in kills {
            kill.short_pods.clear();
            if kill.scope.cause().is_own_limit() {
                kill.scope = OomScope::Unknown;
            }
        }
    }

    /// On v1, a kill that no cgroup counts was in a container that has gone since, or outside the
    /// pods.
    fn in_gone_container(&self, before: &Self, processes: i64, is_kubepods_short: bool) -> OomKill {
        let has_lost_one = |uid: &String, was: &PodCounts| {
            self.pods.get(uid).is_none_or(|pod| {
                was.containers
                    .keys()
                    .any(|id| !pod.containers.contains_key(id))
            })
        };
        let is_short = |uid: &String| {
            self.pods.get(uid).is_some_and(|pod| {
                pod.own
                    .since(before.pods.get(uid).map(|was| &was.own))
                    .shortages
                    > 0
            })
        };
        let candidates: Vec<_> = before
            .pods
            .iter()
            .filter(|(uid, was)| has_lost_one(uid, was) && is_short(uid))
            .map(|(uid, _)| uid)
            .collect();
        let (scope, pod) = match candidates[..] {
            [uid] => (OomScope::Pod, Some(uid.clone())),
            [] if is_kubepods_short => (OomScope::Kubepods, None),
            _ => (OomScope::Unknown, None),
        };
        // A container that is killed as it starts was in neither reading.
        let short_pods = self
            .pods
            .keys()
            .filter(|uid| scope == OomScope::Unknown && is_short(uid))
            .cloned()
            .collect();
        OomKill {
            scope,
            processes,
            pod_uid: pod,
            container: None,
            short_pods,
        }
    }
}

#[cfg(test)]
mod tests {
    use evictcast_testkit::tree::Tree;

    use super::*;
    use crate::testing::{HostTree, node_of};

    const V2: &str = "/sys/fs/cgroup/kubepods.slice";
    const POD: &str = "kubepods-burstable.slice/kubepods-burstable-poda_1.slice";

    /// The kills that a change of the tree shows, each as its scope, pod, container and count.
    fn kills(tree: Tree, total: i64, change: impl FnOnce(Tree) -> Tree) -> Vec<String> {
        let read = |tree: &Tree| {
            OomCounters::read(
                tree.host().root(),
                &node_of(&tree.host()).host().unwrap().plan.memory,
            )
            .unwrap()
        };
        let tree = tree.file("/proc/vmstat", "oom_kill 7\n");
        let before = read(&tree);
        let found = read(&change(tree).file("/proc/vmstat", format!("oom_kill {}\n", 7 + total)))
            .since(&before);
        let word = |name: &Option<String>| name.clone().unwrap_or("-".to_owned());
        found
            .iter()
            .map(|kill| {
                format!(
                    "{} {} {} {}",
                    kill.scope,
                    word(&kill.pod_uid),
                    word(&kill.container),
                    kill.processes
                )
            })
            .collect()
    }

    /// Each row is a cgroup's `oom`, its local `oom` and its `oom_kill`, from kubepods down.
    fn v2(tree: Tree, rows: &[[i64; 3]]) -> Tree {
        let paths = [
            V2.to_owned(),
            format!("{V2}/{POD}"),
            format!("{V2}/{POD}/cri-containerd-c1.scope"),
        ];
        paths.iter().zip(rows).fold(
            tree.file(format!("{V2}/memory.events"), "").remove(V2),
            |tree, (path, [oom, local, kills])| {
                tree.file(
                    format!("{path}/memory.events"),
                    format!("max 90\noom {oom}\noom_kill {kills}\noom_group_kill 0\n"),
                )
                .file(
                    format!("{path}/memory.events.local"),
                    format!("oom {local}\n"),
                )
            },
        )
    }

    #[test]
    fn a_reading_from_before_the_pods_cgroup_is_soon_replaced() {
        let lifetime = |tree: &Tree| {
            OomCounters::read(
                tree.host().root(),
                &node_of(&tree.host()).host().unwrap().plan.memory,
            )
            .unwrap()
            .lifetime()
            .as_secs()
        };
        let tree = Tree::with_kubelet("").file("/proc/vmstat", "oom_kill 0\n");
        assert_eq!(
            [lifetime(&tree), lifetime(&v2(tree, &[[0, 0, 0]]))],
            [10, 300]
        );
    }

    #[test]
    fn on_v2_each_limit_is_told_apart_even_once_its_cgroup_has_gone() {
        let cases: [(&[[i64; 3]], &str); 9] = [
            (&[[1, 0, 1], [1, 0, 1], [1, 1, 1]], "container a-1 c1 1"),
            (&[[1, 0, 1], [1, 0, 1]], "container a-1 - 1"),
            (&[[1, 0, 1], [1, 1, 1], [0, 0, 1]], "pod a-1 c1 1"),
            (&[[1, 1, 1], [0, 0, 1]], "kubepods a-1 - 1"),
            (&[[0, 0, 1], [0, 0, 1], [0, 0, 1]], "node a-1 c1 1"),
            (&[[1, 0, 1]], "container-or-pod - - 1"),
            (&[[1, 1, 1]], "kubepods - - 1"),
            (&[[0, 0, 1]], "node - - 1"),
            (&[[0; 3]; 3], "outside-pods - - 1"),
        ];
        for (after, expected) in cases {
            assert_eq!(
                kills(v2(Tree::with_kubelet(""), &[[0; 3]; 3]), 1, |tree| v2(
                    tree, after
                )),
                [expected]
            );
        }
    }

    /// Each row is a cgroup's `failcnt` and its `oom_kill`, from kubepods down.
    fn v1(tree: Tree, rows: &[[i64; 2]]) -> Tree {
        let top = "/sys/fs/cgroup/memory/kubepods";
        let paths = [
            top.to_owned(),
            format!("{top}/burstable/poda-1"),
            format!("{top}/burstable/poda-1/c1"),
        ];
        paths.iter().zip(rows).fold(
            tree.file(format!("{top}/memory.failcnt"), "").remove(top),
            |tree, (path, [failures, kills])| {
                tree.file(format!("{path}/memory.failcnt"), "0\n")
                    .file(
                        format!("{path}/memory.memsw.failcnt"),
                        format!("{failures}\n"),
                    )
                    .file(
                        format!("{path}/memory.oom_control"),
                        format!("oom_kill_disable 0\nunder_oom 0\noom_kill {kills}\n"),
                    )
            },
        )
    }

    #[test]
    fn on_v1_a_limit_is_not_blamed_while_the_node_is_out_of_memory() {
        let read = |rows: &[[i64; 2]], total: i64| {
            let tree = Tree::with_kubelet("")
                .remove("/sys/fs/cgroup/memory.stat")
                .file("/sys/fs/cgroup/memory/memory.stat", "")
                .file("/proc/vmstat", format!("oom_kill {total}\n"));
            let tree = v1(tree, rows);
            let node = node_of(&tree.host());
            OomCounters::read(tree.host().root(), &node.host().unwrap().plan.memory).unwrap()
        };
        let after = read(&[[0, 0], [0, 0], [9, 1]], 1);
        for (available, scope) in [(40, OomScope::Container), (2, OomScope::Unknown)] {
            let mut kills = after.since(&read(&[[0; 2]; 3], 0));
            after.doubt_limits(
                &mut kills,
                Observation {
                    available,
                    capacity: 100,
                },
            );
            assert_eq!(kills[0].scope, scope);
        }
    }

    #[test]
    fn on_v1_what_went_with_its_cgroup_is_unknown() {
        let cases: [(&[[i64; 2]], &str); 6] = [
            (&[[0, 0], [0, 0], [9, 1]], "container a-1 c1 1"),
            (&[[0, 0], [9, 0], [0, 1]], "pod a-1 c1 1"),
            (&[[0, 0], [9, 0]], "pod a-1 - 1"),
            (&[[9, 0], [0, 0]], "kubepods - - 1"),
            (&[[0, 0], [0, 0], [0, 1]], "node a-1 c1 1"),
            (&[[0, 0], [0, 0]], "unknown - - 1"),
        ];
        for (after, expected) in cases {
            let tree = Tree::with_kubelet("")
                .remove("/sys/fs/cgroup/memory.stat")
                .file("/sys/fs/cgroup/memory/memory.stat", "");
            assert_eq!(
                kills(v1(tree, &[[0; 2]; 3]), 1, |tree| v1(tree, after)),
                [expected]
            );
        }
    }
}
