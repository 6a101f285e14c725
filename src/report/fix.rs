//! Puts a fix into words. Indented lines can be pasted.

use evictcast_signals::Quantity;

use crate::base::text::clean;
use crate::discover::kubelet::Distribution::{K0s, K3s, MicroK8s, Rke2};
use crate::findings::fix::{Change, Destination, Fix, NewValue};

pub fn fix_text(fix: &Fix) -> String {
    let (mut lines, mut last) = (Vec::from_iter(fix.manual_steps.clone()), None);
    for (destination, change) in &fix.changes {
        if last.replace(destination) != Some(destination) {
            lines.push(clean(heading(destination)));
        }
        lines.push(format!("  {}", setting(destination, change)));
    }
    if !fix.changes.is_empty() {
        let drain = fix.drain_for.map(|signal| {
            format!(
                " Drain the node first: {signal} is below its threshold already, and a kubelet \
                 that starts under pressure can fail every running pod."
            )
        });
        let note = fix.note.map(|note| format!(" {note}")).unwrap_or_default();
        let restart = match &fix.stale_checkpoint {
            Some(file) => format!(
                "Then drain the node, stop the kubelet, remove {}, and start the kubelet. It does not start with the old file.",
                clean(file.display())
            ),
            None => format!("Then restart the kubelet.{}", drain.unwrap_or_default()),
        };
        lines.push(restart + &note);
    }
    for (destination, change) in fix.changes.iter().filter(|_| fix.shows_flags) {
        if !matches!(
            destination,
            Destination::Flags(_) | Destination::CommandLine | Destination::Distribution(K0s)
        ) {
            lines.push(format!("As a flag, that is:\n  --{}", flag(change)));
        }
    }
    lines.extend(fix.alternative.clone());
    lines.join("\n")
}

fn heading(destination: &Destination) -> String {
    let rancher = |name| format!("In /etc/rancher/{name}/config.yaml, under kubelet-arg, set:");
    match destination {
        Destination::ConfigFile(file) => format!("In {file}, set:"),
        Destination::UnseenConfig => {
            "In the kubelet's configuration, or in what generates it, set:".to_owned()
        }
        Destination::Flags(None) | Destination::CommandLine => {
            "In the kubelet's flags, set:".to_owned()
        }
        Destination::Flags(Some(place)) => format!("In the kubelet's flags at {place}, set:"),
        Destination::SystemdUnit(place) => {
            format!("In the kubelet's flags at {place}, set, and then run systemctl daemon-reload:")
        }
        Destination::Distribution(K3s) => rancher("k3s"),
        Destination::Distribution(Rke2) => rancher("rke2"),
        Destination::Distribution(K0s) => "In k0s's --kubelet-extra-args, set:".to_owned(),
        Destination::Distribution(MicroK8s) => {
            "In /var/snap/microk8s/current/args/kubelet, set:".to_owned()
        }
    }
}

fn setting(destination: &Destination, change: &Change) -> String {
    let (field, flag) = (change.key.name(), flag(change));
    match (destination, &change.value) {
        (Destination::ConfigFile(_) | Destination::UnseenConfig, NewValue::Scalar(value)) => {
            format!("{field}: {value}")
        }
        (Destination::ConfigFile(_) | Destination::UnseenConfig, NewValue::Map(map)) => {
            let entry = |(name, value)| format!("\n    {}: {:?}", clean(name), clean(value));
            format!("{field}:{}", map.iter().map(entry).collect::<String>())
        }
        (Destination::ConfigFile(_) | Destination::UnseenConfig, NewValue::NumaMemory(nodes)) => {
            let entry = |(node, bytes): (_, &i64)| {
                format!(
                    "\n    - numaNode: {node}\n      limits: {{memory: \"{}\"}}",
                    Quantity::bytes(*bytes)
                )
            };
            format!("{field}:{}", nodes.iter().map(entry).collect::<String>())
        }
        (Destination::CommandLine, _) if flag.contains(['<', ';']) => {
            format!("--{}'", flag.replace('\'', "").replacen('=', "='", 1))
        }
        (Destination::Flags(_) | Destination::CommandLine | Destination::Distribution(K0s), _) => {
            format!("--{flag}")
        }
        // In a unit, unlike an environment file, a percent sign must be doubled.
        (Destination::SystemdUnit(_), _) => format!("--{}", flag.replace('%', "%%")),
        (Destination::Distribution(K3s | Rke2), _) => format!("- {flag:?}"),
        (Destination::Distribution(MicroK8s), _) => format!("--{}\"", flag.replacen('=', "=\"", 1)),
    }
}

/// The flag without its dashes.
fn flag(change: &Change) -> String {
    format!("{}={}", change.key.flag().unwrap_or_default(), clean(change.flag_value()))
}
