//! A set of settings that is being changed, with the reason for each change.

use std::collections::BTreeMap;

use evictcast_signals::Key;
use evictcast_signals::Origin;
use evictcast_signals::Policy;
use evictcast_signals::Version;
use serde::Serialize;

use evictcast_node::discover::settings::Overrides;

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
pub struct Reason {
    /// Such as `evictionHard.memory.available`.
    pub setting: String,
    pub now: Option<String>,
    pub proposed: Option<String>,
    /// What the data showed, and the rule that turns that into the number.
    pub why: String,
    pub rule: String,
}

#[derive(Clone)]
pub struct Draft {
    pub version: Version,
    /// In the syntax of the kubelet's flags.
    pub values: BTreeMap<Key, String>,
    /// By setting, its `why` and its `rule`.
    causes: BTreeMap<String, (String, String)>,
}

fn name_of(key: Key, entry: &str) -> String {
    if entry.is_empty() { key.name() } else { format!("{}.{entry}", key.name()) }
}

/// Every value, by its name such as `kubeReserved.memory`.
fn flattened(policy: &Policy) -> Vec<(String, String)> {
    let of_key = |key: Key| match policy.setting(key).entries() {
        Some(entries) => {
            entries.iter().map(|(name, entry)| (name_of(key, name), entry.text.clone())).collect()
        }
        None => vec![(key.name(), policy.setting(key).to_string())],
    };
    CARRIED.into_iter().flat_map(of_key).collect()
}

impl Draft {
    pub fn of(policy: &Policy) -> Self {
        let is_set = |key: &Key| {
            *key == Key::EvictionHard
                || !(matches!(policy.setting(*key).origin(), Origin::Default | Origin::Unknown)
                    || policy.agrees_on(
                        &Overrides { version: Some(policy.version()), ..Overrides::default() }
                            .policy(),
                        *key,
                    ))
        };
        Self {
            version: policy.version(),
            values: CARRIED
                .into_iter()
                .filter(is_set)
                .map(|key| (key, policy.setting(key).to_string()))
                .collect(),
            causes: BTreeMap::new(),
        }
    }

    pub fn overrides(&self) -> Overrides {
        Overrides {
            flags: self.values.clone().into_iter().collect::<Vec<_>>(),
            version: Some(self.version),
            ..Overrides::default()
        }
    }

    pub fn policy(&self) -> Policy {
        self.overrides().policy()
    }

    /// Sets one entry of a map, or with no `entry`, a plain value.
    pub fn set(&mut self, key: Key, entry: &str, value: impl ToString, why: &str, rule: &str) {
        let text = match self.policy().setting(key).entries() {
            Some(entries) => {
                let mut map: BTreeMap<_, _> = entries
                    .iter()
                    .map(|(name, entry)| (name.clone(), entry.text.clone()))
                    .collect();
                map.insert(entry.to_owned(), value.to_string());
                let sign =
                    if matches!(key, Key::EvictionHard | Key::EvictionSoft) { '<' } else { '=' };
                map.iter()
                    .map(|(name, text)| format!("{name}{sign}{text}"))
                    .collect::<Vec<_>>()
                    .join(",")
            }
            None => value.to_string(),
        };
        self.values.insert(key, text);
        self.causes.insert(name_of(key, entry), (why.to_owned(), rule.to_owned()));
    }

    /// Takes other values. Those that differ, and have no reason yet, get this one.
    pub fn replace(
        &mut self,
        values: impl IntoIterator<Item = (Key, String)>,
        why: &str,
        rule: &str,
    ) {
        let before: BTreeMap<_, _> = flattened(&self.policy()).into_iter().collect();
        self.values.extend(values);
        for (name, _) in flattened(&self.policy())
            .into_iter()
            .filter(|(name, value)| before.get(name) != Some(value))
        {
            self.causes.entry(name).or_insert_with(|| (why.to_owned(), rule.to_owned()));
        }
    }

    /// What differs between two policies. `other` is the reason for a difference that this draft did not make.
    pub fn reasons(&self, present: &Policy, proposed: &Policy, other: &str) -> Vec<Reason> {
        let mut before = flattened(present);
        let mut pairs = Vec::new();
        for (name, value) in flattened(proposed) {
            let now = before.extract_if(.., |(known, _)| *known == name).next().map(|(_, now)| now);
            pairs.push((name, now, Some(value)));
        }
        pairs.extend(before.into_iter().map(|(name, now)| (name, Some(now), None)));
        let is_same = |now: &Option<String>, new: &Option<String>| {
            now == new
                || [now, new]
                    .map(|text| {
                        text.as_ref()
                            .and_then(|text| text.parse().ok())
                            .map(evictcast_signals::Quantity::value)
                    })
                    .windows(2)
                    .all(|pair| pair[0].is_some() && pair[0] == pair[1])
        };
        pairs.retain(|(_, now, new)| !is_same(now, new));
        let reason = |(setting, now, proposed): (String, _, _)| {
            let like = || {
                self.causes.get(
                    &setting
                        .replace("evictionSoftGracePeriod", "evictionHard")
                        .replace("evictionSoft", "evictionHard"),
                )
            };
            let (why, rule) = self.causes.get(&setting).or_else(like).cloned().unwrap_or((
                other.to_owned(),
                "The nearest that the platform can express.".to_owned(),
            ));
            Reason { setting, now, proposed, why, rule }
        };
        pairs.into_iter().map(reason).collect()
    }
}
