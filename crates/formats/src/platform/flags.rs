//! Finds the kubelet's flags in a script, an environment file or a unit.

use evictcast_signals::Key;

use super::value::with_flag;

/// Each flag that bears on eviction, with its value and its line. Comments are passed over.
pub fn find(text: &str) -> Vec<(Key, Option<String>, u64)> {
    let is_quote = |c: char| c == '"' || c == '\'';
    let mut found = Vec::new();
    for (line, number) in
        text.lines().zip(1..).filter(|(line, _)| !line.trim_start().starts_with('#'))
    {
        let line = line.split(" #").next().unwrap_or(line);
        for (start, _) in line.match_indices("--") {
            let rest = &line[start + 2..];
            let (name, rest) = rest.split_at(
                rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_')
                    .unwrap_or(rest.len()),
            );
            let Some(key) = with_flag(name) else { continue };
            let value = rest
                .strip_prefix('=')
                .or((!key.is_switch()).then(|| rest.trim_start()))
                .map(|value| {
                    let value = value.trim_start_matches(|c| is_quote(c) || c == '\\');
                    let end = value
                        .find(|c: char| c.is_whitespace() || is_quote(c))
                        .unwrap_or(value.len());
                    // A shell needs a backslash before <, and a unit needs % twice.
                    value[..end].replace('\\', "").replace("%%", "%")
                });
            found.push((key, value, number));
        }
    }
    found
}
