//! `pods --terminating`: each stuck pod with its evidence, its remedy and the cost of forcing it.

use evictcast_formats::base::text::{bytes, clean, count, list, span};
use evictcast_formats::base::unknown::Unknown;
use evictcast_node::pods::stuck::{Blocker, Orphan, Stuck, Terminating};
use serde_json::{Value, json};

use crate::table::{BAD, BOLD, CAUTION, DIM, GOOD, join_sections, lines, paint};

const ORPHAN_REMEDY: &str = "The kubelet removes such a directory within seconds unless a volume \
                             is left in it. Unmount what is mounted, and remove empty volume \
                             directories with rmdir. Never use rm -r, which would delete a \
                             mounted volume's data.";

/// What to do about the blocker that the deletion waits for now.
fn remedy(stuck: &Stuck) -> &'static str {
    let first = stuck.blockers.first().map(|(blocker, _)| *blocker);
    let is_sure = stuck
        .unchecked
        .iter()
        .all(|(blocker, _)| first.is_some_and(|first| first < *blocker));
    match first {
        Some(Blocker::RunningContainer) if stuck.is_unkillable => {
            "No signal reaches a process that waits in the kernel. Bring back the storage that it \
             waits for, or drain and reboot the node."
        }
        Some(Blocker::RunningContainer) => {
            "The runtime should have killed it. Read the runtime's log, then stop the container \
             with crictl stop; restart the runtime if it does not answer."
        }
        Some(Blocker::DeadContainers) => {
            "Remove the exited containers with crictl rm or docker rm. To prevent it, drop \
             --minimum-container-ttl-duration from the kubelet's flags."
        }
        Some(Blocker::MountedVolume) => {
            "The kubelet's log says why the unmount fails. Bring back the volume's server or its \
             CSI driver, or end the process that holds the mount open, and the kubelet retries."
        }
        Some(Blocker::Cgroup) => {
            "The kubelet could not remove the cgroup. Read its log for the cause; restarting it \
             makes it try again."
        }
        Some(Blocker::Finalizer) | None if !is_sure => {
            "Run this on the node, as root, to check the rest before you act."
        }
        Some(Blocker::Finalizer) => {
            "The node is done with it. Mend the controller that owns the finalizer, and remove the \
             finalizer by hand only if that controller is gone for good."
        }
        None => {
            "Nothing on the host holds it, so the kubelet has not finished the deletion. Check \
             that it runs and reaches the API server, and read its log for the pod's uid."
        }
    }
}

/// What `kubectl delete --force` would leave behind. It removes only the API object.
fn leaks(stuck: &Stuck) -> Vec<&'static str> {
    let found = stuck.blockers.iter().map(|(blocker, _)| match blocker {
        Blocker::RunningContainer => {
            "its processes keep running beside its replacement, and the scheduler no longer counts \
             them"
        }
        Blocker::DeadContainers => "its exited containers keep their disk until they are collected",
        Blocker::MountedVolume if stuck.has_lasting_volume => {
            "its volume stays mounted here while a replacement may write to it elsewhere"
        }
        Blocker::MountedVolume => "its mounts and its directory stay on the node",
        Blocker::Cgroup => "its cgroup stays, with the memory charged to it",
        Blocker::Finalizer => "the pod stays even so, since --force does not remove a finalizer",
    });
    let mut leaks: Vec<_> = found.collect();
    if !stuck.unchecked.is_empty() {
        leaks.push("whatever was not checked stays too");
    }
    leaks
}

pub fn text(found: &Terminating, notes: &[String]) -> String {
    let timely = match found.in_grace {
        0 => String::new(),
        pods => format!(" Still within their grace period: {}.", count(pods, "pod")),
    };
    let mut sections = vec![match found.stuck.len() {
        0 => paint(GOOD, "No pod is past its deletion deadline.") + &timely + "\n",
        pods => paint(BAD, format!("Stuck terminating: {}.", count(pods, "pod"))) + &timely + "\n",
    }];
    sections.extend(found.stuck.iter().map(stuck_text));
    sections.push(match &found.orphans {
        Ok(orphans) if orphans.is_empty() => "No pod directory is left without a pod.\n".to_owned(),
        Ok(orphans) => {
            let headline = paint(
                CAUTION,
                format!("Pod directories with no pod: {}.", orphans.len()),
            );
            let list: String = orphans.iter().map(orphan_text).collect();
            format!("{headline}\n{list}{}", field("remedy", [ORPHAN_REMEDY]))
        }
        Err(why) => paint(CAUTION, format!("Pod directories are unchecked: {why}.")) + "\n",
    });
    sections.push(lines(DIM, notes));
    join_sections(sections)
}

/// Lines beside a label, which only the first has.
fn field(label: &str, lines: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let labels = std::iter::once(label).chain(std::iter::repeat(""));
    labels
        .zip(lines)
        .map(|(label, line)| format!("  {label:<17}  {}\n", clean(line)))
        .collect()
}

fn stuck_text(stuck: &Stuck) -> String {
    let phase = if stuck.pod.phase.is_empty() {
        "unknown"
    } else {
        &stuck.pod.phase
    };
    let state = clean(format!(
        "{} overdue, phase {phase}, uid {}",
        span(stuck.overdue),
        stuck.pod.uid
    ));
    let mut out = format!("{}  {state}\n", paint(BOLD, stuck.pod));
    out.extend(
        stuck
            .blockers
            .iter()
            .map(|(blocker, evidence)| field(blocker.name(), evidence)),
    );
    let unchecked = stuck.unchecked.chunk_by(|a, b| a.1 == b.1).map(|same| {
        format!(
            "{}: {}",
            list(same.iter().map(|(blocker, _)| blocker.name())),
            same[0].1
        )
    });
    let held = |what, amount: &Result<i64, Unknown>| match amount {
        Ok(0) => format!("no {what}"),
        Ok(amount) => format!("{} of {what}", bytes(*amount)),
        Err(why) => format!("{what} unknown: {why}"),
    };
    let mut leaks = leaks(stuck);
    if leaks.is_empty() {
        leaks.push("nothing that was checked would leak");
    }
    out + &field("unchecked", unchecked)
        + &field(
            "holds",
            [held("memory", &stuck.memory), held("disk", &stuck.disk)],
        )
        + &field("remedy", [remedy(stuck)])
        + &field("if forced", leaks)
}

fn orphan_text(orphan: &Orphan) -> String {
    let lines = orphan
        .mounts
        .clone()
        .unwrap_or_else(|why| vec![format!("mounts are unchecked: {why}")]);
    let lines: String = lines
        .iter()
        .map(|line| format!("    {}\n", clean(line)))
        .collect();
    format!("  {}\n{lines}", clean(orphan.directory.display()))
}

pub fn json(found: &Terminating, notes: &[String]) -> Value {
    let orphan = |orphan: &Orphan| {
        json!({
            "directory": orphan.directory.to_string_lossy(),
            "mounts": orphan.mounts.as_ref().ok(),
            "reason": orphan.mounts.as_ref().err(),
        })
    };
    json!({
        "pods": found.stuck.iter().map(stuck_json).collect::<Value>(),
        "within_grace": found.in_grace,
        "orphans": found.orphans.as_ref().ok().map(|all| all.iter().map(orphan).collect::<Value>()),
        "orphans_reason": found.orphans.as_ref().err(),
        "notes": notes,
    })
}

fn stuck_json(stuck: &Stuck) -> Value {
    let blockers = stuck
        .blockers
        .iter()
        .map(|(blocker, evidence)| json!({"blocker": blocker.name(), "evidence": evidence}));
    let unchecked = stuck
        .unchecked
        .iter()
        .map(|(blocker, why)| json!({"blocker": blocker.name(), "reason": why}));
    let held = |amount: &Result<i64, Unknown>| {
        json!({
            "bytes": amount.as_ref().ok(),
            "reason": amount.as_ref().err(),
        })
    };
    json!({
        "namespace": stuck.pod.namespace,
        "name": stuck.pod.name,
        "uid": stuck.pod.uid,
        "phase": stuck.pod.phase,
        "terminating": true,
        "deadline": stuck.pod.deadline,
        "overdue_seconds": stuck.overdue.as_secs(),
        "blockers": blockers.collect::<Value>(),
        "unchecked": unchecked.collect::<Value>(),
        "memory": held(&stuck.memory),
        "disk": held(&stuck.disk),
        "remedy": remedy(stuck),
        "if_forced": leaks(stuck),
    })
}
