//! Why a text does not hold the Kubernetes objects that were expected.

use super::json::{MAX_PARTS, MAX_POD_OBJECTS, MAX_PODS};
use crate::base::yaml::{Position, YamlError};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ObjectError {
    #[error("it is empty")]
    Empty,
    #[error("it is not a JSON object")]
    NotAnObject,
    #[error("it is not valid JSON: {0}")]
    JsonSyntax(String),
    /// A value has the wrong type, or the YAML is not valid.
    #[error("line {line}: {fault}")]
    AtLine { line: u64, fault: String },
    #[error("{0}")]
    Yaml(String),
    #[error("pod {number}, {cause}")]
    InPod {
        number: usize,
        cause: Box<ObjectError>,
    },
    #[error("it is over the limit of {MAX_PODS} pods")]
    TooManyPods,
    #[error("it is over the limit of {0} Events, so choose some with -n or --field-selector")]
    TooManyEvents(usize),
    #[error("it is over the limit of {MAX_PARTS} containers and volumes")]
    TooManyParts,
    #[error("over the limit of 2 MiB or {MAX_POD_OBJECTS} objects")]
    ObjectTooLarge,
    #[error("it is not YAML that lists pods, and it is not a JSON object")]
    NeitherYamlNorJson,
    #[error("it has no list of pods")]
    NoPodList,
    #[error("it is a {0}, not a list of pods")]
    NotAPodList(String),
    #[error("it lists the kind {0}, not only pods")]
    OtherKindAmongPods(String),
    #[error("it holds a {0:.64}, and no Pod or Event")]
    OnlyOtherKinds(String),
    #[error("it has no Pods or Events, as JSON, YAML or kubectl's text, and is no kubelet's log")]
    NoEvidence,
    #[error("it is the table of `kubectl get pods`, which does not say what ended a pod")]
    PodTable,
    #[error("the description of a pod is not as kubectl writes it: {0}")]
    Description(String),
    #[error("it holds more than one summary")]
    SeveralSummaries,
    #[error("it is no stats summary, since it has no node")]
    NotASummary,
}

impl From<YamlError> for ObjectError {
    fn from(error: YamlError) -> Self {
        match error.at {
            Some(Position { line, .. }) => Self::AtLine {
                line,
                fault: error.message,
            },
            None => Self::Yaml(error.message),
        }
    }
}
