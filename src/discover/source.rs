//! What the command line adds to discovery: overrides, and a kubelet to ask.

use super::settings::Overrides;
use crate::clients::kubelet::Client;

#[derive(Clone, Debug, Default)]
pub struct NodeSource {
    pub overrides: Overrides,
    pub client: Option<Client>,
}
