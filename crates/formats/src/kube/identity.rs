//! What names a pod, its owner and its workload.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::pod::is_generated;

/// A pod, by the names that a user knows it by. It is written as `namespace/name`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct PodId {
    pub namespace: String,
    pub name: String,
}

impl PodId {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    /// From `namespace/name`.
    pub fn parse(text: &str) -> Option<Self> {
        let (namespace, name) = text.split_once('/')?;
        Some(Self::new(namespace, name))
    }
}

/// Pasted text may lack either part.
impl fmt::Display for PodId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.name.is_empty() {
            out.write_str("the pod")
        } else if self.namespace.is_empty() {
            out.write_str(&self.name)
        } else {
            write!(out, "{}/{}", self.namespace, self.name)
        }
    }
}

/// For a field that holds a pod as the text `namespace/name`.
pub mod as_text {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::PodId;

    pub fn serialize<S: Serializer>(pod: &PodId, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(pod)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<PodId, D::Error> {
        let text = String::deserialize(input)?;
        Ok(PodId::parse(&text).unwrap_or_else(|| PodId::new("", &text)))
    }
}

/// The controller that made a pod. In JSON it is the pair `[kind, name]`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "(String, String)", into = "(String, String)")]
pub struct Owner {
    pub kind: String,
    pub name: String,
}

impl Owner {
    pub fn new(kind: &str, name: &str) -> Self {
        Self {
            kind: kind.to_owned(),
            name: name.to_owned(),
        }
    }
}

impl From<(String, String)> for Owner {
    fn from((kind, name): (String, String)) -> Self {
        Self { kind, name }
    }
}

impl From<Owner> for (String, String) {
    fn from(owner: Owner) -> Self {
        (owner.kind, owner.name)
    }
}

/// A CronJob ends a Job's name with the minutes since 1970. A date such as 20261103 would be a time
/// before there were CronJobs.
pub fn is_schedule_time(part: &str) -> bool {
    part.len() == 8 && part.bytes().all(|byte| byte.is_ascii_digit()) && part >= "24000000"
}

/// The thing that a user edits to change a pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Workload {
    pub namespace: String,
    pub kind: String,
    pub name: String,
}

impl Workload {
    /// A pod with no owner stands for itself, with the kind `Pod`.
    pub fn of(pod: PodId, owner: Option<&Owner>) -> Self {
        match owner.cloned() {
            Some(Owner { kind, name }) => Self {
                namespace: pod.namespace,
                kind,
                name,
            },
            None => Self {
                namespace: pod.namespace,
                kind: "Pod".to_owned(),
                name: pod.name,
            },
        }
    }

    /// The CronJob, if this is one of its Jobs.
    #[must_use]
    pub fn or_its_cron_job(self) -> Self {
        match self.name.rsplit_once('-') {
            Some((name, time)) if self.kind == "Job" && is_schedule_time(time) => Self {
                namespace: self.namespace,
                kind: "CronJob".to_owned(),
                name: name.to_owned(),
            },
            _ => self,
        }
    }

    /// The Deployment or the CronJob that a pod's name suggests. The other kinds cannot be told
    /// from one another.
    pub fn guessed_from(pod: &PodId) -> Option<Self> {
        let (rest, suffix) = pod.name.rsplit_once('-')?;
        let (name, middle) = rest.rsplit_once('-')?;
        if suffix.len() != 5 || !is_generated(suffix) {
            return None;
        }
        let kind = if is_schedule_time(middle) {
            "CronJob"
        } else if middle.len() >= 8 && is_generated(middle) {
            "Deployment"
        } else {
            return None;
        };
        Some(Self::of(pod.clone(), Some(&Owner::new(kind, name))))
    }

    /// Whether its pods run to an end, so that their use has a peak.
    pub fn is_batch(&self) -> bool {
        matches!(self.kind.as_str(), "Job" | "CronJob")
    }

    /// A static pod's owner is its node.
    pub fn runs_on_every_node(&self) -> bool {
        matches!(self.kind.as_str(), "DaemonSet" | "Node")
    }

    /// For a sentence, in which a pod with no owner needs no kind.
    pub fn short_name(&self) -> String {
        if self.kind == "Pod" {
            PodId::new(&self.namespace, &self.name).to_string()
        } else {
            self.to_string()
        }
    }
}

/// Whose growth made a node run short. In metrics it is `namespace/name` or `outside-pods`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Culprit {
    Pod(PodId),
    /// The node's daemons, its images, or anything else that is no pod.
    OutsidePods,
}

impl Culprit {
    const OUTSIDE_PODS: &str = "outside-pods";

    pub fn parse(text: &str) -> Option<Self> {
        if text == Self::OUTSIDE_PODS {
            Some(Self::OutsidePods)
        } else {
            PodId::parse(text).map(Self::Pod)
        }
    }

    pub fn pod(&self) -> Option<&PodId> {
        match self {
            Self::Pod(pod) => Some(pod),
            Self::OutsidePods => None,
        }
    }
}

impl fmt::Display for Culprit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Pod(pod) => pod.fmt(out),
            Self::OutsidePods => out.write_str(Self::OUTSIDE_PODS),
        }
    }
}

/// As in `Deployment shop/cart`.
impl fmt::Display for Workload {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = PodId::new(&self.namespace, &self.name);
        write!(out, "{} {name}", self.kind)
    }
}
