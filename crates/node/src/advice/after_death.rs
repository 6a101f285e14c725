//! What one death asks for by itself. The sizes of a workload are in [`super::workload`].

use evictcast_formats::base::number::MEBIBYTE;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::shortage::Shortage;
use evictcast_formats::storage::death::{Death, PodBeforeDeath, UsageBeforeDeath};
use evictcast_signals::{Condition, Resource};

use super::workload::{self, Sizes};
use super::{Protection, Remedy};
use crate::deaths::lowest;

/// For a death whose remedy follows from its cause alone.
pub fn for_cause(death: &Death, protection: Protection) -> Option<Remedy> {
    let is_of_daemon = death
        .owner
        .as_ref()
        .is_some_and(|it| it.kind == "DaemonSet");
    Some(match death.cause {
        DeathCause::Drained | DeathCause::NodeShutdown if is_of_daemon => Remedy::GoesWithNode,
        DeathCause::NodePressure
        | DeathCause::StorageLimit
        | DeathCause::OomLimit
        | DeathCause::OomNode
        | DeathCause::Oom
        | DeathCause::Other => return None,
        DeathCause::Rejected => match &death.resource {
            Some(Shortage::Conditions(conditions)) => Remedy::RelievePressure {
                admits_with_request: *conditions == [Condition::MemoryPressure],
            },
            Some(_) => Remedy::LeaveToScheduler,
            None => Remedy::ReadRejection,
        },
        DeathCause::Preempted => Remedy::MatchPreemptor,
        DeathCause::Drained => Remedy::SurviveDrain(protection),
        DeathCause::Taint => Remedy::FindTaint,
        DeathCause::NodeShutdown => Remedy::SurviveShutdown(protection),
        DeathCause::NodeGone => Remedy::DrainFirst,
    })
}

/// For a workload that made its nodes run short, when no curve tells whether it leaks. `pod` is the
/// one that used most, and `room` is what one node has for pods.
pub fn for_workload(pod: &PodBeforeDeath, resource: Resource, room: Option<i64>) -> Remedy {
    let workload = pod.workload().or_its_cron_job();
    let sizes = Sizes {
        request: pod.request,
        limit: pod.limit,
        is_partly_limited: false,
    };
    // Only what runs to an end is sure to have a peak.
    let peak = pod.usage.filter(|_| workload.is_batch());
    workload::for_culprit(&workload, resource, peak, sizes, room)
}

/// The limit that would have kept the node above its threshold `level`, with a fifth to spare.
pub fn safe_limit(
    before: &UsageBeforeDeath,
    culprit: &PodBeforeDeath,
    level: Option<i64>,
) -> Option<i64> {
    let until = before.fall?.until;
    let available = lowest(&before.available, until, until)?;
    let shortfall = level.unwrap_or(0).saturating_sub(available).max(0);
    let limit = culprit.usage?.saturating_sub(shortfall) / 5 * 4 / MEBIBYTE * MEBIBYTE;
    (limit > 0).then_some(limit)
}
