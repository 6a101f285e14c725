//! Rules about memory.

use evictcast_formats::base::number::MEBIBYTE;
use evictcast_formats::base::text::bytes;
use evictcast_formats::base::unknown::Unknown;
use evictcast_signals::{Key, Resource, Signal};

use super::RuleResult;
use super::Severity::{Info, Warning};
use super::facts::Facts;
use super::fix::{Change, Fix, leaves_room};

/// Below this, the usual reservation and threshold would take too much of the node.
const SMALL_NODE: i64 = 3 << 30;

/// The changes, or if the node is too small for them, the other advice.
fn if_room(facts: &Facts, changes: Vec<Change>, otherwise: &str) -> Fix {
    if leaves_room(facts, &changes) {
        Fix::set(facts, changes)
    } else {
        otherwise.into()
    }
}

fn largest_threshold(facts: &Facts, only_hard: bool) -> Result<Option<i64>, Unknown> {
    let thresholds = facts
        .thresholds_on(Signal::Memory)?
        .filter(|threshold| threshold.is_hard() || !only_hard);
    let levels = thresholds.map(|threshold| facts.level(threshold));
    Ok(levels.collect::<Result<Vec<_>, _>>()?.into_iter().max())
}

fn below_platforms_own(facts: &Facts) -> RuleResult {
    let keys = [Key::KubeReserved, Key::SystemReserved];
    let (Some(given), Some(platform)) = (facts.given(), facts.platform()) else {
        return Ok(None);
    };
    let is_written = |key: &Key| {
        let memory = facts.policy.entry(*key, "memory");
        memory.is_some_and(|entry| !given.is_assumed(&entry.origin))
    };
    let reserved = facts.policy.reserved(Resource::Memory);
    let usual = given
        .usual_reservation()
        .filter(|usual| reserved < usual.bytes);
    let Some(usual) = usual.filter(|_| keys.iter().any(is_written)) else {
        return Ok(None);
    };
    let in_mebibytes = |bytes: i64| format!("{}Mi", bytes / MEBIBYTE);
    Info.finding(format!(
        "{} of memory is reserved in all, which is less than the {} that is usual under {}{}.",
        in_mebibytes(reserved),
        in_mebibytes(usual.bytes),
        platform.title,
        usual.basis
    ))
    .evidence(keys.map(|key| facts.cite(key)))
    .consequence(
        "If the daemons use more than is reserved, pods are evicted while within their requests.",
    )
    .fix(format!(
        "Reserve at least {}, unless you have measured that the daemons use less.",
        in_mebibytes(usual.bytes)
    ))
}

pub(super) fn unreserved(facts: &Facts) -> RuleResult {
    facts
        .setting(Key::KubeReserved)
        .and(facts.setting(Key::SystemReserved))?;
    if let Some(finding) = below_platforms_own(facts)? {
        return Ok(Some(finding));
    }
    if facts.is_disabled()?
        || facts.policy.reserved(Resource::Memory) > 0
        || largest_threshold(facts, false)? >= Some(256 * MEBIBYTE)
    {
        return Ok(None);
    }
    let is_small = facts
        .capacity(Signal::Memory)
        .is_some_and(|capacity| capacity < SMALL_NODE);
    let mut changes = vec![Change::entries(
        facts,
        Key::SystemReserved,
        [("memory", if is_small { "128Mi" } else { "512Mi" })],
    )];
    if !is_small {
        changes.push(Change::hard(facts, [(Signal::Memory, "500Mi")]));
    }
    Info.finding("No memory is reserved for the system, and the memory threshold is small.")
        .evidence(
            [Key::KubeReserved, Key::SystemReserved, Key::EvictionHard].map(|key| facts.cite(key)),
        )
        .consequence(
            "Pods may take nearly all memory, so the node thrashes or a daemon is killed before \
             the kubelet's next pass.",
        )
        .fix(
            if_room(
                facts,
                changes,
                "Reserve what the daemons use, or use a larger node.",
            )
            .with_note("Reserve more if the daemons use more."),
        )
}

pub(super) fn overstated(facts: &Facts) -> RuleResult {
    let Some(threshold) = largest_threshold(facts, true)? else {
        return Ok(None);
    };
    let reserved = facts.policy.reserved(Resource::Memory);
    let is_subtracted = !facts.node.release.is_assumed() && facts.policy.subtracts_hugepages();
    let hugepages = if is_subtracted {
        0
    } else {
        facts.node.memory.as_ref()?.hugepages
    };
    let margin = threshold.saturating_add(reserved);
    // If huge pages alone exceed the margin, the rule fires even when min_free is unknown.
    let if_unread = |why| if hugepages >= margin { Ok(0) } else { Err(why) };
    let min_free = facts
        .node
        .host()
        .and_then(|host| host.kernel.min_free.clone())
        .or_else(if_unread)?;
    let unusable = hugepages.saturating_add(min_free);
    if unusable < margin {
        return Ok(None);
    }
    let raised = format!("{}Mi", threshold.saturating_add(unusable) / MEBIBYTE + 1);
    (if hugepages == 0 && threshold == 100 * MEBIBYTE {
        Info
    } else {
        Warning
    })
    .finding(format!(
        "memory.available counts {} that ordinary allocations cannot have.",
        bytes(unusable)
    ))
    .evidence([
        format!(
            "huge pages take {} and vm.min_free_kbytes {}",
            bytes(hugepages),
            bytes(min_free)
        ),
        format!(
            "the hard threshold is {} and {} is reserved",
            bytes(threshold),
            bytes(reserved)
        ),
    ])
    .evidence(
        (hugepages > 0 && facts.node.release.is_assumed())
            .then_some("the kubelet is not known to be 1.37 or newer, which allows for huge pages"),
    )
    .consequence("The OOM killer comes before the kubelet evicts anything.")
    .fix(if_room(
        facts,
        vec![Change::hard(facts, [(Signal::Memory, raised.as_str())])],
        "A threshold that covers them would leave pods no memory. Set fewer huge pages aside, or \
         use kubelet 1.37, which allows for them.",
    ))
}

pub(crate) fn page_cache_pressure(facts: &Facts) -> RuleResult {
    let Some(threshold) = largest_threshold(facts, false)? else {
        return Ok(None);
    };
    let seen = facts.observed(Signal::Memory)?;
    if seen.available >= threshold.saturating_mul(2) {
        return Ok(None);
    }
    // Every node has some active cache. A quarter of the memory is enough to explain the shortage.
    let active = facts.node.active_file.clone()?;
    if active <= seen.capacity / 4 {
        return Ok(None);
    }
    Warning
        .finding("Memory is near its threshold, and much of what counts as used is page cache.")
        .evidence([
            format!(
                "memory.available is {}, and its threshold is {}",
                bytes(seen.available),
                bytes(threshold)
            ),
            format!(
                "active page cache is {}, so free shows about {} available",
                bytes(active),
                bytes(seen.available.saturating_add(active))
            ),
        ])
        .consequence("Pods are evicted while free looks fine.")
        .fix(
            "Give the pods that read most a memory limit equal to their request, which bounds \
             their cache:\n  resources: {requests: {memory: 2Gi}, limits: {memory: 2Gi}}",
        )
}

pub(crate) fn swap_enabled(facts: &Facts) -> RuleResult {
    if facts.setting(Key::FailSwapOn)?.is_on()
        || facts.node.host()?.kernel.swaps.as_ref()?.is_empty()
    {
        return Ok(None);
    }
    Info.finding("The node has swap, which memory.available ignores.")
        .evidence(
            facts
                .node
                .host()?
                .kernel
                .swaps
                .iter()
                .flatten()
                .map(|device| format!("{device} is in use as swap")),
        )
        .evidence([facts.cite(Key::FailSwapOn)])
        .consequence(
            "Pods are evicted with swap unused, or the node pages heavily without crossing a \
             threshold.",
        )
        .fix(
            "Set the memory threshold with the kernel's watermarks in mind, or remove swap from \
             /etc/fstab and run:\n  swapoff -a",
        )
}
