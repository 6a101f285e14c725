//! The spans of time among which the model shares out its odds.

/// Three bins make a doubling, from 10 seconds to nearly five days. The first also takes all that is
/// sooner, and the last is for what is later or never comes.
pub const BINS: usize = 47;
pub const PER_DOUBLING: f64 = 3.0;
const SHORTEST: f64 = 10.0;

/// Where a time lies, counted in bins.
pub fn position(seconds: f64) -> f64 {
    ((seconds / SHORTEST).log2() * PER_DOUBLING).clamp(0.0, (BINS - 1) as f64)
}

pub fn seconds(position: f64) -> f64 {
    SHORTEST * (position / PER_DOUBLING).exp2()
}
