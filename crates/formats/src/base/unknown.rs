//! Why a value is not known. A value that could not be read is never zero: it is one of these.

use std::borrow::Cow;
use std::path::PathBuf;

pub const HOST_FILES: &str = "the node's own files, which the kubelet's API does not show";
pub const NODE_SIZE: &str = "the node's size, which --node-size gives";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unknown {
    /// The node is known only through its kubelet's API.
    #[error("it needs {HOST_FILES}")]
    NeedsHost,
    /// Only settings were given, and no node.
    #[error("it needs the node, and --no-host was given")]
    NeedsNode,
    #[error("it needs {NODE_SIZE}")]
    NeedsSize,
    #[error("it needs {0}")]
    Needs(&'static str),
    #[error("the kubelet has not been asked yet")]
    NotAskedYet,
    #[error("the agent does not say")]
    NotInAgentStatus,
    #[error("a scenario does not say")]
    NotInScenario,
    #[error("only a real node can show that")]
    ReadOnlyOnNode,
    /// The kubelet made no summary, because the directory of its imagefs does not exist.
    #[error("{message}")]
    ImagefsMissing { directory: PathBuf, message: String },
    /// A file or a server could not be read. It holds the reader's own error, in words.
    #[error("{0}")]
    Unreadable(String),
    /// A server could not be asked, for a cause that has a fix of its own.
    #[error("{1}")]
    Blocked(Obstacle, String),
    /// What was read does not settle the value, for this reason.
    #[error("{0}")]
    Undetermined(Cow<'static, str>),
}

/// What keeps us from a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Obstacle {
    Network,
    Certificate,
    Permission,
}

impl Unknown {
    pub fn obstacle(&self) -> Option<Obstacle> {
        match self {
            Self::Blocked(obstacle, _) => Some(*obstacle),
            _ => None,
        }
    }
    pub fn unreadable(error: impl std::fmt::Display) -> Self {
        Self::Unreadable(error.to_string())
    }

    pub fn because(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::Undetermined(reason.into())
    }
}

impl From<&Unknown> for Unknown {
    fn from(why: &Unknown) -> Self {
        why.clone()
    }
}

/// In JSON a reason is its sentence.
impl serde::Serialize for Unknown {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}
