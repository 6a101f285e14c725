//! Rules about the thresholds themselves.

use evictcast_formats::base::text::{bytes, list};
use evictcast_formats::base::unknown::Unknown;
use evictcast_signals::{
    Filesystem, Key, Origin, Resource, Signal, Threshold, Version, default_hard_thresholds,
};

use super::RuleResult;
use super::Severity::{Critical, Info, Warning};
use super::facts::Facts;
use super::fix::{Change, Fix};
use crate::discover::kubelet::Distribution;

/// No pass needs this much room to act in, so the rest of what a percentage keeps free is waste.
const OVERSIZED: i64 = 100 << 30;

pub(crate) fn defaults_dropped(facts: &Facts) -> RuleResult {
    let is_lost = |(signal, _): &(Signal, _)| {
        facts
            .policy
            .entry(Key::EvictionHard, signal.name())
            .is_none()
    };
    let lost = default_hard_thresholds(Version::minor(29)).filter(is_lost);
    let signals: Vec<Signal> = lost.map(|(signal, _)| signal).collect();
    let origin = facts.policy.setting(Key::EvictionHard).origin();
    let assumed_of = facts
        .node
        .settings
        .given
        .as_ref()
        .filter(|given| given.is_assumed(origin))
        .and_then(|given| given.platform());
    // EKS, AKS and TKE leave imagefs out, and on one disk the nodefs threshold covers it. On two,
    // `imagefs-unwatched` reports what a platform's defaults lack.
    if facts.is_disabled()?
        || signals.is_empty()
        || (signals == [Signal::ImagefsBytes] && (assumed_of.is_some() || !facts.is_dedicated()?))
    {
        return Ok(None);
    }
    let distribution = facts.node.launch().and_then(|launch| launch.distribution);
    let is_shipped = distribution.is_some_and(|distribution| distribution != Distribution::K0s);
    let is_vital = signals.contains(&Signal::Memory) || signals.contains(&Signal::NodefsBytes);
    let names = list(&signals);
    (if is_vital { Critical } else { Warning })
        .finding(match assumed_of {
            Some(platform) => {
                format!(
                    "The defaults of {} have no hard threshold for {names}.",
                    platform.title
                )
            }
            None => format!("Setting some hard thresholds has dropped the defaults for {names}."),
        })
        .evidence([facts.cite(Key::EvictionHard)])
        .evidence(is_shipped.then_some("k3s, RKE2 and MicroK8s ship like this"))
        .evidence(
            facts
                .node
                .settings
                .given
                .as_ref()
                .and_then(|given| given.merging()),
        )
        .consequence("No hard threshold stops the node from running out of these.")
        .fix(Fix::set(
            facts,
            [Change::hard(
                facts,
                default_hard_thresholds(facts.policy.version()).filter(is_lost),
            )],
        ))
}

pub(crate) fn eviction_disabled(facts: &Facts) -> RuleResult {
    if !facts.is_disabled()? {
        return Ok(None);
    }
    let hard = facts.policy.setting(Key::EvictionHard);
    let cause = if hard.entries().is_some_and(|entries| !entries.is_empty()) {
        "each one that is listed is turned off"
    } else if facts.node.is_remote() && facts.node.settings.is_confirmed {
        "the kubelet's /configz lists none"
    } else if *hard.origin() == Origin::Default {
        "from 1.26 a kubelet with no --config gets no defaults"
    } else {
        "the map of hard thresholds is empty"
    };
    let is_sandbox = facts.node.is_sandbox;
    (if is_sandbox { Info } else { Critical })
        .finding(format!("No threshold is active: {cause}."))
        .evidence([facts.cite(Key::EvictionHard)])
        .evidence(is_sandbox.then_some("kind and minikube ship like this"))
        .consequence(
            "Nothing is ever evicted for the node's sake. The OOM killer and full disks come \
             instead.",
        )
        .fix(Fix::set(
            facts,
            [Change::hard(
                facts,
                default_hard_thresholds(facts.policy.version()),
            )],
        ))
}

pub(crate) fn pids_unprotected(facts: &Facts) -> RuleResult {
    let has_limit = facts.setting(Key::PodPidsLimit)?.integer() > Some(0);
    if facts.is_disabled()?
        || facts.is_active(Signal::Pids)?
        || has_limit
        || facts.policy.reserved(Resource::Pids) > 0
    {
        return Ok(None);
    }
    let seen = facts.observed(Signal::Pids).ok();
    let mut changes = vec![Change::value(Key::PodPidsLimit, 4096)];
    let has_signal = facts.policy.version().observes(Signal::Pids);
    if has_signal {
        changes.push(Change::hard(facts, [(Signal::Pids, "10%")]));
    }
    (if seen.is_some_and(|seen| seen.available <= seen.capacity / 2) {
        Warning
    } else {
        Info
    })
    .finding("Nothing limits the PIDs that pods may use.")
    .evidence([
        facts.cite(Key::PodPidsLimit),
        "pid.available has no threshold, and no PIDs are reserved".to_owned(),
    ])
    .evidence(seen.map(|seen| {
        format!(
            "{} of {} PIDs are in use",
            seen.capacity - seen.available,
            seen.capacity
        )
    }))
    .consequence(
        "One pod that leaks processes or threads can stop everything on the node from forking.",
    )
    .fix(Fix::set(facts, changes))
}

/// The percentage of a disk that a threshold keeps free.
fn percent_of(facts: &Facts, threshold: &Threshold) -> Result<f64, Unknown> {
    threshold.percent().map_or_else(
        || {
            let signal = threshold.signal();
            let capacity = facts
                .capacity(signal)
                .map_or_else(|| facts.observed(signal).map(|seen| seen.capacity), Ok)?;
            Ok(facts.level(threshold)? as f64 * 100.0 / capacity as f64)
        },
        Ok,
    )
}

/// Image GC's high and low thresholds that keep clear of an eviction threshold, given in percent.
#[expect(clippy::cast_possible_truncation, reason = "a percentage fits")]
fn gc_below(level: f64) -> [Change; 2] {
    let high = ((90.0 - level).floor() as i64).max(2);
    [
        Change::value(Key::ImageGcHigh, high),
        Change::value(Key::ImageGcLow, (high - 10).max(1)),
    ]
}

pub(crate) fn image_gc_after_eviction(facts: &Facts) -> RuleResult {
    match facts.is_dedicated() {
        Ok(is_dedicated) => image_gc_on(facts, !is_dedicated),
        // The layout matters only if nodefs's threshold would decide.
        Err(why) => match image_gc_on(facts, false)? {
            None if image_gc_on(facts, true)?.is_some() => Err(why),
            found => Ok(found),
        },
    }
}

fn image_gc_on(facts: &Facts, shares_nodefs: bool) -> RuleResult {
    let mut guards: Vec<_> = facts.thresholds_on(Signal::ImagefsBytes)?.collect();
    let on_nodefs = facts.thresholds_on(Signal::NodefsBytes)?;
    if shares_nodefs {
        guards.extend(on_nodefs);
    }
    let (levels, unknown): (Vec<_>, Vec<_>) = guards
        .into_iter()
        .map(|threshold| Ok((percent_of(facts, threshold)?, threshold)))
        .partition(Result::is_ok);
    let high = facts
        .setting(Key::ImageGcHigh)?
        .integer()
        .unwrap_or_default() as f64;
    let highest = levels
        .into_iter()
        .flatten()
        .max_by(|a, b| a.0.total_cmp(&b.0));
    let Some((level, threshold)) = highest.filter(|(level, _)| high >= 100.0 - level - 1e-6) else {
        return unknown
            .into_iter()
            .find_map(Result::err)
            .map_or(Ok(None), Err);
    };
    (if high > 100.0 - level + 1e-6 {
        Warning
    } else {
        Info
    })
    .finding(format!(
        "Image GC starts at {high}% full, and DiskPressure at {:.0}%.",
        100.0 - level
    ))
    .evidence([
        facts.cite(Key::ImageGcHigh),
        format!("the line is {}<{threshold}", threshold.signal()),
    ])
    .consequence(
        "GC looks every 5 minutes and eviction every 10 seconds, so the node is tainted before \
         old images go.",
    )
    .fix(Fix::set(facts, gc_below(level)))
}

pub(super) fn oversized(facts: &Facts) -> RuleResult {
    let mut found = Vec::new();
    for role in [Filesystem::Nodefs, Filesystem::Imagefs] {
        for threshold in facts
            .thresholds_on(role.bytes())?
            .filter(|threshold| threshold.percent().is_some())
        {
            let level = facts.level(threshold)?;
            if level > OVERSIZED {
                found.push((threshold, level));
            }
        }
    }
    let Some(most) = found.iter().map(|(_, level)| *level).max() else {
        return Ok(None);
    };
    let change = |key, is_hard, text| {
        let of_kind = found
            .iter()
            .filter(|(threshold, _)| threshold.is_hard() == is_hard);
        let entries: Vec<_> = of_kind
            .map(|(threshold, _)| (threshold.signal().name(), text))
            .collect();
        (!entries.is_empty()).then(|| Change::entries(facts, key, entries))
    };
    let changes: Vec<_> = [
        change(Key::EvictionHard, true, "50Gi"),
        change(Key::EvictionSoft, false, "100Gi"),
    ]
    .into_iter()
    .flatten()
    .collect();
    Info.finding(format!(
        "A percentage threshold holds back {}.",
        bytes(most)
    ))
    .evidence(found.iter().map(|(threshold, level)| {
        format!("{}<{threshold} is {}", threshold.signal(), bytes(*level))
    }))
    .consequence("Pods are evicted with all that space still free.")
    .fix(Fix::set(facts, changes).with_note("Image GC can then start later too."))
}
