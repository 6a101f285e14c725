//! Works out a signal's fall before a death, and each pod's part in it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use evictcast_formats::kube::identity::PodId;
use evictcast_formats::storage::death::{Curve, Death, Fall, PodBeforeDeath, UsageBeforeDeath};
use evictcast_signals::{Resource, Signal};

use super::{between, highest, lowest};
use crate::deaths::{LEAD_TIME, LOOK_BACK, SKEW, latest};
use crate::pods::growth::noise_floor;

/// How many of the pods that grew most keep their curves.
const CURVES: usize = 3;

/// The agent measures growth over at least this many seconds.
pub const SHORTEST_GROWTH_WINDOW: f64 = 150.0;

/// The pod that grew fastest in one of the agent's rounds.
pub struct GrowthRate {
    pub pod: PodId,
    pub at: i64,
    pub per_second: f64,
    /// The time that the rate is of.
    pub seconds: f64,
}

/// The time that is asked about.
#[derive(Clone, Copy)]
pub struct Moment<'a> {
    /// A Unix second.
    pub second: i64,
    /// A replay also asks about moments at which nobody died.
    pub victim: Option<&'a PodId>,
}

impl<'a> Moment<'a> {
    pub fn of(death: &'a Death) -> Self {
        Self {
            second: death.second().unwrap_or(0),
            victim: Some(&death.pod),
        }
    }

    pub fn with_no_death(second: i64) -> Self {
        Self {
            second,
            victim: None,
        }
    }

    fn is_victim(self, pod: &PodBeforeDeath) -> bool {
        self.victim == Some(&pod.id)
    }
}

fn find_fall(available: &[(i64, i64)], died: i64, resource: Resource) -> Option<Fall> {
    let around_death = between(available, died - LEAD_TIME, died + SKEW);
    let (until, low) = around_death.rev().min_by_key(|(_, value)| *value)?;
    let high = highest(available, died - LOOK_BACK, until)?;
    // The fall starts when the signal was last within 2% of its high, so that noise on a level
    // stretch does not stretch it.
    let near_high = high.saturating_sub(high.saturating_sub(low) / 50);
    let (since, start) =
        between(available, died - LOOK_BACK, until).rfind(|(_, value)| *value >= near_high)?;
    let amount = start.saturating_sub(low);
    // With less than this, no pod's growth could be told from its noise.
    if amount < 4 * noise_floor(resource) {
        return None;
    }
    Some(Fall {
        since,
        until,
        amount,
    })
}

/// Threads use up PIDs, and the kubelet counts only a pod's processes.
pub fn pods_show_all_use(signal: Signal) -> bool {
    signal != Signal::Pids
}

/// From a curve for each pod. The curves are in time order.
pub fn from_curves(
    moment: Moment,
    resource: Resource,
    available: Curve,
    mut pods: Vec<PodBeforeDeath>,
    is_whole: bool,
) -> UsageBeforeDeath {
    let died = moment.second;
    let fall = find_fall(&available, died, resource);
    let firsts = pods.iter().filter_map(|pod| pod.curve.first());
    let lasts = pods
        .iter()
        .filter_map(|pod| between(&pod.curve, i64::MIN, died).next_back());
    let times = Times {
        first_seen: firsts.map(|(at, _)| *at).min().unwrap_or(0),
        last_seen: lasts.map(|(at, _)| at).max().unwrap_or(died),
        died,
    };

    for pod in &mut pods {
        pod.usage = if moment.is_victim(pod) {
            times.victims_usage(&pod.curve)
        } else {
            times.others_usage(&pod.curve)
        };
        pod.growth = fall.and_then(|fall| times.growth(pod, fall));
    }
    pods.retain(|pod| pod.usage.is_some() || pod.growth.is_some_and(|growth| growth != 0));
    pods.sort_by_key(|pod| Reverse(pod.growth));
    for (index, pod) in pods.iter_mut().enumerate() {
        let is_top_grower = index < CURVES && pod.growth > Some(0);
        if !is_top_grower && !moment.is_victim(pod) {
            pod.curve = Curve::new();
        }
    }

    let has_victim = moment.victim.is_none()
        || pods
            .iter()
            .any(|pod| moment.is_victim(pod) && pod.usage.is_some());
    UsageBeforeDeath {
        available,
        fall,
        pods,
        is_whole: is_whole && has_victim,
    }
}

/// Unix seconds.
struct Times {
    /// When the pods' curves begin.
    first_seen: i64,
    /// The last figure of any pod before the death. A kubelet that thrashes gives none for
    /// minutes.
    last_seen: i64,
    died: i64,
}

impl Times {
    /// The victim's use falls as it stops, which takes its grace period, so its peak counts.
    fn victims_usage(&self, curve: &Curve) -> Option<i64> {
        highest(curve, self.last_seen - 4 * SKEW, self.died + SKEW)
    }

    /// A figure of the first seconds after the death was measured before it. A pod that has just
    /// begun to grow may show only later.
    fn others_usage(&self, curve: &Curve) -> Option<i64> {
        latest(curve, self.last_seen - 2 * SKEW, self.died + 5)
            .or_else(|| highest(curve, self.died, self.died + SKEW))
    }

    fn growth(&self, pod: &PodBeforeDeath, fall: Fall) -> Option<i64> {
        let &(first_at, first_value) = pod.curve.first()?;
        // The agent keeps an old figure only every two minutes, so five minutes hold one.
        let before_fall = latest(&pod.curve, fall.since - 10 * SKEW, fall.since - SKEW);
        let was_there = first_at <= self.first_seen + SKEW && first_at <= fall.since + SKEW;
        // A pod that started during the fall grew from nothing.
        let start = before_fall.unwrap_or(if was_there { first_value } else { 0 });
        // If the pod had just let go of much, as at the end of a saw-tooth, that figure is stale.
        let after_start = lowest(
            &pod.curve,
            fall.since,
            fall.until.min(fall.since + 5 * SKEW),
        );
        let start = after_start
            .filter(|use_then| start.saturating_sub(*use_then) > fall.amount / 4)
            .unwrap_or(start);
        let end = highest(
            &pod.curve,
            fall.until.min(self.last_seen) - SKEW,
            fall.until.max(self.died) + SKEW,
        );
        Some(end.or(pod.usage).unwrap_or(0).saturating_sub(start))
    }
}

/// From the few pods that the agent names in each round: the first in line, and the one that grows
/// fastest. That is all that its metrics and its older recordings have.
///
/// `rates` are in time order. A pod's growth is the most that they prove, so it may be understated.
pub fn from_rates(
    moment: Moment,
    resource: Resource,
    available: Curve,
    mut pods: Vec<PodBeforeDeath>,
    rates: &[GrowthRate],
) -> UsageBeforeDeath {
    let fall = find_fall(&available, moment.second, resource);
    let growths = fall.map(|fall| proven_growth(rates, fall));
    for (id, growth) in growths.unwrap_or_default() {
        match pods.iter_mut().find(|pod| pod.id == *id) {
            Some(pod) => pod.growth = Some(growth),
            None => pods.push(PodBeforeDeath {
                growth: Some(growth),
                ..PodBeforeDeath::named(id.clone())
            }),
        }
    }
    UsageBeforeDeath {
        available,
        fall,
        pods,
        is_whole: false,
    }
}

#[expect(
    clippy::cast_possible_truncation,
    reason = "the rates came from whole numbers"
)]
fn proven_growth(rates: &[GrowthRate], fall: Fall) -> BTreeMap<&PodId, i64> {
    /// Two lower bounds on a pod's growth.
    #[derive(Default)]
    struct Bounds {
        added_up: f64,
        largest_window: f64,
    }

    let mut by_pod: BTreeMap<&PodId, Bounds> = BTreeMap::new();
    let mut previous = fall.since;
    for rate in rates
        .iter()
        .filter(|rate| (fall.since..=fall.until + SKEW).contains(&rate.at))
    {
        let bounds = by_pod.entry(&rate.pod).or_default();
        // A rate says nothing of a long gap before it.
        let elapsed = (rate.at - previous).min(3 * SKEW);
        previous = rate.at;
        bounds.added_up += rate.per_second * elapsed as f64;

        // What it gained before the node's last high was no part of the fall.
        let is_within_fall =
            (rate.at - fall.since) as f64 >= rate.seconds / 2.0 || rate.at >= fall.until - SKEW;
        if is_within_fall {
            let gained = (rate.per_second * rate.seconds).min(fall.amount as f64);
            bounds.largest_window = bounds.largest_window.max(gained);
        }
    }
    by_pod
        .into_iter()
        .map(|(pod, bounds)| (pod, bounds.added_up.max(bounds.largest_window) as i64))
        .collect()
}
