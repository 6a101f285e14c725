//! One death, with what was going on around it.
//!
//! These types are part of the recording format, and of the agent's `/api/v1/deaths`.

use crate::agent_status::AnswerError;
use jiff::Timestamp;
use serde::Deserialize;
use serde::Serialize;

use crate::kube::cause::DeathCause;
use crate::kube::cause::Ending;
use crate::kube::cause::OomScope;
use crate::kube::pod_list::ListedPod;

/// Unix seconds, each with a value.
pub type Curve = Vec<(i64, i64)>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Death {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// Set if one container died, and not the pod.
    pub container: Option<String>,
    /// The kind and name of the pod's workload.
    pub owner: Option<(String, String)>,
    pub node: Option<String>,
    pub time: Option<Timestamp>,
    pub cause: DeathCause,
    pub resource: Option<String>,
    /// Kubernetes' own words, if it left any.
    pub message: String,
    /// The signal that was short, and `hard` or `soft`, as far as they are known.
    pub signal: Option<String>,
    pub threshold_kind: Option<String>,
    pub oom: Option<OomScope>,
    /// Whether only a process was killed, and its container lived.
    pub survived: bool,
    /// The node's threshold or the pod's own limit, and what the pod was last seen to use.
    pub limit: Option<i64>,
    pub usage: Option<i64>,
    pub scene: Option<Scene>,
}

/// One resource of a node in the hour before a death.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scene {
    pub available: Curve,
    pub fall: Option<Fall>,
    pub pods: Vec<ScenePod>,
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
pub struct ScenePod {
    pub namespace: String,
    pub name: String,
    pub owner: Option<(String, String)>,
    pub priority: Option<i32>,
    pub is_exempt: bool,
    pub request: Option<i64>,
    /// It is 0 if the pod has no limit.
    pub limit: Option<i64>,
    /// At the death, and how much more that is than at the start of the fall.
    pub usage: Option<i64>,
    pub growth: Option<i64>,
    /// Kept only for the victim and for those that grew most.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub curve: Curve,
}

impl Death {
    pub fn of(pod: &ListedPod, cause: DeathCause, time: Option<Timestamp>) -> Self {
        let ListedPod { namespace, name, uid, owner, node, .. } = pod;
        Self {
            namespace: namespace.clone(),
            name: name.clone(),
            uid: uid.clone(),
            owner: owner.clone(),
            node: node.clone(),
            time,
            cause,
            resource: cause.is_oom().then(|| "memory".to_owned()),
            ..Self::default()
        }
    }

    pub fn ended(pod: &ListedPod, ending: &Ending) -> Self {
        Self {
            resource: ending.resource.clone(),
            message: ending.message.clone(),
            ..Self::of(pod, ending.cause, ending.time)
        }
    }

    pub fn pod(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn is(&self, pod: &ScenePod) -> bool {
        (&self.namespace, &self.name) == (&pod.namespace, &pod.name)
    }
}

impl std::fmt::Display for ScenePod {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// What `/api/v1/deaths` answers.
#[derive(Default, Serialize, Deserialize)]
pub struct DeathList {
    /// How far back it reaches.
    pub since: Option<Timestamp>,
    pub deaths: Vec<Death>,
}

impl DeathList {
    pub fn parse(body: &[u8]) -> Result<Self, AnswerError> {
        serde_json::from_slice(body).map_err(|_| AnswerError::NotADeathList)
    }
}
