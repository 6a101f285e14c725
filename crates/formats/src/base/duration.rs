//! Durations as users type them.

use std::ops::RangeInclusive;
use std::time::Duration;

use evictcast_signals::GoDuration;

use super::text::span;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DurationError {
    #[error("{0:?} is not a duration; write it like 90s, 1h30m or 7d")]
    Malformed(String),
    #[error("it cannot be negative")]
    Negative,
    #[error("give a time above 0")]
    Zero,
    #[error("give a time from {} to {}", humantime::format_duration(*.0.start()), span(*.0.end()))]
    OutOfRange(RangeInclusive<Duration>),
}

/// A duration as Go writes it, which may start with days, as in `7d` or `1d12h`.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    let malformed = || DurationError::Malformed(text.to_owned());
    let as_go = |text: &str| {
        let duration: GoDuration = text.parse().map_err(|_| malformed())?;
        duration.to_std().ok_or(DurationError::Negative)
    };
    let Some((days, rest)) = text.split_once('d') else {
        return as_go(text);
    };
    if days.contains(char::is_alphabetic) || rest.starts_with(['+', '-']) {
        return Err(malformed());
    }
    let rest = if rest.is_empty() {
        Duration::ZERO
    } else {
        as_go(rest)?
    };
    Ok(as_go(&format!("{days}h"))? * 24 + rest)
}

pub fn parse_positive(text: &str) -> Result<Duration, DurationError> {
    let duration = parse_duration(text)?;
    if duration.is_zero() {
        return Err(DurationError::Zero);
    }
    Ok(duration)
}

pub fn parse_within(
    text: &str,
    allowed: RangeInclusive<Duration>,
) -> Result<Duration, DurationError> {
    match parse_duration(text) {
        Ok(duration) if allowed.contains(&duration) => Ok(duration),
        Ok(_) | Err(DurationError::Negative) => Err(DurationError::OutOfRange(allowed)),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_may_start_with_days() {
        for (text, hours) in [("7d", 168), ("1.5d", 36), ("1d12h", 36), ("36h", 36)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_hours(hours)));
        }
        assert_eq!(parse_duration("-1d"), Err(DurationError::Negative));
        for text in ["d", "1d-1h", "1h1d", "1day"] {
            assert_eq!(
                parse_duration(text),
                Err(DurationError::Malformed(text.to_owned()))
            );
        }
    }
}
