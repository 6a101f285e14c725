//! Takes off what a terminal, a chat or a dump has put around and into kubectl's output.

use std::borrow::Cow;

const NO_BREAK_SPACE: char = '\u{a0}';
const ESCAPE: char = '\u{1b}';

/// Without colours, with plain spaces, and with every line ending in a line feed.
pub(super) fn as_plain_text(text: &str) -> Cow<'_, str> {
    if !text.contains([ESCAPE, NO_BREAK_SPACE, '\r']) {
        return text.into();
    }
    let text = anstream::adapter::strip_str(text).to_string();
    text.replace(NO_BREAK_SPACE, " ")
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .into()
}

/// Blanks out code fences, shell prompts, and the containers' logs that `kubectl cluster-info dump`
/// prints between its lists. Every other line keeps its number.
pub(super) fn without_surroundings(text: &str) -> Cow<'_, str> {
    const LOG_START: &str = "==== START logs for container ";
    const LOG_END: &str = "==== END logs for container ";

    let is_surrounding = |line: &str| {
        ["```", "$ ", "% kubectl ", "kubectl ", LOG_START]
            .iter()
            .any(|start| line.starts_with(start))
    };
    if !text.lines().any(is_surrounding) {
        return text.into();
    }
    let mut kept = String::new();
    let mut is_in_log = false;
    for line in text.lines() {
        is_in_log |= line.starts_with(LOG_START);
        if !is_in_log && !is_surrounding(line) {
            kept += line;
        }
        kept.push('\n');
        // A log that lacks its last newline runs on into this mark.
        is_in_log &= !line.contains(LOG_END);
    }
    kept.into()
}
