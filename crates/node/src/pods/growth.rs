//! Which pod is growing fastest. It is often not the one that is evicted.

use std::time::Duration;

use evictcast_formats::kube::summary::{PodStats, Summary};
use evictcast_signals::{PodRules, Resource, Signal};
use jiff::{SignedDuration, Timestamp};

use super::ActivePod;

/// The kubelet measures volumes only every minute or two, so a shorter step would miss their
/// growth.
const BASELINE_STEP: Duration = Duration::from_secs(150);

/// What an older pod uses says nothing of whether it is growing now.
const YOUNG: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Growth {
    /// The pod's position among those passed in.
    pub index: usize,
    pub amount: i64,
    pub seconds: f64,
}

impl Growth {
    pub fn per_second(&self) -> f64 {
        self.amount as f64 / self.seconds
    }

    /// Use wobbles by a little all the time. To count, growth must also be a hundredth of what the
    /// pod uses, or fast enough to take all that the node has left within a day.
    fn is_noise(&self, resource: Resource, used: i64, available: i64) -> bool {
        self.amount < noise_floor(resource)
            || (self.amount < used / 100 && self.per_second() * 86_400.0 < available as f64)
    }
}

/// Less growth than this is never worth naming a pod for.
pub fn noise_floor(resource: Resource) -> i64 {
    match resource {
        Resource::Pids => 3,
        Resource::Inodes => 50,
        _ => 4 << 20,
    }
}

/// Which growth counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Counting {
    /// For metrics and recordings, which give the rate and leave the judgement to their reader.
    Any,
    BeyondNoise,
}

/// What is known of growth under one signal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fastest {
    /// Between two summaries. `None` means that no pod grew.
    Recent(Option<Growth>),
    /// One summary tells only a young pod's average since it started.
    SinceStart(Growth),
    Unknown,
}

/// Keeps an earlier summary to measure growth against. It is one to two [`BASELINE_STEP`]s old.
#[derive(Default)]
pub struct GrowthBaseline {
    older: Option<Summary>,
    newer: Option<(Duration, Summary)>,
}

impl GrowthBaseline {
    /// `summary` is called only if it is time to keep another.
    pub fn update(&mut self, now: Duration, summary: impl FnOnce() -> Option<Summary>) {
        if self
            .newer
            .as_ref()
            .is_none_or(|(then, _)| now.saturating_sub(*then) >= BASELINE_STEP)
            && let Some(summary) = summary()
        {
            self.older = self
                .newer
                .replace((now, summary))
                .map(|(_, summary)| summary);
        }
    }

    pub fn get(&self) -> Option<&Summary> {
        self.older
            .as_ref()
            .or(self.newer.as_ref().map(|(_, summary)| summary))
    }
}

/// `pods` have their figures from the summary `now`.
pub fn fastest(
    rules: &PodRules,
    signal: Signal,
    pods: &[ActivePod],
    now: &Summary,
    earlier: Option<&Summary>,
    counting: Counting,
) -> Fastest {
    // Memory figures refresh at each pod's own pace, so each has its own time.
    let time = |stats: &PodStats, summary: &Summary| match signal.resource() {
        Resource::Memory => stats.memory_measured().or(summary.at),
        _ => summary.at,
    };
    let available = now
        .sample
        .observation(signal)
        .map_or(i64::MAX, |seen| seen.available);
    // The outer `None` means that no pod could be compared, and the inner one that none grew.
    let top = |start: &dyn Fn(&ActivePod) -> Option<(Timestamp, i64)>| {
        let growths = pods.iter().enumerate().filter_map(|(index, active)| {
            if !active
                .stats
                .is_some_and(|stats| stats.has_figure(signal.resource()))
            {
                return None;
            }
            let (then, before) = start(active)?;
            let seconds = time(active.stats?, now)?.duration_since(then).as_secs_f64();
            let charge = rules.charge(signal, &active.listed.pod, active.usage.as_ref()?);
            let growth = Growth {
                index,
                amount: charge.saturating_sub(before),
                seconds,
            };
            let is_noise = counting == Counting::BeyondNoise
                && growth.is_noise(signal.resource(), charge, available);
            (seconds > 0.0).then(|| (growth.amount > 0 && !is_noise).then_some(growth))
        });
        let pace = |growth: &Option<Growth>| {
            growth.map_or((f64::MIN, 0), |growth| (growth.per_second(), growth.index))
        };
        growths.max_by(|a, b| {
            pace(a)
                .0
                .total_cmp(&pace(b).0)
                .then(pace(b).1.cmp(&pace(a).1))
        })
    };
    let birth = |active: &ActivePod| Some((active.stats?.started?, 0));
    let recent = earlier.and_then(|earlier| {
        top(&|active| match earlier.pods.get(&active.listed.uid) {
            Some(stats) if !stats.has_figure(signal.resource()) => None,
            Some(stats) => {
                let pod = &active.listed.pod;
                Some((
                    time(stats, earlier)?,
                    rules.charge(signal, pod, &stats.usage(pod)),
                ))
            }
            None => birth(active).filter(|(started, _)| Some(*started) >= earlier.at),
        })
    });
    if let Some(growth) = recent {
        Fastest::Recent(growth)
    } else {
        let is_young = |(started, _): &(Timestamp, _)| {
            now.at.is_some_and(|at| at.duration_since(*started) < YOUNG)
        };
        top(&|active| birth(active).filter(is_young))
            .flatten()
            .map_or(Fastest::Unknown, Fastest::SinceStart)
    }
}
