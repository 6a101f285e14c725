//! What can be worked out about a death, beyond the words that Kubernetes left. The agent, `why`
//! and `replay` all ask here.

pub mod counts;
pub mod culprit;
pub mod fall;
pub mod history;
pub mod leak;
pub mod oom;
pub mod signal;
pub mod victim;
pub mod watch;

/// How far back a fall is looked for, in seconds.
pub const LOOK_BACK: i64 = 3600;

/// Figures from different sources are up to this many seconds apart. It is the usual time between
/// two scrapes, and about the most by which the kubelet's own figures lag.
pub const SKEW: i64 = 30;

/// A soft threshold's grace period, and the victim's own, put a signal's low up to this many
/// seconds before the death.
pub const LEAD_TIME: i64 = 6 * SKEW;

/// The points of a curve from one Unix second to another, both included.
fn between(
    curve: &[(i64, i64)],
    from: i64,
    to: i64,
) -> impl DoubleEndedIterator<Item = (i64, i64)> + Clone {
    curve
        .iter()
        .copied()
        .filter(move |(at, _)| (from..=to).contains(at))
}

pub fn highest(curve: &[(i64, i64)], from: i64, to: i64) -> Option<i64> {
    between(curve, from, to).map(|(_, value)| value).max()
}

pub fn lowest(curve: &[(i64, i64)], from: i64, to: i64) -> Option<i64> {
    between(curve, from, to).map(|(_, value)| value).min()
}

pub fn latest(curve: &[(i64, i64)], from: i64, to: i64) -> Option<i64> {
    between(curve, from, to).next_back().map(|(_, value)| value)
}
