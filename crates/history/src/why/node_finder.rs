//! Finds the nodes of deaths in Prometheus, whose list of nodes is asked for only once.

use std::collections::BTreeSet;

use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::series::Grid;
use evictcast_node::deaths::{LOOK_BACK, SKEW};

use super::case::Case;
use crate::prometheus::{NodeList, NodeLookupError, Prometheus, ScrapedNode};

pub(super) struct NodeFinder {
    /// It takes in the hour before each death.
    times: Grid,
    list: Option<NodeList>,
}

impl NodeFinder {
    /// `known` is the node of all the deaths, if the caller has found it already.
    pub(super) fn new(cases: &[Case], known: Option<&ScrapedNode>) -> Self {
        let seconds = || cases.iter().filter_map(|case| case.death.second());
        let first = seconds().min().unwrap_or(0);
        let last = seconds().max().unwrap_or(0);
        Self {
            times: Grid::between(first - LOOK_BACK, last + SKEW, 1),
            list: known.map(|node| NodeList {
                nodes: vec![node.clone()],
                warnings: BTreeSet::new(),
            }),
        }
    }

    /// `None` if several clusters have a node of this name.
    pub(super) fn find(
        &mut self,
        prometheus: &Prometheus,
        name: &str,
    ) -> Result<Option<ScrapedNode>, QueryError> {
        let list = match self.list.take() {
            Some(list) => list,
            None => prometheus.nodes(self.times)?,
        };
        Ok(match self.list.insert(list).named(name) {
            Ok(node) => Some(node.clone()),
            Err(NodeLookupError::NoNodes | NodeLookupError::NotFound { .. }) => {
                let mut node = ScrapedNode::unscraped(name);
                node.fall_back_on_pods(&prometheus.narrowing());
                Some(node)
            }
            Err(NodeLookupError::Ambiguous { .. }) => None,
        })
    }

    /// What the server said was missing from its list.
    pub(super) fn into_warnings(self) -> BTreeSet<String> {
        self.list.map(|list| list.warnings).unwrap_or_default()
    }
}
