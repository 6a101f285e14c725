//! The size of a threshold or a minimum reclaim: a quantity, or a share of capacity.

use std::str::FromStr;

use super::ParseError;
use super::quantity::Quantity;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Amount {
    Quantity(Quantity),
    /// The percentage over 100. The kubelet's `parsePercentage` keeps it in 32 bits, which puts
    /// 10% of 100Gi 160 bytes above the exact tenth.
    Share(f32),
}

impl Amount {
    /// After `GetThresholdQuantity`: a share is widened, multiplied and then truncated.
    #[expect(clippy::cast_possible_truncation, reason = "the kubelet truncates")]
    pub(crate) fn of(self, capacity: i64) -> Quantity {
        match self {
            Self::Quantity(quantity) => quantity,
            Self::Share(share) => Quantity::bytes((capacity as f64 * f64::from(share)) as i64),
        }
    }
}

impl FromStr for Amount {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if !text.ends_with('%') {
            return text.parse().map(Self::Quantity);
        }
        match text.trim_end_matches('%').parse::<f32>() {
            Ok(percent) => Ok(Self::Share(percent / 100.0)),
            Err(_) => Err(ParseError::new(
                text,
                "a percentage",
                "write it like 10% or 7.5%",
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentages_are_32_bit_floats() {
        for (text, capacity, value) in [
            ("10%", 100 << 30, 10_737_418_400),
            ("15%", 100 << 30, 16_106_128_000),
            ("10%", 1_566_072_832, 156_607_285),
            ("15%", 1_566_072_832, 234_910_934),
            ("1e1%", 1000, 100),
            ("10%%", 1000, 100),
        ] {
            assert_eq!(
                text.parse::<Amount>().unwrap().of(capacity).value(),
                value,
                "{text}"
            );
        }
    }

    #[test]
    fn a_percentage_takes_no_space_or_comma() {
        for text in ["10 %", "7,5%", "%", "ten%"] {
            assert!(text.parse::<Amount>().is_err(), "{text}");
        }
    }
}
