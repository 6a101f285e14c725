//! Whether soft thresholds do anything that the hard ones would not.

use std::time::Duration;

use evictcast_formats::base::text::amount;
use evictcast_formats::platform::Platform;
use evictcast_signals::{Fact, Key, Quantity, Resource, Threshold};

use super::RuleResult;
use super::Severity::{Info, Warning};
use super::facts::Facts;
use super::fix::{Change, Fix};

/// A soft threshold that is not above its hard one, on this node or on nodes of some size.
struct Useless<'a> {
    hard: &'a Threshold,
    evidence: String,
    /// False if it is so only on nodes of an unusual size.
    is_likely: bool,
}

/// The sizes that nearly all nodes are within.
fn usual_sizes(resource: Resource) -> std::ops::Range<f64> {
    const GIB: f64 = (1 << 30) as f64;
    match resource {
        Resource::Memory => 2.0 * GIB..512.0 * GIB,
        Resource::Storage => 20.0 * GIB..4096.0 * GIB,
        Resource::Pids => 32_768.0..4_194_304.0,
        Resource::Inodes => 1e6..1e9,
    }
}

#[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
fn useless<'a>(facts: &Facts, soft: &Threshold, hard: &'a Threshold) -> Option<Useless<'a>> {
    let signal = soft.signal();
    let resource = soft.signal().resource();
    let evidence = format!("{signal}: soft {soft} is not above hard {hard}");
    let std::ops::Range {
        start: smallest,
        end: largest,
    } = usual_sizes(resource);
    // With a percentage on one side only, the two meet at one capacity.
    let (side, size, is_likely) = match (
        soft.percent(),
        hard.percent(),
        facts.level(soft),
        facts.level(hard),
    ) {
        (Some(soft), Some(level), ..) => {
            return (soft <= level).then_some(Useless {
                hard,
                evidence,
                is_likely: true,
            });
        }
        (.., Ok(soft), Ok(level)) => {
            return (soft <= level).then_some(Useless {
                hard,
                evidence,
                is_likely: true,
            });
        }
        (None, percent, ..) => {
            let size = soft.level(0) as f64 * 100.0 / percent?;
            ("more", size, size <= largest)
        }
        (Some(percent), None, ..) => {
            let size = hard.level(0) as f64 * 100.0 / percent;
            ("less", size, size >= smallest)
        }
    };
    let evidence = format!(
        "{evidence} on a node with {} or {side}",
        amount(resource, size as i64)
    );
    Some(Useless {
        hard,
        evidence,
        is_likely,
    })
}

fn half_more(hard: &Threshold) -> String {
    match (hard.percent(), hard.signal().resource()) {
        (Some(percent), _) => format!("{}%", (percent * 1.5).min(99.0)),
        (None, Resource::Memory | Resource::Storage) => {
            Quantity::bytes(hard.level(0).saturating_mul(3) / 2).to_string()
        }
        (None, _) => (hard.level(0).saturating_mul(3) / 2).to_string(),
    }
}

pub(crate) fn soft_eviction_ineffective(facts: &Facts) -> RuleResult {
    let is_soft =
        |threshold: &&Threshold| !threshold.is_hard() && threshold.copied_from().is_none();
    let soft: Vec<_> = facts.thresholds()?.iter().filter(is_soft).collect();
    if soft.is_empty() {
        return Ok(None);
    }
    let cap = facts
        .setting(Key::MaxPodGracePeriod)?
        .integer()
        .unwrap_or_default();
    // Where a soft threshold stands in for a hard one, its victims are meant to go at once.
    let stands_in = facts
        .platform()
        .is_some_and(Platform::has_only_soft_thresholds)
        && soft
            .iter()
            .all(|soft| soft.grace_period() <= Duration::from_secs(1));
    let is_abrupt =
        cap < 0 || (cap == 0 && !facts.policy.version().has(Fact::ZeroGraceMeansPodsOwn));
    let gives_no_time = is_abrupt && !stands_in;
    let mut found = Vec::new();
    for soft in soft {
        let hard = facts
            .thresholds_on(soft.signal())?
            .filter(|threshold| threshold.is_hard());
        found.extend(hard.filter_map(|hard| useless(facts, soft, hard)));
    }
    if !gives_no_time && found.is_empty() {
        return Ok(None);
    }

    let likely = found.iter().filter(|useless| useless.is_likely);
    let raised: Vec<_> = likely
        .map(|Useless { hard, .. }| (hard.signal().name(), half_more(hard)))
        .collect();
    let mut changes: Vec<_> = gives_no_time
        .then(|| Change::value(Key::MaxPodGracePeriod, 60))
        .into_iter()
        .collect();
    let entries = raised.iter().map(|(name, text)| (*name, text.as_str()));
    if !raised.is_empty() {
        changes.push(Change::entries(facts, Key::EvictionSoft, entries));
    }
    let (severity, fix) = if changes.is_empty() {
        (
            Info,
            "If you have such nodes, write both thresholds as amounts, or both as percentages."
                .into(),
        )
    } else {
        (Warning, Fix::set(facts, changes))
    };
    severity
        .finding(if gives_no_time && !raised.is_empty() {
            "A soft threshold is not above its hard one, and its victims would get no time to stop."
        } else if gives_no_time {
            "The victims of soft thresholds get no time to stop."
        } else {
            "A soft threshold is not above its hard one."
        })
        .evidence(gives_no_time.then(|| facts.cite(Key::MaxPodGracePeriod)))
        .evidence(found.iter().map(|useless| &useless.evidence))
        .evidence([facts.cite(Key::EvictionSoft)])
        .consequence(if gives_no_time {
            "Pods are killed as abruptly as if there were no soft threshold. Their time to stop is \
             evictionMaxPodGracePeriod, which is another setting than evictionSoftGracePeriod."
        } else {
            "Pods are killed as abruptly as if there were no soft threshold."
        })
        .fix(fix)
}
