//! The one change to a workload's use of a resource that answers all the deaths it had a part in.

use evictcast_formats::base::number::MEBIBYTE;
use evictcast_formats::kube::identity::Workload;
use evictcast_formats::kube::pod_cgroup::{memory_limit, pod_limit};
use evictcast_signals::{Pod, Quantity, Resource, Role, Version};

use super::remedy::{LimitRises, NewPlace, NewRequest, Stopgap, Victim};
use super::{OwnLimitHit, Remedy, StorageSetting, rank, size_for};
use crate::deaths::leak::Leak;
use crate::deaths::victim::EvictionOrder;

/// Of one pod. Each is `None` if it is not known, and 0 if the pod has none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sizes {
    pub request: Option<i64>,
    pub limit: Option<i64>,
    /// Whether some of its containers have a limit and others have none.
    pub is_partly_limited: bool,
}

impl Sizes {
    pub fn of(pod: &Pod, resource: Resource) -> Self {
        let limit = pod.total_limit(resource);
        let has_any_limit = pod
            .containers
            .iter()
            .any(|it| it.role != Role::Init && it.limits.get(resource).is_some());
        Self {
            request: Some(pod.request(resource, Version::NEWEST)),
            limit: Some(limit.unwrap_or(0)),
            is_partly_limited: limit.is_none() && has_any_limit,
        }
    }
}

/// One death, as it concerns the workload that could prevent it.
pub struct Loss<'a> {
    pub part: Part<'a>,
    /// The most that the workload's pod used then.
    pub usage: Option<i64>,
    pub then: Sizes,
    /// The containers that those figures are of. It is empty if their names are not known.
    pub containers: Vec<String>,
    /// The most that one pod could request on that node.
    pub room: Option<i64>,
    pub leak: Option<Leak>,
    /// Whether a later pod has shown no such leak.
    pub has_leak_ended: bool,
}

/// The part that the workload had in a death.
pub enum Part<'a> {
    HitOwnLimit {
        limit: OwnLimitHit,
        size: Option<i64>,
    },
    /// Its growth made the node run short. `safe_limit` would have stopped that in time.
    Culprit { safe_limit: Option<i64> },
    /// It was evicted, and no other workload is known to be at fault.
    Victim {
        is_some_containers: bool,
        /// Whether its use was seen to be level before.
        was_level: bool,
        order: Option<EvictionOrder<'a>>,
    },
}

/// What the workload's newest pod has, or its next one will.
#[derive(Clone, Debug)]
pub struct PresentSpec {
    pub pod: Pod,
    /// Whether a pod may have limits that this lacks, as when a LimitRange adds to a template.
    pub is_template: bool,
}

/// A change that was made since a death, and that answers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cure {
    LimitRaised(i64),
    LimitRemoved,
    LimitAdded(i64),
    RequestRaised(i64),
    LeakEnded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The remedy answers this death.
    Answered,
    Cured(Cure),
    Open,
}

pub struct Advice {
    pub remedy: Option<Remedy>,
    /// One for each loss.
    pub outcomes: Vec<Outcome>,
}

/// The newest loss comes first.
pub fn advise(
    workload: &Workload,
    resource: Resource,
    losses: &[Loss],
    present: Option<&PresentSpec>,
) -> Advice {
    let adviser = Adviser {
        workload,
        resource,
        present,
        latest: losses.first().map(|loss| loss.then).unwrap_or_default(),
    };
    let cures: Vec<Option<Cure>> = losses.iter().map(|loss| adviser.cure_of(loss)).collect();
    let mut open = Vec::new();
    for (loss, cure) in losses.iter().zip(&cures) {
        if cure.is_none() {
            open.push(loss);
        }
    }

    let chosen = adviser.choose(&open);
    let mut outcomes = Vec::new();
    for (loss, cure) in losses.iter().zip(cures) {
        outcomes.push(match (&chosen, cure) {
            (Some((_, reach)), _) if reach.takes_in(loss) => Outcome::Answered,
            (_, Some(cure)) => Outcome::Cured(cure),
            (_, None) => Outcome::Open,
        });
    }
    Advice {
        remedy: chosen.map(|(remedy, _)| remedy),
        outcomes,
    }
}

/// Which deaths a remedy answers.
enum Reach {
    All,
    Limit(OwnLimitHit),
    Shortages,
}

impl Reach {
    fn takes_in(&self, loss: &Loss) -> bool {
        match (self, &loss.part) {
            (Self::All, _) => true,
            (Self::Limit(ours), Part::HitOwnLimit { limit, .. }) => is_same_limit(ours, limit),
            (Self::Shortages, Part::Culprit { .. } | Part::Victim { .. }) => true,
            _ => false,
        }
    }
}

fn is_same_limit(one: &OwnLimitHit, other: &OwnLimitHit) -> bool {
    match (one, other) {
        (
            OwnLimitHit::Memory { container, .. },
            OwnLimitHit::Memory {
                container: theirs, ..
            },
        ) => container == theirs,
        _ => one == other,
    }
}

fn whole_mebibytes(bytes: i64) -> i64 {
    bytes / MEBIBYTE * MEBIBYTE
}

/// The size for this need, with as much of the usual margin as the node has room for. `None` if
/// the need itself does not fit.
fn fitting_size(need: i64, room: Option<i64>) -> Option<i64> {
    let size = size_for(need).min(room.map_or(i64::MAX, whole_mebibytes));
    (size > need).then_some(size)
}

struct Adviser<'a> {
    workload: &'a Workload,
    resource: Resource,
    present: Option<&'a PresentSpec>,
    /// The sizes at the newest death. They stand in for what the present spec does not tell.
    latest: Sizes,
}

impl Adviser<'_> {
    /// Of these containers, or with none named, of the whole pod.
    fn sizes_now(&self, containers: &[String]) -> Option<Sizes> {
        let present = self.present?;
        let mut pod = present.pod.clone();
        let has = |name: &String| pod.containers.iter().any(|it| it.name == *name);
        if !containers.is_empty() && containers.iter().all(has) {
            pod.containers.retain(|it| containers.contains(&it.name));
        }
        let mut sizes = Sizes::of(&pod, self.resource);
        sizes
            .limit
            .take_if(|limit| *limit == 0 && present.is_template);
        Some(sizes)
    }

    /// What a limit of the whole pod must rise to, if it would stand in the way of this new limit.
    fn rise_of_whole_pod(&self, limit: &OwnLimitHit, now: i64, new: i64) -> Option<i64> {
        let pod = &self.present?.pod;
        let outer = match limit {
            OwnLimitHit::Memory {
                container: Some(_), ..
            } => memory_limit(&pod.limits)?,
            // The kubelet holds a pod to the sum of the limits that its containers have.
            OwnLimitHit::Storage(StorageSetting::EmptyDir(_)) => {
                let limits = pod.containers.iter().filter_map(|it| it.limits.storage);
                limits.map(Quantity::value).reduce(i64::saturating_add)?
            }
            _ => return None,
        };
        (outer <= new).then(|| new.saturating_add(whole_mebibytes((outer - now).max(0))))
    }

    /// The node's room, less what the pod's other containers request.
    fn room_for(&self, limit: &OwnLimitHit, room: Option<i64>) -> Option<i64> {
        let mut room = room?;
        if let OwnLimitHit::Memory {
            container: Some(name),
            ..
        } = limit
        {
            for other in self.present.iter().flat_map(|it| &it.pod.containers) {
                if other.name != *name && other.role != Role::Init {
                    room = room.saturating_sub(other.requests.memory.map_or(0, Quantity::value));
                }
            }
        }
        Some(room.max(0))
    }

    /// What this limit is now. It is 0 if there is none any more.
    fn limit_now(&self, limit: &OwnLimitHit, then: Option<i64>) -> Option<i64> {
        let PresentSpec { pod, is_template } = self.present?;
        match limit {
            OwnLimitHit::Memory {
                container: Some(name),
                ..
            } => {
                let container = pod.containers.iter().find(|it| it.name == *name)?;
                let found = memory_limit(&container.limits).or_else(|| pod_limit(pod));
                found.or((!is_template).then_some(0))
            }
            OwnLimitHit::Memory { .. } => pod_limit(pod),
            OwnLimitHit::Storage(StorageSetting::EmptyDir(name)) => {
                let volume = pod.volumes.iter().find(|it| it.name == *name)?;
                Some(volume.size_limit.map_or(0, Quantity::value))
            }
            // The message gives one container's limit or their sum, and does not always say which.
            OwnLimitHit::Storage(StorageSetting::EphemeralStorage) => {
                let limits = || pod.containers.iter().filter_map(|it| it.limits.storage);
                let same = limits().map(Quantity::value).find(|it| Some(*it) == then);
                same.or(limits().map(Quantity::value).reduce(i64::saturating_add))
            }
            OwnLimitHit::Storage(StorageSetting::Unknown) => None,
        }
    }

    fn cure_of(&self, loss: &Loss) -> Option<Cure> {
        // A higher limit or request only puts off a leak's next death.
        if loss.leak.is_some() && !matches!(loss.part, Part::Victim { .. }) {
            return loss.has_leak_ended.then_some(Cure::LeakEnded);
        }
        if let Part::HitOwnLimit { limit, size } = &loss.part {
            let then = (*size)?;
            return match self.limit_now(limit, *size)? {
                0 => Some(Cure::LimitRemoved),
                // A rise of under a tenth is within the noise of a peak.
                now => (now >= then.saturating_add(then / 10)).then_some(Cure::LimitRaised(now)),
            };
        }

        let now = self.sizes_now(&loss.containers)?;
        let usage = loss.usage?;
        if let Some(limit @ 1..) = now.limit
            && matches!(loss.part, Part::Culprit { .. })
            && loss.then.limit == Some(0)
            && limit < usage
        {
            return Some(Cure::LimitAdded(limit));
        }
        let request = now.request?;
        let is_covered_now = loss.then.request? < usage && usage <= request;
        (is_covered_now && (loss.leak.is_none() || loss.has_leak_ended))
            .then_some(Cure::RequestRaised(request))
    }

    /// A leak comes first, since no size ends one. Then comes what answers the most deaths.
    fn choose(&self, losses: &[&Loss]) -> Option<(Remedy, Reach)> {
        if let Some(remedy) = self.for_leak(losses) {
            return Some((remedy, Reach::All));
        }
        let (at_limit, shortages): (Vec<&Loss>, Vec<&Loss>) = losses
            .iter()
            .partition(|loss| matches!(loss.part, Part::HitOwnLimit { .. }));
        let for_shortages = || Some((self.for_shortages(&shortages)?, Reach::Shortages));
        // A higher limit would let a culprit take still more from its neighbours.
        let is_culprit = |loss: &&Loss| matches!(loss.part, Part::Culprit { .. });
        if shortages.len() > at_limit.len() || shortages.iter().any(is_culprit) {
            for_shortages().or_else(|| self.for_own_limit(&at_limit))
        } else {
            self.for_own_limit(&at_limit).or_else(for_shortages)
        }
    }

    fn sizes(&self, then: Sizes, containers: &[String]) -> Sizes {
        match self.sizes_now(containers) {
            Some(now) => Sizes {
                limit: now.limit.or(then.limit),
                ..now
            },
            None => then,
        }
    }

    fn for_leak(&self, losses: &[&Loss]) -> Option<Remedy> {
        let leak = losses
            .iter()
            .find_map(|loss| loss.leak.filter(|_| !loss.has_leak_ended))?;
        let newest = losses.first()?;
        let request = self.sizes(self.latest, &[]).request.unwrap_or(0);
        let room = newest.room.map_or(i64::MAX, whole_mebibytes);

        let mut stopgap = None;
        let safe_limit = |loss: &&Loss| match loss.part {
            Part::Culprit { safe_limit } => safe_limit,
            _ => None,
        };
        if let Some(limit) = losses.iter().filter_map(safe_limit).min() {
            let is_usable = limit >= request && limit > leak.base && limit <= room;
            stopgap = is_usable.then_some(Stopgap::SafeLimit(limit));
        } else if let Part::HitOwnLimit { limit, size } = &newest.part
            && let Some(now @ 1..) = self.limit_now(limit, *size).or(*size)
        {
            let higher = whole_mebibytes(now.saturating_mul(2)).min(room);
            stopgap = (higher > now).then_some(Stopgap::HigherLimit { now, higher });
        }
        Some(Remedy::FindLeak {
            workload: self.workload.clone(),
            leak,
            stopgap,
        })
    }

    fn use_less(&self, need: Option<i64>, room: Option<i64>) -> Remedy {
        Remedy::UseLess {
            workload: self.workload.clone(),
            resource: self.resource,
            need,
            room: room.unwrap_or(0),
        }
    }

    fn for_own_limit(&self, losses: &[&Loss]) -> Option<(Remedy, Reach)> {
        let newest = losses.first()?;
        let Part::HitOwnLimit { limit, size } = &newest.part else {
            return None;
        };
        let reach = Reach::Limit(limit.clone());
        let mut limit = limit.clone();
        let now = self.limit_now(&limit, *size).or(*size);
        let now = now.filter(|now| *now > 0);
        let mut need = now;
        for loss in losses.iter().filter(|loss| reach.takes_in(loss)) {
            if let Part::HitOwnLimit {
                limit: theirs,
                size,
            } = &loss.part
            {
                need = need.max(*size);
                match theirs {
                    // One kill that is known to be at this limit is reason enough to raise it.
                    OwnLimitHit::Memory {
                        is_certain: true, ..
                    } => limit = theirs.clone(),
                    // The kubelet looks only now and then, so a pod can get far past such a limit.
                    OwnLimitHit::Storage(_) if need.is_some() => need = need.max(loss.usage),
                    _ => {}
                }
            }
        }

        let room = self.room_for(&limit, newest.room);
        let enough = need.and_then(|need| fitting_size(need, room));
        let may_be_nodes_memory = matches!(
            limit,
            OwnLimitHit::Memory {
                is_certain: false,
                ..
            }
        );
        let remedy = match (need, enough) {
            (Some(_), None) => self.use_less(need.filter(|_| !may_be_nodes_memory), room),
            _ => Remedy::RaiseLimit {
                workload: self.workload.clone(),
                of_whole_pod: now
                    .zip(enough)
                    .and_then(|(now, new)| self.rise_of_whole_pod(&limit, now, new)),
                limit,
                now,
                enough,
            },
        };
        Some((remedy, reach))
    }

    fn for_shortages(&self, losses: &[&Loss]) -> Option<Remedy> {
        // Of equals the newest is taken.
        let largest = losses.iter().rev().max_by_key(|loss| loss.usage)?;
        let sizes = self.sizes(self.latest, &[]);
        let is_culprit = |loss: &&Loss| matches!(loss.part, Part::Culprit { .. });
        if losses.iter().any(is_culprit) {
            return Some(for_culprit(
                self.workload,
                self.resource,
                largest.usage,
                sizes,
                largest.room,
            ));
        }
        self.for_victim(largest, sizes)
    }

    fn for_victim(&self, loss: &Loss, mut sizes: Sizes) -> Option<Remedy> {
        let Part::Victim {
            is_some_containers,
            was_level,
            order,
        } = &loss.part
        else {
            return None;
        };
        let usage = loss.usage?;
        if *is_some_containers {
            sizes = self.sizes(loss.then, &loss.containers);
            // The limit of a whole pod says nothing of these containers' own.
            if self.present.is_none() {
                sizes.limit.take_if(|limit| *limit > 0);
            }
        }
        if !was_level && self.is_hog(usage, sizes) {
            return Some(Remedy::SuspectLeak {
                workload: self.workload.clone(),
                usage,
                request: sizes.request?,
            });
        }

        let mut request = None;
        if sizes.request.is_some_and(|request| usage > request) {
            request = new_request(self.resource, usage, sizes, loss.room);
            if request.is_none() {
                return Some(self.use_less(Some(usage), loss.room));
            }
        }
        let victim = Victim {
            workload: self.workload.clone(),
            only_containers: if *is_some_containers {
                loss.containers.clone()
            } else {
                Vec::new()
            },
        };
        let Some(order) = order else {
            return Some(Remedy::RequestItsUse {
                victim,
                request: request?,
            });
        };
        let amount = request.map(|request| request.amount);
        let Some(reprieve) = rank::reprieve(order.order(), &order.candidates(), 0, amount) else {
            return Some(Remedy::NothingSpares(victim));
        };
        let outcome = NewPlace {
            place: reprieve.place,
            may_be_later: !order.is_whole && reprieve.place == order.pod_count(),
            next: order.next().cloned(),
        };
        Some(Remedy::MoveBack {
            victim,
            request,
            priority: reprieve.priority,
            outcome,
        })
    }

    /// Nobody means a service to use four times its request and gigabytes more, with no limit.
    fn is_hog(&self, usage: i64, sizes: Sizes) -> bool {
        let is_far_over = |request: i64| usage / 4 >= request && usage - request >= 2048 * MEBIBYTE;
        self.resource == Resource::Memory
            && !self.workload.is_batch()
            && sizes.limit == Some(0)
            && !sizes.is_partly_limited
            && sizes.request.is_some_and(is_far_over)
    }
}

/// `None` if the node has no room for this use.
fn new_request(
    resource: Resource,
    usage: i64,
    sizes: Sizes,
    room: Option<i64>,
) -> Option<NewRequest> {
    let amount = fitting_size(usage, room)?;
    Some(NewRequest {
        resource,
        amount,
        now: sizes.request,
        limit_rises: match sizes.limit {
            _ if sizes.is_partly_limited => LimitRises::IfLower,
            Some(limit) if limit > 0 && limit < amount => LimitRises::Yes,
            Some(_) => LimitRises::No,
            None => LimitRises::IfLower,
        },
        is_known_to_fit: room.is_some(),
        fills_node: amount < size_for(usage),
    })
}

/// For a workload that made a node run short, and is not known to leak. `peak` is the most that one
/// of its pods used.
pub fn for_culprit(
    workload: &Workload,
    resource: Resource,
    peak: Option<i64>,
    sizes: Sizes,
    room: Option<i64>,
) -> Remedy {
    let workload = workload.clone();
    let is_over_request = |peak: &i64| *peak > sizes.request.unwrap_or(0);
    let Some(peak) = peak.filter(|peak| resource.can_be_requested() && is_over_request(peak))
    else {
        return Remedy::StopCulprit {
            workload,
            resource,
            has_limit: sizes.limit > Some(0),
        };
    };
    match new_request(resource, peak, sizes, room) {
        Some(request) => Remedy::RequestPeak {
            workload,
            request,
            peak,
        },
        None => Remedy::UseLess {
            workload,
            resource,
            need: Some(peak),
            room: room.unwrap_or(0),
        },
    }
}
