//! Finds the kubelet's flags in a script, an environment file or a unit.

use evictcast_signals::Key;

use super::part::Flag;
use super::value::with_flag;

/// Each flag that bears on eviction. Comments are passed over.
pub(super) fn find(text: &str) -> Vec<Flag> {
    let mut found = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        if line.trim_start().starts_with('#') {
            continue;
        }
        let line = line.split(" #").next().unwrap_or(line);
        for (start, _) in line.match_indices("--") {
            let rest = &line[start + 2..];
            let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
            let (name, rest) = rest.split_at(rest.find(|c| !is_in_name(c)).unwrap_or(rest.len()));
            if let Some(key) = with_flag(name) {
                found.push(Flag {
                    key,
                    value: value_of(key, rest),
                    line: number,
                    is_added: false,
                });
            }
        }
    }
    found
}

/// `rest` is what follows the flag's name on its line.
fn value_of(key: Key, rest: &str) -> Option<String> {
    let value = match rest.strip_prefix('=') {
        Some(value) => value,
        None if key.is_switch() => return None,
        None => rest.trim_start(),
    };
    let is_quote = |c: char| c == '"' || c == '\'';
    let value = value.trim_start_matches(|c| is_quote(c) || c == '\\');
    let end = value
        .find(|c: char| c.is_whitespace() || is_quote(c))
        .unwrap_or(value.len());
    // A shell needs a backslash before <, and a unit needs % twice.
    Some(value[..end].replace('\\', "").replace("%%", "%"))
}
