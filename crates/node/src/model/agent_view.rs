//! The snapshot that a running agent holds, made again from its status. Nothing of this machine goes in.

use std::sync::Arc;
use std::time::Duration;
use std::time::SystemTime;

use evictcast_signals::Filesystem;
use evictcast_signals::Key;
use evictcast_signals::Layers;
use evictcast_signals::Observation;
use evictcast_signals::Origin;
use evictcast_signals::Phase;
use evictcast_signals::Reading;
use evictcast_signals::Sample;
use evictcast_signals::Signal;
use evictcast_signals::Status;
use evictcast_signals::Version;

use super::snapshot::Snapshot;
use super::thrashing::Thrashing;
use crate::discover::Node;
use crate::discover::disks;
use crate::discover::kubelet::KubeletState;
use crate::discover::kubelet::Remote;
use crate::discover::settings::Overrides;
use crate::discover::settings::Settings;
use crate::discover::version::KubeletRelease;
use crate::findings::CheckResults;
use crate::findings::Finding;
use crate::findings::FindingId;
use crate::findings::Severity;
use crate::host::filesystem::Location;
use crate::host::stall::DAEMONS;
use evictcast_formats::agent_status::AgentStatus;
use evictcast_formats::agent_status::FindingStatus;
use evictcast_formats::agent_status::ThresholdStatus;
use evictcast_formats::base::program;

const UNTOLD: &str = "the agent does not say";

pub fn snapshot(status: &AgentStatus, silence: &[FindingId]) -> Result<Snapshot, String> {
    let (sample, mut node) = (sample(status), node(status));
    let findings =
        status.findings.iter().filter_map(finding).filter(|finding| !silence.contains(&finding.id));
    let checked = CheckResults { findings: findings.collect(), ..CheckResults::default() };
    node.host_facts.missing_imagefs = checked.has(FindingId::ImagefsMissing).then(Default::default);
    let taken = status.time.map_or_else(SystemTime::now, Into::into);
    let mut snapshot = Snapshot::assessed(node.into(), checked.into(), (sample, Vec::new()), taken);
    status.add_forecasts(&mut snapshot.assessment)?;
    snapshot.thrashing = thrashing(status);

    // Grace periods, minimum reclaim and the transition period rest on a past that only the agent has.
    let seconds = |time: Option<f64>| Duration::try_from_secs_f64(time?).ok();
    for state in &mut snapshot.assessment.thresholds {
        let is_same = |(signal, told): &(Signal, &ThresholdStatus)| {
            *signal == state.threshold.signal()
                && (told.kind == "hard") == state.threshold.is_hard()
        };
        let Some((_, told)) = thresholds(status).find(is_same) else { continue };
        state.phase = match (told.met, told.armed) {
            (None, _) => Phase::Unknown,
            (Some(false), _) => Phase::Clear,
            (_, Some(true)) => Phase::Armed,
            _ => Phase::Grace(seconds(told.grace_left_seconds).unwrap_or_default()),
        };
    }
    for state in &mut snapshot.assessment.conditions {
        let told = status.conditions.get(state.condition.name());
        let mut statuses = [Status::True, Status::False].into_iter();
        state.status = statuses
            .find(|status| told.is_some_and(|told| told.status == status.to_string()))
            .unwrap_or(Status::Unknown);
        state.clears_in = told.and_then(|told| seconds(told.clears_in_seconds));
    }
    Ok(snapshot)
}

pub fn thrashing(status: &AgentStatus) -> Thrashing {
    let stall = |daemon| {
        let told = status.thrashing.stalls.get(daemon).ok_or(UNTOLD)?;
        told.ratio.ok_or_else(|| told.reason.clone().unwrap_or_default())
    };
    Thrashing::told(DAEMONS.map(stall), status.thrashing.warning)
}

fn thresholds(status: &AgentStatus) -> impl Iterator<Item = (Signal, &ThresholdStatus)> {
    let signals =
        status.signals.iter().filter_map(|(name, told)| Some((Signal::named(name)?, told)));
    signals
        .flat_map(|(signal, told)| told.thresholds.iter().map(move |threshold| (signal, threshold)))
}

fn sample(status: &AgentStatus) -> Sample {
    let mut sample = Sample::default();
    for &signal in Signal::ALL {
        let told = status.signals.get(signal.name());
        let why = told.and_then(|told| told.reason.clone()).unwrap_or(UNTOLD.to_owned()).into();
        let reading =
            match told.map(|told| (told.available.zip(told.capacity), told.state.as_str())) {
                Some((Some((available, capacity)), _)) => {
                    Reading::Known(Observation { available, capacity })
                }
                Some((None, "absent")) => Reading::Absent(why),
                _ => Reading::Unreadable(why),
            };
        sample.set(signal, reading);
    }
    sample
}

fn layers(status: &AgentStatus, version: Version) -> Layers {
    let mut layers = Layers::new(version);
    let written = || thresholds(status).filter(|(_, told)| told.copied_from.is_none());
    // A condition that is unknown, with every signal of it read, shows that the thresholds are unknown.
    let doubt = status.conditions.iter().find(|(name, told)| {
        let is_unread = |(signal, told): (Signal, &ThresholdStatus)| {
            signal.condition().name() == *name && told.met.is_none()
        };
        told.status == "Unknown" && !thresholds(status).any(is_unread)
    });
    if let Some((_, told)) = doubt {
        layers.unread_flags(told.message.clone());
    }
    for (key, kind) in [
        (Key::EvictionHard, "hard"),
        (Key::EvictionSoft, "soft"),
        (Key::EvictionSoftGracePeriod, "soft"),
    ] {
        let entries =
            written().filter(|(_, told)| told.kind == kind).map(|(signal, told)| match key {
                Key::EvictionSoftGracePeriod => format!("{signal}={}s", told.grace_period_seconds),
                _ => format!("{signal}<{}", told.setting),
            });
        layers.flag(key, Some(&Vec::from_iter(entries).join(",")), Origin::Configz);
    }
    layers
}

fn node(status: &AgentStatus) -> Node {
    let version = status.kubelet.version.parse().unwrap_or(Version::NEWEST);
    let mut node = Node::unread(&Overrides::default(), UNTOLD);
    node.release = KubeletRelease::known(version, "the agent");
    node.settings = Settings::overridden(layers(status, version), &Overrides::default());
    Arc::make_mut(&mut node.plan).disks = Filesystem::ALL.map(|role| {
        let told = status.filesystems.get(role.name()).ok_or(UNTOLD)?;
        let (point, device) = told.mount_point.as_ref().zip(told.device.as_ref()).ok_or(UNTOLD)?;
        Ok(Location::described(point.as_ref(), point.as_ref(), device, ""))
    });
    node.kubelet.presence = KubeletState::Remote(Remote {
        description: status.kubelet.description.clone(),
        is_running: status.kubelet.state == "running",
        layout: disks::layout(&node.plan.disks),
        doctor: format!("On that node, `{} doctor`", program::name()),
        notes: Some(notes(status)),
    });
    node
}

fn notes(status: &AgentStatus) -> Vec<String> {
    let newer = status.findings.iter().filter(|told| finding(told).is_none());
    let newer = newer.map(|told| {
        format!("The agent also reports {} {}: {}", told.severity, told.id, told.message)
    });
    status.notes.iter().cloned().chain(newer).collect()
}

fn finding(told: &FindingStatus) -> Option<Finding> {
    let severities = [Severity::Info, Severity::Warning, Severity::Critical];
    Some(Finding {
        id: FindingId::named(&told.id)?,
        severity: severities.into_iter().find(|severity| severity.name() == told.severity)?,
        message: told.message.clone(),
        evidence: told.evidence.clone(),
        consequence: told.consequence.clone(),
        fix: told.fix.clone().into(),
    })
}
