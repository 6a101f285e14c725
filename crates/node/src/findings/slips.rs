//! Rules about values that the kubelet accepts, but that nobody can have meant.

use evictcast_formats::base::number::MEBIBYTE;
use evictcast_formats::base::text::{amount, bytes, list};
use evictcast_signals::{
    Key, Quantity, Resource, Signal, Threshold, Version, default_hard_thresholds, millicores,
};

use super::RuleResult;
use super::Severity::Warning;
use super::facts::Facts;
use super::fix::{Change, Fix};

/// A count of inodes or PIDs up to this is a percentage that has lost its sign.
const FEWEST: i64 = 20;
/// With no node to compare it with, this much memory is taken for a slip of Gi for Mi.
const TOO_MUCH_MEMORY: i64 = 100 << 30;

/// Likewise for a disk.
const TOO_MUCH_STORAGE: i64 = 2 << 40;
/// Reserving this many cores is a slip of 100 for 100m.
const TOO_MANY_MILLICORES: i64 = 50_000;

/// Whether more than this is too much depends on the node's size.
pub(super) const FITS_ANY_NODE: i64 = 1 << 30;

/// What someone who wrote this amount of bytes probably meant.
fn meant(text: &str) -> Option<String> {
    let number = text.strip_suffix('m').or(text.strip_suffix("Gi"))?;
    number.parse::<u16>().is_ok().then(|| format!("{number}Mi"))
}

/// On a node with less memory than this, the usual thresholds would take over a tenth of it.
const SMALL_NODE: i64 = 4 << 30;

struct Slip {
    /// What is wrong with a threshold.
    fault: String,
    /// A value to set instead.
    value: String,
}

/// A level that suits most nodes. A soft threshold gets twice the room of a hard one.
fn usual_level(facts: &Facts, threshold: &Threshold) -> &'static str {
    let signal = threshold.signal();
    let is_small = facts
        .capacity(signal)
        .is_some_and(|capacity| capacity < SMALL_NODE);
    let default = default_hard_thresholds(Version::NEWEST).find(|(known, _)| *known == signal);
    match (signal, threshold.is_hard()) {
        (Signal::Memory, true) if is_small => "100Mi",
        (Signal::Memory, false) if is_small => "200Mi",
        (Signal::Memory, true) => "500Mi",
        (Signal::Memory, false) => "1Gi",
        (_, true) => default.map_or("10%", |(_, level)| level),
        (_, false) => "20%",
    }
}

fn slip(facts: &Facts, threshold: &Threshold, text: &str) -> Option<Slip> {
    let signal = threshold.signal();
    let is_memory = signal == Signal::Memory;
    let usual = usual_level(facts, threshold).to_owned();
    // A soft threshold lies above its hard one, so it is given more room.
    let most = if threshold.is_hard() { 50.0 } else { 75.0 };
    let too_large = |percent: f64| {
        format!(
            "it evicts once {:.0}% is in use, since a threshold is what must stay free",
            (100.0 - percent).max(0.0)
        )
    };
    if let Some(percent) = threshold.percent() {
        // Whoever writes 90% for a disk most likely means that it may be 90% full.
        let rest = 100.0 - percent.round();
        let value = if rest >= 1.0 && !is_memory {
            format!("{rest}%")
        } else {
            usual
        };
        return (percent > most).then(|| Slip {
            fault: too_large(percent),
            value,
        });
    }

    let level = threshold.level(0);
    let corrected = if is_memory && let Some(meant) = meant(text) {
        meant
    } else {
        usual.clone()
    };
    let is_bytes = matches!(signal.resource(), Resource::Memory | Resource::Storage);
    let is_tiny = if is_bytes {
        level < MEBIBYTE
    } else {
        level <= FEWEST
    };
    if is_tiny {
        let unit = if text.ends_with('m') {
            ", since m means a thousandth"
        } else {
            ""
        };
        let size = if is_bytes {
            format!("{}B", bytes(level))
        } else {
            amount(signal.resource(), level)
        };
        return Some(Slip {
            fault: format!("it keeps at most {size} free{unit}"),
            value: corrected,
        });
    }

    if let Some(capacity) = facts.capacity(signal) {
        // Before 1.37 the threshold must cover the huge pages too, which count as available.
        let hugepages = if is_memory && let Ok(memory) = &facts.node.memory {
            memory.hugepages
        } else {
            0
        };
        let percent = (level - hugepages) as f64 * 100.0 / (capacity - hugepages) as f64;
        (percent > most).then(|| Slip {
            fault: too_large(percent),
            value: usual,
        })
    } else if signal.resource() == Resource::Storage && level >= TOO_MUCH_STORAGE {
        Some(Slip {
            fault: "that is more than most disks hold".to_owned(),
            value: usual,
        })
    } else if is_memory && level >= TOO_MUCH_MEMORY {
        Some(Slip {
            fault: "that is more memory than most nodes have".to_owned(),
            value: corrected,
        })
    } else {
        None
    }
}

pub(crate) fn threshold_implausible(facts: &Facts) -> RuleResult {
    let mut evidence = Vec::new();
    let mut changes = Vec::new();
    let mut faults = Vec::new();
    let mut undecided = Ok(None);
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
            if let Some(Slip { fault, value }) = slip(facts, threshold, &entry.text) {
                evidence.push(format!("{name}<{} ({}): {fault}", entry.text, entry.origin));
                faults.push(format!("{name}<{}: {fault}.", entry.text));
                values.push((name, value));
            } else if threshold.percent().is_none() && threshold.level(0) > FITS_ANY_NODE {
                undecided = undecided.and(facts.known_capacity(threshold.signal()).map(|_| None));
            }
        }
        let entries = values.iter().map(|(name, value)| (*name, value.as_str()));
        if !values.is_empty() {
            changes.push(Change::entries(facts, key, entries));
        }
    }
    if evidence.is_empty() {
        return undecided;
    }
    Warning
        .finding("A threshold is too small or too large to be what was meant.")
        .evidence(evidence)
        .consequence(faults.join(" "))
        .fix(Fix::set(facts, changes))
}

pub(crate) fn reservation_implausible(facts: &Facts) -> RuleResult {
    let mut evidence = Vec::new();
    let mut changes = Vec::new();
    let capacity = facts.capacity(Signal::Memory);
    let mut doubtful = Vec::new();
    for key in [Key::KubeReserved, Key::SystemReserved] {
        facts.setting(key)?;
        let mut values = Vec::new();
        for (name, entry) in facts.policy.setting(key).entries().into_iter().flatten() {
            let text = &entry.text;
            let reserved = entry.text.parse().map_or(0, Quantity::value);
            // A corrected value that would take over a quarter of the node cannot be what was
            // meant.
            let fits = |value: &String| {
                capacity
                    .is_none_or(|capacity| value.parse().map_or(0, Quantity::value) <= capacity / 4)
            };
            // Nobody reserves so few bytes. From 64 to 65535, a number is plausible as mebibytes.
            let has_lost_unit = text.parse::<u16>().is_ok_and(|number| number >= 64);
            let meant = meant(text).or(has_lost_unit.then(|| format!("{text}Mi")));
            let (kept, value) = match name.as_str() {
                "memory" if (1..MEBIBYTE).contains(&reserved) => (
                    format!("{}B", bytes(reserved)),
                    Some(meant.filter(fits).unwrap_or("100Mi".to_owned())),
                ),
                // With a capacity, this is something that the kubelet refuses. Without one it may
                // be right for a very large machine, so no value is offered.
                "memory" if capacity.is_none() && reserved >= TOO_MUCH_MEMORY => {
                    (format!("{}B", bytes(reserved)), None)
                }
                "ephemeral-storage" if (1..MEBIBYTE).contains(&reserved) => {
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
            match value {
                Some(value) => values.push((name.as_str(), value)),
                None => doubtful.push(format!("{}.{name}: {text}", key.name())),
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
    let manual_steps = (!doubtful.is_empty()).then(|| {
        format!(
            "Correct the unit of {} by hand. You may have meant Mi for Gi, or 100m for 100. If \
             the value is right, silence this finding.",
            list(&doubtful)
        )
    });
    Warning
        .finding("A reservation is too small or too large to be what was meant.")
        .evidence(evidence)
        .consequence(
            "One that is too small protects nothing. A kubelet whose node has less than is \
             reserved does not start.",
        )
        .fix(Fix {
            manual_steps,
            ..Fix::set(facts, changes)
        })
}
