//! What to change in a workload. `pods`, `why`, `workloads` and `recommend` all ask here.

pub mod after_death;
pub mod line;
pub mod rank;
mod remedy;
pub mod sizing;
#[cfg(test)]
mod tests;
mod words;
pub mod workload;

use evictcast_formats::base::number::MEBIBYTE;
pub use remedy::{LimitSetting, NewSizes, OwnLimitHit, Protection, Remedy, StorageSetting};
pub use words::{leak_rate, roughly};

use crate::pods::limits::{LimitKind, OwnLimit};

/// The request or the limit to give something that uses this much: a fifth more, in whole Mi. A
/// value that only just fits would be outgrown by the next pass.
pub fn size_for(bytes: i64) -> i64 {
    bytes.saturating_add(bytes / 5).saturating_add(MEBIBYTE - 1) / MEBIBYTE * MEBIBYTE
}

/// For a pod that is near a limit of its own, or over it.
pub fn for_own_limit(near: &OwnLimit) -> Remedy {
    let setting = match near.kind {
        LimitKind::PodMemory | LimitKind::ContainerMemory => LimitSetting::Memory,
        LimitKind::EmptyDir => LimitSetting::SizeLimit,
        LimitKind::Pod if near.set_by().len() != 1 => LimitSetting::SumOfEphemeralStorage,
        LimitKind::Pod | LimitKind::Container => LimitSetting::EphemeralStorage,
    };
    Remedy::RaiseLimitAhead {
        setting,
        enough: size_for(near.usage.unwrap_or(0).max(near.limit)),
    }
}
