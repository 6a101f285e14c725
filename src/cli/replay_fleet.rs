//! `evictcast replay --prometheus`.

use std::collections::BTreeSet;

use evictcast_signals::closest;
use jiff::Timestamp;
use serde_json::json;

use super::fleet::FleetArgs;
use super::fleet::no_data;
use super::run_files::Files;
use super::targets::Documents;
use evictcast_agent::cli::shared::Shared;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::progress::Progress;
use evictcast_formats::base::text::count;
use evictcast_formats::base::window::Window;
use evictcast_history::prometheus::Fleet;
use evictcast_history::prometheus::FleetNode;
use evictcast_history::replay::fleet::compare;
use evictcast_history::replay::fleet::result::FleetResult;
use evictcast_history::replay::fleet::result::NodeError;
use evictcast_history::replay::gate::FailOn;
use evictcast_history::replay::gate::Gate;
use evictcast_history::replay::node::NodeReplay;
use evictcast_history::why::timeline::name_pods;
use evictcast_node::model::run::Run;

pub fn all_nodes(
    args: &FleetArgs,
    fleet: &Fleet,
    fail_on: &[FailOn],
    documents: Documents,
    shared: &Shared,
) -> Result<(), Failure> {
    let (found, warnings) = args.nodes(fleet)?;
    let progress = Progress::new();
    for settings in [&fleet.current, &fleet.changes] {
        settings.notes(&settings.policy()).into_iter().for_each(|note| progress.notice(note));
    }
    progress.notice(format_args!("Replaying {}.", count(found.len(), "node")));
    let show = |done| progress.show(format_args!("Replayed {done} of {} nodes.", found.len()));
    let nodes = compare(fleet, &found, args.concurrency.into(), show);
    drop(progress);
    for node in &nodes {
        if let Some(NodeError::Refused(refusal)) = &node.error {
            return Failure::if_refused([refusal]);
        }
    }
    let result = FleetResult::new(fleet.grid, nodes, warnings, !fleet.changes.is_empty());
    if result.nodes.iter().all(|node| node.impact.is_none() && node.error.is_none()) {
        return Err(no_data(fleet));
    }
    let gate = Gate::of_fleet(fail_on, &result);
    let (document, mut json) = (result.document(&gate.sentences()), json!(result));
    json["failed"] = gate.sentences().into();
    shared.output.print(|| document.text(), || json)?;
    documents.save(&document, "Replay of the fleet")?;
    gate.close(result.verdict().gate())
}

pub fn one_node(
    args: &FleetArgs,
    fleet: &Fleet,
    name: &str,
    files: &mut Files,
) -> Result<Run, Failure> {
    let (found, _) = args.nodes(fleet)?;
    let is_it = |node: &&FleetNode| {
        node.name == name || node.name.split_once('/').is_some_and(|(_, rest)| rest == name)
    };
    let node = match found.iter().filter(is_it).collect::<Vec<_>>()[..] {
        [only] => only,
        [] if found.is_empty() => return Err(no_data(fleet)),
        [] => {
            let example = closest(name, found.iter().map(|node| node.name.as_str()))
                .unwrap_or(&found[0].name);
            return Err(Failure::Input(format!(
                "the server has no node {name:?} in that time; one that it does have is {example:?}"
            )));
        }
        [first, ..] => {
            return Err(Failure::Input(format!(
                "several clusters have a node {name:?}; name one, such as {:?}",
                first.name
            )));
        }
    };
    let everything = Window { since: Timestamp::MIN, until: Timestamp::MAX };
    let mut replay = NodeReplay::new(&node.name, everything, &fleet.changes);
    let notes = fleet.replay_node(node, |entry| {
        replay.take(entry, &mut |at, sample, assessment| files.observe(at, sample, assessment))
    });
    let notes = notes.map_err(Failure::Environment)?;
    let mut run = replay.finish()?;
    run.notes.extend(notes);
    name_pods(&mut run, fleet, node.parts().1);
    if !fleet.changes.is_empty() {
        // The gate is the fleet's, for a fleet of one.
        let result = FleetResult::new(
            fleet.grid,
            compare(fleet, std::slice::from_ref(node), 1, |_| {}),
            BTreeSet::new(),
            true,
        );
        run.refusal = run
            .refusal
            .take()
            .or_else(|| result.impacts().find_map(|(_, impact)| impact.refusal.clone()));
        run.is_change_unchecked = !result.not_checked.is_empty();
        if run.is_change_unchecked && run.missing.is_empty() {
            run.missing.push(result.first_shortfall(true));
        }
    }
    Ok(run)
}
