//! Whose growth is behind a fall that is still going on.
//!
//! The pod that took most is not always the one to stop. One that has started and levelled off does
//! no more harm, and the rate of a saw-tooth over a few seconds means nothing. So this looks first
//! for growth that has kept up with the fall, and only then blames as a death does.

use std::collections::BTreeMap;

use evictcast_formats::kube::identity::Workload;
use evictcast_formats::page_cause::{GrowingWorkload, PageCause, Source};
use evictcast_formats::storage::death::{Curve, PodBeforeDeath};
use evictcast_signals::{Cause, Reason, Signal};

use crate::deaths::culprit::{Blame, blame, counts_use_outside_pods};
use crate::deaths::fall::{Moment, from_curves, pods_show_all_use};
use crate::deaths::{LEAD_TIME, LOOK_BACK};

/// In a shorter window, in seconds, each third would hold too few of the kubelet's figures.
const SHORTEST_WINDOW: i64 = 150;

/// What is known of one signal up to the Unix second `now`.
pub struct Curves {
    pub signal: Signal,
    pub now: i64,
    pub available: Curve,
    pub pods: Vec<PodBeforeDeath>,
}

pub struct FoundCause {
    pub cause: PageCause,
    /// Whether it has kept up with the fall. Otherwise it only took most of it.
    pub is_steady: bool,
}

/// `fall` is what the forecast or the page rests on.
pub fn cause_of(mut curves: Curves, fall: Option<Reason>) -> FoundCause {
    let Some(fall) = fall else {
        return cause_of_whole_fall(curves);
    };
    let lasted = LOOK_BACK.min(fall.lasted.as_secs().cast_signed());
    if fall.cause != Cause::Held {
        let mut window = lasted;
        while window >= SHORTEST_WINDOW {
            if let Some(cause) = steady_cause(&curves, window) {
                return FoundCause {
                    cause,
                    is_steady: true,
                };
            }
            window /= 2;
        }
    }
    let start = curves.now - lasted - LEAD_TIME;
    curves.available.retain(|(at, _)| *at >= start);
    cause_of_whole_fall(curves)
}

fn cause_of_whole_fall(curves: Curves) -> FoundCause {
    let signal = curves.signal;
    let usage = from_curves(
        Moment::with_no_death(curves.now),
        signal.resource(),
        curves.available,
        curves.pods,
        pods_show_all_use(signal),
    );
    let source = match blame(&usage, Some(signal)) {
        Blame::Workload { pod, growth, .. } => workload(pod, pod.growth.unwrap_or(growth), growth),
        Blame::OutsidePods(growth) => Source::OutsidePods { growth },
        Blame::TooFast | Blame::Unexplained | Blame::NoFall => Source::Unknown,
    };
    let cause = PageCause {
        fall: usage.fall.map_or(0, |fall| fall.amount),
        seconds: usage.fall.map_or(0, |fall| fall.until.abs_diff(fall.since)),
        source,
        latest: None,
    };
    FoundCause {
        cause,
        is_steady: false,
    }
}

fn workload(pod: &PodBeforeDeath, pod_growth: i64, growth: i64) -> Source {
    Source::Workload(GrowingWorkload {
        pod: pod.id.clone(),
        pod_growth,
        owner: pod.owner.clone(),
        growth,
        evicted_first: None,
    })
}

/// How much something rose in each third of a window.
#[derive(Clone, Copy, Default)]
struct Thirds([i64; 3]);

impl Thirds {
    fn of(curve: &Curve, now: i64, window: i64) -> Self {
        let edge = |third: i64| value_at(curve, now - window + third * window / 3);
        Self([0, 1, 2].map(|third| edge(third + 1).saturating_sub(edge(third))))
    }

    fn add(&mut self, other: Self) {
        for (own, theirs) in self.0.iter_mut().zip(other.0) {
            *own = own.saturating_add(theirs);
        }
    }

    fn subtract(&mut self, other: Self) {
        for (own, theirs) in self.0.iter_mut().zip(other.0) {
            *own = own.saturating_sub(theirs);
        }
    }

    fn total(self) -> i64 {
        self.0.into_iter().fold(0, i64::saturating_add)
    }

    /// A single step lifts only one third, so this is what was kept up.
    fn slowest(self) -> i64 {
        self.0.into_iter().fold(i64::MAX, i64::min)
    }

    /// Whether every third had at least half of its share of a fall.
    fn keeps_up_with(self, fall: i64) -> bool {
        let share_of_a_third = fall / 3;
        self.slowest() > share_of_a_third / 2
    }
}

/// A cause that has taken half of the fall, at least, in each third of the last `window` seconds.
fn steady_cause(curves: &Curves, window: i64) -> Option<PageCause> {
    let Curves {
        signal,
        now,
        available,
        pods,
    } = curves;
    let thirds = |curve: &Curve| Thirds::of(curve, *now, window);
    let &(first_seen, _) = available.first()?;
    // Use outside the pods is what the signal has lost, less what each pod has gained.
    let mut outside = Thirds::default();
    outside.subtract(thirds(available));
    let fall = outside.total();
    if fall <= 0 || now - window < first_seen {
        return None;
    }

    let mut workloads: BTreeMap<Workload, Thirds> = BTreeMap::new();
    let mut pod_growths = Vec::new();
    for pod in pods {
        let growth = thirds(&peaks(&pod.curve));
        let name = pod.workload().or_its_cron_job();
        workloads.entry(name.clone()).or_default().add(growth);
        pod_growths.push((name, pod, growth.total()));
        outside.subtract(thirds(&pod.curve));
    }
    let all_steady = workloads
        .values()
        .map(|it| it.slowest())
        .fold(0, i64::saturating_add);
    let (name, growth) = workloads.iter().max_by_key(|(_, it)| it.slowest())?;

    // The pods' figures must cover the window, or their growth would count as use outside them.
    let covers_window =
        |pod: &PodBeforeDeath| pod.curve.first().is_some_and(|(at, _)| *at <= now - window);
    let can_be_outside = pods_show_all_use(*signal)
        && counts_use_outside_pods(*signal)
        && pods.iter().any(covers_window);
    let source = if growth.keeps_up_with(fall) && growth.slowest() > all_steady / 2 {
        let its_pods = pod_growths.iter().filter(|(other, ..)| other == name);
        let (_, pod, pod_growth) = its_pods.max_by_key(|(.., growth)| *growth)?;
        workload(pod, *pod_growth, growth.total())
    } else if can_be_outside && outside.keeps_up_with(fall) {
        Source::OutsidePods {
            growth: outside.total(),
        }
    } else {
        return None;
    };
    Some(PageCause {
        fall,
        seconds: window.unsigned_abs(),
        source,
        latest: None,
    })
}

/// The workload that has taken most of the latest fall, if that is not the old `culprit`, which has
/// then had next to no part in it.
pub fn successor_of(culprit: &Workload, curves: &Curves) -> Option<PageCause> {
    // The kubelet measures volumes only every minute or two.
    let window = if curves.signal.filesystem().is_some() {
        180
    } else {
        60
    };
    let rise = |curve: &Curve| Thirds::of(curve, curves.now, window).total();
    let fall = rise(&curves.available).saturating_neg();
    let name_of = |pod: &PodBeforeDeath| pod.workload().or_its_cron_job();
    let growth_of = |name: &Workload| {
        let its_pods = curves.pods.iter().filter(|pod| name_of(pod) == *name);
        its_pods
            .map(|pod| rise(&pod.curve))
            .fold(0, i64::saturating_add)
    };
    let fastest = curves.pods.iter().max_by_key(|pod| rise(&pod.curve))?;
    let growth = growth_of(&name_of(fastest));
    let has_taken_over = fall > 0 && growth > fall / 2 && growth_of(culprit) < fall / 5;
    has_taken_over.then(|| PageCause {
        fall,
        seconds: window.unsigned_abs(),
        source: workload(fastest, rise(&fastest.curve), growth),
        latest: None,
    })
}

/// The most that a curve had reached by each of its points. That of a saw-tooth is level.
fn peaks(curve: &Curve) -> Curve {
    let mut highest = i64::MIN;
    let peak = |&(at, value): &(i64, i64)| {
        highest = highest.max(value);
        (at, highest)
    };
    curve.iter().map(peak).collect()
}

/// It is on the line between the points on either side, and level beyond the ends.
fn value_at(curve: &Curve, second: i64) -> i64 {
    let next = curve.partition_point(|(at, _)| *at < second);
    match (curve[..next].last(), curve.get(next)) {
        (Some(&(from, before)), Some(&(to, after))) => before.saturating_add(
            after.saturating_sub(before).saturating_mul(second - from) / (to - from),
        ),
        (Some(&(_, value)), None) | (None, Some(&(_, value))) => value,
        (None, None) => 0,
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use evictcast_formats::kube::identity::PodId;

    use super::*;

    const MI: i64 = 1 << 20;
    /// MiB at each second, while the pod runs.
    type Shape = fn(i64) -> Option<i64>;

    /// The cause after an hour, of a fall that the forecast takes to have lasted so many minutes.
    fn cause(minutes: u64, system: Shape, pods: &[(&str, Shape)]) -> String {
        let curve = |shape: &dyn Fn(i64) -> Option<i64>| {
            let point = |second| Some((second, shape(second)? * MI));
            (0..=3600).step_by(15).filter_map(point).collect()
        };
        let used = |second| {
            pods.iter()
                .filter_map(|(_, shape)| shape(second))
                .sum::<i64>()
        };
        let pod = |(name, shape): &(&str, Shape)| PodBeforeDeath {
            curve: curve(shape),
            ..PodBeforeDeath::named(PodId::new("shop", name))
        };
        let curves = Curves {
            signal: Signal::Memory,
            now: 3600,
            available: curve(&|second| Some(16_000 - system(second)? - used(second))),
            pods: pods.iter().map(pod).collect(),
        };
        let fall = Reason::new(Cause::SteadyFall, 0, Duration::from_mins(minutes), 0.0, 0);
        match cause_of(curves, Some(fall)).cause.source {
            Source::Workload(culprit) => culprit.pod.name,
            Source::OutsidePods { .. } => "outside".to_owned(),
            Source::Unknown => "unknown".to_owned(),
        }
    }

    const LEVEL: Shape = |_| Some(1000);
    const LEAK: Shape = |second| Some(500 + (second - 1200).max(0) * 100 / 60);
    const STARTED: Shape = |second| (second > 1800).then(|| (20 * (second - 1800)).min(6000));

    #[test]
    fn a_pod_that_has_started_and_levelled_off_is_not_blamed_for_a_leak() {
        let replaced: Shape = |second| (second <= 1800).then_some(6000);
        assert_eq!(cause(60, LEVEL, &[("db", STARTED), ("leak", LEAK)]), "leak");
        assert_eq!(
            cause(
                40,
                LEVEL,
                &[("old", replaced), ("new", STARTED), ("leak", LEAK)]
            ),
            "leak"
        );
        assert_eq!(
            cause(60, LEAK, &[("web", LEVEL), ("db", STARTED)]),
            "outside"
        );
    }

    #[test]
    fn a_saw_tooth_is_not_blamed_for_a_leak_whenever_it_is_asked() {
        let teeth: [Shape; 3] = [
            |second| Some(8 * (second % 100)),
            |second| Some(4 * ((second + 290) % 300)),
            |second| Some(2 * ((second + 400) % 700)),
        ];
        for tooth in teeth {
            assert_eq!(cause(40, LEVEL, &[("heap", tooth), ("leak", LEAK)]), "leak");
        }
    }

    #[test]
    fn a_job_that_rises_again_is_the_cause_of_its_own_fall() {
        let job: Shape = |second| Some(10 * ((second + 1185) % 1200));
        let heap: Shape = |second| Some(5000 + 4 * ((second + 100) % 420));
        assert_eq!(cause(6, LEVEL, &[("heap", heap)]), "heap");
        assert_eq!(cause(20, LEVEL, &[("web", LEVEL), ("job", job)]), "job");
    }

    #[test]
    fn a_sudden_step_is_blamed_and_equal_leaks_are_not() {
        let step: Shape = |second| Some(if second < 3560 { 100 } else { 9000 });
        assert_eq!(cause(1, LEVEL, &[("web", LEVEL), ("step", step)]), "step");
        assert_eq!(
            cause(40, LEVEL, &[("a", LEAK), ("b", LEAK), ("c", LEAK)]),
            "unknown"
        );
    }
}
