//! Turns the four eviction maps into thresholds, after `ParseThresholdConfig` in 1.36.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::Policy;
use super::key::Key;
use super::origin::Refusal;
use crate::ParseError;
use crate::signal::{Filesystem, Layout, Signal};
use crate::spelling::closest;
use crate::threshold::Threshold;
use crate::units::amount::Amount;
use crate::units::duration::GoDuration;
use crate::units::quoted;
use crate::version::{Fact, Version};

/// The thresholds as they are set, before the kubelet copies any, and what it would refuse.
pub(super) fn parse(policy: &Policy) -> (Vec<Threshold>, Vec<Refusal>) {
    let mut maps = Maps {
        policy,
        refusals: Vec::new(),
    };
    let hard = maps.read(Key::EvictionHard, |text| level(text, policy.version));
    let soft = maps.read(Key::EvictionSoft, |text| level(text, policy.version));
    let graces = maps.read(Key::EvictionSoftGracePeriod, grace_period);
    let reclaims = maps.read(Key::EvictionMinimumReclaim, minimum_reclaim);

    let threshold = |signal, amount, grace_period| {
        let minimum_reclaim = reclaims.get(&signal).copied();
        Threshold {
            signal,
            amount,
            grace_period,
            minimum_reclaim,
            copied_from: None,
        }
    };
    let mut thresholds: Vec<_> = hard
        .into_iter()
        .filter_map(|(signal, amount)| Some(threshold(signal, amount?, Duration::ZERO)))
        .collect();
    for (signal, amount) in soft {
        let Some(amount) = amount else { continue };
        if let Some(&grace) = graces.get(&signal) {
            thresholds.push(threshold(signal, amount, grace));
        } else if policy
            .entry(Key::EvictionSoftGracePeriod, signal.name())
            .is_none()
            && let Some(entry) = policy.entry(Key::EvictionSoft, signal.name())
        {
            let fix = if entry.origin.is_flag() {
                format!("--eviction-soft-grace-period={signal}=1m30s")
            } else {
                format!("`{signal}: 1m30s` under evictionSoftGracePeriod")
            };
            let cause = format!("{signal} has no grace period; add one, such as {fix}");
            maps.refusals.push(Refusal {
                lacks_grace: Some(signal),
                ..Refusal::new(&entry.origin, Key::EvictionSoft, cause)
            });
        }
    }
    (thresholds, maps.refusals)
}

/// What the eviction manager runs with, once it has made its copies, in our tie-break order.
pub(super) fn in_force(policy: &Policy, layout: Option<Layout>) -> Vec<Threshold> {
    let inert = policy.version.has(Fact::HandSetAllocatableIsInert);
    let mut all: Vec<Threshold> = policy.thresholds.clone();
    all.retain(|threshold| threshold.signal.filesystem() != Some(Filesystem::Containerfs));
    all.retain(|threshold| !(inert && threshold.signal == Signal::AllocatableMemory));

    let mut copies = Vec::new();
    if policy.enforces_pods() && !policy.setting(Key::AllocatableIgnoresEviction).is_on() {
        let hard_memory = all
            .iter()
            .filter(|threshold| threshold.signal == Signal::Memory && threshold.is_hard());
        copies.extend(hard_memory.map(|threshold| threshold.copy_to(Signal::AllocatableMemory)));
    }
    // After `UpdateContainerFsThresholds`, which overwrites any that were set by hand.
    if policy.version.has(Fact::ContainerfsSignals)
        && let Some(layout) = layout
    {
        let from = if layout == Layout::Dedicated {
            Filesystem::Imagefs
        } else {
            Filesystem::Nodefs
        };
        let pairs = [
            (from.bytes(), Signal::ContainerfsBytes),
            (from.inodes(), Signal::ContainerfsInodes),
        ];
        for (from, to) in pairs {
            let last = |hard| {
                all.iter()
                    .rfind(|threshold| threshold.signal == from && threshold.is_hard() == hard)
            };
            copies.extend(
                [true, false]
                    .into_iter()
                    .filter_map(last)
                    .map(|threshold| threshold.copy_to(to)),
            );
        }
    }
    all.extend(copies);
    all.sort_by_key(|threshold| (threshold.signal, threshold.grace_period));
    all
}

impl Threshold {
    /// A hard threshold of an amount such as `10%`. `None` if that turns the threshold off, or if
    /// the kubelet would refuse it.
    pub fn hard(signal: Signal, amount: &str, version: Version) -> Option<Self> {
        Some(Self {
            signal,
            amount: level(amount, version).ok()??,
            grace_period: Duration::ZERO,
            minimum_reclaim: None,
            copied_from: None,
        })
    }
}

/// Whether a threshold is written in one of the two spellings that turn it off.
pub(crate) fn is_turned_off(text: &str) -> bool {
    text == "0%" || text == "100%"
}

/// Why the kubelet refuses one entry of a map of signals.
enum EntryFault {
    Unparsed(ParseError),
    NotASignal(String),
    NotObserved(Signal, Version),
    PercentageOutOfRange(String),
    ThresholdNotPositive(String),
    NegativePeriod(GoDuration),
    ReclaimNotPositive(String),
    NegativeReclaim(String),
}

impl From<ParseError> for EntryFault {
    fn from(error: ParseError) -> Self {
        Self::Unparsed(error)
    }
}

impl fmt::Display for EntryFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unparsed(error) => error.fmt(f),
            Self::NotASignal(name) => {
                write!(
                    f,
                    "{} is not a signal; {}",
                    quoted(name),
                    signal_advice(name)
                )
            }
            Self::NotObserved(signal, version) => {
                write!(f, "kubelet {version} has no signal {signal}; remove it")
            }
            Self::PercentageOutOfRange(text) => {
                write!(
                    f,
                    "{} is out of range; write a percentage from 0% to 100%",
                    quoted(text)
                )
            }
            Self::ThresholdNotPositive(text) => {
                write!(
                    f,
                    "{} is not above zero; write 0% to turn a threshold off",
                    quoted(text)
                )
            }
            Self::NegativePeriod(period) => {
                write!(f, "{period} is negative; write a period such as 1m30s")
            }
            Self::ReclaimNotPositive(text) => {
                write!(
                    f,
                    "{} is not above zero; for no minimum reclaim write 0",
                    quoted(text)
                )
            }
            Self::NegativeReclaim(text) => {
                write!(f, "{} is negative; write 0 or more", quoted(text))
            }
        }
    }
}

fn signal_advice(name: &str) -> String {
    if name.starts_with(['"', '\'']) {
        return "the kubelet keeps the quotes around a value, so remove them".to_owned();
    }
    let names: Vec<&str> = Signal::ALL.iter().map(|signal| signal.name()).collect();
    match closest(name, names.iter().copied()) {
        Some(meant) => format!("write {meant}"),
        None => format!("use one of {}", names.join(", ")),
    }
}

struct Maps<'a> {
    policy: &'a Policy,
    refusals: Vec<Refusal>,
}

impl Maps<'_> {
    fn read<T>(
        &mut self,
        key: Key,
        parse: impl Fn(&str) -> Result<T, EntryFault>,
    ) -> BTreeMap<Signal, T> {
        let mut values = BTreeMap::new();
        for (name, entry) in self.policy.setting(key).pairs() {
            let cause = match (signal(name, self.policy.version), parse(&entry.text)) {
                (Ok(signal), Ok(value)) => {
                    values.insert(signal, value);
                    continue;
                }
                (Ok(signal), Err(fault)) => format!("{signal}: {fault}"),
                (Err(fault), _) => fault.to_string(),
            };
            self.refusals.push(Refusal::new(&entry.origin, key, cause));
        }
        values
    }
}

fn signal(name: &str, version: Version) -> Result<Signal, EntryFault> {
    let signal = Signal::named(name).ok_or_else(|| EntryFault::NotASignal(name.to_owned()))?;
    if !version.observes(signal) {
        return Err(EntryFault::NotObserved(signal, version));
    }
    Ok(signal)
}

fn level(text: &str, version: Version) -> Result<Option<Amount>, EntryFault> {
    if is_turned_off(text) {
        return Ok(None);
    }
    let most = if version.has(Fact::PercentagesEndAt100) {
        1.0
    } else {
        100.0
    };
    match text.parse::<Amount>()? {
        Amount::Share(share) if share < 0.0 || share > most => {
            Err(EntryFault::PercentageOutOfRange(text.to_owned()))
        }
        Amount::Quantity(quantity) if quantity.signum() <= 0 => {
            Err(EntryFault::ThresholdNotPositive(text.to_owned()))
        }
        amount => Ok(Some(amount)),
    }
}

fn grace_period(text: &str) -> Result<Duration, EntryFault> {
    let period = text.parse::<GoDuration>()?;
    period.to_std().ok_or(EntryFault::NegativePeriod(period))
}

fn minimum_reclaim(text: &str) -> Result<Amount, EntryFault> {
    match text.parse::<Amount>()? {
        Amount::Share(share) if share <= 0.0 => {
            Err(EntryFault::ReclaimNotPositive(text.to_owned()))
        }
        Amount::Quantity(quantity) if quantity.signum() < 0 => {
            Err(EntryFault::NegativeReclaim(text.to_owned()))
        }
        amount => Ok(amount),
    }
}
