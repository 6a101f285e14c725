//! The first list: counts every dead pod, and settles which are to be deleted.

use std::collections::BTreeMap;
use std::time::SystemTime;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::text::count;
use evictcast_formats::kube::cause::disruption_target;
use evictcast_formats::kube::finish_reason::FinishReason;
use evictcast_formats::kube::pod::{OwnerGroup, Pod};
use evictcast_net::cluster::api::Api;
use evictcast_net::cluster::chunks::Scope;

use super::counts::{PodCounts, RECENT};
use super::jobs::{JobState, Jobs};
use super::pod_list::PodChunks;
use super::selection::{KeepReason, NewestPods, Rules};
use crate::cleanup::selection::PushedOut;

/// Field selectors have no "or". Excluding the other phases gives both Failed and Succeeded.
const ENDED: &str = "status.phase!=Pending,status.phase!=Running,status.phase!=Unknown";

pub(super) struct Selected {
    pub name: String,
    pub owner: OwnerGroup,
    pub node: Option<String>,
    pub reason: String,
    pub ended: Option<SystemTime>,
}

pub(super) struct Survey<'a> {
    rules: &'a Rules,
    /// The server's version and time when the survey began.
    version: u64,
    pub now: SystemTime,
    newest: NewestPods,
    pub jobs: Jobs,
    pub failed: PodCounts,
    /// The pods that were disrupted but exited with 0. They are never deleted.
    pub succeeded: PodCounts,
    /// The Failed pods that `--reason` leaves out, by their reason.
    pub other_reasons: BTreeMap<String, usize>,
    pub left: BTreeMap<KeepReason, usize>,
    pub selected: usize,
    /// The Failed pods that their namespace or their owner's kind leaves out.
    pub excluded: usize,
    /// By kind, the pods that stay because their owner may still need them.
    pub unknown_owners: BTreeMap<String, usize>,
    /// With `--list`, the selected pods.
    pub listed: Option<Vec<Selected>>,
}

impl<'a> Survey<'a> {
    pub(super) async fn take(api: &Api, scope: &Scope, rules: &'a Rules) -> Result<Self, Failure> {
        api.progress.set("Waiting for the API server.".to_owned());
        let mut chunks = PodChunks::new(api, scope, ENDED);
        let mut chunk = chunks.next().await?;
        let (version, now) = chunk
            .as_ref()
            .map_or((0, SystemTime::now()), |first| (first.version, first.date));
        let mut survey = Self {
            rules,
            version,
            now,
            newest: NewestPods::default(),
            jobs: Jobs::default(),
            failed: PodCounts::default(),
            succeeded: PodCounts::default(),
            other_reasons: BTreeMap::new(),
            left: BTreeMap::new(),
            selected: 0,
            excluded: 0,
            unknown_owners: BTreeMap::new(),
            listed: None,
        };
        while let Some(pods) = chunk.map(|chunk| chunk.pods) {
            for (pod, _) in pods {
                survey.count(api, &pod).await?;
                api.progress.set(format!(
                    "Counted {}.",
                    count(survey.failed.all.pods, "Failed pod")
                ));
            }
            chunk = chunks.next().await?;
        }
        for reason in survey.newest.reasons() {
            *survey.left.entry(reason).or_default() += 1;
        }
        Ok(survey)
    }

    /// Takes another list, since which of an owner's pods are its newest is known only at the end
    /// of one.
    pub(super) async fn list(&mut self, api: &Api, scope: &Scope) -> Result<(), Failure> {
        let mut chunks = PodChunks::new(api, scope, "status.phase=Failed");
        let mut listed = Vec::new();
        while listed.len() < self.selected
            && let Some(chunk) = chunks.next().await?
        {
            listed.extend(chunk.pods.iter().filter(|(pod, _)| self.selects(pod)).map(
                |(pod, _)| Selected {
                    name: pod.metadata.name.clone(),
                    owner: pod.owner(),
                    node: pod.spec.node_name.clone(),
                    reason: FinishReason::of(pod).reason,
                    ended: pod.ended(),
                },
            ));
        }
        self.listed = Some(listed);
        Ok(())
    }

    async fn count(&mut self, api: &Api, pod: &Pod) -> Result<(), Failure> {
        if !self.rules.admits(pod) {
            if pod.is_failed() {
                self.excluded += 1;
            }
            return Ok(());
        }
        let cause = FinishReason::of(pod);
        let is_covered = self.rules.covers(&cause);
        if !pod.is_failed() {
            let was_disrupted = disruption_target(pod).is_some() || cause.is_evicted();
            if pod.status.phase == "Succeeded" && was_disrupted && is_covered {
                self.succeeded.add(pod, &cause, self.is_recent(pod));
            }
        } else if is_covered {
            if !self.rules.include_unfinished_jobs {
                self.jobs.learn(api, pod).await?;
            }
            self.failed.add(pod, &cause, self.is_recent(pod));
            let keep_reason = self.keep_reason(pod);
            if keep_reason == Some(KeepReason::UnknownOwner)
                && let Some(kind) = self.rules.unknown_owner(pod)
            {
                *self.unknown_owners.entry(kind.to_owned()).or_default() += 1;
            }
            match self.newest.offer(pod, keep_reason, self.rules.keep) {
                Some(PushedOut {
                    keep_reason: Some(reason),
                }) => *self.left.entry(reason).or_default() += 1,
                Some(PushedOut { keep_reason: None }) => self.selected += 1,
                None => {}
            }
        } else {
            *self.other_reasons.entry(cause.reason).or_default() += 1;
        }
        Ok(())
    }

    fn is_recent(&self, pod: &Pod) -> bool {
        !pod.metadata.owner_references.is_empty()
            && self.jobs.state(pod) != Some(JobState::Finished)
            && pod
                .created()
                .is_some_and(|created| created + RECENT > self.now)
    }

    fn keep_reason(&self, pod: &Pod) -> Option<KeepReason> {
        self.rules.keep_reason(pod, self.jobs.state(pod), self.now)
    }

    /// Whether this pod, just as it is now, was counted for deletion. One that has been written to
    /// since is not in the report, so it waits for the next run. That also lets a run end in a
    /// storm.
    pub(super) fn selects(&self, pod: &Pod) -> bool {
        pod.is_failed()
            && pod.resource_version() <= Some(self.version)
            && self.rules.admits(pod)
            && self.rules.covers(&FinishReason::of(pod))
            && self.keep_reason(pod).is_none()
            && !self.newest.holds(pod)
    }
}
