//! What a Prometheus-compatible server has of each node: its settings, its signals and its pods.
//! All of our PromQL is in this module.

pub mod cluster;
pub(crate) mod columns;
pub(crate) mod deaths;
pub(crate) mod figures;
pub mod labels;
mod nodes;
pub mod parallel;
mod past;
pub(crate) mod pods;
pub(crate) mod settings;
mod stand_ins;
mod targets;

use evictcast_net::http::HttpClient;
use evictcast_net::prometheus::QuerySession;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::matcher::Matcher;
use evictcast_net::prometheus::series::Grid;
use evictcast_node::discover::settings::Overrides;
pub use nodes::{NodeList, NodeLookupError, ScrapedNode};
pub use past::NodePast;
pub use stand_ins::Directories;

/// A server, and what the user has said about the nodes that it holds.
pub struct Prometheus {
    pub client: HttpClient,
    pub matchers: Vec<Matcher>,
    pub directories: Directories,
    /// The settings of a node that has no agent to tell them.
    pub current: Overrides,
}

impl Prometheus {
    pub(crate) fn session(&self) -> QuerySession<'_> {
        QuerySession::new(&self.client)
    }

    /// The user's matchers, each after a comma.
    pub(crate) fn narrowing(&self) -> String {
        nodes::after_commas(&self.matchers)
    }

    /// The nodes that the server had in this time. Every command finds its nodes here.
    pub fn nodes(&self, grid: Grid) -> Result<NodeList, QueryError> {
        let session = self.session();
        let nodes = nodes::find(&session, &self.matchers, grid)?;
        Ok(NodeList {
            nodes,
            warnings: session.into_warnings(),
        })
    }
}
