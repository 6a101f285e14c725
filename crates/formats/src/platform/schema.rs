//! What an entry of the table says about a platform.

use std::fmt;

use evictcast_signals::Key;

use super::limits::Limit;
use super::tree::Tree;
use super::value::with_field;

pub struct Platform {
    /// As `--platform` takes it. The variants of one platform share it.
    pub name: &'static str,
    pub title: &'static str,

    /// The documents that hold its settings.
    pub(super) locators: &'static [Locator],
    /// Another entry that applies instead, as the image that a node group runs decides. It is given
    /// the group, and the path of the list that has the group.
    pub(super) variant: fn(&Tree, &str) -> Option<&'static Platform>,
    pub(super) form: Form,
    /// Keys of its own that give no setting of ours, and are no slips for one that does.
    pub(super) other_keys: &'static [&'static str],
    /// Settings in user data that it does not pass on to the node.
    pub(super) drops: &'static [Key],
    /// Whether a later layer's map replaces an earlier one's, where the defaults are not merged by
    /// key.
    pub(super) later_replaces: bool,

    /// Its own defaults, in the syntax of the flags, and where they were read.
    pub(super) defaults: &'static [(Key, &'static str)],
    pub(super) defaults_from: &'static str,
    /// The maps that it lays over its defaults key by key. Any other map replaces its default
    /// whole.
    pub(super) by_key: &'static [Key],
    /// How it sizes `kubeReserved.memory`, if it does.
    pub(super) reservation: Option<Formula>,
    /// Whether that is meant to grow with the most pods that a node may have, as on EKS.
    pub(super) reserves_for_pods: bool,

    pub(super) limits: &'static [Limit],
    pub(super) rules: &'static [Rule],
    /// Fields of a KubeletConfiguration that it refuses, and flags with their dashes.
    pub(super) protected: &'static [&'static str],

    pub syntax: Syntax,
    /// What a file of its own starts with, and the keys that lead to the settings. `*` is an item
    /// of a list.
    pub header: &'static str,
    pub(super) path: &'static str,
    /// How a command line passes flags on to the kubelet.
    pub(super) passing: Passing,
    /// Where the settings go that it has no key for.
    pub(super) overflow: Option<Overflow>,
    /// Where the settings are kept, to follow "In", and how a change reaches the nodes.
    pub place: &'static str,
    pub rollout: &'static str,
    pub replaces_nodes: bool,

    /// Any one of these shows that a node runs it.
    pub(super) signs: &'static [Sign],
}

/// Gives MiB, from the most pods and the node's MiB where those are known.
type Formula = fn(Option<i64>, Option<i64>) -> i64;

#[derive(Clone, Copy)]
pub(super) enum Passing {
    /// The command is the kubelet's own.
    Directly,
    /// They are all in one value of this flag.
    AllIn(&'static str),
    /// Each is a value of `flag`, without its dashes, between these texts.
    EachIn {
        flag: &'static str,
        before: &'static str,
        after: &'static str,
    },
}

/// Settings at this path, in another platform's form.
#[derive(Clone, Copy)]
pub(super) struct Overflow {
    pub path: &'static str,
    pub platform: &'static Platform,
    pub packing: Packing,
    /// What else to know when putting them there.
    pub remark: Option<&'static str>,
}

#[derive(Clone, Copy)]
pub(super) enum Packing {
    Text,
    ListOfTexts,
    Map,
}

impl Overflow {
    pub(super) const fn text(path: &'static str, platform: &'static Platform) -> Self {
        Self {
            path,
            platform,
            packing: Packing::Text,
            remark: None,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct ObjectKind {
    /// What the `apiVersion` starts with, or if this has a slash, the whole of it.
    pub group: &'static str,
    pub kind: &'static str,
}

/// One kind of document.
pub(super) struct Locator {
    pub header: Option<ObjectKind>,
    /// A path that the document must have, if it is not empty.
    pub needs: &'static str,
    pub scope: Scope,
    /// A document with no header is known by the first two keys of one of these paths.
    pub holds: &'static [(&'static str, Holds)],
}

#[derive(Clone, Copy)]
pub(super) enum Scope {
    /// It applies to every node that the file describes.
    Shared,
    /// It describes a group of nodes of its own, with this word after its name.
    Group(&'static str),
    /// Each item of this list does.
    Each(&'static str),
}

#[derive(Clone, Copy)]
pub(super) enum Holds {
    /// Settings in the platform's own form.
    Settings,
    /// Settings in this platform's form.
    SettingsOf(&'static Platform),
    /// Settings in the platform's own form, which replace all the shared ones.
    SettingsInstead,
    /// The kubelet's flags, as a list or a map.
    Flags,
    /// Texts that are themselves files of settings, or scripts with flags.
    Text,
    /// A text that must be one NodeConfig, and nothing else.
    NodeConfig,
    /// It may change the kubelet's settings, in a way that is not followed.
    Unread,
    /// The most pods that a node may have.
    MaxPods,
    /// The platform refuses this key here, for this reason.
    Refused(&'static str),
    /// The platform takes this key and does not pass it on, for this reason.
    Unused(&'static str),
    /// Nothing of the kubelet's, but it shows whose file this is.
    Other,
    /// The Kubernetes version.
    Version,
}

#[derive(Clone, Copy)]
pub(super) enum Form {
    /// Every field of a KubeletConfiguration.
    Native,
    /// Only these fields of it.
    NativeOnly(&'static [Key]),
    /// Keys of its own. Those that do not bear on eviction are not listed, and pass unchecked.
    Fields(&'static [Field]),
    /// A list of the kubelet's flags.
    Flags,
    /// A map from the names of the flags to their values.
    FlagMap,
    /// It lets nobody change the kubelet's settings.
    Nothing,
}

/// A key of the platform's own.
pub(super) struct Field {
    /// Its name, with a dot for a key inside another.
    pub path: &'static str,
    /// The kubelet's setting that it gives.
    pub key: Key,
    pub shape: Shape,
}

impl Field {
    pub(crate) fn outer_key(&self) -> &'static str {
        self.path
            .split_once('.')
            .map_or(self.path, |(outer, _)| outer)
    }

    pub(crate) fn inner_key(&self) -> Option<&'static str> {
        self.path.split_once('.').map(|(_, inner)| inner)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Shape {
    /// As in a KubeletConfiguration.
    Native,
    /// The same, but an empty map counts as none.
    UnlessEmpty,
    /// This one entry of a map.
    Entry(&'static str),
    /// A map whose names are spelled otherwise: the platform's, and then the kubelet's.
    Renamed(&'static [(&'static str, &'static str)]),
    /// A map, as one string in the syntax of the flag.
    FlagText,
    /// A number, with or without quotes.
    LooseNumber,
    /// A bare number that takes this unit. With a name, it is that entry of a map.
    Unit(&'static str, Option<&'static str>),
    /// `None` or `Static`, in either letter case.
    Policy,
    /// A table with a key for each NUMA node.
    NumaTable,
}

/// What a platform checks, besides its limits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rule {
    /// A threshold's signal is one of the six that are not copies.
    SixSignals,
    /// Each soft threshold has a grace period, and each grace period a soft threshold.
    GracePairs,
    SoftAboveHard,
    /// A field that the kubelet does not know is an error.
    NoUnknownFields,
    /// `systemReserved` may not stand beside `autoSizingReserved: true`.
    NoReservationWithAutoSizing,
    /// The settings end up in a drop-in, where `mergeDefaultEvictionSettings` does nothing.
    DropIn,
    /// From Karpenter 1.15 it takes every field, though a fix uses only those that it always took.
    LaterTakesAllFields,
    /// A reservation may be a CEL expression.
    Expressions,
    /// A number and a string of digits are the same to it.
    LooseTypes,
    /// Its nodes are containers on a developer's machine, and it turns eviction off on purpose.
    Sandbox,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Yaml,
    Json,
    Toml,
    Shell,
    Hcl,
}

#[derive(Clone, Copy)]
pub(super) enum Sign {
    /// A label of the Node, as `KEY` or `KEY=VALUE`.
    Label(&'static str),
    /// What the name of the operating system starts with, in lower case.
    System(&'static str),
    /// A part of the kubelet's version.
    Build(&'static str),
    File(&'static str),
}

impl Platform {
    pub fn writes_flags(&self) -> bool {
        matches!(self.form, Form::Flags | Form::FlagMap)
    }

    /// Whether nothing checks the settings before the kubelet does.
    pub fn is_only_a_wrapper(&self) -> bool {
        self.syntax == Syntax::Shell || self.name == "kubelet"
    }

    pub fn has_defaults(&self) -> bool {
        !self.defaults.is_empty()
    }

    pub fn is_sandbox(&self) -> bool {
        self.rules.contains(&Rule::Sandbox)
    }

    /// Whether a soft threshold must stand in for a hard one.
    pub fn has_only_soft_thresholds(&self) -> bool {
        !self.expresses(Key::EvictionHard) && self.expresses(Key::EvictionSoft)
    }

    /// Whether it has a key of its own for a setting.
    pub(super) fn expresses(&self, key: Key) -> bool {
        match self.form {
            Form::Native => key.field().is_some(),
            Form::NativeOnly(keys) => keys.contains(&key),
            Form::Fields(fields) => fields.iter().any(|field| field.key == key),
            Form::Flags | Form::FlagMap => key.flag().is_some(),
            Form::Nothing => false,
        }
    }

    /// The setting that one of its keys gives.
    pub(super) fn key_named(&self, name: &str) -> Option<Key> {
        match self.form {
            Form::Fields(fields) => {
                let found = fields.iter().find(|field| field.outer_key() == name);
                found.map(|field| field.key)
            }
            _ => with_field(name),
        }
    }
}

impl PartialEq for Platform {
    fn eq(&self, other: &Self) -> bool {
        self.title == other.title
    }
}

impl Eq for Platform {}

impl fmt::Debug for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.title)
    }
}

impl Platform {
    /// The reservation whose memory it sizes for each node, if it does.
    pub fn sized_reservation(&self) -> Option<Key> {
        if self.reservation.is_some() {
            Some(Key::KubeReserved)
        } else if self.rules.contains(&Rule::NoReservationWithAutoSizing) {
            Some(Key::SystemReserved)
        } else {
            None
        }
    }

    /// Whether the entries of this map that a file leaves out stay as they are.
    pub fn merges_entries_of(&self, key: Key) -> bool {
        self.by_key.contains(&key)
    }

    /// The memory that its formula reserves on a node of this size, in bytes.
    pub fn reserved_memory(&self, capacity: i64) -> Option<i64> {
        Some(self.reservation?(None, Some(capacity >> 20)) << 20)
    }
}
