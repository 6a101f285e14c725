//! `nodes`: every node of a cluster in one sweep through the API server, with the one in most
//! danger first.

mod document;
pub mod json;
mod judge;
mod objects_only;
mod overview;
mod picture;
mod rows;
mod sweep;
mod workloads;

use std::sync::Arc;

pub use document::document;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::kube::node::NodeObject;
use evictcast_net::cluster::api::Api;
use evictcast_net::cluster::chunks::{Chunks, Scope};
use evictcast_net::cluster::objects;
use evictcast_node::discover::settings::Overrides;
use evictcast_node::findings::FindingId;
pub use overview::{Overview, RecentLosses};

pub struct Options {
    pub names: Vec<String>,
    pub selector: Option<String>,
    /// Only this namespace's workloads are listed.
    pub namespace: Option<String>,
    pub overrides: Overrides,
    pub silence: Vec<FindingId>,
}

/// Ctrl-C ends the sweep, and gives what is known by then.
pub async fn run(api: &Api, options: Options) -> Result<Overview, Failure> {
    let options = Arc::new(options);
    api.progress
        .during(async {
            api.progress.set("Listing the nodes.".to_owned());
            let nodes = select(api, &options.names, options.selector.as_deref()).await?;
            sweep::run(api, nodes, &options).await
        })
        .await
}

/// The nodes with these names, or else all that have these labels.
pub(crate) async fn select(
    api: &Api,
    names: &[String],
    selector: Option<&str>,
) -> Result<Vec<NodeObject>, Failure> {
    let mut nodes = Vec::new();
    for name in names {
        nodes.push(objects::node(api, name).await?);
    }
    if names.is_empty() {
        let scope = Scope {
            namespace: None,
            selector: selector.map(str::to_owned),
        };
        Chunks::new(api, &scope, "")
            .for_each(|node| nodes.push(node))
            .await?;
    }
    nodes.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
    nodes.dedup_by(|a, b| a.metadata.name == b.metadata.name);
    match (selector, nodes.is_empty()) {
        (_, false) => Ok(nodes),
        (Some(selector), true) => Err(api.failure(format!(
            "has no node with the labels {selector}; `kubectl get nodes --show-labels` lists them"
        ))),
        (None, true) => Err(api.failure("has no nodes; check the context")),
    }
}
