//! A node's present settings, from the best that each source knows, and which of them are only
//! assumed. `replay` and `recommend` both start from these.

use evictcast_formats::base::provenance::{Provenance, Sourced};
use evictcast_formats::platform::GivenConfig;
use evictcast_formats::storage::settings::{RecordedSettings, STORED};
use evictcast_node::discover::settings::Overrides;
use evictcast_signals::{Key, Origin, Policy, Quantity, Resource, Version};

/// A reservation that is worked out from series is a little different on each node.
pub(crate) const SAME_RESERVATION: u64 = 64 << 20;

/// The settings that the agent's metrics show. Of the two reservations they show only the sum.
const EXPORTED: [Key; 6] = [
    Key::EvictionHard,
    Key::EvictionSoft,
    Key::EvictionSoftGracePeriod,
    Key::EvictionMinimumReclaim,
    Key::TransitionPeriod,
    Key::EnforceNodeAllocatable,
];

/// What the node itself has said of its settings.
pub(crate) enum ToldSettings {
    Kubelet(Policy),
    Recording(RecordedSettings),
    AgentMetrics(RecordedSettings),
    Nothing,
}

/// What the node's figures show.
#[derive(Clone, Copy, Default)]
pub(crate) struct NodeFigures {
    pub version: Option<Version>,
    pub memory: Option<i64>,
    pub kept_back: Option<KeptBack>,
}

/// The memory that is kept back from pods.
#[derive(Clone, Copy)]
pub(crate) enum KeptBack {
    /// From the limit of the pods' cgroup.
    Reservations(i64),
    /// From the Node's allocatable memory, which lacks the hard threshold too.
    WithThreshold(i64),
}

/// Whether it is known how the reserved memory is divided between `kubeReserved` and
/// `systemReserved`. Writing one of them can lower the sum, or add to it, if it is not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReservationSplit {
    Known,
    /// It is all taken to be under the key that the platform uses.
    AssumedUnder(Key),
    Unknown,
}

#[derive(Clone)]
pub struct PresentSettings {
    pub policy: Policy,
    /// That of the thresholds.
    pub provenance: Provenance,
    /// The sum of the two reservations of memory.
    pub reserved: Sourced<i64>,
    pub split: ReservationSplit,
    /// The settings that the node has told.
    measured: Vec<Key>,
    /// The settings that a flag gives, which outranks any file.
    pub set_by_flags: Vec<Key>,
    /// The user's file.
    file: Option<GivenConfig>,
}

impl PresentSettings {
    /// `current` has the user's file. Without one, its platform's defaults are assumed.
    pub(crate) fn new(told: ToldSettings, figures: NodeFigures, current: &Overrides) -> Self {
        let (told, measured): (_, &[Key]) = match told {
            ToldSettings::Kubelet(policy) => return Self::of_kubelet(policy),
            ToldSettings::Recording(settings) => (Some(settings.policy()), &STORED),
            ToldSettings::AgentMetrics(settings) => (Some(settings.policy()), &EXPORTED),
            ToldSettings::Nothing => (None, &[]),
        };
        let mut config = current
            .config
            .clone()
            .or(current.platform.map(GivenConfig::defaults_of));
        if let Some(config) = &mut config {
            config.node_memory = figures.memory;
        }
        let mut overrides = Overrides {
            config,
            version: current
                .version
                .or(told.as_ref().map(Policy::version))
                .or(figures.version),
            ..Overrides::default()
        };
        let mut set_by_flags = flag_keys(&overrides.policy());
        if let Some(told) = &told {
            set_by_flags.extend(flag_keys(told));
            for &key in measured {
                overrides.flags.push((key, told.setting(key).to_string()));
            }
        }
        let provenance = match (&told, &current.config) {
            (Some(_), _) => Provenance::Measured,
            (None, Some(_)) => Provenance::Given,
            (None, None) => Provenance::Assumed,
        };
        let policy = overrides.policy();
        let mut present = Self {
            reserved: Sourced::measured(policy.reserved(Resource::Memory)),
            split: ReservationSplit::Known,
            policy,
            provenance,
            measured: measured.to_vec(),
            set_by_flags,
            file: current.config.clone(),
        };
        if !measured.contains(&Key::KubeReserved) {
            present.settle_reservation(overrides, figures);
        }
        present
    }

    fn of_kubelet(policy: Policy) -> Self {
        Self {
            reserved: Sourced::measured(policy.reserved(Resource::Memory)),
            split: ReservationSplit::Known,
            policy,
            provenance: Provenance::Measured,
            measured: Key::ALL.to_vec(),
            set_by_flags: Vec::new(),
            file: None,
        }
    }

    /// A reservation that the node shows beats a platform's formula, and a file too.
    fn settle_reservation(&mut self, mut overrides: Overrides, figures: NodeFigures) {
        let expected = self.reserved.value;
        let sized = overrides
            .config
            .as_ref()
            .and_then(|config| config.platform()?.sized_reservation());
        let sized = sized.filter(|key| self.is_assumed(*key, "memory"));
        let total = match figures.kept_back {
            Some(KeptBack::Reservations(total)) => total,
            Some(KeptBack::WithThreshold(total)) => {
                let divided =
                    self.policy
                        .allocatable(Resource::Memory, figures.memory.unwrap_or(0), 0);
                total.saturating_sub(divided.hard_threshold).max(0)
            }
            None => {
                let is_given = self.file.is_some() && sized.is_none();
                self.reserved.provenance = if is_given {
                    Provenance::Given
                } else {
                    Provenance::Assumed
                };
                return;
            }
        };
        self.reserved = Sourced::measured(total);

        if let Some(key) = sized {
            let under_other_key = expected - memory_under(&self.policy, key);
            let of_platform = total.saturating_sub(under_other_key).max(0);
            overrides.config = overrides.config.map(|config| config.sized_to(of_platform));
            if self.file.is_none() {
                self.split = ReservationSplit::AssumedUnder(key);
            }
        } else if total.abs_diff(expected) > SAME_RESERVATION {
            self.split = ReservationSplit::Unknown;
            // With no file, a replay needs the sum under some key. It is never written.
            let more = total - expected + memory_under(&self.policy, Key::KubeReserved);
            if self.file.is_none() && more > 0 {
                overrides.flags.push((
                    Key::KubeReserved,
                    format!("memory={}", Quantity::bytes(more)),
                ));
            }
        }
        self.policy = overrides.policy();
    }

    /// `entry` is empty for a setting that is no map.
    pub(crate) fn is_assumed(&self, key: Key, entry: &str) -> bool {
        if self.measured.contains(&key) {
            return false;
        }
        let origin = match self.policy.entry(key, entry) {
            Some(entry) => &entry.origin,
            None => self.policy.setting(key).origin(),
        };
        self.file
            .as_ref()
            .is_none_or(|file| file.is_assumed(origin))
    }

    /// The memory that the pods' cgroup lacks, going by what the node really reserves.
    pub(crate) fn kept_from_pods(&self) -> i64 {
        if self.split == ReservationSplit::Unknown {
            self.reserved.value
        } else {
            self.policy.kept_from_pods()
        }
    }
}

pub(crate) fn memory_under(policy: &Policy, key: Key) -> i64 {
    let entry = policy.entry(key, "memory");
    entry
        .and_then(|entry| entry.text.parse().ok())
        .map_or(0, Quantity::value)
}

fn flag_keys(policy: &Policy) -> Vec<Key> {
    let is_flag = |key: &Key| matches!(policy.setting(*key).origin(), Origin::Flag(_));
    Key::ALL.iter().copied().filter(is_flag).collect()
}
