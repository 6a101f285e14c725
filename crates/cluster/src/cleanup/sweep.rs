//! The second list: archives each chunk's selected pods, and then deletes them.

use std::cell::{Ref, RefCell};
use std::collections::{BTreeSet, HashSet};

use evictcast_formats::base::failure::Failure;
use evictcast_formats::kube::pod::{Metadata, Pod};
use evictcast_net::cluster::api::Api;
use evictcast_net::cluster::chunks::Scope;
use futures_util::{StreamExt, stream};
use hyper::StatusCode;
use serde::Serialize;
use serde_json::json;

use super::archive::Archive;
use super::pod_list::PodChunks;
use super::survey::Survey;

const EXAMPLES: usize = 5;

/// What became of the selected pods. It outlives a sweep that is cut short.
#[derive(Default)]
pub(super) struct Deletions(RefCell<DeletionCounts>);

#[derive(Default)]
pub(super) struct DeletionCounts {
    pub archived: usize,
    pub deleted: usize,
    /// Deleted, but still there until these finalizers let go.
    pub held: usize,
    pub finalizers: BTreeSet<String>,
    /// Written to, replaced or removed by someone else since the survey.
    pub changed: usize,
    pub refused: usize,
    /// The first few pods that were refused.
    pub refusals: Vec<RefusedDeletion>,
    /// The namespaces in which no pod may be deleted, which are not tried again.
    forbidden: HashSet<String>,
}

impl Deletions {
    pub(super) fn counts(&self) -> Ref<'_, DeletionCounts> {
        self.0.borrow()
    }

    /// Counts the pod as refused if its namespace is known to refuse.
    fn is_forbidden(&self, pod: &Pod) -> bool {
        let mut counts = self.0.borrow_mut();
        let is_forbidden = counts.forbidden.contains(&pod.metadata.namespace);
        if is_forbidden {
            counts.refused += 1;
        }
        is_forbidden
    }
}

impl DeletionCounts {
    /// How many of the selected pods have no outcome yet.
    pub(super) fn remaining(&self, survey: &Survey) -> usize {
        survey
            .selected
            .saturating_sub(self.deleted + self.held + self.changed + self.refused)
    }
}

pub(super) async fn run(
    api: &Api,
    scope: &Scope,
    survey: &Survey<'_>,
    mut archive: Option<Archive>,
    deletions: &Deletions,
) -> Result<(), Failure> {
    let show = || {
        let done = survey.selected - deletions.counts().remaining(survey);
        api.progress.set(format!(
            "Deleting: {done} of {} done. Ctrl-C is safe.",
            survey.selected
        ));
    };
    show();
    let mut chunks = PodChunks::new(api, scope, "status.phase=Failed");
    while deletions.counts().remaining(survey) > 0
        && let Some(mut chunk) = chunks.next().await?
    {
        chunk
            .pods
            .retain(|(pod, _)| survey.selects(pod) && !deletions.is_forbidden(pod));
        if let Some(archive) = &mut archive {
            archive.save(chunk.pods.iter().map(|(_, raw)| raw.as_ref()))?;
            deletions.0.borrow_mut().archived += chunk.pods.len();
        }
        let deletes = stream::iter(&chunk.pods);
        let deletes = deletes.for_each_concurrent(api.limiter.in_flight, async |(pod, _)| {
            // Halting instead of returning lets the deletes that are under way be counted.
            delete(api, pod, deletions)
                .await
                .unwrap_or_else(|why| api.limiter.halt(why));
            show();
        });
        deletes.await;
        api.limiter.check()?;
    }
    // The pods that the second list did not offer again have changed or gone.
    let mut counts = deletions.0.borrow_mut();
    counts.changed += counts.remaining(survey);
    Ok(())
}

async fn delete(api: &Api, pod: &Pod, deletions: &Deletions) -> Result<(), Failure> {
    if deletions.is_forbidden(pod) {
        return Ok(());
    }
    let Metadata {
        namespace,
        name,
        uid,
        finalizers,
        ..
    } = &pod.metadata;
    // The UID protects a new pod of the same name. The version proves that this one is still
    // Failed, still matches, and is just what the archive holds.
    let version = pod.resource_version().unwrap_or_default().to_string();
    let preconditions = json!({"uid": uid, "resourceVersion": version});
    let options =
        json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": preconditions});
    let answer = api
        .delete(
            &format!("/api/v1/namespaces/{namespace}/pods/{name}"),
            &options,
        )
        .await?;

    // A login page or a proxy's error page says nothing of the pod, whatever its code is.
    let is_settled = answer.status.is_success()
        || matches!(answer.status, StatusCode::NOT_FOUND | StatusCode::CONFLICT);
    if is_settled && !answer.json().is_object() {
        let advice = "check for a proxy or a login page in front of it";
        return Err(api.failure(format!(
            "answered the delete of {} with {} and something that is not from an API server; \
             {advice}",
            pod.key(),
            answer.status
        )));
    }
    let mut counts = deletions.0.borrow_mut();
    match answer.status {
        code if code.is_success() && finalizers.is_empty() => counts.deleted += 1,
        code if code.is_success() => {
            counts.held += 1;
            let room = EXAMPLES.saturating_sub(counts.finalizers.len());
            counts
                .finalizers
                .extend(finalizers.iter().take(room).cloned());
        }
        StatusCode::NOT_FOUND | StatusCode::CONFLICT => counts.changed += 1,
        code => {
            let description = answer.description();
            // Only RBAC uses these words, and it refuses the whole namespace. Admission refuses one
            // pod.
            if code == StatusCode::FORBIDDEN && description.contains("cannot delete resource") {
                counts.forbidden.insert(namespace.clone());
            }
            counts.refused += 1;
            if counts.refusals.len() < EXAMPLES {
                counts.refusals.push(RefusedDeletion {
                    pod: pod.key(),
                    message: description,
                });
            }
        }
    }
    Ok(())
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct RefusedDeletion {
    pub pod: String,
    /// The server's words.
    pub message: String,
}
