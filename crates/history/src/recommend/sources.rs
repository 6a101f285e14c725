//! Reads nodes' histories from Prometheus, a recording or a CSV file.

use evictcast_formats::base::window::Window;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::storage::death::Death;
use evictcast_formats::storage::entry::Entry;
use evictcast_formats::storage::recording::error::Damage;
use evictcast_formats::storage::recording::read::Recording;
use evictcast_formats::storage::series::CsvSeries;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::series::Grid;
use evictcast_node::discover::settings::Overrides;
use evictcast_signals::{Layout, Resource, Signal};

use super::causes::{EpisodeCause, RecordedCause};
use super::history::{LoadHistory, Pass};
use super::proposal::Proposal;
use crate::present_settings::{KeptBack, NodeFigures, PresentSettings, ToldSettings};
use crate::prometheus::pods::memory_requests;
use crate::prometheus::{NodePast, Prometheus, ScrapedNode};

/// Gives a history that came from a file its settings, now that its figures are known.
fn finish(mut node: LoadHistory, told: ToldSettings, current: &Overrides) -> Option<LoadHistory> {
    let memory = node.capacity(Signal::Memory);
    let for_pods = node.capacity(Signal::AllocatableMemory);
    // A kubelet that does not hold its pods to the reservations keeps nothing back from them, so a
    // difference of zero shows nothing.
    let kept = memory
        .zip(for_pods)
        .map(|(memory, for_pods)| memory.saturating_sub(for_pods));
    let kept_back = kept.filter(|kept| *kept > 0).map(KeptBack::Reservations);
    node.present = PresentSettings::new(
        told,
        NodeFigures {
            version: None,
            memory,
            kept_back,
        },
        current,
    );
    node.finish()
}

fn of_file(name: &str, layout: Option<Layout>, current: &Overrides) -> LoadHistory {
    let present = PresentSettings::new(ToldSettings::Nothing, NodeFigures::default(), current);
    LoadHistory::new(name.to_owned(), present, layout)
}

/// `None` if the server has no figures for the node.
pub fn of_prometheus(
    prometheus: &Prometheus,
    node: &ScrapedNode,
    grid: Grid,
) -> Result<Option<LoadHistory>, QueryError> {
    let session = prometheus.session();
    let past = NodePast::open(prometheus, &session, node, grid)?;
    let layout = past.settings.value.settings.layout;
    let mut history = LoadHistory::new(node.name.clone(), past.present.clone(), layout);
    history.scraped = Some(node.clone());
    for figures in past.stretches() {
        let figures = figures?;
        for index in figures.indices() {
            history.observe(
                figures.grid.time(index),
                &figures.sample(index),
                Pass::Known(true),
            );
        }
    }
    let has_stopped = history.times.last().is_none_or(|last| *last < grid.end());
    history.has_gone = !node.is_present && has_stopped;
    Ok(history.finish())
}

pub fn of_recording(
    name: &str,
    recording: &Recording,
    window: Window,
    current: &Overrides,
    damage: &mut Vec<Damage>,
) -> Option<LoadHistory> {
    let mut history = of_file(name, None, current);
    let mut told = ToldSettings::Nothing;
    for entry in recording.entries(damage) {
        match entry {
            Entry::Settings(epoch) if epoch.settings.doubt.is_none() => {
                told = ToldSettings::Recording((*epoch.settings).clone());
                history.layout = epoch.settings.layout;
                if !epoch.node.is_empty() {
                    history.name = epoch.node;
                }
            }
            Entry::Sample(timed) if window.holds(timed.time) => {
                // Of older times only the passes are left, each with the lowest figures since the
                // last.
                if let Some(dip) = &timed.dip {
                    history.observe(timed.time.as_second() - 1, dip, Pass::Known(false));
                }
                history.observe(
                    timed.time.as_second(),
                    &timed.sample,
                    Pass::Known(timed.is_pass),
                );
            }
            Entry::Pods(time, round) if window.holds(time) => {
                for death in &round.deaths {
                    note_death(&mut history, death);
                }
            }
            _ => {}
        }
    }
    finish(history, told, current)
}

fn note_death(history: &mut LoadHistory, death: &Death) {
    if death.cause == DeathCause::OomNode {
        history.oom_kills += 1;
    }
    if matches!(death.cause, DeathCause::NodePressure | DeathCause::OomNode)
        && let Some(second) = death.second()
        && let Some(resource) = death.short_resource()
        && let Some(before) = &death.before
        && let Some(signal) = death.signal.or(resource.signals().next())
    {
        let cause = EpisodeCause::of(before, signal);
        history.recorded_causes.push(RecordedCause {
            second,
            resource,
            cause,
        });
    }
}

pub fn of_series(
    name: &str,
    series: &CsvSeries,
    window: Option<Window>,
    current: &Overrides,
) -> Option<LoadHistory> {
    let mut history = of_file(name, Some(series.layout()), current);
    let is_wanted = |offset| {
        window.is_none_or(|window| {
            series
                .start
                .and_then(|start| start.checked_add::<std::time::Duration>(offset).ok())
                .is_some_and(|time| window.holds(time))
        })
    };
    history.is_dated = series.start.is_some();
    let start = series.start.map_or(0, jiff::Timestamp::as_second);
    for (offset, sample) in series.samples().filter(|(offset, _)| is_wanted(*offset)) {
        let second = start.saturating_add(offset.as_secs().cast_signed());
        history.observe(second, &sample, Pass::Unknown);
    }
    finish(history, ToldSettings::Nothing, current)
}

/// How many of the pods that run now would have to move, the largest first. `None` if their
/// requests are not known.
pub(super) fn pods_displaced(
    prometheus: &Prometheus,
    time: i64,
    proposal: &Proposal,
) -> Option<usize> {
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
            let (_, room) = proposal.allocatable(node, Resource::Memory)?;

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
