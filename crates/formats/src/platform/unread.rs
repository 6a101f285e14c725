//! Finds where a file names the kubelet's thresholds or reservations in text that nothing reads,
//! such as a script. Such a file may set anything, so its settings are unknown.

use super::part::LineNote;
use super::tree::Tree;

/// The names, in lower case and without whatever joins their words.
const THRESHOLDS: [&str; 3] = ["evictionhard", "evictionsoft", "evictionminimumreclaim"];
/// `kube-reserved` by itself is a usual value, as of `--enforce-node-allocatable`.
const RESERVATIONS: [&str; 4] = [
    "kubereserved",
    "systemreserved",
    "kube-reserved=",
    "system-reserved=",
];

/// The line without its comment, as a shell, YAML or systemd would have it.
pub(super) fn without_comment(line: &str) -> &str {
    if line.trim_start().starts_with(['#', ';']) {
        return "";
    }
    let is_in_quotes = |before: &str| {
        ['"', '\'']
            .iter()
            .any(|quote| before.matches(*quote).count() % 2 == 1)
    };
    let mut starts = line.match_indices(" #").map(|(start, _)| &line[..start]);
    starts.find(|before| !is_in_quotes(before)).unwrap_or(line)
}

pub(super) fn names_a_threshold(line: &str) -> bool {
    let letters = without_comment(line).to_lowercase().replace(['-', '_'], "");
    THRESHOLDS.iter().any(|name| letters.contains(name))
}

pub(super) fn names_a_setting(line: &str) -> bool {
    let code = without_comment(line)
        .to_lowercase()
        .replace("reservedcgroup", "");
    names_a_threshold(line) || RESERVATIONS.iter().any(|name| code.contains(name))
}

/// For a template, whose placeholders may stand for any setting.
pub(super) fn names_a_setting_or_their_file(line: &str) -> bool {
    names_a_setting(line) || without_comment(line).contains("kind: KubeletConfiguration")
}

/// The number of the first line that fits.
pub(super) fn first_line(text: &str, fits: impl Fn(&str) -> bool) -> Option<u64> {
    let (_, number) = text.lines().zip(1..).find(|(line, _)| fits(line))?;
    Some(number)
}

/// Whether a text is worth parsing at all. User data may be encoded, and then shows nothing else.
pub(super) fn may_be_about_kubelet(text: &str) -> bool {
    let words = [
        "kubelet",
        "evict",
        "reserved",
        "settings.kubernetes",
        "imagegc",
        "user_data",
        "userdata",
    ];
    let text = text.to_lowercase();
    words.iter().any(|word| text.contains(word))
}

/// A definition or a schema only says what the fields are.
pub(super) fn first_line_outside_definitions(text: &str, fits: fn(&str) -> bool) -> Option<u64> {
    let marks = [
        "kind: CustomResourceDefinition",
        "\"$schema\"",
        "openAPIV3Schema",
        "\"swagger\"",
    ];
    let mut lines_before = 0;
    for document in text.split("\n---") {
        let is_definition = marks.iter().any(|mark| document.contains(mark));
        if !is_definition && let Some(line) = first_line(document, fits) {
            return Some(lines_before + line);
        }
        lines_before += document.matches('\n').count() as u64 + 1;
    }
    None
}

/// Also those settings that GKE and AKS let a pool have, and that can fail a file.
pub(super) fn names_a_pools_setting(line: &str) -> bool {
    let letters = without_comment(line).to_lowercase().replace(['-', '_'], "");
    let others = ["imagegchigh", "imagegclow", "podpidslimit", "podmaxpid"];
    names_a_threshold(line) || others.iter().any(|name| letters.contains(name))
}

/// The line of the first key in `tree` that names a setting.
pub(super) fn in_keys(tree: &Tree) -> Option<u64> {
    let in_entry = |(name, value): &(String, Tree)| {
        if names_a_pools_setting(name) {
            Some(value.line)
        } else {
            in_keys(value)
        }
    };
    let in_entries = tree.entries().iter().find_map(in_entry);
    in_entries.or_else(|| tree.items().iter().find_map(in_keys))
}

/// The line of the first string in `tree` that names a setting. Those within `read` do not count.
pub(super) fn in_strings(tree: &Tree, read: &[&Tree]) -> Option<u64> {
    if read.iter().any(|known| std::ptr::eq(*known, tree)) {
        return None;
    }
    if let Some(text) = tree.text("") {
        return text.lines().any(names_a_setting).then_some(tree.line);
    }
    let values = tree.entries().iter().map(|(_, value)| value);
    values
        .chain(tree.items())
        .find_map(|inner| in_strings(inner, read))
}

pub(super) fn doubt(line: u64) -> LineNote {
    LineNote {
        line,
        why: format!(
            "the text on line {line} names settings of the kubelet in a way that could not be read"
        ),
    }
}

/// `flag` is `config` or `config-dir`.
pub(super) fn unread_config(flag: &str, line: u64) -> LineNote {
    LineNote {
        line,
        why: format!("line {line} gives the kubelet --{flag}, and that file was not read"),
    }
}
