//! What a kubelet says of itself through its API.

use std::collections::BTreeMap;

use bytes::Bytes;
use evictcast_signals::Version;

const NOT_ASKED: &str = "the kubelet has not been asked yet";

/// The kubelet's answers about itself, or for each, why there was none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KubeletAnswers {
    pub configz: Result<Bytes, String>,
    pub version: Result<Version, String>,
    /// How many of the node's pods are Failed with reason Evicted, by owner.
    pub evicted: Result<BTreeMap<String, usize>, String>,
}

impl KubeletAnswers {
    /// An answer to `/configz`, and no more.
    pub fn of_configz(configz: Result<Bytes, String>) -> Self {
        Self { configz, version: Err(NOT_ASKED.to_owned()), evicted: Err(NOT_ASKED.to_owned()) }
    }
}
