//! One workload's next pod beside its present one, and the harm that the difference could do.

use std::collections::BTreeSet;

use evictcast_formats::kube::identity::Workload;
use evictcast_formats::kube::pod_cgroup::memory_limit;
use evictcast_formats::kube::pod_spec::scheduled_request;
use evictcast_formats::kube::template::Template;
use evictcast_node::advice::line::EvictionLines;
use evictcast_node::advice::sizing::{PastUse, Size, is_well_over};
use evictcast_signals::{Container, Pod, Quantity, Resource, Role, Version, Volume};

use super::finding::{Finding, Limited};
use crate::workloads::assess::SIZED;
use crate::workloads::inventory::{Inventory, Running};

pub(super) struct Change<'a> {
    pub workload: &'a Workload,
    template: &'a Template,
    inventory: &'a Inventory,
    /// `None` if it is new.
    pub running: Option<&'a Running>,
    /// What its present template gives. An autoscaler may have changed its real pods.
    pub old: Option<Pod>,
    pub new: Pod,
    /// Where it could land. `None` if that is not known.
    pub nodes: Option<BTreeSet<&'a str>>,
    pub may_move: bool,
}

/// What a pod is expected to use.
#[derive(Clone, Copy)]
pub(super) struct Expected {
    pub memory: i64,
    /// Whether every container has a history or a limit. Otherwise a request stands in.
    pub is_bounded: bool,
    pub is_from_history: bool,
}

fn size_limit(volume: &Volume) -> Option<i64> {
    volume.size_limit.map(Quantity::value).filter(|it| *it > 0)
}

fn is_tighter(new: Option<i64>, old: Option<i64>) -> bool {
    new.is_some_and(|new| old.is_none_or(|old| new < old))
}

impl<'a> Change<'a> {
    pub(super) fn new(
        workload: &'a Workload,
        template: &'a Template,
        inventory: &'a Inventory,
    ) -> Self {
        let running = inventory.workloads.get(workload);
        let present = running.and_then(|it| it.template.as_ref());
        let old = running.map(|running| match present {
            Some(present) => inventory.admitted(workload, present),
            None => running.spec.clone(),
        });
        let may_move =
            running.is_none() || present.is_some_and(|it| !it.has_same_nodes_as(template));

        let mut nodes = None;
        if !inventory.nodes.is_empty()
            && (inventory.has_node_labels || !template.needs_node_labels())
        {
            let fitting = inventory
                .nodes
                .values()
                .filter(|it| template.could_run_on(it));
            nodes = Some(fitting.map(|it| it.name.as_str()).collect());
        } else if !may_move {
            nodes = running.map(Running::nodes);
        }
        Self {
            workload,
            template,
            inventory,
            running,
            old,
            new: inventory.admitted(workload, template),
            nodes: nodes.filter(|it| !it.is_empty()),
            may_move,
        }
    }

    /// The present container that this one takes over from. A lone change of name is the same one.
    pub(super) fn predecessor(&self, container: &Container) -> Option<&Container> {
        let old = &self.old.as_ref()?.containers;
        if let Some(same) = old.iter().find(|it| it.name == container.name) {
            return Some(same);
        }
        let lacks =
            |all: &[Container], it: &Container| all.iter().all(|other| other.name != it.name);
        let gone: Vec<&Container> = old
            .iter()
            .filter(|it| lacks(&self.new.containers, it))
            .collect();
        let added = self
            .new
            .containers
            .iter()
            .filter(|it| lacks(old, it))
            .count();
        match gone[..] {
            [only] if added == 1 && only.role == container.role => Some(only),
            _ => None,
        }
    }

    fn history_of(&self, container: &Container, resource: Resource) -> Option<PastUse> {
        self.running?.use_of(self.predecessor(container)?, resource)
    }

    /// For the old pod or the new one. A container that has met its limit, or that leaks, will take
    /// all of its next one too.
    pub(super) fn expected_use(&self, pod: &Pod) -> Expected {
        let mut expected = Expected {
            memory: 0,
            is_bounded: true,
            is_from_history: true,
        };
        for container in pod.containers.iter().filter(|it| it.role != Role::Init) {
            let Size { request, limit } = Size::of(container, Resource::Memory);
            let history = self.history_of(container, Resource::Memory);
            let leaks = self
                .running
                .zip(self.predecessor(container))
                .is_some_and(|(running, it)| running.leak_in(it).is_some());
            let used = match history {
                Some(past) if past.killed_at.is_some() || leaks => limit.or(Some(past.need())),
                Some(past) => Some(past.peak.min(limit.unwrap_or(i64::MAX))),
                None => limit,
            };
            expected.memory = expected
                .memory
                .saturating_add(used.or(request).unwrap_or(0));
            expected.is_bounded &= used.is_some();
            // A new sidecar does not make the rest of the pod a guess.
            expected.is_from_history &=
                history.is_some() || (self.old.is_some() && self.predecessor(container).is_none());
        }
        if let Some(limit) = memory_limit(&pod.limits) {
            expected.memory = if expected.is_bounded {
                expected.memory.min(limit)
            } else {
                limit
            };
            expected.is_bounded = true;
        }
        expected
    }

    /// Whether it may stand earlier in the kubelet's order than it does now.
    pub(super) fn bears_on_order(&self) -> bool {
        let request = |pod: &Pod| pod.request(Resource::Memory, Version::NEWEST);
        let Some(old) = &self.old else { return true };
        let is_any_lowered = self.new.containers.iter().any(|container| {
            let request = |it| Size::of(it, Resource::Memory).request;
            self.predecessor(container)
                .is_some_and(|old| request(container) < request(old))
        });
        is_any_lowered || request(&self.new) < request(old) || self.new.priority < old.priority
    }

    pub(super) fn findings(&self, lines: &EvictionLines) -> Vec<Finding> {
        let mut findings = Vec::new();
        if self.differences().is_empty() && self.old.is_some() {
            return findings;
        }
        findings.extend(self.refusal());
        for container in &self.new.containers {
            for resource in SIZED {
                findings.extend(self.check_limit(container, resource));
            }
        }
        findings.extend(self.check_limit_of_pod());
        for volume in self.new.volumes.iter().filter(|it| !it.in_memory) {
            findings.extend(self.check_size_limit(volume));
            findings.extend(self.check_disk(volume));
        }
        findings.extend(self.check_fit());
        if self.bears_on_order() {
            findings.extend(self.check_order(lines));
        }
        if let Some(autoscaler) = self.running.and_then(|it| it.autoscaler.as_ref()) {
            findings.push(Finding::Autoscaled(autoscaler.name.clone()));
        }
        findings
    }

    fn refusal(&self) -> Option<Finding> {
        if let Some(objection) = self
            .inventory
            .objection(&self.workload.namespace, &self.new)
        {
            return Some(Finding::Refused(objection));
        }
        for container in &self.new.containers {
            for resource in SIZED {
                let Size { request, limit } = Size::of(container, resource);
                if limit.is_some() && request > limit {
                    return Some(Finding::RequestOverLimit(Limited::Container(
                        container.name.clone(),
                        resource,
                    )));
                }
            }
        }
        None
    }

    fn check_limit(&self, container: &Container, resource: Resource) -> Option<Finding> {
        let old = self.predecessor(container)?;
        let limit = Size::of(container, resource).limit;
        if !is_tighter(limit, Size::of(old, resource).limit) {
            return None;
        }
        let what = Limited::Container(container.name.clone(), resource);
        let reading = self
            .running?
            .reading
            .get(&old.name)
            .filter(|_| resource == Resource::Memory);
        let history = self.history_of(container, resource);
        // Logs alone may be all that Prometheus has of what a container keeps on disk.
        let is_whole = resource == Resource::Memory || self.running?.has_whole_storage();
        Finding::of_limit(
            what,
            limit?,
            history.map(|it| it.need()).or(reading.copied()),
            history.is_some_and(|it| it.is_enough_to_size()) && is_whole,
        )
    }

    fn check_limit_of_pod(&self) -> Option<Finding> {
        let limit = memory_limit(&self.new.limits);
        if !is_tighter(limit, memory_limit(&self.old.as_ref()?.limits)) {
            return None;
        }
        let need = self.running?.memory_need();
        Finding::of_limit(Limited::Pod, limit?, need, need.is_some())
    }

    fn old_volume(&self, volume: &Volume) -> Option<&Volume> {
        self.old
            .as_ref()?
            .volumes
            .iter()
            .find(|it| it.name == volume.name)
    }

    fn check_size_limit(&self, volume: &Volume) -> Option<Finding> {
        let old = size_limit(self.old_volume(volume)?);
        if !is_tighter(size_limit(volume), old) {
            return None;
        }
        let history = self.running?.use_of_volume(&volume.name, old);
        let what = Limited::EmptyDir(volume.name.clone());
        Finding::of_limit(
            what,
            size_limit(volume)?,
            history.map(|it| it.need()),
            history.is_some(),
        )
    }

    /// The room of each node that it could land on, if all are known.
    fn rooms(&self, resource: Resource) -> Option<Vec<i64>> {
        let room = |name: &&str| {
            self.inventory
                .nodes
                .get(*name)?
                .allocatable
                .get(resource.name())
                .copied()
        };
        let rooms: Vec<i64> = self.nodes.as_ref()?.iter().filter_map(room).collect();
        (!rooms.is_empty()).then_some(rooms)
    }

    fn check_disk(&self, volume: &Volume) -> Option<Finding> {
        let limit = size_limit(volume)?;
        let old = self
            .old_volume(volume)
            .map(|it| size_limit(it).unwrap_or(i64::MAX));
        if old.is_some_and(|old| old == limit) && !self.may_move {
            return None;
        }
        let Some(mut rooms) = self.rooms(Resource::Storage) else {
            return Some(Finding::DisksUnknown(volume.name.clone()));
        };
        // The scheduler keeps a pod off a node that lacks what it requests.
        let request = scheduled_request(&self.new, Resource::Storage);
        if rooms.iter().any(|room| *room >= request) {
            rooms.retain(|room| *room >= request);
        }
        let smallest = rooms.iter().copied().min().filter(|room| *room < limit)?;
        Some(Finding::VolumeOverDisk {
            volume: volume.name.clone(),
            limit,
            smallest,
            nodes: rooms.iter().filter(|room| **room < limit).count(),
            of: rooms.len(),
        })
    }

    fn check_fit(&self) -> Option<Finding> {
        SIZED.into_iter().find_map(|resource| {
            let request = scheduled_request(&self.new, resource);
            let room = self.rooms(resource)?.into_iter().max()?;
            (request > room).then_some(Finding::FitsNoNode {
                resource,
                request,
                room,
            })
        })
    }

    fn check_order(&self, lines: &EvictionLines) -> Option<Finding> {
        if let Some(class) = &self.template.priority_class
            && self.inventory.priority_of(class).is_none()
        {
            return Some(Finding::PriorityUnknown {
                class: class.clone(),
                is_new: self.old.is_none(),
            });
        }
        if self.new.is_critical() {
            return None;
        }
        let expected = self.expected_use(&self.new);
        let used = expected.memory;
        let request = self.new.request(Resource::Memory, Version::NEWEST);
        let nodes = || self.nodes.iter().flatten().copied();
        let standing = lines.standing(self.workload, &self.new, used, nodes());
        let is_over = is_well_over(Resource::Memory, used, request);

        let Some(old) = &self.old else {
            return match (expected.is_bounded, is_over && standing.first_on > 0) {
                (false, _) => Some(Finding::NoLimitToGoBy),
                (true, true) => Some(Finding::FirstAtLimit {
                    limit: used,
                    request,
                    standing,
                }),
                (true, false) => None,
            };
        };
        if !expected.is_from_history {
            // Its limits bound its use, so a request that covers those needs no history.
            return (!expected.is_bounded || is_over).then_some(Finding::UseUnknown);
        }
        if !is_over {
            return None;
        }
        if standing.nodes == 0 {
            return Some(Finding::NeighboursUnknown { used, request });
        }
        let before = lines.standing(self.workload, old, self.expected_use(old).memory, nodes());
        let excess = |pod: &Pod| {
            self.expected_use(pod).memory - pod.request(Resource::Memory, Version::NEWEST)
        };
        let is_worse = standing.first_on > before.first_on
            || (standing.first_on > 0 && excess(&self.new) > excess(old));
        Some(if is_worse {
            Finding::FirstVictim {
                used,
                request,
                standing,
                before: before.first_on,
            }
        } else {
            Finding::OverRequest { used, request }
        })
    }

    /// What differs between the two pods, of all that bears on eviction.
    pub(super) fn differences(&self) -> Vec<String> {
        let mut all = Vec::new();
        let Some(old) = &self.old else { return all };
        let mut note = |what: String, before: Option<i64>, after: Option<i64>| {
            let written = |size: Option<i64>| {
                size.map_or("none".to_owned(), |it| Quantity::bytes(it).to_string())
            };
            if before != after {
                all.push(format!("{what} {} → {}", written(before), written(after)));
            }
        };
        for container in &self.new.containers {
            for resource in SIZED {
                let before = self
                    .predecessor(container)
                    .map(|it| Size::of(it, resource))
                    .unwrap_or_default();
                let after = Size::of(container, resource);
                let what = format!("{}: {}", container.name, resource.name());
                note(format!("{what} request"), before.request, after.request);
                note(format!("{what} limit"), before.limit, after.limit);
            }
        }
        let of_pod = |sizes: evictcast_signals::Resources| sizes.memory.map(Quantity::value);
        note(
            "the pod's memory request".to_owned(),
            of_pod(old.requests),
            of_pod(self.new.requests),
        );
        note(
            "the pod's memory limit".to_owned(),
            of_pod(old.limits),
            of_pod(self.new.limits),
        );
        for volume in &self.new.volumes {
            let before = self.old_volume(volume).and_then(size_limit);
            note(
                format!("emptyDir {}: sizeLimit", volume.name),
                before,
                size_limit(volume),
            );
        }

        for container in self
            .new
            .containers
            .iter()
            .filter(|it| self.predecessor(it).is_none())
        {
            all.push(format!("a new container, {}", container.name));
        }
        let present = self.running.and_then(|it| it.template.as_ref());
        if old.priority != self.new.priority
            || present.is_some_and(|it| it.priority_class != self.template.priority_class)
        {
            all.push("another priority".to_owned());
        }
        if self.may_move {
            all.push("other rules for its nodes".to_owned());
        }
        all
    }
}
