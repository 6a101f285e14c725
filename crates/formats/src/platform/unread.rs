//! Finds where a file names the kubelet's thresholds or reservations in text that nothing reads,
//! such as a script. Such a file may set anything, so its settings are unknown.

use super::tree::Tree;

/// The names, in lower case and without whatever joins their words.
const THRESHOLDS: [&str; 3] = ["evictionhard", "evictionsoft", "evictionminimumreclaim"];
const RESERVATIONS: [&str; 2] = ["kubereserved", "systemreserved"];

/// The line without its comment, as a shell, YAML or systemd would have it.
pub(super) fn without_comment(line: &str) -> &str {
    if line.trim_start().starts_with(['#', ';']) {
        return "";
    }
    line.split(" #").next().unwrap_or(line)
}

fn count_names(line: &str, names: &[&str]) -> usize {
    let letters = without_comment(line).to_lowercase().replace(['-', '_'], "");
    names.iter().map(|name| letters.matches(name).count()).sum()
}

pub(super) fn names_a_setting(line: &str) -> bool {
    count_names(line, &THRESHOLDS) + count_names(line, &RESERVATIONS) > 0
}

/// The number of the first line that names a threshold.
pub(super) fn line_with_threshold(text: &str) -> Option<u64> {
    let (_, number) = text
        .lines()
        .zip(1..)
        .find(|(line, _)| count_names(line, &THRESHOLDS) > 0)?;
    Some(number)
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
