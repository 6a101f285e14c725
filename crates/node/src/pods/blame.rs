//! Whose growth made a node run short. The agent and `why` both ask here.

use std::collections::BTreeMap;

use evictcast_signals::Resource;
use evictcast_signals::Signal;

use super::growth::noise_floor;
use evictcast_formats::storage::death::Curve;
use evictcast_formats::storage::death::Death;
use evictcast_formats::storage::death::Fall;
use evictcast_formats::storage::death::Scene;
use evictcast_formats::storage::death::ScenePod;

/// How far back a fall is looked for, in seconds.
pub const LOOK_BACK: i64 = 3600;
/// Figures from different sources are up to this many seconds apart.
pub const SKEW: i64 = 30;
/// How many of the pods that grew most keep their curves.
const CURVES: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub enum Blame<'a> {
    /// One workload's pods grew by most of the fall. `pod` is the one that grew most.
    Workload {
        pod: &'a ScenePod,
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

fn between(
    curve: &[(i64, i64)],
    from: i64,
    to: i64,
) -> impl DoubleEndedIterator<Item = (i64, i64)> + Clone {
    curve.iter().copied().filter(move |(at, _)| (from..=to).contains(at))
}

fn fall(available: &[(i64, i64)], died: i64, resource: Resource) -> Option<Fall> {
    // A soft threshold's grace, and the victim's own, put the low some time before the death.
    let (until, low) =
        between(available, died - 6 * SKEW, died + SKEW).rev().min_by_key(|(_, value)| *value)?;
    let before = between(available, died - LOOK_BACK, until);
    let high = before.clone().map(|(_, value)| value).max()?;
    let (since, start) = before
        .rev()
        .find(|(_, value)| *value >= high.saturating_sub(high.saturating_sub(low) / 50))?;
    Some(Fall { since, until, amount: start.saturating_sub(low) })
        .filter(|fall| fall.amount >= 4 * noise_floor(resource))
}

/// Works out the fall and each pod's part in it, from the curves. They are in time order.
pub fn scene(
    death: &Death,
    resource: Resource,
    available: Curve,
    mut pods: Vec<ScenePod>,
    is_whole: bool,
) -> Scene {
    let died = death.time.map_or(0, |time| time.as_second());
    let fall = fall(&available, died, resource);
    let record_begins = pods.iter().filter_map(|pod| Some(pod.curve.first()?.0)).min().unwrap_or(0);
    // A kubelet that thrashes gives no figures for minutes, so the last ones may be that old.
    let last_seen = pods
        .iter()
        .filter_map(|pod| Some(between(&pod.curve, i64::MIN, died).next_back()?.0))
        .max()
        .unwrap_or(died);
    for pod in &mut pods {
        let highest = |from, to| between(&pod.curve, from, to).map(|(_, value)| value).max();
        // The victim's use falls as it stops, and one that has just begun to grow may show only afterwards.
        pod.usage = match death.is(pod) {
            true => highest(last_seen - 4 * SKEW, died + SKEW),
            false => between(&pod.curve, last_seen - 2 * SKEW, died + 5)
                .next_back()
                .map(|(_, value)| value)
                .or_else(|| highest(died, died + SKEW)),
        };
        pod.growth = fall.zip(pod.curve.first()).map(|(fall, &(first, first_value))| {
            let before = between(&pod.curve, fall.since - 10 * SKEW, fall.since - SKEW)
                .next_back()
                .map(|(_, value)| value);
            let was_there = first <= record_begins + SKEW && first <= fall.since + SKEW;
            let start = before.or(was_there.then_some(first_value)).unwrap_or(0);
            highest(fall.until.min(last_seen) - SKEW, fall.until.max(died) + SKEW)
                .or(pod.usage)
                .unwrap_or(0)
                .saturating_sub(start)
        });
    }
    pods.retain(|pod| pod.usage.is_some() || pod.growth.is_some_and(|growth| growth != 0));
    pods.sort_by_key(|pod| std::cmp::Reverse(pod.growth));
    for (index, pod) in pods.iter_mut().enumerate() {
        if !death.is(pod) && (index >= CURVES || pod.growth <= Some(0)) {
            pod.curve = Curve::new();
        }
    }
    let has_victim =
        death.name.is_empty() || pods.iter().any(|pod| death.is(pod) && pod.usage.is_some());
    Scene { available, fall, pods, is_whole: is_whole && has_victim }
}

/// A workload is named only if it grew by most of the fall, and by more than all the others together.
pub fn blame<'a>(scene: &'a Scene, death: &Death) -> Blame<'a> {
    // Nothing outside pods counts against their own cgroup. Its signal also falls when the reservations go up.
    let can_be_outside = death.signal.as_deref() != Some(Signal::AllocatableMemory.name());
    let Some(fall) = scene.fall else { return Blame::NoFall };
    let mut workloads: BTreeMap<_, Vec<&ScenePod>> = BTreeMap::new();
    for pod in &scene.pods {
        let workload =
            pod.owner.as_ref().map_or(("Pod", pod.name.as_str()), |(kind, name)| (kind, name));
        workloads.entry((&pod.namespace, workload)).or_default().push(pod);
    }
    let growth = |pods: &Vec<&ScenePod>| {
        pods.iter().filter_map(|pod| pod.growth).fold(0, i64::saturating_add)
    };
    let gained = workloads.values().map(|pods| growth(pods).max(0)).fold(0, i64::saturating_add);
    let top = workloads
        .values()
        .max_by_key(|pods| growth(pods))
        .filter(|pods| growth(pods) > fall.amount.max(gained) / 2);
    let net = workloads.values().map(growth).fold(0, i64::saturating_add);
    let outside = fall.amount.saturating_sub(net);
    // A pod that takes memory in a burst and dies of it looks just like use outside pods.
    let at =
        |second| between(&scene.available, fall.since, second).next_back().map(|(_, value)| value);
    let seen_in_time = at(fall.since)
        .zip(at(fall.until - 2 * SKEW))
        .map_or(0, |(start, later)| start.saturating_sub(later));
    match top.and_then(|pods| Some((pods, pods.iter().copied().max_by_key(|pod| pod.growth)?))) {
        Some((pods, pod)) => Blame::Workload {
            pod,
            pods: pods.iter().filter(|pod| pod.growth > Some(0)).count(),
            growth: growth(pods),
        },
        None if seen_in_time < fall.amount / 2 && gained < fall.amount / 2 => Blame::TooFast,
        None if scene.is_whole
            && can_be_outside
            && !scene.pods.is_empty()
            && seen_in_time.saturating_sub(gained) > fall.amount / 2 =>
        {
            Blame::OutsidePods(outside.min(fall.amount))
        }
        None => Blame::Unexplained,
    }
}

/// The culprit as NAMESPACE/POD, or `outside-pods`. A pod that reaches its own limit is its own.
pub fn culprit_name(death: &Death) -> Option<String> {
    use evictcast_formats::kube::cause::DeathCause::OomLimit;
    use evictcast_formats::kube::cause::DeathCause::StorageLimit;
    match death.scene.as_ref().map(|scene| blame(scene, death)) {
        _ if matches!(death.cause, OomLimit | StorageLimit) => Some(death.pod()),
        Some(Blame::Workload { pod, .. }) => Some(pod.to_string()),
        Some(Blame::OutsidePods(_)) => Some("outside-pods".to_owned()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MI: i64 = 1 << 20;
    type Shape = fn(i64) -> Option<i64>;

    /// The pods' and the system's use are in MiB by minute, and the death is at minute 60.
    fn blamed(system: Shape, pods: &[(&str, Shape)]) -> String {
        let curve = |shape: &dyn Fn(i64) -> Option<i64>| {
            (0..=60).filter_map(|minute| Some((minute * 60, shape(minute)? * MI))).collect()
        };
        let available = curve(&|minute| {
            Some(
                8000 - system(minute)?
                    - pods.iter().filter_map(|(_, shape)| shape(minute)).sum::<i64>(),
            )
        });
        let pod = |(name, shape): &(&str, Shape)| ScenePod {
            name: (*name).to_owned(),
            owner: name.split_once('-').map(|(owner, _)| ("Job".to_owned(), owner.to_owned())),
            curve: curve(shape),
            ..ScenePod::default()
        };
        let death = Death { time: jiff::Timestamp::from_second(3600).ok(), ..Death::default() };
        match blame(
            &scene(&death, Resource::Memory, available, pods.iter().map(pod).collect(), true),
            &death,
        ) {
            Blame::Workload { pod, pods, growth } => format!("{} {pods} {}", pod.name, growth / MI),
            Blame::OutsidePods(growth) => format!("outside {}", growth / MI),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn a_smaller_cgroup_for_pods_is_not_use_outside_them() {
        let curve = |before: i64, after: i64| {
            (0..=60)
                .map(|minute| (minute * 60, MI * if minute < 50 { before } else { after }))
                .collect()
        };
        let is_outside = |signal: Signal| {
            let death = Death {
                time: jiff::Timestamp::from_second(3600).ok(),
                signal: Some(signal.to_string()),
                ..Death::default()
            };
            let pods = vec![ScenePod { curve: curve(500, 500), ..ScenePod::default() }];
            let scene = scene(&death, Resource::Memory, curve(1400, 100), pods, true);
            matches!(blame(&scene, &death), Blame::OutsidePods(_))
        };
        assert_eq!([Signal::Memory, Signal::AllocatableMemory].map(is_outside), [true, false]);
    }

    #[test]
    fn only_what_explains_most_of_the_fall_is_named() {
        let (level, large): (Shape, Shape) = (|_| Some(500), |_| Some(4000));
        let (late, new): (Shape, Shape) =
            (|minute| Some(100 * (minute - 40).max(0)), |minute| (minute > 55).then_some(2000));
        assert_eq!(blamed(level, &[("big", large), ("leak", late)]), "leak 1 2000");
        assert_eq!(blamed(level, &[("big", large), ("new", new)]), "new 1 2000");
        assert_eq!(blamed(late, &[("big", large)]), "outside 2000");
        assert_eq!(blamed(level, &[("a", late), ("b", late), ("c", late)]), "Unexplained");
        assert_eq!(blamed(level, &[("etl-a", late), ("etl-b", late), ("c", late)]), "etl-b 2 4000");
        assert_eq!(blamed(level, &[("big", large)]), "NoFall");
        // The kubelet fell silent five minutes before the death.
        assert_eq!(
            blamed(
                |minute| Some(if minute > 55 { 2400 } else { 500 }),
                &[("leak", |minute| (minute <= 55).then_some(100 * (minute - 40).max(0)))]
            ),
            "leak 1 1500"
        );
        assert_eq!(
            blamed(|minute| Some(if minute < 60 { 500 } else { 3000 }), &[("big", large)]),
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
