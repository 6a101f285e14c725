//! Whose growth made a node run short.

use std::collections::BTreeMap;

use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::identity::{Culprit, Workload};
use evictcast_formats::storage::death::{Death, PodBeforeDeath, UsageBeforeDeath};
use evictcast_signals::Signal;

use crate::deaths::{SKEW, latest};

#[derive(Clone, Debug, PartialEq)]
pub enum Blame<'a> {
    /// One workload's pods grew by most of the fall. `pod` is the one that grew most.
    Workload {
        pod: &'a PodBeforeDeath,
        pods: usize,
        growth: i64,
    },
    OutsidePods(i64),
    /// Most of the fall came in the last moments, before any pod's figures could show it.
    TooFast,
    /// There was a fall, and nothing that is known explains most of it.
    Unexplained,
    /// The node had been this short for the whole hour, or nothing is known of that time.
    NoFall,
}

fn total_growth(pods: &[&PodBeforeDeath]) -> i64 {
    pods.iter()
        .filter_map(|pod| pod.growth)
        .fold(0, i64::saturating_add)
}

/// A workload is named only if it grew by most of the fall, and by more than all the others
/// together. `signal` is the one that fell, if that is known.
pub fn blame(usage: &UsageBeforeDeath, signal: Option<Signal>) -> Blame<'_> {
    let Some(fall) = usage.fall else {
        return Blame::NoFall;
    };
    let mut workloads: BTreeMap<Workload, Vec<&PodBeforeDeath>> = BTreeMap::new();
    for pod in &usage.pods {
        // One run of a CronJob may end as the next begins, as one replica may replace another.
        workloads
            .entry(pod.workload().or_its_cron_job())
            .or_default()
            .push(pod);
    }
    let growths = || workloads.values().map(|pods| total_growth(pods));
    let gained = growths()
        .map(|growth| growth.max(0))
        .fold(0, i64::saturating_add);

    if let Some(pods) = workloads.values().max_by_key(|pods| total_growth(pods))
        && total_growth(pods) > fall.amount.max(gained) / 2
        && let Some(pod) = pods.iter().max_by_key(|pod| pod.growth)
    {
        let growing = pods.iter().filter(|pod| pod.growth > Some(0)).count();
        return Blame::Workload {
            pod,
            pods: growing,
            growth: total_growth(pods),
        };
    }

    // A pod that takes memory in a burst and dies of it looks just like use outside pods. So only
    // the part of the fall counts that came early enough for the pods' figures to show it.
    let available_at = |second| latest(&usage.available, fall.since, second);
    let seen_in_time = match (
        available_at(fall.since),
        available_at(fall.until - 2 * SKEW),
    ) {
        (Some(start), Some(later)) => start.saturating_sub(later),
        _ => 0,
    };
    let half = fall.amount / 2;
    if seen_in_time < half && gained < half {
        return Blame::TooFast;
    }

    let can_be_outside = signal.is_none_or(counts_use_outside_pods);
    let knows_every_pod = usage.is_whole && !usage.pods.is_empty();
    if can_be_outside && knows_every_pod && seen_in_time.saturating_sub(gained) > half {
        let net_growth = growths().fold(0, i64::saturating_add);
        return Blame::OutsidePods(fall.amount.saturating_sub(net_growth).min(fall.amount));
    }
    Blame::Unexplained
}

/// Nothing outside pods counts against their own cgroup. Its signal also falls when the
/// reservations go up.
pub fn counts_use_outside_pods(signal: Signal) -> bool {
    signal != Signal::AllocatableMemory
}

/// A pod that reaches a limit of its own is its own culprit.
pub fn culprit(death: &Death) -> Option<Culprit> {
    if death.cause.is_own_limit() {
        return Some(Culprit::Pod(death.pod.clone()));
    }
    // It may have met its own limit, and then the node's fall had nothing to do with it.
    if death.cause == DeathCause::Oom {
        return None;
    }
    match blame(death.before.as_ref()?, death.signal) {
        Blame::Workload { pod, .. } => Some(Culprit::Pod(pod.id.clone())),
        Blame::OutsidePods(_) => Some(Culprit::OutsidePods),
        Blame::TooFast | Blame::Unexplained | Blame::NoFall => None,
    }
}

#[cfg(test)]
mod tests {
    use evictcast_formats::kube::identity::{Owner, PodId};
    use evictcast_formats::storage::death::Fall;
    use evictcast_signals::Resource;

    use super::*;
    use crate::deaths::fall::{Moment, from_curves};

    const MI: i64 = 1 << 20;
    type Shape = fn(i64) -> Option<i64>;

    /// The pods' and the system's use are in MiB by minute, and the death is at minute 60.
    fn blamed(system: Shape, pods: &[(&str, Shape)]) -> String {
        let curve = |shape: &dyn Fn(i64) -> Option<i64>| {
            (0..=60)
                .filter_map(|minute| Some((minute * 60, shape(minute)? * MI)))
                .collect()
        };
        let available = curve(&|minute| {
            Some(
                8000 - system(minute)?
                    - pods
                        .iter()
                        .filter_map(|(_, shape)| shape(minute))
                        .sum::<i64>(),
            )
        });
        let pod = |(name, shape): &(&str, Shape)| PodBeforeDeath {
            id: PodId::new("", name),
            owner: name
                .split_once('-')
                .map(|(owner, _)| Owner::new("Job", owner)),
            curve: curve(shape),
            ..PodBeforeDeath::default()
        };
        let moment = Moment::with_no_death(3600);
        match blame(
            &from_curves(
                moment,
                Resource::Memory,
                available,
                pods.iter().map(pod).collect(),
                true,
            ),
            None,
        ) {
            Blame::Workload { pod, pods, growth } => {
                format!("{} {pods} {}", pod.id.name, growth / MI)
            }
            Blame::OutsidePods(growth) => format!("outside {}", growth / MI),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn a_cron_jobs_next_run_only_takes_the_place_of_the_last() {
        let run = |job: &str, growth| PodBeforeDeath {
            owner: Some(Owner::new("Job", job)),
            growth: Some(growth),
            ..PodBeforeDeath::named(PodId::new("shop", job))
        };
        let usage = UsageBeforeDeath {
            fall: Some(Fall {
                since: 0,
                until: 3600,
                amount: 2000,
            }),
            pods: vec![
                run("sync-29000000", -3000),
                run("sync-29000020", 3000),
                run("leak", 2000),
            ],
            ..UsageBeforeDeath::default()
        };
        assert!(
            matches!(blame(&usage, None), Blame::Workload { pod, .. } if pod.id.name == "leak")
        );
    }

    #[test]
    fn a_smaller_cgroup_for_pods_is_not_use_outside_them() {
        let curve = |before: i64, after: i64| {
            (0..=60)
                .map(|minute| (minute * 60, MI * if minute < 50 { before } else { after }))
                .collect()
        };
        let is_outside = |signal: Signal| {
            let moment = Moment::with_no_death(3600);
            let pods = vec![PodBeforeDeath {
                curve: curve(500, 500),
                ..PodBeforeDeath::default()
            }];
            let usage = from_curves(moment, Resource::Memory, curve(1400, 100), pods, true);
            matches!(blame(&usage, Some(signal)), Blame::OutsidePods(_))
        };
        assert_eq!(
            [Signal::Memory, Signal::AllocatableMemory].map(is_outside),
            [true, false]
        );
    }

    #[test]
    fn only_what_explains_most_of_the_fall_is_named() {
        let level: Shape = |_| Some(500);
        let large: Shape = |_| Some(4000);
        let late: Shape = |minute| Some(100 * (minute - 40).max(0));
        let new: Shape = |minute| (minute > 55).then_some(2000);
        assert_eq!(
            blamed(level, &[("big", large), ("leak", late)]),
            "leak 1 2000"
        );
        assert_eq!(blamed(level, &[("big", large), ("new", new)]), "new 1 2000");
        assert_eq!(blamed(late, &[("big", large)]), "outside 2000");
        assert_eq!(
            blamed(level, &[("a", late), ("b", late), ("c", late)]),
            "Unexplained"
        );
        assert_eq!(
            blamed(level, &[("etl-a", late), ("etl-b", late), ("c", late)]),
            "etl-b 2 4000"
        );
        assert_eq!(blamed(level, &[("big", large)]), "NoFall");
        // The kubelet fell silent five minutes before the death.
        assert_eq!(
            blamed(
                |minute| Some(if minute > 55 { 2400 } else { 500 }),
                &[("leak", |minute| (minute <= 55)
                    .then_some(100 * (minute - 40).max(0)))]
            ),
            "leak 1 1500"
        );
        assert_eq!(
            blamed(
                |minute| Some(if minute < 60 { 500 } else { 3000 }),
                &[("big", large)]
            ),
            "TooFast"
        );
        // A pod that grew and levelled off before the node's last high had no part in the fall.
        let early: Shape = |minute| Some(100 * minute.min(20));
        let gone: Shape = |minute| (minute < 30).then_some(3000);
        assert_eq!(
            blamed(level, &[("early", early), ("gone", gone), ("leak", late)]),
            "leak 1 2000"
        );
    }
}
