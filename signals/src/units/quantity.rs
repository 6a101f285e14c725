//! Kubernetes quantities, after `ParseQuantity` and `CanonicalizeBytes` in apimachinery 1.36.

use std::fmt;
use std::str::FromStr;

use super::{Decimal, ParseError, split_decimal, split_sign};

const NANO: i128 = 1_000_000_000;
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// Suffixes for 10^-9, 10^-6 and so on.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/// An exact amount such as `100Mi`, `1.5G` or `1e3`. It prints as Kubernetes prints it.
#[derive(Clone, Copy, Debug)]
pub struct Quantity {
    nanos: i128,
    family: Family,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Family {
    Binary,
    Decimal,
    Exponent,
}

impl Quantity {
    /// A number of bytes, which prints with `Ki`, `Mi` and so on.
    pub fn bytes(value: i64) -> Self {
        Self {
            nanos: i128::from(value) * NANO,
            family: Family::Binary,
        }
    }

    /// A number of inodes or processes, which prints with `k`, `M` and so on.
    pub fn count(value: i64) -> Self {
        Self {
            nanos: i128::from(value) * NANO,
            family: Family::Decimal,
        }
    }

    /// The amount rounded up to a whole number, and capped to the range of `i64`.
    ///
    /// A whole number is below the quantity exactly when it is below this value, so rounding
    /// never changes whether a threshold is met.
    pub fn value(self) -> i64 {
        let whole = self.nanos / NANO + i128::from(self.nanos % NANO > 0);
        i64::try_from(whole).unwrap_or(if whole < 0 { i64::MIN } else { i64::MAX })
    }

    /// In thousandths, rounded up, as the scheduler counts CPU.
    pub fn milli_value(self) -> i64 {
        let nanos = self.nanos.saturating_mul(1000);
        Self { nanos, ..self }.value()
    }

    pub(crate) fn signum(self) -> i128 {
        self.nanos.signum()
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            nanos: self.nanos.saturating_add(other.nanos),
            ..self
        }
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl FromStr for Quantity {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (negative, unsigned) = split_sign(text);
        let Decimal {
            whole,
            fraction,
            rest: suffix,
        } = split_decimal(unsigned);
        let scale = if text.is_empty() {
            None
        } else {
            interpret(suffix)
        };
        let Some(Scale {
            family,
            power_of_1024,
            power_of_10,
        }) = scale
        else {
            return Err(ParseError::new(text, "a quantity", &advice(text, suffix)));
        };

        let digits = whole.bytes().chain(fraction.bytes());
        let mut digits: Vec<u32> = digits.rev().map(|digit| u32::from(digit - b'0')).collect();
        for _ in 0..power_of_1024 {
            multiply(&mut digits, 1024);
        }
        let places = i64::try_from(fraction.len()).unwrap_or(i64::MAX);
        let mut nanos = shift_rounding_up(&digits, (power_of_10 + 9).saturating_sub(places));
        if family == Family::Binary {
            nanos = nanos.min(i128::from(i64::MAX) * NANO);
        }
        Ok(Self {
            nanos: if negative { -nanos } else { nanos },
            family,
        })
    }
}

/// What a suffix multiplies a number by.
struct Scale {
    family: Family,
    power_of_1024: usize,
    power_of_10: i64,
}

fn interpret(suffix: &str) -> Option<Scale> {
    if let Some((step, _)) = (-3..)
        .zip(DECIMAL_SUFFIXES)
        .find(|(_, known)| *known == suffix)
    {
        return Some(Scale {
            family: Family::Decimal,
            power_of_1024: 0,
            power_of_10: step * 3,
        });
    }
    if let Some(power) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some(Scale {
            family: Family::Binary,
            power_of_1024: power,
            power_of_10: 0,
        });
    }
    let exponent: i32 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
    Some(Scale {
        family: Family::Exponent,
        power_of_1024: 0,
        power_of_10: exponent.into(),
    })
}

fn advice(text: &str, suffix: &str) -> String {
    let number = &text[..text.len() - suffix.len()];
    let letter = suffix
        .trim()
        .trim_end_matches(['b', 'B'])
        .trim_end_matches(['i', 'I']);
    let meant = BINARY_SUFFIXES[1..]
        .iter()
        .find(|known| known[..1].eq_ignore_ascii_case(letter));
    match meant {
        Some(meant) if (1..20).contains(&number.len()) => format!("write {number}{meant}"),
        _ => "write a number with an optional suffix, such as 500Mi, 2Gi or 1000".to_owned(),
    }
}

/// Multiplies decimal digits, which are stored lowest first.
fn multiply(digits: &mut Vec<u32>, factor: u32) {
    let mut carry = 0;
    for digit in digits.iter_mut() {
        carry += *digit * factor;
        *digit = carry % 10;
        carry /= 10;
    }
    while carry > 0 {
        digits.push(carry % 10);
        carry /= 10;
    }
}

/// `digits × 10^shift`, rounded up and saturating.
fn shift_rounding_up(digits: &[u32], shift: i64) -> i128 {
    let dropped = usize::try_from(shift.min(0).unsigned_abs()).unwrap_or(usize::MAX);
    let (lost, kept) = digits.split_at(dropped.min(digits.len()));
    let value = kept.iter().rev().fold(0_i128, |sum, &digit| {
        sum.saturating_mul(10).saturating_add(digit.into())
    });
    let factor = 10_i128.saturating_pow(u32::try_from(shift.max(0)).unwrap_or(u32::MAX));
    value
        .saturating_mul(factor)
        .saturating_add(lost.iter().any(|&digit| digit != 0).into())
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.nanos == 0 {
            return f.write_str("0");
        }
        let binary = self.family == Family::Binary
            && self.nanos % NANO == 0
            && (self.nanos / NANO).abs() >= 1024;
        let (mut number, base, suffixes) = if binary {
            (self.nanos / NANO, 1024, &BINARY_SUFFIXES[..])
        } else {
            (self.nanos, 1000, &DECIMAL_SUFFIXES[..])
        };
        let mut step = 0_u8;
        while number % base == 0 && usize::from(step) + 1 < suffixes.len() {
            number /= base;
            step += 1;
        }
        match i32::from(step) * 3 - 9 {
            exponent if self.family == Family::Exponent && exponent != 0 => {
                write!(f, "{number}e{exponent}")
            }
            _ => write!(f, "{number}{}", suffixes[usize::from(step)]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn suffixes_scale_and_fractions_round_up() {
        for (text, value) in [
            ("100Mi", 104_857_600),
            (".5Gi", 536_870_912),
            ("1.", 1),
            ("+2k", 2000),
            ("100m", 1),
            ("1E", 1_000_000_000_000_000_000),
            ("1E3", 1000),
            ("15e-1", 2),
            ("0.1Ki", 103),
            ("-1.5Ki", -1536),
            ("1e-999999999", 1),
            ("1e999999999", i64::MAX),
            ("0e999999999", 0),
            ("9Ei", i64::MAX),
        ] {
            assert_eq!(parse(text).value(), value, "{text}");
        }
    }

    #[test]
    fn prints_with_the_largest_suffix_that_divides() {
        for (text, printed) in [
            ("1.5Gi", "1536Mi"),
            ("1024Mi", "1Gi"),
            ("0.5Ki", "512"),
            ("0.1Ki", "102400m"),
            ("24000", "24k"),
            ("1.5", "1500m"),
            ("1e3", "1e3"),
            ("1e2", "100"),
            ("0Gi", "0"),
            ("0.0000000001", "1n"),
        ] {
            assert_eq!(parse(text).to_string(), printed, "{text}");
        }
    }

    #[test]
    fn near_misses_are_refused_with_the_spelling_that_was_meant() {
        for (text, meant) in [
            ("100mi", "100Mi"),
            ("1K", "1Ki"),
            ("1GB", "1Gi"),
            ("1 Gi", "1Gi"),
        ] {
            let message = text.parse::<Quantity>().unwrap_err().to_string();
            assert!(message.ends_with(&format!("write {meant}")), "{message}");
        }
        for text in ["", " 1", "1 ", "1,5Gi", "1e", "1.2.3", "1Mi2", "１"] {
            assert!(text.parse::<Quantity>().is_err(), "{text:?}");
        }
    }
}
