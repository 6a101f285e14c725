//! Finds where a file names the kubelet's thresholds or reservations in text that nothing reads,
//! such as a script. Such a file may set anything, so its settings are unknown.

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

/// The number of the first line that fits.
pub(super) fn first_line(text: &str, fits: impl Fn(&str) -> bool) -> Option<u64> {
    let (_, number) = text.lines().zip(1..).find(|(line, _)| fits(line))?;
    Some(number)
}

/// Whether the line has a placeholder of Helm's, or of another templating tool's.
pub(super) fn is_template(line: &str) -> bool {
    without_comment(line).contains("{{")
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

pub(super) fn doubt(line: u64) -> String {
    format!("the text on line {line} names settings of the kubelet in a way that could not be read")
}
