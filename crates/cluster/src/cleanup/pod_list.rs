//! Lists pods a chunk at a time, and refuses a list whose pods could not be deleted safely.

use std::time::SystemTime;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::kube::pod::{Metadata, Pod, is_name};
use evictcast_net::cluster::api::Api;
use evictcast_net::cluster::chunks::{self, Chunks, Scope};
use serde_json::value::RawValue;

pub(super) struct PodChunk {
    /// Each pod, with its JSON as the server sent it.
    pub pods: Vec<(Pod, Box<RawValue>)>,
    pub version: u64,
    pub date: SystemTime,
}

pub(super) struct PodChunks<'a> {
    api: &'a Api,
    chunks: Chunks<'a, Pod>,
}

#[derive(Debug, thiserror::Error)]
enum ListFault {
    #[error("{0:?} is no resourceVersion")]
    BadVersion(String),
    #[error("{0:?} is no name")]
    BadName(String),
    #[error("{0} lacks a uid or a resourceVersion")]
    Unidentified(String),
}

impl<'a> PodChunks<'a> {
    pub(super) fn new(api: &'a Api, scope: &'a Scope, fields: &'a str) -> Self {
        Self {
            api,
            chunks: Chunks::new(api, scope, fields),
        }
    }

    pub(super) async fn next(&mut self) -> Result<Option<PodChunk>, Failure> {
        let chunk = self.chunks.next().await?.map(checked).transpose();
        chunk.map_err(|why| {
            self.api.failure(format!(
                "did not send a list of pods: {:.200}",
                why.to_string()
            ))
        })
    }
}

/// The names go into a delete's path, and the uid and the version into its preconditions.
fn checked(
    chunks::Chunk {
        items,
        version,
        date,
    }: chunks::Chunk<Pod>,
) -> Result<PodChunk, ListFault> {
    let version = version
        .parse()
        .map_err(|_| ListFault::BadVersion(version.clone()))?;
    for (pod, _) in &items {
        let Metadata {
            namespace,
            name,
            uid,
            ..
        } = &pod.metadata;
        if let Some(text) = [namespace, name].into_iter().find(|text| !is_name(text)) {
            return Err(ListFault::BadName(text.clone()));
        } else if uid.is_empty() || pod.resource_version().is_none() {
            return Err(ListFault::Unidentified(pod.key()));
        }
    }
    Ok(PodChunk {
        pods: items,
        version,
        date,
    })
}
