//! Lists pods a chunk at a time, and refuses a list whose pods could not be deleted safely.

use std::time::SystemTime;

use serde_json::value::RawValue;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::kube::pod::Metadata;
use evictcast_formats::kube::pod::Pod;
use evictcast_formats::kube::pod::is_name;
use evictcast_net::cluster::api::Api;
use evictcast_net::cluster::chunks::Chunks;
use evictcast_net::cluster::chunks::Scope;
use evictcast_net::cluster::chunks::{self};

pub struct Chunk {
    /// Each pod, with its JSON as the server sent it.
    pub pods: Vec<(Pod, Box<RawValue>)>,
    pub version: u64,
    pub date: SystemTime,
}

pub struct PodChunks<'a>(&'a Api, Chunks<'a, Pod>);

impl<'a> PodChunks<'a> {
    pub fn new(api: &'a Api, scope: &'a Scope, fields: &'a str) -> Self {
        Self(api, Chunks::new(api, scope, fields))
    }

    pub async fn next(&mut self) -> Result<Option<Chunk>, Failure> {
        let chunk = self.1.next().await?.map(checked).transpose();
        chunk.map_err(|why| self.0.failure(format!("did not send a list of pods: {why:.200}")))
    }
}

/// The names go into a delete's path, and the uid and the version into its preconditions.
fn checked(chunks::Chunk { items, version, date }: chunks::Chunk<Pod>) -> Result<Chunk, String> {
    let version = version.parse().map_err(|_| format!("{version:?} is no resourceVersion"))?;
    for (pod, _) in &items {
        let Metadata { namespace, name, uid, .. } = &pod.metadata;
        if let Some(text) = [namespace, name].into_iter().find(|text| !is_name(text)) {
            return Err(format!("{text:?} is no name"));
        } else if uid.is_empty() || pod.resource_version().is_none() {
            return Err(format!("{} lacks a uid or a resourceVersion", pod.key()));
        }
    }
    Ok(Chunk { pods: items, version, date })
}
