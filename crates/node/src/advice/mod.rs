//! What to change in a workload. `pods` and `why` both ask here.

pub mod after_death;
pub mod rank;
mod remedy;

pub use remedy::{Remedy, StorageSetting};

const MEBIBYTE: i64 = 1 << 20;

/// The request or the limit to give something that uses this much: a fifth more, in whole Mi. A
/// value that only just fits would be outgrown by the next pass.
pub fn size_for(bytes: i64) -> i64 {
    bytes.saturating_add(bytes / 5).saturating_add(MEBIBYTE - 1) / MEBIBYTE * MEBIBYTE
}
