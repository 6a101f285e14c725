//! Values that a file leaves to a shell, to Terraform or to a templating tool. They are unknown.

use evictcast_signals::Key;

use super::part::{LineNote, Part};
use super::tree::Tree;
use super::value::joint;

/// Stands for what Terraform computes. YAML takes it as a plain word wherever it stands.
pub(super) const COMPUTED: &str = "$computed";

/// No setting of the kubelet has any of these in a real value.
pub(super) fn is_computed(text: &str) -> bool {
    text.contains(['$', '`']) || text.contains("{{")
}

/// `$patch` is a directive of a strategic merge patch.
pub(super) fn is_computed_key(name: &str) -> bool {
    is_computed(name) && name != "$patch"
}

pub(super) fn has_computed(tree: &Tree) -> bool {
    let mut entries = tree.entries().iter();
    tree.text("").is_some_and(is_computed)
        || entries.any(|(name, value)| is_computed_key(name) || has_computed(value))
        || tree.items().iter().any(has_computed)
}

/// Whether it is one of Karpenter's CEL expressions. A slip such as `500MB` is none.
pub(super) fn is_expression(text: &str) -> bool {
    let is_name = text.starts_with(|c: char| c.is_ascii_alphabetic());
    let has_operator =
        text.contains(['(', '*', '/', '?']) || text.contains(" + ") || text.contains(" - ");
    is_name || has_operator
}

/// Whether `doctor` could fail a file for this setting's value.
pub(super) fn can_fail_a_file(key: Key) -> bool {
    joint(key).is_some()
        || matches!(
            key,
            Key::MaxPodGracePeriod
                | Key::MergeDefaults
                | Key::TransitionPeriod
                | Key::ImageGcHigh
                | Key::ImageGcLow
                | Key::PodPidsLimit
                | Key::ReservedMemory
        )
}

impl Part {
    /// `what` is the setting as the file names it.
    pub(super) fn note_computed(&mut self, key: Key, what: &str, line: u64) {
        self.computed.push(key);
        if can_fail_a_file(key) {
            self.note_all_computed(what, line);
        }
    }

    /// The kubelet refuses these for what another setting is, so they cannot be judged while that
    /// may be given out of our sight.
    pub(super) fn hangs_on_the_unknown(&self, key: Key) -> bool {
        let other = match key {
            Key::EvictionSoft => Key::EvictionSoftGracePeriod,
            Key::ImageGcHigh => Key::ImageGcLow,
            Key::ImageGcLow => Key::ImageGcHigh,
            Key::ReservedMemory | Key::MemoryManagerPolicy => {
                return self.doubt.is_some() || !self.computed.is_empty();
            }
            _ => return false,
        };
        let is_given = self.sets(other) || self.flags.iter().any(|flag| flag.key == other);
        self.computed.contains(&other) || (self.doubt.is_some() && !is_given)
    }

    /// For a value that could hold any setting.
    pub(super) fn note_all_computed(&mut self, what: &str, line: u64) {
        self.add_doubt(LineNote {
            line,
            why: format!("line {line} computes {what:.80}"),
        });
    }
}
