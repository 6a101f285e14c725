//! A set of settings that is being changed, with the reason for each change.

use std::collections::BTreeMap;
use std::fmt;

use evictcast_node::discover::settings::Overrides;
use evictcast_signals::{Key, Origin, Policy, Quantity, Version};
use serde::Serialize;

use crate::recommend::rules::Topic;

/// The settings that a proposal carries over, so that it can stand alone.
const CARRIED: [Key; 16] = [
    Key::KubeReserved,
    Key::SystemReserved,
    Key::EvictionHard,
    Key::EvictionSoft,
    Key::EvictionSoftGracePeriod,
    Key::MaxPodGracePeriod,
    Key::EvictionMinimumReclaim,
    Key::TransitionPeriod,
    Key::ImageGcHigh,
    Key::ImageGcLow,
    Key::PodPidsLimit,
    Key::EnforceNodeAllocatable,
    Key::KubeReservedCgroup,
    Key::SystemReservedCgroup,
    Key::MemoryManagerPolicy,
    Key::ReservedMemory,
];

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SettingChange {
    /// Such as `evictionHard.memory.available`.
    pub setting: SettingName,
    pub now: Option<String>,
    pub proposed: Option<String>,
    /// What the data showed, and the rule that turns that into the number.
    pub why: String,
    pub rule: String,
}

#[derive(Clone)]
pub(super) struct Draft {
    pub version: Version,
    /// In the syntax of the kubelet's flags.
    pub values: BTreeMap<Key, String>,
    grounds: BTreeMap<SettingName, Grounds>,
}

/// A plain setting, or one entry of a map.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SettingName {
    key: Key,
    /// It is empty for a plain setting.
    entry: String,
}

impl Serialize for SettingName {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl SettingName {
    pub(super) fn is_about(&self, topic: Topic) -> bool {
        match topic {
            Topic::MemoryReservation => self.key == Key::KubeReserved && self.entry == "memory",
            Topic::Thresholds(signal) => self.entry == signal.name(),
            Topic::PodPidsLimit => self.key == Key::PodPidsLimit,
            // These stand for several settings, of which a change to one does not settle the
            // others.
            Topic::ImageGc | Topic::OtherReservations | Topic::MemoryThresholds => false,
        }
    }
}

impl fmt::Display for SettingName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.entry.is_empty() {
            out.write_str(&self.key.name())
        } else {
            write!(out, "{}.{}", self.key.name(), self.entry)
        }
    }
}

/// What the data showed, and the rule that turns that into a number.
#[derive(Clone)]
struct Grounds {
    why: String,
    rule: String,
}

impl Grounds {
    fn new(why: &str, rule: &str) -> Self {
        Self {
            why: why.to_owned(),
            rule: rule.to_owned(),
        }
    }
}

/// Every value, in the order of [`CARRIED`].
fn flattened(policy: &Policy) -> Vec<(SettingName, String)> {
    let mut values = Vec::new();
    for key in CARRIED {
        let setting = policy.setting(key);
        if let Some(entries) = setting.entries() {
            for (name, entry) in entries {
                values.push((
                    SettingName {
                        key,
                        entry: name.clone(),
                    },
                    entry.text.clone(),
                ));
            }
        } else {
            values.push((
                SettingName {
                    key,
                    entry: String::new(),
                },
                setting.to_string(),
            ));
        }
    }
    values
}

/// `1Gi` and `1024Mi` are the same.
fn is_same_value(a: &str, b: &str) -> bool {
    let amount = |text: &str| text.parse().ok().map(Quantity::value);
    a == b || (amount(a).is_some() && amount(a) == amount(b))
}

impl Draft {
    pub(super) fn of(policy: &Policy) -> Self {
        let defaults = Overrides {
            version: Some(policy.version()),
            ..Overrides::default()
        }
        .policy();
        let is_set = |key: &Key| {
            let is_written = !matches!(
                policy.setting(*key).origin(),
                Origin::Default | Origin::Unknown
            );
            // Any hard threshold that is written drops the default ones, so these are always
            // carried.
            *key == Key::EvictionHard || (is_written && !policy.agrees_on(&defaults, *key))
        };
        Self {
            version: policy.version(),
            values: CARRIED
                .into_iter()
                .filter(is_set)
                .map(|key| (key, policy.setting(key).to_string()))
                .collect(),
            grounds: BTreeMap::new(),
        }
    }

    pub(super) fn overrides(&self) -> Overrides {
        Overrides {
            flags: self.values.clone().into_iter().collect::<Vec<_>>(),
            version: Some(self.version),
            ..Overrides::default()
        }
    }

    pub(super) fn policy(&self) -> Policy {
        self.overrides().policy()
    }

    /// Sets one entry of a map, or with no `entry`, a plain value.
    pub(super) fn set(
        &mut self,
        key: Key,
        entry: &str,
        value: impl ToString,
        why: &str,
        rule: &str,
    ) {
        let text = match self.policy().setting(key).entries() {
            Some(entries) => {
                let mut map: BTreeMap<_, _> = entries
                    .iter()
                    .map(|(name, entry)| (name.clone(), entry.text.clone()))
                    .collect();
                map.insert(entry.to_owned(), value.to_string());
                let sign = if matches!(key, Key::EvictionHard | Key::EvictionSoft) {
                    '<'
                } else {
                    '='
                };
                map.iter()
                    .map(|(name, text)| format!("{name}{sign}{text}"))
                    .collect::<Vec<_>>()
                    .join(",")
            }
            None => value.to_string(),
        };
        self.values.insert(key, text);
        self.grounds.insert(
            SettingName {
                key,
                entry: entry.to_owned(),
            },
            Grounds::new(why, rule),
        );
    }

    /// Takes other values. Those that differ, and have no reason yet, get this one.
    pub(super) fn replace(
        &mut self,
        values: impl IntoIterator<Item = (Key, String)>,
        why: &str,
        rule: &str,
    ) {
        let before: BTreeMap<_, _> = flattened(&self.policy()).into_iter().collect();
        self.values.extend(values);
        for (name, value) in flattened(&self.policy()) {
            if before.get(&name) != Some(&value) {
                self.grounds
                    .entry(name)
                    .or_insert_with(|| Grounds::new(why, rule));
            }
        }
    }

    /// What differs between two policies. `other` is the reason for a difference that this draft
    /// did not make.
    pub(super) fn reasons(
        &self,
        present: &Policy,
        proposed: &Policy,
        other: &str,
    ) -> Vec<SettingChange> {
        let fallback = Grounds::new(other, "The nearest that the platform can express.");
        let reason = |name: SettingName, now, proposed| {
            let Grounds { why, rule } = self.grounds_for(&name).unwrap_or(&fallback).clone();
            SettingChange {
                setting: name.clone(),
                now,
                proposed,
                why,
                rule,
            }
        };

        let mut before = flattened(present);
        let mut reasons = Vec::new();
        for (name, value) in flattened(proposed) {
            let now = before
                .extract_if(.., |(known, _)| *known == name)
                .next()
                .map(|(_, now)| now);
            if !now.as_ref().is_some_and(|now| is_same_value(now, &value)) {
                reasons.push(reason(name, now, Some(value)));
            }
        }
        for (name, dropped) in before {
            reasons.push(reason(name, Some(dropped), None));
        }
        reasons
    }

    /// A platform that has no hard thresholds gets a soft one instead, for the same reason.
    fn grounds_for(&self, name: &SettingName) -> Option<&Grounds> {
        let own = self.grounds.get(name);
        if own.is_none() && matches!(name.key, Key::EvictionSoft | Key::EvictionSoftGracePeriod) {
            return self.grounds.get(&SettingName {
                key: Key::EvictionHard,
                entry: name.entry.clone(),
            });
        }
        own
    }
}
