//! Which pods the kubelet evicts or turns away, how long they get, and what it says of it.

pub(crate) mod limits;
mod message;
pub(crate) mod rank;
pub(crate) mod stop;

use std::time::Duration;

use crate::assessment::{Assessment, Status};
use crate::pod::{Pod, Qos};
use crate::policy::Policy;
use crate::policy::key::Key;
use crate::signal::{Condition, Layout};
use crate::version::{Fact, Version};

/// One kubelet's rules for pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PodRules {
    version: Version,
    layout: Layout,
    isolates_storage: bool,
    soft_grace: Duration,
}

impl PodRules {
    /// The rules under these settings and on this layout.
    pub fn new(policy: &Policy, layout: Layout) -> Self {
        let seconds = policy
            .setting(Key::MaxPodGracePeriod)
            .integer()
            .unwrap_or_default();
        Self {
            version: policy.version(),
            layout,
            isolates_storage: policy.setting(Key::LocalStorageIsolation).is_on(),
            soft_grace: Duration::from_secs(seconds.max(0).cast_unsigned()),
        }
    }

    /// The kubelet's message if it turns a new pod away, after `Admit`.
    pub fn rejection(&self, pod: &Pod, assessment: &Assessment) -> Option<String> {
        let held = assessment
            .conditions
            .iter()
            .filter(|state| state.status == Status::True);
        let held: Vec<Condition> = held.map(|state| state.condition).collect();
        let only_memory_counts = held.contains(&Condition::MemoryPressure)
            && (held.len() == 1 || !self.version.has(Fact::AnyOtherPressureRejects));
        let is_admitted = held.is_empty()
            || pod.is_critical()
            || (only_memory_counts
                && (pod.qos() != Qos::BestEffort || pod.tolerates_memory_pressure));
        let names = || {
            held.iter()
                .map(|condition| condition.name())
                .collect::<Vec<_>>()
                .join(" ")
        };
        (!is_admitted).then(|| format!("The node had condition: [{}]. ", names()))
    }
}
