//! What the API server says now of the nodes on which pods have died.

use std::collections::BTreeMap;

use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::node::{NodeObject, Room};

use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_net::cluster::api::Api;

use evictcast_net::cluster::proxy::{ask_kubelet, ask_policy};
use evictcast_net::cluster::{Cluster, objects};
use evictcast_net::kubelet::{SUMMARY, parse_summary};
use evictcast_node::deaths::signal::NodeAtDeath;

use super::cluster::for_each;

/// What is asked of a node besides its object.
#[derive(Clone, Copy, Default)]
pub(crate) struct Wanted {
    pub thresholds: bool,
    pub pods: bool,
}

/// A part is `None` if it was not wanted.
pub(crate) struct NodeNow {
    pub room: Room,
    pub kubelet: Option<Result<NodeAtDeath, Unknown>>,
    pub pods: Option<Result<Vec<ListedPod>, Unknown>>,
}

pub(crate) fn fetch(
    cluster: &Cluster,
    wanted: BTreeMap<String, Wanted>,
) -> BTreeMap<String, NodeNow> {
    let api = &cluster.api;
    let answers = for_each(cluster, wanted, async |(name, wanted)| {
        let node = objects::node(api, &name).await;
        let mut now = NodeNow {
            room: node.as_ref().map(NodeObject::room).unwrap_or_default(),
            kubelet: None,
            pods: None,
        };
        if wanted.thresholds {
            now.kubelet = Some(match &node {
                Ok(node) => kubelet(api, node).await,
                Err(why) => Err(Unknown::unreadable(why)),
            });
        }
        if wanted.pods {
            now.pods = Some(
                objects::pods_on(api, &name)
                    .await
                    .map_err(Unknown::unreadable),
            );
        }
        (name, now)
    });
    answers.into_iter().collect()
}

/// The thresholds and the capacities that a node has now.
async fn kubelet(api: &Api, node: &NodeObject) -> Result<NodeAtDeath, Unknown> {
    let policy = ask_policy(api, node).await?;
    // Without a summary, only a threshold that is no percentage can be compared with the message.
    let summary = ask_kubelet(api, node, SUMMARY).await;
    let summary = summary
        .and_then(|body| parse_summary(&body))
        .unwrap_or_default();
    Ok(NodeAtDeath {
        thresholds: policy.thresholds(summary.layout),
        capacities: summary
            .sample
            .observations()
            .map(|(signal, seen)| (signal, seen.capacity))
            .collect(),
        ..NodeAtDeath::default()
    })
}
