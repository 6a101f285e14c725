//! Which Failed pods may be deleted, and why the others are left.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::time::{Duration, SystemTime};

use evictcast_formats::kube::finish_reason::FinishReason;
use evictcast_formats::kube::pod::{OwnerGroup, Pod};
use serde::Serialize;

use super::jobs::JobState;

/// The filters that the server cannot apply.
pub struct Rules {
    /// Empty for any reason.
    pub reasons: Vec<String>,
    pub excluded_namespaces: Vec<String>,
    /// Empty for any kind.
    pub owner_kinds: Vec<String>,
    pub older_than: Duration,
    pub keep: usize,
    pub include_unfinished_jobs: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum KeepReason {
    /// It has been deleted already, and a finalizer holds it.
    Terminating,
    JobUnfinished,
    JobUnknown,
    /// Its owner is not Kubernetes' own and may still need it, as a running workflow does.
    UnknownOwner,
    TooRecent,
    Newest,
}

/// The controllers of Kubernetes itself, of which we know that they are done with a Failed pod.
const KNOWN_OWNERS: [(&str, &str); 6] = [
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("batch/v1", "Job"),
    ("v1", "ReplicationController"),
    ("v1", "Node"),
];

impl Rules {
    /// Whether the pod's namespace and its owner's kind are among those asked for.
    pub fn admits(&self, pod: &Pod) -> bool {
        !self.excluded_namespaces.contains(&pod.metadata.namespace)
            && (self.owner_kinds.is_empty() || self.names_owner_of(pod))
    }

    /// A Deployment's pod goes by both that kind and ReplicaSet.
    fn names_owner_of(&self, pod: &Pod) -> bool {
        let reported = pod
            .owner()
            .workload
            .map_or("none".to_owned(), |owner| owner.kind);
        self.owner_kinds.iter().any(|kind| {
            kind.eq_ignore_ascii_case(&reported)
                || pod
                    .controller()
                    .is_some_and(|owner| kind.eq_ignore_ascii_case(&owner.kind))
        })
    }

    /// The kind of an owner that may still need the pod, unless that kind was asked for.
    pub(crate) fn unknown_owner<'a>(&self, pod: &'a Pod) -> Option<&'a str> {
        let owner = pod
            .controller()
            .filter(|owner| !KNOWN_OWNERS.contains(&(&owner.api_version, &owner.kind)))?;
        (!self.names_owner_of(pod)).then_some(&owner.kind)
    }

    pub fn covers(&self, cause: &FinishReason) -> bool {
        self.reasons.is_empty()
            || self
                .reasons
                .iter()
                .any(|reason| reason.eq_ignore_ascii_case(&cause.reason))
    }

    /// Why this pod must stay, whatever other pods its owner has.
    pub(crate) fn keep_reason(
        &self,
        pod: &Pod,
        job: Option<JobState>,
        now: SystemTime,
    ) -> Option<KeepReason> {
        let age = pod.ended().and_then(|ended| now.duration_since(ended).ok());
        // An interrupted delete can leave a pod Terminating with no finalizer. We delete it again.
        if pod.metadata.deletion_timestamp.is_some() && !pod.metadata.finalizers.is_empty() {
            return Some(KeepReason::Terminating);
        }
        let heeds_job = !self.include_unfinished_jobs;
        if heeds_job && matches!(job, Some(JobState::Unfinished)) {
            Some(KeepReason::JobUnfinished)
        } else if heeds_job && matches!(job, Some(JobState::Unknown)) {
            Some(KeepReason::JobUnknown)
        } else if self.unknown_owner(pod).is_some() {
            Some(KeepReason::UnknownOwner)
        } else if age.unwrap_or_default() < self.older_than {
            Some(KeepReason::TooRecent)
        } else {
            None
        }
    }
}

/// Times are whole seconds, so many pods tie. The resourceVersion breaks the tie.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Recency {
    ended: Option<SystemTime>,
    resource_version: Option<u64>,
    uid: String,
}

fn recency(pod: &Pod) -> Recency {
    Recency {
        ended: pod.ended(),
        resource_version: pod.resource_version(),
        uid: pod.metadata.uid.clone(),
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    /// It is reversed, so that the oldest pod is on top of a heap.
    recency: Reverse<Recency>,
    /// Any other reason that the pod has to stay.
    keep_reason: Option<KeepReason>,
}

/// A pod that is not among its owner's newest.
pub(crate) struct PushedOut {
    /// Why it stays even so.
    pub keep_reason: Option<KeepReason>,
}

/// The newest pods of each owner so far.
#[derive(Default)]
pub(super) struct NewestPods(BTreeMap<OwnerGroup, BinaryHeap<Candidate>>);

impl NewestPods {
    /// Adds a pod. If the owner now has too many, returns the one that is pushed out.
    pub(super) fn offer(
        &mut self,
        pod: &Pod,
        keep_reason: Option<KeepReason>,
        keep: usize,
    ) -> Option<PushedOut> {
        // A pod that is being deleted must not count as one of the kept ones.
        if keep == 0 || pod.metadata.deletion_timestamp.is_some() {
            return Some(PushedOut { keep_reason });
        }
        let kept = self.0.entry(pod.owner()).or_default();
        kept.push(Candidate {
            recency: Reverse(recency(pod)),
            keep_reason,
        });
        if kept.len() > keep {
            kept.pop().map(|oldest| PushedOut {
                keep_reason: oldest.keep_reason,
            })
        } else {
            None
        }
    }

    /// Why each pod that was never pushed out stays.
    pub(super) fn reasons(&self) -> impl Iterator<Item = KeepReason> {
        let kept = self.0.values().flatten();
        kept.map(|pod| pod.keep_reason.unwrap_or(KeepReason::Newest))
    }

    pub(super) fn holds(&self, pod: &Pod) -> bool {
        let oldest_kept = self.0.get(&pod.owner()).and_then(BinaryHeap::peek);
        pod.metadata.deletion_timestamp.is_none()
            && oldest_kept.is_some_and(|oldest| recency(pod) >= oldest.recency.0)
    }
}
