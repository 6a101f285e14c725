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
use crate::workloads::SIZED;
use crate::workloads::inventory::{Inventory, Running};

pub(super) struct Change<'a> {
    pub workload: &'a Workload,
    pub template: &'a Template,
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

pub(super) fn size_limit(volume: &Volume) -> Option<i64> {
    volume.size_limit.map(Quantity::value).filter(|it| *it > 0)
}

/// Those of `all` whose names `others` lack.
fn only_in<'a, Item>(all: &'a [Item], others: &[Item], name: fn(&Item) -> &str) -> Vec<&'a Item> {
    let is_absent = |it: &&Item| others.iter().all(|other| name(other) != name(it));
    all.iter().filter(is_absent).collect()
}

/// The old item that a new one takes over from. A lone change of name is the same item.
fn predecessor_among<'a, Item>(
    old: &'a [Item],
    new: &[Item],
    item: &Item,
    name: fn(&Item) -> &str,
) -> Option<&'a Item> {
    if let Some(same) = old.iter().find(|it| name(it) == name(item)) {
        return Some(same);
    }
    match only_in(old, new, name)[..] {
        [gone] if only_in(new, old, name).len() == 1 => Some(gone),
        _ => None,
    }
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

    /// The present container that this one takes over from.
    pub(super) fn predecessor(&self, container: &Container) -> Option<&Container> {
        let old = &self.old.as_ref()?.containers;
        predecessor_among(old, &self.new.containers, container, |it| &it.name)
            .filter(|it| it.name == container.name || it.role == container.role)
    }

    pub(super) fn volume_before(&self, volume: &Volume) -> Option<&Volume> {
        predecessor_among(
            &self.old.as_ref()?.volumes,
            &self.new.volumes,
            volume,
            |it| &it.name,
        )
    }

    pub(super) fn has_lost_container(&self) -> bool {
        let old = self.old.as_ref().map_or(&[][..], |it| &it.containers);
        !only_in(old, &self.new.containers, |it| &it.name).is_empty()
    }

    pub(super) fn has_lost_volume(&self) -> bool {
        let old = self.old.as_ref().map_or(&[][..], |it| &it.volumes);
        !only_in(old, &self.new.volumes, |it| &it.name).is_empty()
    }

    pub(super) fn present_class(&self) -> Option<&String> {
        self.running?.template.as_ref()?.priority_class.as_ref()
    }

    pub(super) fn has_other_class(&self) -> bool {
        self.running.is_some_and(|it| it.template.is_some())
            && self.present_class() != self.template.priority_class.as_ref()
    }

    /// What the emptyDirs that move from disk to memory have held.
    fn files_moved_to_memory(&self) -> i64 {
        let moved = |volume: &Volume| {
            let old = self.volume_before(volume).filter(|it| !it.in_memory)?;
            Some(
                self.running?
                    .use_of_volume(&old.name, size_limit(old))?
                    .need(),
            )
        };
        let in_memory = self.new.volumes.iter().filter(|it| it.in_memory);
        in_memory.filter_map(moved).fold(0, i64::saturating_add)
    }

    fn history_of(&self, container: &Container, resource: Resource) -> Option<PastUse> {
        let past = self
            .running?
            .use_of(self.predecessor(container)?, resource)?;
        // A figure or two can show that a request is too low, and cannot show that it is enough.
        let request = Size::of(container, resource).request.unwrap_or(0);
        (past.is_enough_to_size() || is_well_over(resource, past.need(), request)).then_some(past)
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
        if *pod == self.new {
            expected.memory = expected.memory.saturating_add(self.files_moved_to_memory());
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
        let is_unknown = |class: Option<&String>| {
            class.is_some_and(|it| self.inventory.priority_of(it).is_none())
        };
        let may_lose_priority = self.has_other_class()
            && (is_unknown(self.present_class())
                || is_unknown(self.template.priority_class.as_ref()));
        is_any_lowered
            || request(&self.new) < request(old)
            || self.new.priority < old.priority
            || may_lose_priority
            || self.files_moved_to_memory() > 0
    }

    pub(super) fn findings(&self, lines: &EvictionLines) -> Vec<Finding> {
        let mut findings = Vec::new();
        if self.differences().is_empty() && self.old.is_some() {
            return findings;
        }
        findings.extend(self.refusal());
        findings.extend(self.check_limits());
        for volume in self.new.volumes.iter().filter(|it| !it.in_memory) {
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
            .volume_before(volume)
            .filter(|it| !it.in_memory)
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
            let before = self.old.as_ref().map(|it| scheduled_request(it, resource));
            let is_changed = before < Some(request) || self.may_move;
            (request > room && is_changed).then_some(Finding::FitsNoNode {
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
}
