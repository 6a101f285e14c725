//! Amounts, times and users' text, made fit for a person to read.

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use evictcast_signals::{Resource, closest};
use jiff::Timestamp;
use serde::{Serialize, Serializer};

/// Escapes control characters, so that a user's text cannot control the terminal or fake a line,
/// and the two other characters that XML forbids.
pub fn clean(text: impl Display) -> String {
    let is_steering = |c: char| {
        c.is_control()
            || matches!(
                c,
                '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}'
            )
    };
    let mut cleaned = String::new();
    for c in text.to_string().chars() {
        if is_steering(c) {
            cleaned.extend(c.escape_default());
        } else {
            cleaned.push(c);
        }
    }
    cleaned
}

/// Like [`clean`], for a text of several lines.
pub fn clean_lines(text: &str, indent: &str) -> String {
    text.split('\n')
        .map(clean)
        .collect::<Vec<_>>()
        .join(&format!("\n{indent}"))
}

/// A rounded amount, such as `1.4Gi` or `6406`.
pub fn amount(resource: Resource, value: i64) -> String {
    if matches!(resource, Resource::Memory | Resource::Storage) {
        bytes(value)
    } else if value.unsigned_abs() < 100_000 {
        value.to_string()
    } else {
        scaled(value, 1000.0, &["", "k", "M", "G", "T", "P", "E"])
    }
}

pub fn bytes(value: i64) -> String {
    scaled(value, 1024.0, &["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"])
}

fn scaled(value: i64, base: f64, suffixes: &[&str]) -> String {
    let mut number = value as f64;
    let mut step = 0;
    while number.abs().round() >= base && step + 1 < suffixes.len() {
        number /= base;
        step += 1;
    }
    let digits = format!("{number:.*}", usize::from(number.abs() < 100.0));
    format!(
        "{}{}",
        digits.strip_suffix(".0").unwrap_or(&digits),
        suffixes[step]
    )
}

/// A span in its two largest units, such as `1m30s` or `2h`.
pub fn span(duration: Duration) -> String {
    let seconds = duration.as_secs() + u64::from(duration.subsec_millis() >= 500);
    let parts = [
        (seconds / 86_400, "d"),
        (seconds / 3600 % 24, "h"),
        (seconds / 60 % 60, "m"),
        (seconds % 60, "s"),
    ];
    let shown = parts
        .iter()
        .skip_while(|(count, _)| *count == 0)
        .take(2)
        .filter(|(count, _)| *count > 0);
    let text: String = shown
        .map(|(count, unit)| format!("{count}{unit}"))
        .collect();
    if text.is_empty() {
        "0s".to_owned()
    } else {
        text
    }
}

pub fn span_of(seconds: i64) -> String {
    span(Duration::from_secs(seconds.unsigned_abs()))
}

/// A time since the start of a run, such as `4:10` or `1:04:10`.
pub fn clock(seconds: i64) -> String {
    match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (0, minutes, seconds) => format!("{minutes}:{seconds:02}"),
        (hours, minutes, seconds) => format!("{hours}:{minutes:02}:{seconds:02}"),
    }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The text, unless it is empty.
pub fn non_empty(text: &str) -> Option<String> {
    if text.is_empty() {
        None
    } else {
        Some(text.to_owned())
    }
}

/// The name without its domain, in lower case. A hostname is often the first part of its Node's
/// name, or the other way round.
pub fn short_hostname(name: &str) -> String {
    name.split('.').next().unwrap_or_default().to_lowercase()
}

pub fn ordinal(number: usize) -> String {
    let ending = match (number % 10, number % 100) {
        (_, 11..=13) => "th",
        (1, _) => "st",
        (2, _) => "nd",
        (3, _) => "rd",
        _ => "th",
    };
    format!("{number}{ending}")
}

/// Text for HTML or XML, in an element or in a quoted attribute.
pub fn markup(text: impl Display) -> String {
    html_escape::encode_quoted_attribute(&clean(text)).into_owned()
}

/// A date and time in UTC.
pub fn date(time: Timestamp) -> String {
    time.strftime("%F %T").to_string()
}

pub fn rfc3339(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time.max(SystemTime::UNIX_EPOCH)).to_string()
}

/// Why a text is not JSON, in our own words.
pub fn syntax_fault(error: &serde_json::Error) -> String {
    if error.is_eof() {
        format!("it is cut short at line {}", error.line())
    } else {
        format!(
            "check the commas, quotes and brackets at line {}, column {}",
            error.line(),
            error.column()
        )
    }
}

/// A phrase with a capital and a full stop.
pub fn sentence(phrase: impl Display) -> String {
    let phrase = phrase.to_string();
    let mut letters = phrase.trim_end_matches(['.', ' ']).chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .chain(['.'])
        .collect()
}

/// Joins items with commas.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

/// Joins the first few items with commas, and counts the rest.
pub fn some_of(items: &[impl Display], most: usize) -> String {
    let named = list(items.iter().take(most));
    if items.len() > most {
        format!("{named} and {} more", items.len() - most)
    } else {
        named
    }
}

/// For a setting or a list whose empty text would look like a missing word.
pub fn or_none(value: impl Display) -> String {
    let text = value.to_string();
    if text.is_empty() {
        "none".to_owned()
    } else {
        text
    }
}

/// For serde: writes an optional value as it is displayed.
pub fn as_text<S: Serializer>(value: &Option<impl Display>, out: S) -> Result<S::Ok, S::Error> {
    value.as_ref().map(ToString::to_string).serialize(out)
}

/// What to try instead of an unknown name: the closest known one, or else the first few.
pub fn suggestion<'a>(
    name: &str,
    known: impl Iterator<Item = &'a str> + Clone,
    shown: usize,
) -> String {
    match closest(name, known.clone()) {
        Some(meant) => format!("did you mean {meant}?"),
        None => format!("use one of {}", list(known.take(shown))),
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn amounts_and_spans_are_short() {
        let sizes = [0, 1023, 100 << 20, (1 << 30) - 1, -(3 << 29), i64::MAX].map(bytes);
        assert_eq!(sizes, ["0", "1023", "100Mi", "1Gi", "-1.5Gi", "8Ei"]);
        assert_eq!(
            [99_999, 4_194_304].map(|n| amount(Resource::Pids, n)),
            ["99999", "4.2M"]
        );
        let spans = [0, 48, 120, 3725, 90_000].map(|seconds| span(Duration::from_secs(seconds)));
        assert_eq!(spans, ["0s", "48s", "2m", "1h2m", "1d1h"]);
    }

    #[test]
    fn escape_sequences_are_shown_and_not_obeyed() {
        assert_eq!(clean("é\x1b[2J\n\u{202e}"), r"é\u{1b}[2J\n\u{202e}");
    }
}
