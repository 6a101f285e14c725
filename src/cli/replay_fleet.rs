//! `evictcast replay --prometheus`.

use std::collections::BTreeSet;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::progress::Progress;

use evictcast_formats::base::window::Window;
use evictcast_history::prometheus::{NodeList, NodeLookupError};
use evictcast_history::replay::fleet::FleetReplay;
use evictcast_history::replay::fleet::result::{FleetResult, NodeError};
use evictcast_history::replay::from_prometheus;
use evictcast_history::replay::node::NodeReplay;
use evictcast_history::why::timeline::name_pods;
use evictcast_node::model::run::Run;

use super::fleet::{FleetArgs, no_data};
use super::run_files::Files;

pub(super) fn all_nodes(args: &FleetArgs, fleet: &FleetReplay) -> Result<FleetResult, Failure> {
    let (
        NodeList {
            nodes: found,
            warnings,
        },
        _,
    ) = args.nodes(fleet.prometheus, fleet.grid)?;
    let progress = Progress::new();
    for settings in [&fleet.prometheus.current, fleet.changes] {
        for note in settings.notes(&settings.policy()) {
            progress.notice(note);
        }
    }

    let show = |done| progress.show(format_args!("Replayed {done} of {} nodes.", found.len()));
    let nodes = fleet.compare(&found, args.concurrency.into(), show);
    drop(progress);
    for node in &nodes {
        if let Some(NodeError::Refused(refusal)) = &node.error {
            Failure::if_refused([refusal])?;
        }
    }
    let result = FleetResult::new(fleet.grid, nodes, warnings, !fleet.changes.is_empty());
    if result
        .nodes
        .iter()
        .all(|node| node.impact.is_none() && node.error.is_none())
    {
        return Err(no_data(fleet.grid));
    }
    Ok(result)
}

pub(super) fn one_node(
    args: &FleetArgs,
    fleet: &FleetReplay,
    name: &str,
    files: &mut Files,
) -> Result<Run, Failure> {
    let (list, _) = args.nodes(fleet.prometheus, fleet.grid)?;
    let node = match list.named(name) {
        Ok(node) => node,
        Err(NodeLookupError::NoNodes) => return Err(no_data(fleet.grid)),
        Err(error) => return Err(Failure::input(error)),
    };

    let mut replay = NodeReplay::new(&node.name, Window::ALL_TIME, fleet.changes);
    let trust = from_prometheus::entries(fleet.prometheus, node, fleet.grid, |entry| {
        replay.take(entry, &mut |at, sample, assessment| {
            files.observe(at, sample, assessment);
        });
    });
    let notes = trust.map_err(Failure::environment)?.notes;
    let mut run = replay.finish()?;
    run.notes.extend(notes);
    name_pods(&mut run, fleet.prometheus, node, fleet.grid);
    if !fleet.changes.is_empty() {
        // The gate is the fleet's, for a fleet of one.
        let result = FleetResult::new(
            fleet.grid,
            fleet.compare(std::slice::from_ref(node), 1, |_| {}),
            BTreeSet::new(),
            true,
        );
        run.refusal = run.refusal.take().or_else(|| {
            result
                .impacts()
                .find_map(|(_, impact)| impact.refusal.clone())
        });
        run.is_change_unchecked = !result.not_checked.is_empty();
        if run.is_change_unchecked && run.missing.is_empty() {
            run.missing.push(result.first_shortfall(true));
        }
    }
    Ok(run)
}
