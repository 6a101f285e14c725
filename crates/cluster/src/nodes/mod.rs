//! `nodes`: every node of a cluster in one sweep through the API server, with the one in most
//! danger first.

mod document;
pub mod json;
mod judge;
mod objects_only;
mod overview;
mod picture;
pub mod reading;
mod rows;
mod sweep;
mod workloads;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use document::document;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::node::NodeObject;
use evictcast_formats::kube::node_name::Prefix;
use evictcast_net::cluster::api::Api;
use evictcast_net::cluster::chunks::{Chunks, Scope};
use evictcast_net::cluster::{objects, proxy};
use evictcast_node::discover::settings::Overrides;
use evictcast_node::findings::FindingId;
use evictcast_node::model::scraped::ScrapedKubelet;
pub use overview::{Overview, RecentLosses};

pub struct Options {
    pub names: Vec<String>,
    pub selector: Option<String>,
    /// Only this namespace's workloads are listed.
    pub namespace: Option<String>,
    pub overrides: Overrides,
    pub silence: Vec<FindingId>,
}

/// By node, what Prometheus has in the place of its kubelet's answers.
#[derive(Default)]
pub struct StandIns {
    pub by_node: BTreeMap<String, Result<ScrapedKubelet, Unknown>>,
    /// Otherwise one is used only where the kubelet may not be asked.
    pub are_preferred: bool,
}

pub async fn list(api: &Api, options: &Options) -> Result<Vec<NodeObject>, Failure> {
    let listing = async {
        api.progress.set("Listing the nodes.".to_owned());
        select(api, &options.names, options.selector.as_deref()).await
    };
    api.progress.during(listing).await
}

/// Whether we may not ask the kubelets, going by one of them.
pub async fn is_proxy_refused(api: &Api, nodes: &[NodeObject]) -> bool {
    let is_usable = |node: &&NodeObject| !node.is_not_ready() && node.why_unsupported().is_none();
    match nodes.iter().find(is_usable) {
        Some(node) => proxy::is_refused(api, &node.metadata.name).await,
        None => false,
    }
}

/// Ctrl-C ends the sweep, and gives what is known by then.
pub async fn run(
    api: &Api,
    nodes: Vec<NodeObject>,
    stand_ins: StandIns,
    options: Options,
) -> Result<Overview, Failure> {
    let options = Arc::new(options);
    api.progress
        .during(sweep::run(api, nodes, stand_ins, &options))
        .await
}

/// The nodes with these names, or else all that have these labels.
pub async fn select(
    api: &Api,
    names: &[String],
    selector: Option<&str>,
) -> Result<Vec<NodeObject>, Failure> {
    let mut nodes = Vec::new();
    for name in names {
        nodes.push(objects::node_by_prefix(api, name, Prefix::Any).await?);
    }
    if names.is_empty() {
        nodes = with_labels(api, selector).await?;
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

async fn with_labels(api: &Api, selector: Option<&str>) -> Result<Vec<NodeObject>, Failure> {
    let scope = Scope {
        namespace: None,
        selector: selector.map(str::to_owned),
    };
    let mut nodes = Vec::new();
    Chunks::new(api, &scope, "")
        .for_each(|node| nodes.push(node))
        .await?;
    Ok(nodes)
}

/// Like [`select`], for a later look, at which some or all may have left the cluster.
pub async fn still_there(api: &Api, options: &Options) -> Result<Vec<NodeObject>, Failure> {
    if options.names.is_empty() {
        return with_labels(api, options.selector.as_deref()).await;
    }
    let mut nodes = Vec::new();
    for name in &options.names {
        nodes.extend(objects::node_if_any(api, name).await?);
    }
    Ok(nodes)
}
