//! What was found of the kubelet, in the words that every output shares.

use evictcast_formats::base::program;
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::kubelet_answers::KubeletAnswers;
use evictcast_node::discover::kubelet::{Kubelet, KubeletState};
use evictcast_node::discover::runtime::RuntimeKind;
use evictcast_node::discover::version::KubeletRelease;
use evictcast_node::model::node::{KubeletRoute, Node, NodeSource};
use evictcast_signals::{Filesystem, Refusal};
use serde_json::{Map, Value, json};

use crate::Verbosity;

/// One sentence on whose settings these are.
pub fn describe_kubelet(node: &Node) -> String {
    let kubelet = if node.release.is_assumed() {
        "Kubelet".to_owned()
    } else {
        format!("Kubelet {}", node.release.version)
    };
    match &node.source {
        NodeSource::Host(host) => describe_on_host(&kubelet, &host.kubelet, node.runtime),
        NodeSource::KubeletApi { route, .. } => {
            let runtime = node
                .runtime
                .map(|kind| format!(", with {},", kind.name()))
                .unwrap_or_default();
            let how = match route {
                KubeletRoute::ApiServer { node } => {
                    &format!("was asked on {node}, through the API server")
                }
                KubeletRoute::Direct => "was asked through its API",
                KubeletRoute::SavedCopies => "is known from saved copies",
                KubeletRoute::Prometheus => "is known from Prometheus",
            };
            format!("{kubelet}{runtime} {how}.")
        }
        NodeSource::Agent { description, .. } => description.clone(),
        NodeSource::Scenario => format!("{kubelet} is simulated."),
        NodeSource::Settings(_) => {
            format!("Could not look for the kubelet: {}.", Unknown::NeedsNode)
        }
    }
}

fn describe_on_host(name: &str, kubelet: &Kubelet, runtime: Option<RuntimeKind>) -> String {
    let runtime = runtime
        .map(|kind| format!(", with {}", kind.name()))
        .unwrap_or_default();
    match &kubelet.presence {
        KubeletState::Running(process) if process.name == "kubelet" => {
            format!("{name} is running as pid {}{runtime}.", process.pid)
        }
        KubeletState::Running(process) => {
            format!(
                "{name} is running inside {}, pid {}{runtime}.",
                process.name, process.pid
            )
        }
        KubeletState::Stopped(file) => {
            format!(
                "{name} is stopped. These are the settings that {} would give it.",
                file.display()
            )
        }
        KubeletState::Exited => {
            "The kubelet has exited. Its settings are kept until one starts.".to_owned()
        }
        KubeletState::Absent => "No kubelet was found on this host, so the kubelet's defaults \
                                 stand in for any setting that is not given."
            .to_owned(),
        KubeletState::Hidden(why) => match &kubelet.launch {
            Ok(Some(launch)) if !launch.source.as_os_str().is_empty() => {
                format!(
                    "Could not look for a running kubelet ({why}), so {} was read.",
                    launch.source.display()
                )
            }
            _ => format!("Could not look for the kubelet: {why}."),
        },
    }
}

/// The command that shows this node's findings in full, as the subject of a sentence.
pub(crate) fn doctor_command(node: &Node) -> String {
    let program = program::name();
    match &node.source {
        NodeSource::KubeletApi { route, .. } => match route {
            KubeletRoute::ApiServer { node } => format!("`{program} doctor {node}`"),
            KubeletRoute::Prometheus => format!("On that node, `{program} doctor`"),
            KubeletRoute::Direct => format!("`{program} doctor --kubelet-url URL`"),
            KubeletRoute::SavedCopies => {
                format!("`{program} doctor --summary-file FILE --configz-file FILE`")
            }
        },
        NodeSource::Agent { .. } => format!("On that node, `{program} doctor`"),
        _ => format!("`{program} doctor`"),
    }
}

/// For a headline: why the thresholds are unknown, and how to supply them.
pub(crate) fn unknown_thresholds(node: &Node) -> String {
    let why = node.policy().doubt().unwrap_or("they were not given");
    if matches!(node.source, NodeSource::Settings(_)) {
        return format!("the thresholds could not be read: {why}.");
    }
    format!(
        "the thresholds could not be read: {why}. Pass --kubelet-config or --eviction-hard, or on \
         the node --kubelet-url."
    )
}

const CONFIRMED: &str = "The settings in force are those of the kubelet's /configz.";

/// All the notes on what was assumed or could not be read.
pub fn notes(node: &Node) -> Vec<String> {
    notes_at(node, Verbosity::Verbose)
}

pub(crate) fn notes_at(node: &Node, verbosity: Verbosity) -> Vec<String> {
    let is_verbose = verbosity == Verbosity::Verbose;
    if let NodeSource::Agent { notes, .. } = &node.source {
        return notes
            .iter()
            .filter(|note| is_verbose || *note != CONFIRMED)
            .cloned()
            .collect();
    }
    let mut notes = Vec::new();
    if let Some(given) = &node.settings.given {
        notes.extend(if is_verbose {
            given.notes(node.policy())
        } else {
            given.caveats(node.policy())
        });
        // With no node, the line under the headline has said it.
        if let Some(platform) = given.platform()
            && !is_verbose
            && !matches!(node.source, NodeSource::Settings(_))
        {
            notes.push(format!(
                "What {} leaves out is assumed to be the default of {}. --verbose lists those \
                 defaults.",
                given.file, platform.title
            ));
        }
    }
    // With no node, the headline has said it.
    if let Some(why) = node.policy().doubt()
        && node.refusals.is_empty()
        && (is_verbose || !matches!(node.source, NodeSource::Settings(_)))
    {
        let advice = "To supply them, pass --kubelet-config or --eviction-hard.";
        let is_hidden = matches!(node.kubelet_state(), Some(KubeletState::Hidden(_)))
            || matches!(node.source, NodeSource::Settings(_));
        if is_hidden && node.why_flags_are_unknown().is_some() {
            notes.push(format!(
                "The thresholds are unknown, and the directories are assumed. {advice}"
            ));
        } else {
            notes.push(format!("The thresholds are unknown: {why}. {advice}"));
        }
    }
    if node.release.is_assumed() && node.kubelet_state() != Some(&KubeletState::Absent) {
        let KubeletRelease { version, basis, .. } = &node.release;
        notes.push(format!(
            "The kubelet's version is assumed to be {version}, {basis}. Set it with \
             --kubelet-version."
        ));
    }
    if node.settings.is_confirmed {
        if is_verbose {
            notes.push(CONFIRMED.to_owned());
        }
    } else if let Some(KubeletAnswers {
        configz: Err(why), ..
    }) = &node.answers
        && !node.is_remote()
    {
        notes.push(format!(
            "The kubelet's API gave no settings, so its files are used: {why}."
        ));
    }
    for file in node.host().iter().flat_map(|host| &host.unverified) {
        let file = file.display();
        notes.push(format!(
            "{file} is unverified: it changed after the kubelet started."
        ));
    }
    if Filesystem::ALL
        .into_iter()
        .any(|role| node.disk(role).is_ok_and(|disk| disk.asks_zfs))
    {
        let note = "A ZFS capacity is too low by what the dataset's snapshots and children use.";
        notes.push(note.to_owned());
    }
    notes
}

pub(crate) fn kubelet_json(node: &Node) -> Value {
    json!({
        "state": node.kubelet_state_name(),
        "description": describe_kubelet(node),
        "pid": node.kubelet_process().map(|process| process.pid),
        "version": node.release.version.to_string(),
        "version_assumed": node.release.is_assumed(),
        "version_basis": node.release.basis,
    })
}

pub(crate) fn filesystems_json(node: &Node) -> Value {
    let describe = |role: Filesystem| {
        let disk = node.disk(role).ok();
        let entry = json!({
            "directory": disk.map(|disk| disk.directory.to_string_lossy()),
            "mount_point": disk.map(|disk| disk.mount.point.to_string_lossy()),
            "device": disk.map(|disk| &disk.mount.source),
            "type": disk.map(|disk| &disk.mount.fstype),
            "reason": node.disk(role).err(),
        });
        (role.name().to_owned(), entry)
    };
    Filesystem::ALL
        .into_iter()
        .map(describe)
        .collect::<Map<_, _>>()
        .into()
}

pub(crate) fn refusals_json(refusals: &[Refusal]) -> Value {
    let describe = |refusal: &Refusal| {
        json!({
            "setting": refusal.key.map(|key| key.name()),
            "origin": refusal.origin.to_string(),
            "cause": refusal.cause,
        })
    };
    refusals.iter().map(describe).collect()
}
