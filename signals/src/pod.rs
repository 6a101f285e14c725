//! A pod as the eviction manager sees it: what it asked for, and what it was last seen to use.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::signal::Resource;
use crate::units::quantity::Quantity;
use crate::version::{Fact, Version};

/// The lowest priority of the two system classes.
const CRITICAL_PRIORITY: i32 = 2_000_000_000;

/// The parts of a pod's specification that bear on eviction.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    /// Its priority, which is 0 when unset.
    pub priority: i32,
    /// Whether it is a static pod or the mirror of one.
    pub is_static: bool,
    /// Its containers of every role, init containers first.
    pub containers: Vec<Container>,
    /// Requests made for the pod as a whole.
    pub requests: Resources,
    /// Limits set for the pod as a whole.
    pub limits: Resources,
    /// What its runtime class adds.
    pub overhead: Resources,
    /// Its volumes that use the node's disk or memory.
    pub volumes: Vec<Volume>,
    /// Its `terminationGracePeriodSeconds`.
    pub grace_period: Duration,
    /// Whether it tolerates the memory-pressure taint.
    pub tolerates_memory_pressure: bool,
}

/// One container of a pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Container {
    /// Its name.
    pub name: String,
    /// When it runs.
    pub role: Role,
    /// Its requests, with the API server's defaults filled in from the limits.
    pub requests: Resources,
    /// Its limits.
    pub limits: Resources,
}

/// When a container runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// For the life of the pod.
    #[default]
    Regular,
    /// To completion, before the others.
    Init,
    /// As an init container that keeps running.
    Sidecar,
}

/// A set of requests or limits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Resources {
    /// `cpu`, which matters only to the QoS class.
    pub cpu: Option<Quantity>,
    /// `memory`.
    pub memory: Option<Quantity>,
    /// `ephemeral-storage`.
    pub storage: Option<Quantity>,
}

/// A volume on the node's disk or in its memory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Volume {
    /// Its name.
    pub name: String,
    /// Whether it is an `emptyDir` of medium `Memory`, which is no use of disk.
    pub in_memory: bool,
    /// An `emptyDir`'s `sizeLimit`.
    pub size_limit: Option<Quantity>,
}

/// A pod's quality of service class. It decides OOM scores and admission, but not ranking.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Qos {
    /// Every container has CPU and memory limits equal to its requests.
    Guaranteed,
    /// Something is requested or limited.
    Burstable,
    /// Nothing is.
    BestEffort,
}

/// The kubelet's latest figures for a pod. They may be older than the pass that uses them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodUsage {
    /// The working set of the pod's cgroup.
    pub memory: i64,
    /// Its processes. Threads are not counted, although they use up PIDs.
    pub processes: i64,
    /// One for each of the pod's containers.
    pub containers: Vec<ContainerUsage>,
    /// One for each of the pod's volumes.
    pub volumes: Vec<DiskUsage>,
    /// The kubelet's own total of its bytes on disk, which takes in its hosts file and old logs
    /// too.
    pub ephemeral_storage: Option<i64>,
}

/// The kubelet's latest figures for a container.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContainerUsage {
    /// Its working set.
    pub memory: i64,
    /// Its writable layer.
    pub layer: DiskUsage,
    /// Its logs.
    pub logs: DiskUsage,
}

/// Space taken on a filesystem.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiskUsage {
    /// Bytes.
    pub bytes: i64,
    /// Inodes.
    pub inodes: i64,
}

impl Resources {
    /// The amount of one resource. Inodes and PIDs cannot be requested, and have none.
    pub fn get(&self, resource: Resource) -> Option<Quantity> {
        match resource {
            Resource::Memory => self.memory,
            Resource::Storage => self.storage,
            Resource::Inodes | Resource::Pids => None,
        }
    }

    fn for_qos(&self) -> [Option<Quantity>; 2] {
        [self.cpu, self.memory].map(|amount| amount.filter(|amount| amount.signum() > 0))
    }
}

impl Pod {
    /// After `ComputePodQOS`.
    pub fn qos(&self) -> Qos {
        let pairs: Vec<_> = if self.has_own_resources() {
            vec![(self.requests.for_qos(), self.limits.for_qos())]
        } else {
            self.containers
                .iter()
                .map(|c| (c.requests.for_qos(), c.limits.for_qos()))
                .collect()
        };
        if pairs.iter().all(|pair| *pair == ([None; 2], [None; 2])) {
            Qos::BestEffort
        } else if pairs
            .iter()
            .all(|(requests, limits)| requests == limits && !limits.contains(&None))
        {
            Qos::Guaranteed
        } else {
            Qos::Burstable
        }
    }

    /// After `IsCriticalPod`.
    pub fn is_critical(&self) -> bool {
        self.is_static || self.priority >= CRITICAL_PRIORITY
    }

    /// Whether this kubelet never evicts the pod, after `evictPod`.
    pub fn is_exempt(&self, version: Version) -> bool {
        if version.has(Fact::CriticalPodsAreExempt) {
            return self.is_critical();
        }
        version.has(Fact::CriticalStaticPodsAreExempt)
            && self.is_static
            && self.priority >= CRITICAL_PRIORITY
    }

    /// The request that use is compared with, after `GetResourceRequestQuantity`.
    pub fn request(&self, resource: Resource, version: Version) -> i64 {
        let value = |resources: &Resources| resources.get(resource).map_or(0, Quantity::value);
        let counts_sidecars = version.has(Fact::SidecarAndPodRequestsCount);
        let mut regular = 0_i64;
        let mut sidecars = 0_i64;
        let mut peak = 0;
        for container in &self.containers {
            let requested = value(&container.requests);
            match container.role {
                Role::Regular => regular = regular.saturating_add(requested),
                Role::Sidecar if counts_sidecars => sidecars = sidecars.saturating_add(requested),
                Role::Init | Role::Sidecar => peak = peak.max(sidecars.saturating_add(requested)),
            }
        }
        let request = if counts_sidecars && self.has_own_resources() {
            value(&self.requests)
        } else {
            peak.max(regular.saturating_add(sidecars))
        };
        let has_overhead = request > 0 && version.has(Fact::OverheadCounts);
        request.saturating_add(if has_overhead {
            value(&self.overhead)
        } else {
            0
        })
    }

    /// What its containers request together, after `AggregateContainerRequests`. Sidecars count in
    /// every version. Overhead and pod-level requests do not.
    pub fn container_requests(&self) -> Resources {
        let total = |part: fn(&Resources) -> Option<Quantity>| {
            let plus = |a: Option<Quantity>, b: Option<Quantity>| {
                a.into_iter().chain(b).reduce(Quantity::plus)
            };
            let mut regular = None;
            let mut sidecars = None;
            let mut inits = Vec::new();
            for container in &self.containers {
                match container.role {
                    Role::Regular => regular = plus(regular, part(&container.requests)),
                    Role::Sidecar => sidecars = plus(sidecars, part(&container.requests)),
                    Role::Init => inits.extend(plus(sidecars, part(&container.requests))),
                }
            }
            inits
                .into_iter()
                .chain(plus(regular, sidecars))
                .max_by_key(|amount| amount.value())
        };
        Resources {
            cpu: total(|all| all.cpu),
            memory: total(|all| all.memory),
            storage: total(|all| all.storage),
        }
    }

    /// The most that it may use while it runs. `None` if some container may use any amount.
    pub fn total_limit(&self, resource: Resource) -> Option<i64> {
        if let Some(whole_pod) = self.limits.get(resource) {
            return Some(whole_pod.value());
        }
        let mut total = 0_i64;
        for container in &self.containers {
            if container.role != Role::Init {
                total = total.saturating_add(container.limits.get(resource)?.value());
            }
        }
        Some(total)
    }

    /// Whether it has pod-level requests or limits, which take the place of its containers'.
    pub fn has_own_resources(&self) -> bool {
        self.requests != Resources::default() || self.limits != Resources::default()
    }
}
