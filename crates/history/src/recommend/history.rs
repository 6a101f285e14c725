//! One node's past, and the few figures of it that the rules rest on.

use std::collections::{BTreeMap, VecDeque};

use evictcast_formats::base::provenance::Provenance;
use evictcast_signals::{Layout, Observation, Reading, Resource, Sample, Signal};

use super::causes::RecordedCause;
use crate::present_settings::PresentSettings;
use crate::prometheus::ScrapedNode;

/// The kubelet looks at memory and PIDs every 10 s, and its figure for a disk is up to a minute
/// old.
fn blind_seconds(resource: Resource) -> i64 {
    if matches!(resource, Resource::Memory | Resource::Pids) {
        10
    } else {
        60
    }
}

#[derive(Clone)]
pub struct LoadHistory {
    pub name: String,
    /// Set if the history came from Prometheus.
    pub scraped: Option<ScrapedNode>,
    pub present: PresentSettings,
    /// Whether the node had left its cluster by the end.
    pub has_gone: bool,
    pub layout: Option<Layout>,
    pub signals: BTreeMap<Signal, SignalHistory>,
    /// The peak of the memory used outside pods that lasted for two samples. A single one may be
    /// two sources that were scraped a moment apart.
    pub outside_pods: Option<i64>,
    /// How many kills for the node's own memory a recording has.
    pub oom_kills: usize,
    /// Whose growth each eviction and each such kill in a recording was.
    pub recorded_causes: Vec<RecordedCause>,
    /// The Unix second of each pass, or without `is_dated`, the seconds since the series began.
    pub times: Vec<i64>,
    pub is_dated: bool,
    /// The shortest time between two samples, and the time that the samples cover.
    pub step: Option<i64>,
    pub seconds: i64,
    last: Option<LastSample>,
    latest: Sample,
}

/// Whether a sample is one that the kubelet would have acted on.
#[derive(Clone, Copy)]
pub enum Pass {
    Known(bool),
    /// The first sample of each ten seconds is taken for one.
    Unknown,
}

#[derive(Clone, Copy)]
struct LastSample {
    second: i64,
    outside_pods: Option<i64>,
}

#[derive(Clone, Default)]
pub struct SignalHistory {
    pub capacity: i64,
    pub lowest: i64,
    /// The most that it fell within the kubelet's blind time, or between two samples that are
    /// further apart.
    pub fall: i64,
    /// What was in use at each pass, with NaN for no figure. It is empty if the signal never came
    /// near any threshold.
    used: Vec<f32>,
    recent: VecDeque<(i64, i64)>,
}

impl LoadHistory {
    pub fn new(name: String, present: PresentSettings, layout: Option<Layout>) -> Self {
        Self {
            name,
            scraped: None,
            present,
            has_gone: false,
            recorded_causes: Vec::new(),
            latest: Sample::default(),
            layout,
            signals: BTreeMap::new(),
            outside_pods: None,
            oom_kills: 0,
            times: Vec::new(),
            is_dated: true,
            step: None,
            seconds: 0,
            last: None,
        }
    }

    /// Whether nothing told us its thresholds, so that they are the defaults.
    pub fn is_assumed(&self) -> bool {
        self.present.provenance == Provenance::Assumed
    }

    pub fn observe(&mut self, second: i64, sample: &Sample, pass: Pass) {
        if sample.observations().next().is_none() {
            return;
        }
        let elapsed = self.last.map(|last| second - last.second);
        self.step = self
            .step
            .into_iter()
            .chain(elapsed.filter(|elapsed| *elapsed > 0))
            .min();
        // A scrape or two that was missed is no gap, and nor is the step from every second to every
        // pass.
        let longest_step = (3 * self.step.unwrap_or(0)).max(30);
        let is_gap = !elapsed.is_some_and(|elapsed| (0..=longest_step).contains(&elapsed));
        if !is_gap {
            self.seconds += elapsed.unwrap_or(0);
        }
        let since_pass = self.times.last().map_or(i64::MAX, |last| second - last);
        let is_pass = match pass {
            Pass::Known(is_pass) => is_pass && since_pass > 0,
            Pass::Unknown => since_pass >= 10,
        };
        self.latest.clone_from(sample);
        if is_pass {
            self.times.push(second);
        }
        for (signal, seen) in sample.observations().filter(|(_, seen)| seen.capacity > 0) {
            let history = self.signals.entry(signal).or_insert_with(|| SignalHistory {
                lowest: seen.available,
                ..SignalHistory::default()
            });
            let blind = blind_seconds(signal.resource());
            let longest = blind.max(elapsed.unwrap_or(0));
            history.recent.retain(|(at, _)| {
                !is_gap
                    && history.capacity == seen.capacity
                    && (0..=longest).contains(&(second - at))
            });
            let high = history.recent.iter().map(|(_, available)| *available).max();
            history.fall = history
                .fall
                .max(high.map_or(0, |high| high.saturating_sub(seen.available)));
            history.recent.push_back((second, seen.available));
            history.capacity = seen.capacity;
            history.lowest = history.lowest.min(seen.available);
            if is_pass {
                history.used.resize(self.times.len() - 1, f32::NAN);
                history
                    .used
                    .push(seen.capacity.saturating_sub(seen.available) as f32);
            }
        }
        let outside_pods = use_outside_pods(sample);
        if !is_gap
            && let Some(now) = outside_pods
            && let Some(before) = self.last.and_then(|last| last.outside_pods)
        {
            self.outside_pods = self.outside_pods.max(Some(now.min(before)));
        }
        self.last = Some(LastSample {
            second,
            outside_pods,
        });
    }

    /// Drops the passes of each disk and of the PIDs, if over half was always free. No threshold
    /// that we propose is that high.
    pub fn finish(mut self) -> Option<Self> {
        let guards = self.present.policy.thresholds(self.layout);
        for (signal, history) in &mut self.signals {
            let highest = guards
                .iter()
                .filter(|threshold| threshold.signal() == *signal)
                .map(|threshold| threshold.level(history.capacity))
                .max();
            if signal.resource() != Resource::Memory
                && history.lowest > highest.unwrap_or(0).max(history.capacity / 2)
            {
                history.used = Vec::new();
            }
            history.used.shrink_to_fit();
        }
        if self.signals.is_empty() {
            None
        } else {
            Some(self)
        }
    }

    pub fn capacity(&self, signal: Signal) -> Option<i64> {
        Some(self.signals.get(&signal)?.capacity)
    }

    /// The figures of one pass, as a kubelet with this policy would have seen them. Its
    /// reservations set the limit of the pods' cgroup.
    #[expect(
        clippy::cast_possible_truncation,
        reason = "the figures came from whole numbers"
    )]
    pub fn seen(&self, signal: Signal, pass: usize, kept: i64) -> Option<Observation> {
        let history = self.signals.get(&signal)?;
        let used = *history.used.get(pass).filter(|used| !used.is_nan())? as i64;
        let capacity = self.capacity_when_keeping(signal, history.capacity, kept);
        Some(Observation {
            available: capacity.saturating_sub(used),
            capacity,
        })
    }

    /// `measured` is the signal's capacity under the present settings.
    fn capacity_when_keeping(&self, signal: Signal, measured: i64, kept: i64) -> i64 {
        if signal != Signal::AllocatableMemory {
            return measured;
        }
        let more_kept = kept.saturating_sub(self.present.policy.kept_from_pods());
        // The present reservation may be assumed, or not in force yet, and so not be in the
        // figures.
        let most = self
            .capacity(Signal::Memory)
            .map_or(i64::MAX, |memory| memory.saturating_sub(kept));
        measured.saturating_sub(more_kept).min(most)
    }

    /// The last sample, as a kubelet that keeps back this much memory would have seen it.
    pub fn latest(&self, kept: i64) -> Sample {
        let mut sample = self.latest.clone();
        for (signal, seen) in self.latest.observations() {
            let capacity = self.capacity_when_keeping(signal, seen.capacity, kept);
            let available = seen
                .available
                .saturating_add(capacity.saturating_sub(seen.capacity));
            sample.set(
                signal,
                Reading::Known(Observation {
                    available,
                    capacity,
                }),
            );
        }
        sample
    }

    pub fn sample(&self, pass: usize, kept: i64) -> Sample {
        let mut sample = Sample::default();
        for &signal in self.signals.keys() {
            if let Some(seen) = self.seen(signal, pass, kept) {
                sample.set(signal, Reading::Known(seen));
            }
        }
        sample
    }
}

fn use_outside_pods(sample: &Sample) -> Option<i64> {
    let used = |signal| {
        sample
            .observation(signal)
            .map(|seen| seen.capacity.saturating_sub(seen.available))
    };
    Some(
        used(Signal::Memory)?
            .saturating_sub(used(Signal::AllocatableMemory)?)
            .max(0),
    )
}
