//! Replays every node that a Prometheus-compatible server knows, under the present and the proposed
//! settings.

use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::series::Grid;
use evictcast_node::discover::settings::Overrides;
use impact::ImpactBuilder;
use result::{NodeError, NodeResult};

use crate::prometheus::parallel::for_each_node;
use crate::prometheus::pods::memory_requests;
use crate::prometheus::{NodePast, Prometheus, ScrapedNode, settings};

mod impact;
mod remark;
mod report;
pub mod result;

/// A change of settings, and the past that it is tried on.
pub struct FleetReplay<'a> {
    pub prometheus: &'a Prometheus,
    pub grid: Grid,
    pub changes: &'a Overrides,
}

impl FleetReplay<'_> {
    pub fn compare(
        &self,
        nodes: &[ScrapedNode],
        threads: usize,
        progress: impl FnMut(usize),
    ) -> Vec<NodeResult> {
        let results = for_each_node(nodes, threads, |node| self.compare_one(node), progress);
        results
            .into_iter()
            .map(|(node, result)| result.unwrap_or_else(|why| failed(node, NodeError::Query(why))))
            .collect()
    }

    fn compare_one(&self, node: &ScrapedNode) -> Result<NodeResult, QueryError> {
        let session = self.prometheus.partial_session();
        let past = NodePast::open(self.prometheus, &session, node, self.grid)?;
        let settings_assumed = past.settings.is_assumed();
        let mut builder = ImpactBuilder::new(&past.settings.value, settings_assumed, self.changes);
        if let Some(refusal) = builder.what_if.refusal() {
            return Ok(failed(node, NodeError::Refused(refusal.clone())));
        }
        for figures in past.stretches() {
            builder.play(&figures?);
        }

        let present = builder
            .what_if
            .recorded()
            .player
            .policy
            .reserved_millicores();
        let proposed = builder
            .what_if
            .proposed()
            .player
            .policy
            .reserved_millicores();
        let mut impact = builder.finish();
        // Every node has one core at least, so a reservation up to that needs no check.
        if let Some(impact) = &mut impact
            && proposed > present
            && proposed > 1000
        {
            match settings::cores(&session, node, self.grid)? {
                None => impact.lacks_cores = true,
                Some(cores) if proposed > cores.saturating_mul(1000) => {
                    let reserved = proposed as f64 / 1000.0;
                    impact.refusal.get_or_insert(format!(
                        "its kubelet would not start: the reservations keep back {reserved} \
                         cores, and the node has {cores}"
                    ));
                }
                Some(_) => {}
            }
        }
        if let Some(impact) = &mut impact
            && impact.allocatable_memory_change < Some(0)
            && let Some(room) = impact.allocatable_memory
        {
            let requests = memory_requests(self.prometheus, &[node], self.grid.end())?;
            impact.requests_no_longer_fit =
                requests.into_iter().flatten().fold(0, i64::saturating_add) > room;
        }
        Ok(NodeResult {
            node: node.name.clone(),
            error: None,
            is_present: node.is_present,
            settings_assumed,
            warnings: session.into_warnings(),
            impact,
        })
    }
}

fn failed(node: &ScrapedNode, error: NodeError) -> NodeResult {
    NodeResult {
        node: node.name.clone(),
        error: Some(error),
        ..NodeResult::default()
    }
}
