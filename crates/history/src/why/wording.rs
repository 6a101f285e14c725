//! The parts of the answer about one death, and the words that several of them use.

use evictcast_signals::Resource;

use super::case::Evidence;
use evictcast_formats::kube::message::starved_resource;
use evictcast_formats::storage::death::Death;

#[derive(Default)]
pub struct Account {
    pub headline: String,
    pub cause: Vec<String>,
    pub why_this_pod: Vec<String>,
    pub advice: Vec<String>,
    pub evidence: Vec<Evidence>,
    /// What cannot be known, each with the source that would have told.
    pub unknown: Vec<String>,
}

pub fn node_name(death: &Death) -> String {
    death.node.as_ref().map_or("its node".to_owned(), |node| format!("node {node}"))
}

pub fn resource_of(death: &Death) -> Option<Resource> {
    death.resource.as_deref().and_then(starved_resource)
}
