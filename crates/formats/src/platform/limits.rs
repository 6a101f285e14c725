//! The ranges within which a platform takes a value.

use evictcast_signals::GoDuration;
use evictcast_signals::Key;
use evictcast_signals::Quantity;

/// Settings, the start of an entry's name if they are maps, and the least and the most that is
/// taken. An empty end is open. Where a value may be a percentage or an amount, each has a limit.
pub struct Limit(pub &'static [Key], pub &'static str, pub &'static str, pub &'static str);

/// A percentage, an amount or a duration, as a number that compares with others of its kind.
pub fn number(key: Key, text: &str) -> Option<f64> {
    match text.strip_suffix('%') {
        Some(percent) => percent.parse().ok(),
        None if matches!(key, Key::EvictionSoftGracePeriod | Key::ImageMinimumAge) => {
            Some(text.parse::<GoDuration>().ok()?.to_std().map_or(-1.0, |time| time.as_secs_f64()))
        }
        // Thousandths, so that CPU compares too.
        None => text.strip_suffix('m').map_or_else(
            || Some(text.parse::<Quantity>().ok()?.value() as f64 * 1000.0),
            |milli| milli.parse().ok(),
        ),
    }
}

/// If the value is out of range: the nearest that is taken, and the range in words.
pub fn check(
    limits: &[Limit],
    key: Key,
    entry: &str,
    text: &str,
) -> Option<(&'static str, String)> {
    let limits: Vec<_> = limits
        .iter()
        .filter(|Limit(keys, start, ..)| keys.contains(&key) && entry.starts_with(start))
        .collect();
    let value = number(key, text)?;
    let nearest = match limits
        .iter()
        .find(|Limit(.., least, _)| least.ends_with('%') == text.ends_with('%'))
    {
        Some(Limit(.., least, _)) if number(key, least).is_some_and(|least| value < least) => least,
        Some(Limit(.., most)) if number(key, most).is_some_and(|most| value > most) => most,
        Some(_) => return None,
        None => limits.first()?.2,
    };
    let range = |Limit(.., least, most): &&Limit| {
        if most.is_empty() { format!("{least} or more") } else { format!("{least} to {most}") }
    };
    Some((nearest, limits.iter().map(range).collect::<Vec<_>>().join(", or ")))
}
