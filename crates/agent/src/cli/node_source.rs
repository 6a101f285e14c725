//! What the command line adds to discovery: overrides, and a kubelet to ask.

use evictcast_net::kubelet::Client;
use evictcast_node::discover::settings::Overrides;

#[derive(Clone, Debug, Default)]
pub struct NodeSource {
    pub overrides: Overrides,
    pub client: Option<Client>,
}
