//! Scores alarms against what happened. It counts episodes, not samples.

use std::ops::RangeInclusive;

use crate::corpus::MINUTE;

/// The time between scrapes, and between evaluations of a rule.
pub(crate) const STEP: i64 = MINUTE;
/// An alarm that comes back within this is the same alarm.
pub(crate) const GAP: i64 = 10 * MINUTE;
pub(crate) type Episode = RangeInclusive<i64>;

/// Joins times or episodes that are at most `gap` apart.
fn join(mut parts: Vec<Episode>, gap: i64) -> Vec<Episode> {
    parts.sort_by_key(|part| *part.start());
    parts.dedup_by(|next, last| {
        let is_joined = next.start() - last.end() <= gap;
        if is_joined {
            *last = *last.start()..=*last.end().max(next.end());
        }
        is_joined
    });
    parts
}

/// When an alert fires, given the times at which its expression held and its `for`.
pub(crate) fn firing(times: &[i64], wait: i64) -> impl Iterator<Item = Episode> {
    let runs = join(times.iter().map(|&at| at..=at).collect(), STEP);
    runs.into_iter()
        .map(move |run| run.start() + wait..=*run.end())
        .filter(|run| !run.is_empty())
}

/// One node's alarms, from all its alerts that fired.
pub(crate) fn alarms(firing: Vec<Episode>) -> Vec<Episode> {
    join(firing, GAP)
}

/// How long an alarm had been up at this time, if one was.
pub(crate) fn lead(alarms: &[Episode], at: i64) -> Option<i64> {
    let covering = alarms
        .iter()
        .find(|alarm| *alarm.start() <= at && at <= alarm.end() + GAP)?;
    Some(at - covering.start())
}

/// The same for a ticket, which stays open once raised: the first since the incident began counts.
pub(crate) fn ticket_lead(alarms: &[Episode], onset: i64, at: i64) -> Option<i64> {
    alarms
        .iter()
        .find(|alarm| (onset..=at).contains(alarm.start()))
        .map(|alarm| at - alarm.start())
}

/// Whether a time is within a factor of two of the truth.
pub(crate) fn is_right(said: i64, truth: i64) -> bool {
    said <= 2 * truth && truth <= 2 * said
}

pub(crate) fn median(mut values: Vec<i64>) -> Option<i64> {
    values.sort_unstable();
    values.get(values.len() / 2).copied()
}
