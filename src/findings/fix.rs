//! Writes a change of settings so that it can be pasted, in the form that this node uses.

use std::collections::BTreeMap;
use std::path::Path;

use evictcast_signals::{Key, Layers, Origin, Policy, Signal};

use super::facts::Facts;
use crate::discover::kubelet::Distribution;
use crate::discover::settings::absolute;
use crate::text::clean;

pub enum Change {
    Value(Key, String),
    /// The whole map. A partial one would drop the entries that it leaves out.
    Map(Key, BTreeMap<String, String>),
}

impl Change {
    pub fn value(key: Key, value: impl ToString) -> Self {
        Self::Value(key, value.to_string())
    }

    /// The map in force, with these entries set.
    pub fn entries<'a>(
        facts: &Facts,
        key: Key,
        added: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        let existing = facts.policy.setting(key).entries().into_iter().flatten();
        let mut map: BTreeMap<_, _> =
            existing.map(|(name, entry)| (clean(name), clean(&entry.text))).collect();
        map.extend(added.into_iter().map(|(name, text)| (name.to_owned(), text.to_owned())));
        Self::Map(key, map)
    }

    pub fn hard<'a>(facts: &Facts, added: impl IntoIterator<Item = (Signal, &'a str)>) -> Self {
        Self::entries(
            facts,
            Key::EvictionHard,
            added.into_iter().map(|(signal, text)| (signal.name(), text)),
        )
    }

    fn key(&self) -> Key {
        let (Self::Value(key, _) | Self::Map(key, _)) = self;
        *key
    }

    /// The flag without its dashes.
    pub fn flag(&self) -> String {
        let joint =
            if matches!(self.key(), Key::EvictionHard | Key::EvictionSoft) { '<' } else { '=' };
        let value = match self {
            Self::Value(_, value) => value.clone(),
            Self::Map(_, map) => map
                .iter()
                .map(|(name, text)| format!("{name}{joint}{text}"))
                .collect::<Vec<_>>()
                .join(","),
        };
        format!("{}={value}", self.key().flag().unwrap_or_default())
    }

    fn yaml(&self) -> String {
        let field = self.key().name();
        match self {
            Self::Value(_, value) => format!("{field}: {value}"),
            Self::Map(_, map) => map.iter().fold(format!("{field}:"), |text, (name, value)| {
                format!("{text}\n    {name}: {value:?}")
            }),
        }
    }
}

/// Where each change goes and what to write there.
pub fn set(facts: &Facts, changes: &[Change]) -> String {
    let (mut text, mut last) = (String::new(), String::new());
    for change in changes {
        let (heading, line) = destination(facts, change);
        if heading != last {
            text += &format!("{}\n", clean(&heading));
        }
        text += &format!("  {line}\n");
        last = heading;
    }
    text += "Then restart the kubelet.";
    // Its first pass can come before it has admitted its own pods again, and it then rejects them.
    if let Some(signal) = changes.iter().find_map(|change| met_at_once(facts, change)) {
        text += &format!(
            " Drain the node first: {signal} is below its threshold already, and a kubelet that \
             starts under pressure can fail every running pod."
        );
    }
    text
}

/// A signal that is now below a hard threshold which the change writes.
fn met_at_once(facts: &Facts, change: &Change) -> Option<Signal> {
    let flag = (change.key() == Key::EvictionHard).then(|| change.flag())?;
    let mut layers = Layers::new(facts.policy.version());
    layers.flag(Key::EvictionHard, Some(flag.split_once('=')?.1), Origin::Override);
    Policy::merge(&layers).thresholds(None).iter().find_map(|threshold| {
        let seen = facts.observed(threshold.signal()).ok()?;
        (seen.available < threshold.level(seen.capacity)).then_some(threshold.signal())
    })
}

fn destination(facts: &Facts, change: &Change) -> (String, String) {
    let (node, key, flag) = (facts.node, change.key(), change.flag());
    let launch = node.launch();
    // The next start's origin is the better guide, since it knows which file a flag comes from.
    let policy = node.next_start.as_ref().map_or(facts.policy, |next| &next.policy);
    let config = node.settings.given_file.clone().or_else(|| {
        launch?.args.value(&["config"]).map(|path| absolute(launch, path).display().to_string())
    });
    let in_file = |file: &str| (format!("In {file}, set:"), change.yaml());
    let as_flag = |heading: String| (heading, format!("--{flag}"));
    match (launch.and_then(|launch| launch.distribution), policy.setting(key).origin()) {
        // These write the kubelet's files anew at each start.
        (Some(own @ (Distribution::K3s | Distribution::Rke2)), _) => {
            let name = if own == Distribution::K3s { "k3s" } else { "rke2" };
            (
                format!("In /etc/rancher/{name}/config.yaml, under kubelet-arg, set:"),
                format!("- {flag:?}"),
            )
        }
        (Some(Distribution::K0s), _) => as_flag("In k0s's --kubelet-extra-args, set:".to_owned()),
        (Some(Distribution::MicroK8s), _) => (
            "In /var/snap/microk8s/current/args/kubelet, set:".to_owned(),
            format!("--{}\"", flag.replacen('=', "=\"", 1)),
        ),
        (None, Origin::File(place)) => in_file(&place.file),
        // In a unit, unlike an environment file, a percent sign must be doubled.
        (None, Origin::Flag(Some(place))) if place.file.contains("/systemd/") => (
            format!(
                "In the kubelet's flags at {place}, set, and then run systemctl daemon-reload:"
            ),
            format!("--{}", flag.replace('%', "%%")),
        ),
        (None, Origin::Flag(Some(place))) => {
            as_flag(format!("In the kubelet's flags at {place}, set:"))
        }
        (None, origin) => match config.filter(|_| {
            key.field().is_some() && !matches!(origin, Origin::Flag(_) | Origin::Override)
        }) {
            Some(file) => in_file(&file),
            None => as_flag("In the kubelet's flags, set:".to_owned()),
        },
    }
}

/// An `/etc/fstab` line that puts `directory` on the disk that holds `source`.
pub fn bind_mount(source: &Path, directory: &Path) -> String {
    let field = |path: &Path| clean(path.display()).replace(' ', r"\040");
    format!("  {} {} none bind 0 0", field(source), field(directory))
}
