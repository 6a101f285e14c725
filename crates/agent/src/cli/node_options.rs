//! What the command line adds to discovery: overrides, and a kubelet to ask.

use std::sync::Arc;

use evictcast_net::http::HttpClient;
use evictcast_node::discover::serving_certificates;
use evictcast_node::discover::settings::Overrides;
use evictcast_node::host::Host;
use evictcast_node::host::processes::Processes;

#[derive(Clone, Default)]
pub struct NodeOptions {
    pub overrides: Overrides,
    pub client: Option<Arc<HttpClient>>,
}

impl NodeOptions {
    /// Lets the client verify the kubelet by the certificates on its host, unless the user has said
    /// whom to trust.
    pub fn find_certificates(&self, host: &Host, processes: impl FnOnce() -> Processes) {
        if let Some(client) = &self.client
            && let Some(found) = &client.access.tls.found
        {
            found.replace(serving_certificates::find(host, &processes()));
        }
    }
}
