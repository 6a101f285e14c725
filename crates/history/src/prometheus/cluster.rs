//! What the cluster adds to a fleet: which nodes have some labels, and the settings that each has
//! now.

use std::collections::BTreeMap;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::kube::node::NodeObject;
use evictcast_net::cluster::Cluster;
use evictcast_net::cluster::chunks::{Chunks, Scope};
use evictcast_net::cluster::proxy::ask_policy;
use evictcast_net::kubelet::KubeletError;
use evictcast_signals::Policy;
use futures_util::StreamExt;

/// How many kubelets are asked at once.
const AT_ONCE: usize = 16;

/// By node, its settings or why its kubelet did not give them.
pub fn policies(
    cluster: &Cluster,
    selector: Option<&str>,
) -> Result<BTreeMap<String, Result<Policy, KubeletError>>, Failure> {
    let api = &cluster.api;
    let scope = Scope {
        namespace: None,
        selector: selector.map(str::to_owned),
    };
    cluster.wait(async {
        let mut chunks = Chunks::<NodeObject>::new(api, &scope, "");
        let mut found = BTreeMap::new();
        while let Some(chunk) = chunks.next().await? {
            let answers = chunk.items.iter().map(|(node, _)| async move {
                (node.metadata.name.clone(), ask_policy(api, node).await)
            });
            found.extend(
                futures_util::stream::iter(answers)
                    .buffer_unordered(AT_ONCE)
                    .collect::<Vec<_>>()
                    .await,
            );
        }
        Ok(found)
    })
}
