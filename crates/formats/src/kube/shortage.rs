//! What the kubelet's message names as short, when it evicts a pod or turns it away.

use std::fmt;

use evictcast_signals::{Condition, Resource, Signal};
use serde::{Deserialize, Serialize};

/// In JSON, in metrics and in recordings it is the kubelet's own word.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Shortage {
    Resource(Resource),
    /// Kubelets before 1.11 named the signal's filesystem.
    Filesystem(Signal),
    /// The `sizeLimit` of one of the pod's volumes.
    EmptyDir,
    /// The conditions for which a pod was turned away.
    Conditions(Vec<Condition>),
    /// Anything else that a pod can lack room for, such as `cpu`.
    Other(String),
}

const FILESYSTEM_NAMES: [(&str, Signal); 4] = [
    ("nodefs", Signal::NodefsBytes),
    ("nodefsInodes", Signal::NodefsInodes),
    ("imagefs", Signal::ImagefsBytes),
    ("imagefsInodes", Signal::ImagefsInodes),
];

impl Shortage {
    pub const MEMORY: Self = Self::Resource(Resource::Memory);

    pub fn named(name: &str) -> Self {
        if let Some(resource) = Resource::ALL
            .iter()
            .find(|resource| resource.name() == name)
        {
            return Self::Resource(*resource);
        }
        if let Some((_, signal)) = FILESYSTEM_NAMES.iter().find(|(known, _)| *known == name) {
            return Self::Filesystem(*signal);
        }
        if name == "emptyDir" {
            return Self::EmptyDir;
        }
        let condition = |word| {
            Condition::ALL
                .iter()
                .copied()
                .find(|known| known.name() == word)
        };
        match name.split(' ').map(condition).collect() {
            Some(conditions) => Self::Conditions(conditions),
            None => Self::Other(name.to_owned()),
        }
    }

    /// `None` unless it is something that the node has a signal for.
    pub fn resource(&self) -> Option<Resource> {
        match self {
            Self::Resource(resource) => Some(*resource),
            Self::Filesystem(signal) => Some(signal.resource()),
            Self::EmptyDir | Self::Conditions(_) | Self::Other(_) => None,
        }
    }
}

impl fmt::Display for Shortage {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Resource(resource) => out.write_str(resource.name()),
            Self::Filesystem(signal) => {
                let old_name = FILESYSTEM_NAMES.iter().find(|(_, known)| known == signal);
                out.write_str(old_name.map_or(signal.resource().name(), |(name, _)| name))
            }
            Self::EmptyDir => out.write_str("emptyDir"),
            Self::Conditions(conditions) => {
                let names: Vec<&str> = conditions
                    .iter()
                    .map(|condition| condition.name())
                    .collect();
                out.write_str(&names.join(" "))
            }
            Self::Other(name) => out.write_str(name),
        }
    }
}

impl From<String> for Shortage {
    fn from(name: String) -> Self {
        Self::named(&name)
    }
}

impl From<Shortage> for String {
    fn from(shortage: Shortage) -> Self {
        shortage.to_string()
    }
}

/// Lists have them in the order of their names.
impl Ord for Shortage {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.to_string().cmp(&other.to_string())
    }
}

impl PartialOrd for Shortage {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kubelets_word_comes_back_as_it_was() {
        for (name, resource) in [
            ("memory", Some(Resource::Memory)),
            ("ephemeral-storage", Some(Resource::Storage)),
            ("imagefsInodes", Some(Resource::Inodes)),
            ("emptyDir", None),
            ("DiskPressure MemoryPressure", None),
            ("nvidia.com/gpu", None),
            ("", None),
        ] {
            let shortage = Shortage::named(name);
            assert_eq!(shortage.to_string(), name);
            assert_eq!(shortage.resource(), resource, "{name}");
        }
    }
}
