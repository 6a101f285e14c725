//! What the command line adds to discovery: overrides, and a kubelet to ask.

use super::settings::Overrides;
use super::{Node, scan};
use crate::clients::kubelet::Client;
use crate::host::Host;

#[derive(Clone, Debug, Default)]
pub struct NodeSource {
    pub overrides: Overrides,
    pub client: Option<Client>,
}

impl NodeSource {
    pub fn discover(&self, host: &Host) -> Node {
        Node::discover(host, &scan(host), &self.overrides, self.client.as_ref().map(Client::ask))
    }
}
