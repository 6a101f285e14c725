//! Reads nodes' histories from Prometheus, a recording or a CSV file.

use evictcast_formats::base::window::Window;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::storage::entry::Entry;
use evictcast_formats::storage::recording::error::Damage;
use evictcast_formats::storage::recording::read::Recording;
use evictcast_formats::storage::series::CsvSeries;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::series::Grid;
use evictcast_node::discover::settings::Overrides;
use evictcast_signals::{Policy, Resource, Signal};

use super::history::LoadHistory;
use super::proposal::Proposal;
use crate::prometheus::pods::memory_requests;
use crate::prometheus::{NodePast, Prometheus, ScrapedNode};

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

fn finish(mut node: LoadHistory, current: &Overrides) -> Option<LoadHistory> {
    if let Some(policy) = given(current, &node.policy, node.capacity(Signal::Memory)) {
        node.policy = policy;
        node.is_assumed = false;
    }
    node.finish()
}

/// `None` if the server has no figures for the node.
pub fn of_prometheus(
    prometheus: &Prometheus,
    node: &ScrapedNode,
    grid: Grid,
) -> Result<Option<LoadHistory>, QueryError> {
    let session = prometheus.session();
    let past = NodePast::open(prometheus, &session, node, grid)?;
    let settings = &past.settings.value.settings;
    let policy = node.policy.clone().unwrap_or_else(|| settings.policy());
    let mut history = LoadHistory::new(
        node.name.clone(),
        policy,
        past.settings.is_assumed(),
        settings.layout,
    );
    history.scraped = Some(node.clone());
    for figures in past.stretches() {
        let figures = figures?;
        for index in figures.indices() {
            history.observe(figures.grid.time(index), &figures.sample(index));
        }
    }
    // What a kubelet says of itself outranks the user's file.
    if node.policy.is_some() {
        return Ok(history.finish());
    }
    Ok(finish(history, &prometheus.current))
}

pub fn of_recording(
    name: &str,
    recording: &Recording,
    window: Window,
    current: &Overrides,
    damage: &mut Vec<Damage>,
) -> Option<LoadHistory> {
    let mut history = LoadHistory::new(name.to_owned(), current.policy(), true, None);
    for entry in recording.entries(damage) {
        match entry {
            Entry::Settings(epoch) if epoch.settings.doubt.is_none() => {
                history.policy = Policy::merge(&epoch.settings.layers(current.version, false));
                history.layout = epoch.settings.layout;
                history.is_assumed = false;
                if !epoch.node.is_empty() {
                    history.name = epoch.node;
                }
            }
            Entry::Sample(timed) if window.holds(timed.time) => {
                // Of older times only the passes are left, each with the lowest figures since the
                // last.
                if let Some(dip) = &timed.dip {
                    history.observe(timed.time.as_second() - 1, dip);
                }
                history.observe(timed.time.as_second(), &timed.sample);
            }
            Entry::Pods(time, round) if window.holds(time) => {
                history.oom_kills += round
                    .deaths
                    .iter()
                    .filter(|death| death.cause == DeathCause::OomNode)
                    .count();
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
) -> Option<LoadHistory> {
    let mut history = LoadHistory::new(
        name.to_owned(),
        current.policy(),
        true,
        Some(series.layout()),
    );
    let is_wanted = |offset| {
        window.is_none_or(|window| {
            series
                .start
                .and_then(|start| start.checked_add::<std::time::Duration>(offset).ok())
                .is_some_and(|time| window.holds(time))
        })
    };
    for (offset, sample) in series.samples().filter(|(offset, _)| is_wanted(*offset)) {
        history.observe(offset.as_secs().cast_signed(), &sample);
    }
    finish(history, current)
}

/// How many of the pods that run now would have to move, the largest first. `None` if their
/// requests are not known.
pub fn pods_displaced(prometheus: &Prometheus, time: i64, proposal: &Proposal) -> Option<usize> {
    // So many names keep a query well within the length that servers take.
    const NODES_PER_QUERY: usize = 50;

    let mut displaced = 0;
    let mut is_known = false;
    for batch in proposal.nodes.chunks(NODES_PER_QUERY) {
        let scraped: Option<Vec<&ScrapedNode>> =
            batch.iter().map(|node| node.scraped.as_ref()).collect();
        let by_node = memory_requests(prometheus, &scraped?, time).ok()?;
        for (node, mut requests) in batch.iter().zip(by_node) {
            is_known |= !requests.is_empty();
            let capacity = node.capacity(Signal::Memory)?;
            let room = proposal
                .proposed
                .allocatable(Resource::Memory, capacity, 0)
                .allocatable;

            requests.sort_unstable();
            while requests.iter().copied().fold(0, i64::saturating_add) > room
                && requests.pop().is_some()
            {
                displaced += 1;
            }
        }
    }
    is_known.then_some(displaced)
}
