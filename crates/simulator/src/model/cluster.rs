//! The control plane, as far as one node feels it: controllers, taints and finished pod objects.

use std::collections::VecDeque;

use evictcast_formats::base::text::{bytes, count};
use evictcast_formats::kube::pod_spec::{scheduled_request, taint};
use evictcast_formats::kube::relief::TAINT_KEY;
use evictcast_node::model::event::{Event, EventKind, EventStatus};
use evictcast_signals::{Condition, Fact, Resource, Status, StopCause};

use super::Model;
use super::lifecycle::Exit;
use super::load::Load;
use super::pod::Pod;
use crate::model::pod::Replica;
use crate::scenario::curve::mix;
use crate::scenario::file::Controller;

/// The controller manager's default limit on requests in a second.
const CREATIONS_PER_SECOND: usize = 20;
const POD_GC_PERIOD: i64 = 20;
const DEFAULT_GC_THRESHOLD: u32 = 12_500;

/// A pod that its controller has yet to create.
struct Replacement {
    due: i64,
    replica: Replica,
}

#[derive(Default)]
pub(super) struct Cluster<'a> {
    /// Pods that the scheduler has not placed.
    pub unscheduled: Vec<Pod<'a>>,
    replacements: Vec<Replacement>,
    /// The objects of pods that have ended, oldest first.
    pub finished: VecDeque<Finished>,
    pub taints: Vec<Condition>,
    /// When the controller's taint expires.
    pub relief_taint: Option<i64>,
    pub owners: Vec<WorkloadStatus>,
    /// When a workload is next created, deleted or expires.
    next_change: i64,
    pub created: u64,
    pub removed: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct WorkloadStatus {
    /// When each of its replicas on other nodes becomes available.
    pub available_elsewhere: Vec<i64>,
    created: u32,
    failures: u32,
    /// The failures since the last success, which set the back-off.
    failures_in_a_row: u32,
    successes: u32,
    expires: Option<i64>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Finished {
    id: u64,
    workload: usize,
    at: i64,
    pub exit: Exit,
    is_evicted: bool,
}

impl<'a> Model<'a> {
    pub(super) fn next_cluster_timer(&self) -> i64 {
        let cleanup = self.scenario.cluster.cleanup.as_ref();
        let cleanup = cleanup.map(|cleanup| self.next_multiple(cleanup.every.0));
        let gc = (self.excess_objects() > 0).then(|| self.next_multiple(POD_GC_PERIOD));
        let due = self
            .cluster
            .replacements
            .iter()
            .map(|replacement| replacement.due);
        due.chain(cleanup)
            .chain(gc)
            .fold(self.cluster.next_change, i64::min)
    }

    pub(super) fn run_cluster(&mut self) {
        if self.cluster.next_change <= self.now {
            self.change_workloads();
        }
        let now = self.now;
        let mut quota = 0..CREATIONS_PER_SECOND;
        let is_due =
            |replacement: &mut Replacement| replacement.due <= now && quota.next().is_some();
        let due: Vec<_> = self.cluster.replacements.extract_if(.., is_due).collect();
        for replacement in due {
            self.create(replacement.replica);
        }
        self.schedule();
        self.collect_objects();
    }

    fn change_workloads(&mut self) {
        let now = self.now;
        let mut next = i64::MAX;
        for (index, workload) in self.scenario.workloads.iter().enumerate() {
            let expires = self.cluster.owners[index].expires;
            if workload.start == now {
                for ordinal in 0..workload.replicas {
                    self.create(Replica {
                        workload: index,
                        ordinal,
                    });
                }
            } else if workload.delete_at == Some(now) {
                self.delete(index);
            } else if expires == Some(now) {
                let why = format!("the ttl of Job {} has passed", workload.name);
                self.remove_objects(|object| object.workload == index, why);
            }
            let changes = [Some(workload.start), workload.delete_at, expires]
                .into_iter()
                .flatten();
            next = changes.filter(|&at| at > now).fold(next, i64::min);
        }
        self.cluster.next_change = next;
    }

    fn create(&mut self, replica: Replica) {
        let index = replica.workload;
        let workload = &self.scenario.workloads[index];
        let owner = &mut self.cluster.owners[index];
        owner.created += 1;
        let name = if workload.controller == Controller::Statefulset {
            format!("{}-{}", workload.name, replica.ordinal)
        } else if workload.replicas == 1 && owner.created == 1 {
            workload.name.clone()
        } else {
            format!("{}-{}", workload.name, owner.created)
        };
        // Seed each pod's noise by itself, so that adding a later workload does not change it.
        let stream = mix(mix(self.scenario.seed, index as u64), owner.created.into());
        self.cluster.unscheduled.push(Pod::new(
            name,
            workload,
            replica,
            Load::new(self.scenario, workload, stream),
        ));
        self.cluster.created += 1;
    }

    /// This is the only node, so a pod that cannot go here waits.
    fn schedule(&mut self) {
        if self.cluster.unscheduled.is_empty() {
            return;
        }
        let scenario = self.scenario;
        let now = self.now;
        let resources = [Resource::Memory, Resource::Storage];
        let request = |pod: &Pod, resource| scheduled_request(&pod.workload.pod, resource);
        let mut room = resources.map(|resource| {
            self.pods
                .iter()
                .fold(scenario.allocatable(resource).allocatable, |room, pod| {
                    room - request(pod, resource)
                })
        });
        for mut pod in std::mem::take(&mut self.cluster.unscheduled) {
            let workload = pod.workload;
            let must_be_here = workload.is_pinned || workload.controller == Controller::Daemonset;
            if self.cluster.relief_taint.is_some() && !must_be_here {
                let message = format!("goes to another node, for the taint {TAINT_KEY}");
                self.events
                    .push(pod.event(now, EventKind::Pending, message));
                let owner = &mut self.cluster.owners[pod.replica.workload];
                owner.available_elsewhere.push(now);
                self.cluster.removed += 1;
                continue;
            }
            let tainted =
                self.cluster.taints.iter().find(|condition| {
                    !workload.is_pinned && !workload.tolerates.contains(condition)
                });
            let mut left = resources.into_iter().zip(room);
            let short = left.find(|&(resource, room)| request(&pod, resource) > room);
            if tainted.is_some() || short.is_some() {
                if !std::mem::replace(&mut pod.has_waited, true) {
                    let lacking = short.map(|(resource, room)| {
                        format!(
                            "only {} of allocatable {} is left",
                            bytes(room),
                            resource.name()
                        )
                    });
                    let why = tainted
                        .map(|&condition| format!("the node has the taint {}", taint(condition)))
                        .or(lacking);
                    let message = format!("is not scheduled: {}", why.unwrap_or_default());
                    self.events
                        .push(pod.event(now, EventKind::Pending, message));
                }
                self.cluster.unscheduled.push(pod);
                continue;
            }

            self.admissions += 1;
            pod.id = self.admissions;
            pod.admitted = now;
            pod.has_waited = false;
            if let Some(message) = self.rules.rejection(&workload.pod, &self.assessment) {
                let why = if workload.is_pinned {
                    "it names its node, so no taint holds it back"
                } else {
                    "no taint that it heeds was on the node"
                };
                self.events
                    .push(pod.event(now, EventKind::Rejected, message).because(why));
                pod.is_evicted = true;
                self.pod_ended(&pod, Exit::Failure);
            } else {
                for (room, resource) in room.iter_mut().zip(resources) {
                    *room -= request(&pod, resource);
                }
                self.pods.push(pod);
            }
        }
    }

    fn delete(&mut self, workload: usize) {
        self.cluster
            .replacements
            .retain(|replacement| replacement.replica.workload != workload);
        self.cluster.removed += self
            .cluster
            .unscheduled
            .extract_if(.., |pod| pod.replica.workload == workload)
            .count() as u64;
        for index in 0..self.pods.len() {
            if self.pods[index].replica.workload == workload {
                self.pods[index].is_deleted = true;
                let message = "is told to stop, and holds its resources until it has";
                self.events
                    .push(self.pods[index].event(self.now, EventKind::Deleted, message));
                self.stop_pod(index, StopCause::Ordinary);
            }
        }
        let why = format!("{} was deleted", self.scenario.workloads[workload].name);
        self.remove_objects(|object| object.workload == workload, why);
    }

    /// Keeps or removes the pod's object, and has its controller replace it.
    pub(super) fn pod_ended(&mut self, pod: &Pod, exit: Exit) {
        let workload = pod.workload;
        let now = self.now;
        let cluster = &mut self.cluster;
        let owner = &mut cluster.owners[pod.replica.workload];
        if exit == Exit::Failure {
            owner.failures += 1;
            owner.failures_in_a_row += 1;
        } else {
            owner.successes += 1;
            owner.failures_in_a_row = 0;
        }
        // The control plane is taken to be of the kubelet's version.
        let job_cap = if self
            .scenario
            .policy
            .version()
            .has(Fact::JobBackoffReachesTenMinutes)
        {
            600
        } else {
            360
        };
        let doubling = |first: i64, longest: i64| {
            (first << owner.failures_in_a_row.saturating_sub(1).min(16)).min(longest)
        };
        let delay = if pod.is_deleted {
            None
        } else {
            match workload.controller {
                Controller::None => None,
                Controller::Deployment | Controller::Statefulset => Some(1),
                Controller::Daemonset => Some(doubling(1, 900)),
                Controller::Job => (exit == Exit::Failure
                    && owner.failures <= workload.backoff_limit)
                    .then(|| doubling(10, job_cap)),
            }
        };
        if let Some(delay) = delay {
            cluster.replacements.push(Replacement {
                due: now + delay,
                replica: pod.replica,
            });
        }
        let is_over =
            owner.successes == workload.replicas || owner.failures > workload.backoff_limit;
        if is_over && let Some(ttl) = workload.ttl {
            owner.expires = Some(now + ttl.max(1));
            cluster.next_change = cluster.next_change.min(now + ttl.max(1));
        }

        // These two controllers delete a failed pod before they replace it.
        if pod.is_deleted
            || matches!(
                workload.controller,
                Controller::Statefulset | Controller::Daemonset
            )
        {
            cluster.removed += 1;
            self.orphan_containers(pod.id);
        } else {
            cluster.finished.push_back(Finished {
                id: pod.id,
                workload: pod.replica.workload,
                at: now,
                exit,
                is_evicted: pod.is_evicted,
            });
        }
    }

    fn excess_objects(&self) -> usize {
        match self
            .scenario
            .cluster
            .terminated_pod_gc_threshold
            .unwrap_or(DEFAULT_GC_THRESHOLD)
        {
            0 => 0,
            threshold => self
                .cluster
                .finished
                .len()
                .saturating_sub(threshold as usize),
        }
    }

    fn collect_objects(&mut self) {
        let now = self.now;
        if now % POD_GC_PERIOD == 0 && self.excess_objects() > 0 {
            // After `gcTerminated`: evicted pods go first, and then the oldest.
            let excess = self.excess_objects();
            let evicted = self
                .cluster
                .finished
                .iter()
                .filter(|object| object.is_evicted)
                .count()
                .min(excess);
            let mut quotas = [0..excess - evicted, 0..evicted];
            self.remove_objects(
                |object| quotas[usize::from(object.is_evicted)].next().is_some(),
                "pod GC's threshold was passed".to_owned(),
            );
        }
        if let Some(cleanup) = self
            .scenario
            .cluster
            .cleanup
            .as_ref()
            .filter(|cleanup| now % cleanup.every.0 == 0)
        {
            let age = cleanup.older_than.unwrap_or_default().0;
            self.remove_objects(
                |object| object.exit == Exit::Failure && now - object.at >= age,
                "the cleanup job ran".to_owned(),
            );
        }
    }

    fn remove_objects(&mut self, is_chosen: impl FnMut(&Finished) -> bool, why: String) {
        let (removed, kept): (VecDeque<_>, _) = std::mem::take(&mut self.cluster.finished)
            .into_iter()
            .partition(is_chosen);
        self.cluster.finished = kept;
        self.cluster.removed += removed.len() as u64;
        let objects = count(removed.len(), "finished pod object");
        let message = format!(
            "deletes {objects} and leaves {}",
            self.cluster.finished.len()
        );
        let event = Event::new(self.now, EventKind::Cleanup, message).because(why);
        if !removed.is_empty() {
            self.events.push(event);
        }
        let never_evicted = removed.iter().filter(|object| !object.is_evicted);
        for object in never_evicted {
            self.orphan_containers(object.id);
        }
    }

    pub(super) fn stale_taints(&self) -> impl Iterator<Item = Condition> {
        let is_stale = |condition: &Condition| {
            self.cluster.taints.contains(condition)
                != (self.assessment.condition(*condition).status == Status::True)
        };
        Condition::ALL.iter().copied().filter(is_stale)
    }

    /// The kubelet posts its conditions, and the node controller makes taints of them.
    pub(super) fn post_status(&mut self) {
        for condition in self.stale_taints().collect::<Vec<_>>() {
            let is_added = self
                .cluster
                .taints
                .extract_if(.., |taint| *taint == condition)
                .count()
                == 0;
            if is_added {
                self.cluster.taints.push(condition);
            }
            let status = if is_added {
                EventStatus::Added
            } else {
                EventStatus::Removed
            };
            let event = Event::new(
                self.now,
                EventKind::Taint,
                format!("{} is {status}", taint(condition)),
            );
            self.events.push(Event {
                condition: Some(condition),
                status: Some(status),
                ..event
            });
        }
    }
}
