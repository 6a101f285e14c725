//! What to change, so that a death does not come again.

use evictcast_formats::base::number::MEBIBYTE;
use evictcast_formats::kube::cause::{DeathCause, OomScope};
use evictcast_formats::kube::identity::{PodId, Workload};
use evictcast_formats::kube::shortage::Shortage;
use evictcast_formats::storage::death::{Death, PodBeforeDeath, UsageBeforeDeath};
use evictcast_signals::{Condition, Resource};

use super::remedy::{NewPlace, NewRequest, Victim};
use crate::advice::{Remedy, StorageSetting, rank, size_for};
use crate::deaths::culprit::Blame;
use crate::deaths::lowest;
use crate::deaths::victim::{EvictionOrder, VictimUse};

/// For a death whose remedy follows from its cause alone.
pub fn for_cause(death: &Death) -> Option<Remedy> {
    Some(match death.cause {
        DeathCause::NodePressure | DeathCause::Other => return None,
        DeathCause::StorageLimit => {
            let limit = death.limit.or(death.message_figures().level);
            let enough = limit.map(|limit| size_for(limit.max(death.usage.unwrap_or(0))));
            Remedy::RaiseStorageLimit {
                limit: StorageSetting::of(death),
                enough,
            }
        }
        DeathCause::OomLimit => Remedy::RaiseMemoryLimit {
            is_pods_limit: death.oom == Some(OomScope::Pod),
            enough: death.limit.map(size_for),
        },
        DeathCause::Oom => Remedy::PerhapsRaiseMemoryLimit {
            enough: death.limit.map(size_for),
        },
        DeathCause::OomNode => Remedy::EvictEarlier {
            node: death.node.clone(),
        },
        DeathCause::Rejected => match &death.resource {
            Some(Shortage::Conditions(conditions)) => Remedy::RelievePressure {
                admits_with_request: *conditions == [Condition::MemoryPressure],
            },
            Some(_) => Remedy::LeaveToScheduler,
            None => Remedy::ReadRejection,
        },
        DeathCause::Preempted => Remedy::MatchPreemptor,
        DeathCause::Drained => Remedy::AddDisruptionBudget,
        DeathCause::Taint => Remedy::FindTaint,
        DeathCause::NodeShutdown => Remedy::SurviveShutdown,
        DeathCause::NodeGone => Remedy::DrainFirst,
    })
}

/// For a pod that was evicted for its node's sake. `order` is `None` if the other pods' figures are
/// not known.
pub fn for_victim(
    death: &Death,
    resource: Resource,
    figures: VictimUse,
    order: Option<&EvictionOrder>,
) -> Option<Remedy> {
    let victim = Victim {
        workload: death.workload(),
        is_some_containers: figures.is_of_some_containers,
    };
    let Some(usage) = figures.usage else {
        return (resource == Resource::Storage)
            .then_some(Remedy::RequestWhatItWrites(victim.workload));
    };
    let mut request = None;
    if figures.request.is_some_and(|request| usage > request) {
        let amount = size_for(usage);
        let needs_higher_limit = figures.limit.is_some_and(|limit| limit < amount);
        request = Some(NewRequest {
            resource,
            amount,
            needs_higher_limit,
        });
    }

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

/// For whatever grew by most of the fall. `level` is the threshold that was crossed, if any was.
pub fn for_culprit(
    before: &UsageBeforeDeath,
    blame: &Blame,
    resource: Resource,
    level: Option<i64>,
) -> Option<Remedy> {
    match *blame {
        Blame::Workload { pod, pods, .. } => Some(Remedy::LimitCulprit {
            workload: pod.workload(),
            resource,
            has_limit: pod.limit > Some(0),
            safe_limit: if pods == 1 {
                safe_limit(before, pod, level)
            } else {
                None
            },
        }),
        Blame::OutsidePods(growth) if resource == Resource::Memory => Some(Remedy::FindDaemon {
            reservation: size_for(growth),
        }),
        Blame::OutsidePods(_) => Some(Remedy::FindDiskUse),
        Blame::TooFast | Blame::Unexplained | Blame::NoFall => None,
    }
}

/// For a workload that made its nodes run short. `pod` is the one that used most, and `room` is
/// what one node has for pods.
pub fn for_workload(pod: &PodBeforeDeath, resource: Resource, room: Option<i64>) -> Remedy {
    let workload = pod.workload().or_its_cron_job();
    if matches!(workload.kind.as_str(), "Job" | "CronJob")
        && let Some(usage) = pod.usage
        && pod.request.is_none_or(|request| request < usage)
        && let Some(room) = room.filter(|room| *room > usage)
    {
        let amount = size_for(usage).min(room / MEBIBYTE * MEBIBYTE);
        return Remedy::RequestPeak {
            workload,
            resource,
            amount,
        };
    }
    Remedy::LimitCulprit {
        workload,
        resource,
        has_limit: pod.limit > Some(0),
        safe_limit: None,
    }
}

/// For a culprit that a source has named, with no figures and no spec.
pub fn for_named_culprit(pod: &PodId, resource: Resource) -> Remedy {
    Remedy::LimitCulprit {
        workload: Workload::of(pod.clone(), None),
        resource,
        has_limit: false,
        safe_limit: None,
    }
}

/// For a container that exited with neither an eviction nor an OOM kill behind it.
pub fn for_exit(death: &Death) -> Remedy {
    Remedy::ReadLogs(death.pod.clone())
}

/// The limit that would have kept the node above its threshold, with a fifth to spare.
fn safe_limit(
    before: &UsageBeforeDeath,
    culprit: &PodBeforeDeath,
    level: Option<i64>,
) -> Option<i64> {
    // Without this the resource has no limits, or the pod's spec is not known.
    culprit.limit?;
    let until = before.fall?.until;
    let shortfall = (level? - lowest(&before.available, until, until)?).max(0);
    let limit = (culprit.usage? - shortfall) / 5 * 4 / MEBIBYTE * MEBIBYTE;
    (limit > 0 && Some(limit) >= culprit.request).then_some(limit)
}
