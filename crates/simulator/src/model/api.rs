//! What an agent beside the model kubelet could learn from it.

use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::budget::BudgetCover;
use evictcast_formats::kube::identity::Owner;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::summary::Summary;
use evictcast_signals::DiskUsage;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::Model;
use super::pod::Pod;
use crate::scenario::file::Controller;
use crate::scenario::workload::Workload;

/// A scenario has no namespaces.
const NAMESPACE: &str = "default";

/// The model's clock starts at the epoch. Only differences between these times are ever shown.
pub(super) fn time(seconds: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + SignedDuration::from_secs(seconds)
}

fn listed(id: u64, name: &str) -> ListedPod {
    let namespace = NAMESPACE.to_owned();
    let name = name.to_owned();
    let uid = id.to_string();
    ListedPod {
        namespace,
        name,
        uid,
        ..ListedPod::default()
    }
}

fn owner(workload: &Workload) -> Option<Owner> {
    let kind = match workload.controller {
        Controller::None => return None,
        Controller::Deployment => "Deployment",
        Controller::Statefulset => "StatefulSet",
        Controller::Daemonset => "DaemonSet",
        Controller::Job => "Job",
    };
    Some(Owner::new(kind, &workload.name))
}

impl Model<'_> {
    /// When the next step is due, unless the run is over.
    pub(crate) fn next_step(&self) -> Option<i64> {
        self.next
    }

    pub(crate) fn active_cache(&self) -> i64 {
        self.memory.active_cache
    }

    /// The pods that have not finished, as in `/pods`.
    pub(crate) fn listed(&self) -> Vec<ListedPod> {
        let describe = |pod: &Pod| ListedPod {
            pod: pod.workload.pod.clone(),
            owner: owner(pod.workload),
            ..listed(pod.id, &pod.name)
        };
        self.pods.iter().map(describe).collect()
    }

    pub(crate) fn budget_cover(&self, listed: &ListedPod) -> BudgetCover {
        let pod = self.pods.iter().find(|pod| pod.name == listed.name);
        BudgetCover::known(pod.is_some_and(|pod| pod.workload.budget.is_some()))
    }

    /// The pods that stay Terminating for a dead container.
    pub(crate) fn stuck(&self) -> Vec<ListedPod> {
        let describe = |&id: &u64| {
            let dead = self.dead.get(&id)?.first()?;
            Some(listed(id, &dead.pod))
        };
        self.stuck.iter().filter_map(describe).collect()
    }

    /// The pods' part of `/stats/summary`.
    pub(crate) fn summary(&self) -> Result<Summary, Unknown> {
        let pods: Vec<_> = self.pods.iter().filter_map(pod_stats).collect();
        let mut summary = Summary::parse(&json!({"node": {}, "pods": pods}).to_string())
            .map_err(Unknown::unreadable)?;
        summary.at = Some(time(self.now));
        Ok(summary)
    }
}

fn pod_stats(pod: &Pod) -> Option<Value> {
    let usage = pod.stats()?;
    let spec = &pod.workload.pod;
    let disk = |used: DiskUsage| json!({"usedBytes": used.bytes, "inodesUsed": used.inodes});
    let containers = spec
        .containers
        .iter()
        .zip(&usage.containers)
        .map(|(container, used)| {
            json!({
                "name": container.name,
                "memory": {
                    "workingSetBytes": used.memory,
                    "rssBytes": used.memory.min(pod.held.anonymous),
                },
                "rootfs": disk(used.layer),
                "logs": disk(used.logs),
            })
        });
    let volumes = spec
        .volumes
        .iter()
        .zip(&usage.volumes)
        .map(|(volume, used)| {
            json!({
                "name": volume.name,
                "usedBytes": used.bytes,
                "inodesUsed": used.inodes,
            })
        });
    Some(json!({
        "podRef": {"uid": pod.id.to_string()},
        "startTime": time(pod.admitted),
        "memory": {"workingSetBytes": usage.memory, "rssBytes": pod.held.anonymous},
        "process_stats": {"process_count": usage.processes},
        "containers": containers.collect::<Value>(),
        "volume": volumes.collect::<Value>(),
    }))
}
