//! One reading of a pod's use, as `kubectl top` gets it from metrics-server.

use evictcast_signals::Quantity;
use serde::Deserialize;

use super::pod::Metadata;
use super::pod_spec::Resources;

#[derive(Deserialize)]
pub struct PodMetrics {
    pub metadata: Metadata,
    #[serde(default)]
    containers: Vec<ContainerMetrics>,
}

#[derive(Deserialize)]
struct ContainerMetrics {
    name: String,
    usage: Resources,
}

impl PodMetrics {
    /// Each container's name, with its working set.
    pub fn memory(&self) -> impl Iterator<Item = (&str, i64)> {
        self.containers.iter().filter_map(|container| {
            let used = evictcast_signals::Resources::from(container.usage).memory;
            Some((container.name.as_str(), used.map(Quantity::value)?))
        })
    }
}
