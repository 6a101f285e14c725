//! Whether a pod's Job has finished. Nothing on the pod says, so the Job is read.

use std::collections::{HashMap, HashSet};

use evictcast_formats::base::failure::Failure;
use evictcast_formats::kube::pod::{OwnerReference, Pod, is_name};
use evictcast_net::cluster::api::Api;
use evictcast_net::http::reply::Reply;
use hyper::StatusCode;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum JobState {
    /// It is complete, has failed, or no longer exists.
    Finished,
    Unfinished,
    Unknown,
}

#[derive(Default)]
pub(super) struct Jobs {
    by_uid: HashMap<String, JobState>,
    /// The namespaces that refused a read, and are not asked again.
    forbidden: HashSet<String>,
    /// Why the first unknown Job is unknown.
    pub first_error: Option<JobError>,
}

fn job_of(pod: &Pod) -> Option<&OwnerReference> {
    pod.metadata
        .owner_references
        .iter()
        .find(|owner| owner.kind == "Job")
}

impl Jobs {
    /// `None` if the pod belongs to no Job.
    pub(super) fn state(&self, pod: &Pod) -> Option<JobState> {
        job_of(pod).map(|job| {
            self.by_uid
                .get(&job.uid)
                .copied()
                .unwrap_or(JobState::Unknown)
        })
    }

    /// Reads the pod's Job, unless that has been tried.
    pub(super) async fn learn(&mut self, api: &Api, pod: &Pod) -> Result<(), Failure> {
        let namespace = &pod.metadata.namespace;
        let Some(job) = job_of(pod) else {
            return Ok(());
        };
        if self.by_uid.contains_key(&job.uid) || self.forbidden.contains(namespace) {
            return Ok(());
        }
        let state = if job.api_version == "batch/v1" && is_name(&job.name) {
            let path = format!("/apis/batch/v1/namespaces/{namespace}/jobs/{}", job.name);
            let answer = api.get(&path).await?;
            if answer.status == StatusCode::FORBIDDEN {
                self.forbidden.insert(namespace.clone());
            }
            judge(job, &answer)
        } else {
            Err(JobError::OtherKind {
                name: job.name.clone(),
                api_version: job.api_version.clone(),
            })
        };
        let state = state.unwrap_or_else(|why| {
            self.first_error.get_or_insert(why);
            JobState::Unknown
        });
        self.by_uid.insert(job.uid.clone(), state);
        Ok(())
    }
}

/// Why the state of a Job is unknown.
#[derive(Debug, thiserror::Error)]
pub(super) enum JobError {
    #[error("{name:.64} of {api_version:.64} is not a batch/v1 Job")]
    OtherKind { name: String, api_version: String },
    /// With the API server's own words.
    #[error("{0}")]
    Refused(String),
}

fn judge(job: &OwnerReference, answer: &Reply) -> Result<JobState, JobError> {
    let found = answer.json();
    match (answer.status, found["metadata"]["uid"].as_str()) {
        // A 404 that does not name the Job may be a proxy's, and proves nothing.
        (StatusCode::NOT_FOUND, _) if found["details"]["name"] == job.name => {
            Ok(JobState::Finished)
        }
        (StatusCode::OK, Some(uid)) => {
            let mut conditions = found["status"]["conditions"]
                .as_array()
                .into_iter()
                .flatten();
            let has_ended = conditions.any(|condition| {
                (condition["type"] == "Complete" || condition["type"] == "Failed")
                    && condition["status"] == "True"
            });
            Ok(if has_ended || uid != job.uid {
                JobState::Finished
            } else {
                JobState::Unfinished
            })
        }
        _ => Err(JobError::Refused(answer.description())),
    }
}
