//! Numbers as they are formatted for people: with units, thousands separators and decimal commas.

use crate::storage::series::error::CellFault;

const BLANKS: [&str; 9] = [
    "",
    "-",
    "null",
    "nan",
    "na",
    "n/a",
    "#n/a",
    "none",
    "undefined",
];
/// These only ever separate thousands. U+FFFD is what decoding makes of Windows' no-break space.
const SPACERS: [char; 8] = [
    ' ', '\u{fffd}', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’', '_',
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Unit {
    Times(f64),
    Percent,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum CellAmount {
    Whole(i64),
    Percent(f64),
}

/// Whether a cell says that there is no value.
pub(crate) fn is_blank(text: &str) -> bool {
    BLANKS.iter().any(|blank| blank.eq_ignore_ascii_case(text))
}

impl Unit {
    /// The suffixes of Kubernetes, and those of Grafana's byte and count formats.
    pub(super) fn named(name: &str) -> Option<Self> {
        let lower = name.to_ascii_lowercase();
        let (base, power) = match lower.as_str() {
            "%" => return Some(Self::Percent),
            // `m` means a thousandth to Kubernetes and a million to most people, so it is refused.
            "m" if name == "m" => return None,
            "b" | "byte" | "bytes" | "inodes" | "pids" => (1.0, 0),
            "mil" => (1000.0, 2),
            "bil" => (1000.0, 3),
            "tri" => (1000.0, 4),
            other => {
                let prefix = other.strip_suffix('b').unwrap_or(other);
                let (letter, base) = prefix
                    .strip_suffix('i')
                    .map_or((prefix, 1000.0), |letter| (letter, 1024.0));
                (
                    base,
                    (1..)
                        .zip(["k", "m", "g", "t", "p"])
                        .find(|(_, known)| *known == letter)?
                        .0,
                )
            }
        };
        Some(Self::Times(f64::powi(base, power)))
    }
}

impl CellAmount {
    /// `unit` applies unless the text has its own. `mark` is asked only where the text is
    /// ambiguous.
    pub(super) fn parse(
        text: &str,
        unit: Option<Unit>,
        mark: impl Fn() -> Option<char>,
    ) -> Result<Self, CellFault> {
        let (digits, suffix) = split_suffix(text);
        let unit = if suffix.is_empty() {
            unit
        } else {
            Some(Unit::named(suffix).ok_or(CellFault::NotAnAmount)?)
        };
        let value = parse(digits, mark)?.ok_or(CellFault::NotAnAmount)?;
        match unit.unwrap_or(Unit::Times(1.0)) {
            Unit::Percent => Ok(Self::Percent(value)),
            Unit::Times(factor) if (value * factor).abs() < i64::MAX as f64 => {
                Ok(Self::Whole(rounded(value * factor)))
            }
            Unit::Times(_) => Err(CellFault::TooLarge),
        }
    }

    pub(super) fn of(self, capacity: i64) -> i64 {
        match self {
            Self::Whole(value) => value,
            Self::Percent(percent) => rounded(capacity as f64 * percent / 100.0),
        }
    }
}

#[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
fn rounded(value: f64) -> i64 {
    value.round() as i64
}

pub(crate) fn has_unit(text: &str) -> bool {
    !split_suffix(text).1.is_empty()
}

fn split_suffix(text: &str) -> (&str, &str) {
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic() || c == '%');
    (digits.trim_end(), &text[digits.len()..])
}

/// A finite number, or `None` if the text is something else. It is an error if it could be two.
pub(super) fn parse(text: &str, mark: impl Fn() -> Option<char>) -> Result<Option<f64>, CellFault> {
    match readings(text) {
        [Some(point), Some(comma)] if point != comma => {
            Ok(Some(if mark().ok_or(CellFault::AmbiguousNumber)? == '.' {
                point
            } else {
                comma
            }))
        }
        [point, comma] => Ok(point.or(comma)),
    }
}

/// The decimal mark that a cell shows the file to have, if it can be read in only one way.
pub(crate) fn mark_in(text: &str) -> Option<char> {
    match readings(split_suffix(text).0) {
        [Some(_), None] => Some('.'),
        [None, Some(_)] => Some(','),
        _ => None,
    }
}

/// The value if the decimal mark is a point, and if it is a comma.
fn readings(text: &str) -> [Option<f64>; 2] {
    if let Ok(whole) = text.parse::<i64>() {
        return [Some(whole as f64); 2];
    }
    let unsigned = text.strip_prefix(['-', '−']);
    let sign = if unsigned.is_some() { "-" } else { "" };
    let text = unsigned.unwrap_or(text);
    [('.', ','), (',', '.')].map(|(mark, separator)| {
        let (whole, fraction) = text
            .split_once(mark)
            .map_or((text, None), |(a, b)| (a, Some(b)));
        let groups: Vec<_> = whole
            .split(|c| c == separator || SPACERS.contains(&c))
            .collect();
        // Groups of two are allowed before the last, as in 1,00,000.
        if let [first, middle @ .., last] = groups.as_slice()
            && !((1..=3).contains(&first.len())
                && !first.starts_with('0')
                && middle.iter().all(|group| (2..=3).contains(&group.len()))
                && last.len() == 3
                && last.bytes().all(|digit| digit.is_ascii_digit()))
        {
            return None;
        }
        let fraction = fraction
            .map(|digits| format!(".{digits}"))
            .unwrap_or_default();
        let value = format!("{sign}{}{fraction}", groups.concat()).parse().ok();
        value.filter(|value: &f64| value.is_finite())
    })
}
