//! What a node is about to run out of, how soon, and why.

use std::time::Duration;

use evictcast_formats::kube::relief::TAINT_LIFE;
use evictcast_formats::page_cause::PageCause;
use evictcast_signals::{Assessment, Forecast, Outcome, Sample, Signal};

use crate::pods::order::Shortfall;

/// An eviction that is further off than this is no reason to move a pod yet. A plan that puts the
/// eviction off by this long has worked.
pub const HORIZON: Duration = TAINT_LIFE;

#[derive(Clone, Debug)]
pub struct NodeShortage {
    pub signal: Signal,
    pub outcome: Outcome,
    pub time_left: Forecast,
    /// What is left above the threshold, or of a disk that has none.
    pub headroom: i64,
    pub capacity: i64,
    /// How much goes each second. It is zero if the signal is level.
    pub rate: f64,
    /// `None` for a disk that no threshold guards.
    pub shortfall: Option<Shortfall>,
    pub is_paging: bool,
    pub cause: Option<PageCause>,
    /// Set if the time left rests only on our watching the kubelet for this long.
    pub watched_for: Option<Duration>,
}

impl NodeShortage {
    /// Those that an assessment forecasts within the horizon, the most urgent first.
    pub fn all(
        sample: &Sample,
        assessment: &Assessment,
        cause_of: impl Fn(Signal) -> Option<PageCause>,
    ) -> Vec<Self> {
        let mut all = Vec::new();
        for outlook in &assessment.outlooks {
            let signal = outlook.signal;
            if let Some(time_left) = outlook.forecast
                && let Some(seen) = sample.observation(signal)
            {
                let shortfall = Shortfall::of(signal, sample, assessment);
                let headroom = shortfall.map_or(seen.available, |it| it.margin.headroom());
                all.push(Self {
                    signal,
                    outcome: outlook.outcome,
                    time_left,
                    headroom,
                    capacity: seen.capacity,
                    rate: outlook.reason.map_or(0.0, |it| (-it.rate).max(0.0)),
                    shortfall,
                    is_paging: outlook.is_imminent == Some(true),
                    cause: cause_of(signal).map(|cause| present_cause(cause, headroom)),
                    watched_for: None,
                });
            }
        }
        most_urgent_first(all)
    }

    pub fn is_crossed(&self) -> bool {
        self.headroom < 0
    }

    /// What is left once this much has been freed. The kubelet's minimum reclaim counts against it
    /// if the threshold is crossed.
    pub(super) fn spare_after(&self, freed: i64) -> i64 {
        match self.shortfall {
            Some(shortfall) if self.is_crossed() => freed.saturating_sub(shortfall.amount),
            _ => self.headroom.saturating_add(freed),
        }
    }

    /// How long so much would last, if this share of the fall went on. `None` if it would for ever.
    pub fn time_to_use(&self, spare: i64, share_of_fall: f64) -> Option<Duration> {
        if spare < 0 {
            return Some(Duration::ZERO);
        }
        let rate = self.rate * share_of_fall;
        Duration::try_from_secs_f64((spare as f64 / rate).floor()).ok()
    }
}

/// A workload that has only just begun to grow counts if it would soon take the headroom alone.
/// Anything slower may be a heap between two collections.
fn present_cause(mut cause: PageCause, headroom: i64) -> PageCause {
    match cause.latest.take() {
        Some(latest) if latest.fall > headroom.abs() / 4 => *latest,
        _ => cause,
    }
}

/// Of the signals that measure one thing, this keeps the one that pages, for its cause is best
/// known.
pub(super) fn most_urgent_first(mut all: Vec<NodeShortage>) -> Vec<NodeShortage> {
    all.retain(|shortage| shortage.time_left.expected <= HORIZON || shortage.is_crossed());
    all.sort_by_key(|it| (!it.is_paging, it.time_left.expected, it.signal));
    let mut kept: Vec<NodeShortage> = Vec::new();
    for shortage in all {
        let is_alike = |other: &NodeShortage| {
            let is_other_disk =
                shortage.signal.filesystem().is_some() && other.capacity != shortage.capacity;
            other.signal.resource() == shortage.signal.resource() && !is_other_disk
        };
        if !kept.iter().any(is_alike) {
            kept.push(shortage);
        }
    }
    kept
}
