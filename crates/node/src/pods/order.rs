//! The order of eviction for one signal, and how far down it the kubelet must go.

use evictcast_signals::Assessment;
use evictcast_signals::Pod;
use evictcast_signals::PodRules;
use evictcast_signals::Ranked;
use evictcast_signals::Resource;
use evictcast_signals::Sample;
use evictcast_signals::Signal;

use super::ActivePod;
use evictcast_signals::Margin;

/// Whether the kubelet compares a pod's use with its request under this signal.
pub fn has_requests(signal: Signal) -> bool {
    matches!(signal.resource(), Resource::Memory | Resource::Storage)
}

/// What evictions must free before the kubelet stops.
#[derive(Clone, Copy, Debug)]
pub struct Shortfall {
    pub margin: Margin,
    /// If the threshold is not crossed, this is for the moment at which it will be.
    pub amount: i64,
}

impl Shortfall {
    /// For the crossed threshold that is hardest to clear, or else for the nearest.
    pub fn of(signal: Signal, sample: &Sample, assessment: &Assessment) -> Option<Self> {
        let shortfalls = assessment.thresholds_on(signal).filter_map(|state| {
            let margin = Margin::of(sample, state.threshold)?;
            let just_below = margin.available.min(margin.level.saturating_sub(1));
            let amount = state.recovery_level?.saturating_sub(just_below);
            Some(Self { margin, amount })
        });
        shortfalls.max_by_key(|&Self { margin, amount }| {
            (margin.is_crossed(), if margin.is_crossed() { amount } else { margin.level })
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub ranked: Ranked,
    /// Its turn, from 1. An exempt pod has none.
    pub place: Option<usize>,
    /// What the pods ahead of it are charged with, together.
    pub ahead: i64,
    /// Whether it must be evicted, because the pods ahead of it do not free enough.
    pub must_go: bool,
}

/// One signal's ranking, under one kubelet's rules.
#[derive(Clone, Copy, Debug)]
pub struct Order {
    pub rules: PodRules,
    pub signal: Signal,
    pub shortfall: Option<Shortfall>,
}

impl Order {
    /// The first victim comes first, and the exempt pods last.
    pub fn rows(&self, pods: &[ActivePod]) -> Vec<Row> {
        self.rows_if(pods, None)
    }

    /// Like [`Self::rows`], with another spec for the pod at one index.
    pub fn rows_if(&self, pods: &[ActivePod], changed: Option<(usize, &Pod)>) -> Vec<Row> {
        let specs = pods.iter().enumerate().map(|(index, active)| {
            let changed = changed.filter(|(at, _)| *at == index);
            (changed.map_or(&active.listed.pod, |(_, pod)| pod), active.usage.as_ref())
        });
        let mut ranking = self.rules.rank(self.signal, specs);
        ranking.sort_by_key(|ranked| ranked.is_exempt);
        let mut ahead = 0_i64;
        let row = |(index, ranked): (usize, Ranked)| {
            let place = (!ranked.is_exempt).then_some(index + 1);
            let is_short = self.shortfall.is_some_and(|shortfall| ahead < shortfall.amount);
            let row = Row { ranked, place, ahead, must_go: place.is_some() && is_short };
            ahead = ahead.saturating_add(place.and(ranked.usage).unwrap_or_default());
            row
        };
        ranking.into_iter().enumerate().map(row).collect()
    }
}

/// What the pods that are taken are charged with, together.
pub fn freed(rows: &[Row]) -> i64 {
    let taken = rows.iter().filter(|row| row.must_go);
    taken.filter_map(|row| row.ranked.usage).fold(0, i64::saturating_add)
}
