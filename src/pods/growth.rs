//! Which pod is growing fastest. It is often not the one that is evicted.

use std::time::Duration;

use evictcast_signals::{PodRules, Resource, Signal};
use jiff::Timestamp;

use super::ActivePod;
use crate::kube::summary::{PodStats, Summary};

/// The kubelet measures volumes only every minute or two, so a shorter step would miss their growth.
const BASELINE_STEP: Duration = Duration::from_secs(150);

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
}

/// What is known of growth under one signal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fastest {
    /// Between two summaries. `None` means that no pod grew.
    Recent(Option<Growth>),
    /// One summary tells only each pod's average since it started.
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
        if self.newer.as_ref().is_none_or(|(then, _)| now.saturating_sub(*then) >= BASELINE_STEP)
            && let Some(summary) = summary()
        {
            self.older = self.newer.replace((now, summary)).map(|(_, summary)| summary);
        }
    }

    pub fn get(&self) -> Option<&Summary> {
        self.older.as_ref().or(self.newer.as_ref().map(|(_, summary)| summary))
    }
}

/// `pods` have their figures from the summary `now`.
pub fn fastest(
    rules: &PodRules,
    signal: Signal,
    pods: &[ActivePod],
    now: &Summary,
    earlier: Option<&Summary>,
) -> Fastest {
    // Memory figures refresh at each pod's own pace, so each has its own time.
    let time = |stats: &PodStats, summary: &Summary| match signal.resource() {
        Resource::Memory => stats.memory_measured().or(summary.at),
        _ => summary.at,
    };
    let top = |start: &dyn Fn(&ActivePod) -> Option<(Timestamp, i64)>| {
        let growths = pods.iter().enumerate().filter_map(|(index, active)| {
            let (then, before) = start(active)?;
            let seconds = time(active.stats?, now)?.duration_since(then).as_secs_f64();
            let charge = rules.charge(signal, &active.listed.pod, active.usage.as_ref()?);
            (seconds > 0.0).then(|| Growth {
                index,
                amount: charge.saturating_sub(before),
                seconds,
            })
        });
        growths.max_by(|a, b| a.per_second().total_cmp(&b.per_second()).then(b.index.cmp(&a.index)))
    };
    let birth = |active: &ActivePod| Some((active.stats?.started?, 0));
    let recent = earlier.and_then(|earlier| {
        top(&|active| match earlier.pods.get(&active.listed.uid) {
            Some(stats) => {
                let pod = &active.listed.pod;
                Some((time(stats, earlier)?, rules.charge(signal, pod, &stats.usage(pod))))
            }
            None => birth(active).filter(|(started, _)| Some(*started) >= earlier.at),
        })
    });
    match recent {
        Some(growth) => Fastest::Recent(Some(growth).filter(|growth| growth.amount > 0)),
        None => top(&birth)
            .filter(|growth| growth.amount > 0)
            .map_or(Fastest::Unknown, Fastest::SinceStart),
    }
}
