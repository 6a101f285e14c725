//! Whom a death concerns: the workload or the node whose change would have prevented it.

use std::collections::BTreeMap;

use evictcast_formats::kube::cause::{DeathCause, OomScope};
use evictcast_formats::kube::identity::{Culprit, Owner, PodId, Workload};
use evictcast_formats::storage::death::{Curve, PodBeforeDeath};
use evictcast_node::advice::workload::{Loss, Part, Sizes};
use evictcast_node::advice::{OwnLimitHit, Remedy, StorageSetting, after_death, size_for};
use evictcast_node::deaths::culprit::{Blame, blame};
use evictcast_node::deaths::leak::Leak;
use evictcast_signals::Resource;

use super::case::Case;
use super::facts::Facts;

pub(super) enum Concern {
    Workload(WorkloadConcern),
    Node(Remedy),
}

pub(super) struct WorkloadConcern {
    pub workload: Workload,
    /// Whether only the pod's name says that this is its workload.
    pub is_guessed: bool,
    pub resource: Resource,
    /// The workload's pod: the one that died, or the culprit.
    pub pod: PodId,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    HitOwnLimit,
    Culprit,
    Victim,
}

/// The object that people edit to change a pod, and whether it is only a guess from the pod's name.
pub(super) fn workload_of(case: &Case, pod: &PodId, facts: &Facts) -> (Workload, bool) {
    let mut owner: Option<&Owner> = figures_of(case, pod).and_then(|it| it.owner.as_ref());
    let is_victim = *pod == case.death.pod;
    if is_victim {
        owner = case.death.owner.as_ref().or(owner);
    }
    let is_read_whole =
        |object: &evictcast_formats::kube::pod_list::ListedPod| !object.uid.is_empty();
    let is_known_to_have_none = is_victim && case.object.as_deref().is_some_and(is_read_whole);
    if owner.is_none() && !is_known_to_have_none {
        if let Some(workload) = facts.owner_by_name(pod) {
            return (workload, false);
        }
        if let Some(workload) = Workload::guessed_from(pod) {
            return (workload, true);
        }
    }
    (Workload::of(pod.clone(), owner).or_its_cron_job(), false)
}

fn figures_of<'a>(case: &'a Case, pod: &PodId) -> Option<&'a PodBeforeDeath> {
    case.death.before.as_ref()?.pod(pod)
}

/// A Job's use has a peak, however steadily it grows towards that.
pub(super) fn can_leak(workload: &Workload, resource: Resource) -> bool {
    resource == Resource::Memory && !workload.is_batch()
}

/// From the figures of the hour before the death.
pub(super) fn leak_in_last_hour(case: &Case, pod: &PodId) -> Option<Leak> {
    Leak::find(&figures_of(case, pod)?.curve, case.death.second()?)
}

/// Whether the culprit took only what the scheduler had set aside for it. The node was then short
/// because other pods use more than they request.
pub(super) fn was_entitled(case: &Case, culprit: &PodId) -> bool {
    let sizes = figures_of(case, culprit).and_then(|pod| pod.usage.zip(pod.request));
    case.death.cause == DeathCause::NodePressure
        && sizes.is_some_and(|(usage, request)| usage <= request)
}

impl Concern {
    /// `None` unless a resource had run out.
    pub(super) fn of(case: &Case, facts: &Facts) -> Option<Self> {
        let death = &case.death;
        let of_workload = |pod: &PodId, resource, role| {
            let (workload, is_guessed) = workload_of(case, pod, facts);
            Some(Self::Workload(WorkloadConcern {
                workload,
                is_guessed,
                resource,
                pod: pod.clone(),
                role,
            }))
        };
        let resource = match death.cause {
            DeathCause::OomLimit | DeathCause::Oom => {
                return of_workload(&death.pod, Resource::Memory, Role::HitOwnLimit);
            }
            DeathCause::StorageLimit => {
                return of_workload(&death.pod, Resource::Storage, Role::HitOwnLimit);
            }
            DeathCause::NodePressure | DeathCause::OomNode => death.short_resource()?,
            _ => return None,
        };

        let node = death.node.clone();
        let is_of_disk = matches!(resource, Resource::Storage | Resource::Inodes);
        match case.culprit() {
            Some(Culprit::Pod(pod)) if pod == death.pod || !was_entitled(case, &pod) => {
                of_workload(&pod, resource, Role::Culprit)
            }
            Some(Culprit::Pod(_)) => of_workload(&death.pod, resource, Role::Victim),
            Some(Culprit::OutsidePods) if is_of_disk => {
                Some(Self::Node(Remedy::FindDiskUse { node }))
            }
            Some(Culprit::OutsidePods) => Some(Self::Node(Remedy::FindDaemon {
                node,
                reservation: growth_outside_pods(case, resource).map(size_for),
            })),
            None if death.cause == DeathCause::OomNode => {
                Some(Self::Node(Remedy::EvictEarlier { node }))
            }
            None if is_of_disk && !may_have_filled_disk(case, resource) => {
                Some(Self::Node(Remedy::FindDiskUse { node }))
            }
            None => of_workload(&death.pod, resource, Role::Victim),
        }
    }
}

/// Whether a use stayed within a two-hundredth of where it began, for half an hour or more.
fn is_level(curve: &Curve) -> bool {
    let Some((&(began, first), &(ended, last))) = curve.first().zip(curve.last()) else {
        return false;
    };
    ended - began >= 1800 && last - first <= first / 200
}

fn growth_outside_pods(case: &Case, resource: Resource) -> Option<i64> {
    match blame(case.death.before.as_ref()?, case.death.signal) {
        Blame::OutsidePods(growth) if resource == Resource::Memory => Some(growth),
        _ => None,
    }
}

/// Whether the victim is known to have used enough of the disk for a request to be the answer.
fn may_have_filled_disk(case: &Case, resource: Resource) -> bool {
    let figures = case.victim_use(resource);
    resource == Resource::Storage
        && figures.usage.is_some()
        && !figures.is_negligible_on_disk(case.level())
}

impl WorkloadConcern {
    /// The loss has no leak, since that is found for the workload as a whole.
    pub(super) fn loss<'a>(&self, case: &'a Case, facts: Option<&Facts>) -> Loss<'a> {
        let death = &case.death;
        let mut usage = None;
        let mut then = Sizes::default();
        let figures = figures_of(case, &self.pod);
        let own = case.victim_use(self.resource);
        let is_whole_pod = !own.is_of_some_containers || self.role == Role::Victim;
        if self.pod == death.pod && is_whole_pod {
            usage = own.usage;
            then.request = own.request;
            then.limit = own.limit;
        } else if let Some(figures) = figures {
            usage = figures.usage;
            then.request = figures.request;
            then.limit = figures.limit;
        }

        let mut containers = Vec::new();
        let spec = case
            .object
            .as_ref()
            .filter(|_| self.pod == death.pod)
            .map(|it| &it.pod);
        if let Some(spec) = spec {
            then.is_partly_limited = Sizes::of(spec, self.resource).is_partly_limited;
            containers.extend(spec.containers.iter().map(|it| it.name.clone()));
        }
        if self.role == Role::Victim && own.is_of_some_containers {
            let listed = death.message_figures().over_request;
            containers = listed.into_iter().map(|it| it.name).collect();
        }

        let part = match self.role {
            Role::HitOwnLimit if self.resource == Resource::Storage => Part::HitOwnLimit {
                limit: OwnLimitHit::Storage(StorageSetting::of(death)),
                size: case.level(),
            },
            Role::HitOwnLimit => Part::HitOwnLimit {
                limit: OwnLimitHit::Memory {
                    container: death
                        .container
                        .clone()
                        .filter(|_| death.oom != Some(OomScope::Pod)),
                    is_certain: death.cause == DeathCause::OomLimit,
                },
                size: death.limit,
            },
            Role::Culprit => {
                let level = case
                    .level()
                    .filter(|_| death.cause == DeathCause::NodePressure);
                let both = death.before.as_ref().zip(figures);
                Part::Culprit {
                    safe_limit: both
                        .and_then(|(before, pod)| after_death::safe_limit(before, pod, level)),
                }
            }
            Role::Victim => {
                // The kubelet evicts the first in its line. Figures that rank the victim later are
                // not the ones that it went by, and no advice may rest on them.
                let order = case.restated_order(self.resource);
                Part::Victim {
                    is_some_containers: own.is_of_some_containers,
                    was_level: figures.is_some_and(|pod| is_level(&pod.curve)),
                    order: order.filter(|order| order.place() == 1),
                }
            }
        };
        Loss {
            part,
            usage,
            then,
            containers,
            room: self.room(case, facts),
            leak: None,
            has_leak_ended: false,
        }
    }

    /// Whether this leak, and no burst on top of it, is what led to the death.
    pub(super) fn died_of(&self, case: &Case, leak: Leak) -> bool {
        if self.role == Role::HitOwnLimit {
            return case.death.limit.is_none_or(|limit| leak.came_near(limit));
        }
        let growth = figures_of(case, &self.pod).and_then(|pod| pod.growth);
        let fall = case.death.before.as_ref().and_then(|before| before.fall);
        growth
            .zip(fall)
            .is_none_or(|(growth, fall)| leak.accounts_for(growth, fall.until - fall.since))
    }

    /// What the node has for pods, less the requests of those that run on every node.
    fn room(&self, case: &Case, facts: Option<&Facts>) -> Option<i64> {
        let mut daemons = BTreeMap::new();
        if let Some((facts, node)) = facts.zip(case.death.node.as_ref()) {
            daemons = facts.daemon_requests(node, self.resource);
        }
        for pod in case.death.before.iter().flat_map(|before| &before.pods) {
            if pod.workload().runs_on_every_node() {
                daemons.insert(pod.workload(), pod.request.unwrap_or(0));
            }
        }
        daemons.remove(&self.workload);
        let room = case.room.of(self.resource)?;
        Some(daemons.into_values().fold(room, i64::saturating_sub).max(0))
    }
}
