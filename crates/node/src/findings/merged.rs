//! One set of changes that ends every finding, since each round of changes is a rollout.

use std::collections::BTreeMap;

use evictcast_signals::{Key, Sample};

use super::facts::Facts;
use super::fix::{Change, Fix, revised};
use super::{FindingId, RULES, Severity};
use crate::model::node::Node;

/// One fix can bring another finding about, as a new threshold does that lies beyond image GC's.
const ROUNDS: usize = 4;

/// Applies each rule's fix in turn to the settings that the earlier ones left. Fixes that are made
/// side by side would undo each other, since each writes a whole map.
/// Findings that are milder than `least` are left as they are.
pub fn merged_fix(
    node: &Node,
    sample: &Sample,
    silence: &[FindingId],
    least: Severity,
) -> Option<Fix> {
    let facts = Facts::new(node, sample, None);
    let mut policy = node.policy().clone();
    let mut changes = BTreeMap::<Key, Change>::new();
    // What the kubelet refuses or we could not read is not in the policy, and would be lost.
    let is_whole = policy
        .refusals()
        .iter()
        .all(|refusal| refusal.key == Some(Key::ReservedMemory));
    let is_refused = node
        .settings
        .given
        .as_ref()
        .is_some_and(|given| !given.faults().is_empty());
    if policy.doubt().is_some() || !is_whole || is_refused {
        return None;
    }

    // A slip must be mended first, or the other fixes would be fitted to it.
    let mut rules: Vec<_> = RULES
        .iter()
        .filter(|(id, ..)| !silence.contains(id) && *id != FindingId::ConfigInvalid)
        .collect();
    rules.sort_by_key(|(id, ..)| {
        !matches!(
            id,
            FindingId::ThresholdImplausible | FindingId::ReservationImplausible
        )
    });
    for (.., rule) in rules.iter().cycle().take(ROUNDS * rules.len()) {
        let Ok(Some(finding)) = rule(&facts.under(&policy)) else {
            continue;
        };
        if finding.severity < least {
            continue;
        }
        changes.extend(
            finding
                .fix
                .changes
                .into_iter()
                .map(|(_, change)| (change.key, change)),
        );
        policy = revised(
            node.policy(),
            &changes.values().cloned().collect::<Vec<_>>(),
        );
    }
    changes.retain(|key, _| *key != Key::ReservedMemory && !policy.agrees_on(node.policy(), *key));

    let mut fix = Fix::set(&facts, changes.into_values());
    // Changes that go to one place stand together.
    let places: Vec<_> = fix
        .changes
        .iter()
        .map(|(destination, _)| destination.clone())
        .collect();
    fix.changes
        .sort_by_key(|(destination, _)| places.iter().position(|place| place == destination));
    if fix.changes.is_empty() {
        None
    } else {
        Some(fix)
    }
}
