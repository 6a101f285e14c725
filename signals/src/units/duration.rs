//! Durations as Go's `time.ParseDuration` reads them and `Duration.String` prints them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use super::{Decimal, ParseError, split_decimal, split_sign};

const SECOND: u64 = 1_000_000_000;

/// A signed duration such as `1m30s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GoDuration(i64);

impl GoDuration {
    /// The duration, or `None` if it is negative.
    pub fn to_std(self) -> Option<Duration> {
        u64::try_from(self.0).ok().map(Duration::from_nanos)
    }
}

impl FromStr for GoDuration {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        nanoseconds(text).map(Self).ok_or_else(|| {
            let advice = "write numbers with the units h, m, s or ms, such as 90s, 1m30s or 36h";
            ParseError::new(text, "a duration", advice)
        })
    }
}

fn nanoseconds(text: &str) -> Option<i64> {
    let (negative, mut rest) = split_sign(text);
    if rest.is_empty() || rest == "0" {
        return (rest == "0").then_some(0);
    }
    let mut total = 0_i128;
    while !rest.is_empty() {
        let Decimal {
            whole,
            fraction,
            rest: tail,
        } = split_decimal(rest);
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let unit_end = tail
            .find(|c: char| c == '.' || c.is_ascii_digit())
            .unwrap_or(tail.len());
        let unit = i128::from(unit_length(&tail[..unit_end])?);
        // Go too ignores the digits that would overflow 63 bits.
        let fraction = &fraction[..fraction.len().min(18)];
        let scale = fraction.bytes().fold(1, |scale, _| scale * 10);
        total = total.checked_add(number(whole)? * unit + number(fraction)? * unit / scale)?;
        rest = &tail[unit_end..];
    }
    i64::try_from(if negative { -total } else { total }).ok()
}

fn number(digits: &str) -> Option<i128> {
    if digits.is_empty() {
        Some(0)
    } else {
        digits.parse::<u64>().ok().map(i128::from)
    }
}

fn unit_length(unit: &str) -> Option<u64> {
    match unit {
        "ns" => Some(1),
        "us" | "\u{b5}s" | "\u{3bc}s" => Some(1000),
        "ms" => Some(1_000_000),
        "s" => Some(SECOND),
        "m" => Some(60 * SECOND),
        "h" => Some(3600 * SECOND),
        _ => None,
    }
}

impl fmt::Display for GoDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 < 0 {
            f.write_str("-")?;
        }
        let nanos = self.0.unsigned_abs();
        let hours = nanos / (3600 * SECOND);
        let minutes = nanos / (60 * SECOND) % 60;
        if hours > 0 {
            write!(f, "{hours}h")?;
        }
        if hours > 0 || minutes > 0 {
            write!(f, "{minutes}m")?;
        }
        let (places, unit) = match nanos {
            1..1000 => (0, "ns"),
            1000..1_000_000 => (3, "\u{b5}s"),
            1_000_000..SECOND => (6, "ms"),
            _ => (9, "s"),
        };
        let digits = format!("{:010}", nanos % (60 * SECOND));
        let (whole, fraction) = digits.split_at(digits.len() - places);
        let whole = whole.trim_start_matches('0');
        let fraction = fraction.trim_end_matches('0');
        let point = if fraction.is_empty() { "" } else { "." };
        write!(f, "{whole:0>1}{point}{fraction}{unit}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_and_prints_as_go_does() {
        for (text, printed) in [
            ("0", "0s"),
            ("-0", "0s"),
            ("5m", "5m0s"),
            ("90s", "1m30s"),
            ("1.5h", "1h30m0s"),
            ("36h", "36h0m0s"),
            (".5s", "500ms"),
            ("1.s", "1s"),
            ("1s1h", "1h0m1s"),
            ("-5s", "-5s"),
            ("1500us", "1.5ms"),
            ("7ns", "7ns"),
            ("61.25s", "1m1.25s"),
            ("-9223372036854775808ns", "-2562047h47m16.854775808s"),
        ] {
            assert_eq!(
                text.parse::<GoDuration>().unwrap().to_string(),
                printed,
                "{text}"
            );
        }
    }

    #[test]
    fn refuses_what_go_refuses() {
        for text in [
            "", "-", "30", "00", "1d", "5M", "1m 30s", "s", ".s", "1m30", "2562048h",
        ] {
            assert!(text.parse::<GoDuration>().is_err(), "{text:?}");
        }
    }
}
