//! The ranges within which a platform takes a value.

use evictcast_signals::{GoDuration, Key, Quantity};

/// Where a value may be a percentage or an amount, each has a limit.
pub(super) struct Limit {
    pub keys: &'static [Key],
    /// What an entry's name starts with, if the settings are maps.
    pub entry: &'static str,
    pub least: &'static str,
    /// Empty if there is no upper end.
    pub most: &'static str,
}

impl Limit {
    fn in_words(&self) -> String {
        let Self { least, most, .. } = self;
        if most.is_empty() {
            format!("{least} or more")
        } else {
            format!("{least} to {most}")
        }
    }
}

pub(super) struct OutOfRange {
    /// The nearest value that is taken.
    pub nearest: &'static str,
    /// The range, in words.
    pub range: String,
}

/// A percentage, an amount or a duration, as a number that compares with others of its kind.
pub(super) fn number(key: Key, text: &str) -> Option<f64> {
    match text.strip_suffix('%') {
        Some(percent) => percent.parse().ok(),
        None if matches!(key, Key::EvictionSoftGracePeriod | Key::ImageMinimumAge) => Some(
            text.parse::<GoDuration>()
                .ok()?
                .to_std()
                .map_or(-1.0, |time| time.as_secs_f64()),
        ),
        // Thousandths, so that CPU compares too.
        None => text.strip_suffix('m').map_or_else(
            || Some(text.parse::<Quantity>().ok()?.value() as f64 * 1000.0),
            |milli| milli.parse().ok(),
        ),
    }
}

pub(super) fn check(limits: &[Limit], key: Key, entry: &str, text: &str) -> Option<OutOfRange> {
    let limits: Vec<_> = limits
        .iter()
        .filter(|limit| limit.keys.contains(&key) && entry.starts_with(limit.entry))
        .collect();
    let value = number(key, text)?;
    let same_kind = limits
        .iter()
        .find(|limit| limit.least.ends_with('%') == text.ends_with('%'));
    let nearest = match same_kind {
        Some(limit) if number(key, limit.least).is_some_and(|least| value < least) => limit.least,
        Some(limit) if number(key, limit.most).is_some_and(|most| value > most) => limit.most,
        Some(_) => return None,
        None => limits.first()?.least,
    };
    let ranges: Vec<_> = limits.iter().map(|limit| limit.in_words()).collect();
    Some(OutOfRange {
        nearest,
        range: ranges.join(", or "),
    })
}
