//! What a Prometheus-compatible server has of each node: its settings, its signals and its pods.
//! All of our PromQL is in this module.

pub mod cluster;
pub(crate) mod columns;
pub(crate) mod deaths;
pub mod discovery;
pub(crate) mod figures;
pub(crate) mod kubelet_counters;
pub mod labels;
pub(crate) mod node_history;
mod nodes;
pub mod parallel;
mod past;
pub(crate) mod pods;
mod present;
pub(crate) mod settings;
mod stand_ins;
mod targets;
pub(crate) mod usage;
pub(crate) mod workloads;

use std::time::Duration;

use evictcast_formats::kube::service::ServiceAddress;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::matcher::Matcher;
use evictcast_net::prometheus::series::Grid;
use evictcast_net::prometheus::{PartialAnswers, QueryClient, QuerySession};
use evictcast_node::discover::settings::Overrides;
pub use nodes::{NodeList, NodeLookupError, ScrapedNode};
pub use past::NodePast;
pub(crate) use present::PodDetail;
pub use stand_ins::Directories;

/// A server, and what the user has said about the nodes that it holds.
pub struct Prometheus {
    pub client: QueryClient,
    /// How long to wait for each answer.
    pub time_limit: Duration,
    pub matchers: Vec<Matcher>,
    pub directories: Directories,
    /// The settings of a node that has no agent to tell them.
    pub current: Overrides,
}

impl Prometheus {
    /// `None` if it is reached by a URL.
    pub fn service(&self) -> Option<&ServiceAddress> {
        match &self.client {
            QueryClient::Direct(_) => None,
            QueryClient::ThroughApiServer(service) => Some(&service.address),
        }
    }

    /// Its answers are whole, or else they are errors.
    pub(crate) fn session(&self) -> QuerySession<'_> {
        QuerySession::new(&self.client, self.time_limit, PartialAnswers::Refused)
    }

    /// For a caller that can use a part of an answer, and that reports the session's warnings.
    pub(crate) fn partial_session(&self) -> QuerySession<'_> {
        QuerySession::new(&self.client, self.time_limit, PartialAnswers::Kept)
    }

    /// The user's matchers on series, each after a comma. Those on a node's name are left out,
    /// since most of a pod's series lack that label. They select among [`Self::nodes`].
    pub(crate) fn narrowing(&self) -> String {
        let mut on_series = self.matchers.clone();
        on_series.retain(|matcher| !nodes::names_node(matcher));
        nodes::after_commas(&on_series)
    }

    /// Whether the user has chosen some nodes by name.
    pub(crate) fn selects_nodes(&self) -> bool {
        self.matchers.iter().any(nodes::names_node)
    }

    /// The nodes that the server had in this time. Every command finds its nodes here.
    pub fn nodes(&self, grid: Grid) -> Result<NodeList, QueryError> {
        let session = self.partial_session();
        let nodes = nodes::find(&session, &self.matchers, grid)?;
        Ok(NodeList {
            nodes,
            warnings: session.into_warnings(),
        })
    }
}
