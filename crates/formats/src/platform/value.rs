//! A setting's value, between the syntax of its flag and that of a KubeletConfiguration.

use evictcast_signals::Key;
use serde_json::{Value, json};

/// What joins a name to its value in the flag, if the setting is a map.
pub(super) fn joint(key: Key) -> Option<char> {
    match key {
        Key::EvictionHard | Key::EvictionSoft => Some('<'),
        Key::EvictionSoftGracePeriod
        | Key::EvictionMinimumReclaim
        | Key::KubeReserved
        | Key::SystemReserved => Some('='),
        _ => None,
    }
}

pub(crate) fn with_field(field: &str) -> Option<Key> {
    Key::ALL
        .iter()
        .copied()
        .find(|key| key.field() == Some(field))
}

pub(crate) fn with_flag(flag: &str) -> Option<Key> {
    Key::ALL
        .iter()
        .copied()
        .find(|key| key.flag() == Some(&flag.replace('_', "-")))
}

/// The value of a flag as a KubeletConfiguration has it.
pub(crate) fn native(key: Key, flag: &str) -> Value {
    let pieces = |separator| flag.split(separator).filter(|piece| !piece.is_empty());
    if let Some(joint) = joint(key) {
        let pairs = pieces(',').filter_map(|piece| piece.split_once(joint));
        Value::Object(
            pairs
                .map(|(name, value)| (name.trim().to_owned(), json!(value.trim())))
                .collect(),
        )
    } else {
        match key {
            Key::ReservedMemory => {
                let limits = pieces(';').filter_map(|piece| {
                    Some((
                        piece.split_once(':')?.0.parse::<u32>().ok()?,
                        piece.split_once('=')?.1,
                    ))
                });
                limits
                    .map(|(node, amount)| json!({"numaNode": node, "limits": {"memory": amount}}))
                    .collect()
            }
            Key::EnforceNodeAllocatable => pieces(',').collect(),
            Key::MaxPodGracePeriod
            | Key::ImageGcHigh
            | Key::ImageGcLow
            | Key::PodPidsLimit
            | Key::LogMaxFiles => flag
                .parse::<i64>()
                .map_or_else(|_| json!(flag), Value::from),
            _ => {
                if key.is_switch() {
                    json!(flag == "true")
                } else {
                    json!(flag)
                }
            }
        }
    }
}

/// The opposite of [`native`].
pub(super) fn flag(key: Key, value: &Value) -> String {
    let join = |pieces: &mut dyn Iterator<Item = String>, separator| {
        pieces.collect::<Vec<_>>().join(separator)
    };
    match value {
        Value::Object(map) => join(
            &mut map.iter().map(|(name, value)| {
                format!("{name}{}{}", joint(key).unwrap_or('='), plain(value))
            }),
            ",",
        ),
        Value::Array(nodes) if key == Key::ReservedMemory => join(
            &mut nodes.iter().map(|node| {
                format!(
                    "{}:memory={}",
                    node["numaNode"],
                    plain(&node["limits"]["memory"])
                )
            }),
            ";",
        ),
        Value::Array(items) => join(&mut items.iter().map(plain), ","),
        scalar => plain(scalar),
    }
}

pub(super) fn plain(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

/// Settings that are given in the syntax of the flags, as the fields of a KubeletConfiguration.
pub fn native_fields(settings: &[(Key, String)]) -> serde_json::Map<String, Value> {
    settings
        .iter()
        .map(|(key, value)| (key.name(), native(*key, value)))
        .collect()
}
