//! The settings that were in force, as far as a replay needs them.

use std::collections::BTreeMap;

use evictcast_signals::{Key, Layers, Layout, Origin, Place, Policy, Version};
use serde::{Deserialize, Serialize};

/// No other setting is stored, since a command line or a file can hold secrets.
pub const STORED: [Key; 13] = [
    Key::EvictionHard,
    Key::EvictionSoft,
    Key::EvictionSoftGracePeriod,
    Key::EvictionMinimumReclaim,
    Key::TransitionPeriod,
    Key::MaxPodGracePeriod,
    Key::KubeReserved,
    Key::SystemReserved,
    Key::EnforceNodeAllocatable,
    Key::AllocatableIgnoresEviction,
    Key::LocalStorageIsolation,
    Key::MemoryManagerPolicy,
    Key::ReservedMemory,
];

/// This type is part of the recording format. Both maps are in the syntax of the kubelet's flags.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordedSettings {
    pub kubelet: String,
    pub layout: Option<Layout>,
    /// The settings from files or defaults. Another configuration file would replace these.
    pub config: BTreeMap<String, String>,
    /// The settings from flags, which override any file.
    pub flags: BTreeMap<String, String>,
    /// Why there may have been other thresholds.
    pub doubt: Option<String>,
}

impl RecordedSettings {
    pub fn of(policy: &Policy, layout: Option<Layout>) -> Self {
        let mut recorded = Self {
            kubelet: policy.version().to_string(),
            layout,
            doubt: policy.doubt().map(str::to_owned),
            ..Self::default()
        };
        for (key, flag) in STORED
            .into_iter()
            .filter_map(|key| Some((key, key.flag()?)))
        {
            let setting = policy.setting(key);
            let map = match setting.origin() {
                Origin::Default | Origin::Unknown if key != Key::EvictionHard => continue,
                Origin::Flag(_) => &mut recorded.flags,
                _ => &mut recorded.config,
            };
            map.insert(flag.to_owned(), setting.to_string());
        }
        recorded
    }

    /// The policy that the kubelet had.
    pub fn policy(&self) -> Policy {
        Policy::merge(&self.layers(None, false))
    }

    /// The layers of the kubelet's settings. `replaces_config` leaves out those that a file gave.
    pub fn layers(&self, version: Option<Version>, replaces_config: bool) -> Layers {
        let version = version
            .or(self.kubelet.parse().ok())
            .unwrap_or(Version::NEWEST);
        let mut layers = Layers::new(version);
        layers.empty_config_file();
        let mut add = |map: &BTreeMap<String, String>, origin: Origin| {
            for key in STORED {
                if let Some(value) = key.flag().and_then(|flag| map.get(flag)) {
                    layers.flag(key, Some(value), origin.clone());
                }
            }
        };
        if !replaces_config {
            let place = Place {
                file: "the settings of the time".to_owned(),
                line: None,
            };
            add(&self.config, Origin::File(place));
        }
        add(&self.flags, Origin::Flag(None));
        if !replaces_config && let Some(doubt) = self.doubt.clone() {
            layers.unread_flags(doubt);
        }
        layers
    }
}
