//! What a kubelet says of itself through its API.

use bytes::Bytes;
use evictcast_signals::{Fact, Version};

use crate::base::unknown::{Obstacle, Unknown};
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
    /// Whether `/configz` was refused by a kubelet that gives it only for `nodes/proxy`. That right
    /// allows exec into every pod, so doing without it is no fault.
    pub fn is_configz_behind_proxy(&self) -> bool {
        let is_refused = |why: &Unknown| why.obstacle() == Some(Obstacle::Permission);
        let is_old = |version: &Version| !version.has(Fact::FineGrainedAuthorization);
        self.configz.as_ref().is_err_and(is_refused) && self.version.as_ref().is_ok_and(is_old)
    }
    /// An answer to `/configz`, and no more.
    pub fn of_configz(configz: Result<Bytes, Unknown>) -> Self {
        Self {
            configz,
            version: Err(Unknown::NotAskedYet),
            evicted: Err(Unknown::NotAskedYet),
        }
    }
}
