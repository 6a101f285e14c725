//! Finds the nodes of deaths in Prometheus, whose list of nodes is asked for only once.

use std::collections::BTreeSet;

use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::series::Grid;
use evictcast_node::deaths::{LOOK_BACK, SKEW};

use super::case::Case;
use crate::prometheus::{NodeList, Prometheus, ScrapedNode};

pub(super) struct NodeFinder {
    /// It takes in the hour before each death.
    times: Grid,
    list: Option<Result<NodeList, QueryError>>,
}

impl NodeFinder {
    /// `known` is the node of all the deaths, if the caller has found it already.
    pub(super) fn new(cases: &[Case], known: Option<&ScrapedNode>) -> Self {
        let seconds = || cases.iter().filter_map(|case| case.death.second());
        let first = seconds().min().unwrap_or(0);
        let last = seconds().max().unwrap_or(0);
        Self {
            times: Grid::between(first - LOOK_BACK, last + SKEW, 1),
            list: known.map(|node| {
                Ok(NodeList {
                    nodes: vec![node.clone()],
                    warnings: BTreeSet::new(),
                })
            }),
        }
    }

    /// `None` if several clusters have a node of this name, and `cluster` does not choose one.
    pub(super) fn find(
        &mut self,
        prometheus: &Prometheus,
        name: &str,
        cluster: Option<&String>,
    ) -> Result<Option<ScrapedNode>, QueryError> {
        let times = self.times;
        let list = self.list.get_or_insert_with(|| prometheus.nodes(times));
        let nodes = &list.as_ref().map_err(QueryError::clone)?.nodes;
        let mut named: Vec<&ScrapedNode> =
            nodes.iter().filter(|node| node.own_name == name).collect();
        if let Some(cluster) = cluster {
            named.retain(|node| node.clusters.contains(cluster));
        }
        Ok(match named[..] {
            [only] => Some(only.clone()),
            [] => {
                let mut node = ScrapedNode::unscraped(name);
                node.clusters.extend(cluster.cloned());
                node.by_name += &node.in_cluster();
                node.fall_back_on_pods(&prometheus.narrowing());
                Some(node)
            }
            _ => None,
        })
    }

    /// Whether the list has been asked for, and has the nodes of several clusters.
    pub(super) fn has_several_clusters(&self) -> bool {
        let Some(Ok(list)) = &self.list else {
            return false;
        };
        list.nodes.iter().any(|node| node.name != node.own_name)
    }

    /// What the server said was missing from its list.
    pub(super) fn warnings(&self) -> BTreeSet<String> {
        match &self.list {
            Some(Ok(list)) => list.warnings.clone(),
            _ => BTreeSet::new(),
        }
    }
}
