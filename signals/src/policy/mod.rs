//! A kubelet's effective settings, each with its origin.

pub(crate) mod allocatable;
mod file;
mod flag;
pub(crate) mod key;
pub(crate) mod layers;
pub(crate) mod merge;
pub(crate) mod origin;
mod reserved_memory;
pub(crate) mod setting;
mod thresholds;
mod validate;
mod yaml;

use key::Key;
use layers::Layers;
use merge::Merged;
use origin::{Ignored, Origin, Refusal};
use setting::{Entry, Setting, Value};

use crate::signal::{Layout, Signal};
use crate::threshold::Threshold;
use crate::version::{Fact, Version};

const THRESHOLD_KEYS: [Key; 4] = [
    Key::EvictionHard,
    Key::EvictionSoft,
    Key::EvictionSoftGracePeriod,
    Key::EvictionMinimumReclaim,
];

/// The settings that a kubelet ends up with.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    version: Version,
    settings: Vec<Setting>,
    thresholds: Vec<Threshold>,
    refusals: Vec<Refusal>,
    ignored: Vec<Ignored>,
    doubt: Option<String>,
}

impl Policy {
    /// Merges the layers as the kubelet does.
    ///
    /// It always gives a policy, so that a node with one bad setting can still be watched.
    /// Check [`Policy::refusals`] to learn whether the kubelet would start.
    pub fn merge(layers: &Layers) -> Self {
        let Merged {
            settings,
            refusals,
            ignored,
            ..
        } = Merged::of(layers);
        let version = layers.version;
        let mut policy = Self {
            version,
            settings,
            thresholds: Vec::new(),
            refusals,
            ignored,
            doubt: None,
        };
        policy.forget_unread(layers);

        let (thresholds, refusals) = thresholds::parse(&policy);
        policy.thresholds = thresholds;
        policy.refusals.extend(refusals);
        policy.refusals.extend(validate::check(&policy));
        policy.refusals.extend(policy.memory_manager_refusals());
        policy.doubt = policy.find_doubt(layers);
        policy
    }

    /// Marks a default as unknown where a source that we could not read may have replaced it.
    fn forget_unread(&mut self, layers: &Layers) {
        for setting in &mut self.settings {
            let unread = match setting.key.field() {
                Some(_) => {
                    layers.configz.is_none()
                        && layers
                            .unread_flags
                            .as_ref()
                            .or(layers.unread_file.as_ref())
                            .is_some()
                }
                None => layers.unread_flags.is_some(),
            };
            if unread && setting.origin == Origin::Default {
                setting.origin = Origin::Unknown;
                if let Value::Map(entries) = &mut setting.value {
                    entries.clear();
                }
            }
        }
    }

    fn find_doubt(&self, layers: &Layers) -> Option<String> {
        let hard = self.setting(Key::EvictionHard).origin();
        let soft = self.setting(Key::EvictionSoft).origin();
        // Hard thresholds on our own command line are taken as the truth, and end any doubt.
        let settled = layers.configz.is_some()
            || *hard == Origin::Override
            || (hard.is_flag() && soft.is_flag());
        let unread = layers.unread_flags.as_ref().or(layers.unread_file.as_ref());
        let is_on_thresholds =
            |refusal: &&Refusal| refusal.key.is_some_and(|key| THRESHOLD_KEYS.contains(&key));
        if !settled && let Some(why) = unread {
            return Some(why.clone());
        }
        let refusal = self.refusals.iter().find(is_on_thresholds)?;
        Some(format!(
            "the kubelet would refuse these thresholds ({})",
            refusal.origin
        ))
    }

    /// The kubelet version that the settings were read for.
    pub fn version(&self) -> Version {
        self.version
    }

    /// One setting's value and origin.
    pub fn setting(&self, key: Key) -> &Setting {
        &self.settings[key as usize]
    }

    /// One entry of a setting that is a map.
    pub fn entry(&self, key: Key, name: &str) -> Option<&Entry> {
        self.setting(key).entries()?.get(name)
    }

    /// The hard or soft thresholds as written, less those turned off and those that the kubelet
    /// overwrites.
    pub fn written(&self, key: Key) -> impl Iterator<Item = (Signal, &Entry)> {
        let in_force = thresholds::in_force(self, None);
        Signal::ALL.iter().filter_map(move |&signal| {
            let entry = self.entry(key, signal.name())?;
            let is_used = in_force
                .iter()
                .any(|threshold| threshold.signal == signal && threshold.copied_from.is_none());
            (is_used && !thresholds::is_turned_off(&entry.text)).then_some((signal, entry))
        })
    }

    /// Every threshold in force, with the copies that the kubelet makes. The containerfs copies
    /// depend on the layout, and are left out while it is unknown.
    pub fn thresholds(&self, layout: Option<Layout>) -> Vec<Threshold> {
        thresholds::in_force(self, layout)
    }

    /// Why the kubelet would not start, leaving out what depends on the node's capacity.
    pub fn refusals(&self) -> &[Refusal] {
        &self.refusals
    }

    /// Settings that are written in a file and have no effect.
    pub fn ignored(&self) -> &[Ignored] {
        &self.ignored
    }

    /// Why the kubelet may have thresholds that this policy lacks, if it may.
    pub fn doubt(&self) -> Option<&str> {
        self.doubt.as_deref()
    }

    /// Whether a setting means the same here as in another policy, however it is spelled.
    pub fn agrees_on(&self, other: &Self, key: Key) -> bool {
        self.setting(key).agrees_with(other.setting(key))
    }

    /// Whether a kubelet's grace and transition timers mean the same under both policies.
    pub fn has_same_timers(&self, other: &Self, layout: Option<Layout>) -> bool {
        let period = |policy: &Self| policy.setting(Key::TransitionPeriod).duration();
        self.thresholds(layout) == other.thresholds(layout) && period(self) == period(other)
    }

    /// Whether the kubelet drives Docker itself instead of calling a runtime's socket.
    pub fn uses_dockershim(&self) -> bool {
        self.version.has(Fact::Dockershim) && self.setting(Key::ContainerRuntime).text() != "remote"
    }

    /// Whether the kubelet takes huge pages off `memory.available`.
    pub fn subtracts_hugepages(&self) -> bool {
        let gate = self.entry(Key::FeatureGates, "HugepageAwareEviction");
        self.version.has(Fact::HugepagesAreUnavailable) && gate.is_none_or(|on| on.text == "true")
    }

    /// Whether the pods cgroup is limited to what the reservations leave.
    pub(crate) fn enforces_pods(&self) -> bool {
        self.setting(Key::EnforceNodeAllocatable)
            .items()
            .iter()
            .any(|item| item == "pods")
    }
}
