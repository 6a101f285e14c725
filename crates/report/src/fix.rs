//! Puts a fix into words. Indented lines can be pasted.

use evictcast_formats::base::text::clean;
use evictcast_formats::platform::{self, KUBELET, Platform, Spot};
use evictcast_node::findings::fix::{Change, Destination, Fix};
use serde_json::Value;

pub fn fix_text(fix: &Fix) -> String {
    let mut lines: Vec<_> = fix.manual_steps.clone().into_iter().collect();
    let mut platform = None;
    for group in fix.changes.chunk_by(|a, b| a.0 == b.0) {
        let destination = &group[0].0;
        let changes: Vec<_> = group.iter().map(|(_, change)| change).collect();
        let (pasted, remarks) = settings(destination, &changes);
        if !pasted.is_empty() {
            lines.push(clean(heading(destination)));
        }
        lines.extend(
            pasted
                .lines()
                .map(|line| format!("  {line}"))
                .chain(remarks),
        );
        if let Destination::Platform {
            platform: found, ..
        } = destination
        {
            platform = Some(*found);
        }
    }
    let overriding = fix
        .overriding_flags
        .iter()
        .filter_map(|(key, place)| Some((key.flag()?, place)));
    lines.extend(overriding.map(|(flag, place)| {
        clean(format!(
            "Remove the flag {flag} at {place}, which would override that."
        ))
    }));
    if !fix.changes.is_empty() {
        lines.push(rollout(fix, platform.unwrap_or(&KUBELET)));
    }
    for (destination, change) in &fix.changes {
        if fix.shows_flags
            && !matches!(
                destination,
                Destination::Flags(_) | Destination::Platform { .. }
            )
        {
            lines.push(format!("As a flag, that is:\n  --{}", flag(change)));
        }
    }
    lines.extend(fix.alternative.clone());
    lines.join("\n")
}

fn rollout(fix: &Fix, platform: &Platform) -> String {
    let note = fix.note.map(|note| format!(" {note}")).unwrap_or_default();
    let steps = if platform.replaces_nodes {
        platform.rollout.to_owned()
    } else {
        match (&fix.stale_checkpoint, fix.drain_for) {
            (Some(file), _) => format!(
                "{}drain the node, stop the kubelet, remove {}, and start the kubelet. It does \
                 not start with the old file.",
                if platform.rollout == KUBELET.rollout {
                    "Then ".to_owned()
                } else {
                    format!("{} For that restart, ", platform.rollout)
                },
                clean(file.display())
            ),
            (None, Some(signal)) => format!(
                "{} Drain the node first: {signal} is below its threshold already, and a kubelet \
                 that starts under pressure can fail every running pod.",
                platform.rollout
            ),
            (None, None) => platform.rollout.to_owned(),
        }
    };
    steps + &note
}

fn heading(destination: &Destination) -> String {
    match destination {
        Destination::ConfigFile(file)
        | Destination::JsonFile(file)
        | Destination::Platform {
            file: Some(file), ..
        } => format!("In {file}, set:"),
        Destination::Platform { platform, .. } => format!("In {}, set:", platform.place),
        Destination::UnseenConfig => {
            "In the kubelet's configuration, or in what generates it, set:".to_owned()
        }
        Destination::Flags(None) => "In the kubelet's flags, set:".to_owned(),
        Destination::Flags(Some(place)) => format!("In the kubelet's flags at {place}, set:"),
        Destination::SystemdUnit(place) => {
            format!("In the kubelet's flags at {place}, set, and then run systemctl daemon-reload:")
        }
        Destination::MicroK8s => "In /var/snap/microk8s/current/args/kubelet, set:".to_owned(),
    }
}

/// The lines to paste, and remarks on what could not be written as it is.
fn settings(destination: &Destination, changes: &[&Change]) -> (String, Vec<String>) {
    let values: Vec<_> = changes
        .iter()
        .map(|change| (change.key, change.flag_value()))
        .collect();
    let flags = |write: fn(String) -> String| {
        (
            changes
                .iter()
                .map(|change| format!("--{}\n", write(flag(change))))
                .collect(),
            Vec::new(),
        )
    };
    let (form, spot) = match destination {
        Destination::Platform { platform, spot, .. } => (*platform, spot),
        Destination::ConfigFile(_) | Destination::UnseenConfig => (&KUBELET, &Spot::default()),
        Destination::JsonFile(_) => {
            return (
                format!("{:#}", Value::from(platform::native_fields(&values))),
                Vec::new(),
            );
        }
        Destination::Flags(_) => return flags(|flag| flag),
        // In a unit, unlike an environment file, a percent sign must be doubled.
        Destination::SystemdUnit(_) => return flags(|flag| flag.replace('%', "%%")),
        Destination::MicroK8s => return flags(|flag| flag.replacen('=', "=\"", 1) + "\""),
    };
    let written = platform::write(form, spot, &values);
    (written.body, written.remarks)
}

/// The flag without its dashes.
fn flag(change: &Change) -> String {
    format!(
        "{}={}",
        change.key.flag().unwrap_or_default(),
        clean(change.flag_value())
    )
}
