//! The line of a file of settings that a finding is about.

use evictcast_signals::{Key, Origin, Place};

use super::FindingId;
use crate::model::node::Node;

impl FindingId {
    /// The settings that a rule judges, with the one to edit first.
    fn keys(self) -> &'static [Key] {
        match self {
            Self::MemoryUnreserved | Self::ReservationImplausible => {
                &[Key::KubeReserved, Key::SystemReserved, Key::EvictionHard]
            }
            Self::ImageGcAfterEviction => &[Key::ImageGcHigh, Key::EvictionHard, Key::EvictionSoft],
            Self::SoftEvictionIneffective => &[Key::EvictionSoft, Key::MaxPodGracePeriod],
            Self::ReclaimHoldsPressure => &[Key::EvictionMinimumReclaim],
            Self::PressureFlapping => &[Key::TransitionPeriod],
            _ => &[Key::EvictionHard, Key::EvictionSoft],
        }
    }

    /// `None` unless the node's settings come from a file that the user gave.
    pub fn place_in(self, node: &Node) -> Option<Place> {
        let given = node.settings.given.as_ref()?;
        let policy = node.policy();
        let mut places: Vec<Place> = Vec::new();
        let mut origins: Vec<&Origin> = Vec::new();
        if self == Self::ConfigInvalid {
            places.extend(given.faults().into_iter().map(|(place, _)| place));
            origins.extend(node.refusals.iter().map(|refusal| &refusal.origin));
        } else if self == Self::SettingIgnored {
            places.extend(given.unused().into_iter().map(|(place, _)| place));
            origins.extend(policy.ignored().iter().map(|ignored| &ignored.origin));
        }
        origins.extend(self.keys().iter().map(|key| policy.setting(*key).origin()));
        places.extend(origins.into_iter().filter_map(Origin::place).cloned());
        let found = places
            .into_iter()
            .find(|place| place.file == given.file && place.line.is_some());
        Some(found.unwrap_or_else(|| given.first_place()))
    }
}
