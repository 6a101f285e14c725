//! A finding's fix as data: which settings change, to what, and where on this node.
//!
//! `report::fix` puts it into words.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use evictcast_formats::base::text::clean;
use evictcast_formats::platform::{FLAGS, GivenConfig, KUBEADM, KUBELET, Platform, Spot};
use evictcast_signals::{Key, Layers, Margin, Origin, Place, Policy, Quantity, Resource, Signal};

use super::facts::Facts;
use crate::discover::kubelet::Distribution;
use crate::discover::settings::absolute;
use crate::model::node::Node;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fix {
    /// What to do besides changing the kubelet's settings. Indented lines are to be pasted.
    pub manual_steps: Option<String>,
    pub changes: Vec<(Destination, Change)>,
    /// A signal that is already below a hard threshold which the changes set. A restarted kubelet
    /// can run its first pass before it has admitted its own pods again, and it then rejects them.
    pub drain_for: Option<Signal>,
    /// The memory manager's checkpoint, if it must go. The kubelet does not start with one that
    /// was made under other reservations.
    pub stale_checkpoint: Option<PathBuf>,
    /// Flags that would override the changes, each with its line.
    pub overriding_flags: Vec<(Key, Place)>,
    /// A sentence of advice on the changes.
    pub note: Option<&'static str>,
    /// Whether to show the changes as plain flags too, wherever they go.
    pub shows_flags: bool,
    /// Another way to end the finding.
    pub alternative: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub key: Key,
    pub value: NewValue,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NewValue {
    Scalar(String),
    /// The whole map, because the kubelet would drop the entries that a partial one leaves out.
    Map(BTreeMap<String, String>),
    /// The bytes of memory for each NUMA node.
    NumaMemory(BTreeMap<String, i64>),
}

/// Where a setting must be written to take effect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    ConfigFile(String),
    JsonFile(String),
    /// A platform's own form: in the user's file if one was given, and for this group of nodes.
    Platform {
        platform: &'static Platform,
        file: Option<String>,
        spot: Spot,
    },
    /// The configuration of a kubelet whose files we cannot see.
    UnseenConfig,
    /// The kubelet's flags, with the line that has the present value if that is known.
    Flags(Option<Place>),
    SystemdUnit(Place),
    /// MicroK8s's file of flags.
    MicroK8s,
}

impl From<String> for Fix {
    fn from(steps: String) -> Self {
        Self {
            manual_steps: Some(steps),
            ..Self::default()
        }
    }
}

impl From<&str> for Fix {
    fn from(steps: &str) -> Self {
        steps.to_owned().into()
    }
}

impl Fix {
    /// These changes, and any that the kubelet needs along with them.
    pub(super) fn set(facts: &Facts, changes: impl IntoIterator<Item = Change>) -> Self {
        let mut changes: Vec<_> = changes.into_iter().collect();
        let reserved_memory = matching_reserved_memory(facts, &changes);
        let stale_checkpoint = reserved_memory
            .is_some()
            .then(|| facts.node.root_dir.join("memory_manager_state"));
        changes.extend(reserved_memory);
        let drain_for = changes.iter().find_map(|change| met_at_once(facts, change));
        let changes: Vec<_> = changes
            .into_iter()
            .map(|change| (destination(facts, change.key), change))
            .collect();
        let in_platform = changes.iter().filter(|(to, _)| {
            matches!(
                to,
                Destination::Platform { platform, .. } if !platform.writes_flags()
            )
        });
        // A fix in another platform's form takes the place of the file that was given.
        let is_left_behind = |file: &str| {
            let settings = &facts.node.settings;
            settings.given.as_ref().is_some_and(|given| {
                given.file == file
                    && given
                        .platform()
                        .zip(settings.wanted_form)
                        .is_some_and(|(own, wanted)| own.name != wanted.name)
            })
        };
        let overriding_flags =
            in_platform.filter_map(
                |(_, change)| match facts.policy.setting(change.key).origin() {
                    Origin::Flag(Some(place))
                        if facts.node.generator_of(&place.file).is_none()
                            && !is_left_behind(&place.file) =>
                    {
                        Some((change.key, place.clone()))
                    }
                    _ => None,
                },
            );
        Self {
            overriding_flags: overriding_flags.collect(),
            changes,
            drain_for,
            stale_checkpoint,
            ..Self::default()
        }
    }

    pub(super) fn with_note(self, note: &'static str) -> Self {
        Self {
            note: Some(note),
            ..self
        }
    }
}

impl Change {
    pub(super) fn value(key: Key, value: impl ToString) -> Self {
        Self {
            key,
            value: NewValue::Scalar(value.to_string()),
        }
    }

    /// The map in force, with these entries set.
    pub(super) fn entries<'a>(
        facts: &Facts,
        key: Key,
        added: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        // A reservation that the platform sizes for each node is not to be pinned to our guess of
        // it.
        let is_guess = |origin| {
            key == Key::KubeReserved
                && facts
                    .node
                    .settings
                    .given
                    .as_ref()
                    .is_some_and(|given| given.is_assumed(origin))
        };
        let existing = facts
            .policy
            .setting(key)
            .entries()
            .into_iter()
            .flatten()
            .filter(|(_, entry)| !is_guess(&entry.origin));
        let mut map: BTreeMap<_, _> = existing
            .map(|(name, entry)| (name.clone(), entry.text.clone()))
            .collect();
        map.extend(
            added
                .into_iter()
                .map(|(name, text)| (name.to_owned(), text.to_owned())),
        );
        Self {
            key,
            value: NewValue::Map(map),
        }
    }

    pub(super) fn hard<'a>(
        facts: &Facts,
        added: impl IntoIterator<Item = (Signal, &'a str)>,
    ) -> Self {
        let added = added
            .into_iter()
            .map(|(signal, text)| (signal.name(), text));
        Self::entries(facts, Key::EvictionHard, added)
    }

    /// The value in the syntax of the kubelet's flag.
    pub fn flag_value(&self) -> String {
        let sign = if matches!(self.key, Key::EvictionHard | Key::EvictionSoft) {
            '<'
        } else {
            '='
        };
        match &self.value {
            NewValue::Scalar(value) => value.clone(),
            NewValue::NumaMemory(nodes) => nodes
                .iter()
                .map(|(node, bytes)| format!("{node}:memory={}", Quantity::bytes(*bytes)))
                .collect::<Vec<_>>()
                .join(";"),
            NewValue::Map(map) => map
                .iter()
                .map(|(name, text)| format!("{name}{sign}{text}"))
                .collect::<Vec<_>>()
                .join(","),
        }
    }
}

/// The settings after these changes.
pub(super) fn revised(policy: &Policy, changes: &[Change]) -> Policy {
    let mut layers = Layers::new(policy.version());
    layers.empty_config_file();
    for &key in Key::ALL {
        let setting = policy.setting(key);
        let change = changes.iter().find(|change| change.key == key);
        let is_set = key == Key::EvictionHard
            || !matches!(setting.origin(), Origin::Default | Origin::Unknown);
        if let Some(value) = change
            .map(Change::flag_value)
            .or(is_set.then(|| setting.to_string()))
        {
            layers.flag(key, Some(&value), Origin::Override);
        }
    }
    Policy::merge(&layers)
}

/// The `reservedMemory` that the Static memory manager needs after these changes, if it is another.
fn matching_reserved_memory(facts: &Facts, changes: &[Change]) -> Option<Change> {
    let policy = facts
        .policy
        .has_static_memory_manager()
        .then(|| revised(facts.policy, changes))?;
    let is_share = policy
        .entry(Key::EvictionHard, Signal::Memory.name())
        .is_some_and(|hard| hard.text.ends_with('%'));
    let capacity = if is_share {
        facts.capacity(Signal::Memory)?
    } else {
        0
    };
    let needed = policy
        .allocatable(Resource::Memory, capacity, 0)
        .hard_threshold
        .saturating_add(policy.reserved(Resource::Memory));

    let limits = policy
        .reserved_memory()
        .filter(|limit| limit.resource == "memory" && limit.bytes > 0);
    let mut nodes: BTreeMap<String, i64> = limits
        .map(|limit| (limit.node.to_owned(), limit.bytes))
        .collect();
    // The first NUMA node takes the difference, and the last ones give way if that is not enough.
    let rest =
        |nodes: &BTreeMap<_, i64>| nodes.values().skip(1).copied().fold(0, i64::saturating_add);
    while nodes.len() > 1 && rest(&nodes) >= needed {
        nodes.pop_last();
    }
    nodes.insert(
        nodes.keys().next().cloned().unwrap_or("0".to_owned()),
        needed - rest(&nodes),
    );
    let change = Change {
        key: Key::ReservedMemory,
        value: NewValue::NumaMemory(nodes),
    };
    (needed > 0 && change.flag_value() != policy.setting(Key::ReservedMemory).to_string())
        .then_some(change)
}

/// Whether the kubelet would start after these changes, and leave pods some memory.
pub(super) fn leaves_room(facts: &Facts, changes: &[Change]) -> bool {
    let Ok(memory) = &facts.node.memory else {
        return true;
    };
    revised(facts.policy, changes)
        .allocatable(Resource::Memory, memory.total, memory.hugepages)
        .allocatable
        > 0
}

fn met_at_once(facts: &Facts, change: &Change) -> Option<Signal> {
    if change.key != Key::EvictionHard {
        return None;
    }
    let mut layers = Layers::new(facts.policy.version());
    layers.flag(
        Key::EvictionHard,
        Some(&change.flag_value()),
        Origin::Override,
    );
    for threshold in Policy::merge(&layers).thresholds(None) {
        if let Ok(seen) = facts.observed(threshold.signal())
            && Margin::new(threshold, seen).is_crossed()
        {
            return Some(threshold.signal());
        }
    }
    None
}

impl Destination {
    /// In a platform's form, where the file itself was not seen.
    fn in_form_of(platform: &'static Platform) -> Self {
        Self::Platform {
            platform,
            file: None,
            spot: Spot::default(),
        }
    }
}

/// Where the user asked for fixes to go, with `--platform` or by giving a platform's file.
fn chosen_destination(node: &Node) -> Option<Destination> {
    let given = node.settings.given.as_deref();
    let wanted = node.settings.wanted_form;
    if let Some(given) = given
        && let Some(platform) = given.platform()
        && wanted.is_none_or(|wanted| wanted.name == platform.name)
    {
        return Some(Destination::Platform {
            platform,
            file: Some(given.file.clone()),
            spot: given.spot(),
        });
    }
    let wanted = wanted?;
    // The kubelet's own file is then named below, like any other.
    if *wanted == KUBELET && given.is_some_and(|given| given.platform().is_none()) {
        return None;
    }
    // The node may show which variant of the platform it runs.
    let variant = node.platform.filter(|found| found.name == wanted.name);
    Some(Destination::in_form_of(variant.unwrap_or(wanted)))
}

/// The file that the kubelet reads its configuration from, if that is known.
fn config_file(node: &Node) -> Option<String> {
    if let Some(given) = &node.settings.given {
        return Some(given.file.clone());
    }
    let launch = node.launch()?;
    let path = launch.args.value(&["config"])?;
    Some(absolute(Some(launch), path).display().to_string())
}

fn destination_in_file(node: &Node, file: String) -> Destination {
    let given = node
        .settings
        .given
        .as_deref()
        .filter(|given| given.file == file);
    let is_json = given.is_some_and(GivenConfig::is_json)
        || node
            .settings
            .json_files
            .iter()
            .any(|json| json == Path::new(&file));
    if let Some(platform) = node.generator_of(&file) {
        Destination::in_form_of(platform)
    } else if given.is_some_and(GivenConfig::is_configz) {
        Destination::UnseenConfig
    } else if is_json {
        Destination::JsonFile(file)
    } else {
        Destination::ConfigFile(file)
    }
}

fn destination(facts: &Facts, key: Key) -> Destination {
    let node = facts.node;
    if let Some(chosen) = chosen_destination(node) {
        return chosen;
    }
    let launch = node.launch();
    if launch.is_some_and(|launch| launch.distribution == Some(Distribution::MicroK8s)) {
        return Destination::MicroK8s;
    }
    // A running process does not say which file a flag came from, but the next start does.
    let policy = node.next_start().map_or(node.policy(), |next| &next.policy);
    let origin = policy.setting(key).origin();
    if let Origin::Flag(Some(place)) = origin
        && place.file.contains("/systemd/")
        && node.generator_of(&place.file).is_none()
    {
        return Destination::SystemdUnit(place.clone());
    }
    if let Some(platform) = node.platform
        && node.settings.given.is_none()
        && *platform != KUBEADM
    {
        return Destination::in_form_of(platform);
    }
    let is_field = key.field().is_some();
    if let Origin::File(place) = origin {
        destination_in_file(node, place.file.clone())
    } else if let Origin::Flag(place) = origin {
        Destination::Flags(place.clone())
    } else if is_field
        && *origin != Origin::Override
        && let Some(file) = config_file(node)
    {
        destination_in_file(node, file)
    } else if is_field && node.is_remote() && matches!(origin, Origin::Configz | Origin::Default) {
        Destination::UnseenConfig
    } else if launch.is_none() {
        Destination::in_form_of(&FLAGS)
    } else {
        Destination::Flags(None)
    }
}

/// An `/etc/fstab` line that puts `directory` on the disk that holds `source`.
pub(super) fn bind_mount(source: &Path, directory: &Path) -> String {
    let field = |path: &Path| clean(path.display()).replace(' ', r"\040");
    format!("  {} {} none bind 0 0", field(source), field(directory))
}
