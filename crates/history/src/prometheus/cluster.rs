//! What the cluster adds to a fleet: which nodes have some labels, and the settings that each has
//! now.

use std::collections::{BTreeMap, BTreeSet};

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::text::count;
use evictcast_formats::kube::node::NodeObject;
use evictcast_net::cluster::Cluster;
use evictcast_net::cluster::chunks::{Chunks, Scope};
use evictcast_net::cluster::proxy::ask_policy;
use evictcast_net::kubelet::KubeletError;
use evictcast_net::prometheus::series::Grid;
use evictcast_signals::Policy;
use futures_util::StreamExt;

use super::labels::{self, SelectorError};
use super::{Prometheus, ScrapedNode};

/// How many kubelets are asked at once.
const AT_ONCE: usize = 16;
/// Two machines of one type differ in memory by less than this share.
const SAME_SIZE: f64 = 0.02;

/// What the user should know of the nodes that the cluster has chosen.
#[derive(Default)]
pub struct ClusterRemarks {
    /// By node, why its kubelet did not give its settings.
    pub unread: BTreeMap<String, KubeletError>,
    /// How many nodes that have gone are only taken to have had the labels.
    pub gone_by_size: usize,
}

impl ClusterRemarks {
    pub fn sentences(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        if let Some(why) = self.unread.values().next() {
            sentences.push(format!(
                "The settings of {} could not be read from the cluster: {why}.",
                count(self.unread.len(), "node")
            ));
        }
        if self.gone_by_size > 0 {
            sentences.push(format!(
                "Prometheus lacks the labels of {} that the cluster no longer has. They are taken \
                 to have been of this pool, since they were of its size.",
                count(self.gone_by_size, "node")
            ));
        }
        sentences
    }
}

/// Keeps the nodes that have these labels or had them, and gives each its kubelet's settings.
pub fn select(
    cluster: &Cluster,
    prometheus: &Prometheus,
    selector: Option<&str>,
    grid: Grid,
    nodes: &mut Vec<ScrapedNode>,
) -> Result<ClusterRemarks, Failure> {
    let policies = policies(cluster, selector)?;
    let (mut living, mut others): (Vec<_>, Vec<_>) = std::mem::take(nodes)
        .into_iter()
        .partition(|node| policies.contains_key(&node.own_name));
    for node in &mut living {
        node.policy = policies[&node.own_name].clone().ok();
    }

    let mut remarks = ClusterRemarks::default();
    let sizes = memory_sizes(prometheus, grid, &others)?;
    let of_same_size = |gone: &ScrapedNode| {
        let size = *sizes.get(&gone.own_name)? as f64;
        living.iter().find(|node| {
            let theirs = sizes.get(&node.own_name);
            node.clusters == gone.clusters
                && theirs.is_some_and(|theirs| (*theirs as f64 - size).abs() <= size * SAME_SIZE)
        })
    };
    if let Some(selector) = selector {
        others.retain(|node| !node.is_present);
        let wanted = labels::parse(selector).map_err(Failure::input)?;
        match prometheus.keep_labelled(&mut others, &wanted, grid) {
            Ok(()) => {}
            Err(SelectorError::NotExported(_)) => {
                others.retain(|gone| of_same_size(gone).is_some());
                remarks.gone_by_size = others.len();
            }
            Err(error) => return Err(Failure::environment(error)),
        }
    }
    // The question is what the pool's present settings would do under the load that such a node
    // had.
    for gone in others.iter_mut().filter(|node| !node.is_present) {
        gone.policy = of_same_size(gone).and_then(|node| node.policy.clone());
    }

    // A node of the pool that the server has never heard of has not been checked.
    let scraped: BTreeSet<String> = living.iter().map(|node| node.own_name.clone()).collect();
    for (name, policy) in policies {
        if selector.is_some() && !scraped.contains(&name) {
            living.push(ScrapedNode::unscraped(&name));
        }
        if let Err(why) = policy {
            remarks.unread.insert(name, why);
        }
    }
    nodes.extend(living.into_iter().chain(others));
    nodes.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(remarks)
}

/// By node, its memory. It is asked for only if one of the `others` has gone.
fn memory_sizes(
    prometheus: &Prometheus,
    grid: Grid,
    others: &[ScrapedNode],
) -> Result<BTreeMap<String, i64>, Failure> {
    if others.iter().all(|node| node.is_present) {
        return Ok(BTreeMap::new());
    }
    let query = format!(
        r#"max by (node) (last_over_time(kube_node_status_capacity{{resource="memory"{}}}[{}s]))"#,
        prometheus.narrowing(),
        grid.seconds()
    );
    let answer = prometheus
        .session()
        .instant(&query, grid.end())
        .map_err(Failure::environment)?;
    Ok(answer
        .iter()
        .filter_map(|series| Some((series.label("node").to_owned(), series.whole_value()?)))
        .collect())
}

/// By node, its settings or why its kubelet did not give them.
fn policies(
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
