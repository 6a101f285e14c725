//! Writes a change of thresholds so that it can be pasted.

use std::collections::BTreeMap;

use evictcast_signals::{Key, Origin, Policy, Signal};

/// The whole hard map with these thresholds set, since a partial one would drop the others.
pub fn hard_thresholds(policy: &Policy, added: &[(Signal, &str)]) -> String {
    let setting = policy.setting(Key::EvictionHard);
    let existing = setting.entries().into_iter().flatten();
    let mut map: BTreeMap<&str, &str> =
        existing.map(|(name, entry)| (name.as_str(), entry.text.as_str())).collect();
    map.extend(added.iter().map(|(signal, text)| (signal.name(), *text)));

    let pairs: Vec<String> = map.iter().map(|(name, text)| format!("{name}<{text}")).collect();
    let flag = format!("  --eviction-hard={}", pairs.join(","));
    let Origin::File(place) = setting.origin() else { return flag };
    let lines: String =
        map.iter().map(|(name, text)| format!("\n    {name}: \"{text}\"")).collect();
    format!("{flag}\nor, in {}:\n  evictionHard:{lines}", place.file)
}
