//! Rules about values that the kubelet accepts, but that nobody can have meant.

use evictcast_signals::Key;
use evictcast_signals::Quantity;
use evictcast_signals::Resource;
use evictcast_signals::Signal;
use evictcast_signals::Threshold;
use evictcast_signals::Version;
use evictcast_signals::default_hard_thresholds;

use super::RuleResult;
use super::Severity::Warning;
use super::facts::Facts;
use super::fix::Change;
use super::fix::Fix;
use evictcast_formats::base::text::amount;
use evictcast_formats::base::text::bytes;
use evictcast_signals::millicores;

const MIB: i64 = 1 << 20;
/// A count of inodes or PIDs up to this is a percentage that has lost its sign.
const FEWEST: i64 = 20;
/// With no node to compare it with, this much memory is taken for a slip of Gi for Mi.
const TOO_MUCH_MEMORY: i64 = 100 << 30;

/// Likewise for a disk.
const TOO_MUCH_STORAGE: i64 = 2 << 40;
/// Reserving this many cores is a slip of 100 for 100m.
const TOO_MANY_MILLICORES: i64 = 50_000;

/// What someone who wrote this amount of bytes probably meant.
fn meant(text: &str) -> Option<String> {
    let number = text.strip_suffix('m').or(text.strip_suffix("Gi"))?;
    number.parse::<u16>().is_ok().then(|| format!("{number}Mi"))
}

/// What is wrong with a threshold, and a value to set instead.
fn slip(facts: &Facts, threshold: &Threshold, text: &str) -> Option<(String, String)> {
    let signal = threshold.signal();
    let is_hard = threshold.is_hard();
    let is_bytes = matches!(signal.resource(), Resource::Memory | Resource::Storage);
    let usual = if signal == Signal::Memory {
        if is_hard { "500Mi" } else { "1Gi" }
    } else {
        match default_hard_thresholds(Version::NEWEST).find(|(known, _)| *known == signal) {
            Some((_, default)) if is_hard => default,
            _ => {
                if is_hard {
                    "10%"
                } else {
                    "20%"
                }
            }
        }
    };
    let usual = match facts.capacity(signal) {
        Some(capacity) if signal == Signal::Memory && capacity < 4 << 30 => {
            if is_hard {
                "100Mi"
            } else {
                "200Mi"
            }
        }
        _ => usual,
    };
    // A soft threshold lies above its hard one, so it is given more room.
    let most = if is_hard { 50.0 } else { 75.0 };
    let too_large = |percent: f64| {
        format!(
            "it evicts once {:.0}% is in use, since a threshold is what must stay free",
            (100.0 - percent).max(0.0)
        )
    };

    if let Some(percent) = threshold.percent() {
        let rest =
            Some(100.0 - percent.round()).filter(|rest| *rest >= 1.0 && signal != Signal::Memory);
        return (percent > most).then(|| {
            (too_large(percent), rest.map_or(usual.to_owned(), |rest| format!("{rest}%")))
        });
    }
    let level = threshold.level(0);
    let corrected = || meant(text).filter(|_| signal == Signal::Memory).unwrap_or(usual.to_owned());
    if level <= if is_bytes { MIB - 1 } else { FEWEST } {
        let unit = if text.ends_with('m') { ", since m means a thousandth" } else { "" };
        let size =
            if is_bytes { format!("{}B", bytes(level)) } else { amount(signal.resource(), level) };
        return Some((format!("it keeps at most {size} free{unit}"), corrected()));
    }
    // Before 1.37 the threshold must cover the huge pages too, which count as available.
    let memory = if signal == Signal::Memory { facts.node.memory.as_ref().ok() } else { None };
    let hugepages = memory.map_or(0, |memory| memory.hugepages);
    match facts
        .capacity(signal)
        .map(|capacity| (level - hugepages) as f64 * 100.0 / (capacity - hugepages) as f64)
    {
        Some(percent) => (percent > most).then(|| (too_large(percent), usual.to_owned())),
        None if signal.resource() == Resource::Storage => (level >= TOO_MUCH_STORAGE)
            .then(|| ("that is more than most disks hold".to_owned(), usual.to_owned())),
        None => (signal == Signal::Memory && level >= TOO_MUCH_MEMORY)
            .then(|| ("that is more memory than most nodes have".to_owned(), corrected())),
    }
}

pub fn threshold_implausible(facts: &Facts) -> RuleResult {
    let mut evidence = Vec::new();
    let mut changes = Vec::new();
    for key in [Key::EvictionHard, Key::EvictionSoft] {
        let mut values = Vec::new();
        for threshold in facts
            .thresholds()?
            .iter()
            .filter(|threshold| threshold.is_hard() == (key == Key::EvictionHard))
        {
            let name = threshold.signal().name();
            if threshold.copied_from().is_some() {
                continue;
            }
            let Some(entry) = facts.policy.entry(key, name) else {
                continue;
            };
            if let Some((fault, value)) = slip(facts, threshold, &entry.text) {
                evidence.push(format!("{name}<{} ({}): {fault}", entry.text, entry.origin));
                values.push((name, value));
            }
        }
        let entries = values.iter().map(|(name, value)| (*name, value.as_str()));
        if !values.is_empty() {
            changes.push(Change::entries(facts, key, entries));
        }
    }
    if evidence.is_empty() {
        return Ok(None);
    }
    Warning
        .finding("A threshold is too small or too large to be what was meant.")
        .evidence(evidence)
        .consequence("One that is too small never acts in time. One that is too large evicts from a node that is nearly empty.")
        .fix(Fix::set(facts, changes))
}

pub fn reservation_implausible(facts: &Facts) -> RuleResult {
    let mut evidence = Vec::new();
    let mut changes = Vec::new();
    let capacity = facts.capacity(Signal::Memory);
    let mut needs_thought = false;
    for key in [Key::KubeReserved, Key::SystemReserved] {
        facts.setting(key)?;
        let mut values = Vec::new();
        for (name, entry) in facts.policy.setting(key).entries().into_iter().flatten() {
            let text = &entry.text;
            let reserved = entry.text.parse().map_or(0, Quantity::value);
            let fits = |value: &String| {
                capacity
                    .is_none_or(|capacity| value.parse().map_or(0, Quantity::value) <= capacity / 4)
            };
            let (kept, value) = match name.as_str() {
                "memory" if (1..MIB).contains(&reserved) => (
                    format!("{}B", bytes(reserved)),
                    Some(meant(text).filter(fits).unwrap_or("100Mi".to_owned())),
                ),
                // With a capacity, this is something that the kubelet refuses. Without one it may be
                // right for a very large machine, so no value is offered.
                "memory" if capacity.is_none() && reserved >= TOO_MUCH_MEMORY => {
                    (format!("{}B", bytes(reserved)), None)
                }
                "ephemeral-storage" if (1..MIB).contains(&reserved) => {
                    (format!("{}B", bytes(reserved)), Some("1Gi".to_owned()))
                }
                "cpu" if millicores(text) >= TOO_MANY_MILLICORES => {
                    (format!("{reserved} cores"), None)
                }
                _ => continue,
            };
            evidence.push(format!(
                "{} keeps back {kept} of {name}: {text} ({})",
                key.name(),
                entry.origin
            ));
            needs_thought |= value.is_none();
            if let Some(value) = value {
                values.push((name.as_str(), value));
            }
        }
        let entries = values.iter().map(|(name, value)| (*name, value.as_str()));
        if !values.is_empty() {
            changes.push(Change::entries(facts, key, entries));
        }
    }
    if evidence.is_empty() {
        return Ok(None);
    }
    Warning
        .finding("A reservation is too small or too large to be what was meant.")
        .evidence(evidence)
        .consequence("One that is too small protects nothing. A kubelet whose node has less than is reserved does not start.")
        .fix(Fix { manual_steps: needs_thought.then(|| "Check the unit: Mi for Gi, or 100m for 100. If it is meant, silence this finding.".to_owned()), ..Fix::set(facts, changes) })
}
