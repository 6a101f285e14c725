//! Replays every node that a Prometheus-compatible server knows, under the present and the proposed settings.

mod impact;
mod report;
pub mod result;

use crate::prometheus::Fleet;
use crate::prometheus::FleetNode;
use crate::prometheus::settings;
use impact::ImpactBuilder;
use result::NodeError;
use result::NodeResult;

pub fn compare(
    fleet: &Fleet,
    nodes: &[FleetNode],
    threads: usize,
    progress: impl FnMut(usize),
) -> Vec<NodeResult> {
    let results =
        Fleet::each(nodes, threads, |node| compare_one(fleet, node), progress).into_iter();
    results
        .map(|(node, result)| result.unwrap_or_else(|why| failed(node, NodeError::Query(why))))
        .collect()
}

fn failed(node: &FleetNode, error: NodeError) -> NodeResult {
    NodeResult { node: node.name.clone(), error: Some(error), ..NodeResult::default() }
}

fn compare_one(fleet: &Fleet, node: &FleetNode) -> Result<NodeResult, String> {
    let session = fleet.server.session();
    let (epoch, settings_assumed) = fleet.start(&session, node)?;
    let mut builder = ImpactBuilder::new(&epoch, settings_assumed, &fleet.changes);
    if let Some(refusal) = builder.what_if.refusal() {
        return Ok(failed(node, NodeError::Refused(refusal.clone())));
    }
    for figures in fleet.stretches(&session, node, (&epoch, settings_assumed)) {
        builder.play(&figures?);
    }
    let reserved = builder.what_if.pair()[1].player.policy.reserved_millicores();
    let is_raised = reserved > builder.what_if.pair()[0].player.policy.reserved_millicores();
    let mut impact = builder.finish();
    // Every node has one core at least.
    if let Some(impact) = impact.as_mut().filter(|_| is_raised && reserved > 1000) {
        let cores = settings::cores(&session, node, fleet.grid)?;
        impact.lacks_cores = cores.is_none();
        let refusal = cores.filter(|cores| reserved > cores.saturating_mul(1000)).map(|cores| {
        format!("its kubelet would not start: the reservations keep back {} cores, and the node has {cores}", reserved as f64 / 1000.0)
    });
        impact.refusal = impact.refusal.take().or(refusal);
    }
    let warnings = session.into_warnings();
    Ok(NodeResult {
        node: node.name.clone(),
        error: None,
        is_present: node.is_present,
        settings_assumed,
        warnings,
        impact,
    })
}
