//! What the kubelet did to a pod, read from the message that it left.

use evictcast_signals::Quantity;
use evictcast_signals::Resource;
use serde::Serialize;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ActionKind {
    /// Evicted for a threshold of the node.
    NodePressure,
    /// Evicted for a limit of its own.
    StorageLimit,
    /// Turned away at admission, before it ran.
    Rejected,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KubeletAction {
    pub kind: ActionKind,
    /// The resource or the condition that the message names.
    pub resource: Option<String>,
}

impl KubeletAction {
    pub fn parse(message: &str) -> Option<Self> {
        let between = |start: &str, end: &str| {
            let rest = message.split_once(start)?.1;
            let named = rest.split_once(end).map_or(rest, |(named, _)| named);
            Some(format!("{:.64}", named.trim_end_matches('.')))
        };
        // Up to 1.10 a rejection had the words of an eviction, with the condition in brackets.
        let rejected_for = between("The node had condition: [", "]")
            .or_else(|| between("The node was low on resource: [", "]"))
            .or_else(|| between("Node didn't have enough resource: ", ","));
        let (kind, resource) = if rejected_for.is_some() || message.starts_with("Pod was rejected")
        {
            (ActionKind::Rejected, rejected_for)
        } else if let Some(resource) = between("The node was low on resource: ", ". ") {
            (ActionKind::NodePressure, Some(resource))
        } else if message.starts_with("Usage of EmptyDir volume") {
            (ActionKind::StorageLimit, Some("emptyDir".to_owned()))
        } else if message.starts_with("Pod ephemeral local storage usage exceeds")
            || message.contains("exceeded its local ephemeral storage limit")
        {
            (ActionKind::StorageLimit, Some("ephemeral-storage".to_owned()))
        } else {
            return None;
        };
        Some(Self { kind, resource })
    }
}
/// The figures in the kubelet's message on an eviction. Older kubelets give fewer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MessageFigures {
    /// The node's threshold, or the pod's own limit.
    pub level: Option<i64>,
    pub available: Option<i64>,
    /// The use and the request of each container that was over its request.
    pub over_request: Vec<(i64, i64)>,
}

impl MessageFigures {
    pub fn parse(message: &str) -> Self {
        let after = |text: &str, start: &str| {
            let word = text.split_once(start)?.1.split([' ', ',']).next()?;
            word.trim_matches(['.', '"']).parse().ok().map(Quantity::value)
        };
        let container = |text: &str| {
            Some((
                after(text, " was using ")?,
                after(text, "request is ").or_else(|| after(text, "request of "))?,
            ))
        };
        let levels = [
            "Threshold quantity: ",
            "exceeds the limit ",
            "limit of containers ",
            "storage limit ",
        ];
        Self {
            level: levels.into_iter().find_map(|start| after(message, start)),
            available: after(message, "available: "),
            over_request: message.split("Container ").skip(1).filter_map(container).collect(),
        }
    }
}

/// The resource that an eviction's message names. Kubelets before 1.11 named the filesystem.
pub fn starved_resource(name: &str) -> Option<Resource> {
    match name {
        "memory" => Some(Resource::Memory),
        "ephemeral-storage" | "nodefs" | "imagefs" => Some(Resource::Storage),
        "inodes" | "nodefsInodes" | "imagefsInodes" => Some(Resource::Inodes),
        "pids" => Some(Resource::Pids),
        _ => None,
    }
}

/// The directory in the kubelet's error, when it makes no summary because its imagefs is missing.
pub fn missing_imagefs(error: &str) -> Option<PathBuf> {
    let (_, rest) = error.split_once("failed to get device for dir \"")?;
    let (directory, cause) = rest.split_once('"')?;
    if !error.to_lowercase().contains("imagefs") || !cause.contains("no such file") {
        return None;
    }
    Some(directory.into())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::Value;

    use super::ActionKind::NodePressure;
    use super::ActionKind::Rejected;
    use super::ActionKind::StorageLimit;
    use super::*;

    #[test]
    fn every_recorded_eviction_names_its_resource() {
        let mut seen = BTreeSet::new();
        let recordings = evictcast_testkit::tree::fixture("recordings");
        for file in glob::glob(&format!("{}/*/timeline.jsonl", recordings.display())).unwrap() {
            for line in std::fs::read_to_string(file.unwrap()).unwrap().lines() {
                let entry: Value = serde_json::from_str(line).unwrap();
                if entry["kind"] == "pod" && entry["reason"] == "Evicted" {
                    let action = KubeletAction::parse(entry["message"].as_str().unwrap()).unwrap();
                    seen.insert((action.kind, action.resource.unwrap()));
                }
            }
        }
        let expected = [
            (NodePressure, "ephemeral-storage"),
            (NodePressure, "inodes"),
            (NodePressure, "memory"),
            (NodePressure, "pids"),
            (StorageLimit, "emptyDir"),
            (StorageLimit, "ephemeral-storage"),
            (Rejected, "DiskPressure"),
            (Rejected, "MemoryPressure"),
        ];
        assert_eq!(seen, expected.map(|(action, name)| (action, name.to_owned())).into());
    }

    #[test]
    fn other_wordings_are_read_too() {
        for (message, expected, resource) in [
            ("The node was low on resource: nodefsInodes.", NodePressure, Some("nodefsInodes")),
            ("Pod The node was low on resource: [DiskPressure].", Rejected, Some("DiskPressure")),
            ("Pod The node had condition: [A B]. ", Rejected, Some("A B")),
            ("Pod Node didn't have enough resource: cpu, requested: 1", Rejected, Some("cpu")),
            ("Pod was rejected: Predicate NodeAffinity failed", Rejected, None),
            (
                "Container a exceeded its local ephemeral storage limit \"1Mi\". ",
                StorageLimit,
                Some("ephemeral-storage"),
            ),
        ] {
            let expected = KubeletAction { kind: expected, resource: resource.map(String::from) };
            assert_eq!(KubeletAction::parse(message), Some(expected), "{message}");
        }
        let shutdown = "Pod was terminated in response to imminent node shutdown.";
        assert_eq!(KubeletAction::parse(shutdown), None);
    }
}
