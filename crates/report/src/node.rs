//! What was found of the kubelet, in the words that every output shares.

use evictcast_signals::Filesystem;
use evictcast_signals::Policy;
use evictcast_signals::Refusal;
use serde_json::Map;
use serde_json::Value;
use serde_json::json;

use evictcast_node::discover::Node;
use evictcast_node::discover::kubelet::KubeletState;

/// One sentence on whose settings these are.
pub fn describe_kubelet(node: &Node) -> String {
    let version =
        if node.release.is_assumed { String::new() } else { format!(" {}", node.release.version) };
    let runtime =
        node.runtime.kind.map(|kind| format!(", with {}", kind.name())).unwrap_or_default();
    match (&node.kubelet.presence, &node.kubelet.launch) {
        // Only a simulated kubelet has no pid.
        (KubeletState::Running(process), _) if process.pid == 0 => format!("Kubelet{version} is simulated."),
        (KubeletState::Running(process), _) if process.name == "kubelet" => {
            format!("Kubelet{version} is running as pid {}{runtime}.", process.pid)
        }
        (KubeletState::Running(process), _) => {
            let (name, pid) = (&process.name, process.pid);
            format!("Kubelet{version} is running inside {name}, pid {pid}{runtime}.")
        }
        (KubeletState::Stopped(file), _) => {
            let file = file.display();
            format!(
                "Kubelet{version} is stopped. These are the settings that {file} would give it."
            )
        }
        (KubeletState::Remote(remote), _) => remote.description.clone(),
        (KubeletState::Exited, _) => {
            "The kubelet has exited. Its settings are kept until one starts.".to_owned()
        }
        (KubeletState::Absent, _) => {
            "No kubelet was found on this host, so the kubelet's defaults stand in for any setting that is not given.".to_owned()
        }
        (KubeletState::Hidden(why), Ok(Some(launch))) if !launch.source.as_os_str().is_empty() => {
            let file = launch.source.display();
            format!("Could not look for a running kubelet ({why}), so {file} was read.")
        }
        (KubeletState::Hidden(why), _) => format!("Could not look for the kubelet: {why}."),
    }
}

/// For a headline: why the thresholds are unknown, and how to supply them.
pub fn unknown_thresholds(policy: &Policy) -> String {
    let why = policy.doubt().unwrap_or("they were not given");
    format!(
        "the thresholds could not be read: {why}. Pass --kubelet-config or --eviction-hard, or on the node --kubelet-url."
    )
}

/// Notes on what was assumed or could not be read.
pub fn notes(node: &Node) -> Vec<String> {
    if let Some(notes) = node.kubelet.presence.remote().and_then(|remote| remote.notes.clone()) {
        return notes;
    }
    let mut notes =
        Vec::from_iter(node.settings.given.iter().flat_map(|given| given.notes(node.policy())));
    let doubt = node.policy().doubt().filter(|_| node.refusals.is_empty());
    let advice = "To supply them, pass --kubelet-config or --eviction-hard.";
    match (&node.kubelet.presence, doubt) {
        (KubeletState::Hidden(_), Some(_)) if node.kubelet.launch.is_err() => {
            notes.push(format!(
                "The thresholds are unknown, and the directories are assumed. {advice}"
            ));
        }
        (_, Some(why)) => notes.push(format!("The thresholds are unknown: {why}. {advice}")),
        (_, None) => {}
    }
    if node.release.is_assumed && node.kubelet.presence != KubeletState::Absent {
        let (version, basis) = (node.release.version, &node.release.basis);
        notes.push(format!("The kubelet's version is assumed to be {version}, {basis}. Set it with --kubelet-version."));
    }
    match node.answers.as_ref().and_then(|answers| answers.configz.as_ref().err()) {
        _ if node.settings.is_confirmed => {
            notes.push("The settings in force are those of the kubelet's /configz.".to_owned())
        }
        Some(_) if node.is_remote() => {}
        Some(why) => {
            notes.push(format!("The kubelet's API gave no settings, so its files are used: {why}."))
        }
        None => {}
    }
    for file in &node.unverified {
        let file = file.display();
        notes.push(format!("{file} is unverified: it changed after the kubelet started."));
    }
    if Filesystem::ALL.into_iter().any(|role| node.disk(role).is_ok_and(|disk| disk.asks_zfs)) {
        let note = "A ZFS capacity is too low by what the dataset's snapshots and children use.";
        notes.push(note.to_owned());
    }
    notes
}

pub fn kubelet_json(node: &Node) -> Value {
    json!({
        "state": node.kubelet.presence.name(),
        "description": describe_kubelet(node),
        "pid": node.kubelet.presence.process().map(|process| process.pid),
        "version": node.release.version.to_string(),
        "version_assumed": node.release.is_assumed,
        "version_basis": node.release.basis,
    })
}

pub fn filesystems_json(node: &Node) -> Value {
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
    Filesystem::ALL.into_iter().map(describe).collect::<Map<_, _>>().into()
}

pub fn refusals_json(refusals: &[Refusal]) -> Value {
    let describe = |refusal: &Refusal| {
        json!({
            "setting": refusal.key.map(|key| key.name()),
            "origin": refusal.origin.to_string(),
            "cause": refusal.cause,
        })
    };
    refusals.iter().map(describe).collect()
}
