//! What names a pod, its owner and its workload.

use std::fmt;

use serde::Deserialize;
use serde::Serialize;

/// A pod, by the names that a user knows it by. It is written as `namespace/name`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PodId {
    pub namespace: String,
    pub name: String,
}

impl PodId {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    /// From `namespace/name`.
    pub fn parse(text: &str) -> Option<Self> {
        let (namespace, name) = text.split_once('/')?;
        Some(Self::new(namespace, name))
    }
}

impl fmt::Display for PodId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.namespace, self.name)
    }
}

/// The controller that made a pod. In JSON it is the pair `[kind, name]`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "(String, String)", into = "(String, String)")]
pub struct Owner {
    pub kind: String,
    pub name: String,
}

impl Owner {
    pub fn new(kind: &str, name: &str) -> Self {
        Self { kind: kind.to_owned(), name: name.to_owned() }
    }
}

impl From<(String, String)> for Owner {
    fn from((kind, name): (String, String)) -> Self {
        Self { kind, name }
    }
}

impl From<Owner> for (String, String) {
    fn from(owner: Owner) -> Self {
        (owner.kind, owner.name)
    }
}

/// The thing that a user edits to change a pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Workload {
    pub namespace: String,
    pub kind: String,
    pub name: String,
}

impl Workload {
    /// A pod with no owner stands for itself, with the kind `Pod`.
    pub fn of(pod: PodId, owner: Option<&Owner>) -> Self {
        match owner.cloned() {
            Some(Owner { kind, name }) => Self { namespace: pod.namespace, kind, name },
            None => Self { namespace: pod.namespace, kind: "Pod".to_owned(), name: pod.name },
        }
    }
}

/// As in `Deployment shop/cart`.
impl fmt::Display for Workload {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}
