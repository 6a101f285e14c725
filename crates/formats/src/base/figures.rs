//! Small sums and look-ups on the engine's figures, which several layers need.

use evictcast_signals::Assessment;
use evictcast_signals::Key;
use evictcast_signals::Layers;
use evictcast_signals::Observation;
use evictcast_signals::Origin;
use evictcast_signals::Outlook;
use evictcast_signals::Policy;
use evictcast_signals::Quantity;
use evictcast_signals::Refusal;
use evictcast_signals::Resource;
use evictcast_signals::Sample;
use evictcast_signals::Signal;
use evictcast_signals::Threshold;
use evictcast_signals::ThresholdState;
use evictcast_signals::Version;

/// The engine's amounts are signed. One that is too large becomes the largest that fits.
pub fn signed(amount: impl TryInto<i64>) -> i64 {
    amount.try_into().unwrap_or(i64::MAX)
}

/// The signals that a sample has figures for.
pub fn observations(sample: &Sample) -> impl Iterator<Item = (Signal, Observation)> {
    Signal::ALL.iter().filter_map(|&signal| Some((signal, sample.get(signal).observation()?)))
}

pub fn percent_full(available: i64, capacity: i64) -> f64 {
    100.0 - available as f64 * 100.0 / capacity as f64
}

/// The memory that the kubelet keeps back from the pods' cgroup.
pub fn kept_from_pods(policy: &Policy) -> i64 {
    if policy.enforces_pods() { policy.reserved(Resource::Memory) } else { 0 }
}

/// Why a kubelet with these settings would not start on a node of this sample's size.
pub fn capacity_refusal(policy: &Policy, sample: &Sample) -> Option<Refusal> {
    // Without isolation the kubelet gives the node no ephemeral storage to reserve.
    let disk = policy.setting(Key::LocalStorageIsolation).is_on().then_some(Signal::NodefsBytes);
    [Signal::Memory].into_iter().chain(disk).find_map(|signal| {
        policy.allocatable(signal.resource(), sample.get(signal).observation()?.capacity, 0).refusal
    })
}

/// The thresholds that a value of `--eviction-hard` gives.
pub fn hard_thresholds(version: Version, flag: &str) -> Vec<Threshold> {
    let mut layers = Layers::new(version);
    layers.flag(Key::EvictionHard, Some(flag), Origin::Override);
    Policy::merge(&layers).thresholds(None)
}

/// The outlooks whose page is up.
pub fn paging(assessment: &Assessment) -> impl Iterator<Item = &Outlook> {
    assessment.outlooks.iter().filter(|outlook| outlook.is_imminent == Some(true))
}

/// How far a signal is from one of its thresholds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Margin {
    pub threshold: Threshold,
    /// The threshold in base units.
    pub level: i64,
    pub available: i64,
    capacity: i64,
}

impl Margin {
    pub fn new(threshold: Threshold, Observation { available, capacity }: Observation) -> Self {
        Self { threshold, level: threshold.level(capacity), available, capacity }
    }

    /// `None` if the sample has no figure for the threshold's signal.
    pub fn of(sample: &Sample, state: &ThresholdState) -> Option<Self> {
        Some(Self::new(state.threshold, sample.get(state.threshold.signal()).observation()?))
    }

    pub fn headroom(&self) -> i64 {
        self.available.saturating_sub(self.level)
    }

    pub fn is_crossed(&self) -> bool {
        self.available < self.level
    }

    /// The headroom as a share of the range from the threshold up to the capacity.
    pub fn share_left(&self) -> Option<f64> {
        let range = self.capacity.saturating_sub(self.level).max(1);
        (self.capacity > 0).then(|| self.headroom() as f64 / range as f64)
    }
}

/// An amount of CPU, in thousandths of a core.
pub fn millicores(text: &str) -> i64 {
    let whole = |text: &str| text.parse().ok().map(Quantity::value);
    let scaled = || text.strip_suffix('m').map_or_else(|| whole(&format!("{text}k")), whole);
    scaled().or_else(|| Some(whole(text)?.saturating_mul(1000))).unwrap_or(0)
}

/// The sum of the two reservations of CPU.
pub fn reserved_millicores(policy: &Policy) -> i64 {
    let entries = [Key::KubeReserved, Key::SystemReserved].map(|key| policy.entry(key, "cpu"));
    entries.into_iter().flatten().map(|entry| millicores(&entry.text)).fold(0, i64::saturating_add)
}
