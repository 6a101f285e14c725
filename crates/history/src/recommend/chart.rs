//! The one chart that shows why a proposal is made.

use evictcast_report::chart::LineChart;
use evictcast_report::document::{Document, Figure};
use evictcast_signals::{Policy, Resource, Signal};

use super::draft::Draft;
use super::history::LoadHistory;
use super::proposal::Proposal;

/// A curve keeps one point for each of so many slices of its time.
const SLICES: usize = 600;

/// What is drawn of the node that decides.
struct Plot {
    name: String,
    resource: Resource,
    points: Vec<(i64, i64)>,
    is_dated: bool,
    /// What the level is called, and where it is now and under the changes.
    level: &'static str,
    now: Option<i64>,
    wished: Option<i64>,
}

/// Changes that are held back are drawn too, since the reader may still make them.
pub(super) fn add(document: &mut Document, proposal: &Proposal) {
    let held_back = proposal.held_back.iter();
    let wish = held_back.fold(proposal.draft.clone(), |all, held| all.with(&held.draft));
    let is_about_reserving = wish
        .changes()
        .iter()
        .any(|(name, _)| name.is_memory_reservation());
    let plot = if is_about_reserving && proposal.causes.culprits.is_empty() {
        outside_pods(proposal, &wish)
    } else {
        None
    };
    let Some(plot) = plot.or_else(|| shortest_signal(proposal, &wish)) else {
        return;
    };
    let (Some((start, _)), Some((end, _))) = (plot.points.first(), plot.points.last()) else {
        return;
    };

    let values = plot.points.iter().map(|(_, value)| *value);
    let highest = values.chain(plot.now).chain(plot.wished).max().unwrap_or(0);
    let zero = plot.is_dated.then_some(0);
    let mut chart = LineChart::counting_from(zero, plot.resource, *start..=*end, highest);
    if let Some(now) = plot.now {
        chart.add_level("hard", &format!("{} now", plot.level), now);
    }
    if let Some(wished) = plot.wished.filter(|wished| Some(*wished) != plot.now) {
        chart.add_level("good", "should be", wished);
    }
    chart.add_line("pod-0", &plot.name, &plot.points);
    document.figure(chart.finish(&plot.name));
    document.figure(Figure::key([("pod-0", format!("━ {}", plot.name))]));
}

/// The nodes that the figures come from. An outlier would contradict the proposal.
fn usual_nodes(proposal: &Proposal) -> impl Iterator<Item = &LoadHistory> {
    let is_usual = |node: &&LoadHistory| proposal.odd.iter().all(|odd| odd.name != node.name);
    proposal.nodes.iter().filter(is_usual)
}

fn outside_pods(proposal: &Proposal, wish: &Draft) -> Option<Plot> {
    let node = usual_nodes(proposal).max_by_key(|node| node.outside_pods)?;
    let present = &proposal.present.policy;
    let used = |signal, pass| {
        let seen = node.seen(signal, pass, node.present.policy.kept_from_pods())?;
        Some(seen.capacity.saturating_sub(seen.available))
    };
    let outside = |pass| {
        Some(used(Signal::Memory, pass)?.saturating_sub(used(Signal::AllocatableMemory, pass)?))
    };
    let points = thinned(node, outside, i64::saturating_neg);
    (!points.is_empty()).then(|| Plot {
        name: format!("memory in use outside pods on {}", node.name),
        resource: Resource::Memory,
        points,
        is_dated: node.is_dated,
        level: "reserved",
        now: Some(present.reserved(Resource::Memory)),
        wished: Some(wish.applied_to(present).reserved(Resource::Memory)),
    })
}

fn shortest_signal(proposal: &Proposal, wish: &Draft) -> Option<Plot> {
    let of_culprit = match proposal.causes.culprits.first().map(|cause| cause.resource) {
        Some(Resource::Memory) => Some(Signal::Memory),
        Some(Resource::Storage) => Some(Signal::NodefsBytes),
        _ => None,
    };
    let of_change = || {
        wish.changes()
            .into_iter()
            .find_map(|(name, _)| name.signal())
    };
    let mut signals = of_culprit
        .or_else(of_change)
        .into_iter()
        .chain([Signal::Memory]);
    signals.find_map(|signal| {
        let with_lowest = usual_nodes(proposal)
            .filter_map(|node| Some((node.signals.get(&signal)?.lowest, node)));
        let (_, node) = with_lowest.min_by_key(|(lowest, _)| *lowest)?;
        let capacity = node.capacity(signal)?;
        let level = |policy: &Policy| {
            let thresholds = policy.thresholds(node.layout);
            let on_signal = thresholds
                .iter()
                .filter(|it| it.signal() == signal && it.is_hard());
            on_signal.map(|it| it.level(capacity)).max()
        };
        let present = &proposal.present.policy;
        let available = |pass| Some(node.seen(signal, pass, present.kept_from_pods())?.available);
        let points = thinned(node, available, |value| value);
        (!points.is_empty()).then(|| Plot {
            name: format!("{signal} on {}, which came lowest", node.name),
            resource: signal.resource(),
            points,
            is_dated: node.is_dated,
            level: "threshold",
            now: level(present),
            wished: level(&wish.applied_to(present)),
        })
    })
}

/// Each slice keeps the value to which `rank` gives the lowest rank.
fn thinned(
    node: &LoadHistory,
    value_at: impl Fn(usize) -> Option<i64>,
    rank: fn(i64) -> i64,
) -> Vec<(i64, i64)> {
    let passes = node.times.iter().enumerate();
    let all: Vec<(i64, i64)> = passes
        .filter_map(|(pass, at)| Some((*at, value_at(pass)?)))
        .collect();
    let slices = all.chunks(all.len().div_ceil(SLICES).max(1));
    slices
        .filter_map(|slice| slice.iter().min_by_key(|(_, value)| rank(*value)).copied())
        .collect()
}
