//! `agent --unpublish`: takes our conditions off the Nodes, which would otherwise keep them for
//! ever.

use evictcast_formats::base::failure::Failure;
use evictcast_formats::kube::node::NodeObject;
use evictcast_net::cluster::api::Api;
use evictcast_net::cluster::chunks::{Chunks, Scope};
use hyper::StatusCode;
use serde_json::json;

use super::conditions::TYPES;

/// Returns the names of the Nodes that had them.
pub(crate) async fn remove(api: &Api, only: Option<&str>) -> Result<Vec<String>, Failure> {
    let scope = Scope::default();
    let fields = only
        .map(|name| format!("metadata.name={name}"))
        .unwrap_or_default();
    let mut names = Vec::new();
    let note = |node: NodeObject| {
        let has_ours = TYPES.iter().any(|kind| node.condition(kind).is_some());
        if has_ours {
            names.push(node.metadata.name);
        }
    };
    Chunks::new(api, &scope, &fields).for_each(note).await?;
    let patch = json!({
        "status": {"conditions": TYPES.map(|kind| json!({"type": kind, "$patch": "delete"}))},
    });
    for name in &names {
        let answer = api
            .patch(&format!("/api/v1/nodes/{name}/status"), &patch)
            .await?;
        if !answer.status.is_success() && answer.status != StatusCode::NOT_FOUND {
            return Err(api.failure(format!(
                "would not patch the Node {name}: {}",
                answer.description()
            )));
        }
    }
    Ok(names)
}
