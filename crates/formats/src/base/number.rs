//! Whole numbers: units, and conversions between their kinds.

pub const MEBIBYTE: i64 = 1 << 20;

/// The engine's amounts are signed. One that is too large becomes the largest that fits.
pub fn signed(amount: impl TryInto<i64>) -> i64 {
    amount.try_into().unwrap_or(i64::MAX)
}
