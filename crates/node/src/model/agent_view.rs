//! The snapshot that a running agent holds, made again from its status. Nothing of this machine
//! goes in.

use std::time::{Duration, SystemTime};

use evictcast_formats::agent_status::{
    AgentStatus, AnswerError, FindingStatus, SignalStatus, ThresholdStatus,
};
use evictcast_formats::base::unknown::Unknown;
use evictcast_signals::{
    Assessment, Filesystem, Key, Layers, Observation, Origin, Phase, Reading, Sample, Signal,
    Status, ThresholdKind, Version,
};

use super::node::{Node, NodeSource};
use super::placement::{Placement, layout_of};
use super::snapshot::Snapshot;
use super::thrashing::Thrashing;
use crate::discover::settings::{Overrides, Settings};
use crate::discover::version::KubeletRelease;
use crate::findings::{CheckResults, Finding, FindingId, Severity};
use crate::host::stall::DAEMONS;

pub fn snapshot(status: &AgentStatus, silence: &[FindingId]) -> Result<Snapshot, AnswerError> {
    let findings = status.findings.iter().filter_map(finding);
    let findings = findings
        .filter(|finding| !silence.contains(&finding.id))
        .collect();
    let checked = CheckResults {
        findings,
        ..CheckResults::default()
    };
    let node = node(status, checked.has(FindingId::ImagefsMissing));
    let taken = status.time.map_or_else(SystemTime::now, Into::into);
    let mut snapshot =
        Snapshot::assessed(node.into(), checked.into(), sample(status).into(), taken);
    add_agents_knowledge(&mut snapshot, status)?;
    copy_timers(status, &mut snapshot.assessment);
    Ok(snapshot)
}

/// Adds what only a running agent can know: whether the node thrashes, and the forecasts.
pub fn add_agents_knowledge(
    snapshot: &mut Snapshot,
    status: &AgentStatus,
) -> Result<(), AnswerError> {
    snapshot.thrashing = thrashing(status);
    status.add_forecasts(&mut snapshot.assessment)
}

/// Grace periods, minimum reclaim and the transition period rest on a past that only the agent has.
pub fn copy_timers(status: &AgentStatus, assessment: &mut Assessment) {
    let duration = |seconds: Option<f64>| Duration::try_from_secs_f64(seconds?).ok();
    for state in &mut assessment.thresholds {
        let Some((_, theirs)) = thresholds(status).find(|(signal, theirs)| {
            *signal == state.threshold.signal() && theirs.kind == state.threshold.kind().name()
        }) else {
            continue;
        };
        state.phase = match (theirs.met, theirs.armed) {
            (None, _) => Phase::Unknown,
            (Some(false), _) => Phase::Clear,
            (Some(true), Some(true)) => Phase::Armed,
            (Some(true), _) => {
                Phase::Grace(duration(theirs.grace_left_seconds).unwrap_or_default())
            }
        };
    }
    for state in &mut assessment.conditions {
        let theirs = status.conditions.get(state.condition.name());
        state.status = match theirs.map(|theirs| theirs.status.as_str()) {
            Some("True") => Status::True,
            Some("False") => Status::False,
            _ => Status::Unknown,
        };
        state.clears_in = theirs.and_then(|theirs| duration(theirs.clears_in_seconds));
    }
}

fn thrashing(status: &AgentStatus) -> Thrashing {
    let stall = |daemon| {
        let stall = status
            .thrashing
            .stalls
            .get(daemon)
            .ok_or(Unknown::NotInAgentStatus)?;
        stall
            .ratio
            .ok_or_else(|| Unknown::because(stall.reason.clone().unwrap_or_default()))
    };
    Thrashing::reported(DAEMONS.map(stall), status.thrashing.warning)
}

fn thresholds(status: &AgentStatus) -> impl Iterator<Item = (Signal, &ThresholdStatus)> {
    Signal::ALL.iter().flat_map(|&signal| {
        let of_signal = status.signals.get(signal.name()).into_iter();
        of_signal
            .flat_map(|state| &state.thresholds)
            .map(move |threshold| (signal, threshold))
    })
}

fn sample(status: &AgentStatus) -> Sample {
    let mut sample = Sample::unreadable(Unknown::NotInAgentStatus.to_string());
    for &signal in Signal::ALL {
        if let Some(state) = status.signals.get(signal.name()) {
            sample.set(signal, reading(state));
        }
    }
    sample
}

fn reading(state: &SignalStatus) -> Reading {
    if let Some(available) = state.available
        && let Some(capacity) = state.capacity
    {
        return Reading::Known(Observation {
            available,
            capacity,
        });
    }
    let why = state
        .reason
        .clone()
        .unwrap_or_else(|| Unknown::NotInAgentStatus.to_string());
    if state.state == "absent" {
        Reading::Absent(why.into())
    } else {
        Reading::Unreadable(why.into())
    }
}

fn layers(status: &AgentStatus, version: Version) -> Layers {
    let mut hard = Vec::new();
    let mut soft = Vec::new();
    let mut grace_periods = Vec::new();
    // The engine makes the kubelet's copies again.
    for (signal, threshold) in thresholds(status).filter(|(_, it)| it.copied_from.is_none()) {
        let entry = (signal.to_string(), threshold.setting.clone());
        if threshold.kind == ThresholdKind::Hard.name() {
            hard.push(entry);
        } else {
            soft.push(entry);
            grace_periods.push((
                signal.to_string(),
                format!("{}s", threshold.grace_period_seconds),
            ));
        }
    }
    let mut layers = Layers::new(version);
    layers.map(Key::EvictionHard, hard, &Origin::Configz);
    layers.map(Key::EvictionSoft, soft, &Origin::Configz);
    layers.map(
        Key::EvictionSoftGracePeriod,
        grace_periods,
        &Origin::Configz,
    );

    // A condition that is unknown with every signal of it read shows that the thresholds are
    // unknown.
    for (name, condition) in &status.conditions {
        let has_unread_signal = thresholds(status).any(|(signal, threshold)| {
            signal.condition().name() == name && threshold.met.is_none()
        });
        if condition.status == "Unknown" && !has_unread_signal {
            layers.unread_flags(condition.message.clone());
        }
    }
    layers
}

fn node(status: &AgentStatus, is_imagefs_missing: bool) -> Node {
    let version = status.kubelet.version.parse().unwrap_or(Version::NEWEST);
    let source = NodeSource::Agent {
        description: status.kubelet.description.clone(),
        is_running: status.kubelet.state == "running",
        is_imagefs_missing,
        notes: notes(status),
    };
    let release = if status.kubelet.version_assumed {
        KubeletRelease::assumed(version, "the agent")
    } else {
        KubeletRelease::measured(version, "the agent")
    };
    let settings = Settings::overridden(layers(status, version), &Overrides::default());
    let mut node = Node::new(source, release, settings);
    for role in Filesystem::ALL {
        if let Some(filesystem) = status.filesystems.get(role.name())
            && let Some(point) = &filesystem.mount_point
            && let Some(device) = &filesystem.device
        {
            let directory = filesystem.directory.as_ref().unwrap_or(point);
            let fstype = filesystem.fstype.as_deref().unwrap_or_default();
            node.filesystems[role as usize] = Ok(Placement::described(
                directory.as_ref(),
                point.as_ref(),
                device,
                fstype,
            ));
        }
    }
    node.layout = layout_of(&node.filesystems);
    node
}

/// An agent of a later release may have findings that we do not know.
fn notes(status: &AgentStatus) -> Vec<String> {
    let mut notes = status.notes.clone();
    for newer in status
        .findings
        .iter()
        .filter(|reported| finding(reported).is_none())
    {
        let FindingStatus {
            severity,
            id,
            message,
            ..
        } = newer;
        notes.push(format!("The agent also reports {severity} {id}: {message}"));
    }
    notes
}

fn finding(reported: &FindingStatus) -> Option<Finding> {
    let severities = [Severity::Info, Severity::Warning, Severity::Critical];
    Some(Finding {
        id: FindingId::named(&reported.id)?,
        severity: severities
            .into_iter()
            .find(|severity| severity.name() == reported.severity)?,
        message: reported.message.clone(),
        evidence: reported.evidence.clone(),
        consequence: reported.consequence.clone(),
        fix: reported.fix.clone().into(),
    })
}
