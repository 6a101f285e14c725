//! Finds settings of the kubelet's that stand where nothing reads them.

use evictcast_signals::Signal;

use super::part::{LineNote, Part, is_telling};
use super::tree::Tree;
use super::unread;

/// The kubelet's settings within a tree that none of these parts has looked at.
pub(super) fn misplaced(tree: &Tree, parent: &str, parts: &[Part]) -> Vec<LineNote> {
    let mut found: Vec<_> = tree
        .items()
        .iter()
        .flat_map(|item| misplaced(item, parent, parts))
        .collect();
    for (name, value) in tree.entries() {
        if parts.iter().any(|part| part.has_seen(name, value)) {
            continue;
        }
        if is_telling(name) {
            let within = if parent.is_empty() {
                "at the top".to_owned()
            } else {
                format!("under {parent:.80}")
            };
            found.push(LineNote {
                line: value.line,
                why: format!("{name} is {within}, where nothing reads it"),
            });
        } else {
            found.extend(misplaced(value, name, parts));
        }
    }
    found
}

/// A signal that stands beside the settings, and not within one of them.
pub(super) fn stray_signal(name: &str, value: &Tree) -> Option<LineNote> {
    Signal::named(name)?;
    Some(LineNote {
        line: value.line,
        why: format!(
            "{name} is outside any setting, so nothing reads it; indent it under one, such as \
             evictionHard"
        ),
    })
}

/// For the kubelet's own file, which has these documents.
pub(super) fn in_kubelets_file(documents: &[Tree]) -> Vec<LineNote> {
    let mut found = Vec::new();
    for (name, value) in documents.iter().take(1).flat_map(Tree::entries) {
        found.extend(stray_signal(name, value));
        found.extend(misplaced(value, name, &[]));
    }
    found.extend(documents.iter().skip(1).filter_map(in_later_document));
    found
}

fn in_later_document(document: &Tree) -> Option<LineNote> {
    let as_key = misplaced(document, "", &[]).first().map(|note| note.line);
    Some(LineNote {
        line: as_key.or_else(|| unread::in_strings(document, &[]))?,
        why: "this setting is in a later document, and the kubelet reads only the first; give it \
              a file of its own"
            .to_owned(),
    })
}
