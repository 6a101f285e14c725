//! One death, with what was going on around it.
//!
//! These types are part of the recording format, and of the agent's `/api/v1/deaths`.

use evictcast_signals::{Resource, Signal, ThresholdKind};
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};

use crate::agent_status::AnswerError;
use crate::kube::cause::{DeathCause, Ending, OomScope};
use crate::kube::identity::{Owner, PodId, Workload};
use crate::kube::message::MessageFigures;
use crate::kube::pod_list::ListedPod;
use crate::kube::shortage::Shortage;

/// Unix seconds, each with a value.
pub type Curve = Vec<(i64, i64)>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Death {
    #[serde(flatten)]
    pub pod: PodId,
    pub uid: String,
    /// Set if one container died, and not the pod.
    pub container: Option<String>,
    pub owner: Option<Owner>,
    pub node: Option<String>,
    pub time: Option<Timestamp>,
    pub cause: DeathCause,
    pub resource: Option<Shortage>,
    /// Kubernetes' own words, if it left any.
    pub message: String,
    /// Whether Kubernetes said `Evicted`, with no words that tell the cause.
    #[serde(rename = "said_evicted", skip_serializing_if = "std::ops::Not::not")]
    pub is_said_evicted: bool,
    /// The signal that was short, and its threshold's kind. Neither is ever a guess.
    #[serde(deserialize_with = "known_signal")]
    pub signal: Option<Signal>,
    pub threshold_kind: Option<ThresholdKind>,
    pub oom: Option<OomScope>,
    /// Whether only a process was killed, and its container lived.
    pub survived: bool,
    /// The node's threshold or the pod's own limit.
    pub limit: Option<i64>,
    /// What the pod was last seen to use.
    pub usage: Option<i64>,
    #[serde(rename = "scene")]
    pub before: Option<UsageBeforeDeath>,
}

/// A newer agent may name a signal that this release lacks.
fn known_signal<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Signal>, D::Error> {
    let name = Option::<String>::deserialize(input)?;
    Ok(name.as_deref().and_then(Signal::named))
}

/// One resource of a node in the hour before a death.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UsageBeforeDeath {
    pub available: Curve,
    pub fall: Option<Fall>,
    pub pods: Vec<PodBeforeDeath>,
    /// Whether `pods` has every pod of the node, with all that it used.
    pub is_whole: bool,
}

/// From the signal's last high to its low at the death.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fall {
    pub since: i64,
    pub until: i64,
    pub amount: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodBeforeDeath {
    #[serde(flatten)]
    pub id: PodId,
    pub owner: Option<Owner>,
    pub priority: Option<i32>,
    pub is_exempt: bool,
    pub request: Option<i64>,
    /// It is 0 if the pod has no limit.
    pub limit: Option<i64>,
    /// At the death.
    pub usage: Option<i64>,
    /// How much more that is than at the start of the fall.
    pub growth: Option<i64>,
    /// Kept only for the victim and for those that grew most.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub curve: Curve,
}

impl Death {
    pub fn new(pod: PodId, cause: DeathCause, time: Option<Timestamp>) -> Self {
        let resource = cause.is_oom().then_some(Shortage::MEMORY);
        Self {
            pod,
            time,
            cause,
            resource,
            ..Self::default()
        }
    }

    pub fn of(pod: &ListedPod, cause: DeathCause, time: Option<Timestamp>) -> Self {
        Self {
            uid: pod.uid.clone(),
            owner: pod.owner.clone(),
            node: pod.node.clone(),
            ..Self::new(pod.id(), cause, time)
        }
    }

    pub fn ended(pod: &ListedPod, ending: &Ending) -> Self {
        Self {
            resource: ending.resource.clone(),
            message: ending.message.clone(),
            is_said_evicted: ending.is_bare_eviction(),
            ..Self::of(pod, ending.cause, ending.time)
        }
    }

    /// Makes it a kill by the OOM killer, for the memory of this scope.
    pub fn set_oom_scope(&mut self, scope: OomScope) {
        self.cause = scope.cause();
        self.oom = Some(scope);
        self.resource = Some(Shortage::MEMORY);
    }

    /// Whether all that is known is the reason `Evicted`, which three causes share.
    pub fn is_bare_eviction(&self) -> bool {
        self.is_said_evicted && self.cause == DeathCause::Other
    }

    pub fn workload(&self) -> Workload {
        Workload::of(self.pod.clone(), self.owner.as_ref())
    }

    pub fn short_resource(&self) -> Option<Resource> {
        self.resource.as_ref()?.resource()
    }

    /// The Unix second of the death.
    pub fn second(&self) -> Option<i64> {
        self.time.map(Timestamp::as_second)
    }

    pub fn message_figures(&self) -> MessageFigures {
        MessageFigures::parse(&self.message)
    }

    /// The dead pod's own figures from before its death.
    pub fn victim(&self) -> Option<&PodBeforeDeath> {
        self.before.as_ref()?.pod(&self.pod)
    }
}

impl UsageBeforeDeath {
    pub fn pod(&self, id: &PodId) -> Option<&PodBeforeDeath> {
        self.pods.iter().find(|pod| pod.id == *id)
    }
}

impl PodBeforeDeath {
    /// A pod of which only the name is known.
    pub fn named(id: PodId) -> Self {
        Self {
            id,
            ..Self::default()
        }
    }

    pub fn workload(&self) -> Workload {
        Workload::of(self.id.clone(), self.owner.as_ref())
    }
}

/// Deaths that the kubelet counted, of pods that were deleted before the agent saw their end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnnamedDeaths {
    /// When the count was seen to have risen. The deaths were up to five minutes before.
    pub time: Timestamp,
    pub cause: DeathCause,
    pub count: u64,
}

/// What `/api/v1/deaths` answers.
#[derive(Default, Serialize, Deserialize)]
pub struct DeathList {
    /// How far back it reaches.
    pub since: Option<Timestamp>,
    pub deaths: Vec<Death>,
    #[serde(default)]
    pub unnamed: Vec<UnnamedDeaths>,
}

impl DeathList {
    pub fn parse(body: &[u8]) -> Result<Self, AnswerError> {
        serde_json::from_slice(body).map_err(|_| AnswerError::NotADeathList)
    }
}
