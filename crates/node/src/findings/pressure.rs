//! Rules about how pressure has come and gone, which only a running agent knows.

use evictcast_formats::base::text::{amount, span};
use evictcast_formats::base::unknown::Unknown;
use evictcast_signals::Key;

use super::RuleResult;
use super::Severity::Warning;
use super::facts::Facts;
use super::fix::{Change, Fix};

/// Two rises in an hour can be two incidents. A third is a pattern.
const FLAPS: usize = 3;
const NEEDS_AGENT: Unknown = Unknown::Needs("the history that a running agent keeps");

pub(crate) fn pressure_flapping(facts: &Facts) -> RuleResult {
    let history = facts.history.ok_or(NEEDS_AGENT)?;
    let flapping: Vec<_> = history
        .rises
        .iter()
        .filter(|(_, rises)| rises.len() >= FLAPS)
        .collect();
    let Some((first, _)) = flapping.first() else {
        return Ok(None);
    };
    let causes = flapping
        .iter()
        .filter_map(|(condition, _)| Some((history.causes.get(condition)?.name(), "5%")));
    Warning
        .finding(format!("{first} comes and goes."))
        .evidence(flapping.iter().map(|(condition, rises)| {
            format!(
                "{condition} became True {} times in the last hour",
                rises.len()
            )
        }))
        .evidence([facts.cite(Key::EvictionMinimumReclaim)])
        .consequence(
            "Each time pods are evicted or turned away. A longer transition period only hides it.",
        )
        .fix(
            Fix::set(
                facts,
                [Change::entries(facts, Key::EvictionMinimumReclaim, causes)],
            )
            .with_note(
                "For a disk, reclaim more than the largest image, start image GC earlier, or grow \
                 it.",
            ),
        )
}

pub(crate) fn reclaim_holds_pressure(facts: &Facts) -> RuleResult {
    let history = facts.history.ok_or(NEEDS_AGENT)?;
    let period = facts
        .setting(Key::TransitionPeriod)?
        .duration()
        .unwrap_or_default();
    let Some((state, since)) = history
        .held
        .iter()
        .find(|(_, since)| history.now.saturating_sub(*since) > period)
    else {
        return Ok(None);
    };
    let signal = state.threshold.signal();
    let show = |value| amount(signal.resource(), value);
    let available = facts.observed(signal)?.available;
    let recovery = state.recovery_level.unwrap_or_default();
    let lower = Change::entries(facts, Key::EvictionMinimumReclaim, [(signal.name(), "0")]);
    let short = show(recovery.saturating_sub(available));
    let free = format!("Free {short} more, or lower the minimum reclaim.");
    Warning
        .finding(format!(
            "{signal} is above its threshold, but the minimum reclaim keeps {}.",
            signal.condition()
        ))
        .evidence([
            format!(
                "{} is available, and it has been above the threshold for {}",
                show(available),
                span(history.now - *since)
            ),
            facts.cite(Key::EvictionMinimumReclaim),
        ])
        .consequence(format!(
            "The kubelet goes on evicting and turning pods away until {} is available.",
            show(recovery)
        ))
        .fix(Fix {
            manual_steps: Some(free),
            ..Fix::set(facts, [lower])
        })
}
