//! Rules about what is written on disk, against what is in force.

use evictcast_formats::base::text::{clean, list};
use evictcast_formats::base::unknown::Unknown;
use evictcast_signals::{Key, Origin, Quantity, Refusal, Signal};

use super::RuleResult;
use super::Severity::{Critical, Info, Warning};
use super::facts::{Facts, cite};
use super::fix::{Change, Fix};
use super::slips::FITS_ANY_NODE;
use crate::findings::Severity;

/// The settings of eviction, reservations, image GC and directories.
const WATCHED: [Key; 17] = [
    Key::EvictionHard,
    Key::EvictionSoft,
    Key::EvictionSoftGracePeriod,
    Key::EvictionMinimumReclaim,
    Key::TransitionPeriod,
    Key::MaxPodGracePeriod,
    Key::MergeDefaults,
    Key::KubeReserved,
    Key::SystemReserved,
    Key::ImageGcHigh,
    Key::ImageGcLow,
    Key::ImageMinimumAge,
    Key::ImageMaximumAge,
    Key::RootDir,
    Key::PodLogsDir,
    Key::MemoryManagerPolicy,
    Key::ReservedMemory,
];

struct IgnoredSetting {
    severity: Severity,
    evidence: String,
    remedy: String,
}

pub(crate) fn setting_ignored(facts: &Facts) -> RuleResult {
    let mut found: Vec<IgnoredSetting> = Vec::new();
    for ignored in facts
        .policy
        .ignored()
        .iter()
        .filter(|ignored| WATCHED.contains(&ignored.key))
    {
        let name = ignored.key.name();
        let at = &ignored.origin;
        let evidence = format!("{name} at {at}: {}", ignored.cause);
        let next = facts.node.next_start();
        let flag = next.and_then(|next| next.policy.setting(ignored.key).origin().place());
        match &ignored.replaced_by {
            Some(Origin::Override) => {}
            Some(winner) => {
                let at = at
                    .place()
                    .map_or(at.to_string(), |place| facts.source_of(place));
                let flag = flag
                    .or(winner.place())
                    .map(|place| format!(" at {place}"))
                    .unwrap_or_default();
                let remedy = format!(
                    "Set {name} in one place: remove the kubelet's flag{flag}, or the lines at \
                     {at}."
                );
                found.push(IgnoredSetting {
                    severity: Info,
                    evidence,
                    remedy,
                });
            }
            None => {
                let at = at
                    .place()
                    .map_or(at.to_string(), |place| facts.source_of(place));
                let remedy = format!("At {at}: {}.", ignored.cause);
                found.push(IgnoredSetting {
                    severity: Warning,
                    evidence,
                    remedy,
                });
            }
        }
    }
    for (place, why) in facts
        .node
        .settings
        .given
        .iter()
        .flat_map(|given| given.unused())
    {
        found.push(IgnoredSetting {
            severity: Warning,
            evidence: format!("{place}: {why}"),
            remedy: format!("At {place}: {why}."),
        });
    }
    for misplaced in facts.node.host().map_or(&[][..], |host| &host.misplaced) {
        let settings: Vec<_> = misplaced
            .settings
            .iter()
            .filter(|(key, _)| WATCHED.contains(key))
            .collect();
        for (key, value) in &settings {
            let place = &misplaced.place;
            let cause = &misplaced.cause;
            let in_force = facts.cite(*key);
            let evidence = format!("{value} at {place}: {cause}, so {in_force}");
            let remedy = format!("{}: {}.", misplaced.remedy, misplaced.place);
            found.push(IgnoredSetting {
                severity: Warning,
                evidence,
                remedy,
            });
        }
    }
    for key in [Key::EvictionHard, Key::EvictionSoft] {
        let entries = facts.policy.setting(key).entries().into_iter().flatten();
        for (name, entry) in entries.filter(|(name, _)| name.starts_with("containerfs.")) {
            let evidence = format!(
                "{name} at {}: the kubelet overwrites it with a copy",
                entry.origin
            );
            let remedy = format!("Remove {name}, and set the nodefs or imagefs threshold instead.");
            found.push(IgnoredSetting {
                severity: Warning,
                evidence,
                remedy,
            });
        }
    }
    if found.is_empty() {
        if facts.node.settings.given.is_none() {
            facts.own_files()?;
        }
        return facts.setting(Key::EvictionHard).map(|_| None);
    }
    let mut remedies: Vec<String> = found.iter().map(|ignored| clean(&ignored.remedy)).collect();
    remedies.dedup();
    let severity = found
        .iter()
        .map(|ignored| ignored.severity)
        .max()
        .unwrap_or(Info);
    severity
        .finding("A setting is written where it has no effect.")
        .evidence(found.iter().map(|ignored| &ignored.evidence))
        .consequence("The node does not behave as that text suggests.")
        .fix(remedies.join("\n"))
}

pub(crate) fn config_invalid(facts: &Facts) -> RuleResult {
    if let Some((given, platform)) = facts
        .node
        .settings
        .given
        .as_ref()
        .filter(|given| !given.faults().is_empty())
        .and_then(|given| Some((given, given.platform()?)))
    {
        let faults = given
            .faults()
            .into_iter()
            .map(|(place, why)| format!("{place}: {why}"));
        let faults: Vec<_> = faults
            .chain(facts.policy.refusals().iter().map(ToString::to_string))
            .collect();
        return Critical
            .finding(if platform.is_only_a_wrapper() {
                "The kubelet would not start with this file.".to_owned()
            } else {
                format!("{} would refuse this file.", platform.title)
            })
            .evidence(&faults)
            .consequence("The change does not reach the nodes, or new nodes do not join.")
            .fix(
                faults
                    .iter()
                    .map(|fault| clean(format!("Edit {fault}.")))
                    .collect::<Vec<_>>()
                    .join("\n"),
            );
    }
    let next = facts.node.next_start();
    let refusals: &[Refusal] = next.map_or(&facts.node.refusals, |next| &next.refusals);
    if refusals.is_empty() {
        if facts.node.settings.given.is_none() {
            facts.own_files()?;
        }
        let hard = facts.policy.entry(Key::EvictionHard, Signal::Memory.name());
        if facts.policy.has_static_memory_manager()
            && hard.is_some_and(|hard| hard.text.ends_with('%'))
            && facts.capacity(Signal::Memory).is_none()
        {
            return Err(Unknown::because(
                "reservedMemory must match a percentage of the node's memory, which is unknown",
            ));
        }
        // The kubelet refuses to keep back more than the node has.
        if facts.given().is_some() {
            for signal in [Signal::Memory, Signal::NodefsBytes] {
                let hard = facts.policy.entry(Key::EvictionHard, signal.name());
                let threshold = hard
                    .and_then(|hard| hard.text.parse().ok())
                    .map_or(0, Quantity::value);
                if facts
                    .policy
                    .reserved(signal.resource())
                    .saturating_add(threshold)
                    > 2 * FITS_ANY_NODE
                {
                    facts.known_capacity(signal)?;
                }
            }
        }
        let doubt = next.map_or(facts.policy, |next| &next.policy).doubt();
        return doubt.map_or(Ok(None), |doubt| {
            Err(Unknown::because(format!(
                "the settings are unknown: {doubt}"
            )))
        });
    }
    let edit = |refusal: &Refusal| {
        let place = refusal
            .origin
            .place()
            .map_or("the settings".to_owned(), |place| facts.source_of(place));
        let setting = refusal
            .key
            .map(|key| format!("{} in ", key.name()))
            .unwrap_or_default();
        clean(format!("Edit {setting}{place}: {}.", refusal.cause))
    };
    let edits = refusals.iter().map(edit).collect::<Vec<_>>().join("\n");
    let is_only_numa = refusals
        .iter()
        .all(|refusal| refusal.key == Some(Key::ReservedMemory));
    let is_in_force = next.is_none_or(|next| {
        WATCHED
            .iter()
            .all(|key| facts.policy.agrees_on(&next.policy, *key))
    });
    let change = if is_only_numa && is_in_force {
        Some(Fix::set(facts, [])).filter(|fix| !fix.changes.is_empty())
    } else if next.is_none() {
        add_grace_periods(facts, refusals)
    } else {
        // A change is made to the settings in force, so it cannot mend others that wait on disk.
        None
    };
    Critical
        .finding(if facts.given().is_some() {
            "The kubelet would refuse these settings."
        } else {
            "The kubelet would refuse the settings on disk."
        })
        .evidence(refusals)
        .consequence(if next.is_some() {
            "It runs now, but its next start will fail, and the node will go NotReady."
        } else {
            "It cannot start."
        })
        .fix(change.unwrap_or(edits.into()))
}

/// The fix in the file's own form, if missing grace periods are the only fault.
fn add_grace_periods(facts: &Facts, refusals: &[Refusal]) -> Option<Fix> {
    let mut signals = Vec::new();
    for refusal in refusals {
        signals.push(refusal.lacks_grace?);
    }
    let periods = signals.iter().map(|signal| (signal.name(), "1m30s"));
    let change = Change::entries(facts, Key::EvictionSoftGracePeriod, periods);
    Some(Fix {
        manual_steps: Some(format!(
            "Give the soft threshold of {} a grace period.",
            list(&signals)
        )),
        ..Fix::set(facts, [change])
    })
}

pub(crate) fn restart_pending(facts: &Facts) -> RuleResult {
    facts.own_files()?;
    let node = facts.node;
    let Some(next) = node.next_start() else {
        return Ok(None);
    };
    let host = node.host()?;
    let is_known = |key: &Key| {
        [facts.policy, &next.policy]
            .iter()
            .all(|policy| *policy.setting(*key).origin() != Origin::Unknown)
    };
    let known = WATCHED.into_iter().filter(is_known);
    let changed = known.filter(|&key| !facts.policy.agrees_on(&next.policy, key));
    let mut evidence: Vec<String> = changed
        .flat_map(|key| {
            [
                format!("now {}", facts.cite(key)),
                format!("after a restart {}", cite(&next.policy, key)),
            ]
        })
        .collect();

    let measured = node.runtime_storage().ok().map(|storage| &storage.root);
    let old_docker_root = host
        .docker
        .as_ref()
        .and_then(|docker| docker.old_root.as_ref());
    let roots = old_docker_root.or(measured).zip(next.runtime_root.as_ref());
    if let Some((old, new)) = roots.filter(|(old, new)| old != new) {
        evidence.push(format!(
            "the runtime's root is now set to {}, and the kubelet still measures {}",
            new.display(),
            old.display()
        ));
    }
    if evidence.is_empty() {
        host.kubelet.next.as_ref()?;
        return facts.setting(Key::EvictionHard).map(|_| None);
    }
    Warning
        .finding("The files would give other settings than the running kubelet has.")
        .evidence(evidence)
        .consequence(
            "The change takes effect unannounced at the next restart or reboot, and can evict \
             pods at once.",
        )
        .fix("Undo the edit, or restart the kubelet at a time of your choosing.")
}
