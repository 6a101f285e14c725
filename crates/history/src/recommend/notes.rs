//! What a proposal leaves out, and what it assumes.

use evictcast_formats::base::text::{bytes, count, list, span_of};
use evictcast_formats::platform::Platform;
use evictcast_signals::{Key, Quantity, Resource};

use super::gate::Objection;
use super::proposal::{HeldBack, Proposal};
use crate::present_settings::{ReservationSplit, memory_under};

/// A sentence for each change that the rules ask for, and that is not proposed.
pub(super) fn held_back(proposal: &Proposal) -> Vec<String> {
    let present = &proposal.present;
    let mut sentences = Vec::new();
    for HeldBack { draft, objection } in &proposal.held_back {
        let changes = draft.changes();
        let Some((_, first)) = changes.first() else {
            continue;
        };
        let mut wanted = list(
            changes
                .iter()
                .map(|(name, change)| format!("{name} should be {}", change.value)),
        );
        if matches!(objection, Objection::ReservationSplitUnknown) {
            let more = first.value.parse().map_or(0, Quantity::value)
                - memory_under(&present.policy, Key::KubeReserved);
            wanted = format!(
                "The nodes reserve {} of memory, and should reserve {} more",
                bytes(present.reserved.value),
                bytes(more)
            );
        }
        sentences.push(format!(
            "{wanted}, since {}. That is held back, because {objection}.",
            first.why
        ));
    }
    let is_for_harm = |held: &HeldBack| matches!(held.objection, Objection::Hurts(_));
    if proposal.oom_kills() > 0 && proposal.held_back.iter().any(is_for_harm) {
        sentences.push(format!(
            "The node's OOM killer struck {}. If you would rather have evictions, make those \
             changes by hand.",
            count(proposal.oom_kills(), "time")
        ));
    }
    sentences
}

pub(super) fn others(proposal: &Proposal, platform: &Platform) -> Vec<String> {
    let mut notes = proposal.notes.clone();
    for finding in &proposal.lasting_warnings {
        notes.push(format!(
            "`doctor` would still warn of {}: {}",
            finding.id.name(),
            finding.message
        ));
    }
    if proposal.changes_reservation() {
        notes.extend(on_reservation(proposal, platform));
    }
    notes.extend(on_file(proposal, platform));
    notes.extend(unseen(proposal));
    notes
}

fn on_reservation(proposal: &Proposal, platform: &Platform) -> Vec<String> {
    let present = &proposal.present;
    let reserved = bytes(present.policy.reserved(Resource::Memory));
    let mut notes = Vec::new();
    if let ReservationSplit::AssumedUnder(key) = present.split {
        notes.push(format!(
            "The {reserved} that the nodes reserve now is assumed to be all {}, as {} sets it.",
            key.name(),
            platform.title
        ));
    }
    if present.reserved.is_assumed() {
        notes.push(
            "Nothing shows what the nodes reserve now. If that is more than is proposed, keep it."
                .to_owned(),
        );
    }
    if platform.sized_reservation() == Some(Key::KubeReserved) {
        notes.push(format!(
            "This kubeReserved.memory replaces the sizing of {} on every instance type that the \
             file applies to.",
            platform.title
        ));
    }
    notes
}

fn on_file(proposal: &Proposal, platform: &Platform) -> Vec<String> {
    let present = &proposal.present;
    let mut notes = Vec::new();
    let repeated = &proposal.file.repeated;
    if !repeated.is_empty() {
        let mut note = format!(
            "The file repeats {}, since {} would drop what a map leaves out.",
            list(repeated),
            platform.title
        );
        if repeated
            .iter()
            .any(|name| present.is_assumed(name.key, &name.entry))
        {
            note += " They have their defaults, so keep your own where they differ.";
        }
        notes.push(note);
    }
    let mut overridden: Vec<Key> = proposal.file.values.keys().map(|name| name.key).collect();
    overridden.dedup();
    overridden.retain(|key| present.set_by_flags.contains(key));
    if !overridden.is_empty() && !platform.writes_flags() {
        notes.push(format!(
            "A flag of the kubelet sets {} now, and outranks this file. Remove that flag, or make \
             the change there.",
            list(overridden.iter().map(|key| key.name()))
        ));
    }
    notes
}

/// What the data could not show.
fn unseen(proposal: &Proposal) -> Vec<String> {
    let mut notes = Vec::new();
    // The kubelet's passes are 10 s apart.
    if let Some(step @ 11..) = proposal.nodes.iter().filter_map(|node| node.step).max() {
        notes.push(format!(
            "The samples are {} apart, so a fall that came and went within seconds is not in \
             them. The agent's --record has every second.",
            span_of(step)
        ));
    }
    // A week's series with a few gaps still counts as a week.
    if proposal.seconds() < 6 * 86_400 {
        notes.push(
            "This is less than a week, so a nightly or weekly peak may be missing.".to_owned(),
        );
    }
    let assumed = proposal
        .nodes
        .iter()
        .filter(|node| node.is_assumed() && !node.has_gone)
        .count();
    if assumed > 0 {
        notes.push(format!(
            "The present settings of {} are assumed. Give them with --current-config or \
             --kubeconfig.",
            count(assumed, "node")
        ));
    }
    notes
}
