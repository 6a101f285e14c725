//! Reads nodes' histories from Prometheus, a recording or a CSV file.

use std::collections::BTreeMap;

use evictcast_signals::Policy;
use evictcast_signals::Resource;
use evictcast_signals::Signal;

use super::history::NodeHistory;
use super::proposal::Proposal;
use crate::prometheus::Fleet;
use crate::prometheus::FleetNode;
use crate::prometheus::columns::whole;
use evictcast_formats::base::window::Window;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::storage::entry::Entry;
use evictcast_formats::storage::recording::read::Recording;
use evictcast_formats::storage::series::CsvSeries;
use evictcast_net::prometheus::matcher::any_of;
use evictcast_node::discover::settings::Overrides;

/// --current-config, as it would be on this node.
fn given(current: &Overrides, known: &Policy, memory: Option<i64>) -> Option<Policy> {
    let mut config = current.config.as_ref()?.on_node_with(known);
    config.node_memory = memory;
    Some(
        Overrides {
            config: Some(config),
            version: current.version.or(Some(known.version())),
            ..Overrides::default()
        }
        .policy(),
    )
}

fn finish(mut node: NodeHistory, current: &Overrides) -> Option<NodeHistory> {
    if let Some(policy) = given(current, &node.policy, node.capacity(Signal::Memory)) {
        (node.policy, node.is_assumed) = (policy, false);
    }
    node.finish()
}

/// `None` if the server has no figures for the node.
pub fn of_prometheus(fleet: &Fleet, node: &FleetNode) -> Result<Option<NodeHistory>, String> {
    let session = fleet.server.session();
    let (epoch, is_assumed) = fleet.start(&session, node)?;
    let policy = node.policy.clone().unwrap_or_else(|| epoch.settings.policy());
    let mut history =
        NodeHistory::new(node.name.clone(), policy, is_assumed, epoch.settings.layout);
    for figures in fleet.stretches(&session, node, (&epoch, is_assumed)) {
        let figures = figures?;
        (0..figures.grid.points)
            .filter(|index| figures.has(*index))
            .for_each(|index| history.observe(figures.grid.time(index), &figures.sample(index)));
    }
    match session.into_warnings().first() {
        Some(warning) => Err(format!("the answer is partial: {warning}")),
        // What a kubelet says of itself outranks the user's file.
        None if node.policy.is_some() => Ok(history.finish()),
        None => Ok(finish(history, &fleet.current)),
    }
}

pub fn of_recording(
    name: &str,
    recording: &Recording,
    window: Window,
    current: &Overrides,
    damage: &mut Vec<String>,
) -> Option<NodeHistory> {
    let mut history = NodeHistory::new(name.to_owned(), current.policy(), true, None);
    for entry in recording.entries(damage) {
        match entry {
            Entry::Settings(epoch) if epoch.settings.doubt.is_none() => {
                (history.policy, history.layout, history.is_assumed) = (
                    Policy::merge(&epoch.settings.layers(current.version, false)),
                    epoch.settings.layout,
                    false,
                );
                history.name =
                    Some(epoch.node).filter(|node| !node.is_empty()).unwrap_or(history.name);
            }
            Entry::Sample(timed) if window.holds(timed.time) => {
                // Of older times only the passes are left, each with the lowest figures since the last.
                timed.dip.iter().for_each(|dip| history.observe(timed.time.as_second() - 1, dip));
                history.observe(timed.time.as_second(), &timed.sample);
            }
            Entry::Pods(time, round) if window.holds(time) => {
                history.oom_kills +=
                    round.deaths.iter().filter(|death| death.cause == DeathCause::OomNode).count()
            }
            _ => {}
        }
    }
    finish(history, current)
}

pub fn of_series(
    name: &str,
    series: &CsvSeries,
    window: Option<Window>,
    current: &Overrides,
) -> Option<NodeHistory> {
    let mut history =
        NodeHistory::new(name.to_owned(), current.policy(), true, Some(series.layout()));
    let is_wanted = |offset| {
        window.is_none_or(|window| {
            series
                .start
                .and_then(|start| start.checked_add::<std::time::Duration>(offset).ok())
                .is_some_and(|time| window.holds(time))
        })
    };
    series
        .samples()
        .filter(|(offset, _)| is_wanted(*offset))
        .for_each(|(offset, sample)| history.observe(offset.as_secs().cast_signed(), &sample));
    finish(history, current)
}

/// How many of the pods that run now would have to move, the largest first. `None` if their requests are not known.
pub fn pods_displaced(fleet: &Fleet, proposal: &Proposal) -> Option<usize> {
    let (session, narrowing, mut displaced, mut is_known) =
        (fleet.server.session(), fleet.narrowing(), 0, false);
    let own_name = |node: &NodeHistory| node.name.rsplit('/').next().unwrap_or_default().to_owned();
    for batch in proposal.nodes.chunks(50) {
        let names = Vec::from_iter(batch.iter().map(own_name));
        let requests = format!(
            r#"kube_pod_container_resource_requests{{{},resource="memory"{narrowing}}}"#,
            any_of("node", names.iter().map(String::as_str))
        );
        let query = format!(
            r#"sum by (node, namespace, pod) (max by (node, namespace, pod, container) ({requests})) unless on (namespace, pod) (kube_pod_status_phase{{phase=~"Failed|Succeeded"{narrowing}}} == 1)"#
        );
        let mut by_node: BTreeMap<String, Vec<i64>> = BTreeMap::new();
        for series in session.instant(&query, fleet.grid.end()).ok()? {
            by_node
                .entry(series.label("node").to_owned())
                .or_default()
                .push(whole(series.value?.1));
        }
        is_known |= !by_node.is_empty();
        for node in batch {
            let room = proposal
                .proposed
                .allocatable(Resource::Memory, node.capacity(Signal::Memory)?, 0)
                .allocatable;
            let mut requests = by_node.remove(&own_name(node)).unwrap_or_default();
            requests.sort_unstable();
            while requests.iter().fold(0_i64, |sum, request| sum.saturating_add(*request)) > room
                && requests.pop().is_some()
            {
                displaced += 1;
            }
        }
    }
    is_known.then_some(displaced)
}
