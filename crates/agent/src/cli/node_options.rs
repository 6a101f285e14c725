//! What the command line adds to discovery: overrides, and a kubelet to ask.

use std::sync::Arc;

use evictcast_net::http::HttpClient;
use evictcast_node::discover::settings::Overrides;

#[derive(Clone, Default)]
pub struct NodeOptions {
    pub overrides: Overrides,
    pub client: Option<Arc<HttpClient>>,
}
