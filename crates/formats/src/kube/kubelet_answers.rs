//! What a kubelet says of itself through its API.

use bytes::Bytes;
use evictcast_signals::Version;

use crate::base::unknown::Unknown;
use crate::kube::pod_list::EvictedPods;

/// The kubelet's answers about itself, or for each, why there was none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KubeletAnswers {
    pub configz: Result<Bytes, Unknown>,
    pub version: Result<Version, Unknown>,
    /// How many of the node's pods are Failed with reason Evicted, by owner.
    pub evicted: Result<EvictedPods, Unknown>,
}

impl KubeletAnswers {
    /// An answer to `/configz`, and no more.
    pub fn of_configz(configz: Result<Bytes, Unknown>) -> Self {
        Self {
            configz,
            version: Err(Unknown::NotAskedYet),
            evicted: Err(Unknown::NotAskedYet),
        }
    }
}
