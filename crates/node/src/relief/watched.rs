//! Finds a node's shortages with no agent, from three of its kubelet's summaries.
//!
//! Half a minute says little, and a node's memory wanders. So a fall counts only if it went on
//! through both halves, and a node with much to spare must be falling fast.

use std::collections::BTreeMap;
use std::time::Duration;

use evictcast_formats::kube::identity::Workload;
use evictcast_formats::kube::summary::Summary;
use evictcast_formats::page_cause::{GrowingWorkload, PageCause, Source};
use evictcast_signals::{Assessment, Filesystem, Forecast, Outcome, PodRules, Signal};

use super::shortage::{HORIZON, NodeShortage, most_urgent_first};
use crate::deaths::culprit::counts_use_outside_pods;
use crate::deaths::fall::pods_show_all_use;
use crate::model::closest::LOW_HEADROOM;
use crate::pods::ActivePod;
use crate::pods::growth::{self, Growth, noise_floor};
use crate::pods::order::Shortfall;

/// A node whose headroom is not low yet must be this near to an eviction.
const HORIZON_WHEN_FAR: Duration = Duration::from_mins(10);

pub struct Watched<'a> {
    /// The oldest comes first. They are one and the same if nothing was watched.
    pub summaries: [&'a Summary; 3],
    pub rules: PodRules,
    /// These are of the latest summary.
    pub assessment: &'a Assessment,
    pub pods: &'a [ActivePod<'a>],
}

#[derive(Clone, Copy)]
struct Fall {
    amount: i64,
    lasted: Duration,
}

impl Fall {
    /// `None` unless the kubelet has measured the signal anew.
    fn between(signal: Signal, earlier: &Summary, later: &Summary) -> Option<Self> {
        let time = |summary: &Summary| summary.measured.get(&signal).copied().or(summary.at);
        let available = |summary: &Summary| Some(summary.sample.observation(signal)?.available);
        let lasted = Duration::try_from(time(later)?.duration_since(time(earlier)?)).ok()?;
        let amount = available(earlier)?.saturating_sub(available(later)?);
        (!lasted.is_zero()).then_some(Self { amount, lasted })
    }

    fn rate(self) -> f64 {
        self.amount as f64 / self.lasted.as_secs_f64()
    }
}

#[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
fn whole(value: f64) -> i64 {
    value.round() as i64
}

impl Watched<'_> {
    /// `known` are those that an agent forecasts or that have already begun. They gain the causes
    /// that they lack.
    pub fn shortages(&self, mut known: Vec<NodeShortage>) -> Vec<NodeShortage> {
        for shortage in &mut known {
            if let Some(fall) = self.steady_fall(shortage.signal) {
                if shortage.rate == 0.0 {
                    shortage.rate = fall.rate();
                }
                if shortage.cause.is_none() {
                    shortage.cause = Some(self.cause(shortage.signal, fall));
                    shortage.watched_for = Some(fall.lasted);
                }
            }
        }
        for &signal in Signal::ALL {
            if known.iter().all(|shortage| shortage.signal != signal) {
                known.extend(self.forecast(signal));
            }
        }
        most_urgent_first(known)
    }

    /// How much of a signal went each second. It is zero if there was no steady fall.
    pub fn rate_of(&self, signal: Signal) -> f64 {
        self.steady_fall(signal).map_or(0.0, Fall::rate)
    }

    fn steady_fall(&self, signal: Signal) -> Option<Fall> {
        let [first, middle, last] = self.summaries;
        let whole = Fall::between(signal, first, last)?;
        let halves = [
            Fall::between(signal, first, middle),
            Fall::between(signal, middle, last),
        ];
        let keeps_up = |half: &Fall| half.rate() >= whole.rate() / 3.0;
        let is_steady = halves.iter().flatten().all(keeps_up);
        // With less than this, no pod's growth could be told from its noise.
        let is_large = whole.amount >= 4 * noise_floor(signal.resource());
        (is_steady && is_large).then_some(whole)
    }

    fn forecast(&self, signal: Signal) -> Option<NodeShortage> {
        let sample = &self.summaries[2].sample;
        let seen = sample.observation(signal)?;
        let shortfall = Shortfall::of(signal, sample, self.assessment);
        let can_fill = matches!(
            signal.filesystem(),
            Some(Filesystem::Nodefs | Filesystem::Imagefs)
        );
        let (outcome, headroom, share_left) = match shortfall {
            Some(Shortfall { margin, .. }) => {
                (Outcome::Eviction, margin.headroom(), margin.share_left()?)
            }
            None if can_fill => (Outcome::Full, seen.available, seen.share_free()),
            None => return None,
        };
        let fall = self.steady_fall(signal)?;

        let time_to = |level: i64| {
            let distance = seen.available.saturating_sub(level).max(0);
            Duration::try_from_secs_f64((distance as f64 / fall.rate()).round()).ok()
        };
        let of_thresholds = self.assessment.thresholds_on(signal).filter_map(|state| {
            Some(time_to(state.level?)?.saturating_add(state.threshold.grace_period()))
        });
        let left = of_thresholds.min().or(time_to(0))?;
        let horizon = if share_left < LOW_HEADROOM {
            HORIZON
        } else {
            HORIZON_WHEN_FAR
        };
        (left <= horizon).then(|| NodeShortage {
            signal,
            outcome,
            time_left: Forecast::new(left, left, left),
            headroom,
            capacity: seen.capacity,
            rate: fall.rate(),
            shortfall,
            is_paging: false,
            cause: Some(self.cause(signal, fall)),
            watched_for: Some(fall.lasted),
        })
    }

    /// A workload is named if its pods together have grown by most of the fall.
    fn cause(&self, signal: Signal, fall: Fall) -> PageCause {
        let [first, _, last] = self.summaries;
        let growths = growth::of_each(&self.rules, signal, self.pods, [first, last]);
        let mut workloads: BTreeMap<Workload, Vec<Growth>> = BTreeMap::new();
        for growth in &growths {
            let workload = self.pods[growth.index].listed.workload().or_its_cron_job();
            workloads.entry(workload).or_default().push(*growth);
        }
        let total = |all: &[Growth]| all.iter().map(|it| it.amount).fold(0, i64::saturating_add);
        let rate = |all: &[Growth]| all.iter().map(Growth::per_second).sum::<f64>();
        let gained: f64 = workloads.values().map(|pods| rate(pods).max(0.0)).sum();
        let can_be_outside = pods_show_all_use(signal) && counts_use_outside_pods(signal);

        let mut source = Source::Unknown;
        let mut seconds = fall.lasted.as_secs_f64();
        if let Some(pods) = workloads.values().max_by_key(|pods| total(pods))
            && rate(pods) > fall.rate().max(gained) / 2.0
            && let Some(fastest) = pods.iter().max_by_key(|growth| growth.amount)
        {
            // The kubelet measures a pod at other moments than its node. The pod's share of the
            // fall is right only if both are of the same length of time.
            seconds = fastest.seconds;
            let pod = self.pods[fastest.index].listed;
            source = Source::Workload(GrowingWorkload {
                pod: pod.id(),
                pod_growth: fastest.amount,
                owner: pod.owner.clone(),
                growth: total(pods),
                evicted_first: None,
            });
        } else if can_be_outside && !growths.is_empty() && gained < fall.rate() / 2.0 {
            source = Source::OutsidePods {
                growth: fall.amount,
            };
        }
        PageCause {
            fall: whole(fall.rate() * seconds),
            seconds: whole(seconds).unsigned_abs(),
            source,
            latest: None,
        }
    }
}
