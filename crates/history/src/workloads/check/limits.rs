//! Whether a change's limits hold what the workload has needed.

use evictcast_formats::kube::pod_cgroup::memory_limit;
use evictcast_node::advice::sizing::{PastUse, Size, is_well_over};
use evictcast_signals::{Container, Pod, Quantity, Resource, Role, Volume};

use super::change::{Change, size_limit};
use super::finding::{Finding, Limited};
use crate::workloads::SIZED;

fn is_tighter(new: Option<i64>, old: Option<i64>) -> bool {
    new.is_some_and(|new| old.is_none_or(|old| new < old))
}

fn need(history: Option<PastUse>) -> Option<i64> {
    history.map(|it| it.need())
}

fn is_enough(history: Option<PastUse>) -> bool {
    history.is_some_and(|it| it.is_enough_to_size())
}

impl Change<'_> {
    pub(super) fn check_limits(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for container in &self.new.containers {
            for resource in SIZED {
                findings.extend(self.check_limit(container, resource));
            }
            findings.extend(self.check_newcomer(container));
        }
        findings.extend(self.check_memory_of_pod());
        findings.extend(self.check_storage_of_pod());
        for volume in &self.new.volumes {
            findings.extend(self.check_size_limit(volume));
            findings.extend(self.check_move_to_memory(volume));
        }
        findings
    }

    fn check_limit(&self, container: &Container, resource: Resource) -> Option<Finding> {
        let old = self.predecessor(container)?;
        let limit = Size::of(container, resource).limit;
        if !is_tighter(limit, Size::of(old, resource).limit) {
            return None;
        }
        let what = Limited::Container(container.name.clone(), resource);
        let running = self.running?;
        let history = running.use_of(old, resource);
        if resource == Resource::Memory {
            let seen = need(history).or(running.reading.get(&old.name).copied());
            return Finding::of_limit(what, limit?, seen, is_enough(history));
        }

        // A container keeps no more than its pod does, and a lone limit is checked as the pod's.
        let of_pod = running.storage_of_pod();
        let is_over_pods_peak = self.has_whole_storage() && need(of_pod) < limit;
        if is_over_pods_peak || limit == self.new.storage_limit().map(Quantity::value) {
            return None;
        }
        Finding::of_limit(
            what,
            limit?,
            need(history),
            is_enough(history) && self.has_whole_storage(),
        )
    }

    /// Logs alone may be all that Prometheus has of what a pod keeps on disk.
    fn has_whole_storage(&self) -> bool {
        self.running
            .is_some_and(|it| it.has_whole_storage() && is_enough(it.storage_of_pod()))
    }

    /// For a container that a running workload gains.
    fn check_newcomer(&self, container: &Container) -> Option<Finding> {
        if self.old.is_none() || self.predecessor(container).is_some() {
            return None;
        }
        if self.has_lost_container() {
            return Some(Finding::MayBeRenamed(container.name.clone()));
        }
        let size = Size::of(container, Resource::Memory);
        let request = size.request.unwrap_or(0);
        let may_exceed = size
            .limit
            .is_none_or(|it| is_well_over(Resource::Memory, it, request));
        (may_exceed && container.role != Role::Init)
            .then(|| Finding::NewContainer(container.name.clone()))
    }

    fn check_memory_of_pod(&self) -> Option<Finding> {
        let limit = memory_limit(&self.new.limits);
        if !is_tighter(limit, memory_limit(&self.old.as_ref()?.limits)) {
            return None;
        }
        let running = self.running?;
        let what = Limited::Pod(Resource::Memory);
        Finding::of_limit(
            what,
            limit?,
            running.memory_need(),
            running.has_memory_history(),
        )
    }

    fn check_storage_of_pod(&self) -> Option<Finding> {
        let limit = |pod: &Pod| pod.storage_limit().map(Quantity::value);
        if !is_tighter(limit(&self.new), limit(self.old.as_ref()?)) {
            return None;
        }
        Finding::of_limit(
            Limited::Pod(Resource::Storage),
            limit(&self.new)?,
            need(self.running?.storage_of_pod()),
            self.has_whole_storage(),
        )
    }

    fn check_size_limit(&self, volume: &Volume) -> Option<Finding> {
        let limit = size_limit(volume)?;
        let what = Limited::EmptyDir(volume.name.clone());
        let Some(old) = self.volume_before(volume) else {
            // It may be one of those that have gone, under another name.
            return self.has_lost_volume().then_some(Finding::PeakUnknown(what));
        };
        if !is_tighter(Some(limit), size_limit(old)) {
            return None;
        }
        let history = self.running?.use_of_volume(&old.name, size_limit(old));
        Finding::of_limit(what, limit, need(history), is_enough(history))
    }

    /// Its files then count against the pod's memory limit.
    fn check_move_to_memory(&self, volume: &Volume) -> Option<Finding> {
        let old = self.volume_before(volume)?;
        if old.in_memory || !volume.in_memory {
            return None;
        }
        let running = self.running?;
        let files = running.use_of_volume(&old.name, size_limit(old));
        let both = need(files).zip(running.memory_need());
        let Some((files_need, memory_need)) = both.filter(|_| is_enough(files)) else {
            return Some(Finding::FilesInMemoryUnknown(volume.name.clone()));
        };
        let limit = self.new.total_limit(Resource::Memory)?;
        let need = files_need.saturating_add(memory_need);
        (need >= limit).then(|| Finding::FilesOverMemoryLimit {
            volume: volume.name.clone(),
            need,
            limit,
        })
    }
}
