//! Changes to a node's settings, each with its reason. A draft holds only what changes, so nothing
//! else can reach the user's file.

use std::collections::BTreeMap;
use std::fmt;

use evictcast_node::discover::settings::Overrides;
use evictcast_signals::{Key, Origin, Policy, Quantity, Signal};
use serde::Serialize;

use crate::recommend::rules::Topic;

/// The settings that bear on a proposal, in the order in which it lists them.
const KEYS: [Key; 18] = [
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
    Key::AllocatableIgnoresEviction,
    Key::LocalStorageIsolation,
    Key::KubeReservedCgroup,
    Key::SystemReservedCgroup,
    Key::MemoryManagerPolicy,
    Key::ReservedMemory,
];

/// A plain setting, or one entry of a map.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SettingName {
    pub(super) key: Key,
    /// It is empty for a plain setting.
    pub(super) entry: String,
}

impl SettingName {
    pub(super) fn new(key: Key, entry: &str) -> Self {
        Self {
            key,
            entry: entry.to_owned(),
        }
    }

    pub(super) fn is_memory_reservation(&self) -> bool {
        matches!(self.key, Key::KubeReserved | Key::SystemReserved) && self.entry == "memory"
    }

    /// The signal whose figures say what a change of it would do.
    pub(super) fn signal(&self) -> Option<Signal> {
        if self.is_memory_reservation() {
            return Some(Signal::AllocatableMemory);
        }
        Signal::named(&self.entry)
    }

    pub(super) fn is_about(&self, topic: Topic) -> bool {
        match topic {
            Topic::MemoryReservation => self.is_memory_reservation(),
            Topic::Thresholds(signal) => self.entry == signal.name(),
            Topic::PodPidsLimit => self.key == Key::PodPidsLimit,
            // These stand for several settings, of which a change to one does not settle the
            // others.
            Topic::ImageGc | Topic::OtherReservations | Topic::MemoryThresholds => false,
        }
    }

    fn place(&self) -> Option<usize> {
        KEYS.iter().position(|key| *key == self.key)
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

impl Serialize for SettingName {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

/// Values as the kubelet's flags spell them.
pub(super) type Values = BTreeMap<SettingName, String>;

/// Each value of a policy whose origin is wanted.
pub(super) fn values_of(policy: &Policy, is_wanted: impl Fn(&Origin) -> bool) -> Values {
    let mut values = Values::new();
    for key in KEYS {
        let setting = policy.setting(key);
        if let Some(entries) = setting.entries() {
            for (name, entry) in entries.iter().filter(|(_, entry)| is_wanted(&entry.origin)) {
                values.insert(SettingName::new(key, name), entry.text.clone());
            }
        } else if is_wanted(setting.origin()) {
            values.insert(SettingName::new(key, ""), setting.to_string());
        }
    }
    values
}

pub(super) fn all_values(policy: &Policy) -> Values {
    values_of(policy, |_| true)
}

/// Joins the entries of each map, as its flag has them.
pub(super) fn as_flags(values: &Values) -> Vec<(Key, String)> {
    let mut flags: BTreeMap<Key, Vec<String>> = BTreeMap::new();
    for (SettingName { key, entry }, value) in values {
        let piece = match key {
            _ if entry.is_empty() => value.clone(),
            Key::EvictionHard | Key::EvictionSoft => format!("{entry}<{value}"),
            _ => format!("{entry}={value}"),
        };
        flags.entry(*key).or_default().push(piece);
    }
    flags
        .into_iter()
        .map(|(key, pieces)| (key, pieces.join(",")))
        .collect()
}

/// `1Gi` and `1024Mi` are the same.
pub(super) fn is_same_value(a: &str, b: &str) -> bool {
    let amount = |text: &str| text.parse().ok().map(Quantity::value);
    a == b || (amount(a).is_some() && amount(a) == amount(b))
}

#[derive(Clone, Debug)]
pub(super) struct Change {
    pub value: String,
    /// What the data showed, and the rule that turns that into the number.
    pub why: String,
    pub rule: String,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Draft(BTreeMap<SettingName, Change>);

impl Draft {
    /// Sets one entry of a map, or with no `entry`, a plain value.
    pub(super) fn set(
        &mut self,
        key: Key,
        entry: &str,
        value: impl ToString,
        why: &str,
        rule: &str,
    ) {
        let change = Change {
            value: value.to_string(),
            why: why.to_owned(),
            rule: rule.to_owned(),
        };
        self.0.insert(SettingName::new(key, entry), change);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn get(&self, name: &SettingName) -> Option<&Change> {
        self.0.get(name)
    }

    /// In the order in which a proposal lists them.
    pub(super) fn changes(&self) -> Vec<(&SettingName, &Change)> {
        let mut changes: Vec<_> = self.0.iter().collect();
        changes.sort_by_key(|(name, _)| name.place());
        changes
    }

    pub(super) fn values(&self) -> Values {
        self.0
            .iter()
            .map(|(name, change)| (name.clone(), change.value.clone()))
            .collect()
    }

    /// Both drafts' changes. Where they differ, the other's hold.
    #[must_use]
    pub(super) fn with(&self, other: &Self) -> Self {
        let mut both = self.clone();
        both.0.extend(other.0.clone());
        both
    }

    /// What a kubelet with these present settings would end up with.
    pub(super) fn applied_to(&self, present: &Policy) -> Policy {
        let mut values = values_of(present, |origin| *origin != Origin::Default);
        // Any hard threshold that is written drops the default ones.
        values.extend(
            all_values(present)
                .into_iter()
                .filter(|(name, _)| name.key == Key::EvictionHard),
        );
        values.extend(self.values());
        let mut flags = as_flags(&values);
        if flags.iter().all(|(key, _)| *key != Key::EvictionHard) {
            flags.push((Key::EvictionHard, String::new()));
        }
        Overrides {
            flags,
            version: Some(present.version()),
            ..Overrides::default()
        }
        .policy()
    }
}
