//! The details in the kubelet's messages.

use std::path::PathBuf;

use evictcast_signals::Quantity;

/// The figures in the kubelet's message on an eviction. Older kubelets give fewer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MessageFigures {
    /// The node's threshold, or the pod's own limit.
    pub level: Option<i64>,
    pub available: Option<i64>,
    /// The containers that were over their requests. The message leaves out the others.
    pub over_request: Vec<ContainerUse>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContainerUse {
    pub name: String,
    pub usage: i64,
    pub request: i64,
}

impl MessageFigures {
    pub fn parse(message: &str) -> Self {
        let after = |text: &str, start: &str| {
            let word = text.split_once(start)?.1.split([' ', ',']).next()?;
            word.trim_matches(['.', '"'])
                .parse()
                .ok()
                .map(Quantity::value)
        };
        let container = |text: &str| {
            Some(ContainerUse {
                name: text.split_once(" was using ")?.0.to_owned(),
                usage: after(text, " was using ")?,
                request: after(text, "request is ").or_else(|| after(text, "request of "))?,
            })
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
            over_request: message
                .split("Container ")
                .skip(1)
                .filter_map(container)
                .collect(),
        }
    }
}

/// The emptyDir whose `sizeLimit` a pod was evicted for.
pub fn empty_dir_name(message: &str) -> Option<&str> {
    message.strip_prefix("Usage of EmptyDir")?.split('"').nth(1)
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
