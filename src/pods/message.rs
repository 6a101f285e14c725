//! What the kubelet did to a pod, read from the message that it left.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    /// Evicted for a threshold of the node.
    NodePressure,
    /// Evicted for a limit of its own.
    StorageLimit,
    /// Turned away at admission, before it ran.
    Rejected,
}

/// The action, and the resource or the condition that the message names.
pub fn action(message: &str) -> Option<(Action, Option<String>)> {
    let between = |start: &str, end: &str| {
        let rest = message.split_once(start)?.1;
        let named = rest.split_once(end).map_or(rest, |(named, _)| named);
        Some(format!("{:.64}", named.trim_end_matches('.')))
    };
    let storage = |name: &str| Some((Action::StorageLimit, Some(name.to_owned())));
    // Up to 1.10 a rejection read like an eviction, but for the brackets.
    let turned_away_for = between("The node had condition: [", "]")
        .or_else(|| between("The node was low on resource: [", "]"))
        .or_else(|| between("Node didn't have enough resource: ", ","));
    if turned_away_for.is_some() || message.starts_with("Pod was rejected") {
        Some((Action::Rejected, turned_away_for))
    } else if let Some(resource) = between("The node was low on resource: ", ". ") {
        Some((Action::NodePressure, Some(resource)))
    } else if message.starts_with("Usage of EmptyDir volume") {
        storage("emptyDir")
    } else if message.starts_with("Pod ephemeral local storage usage exceeds")
        || message.contains("exceeded its local ephemeral storage limit")
    {
        storage("ephemeral-storage")
    } else {
        None
    }
}
