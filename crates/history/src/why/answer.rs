//! What `why` has found, and its JSON.

use evictcast_formats::base::failure::Failure;
use evictcast_formats::kube::identity::Culprit;
use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::case::Case;
use super::explain::explain;
use super::subject::Subject;
use crate::coverage::Coverage;

pub struct Answer {
    pub subject: Subject,
    /// The newest comes first.
    pub cases: Vec<Case>,
    pub coverage: Coverage,
    /// Whether any source would have shown a death of the subject.
    pub(super) is_covered: bool,
}

impl Answer {
    pub fn gate(&self) -> Result<(), Failure> {
        if self.is_covered {
            return Ok(());
        }
        Err(Failure::Environment(format!(
            "no source covers what happened {}",
            self.subject
        )))
    }
}

/// Each death is put into words only as it is written, since an archive can hold very many.
impl Serialize for Answer {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        struct Deaths<'a>(&'a [Case]);

        impl Serialize for Deaths<'_> {
            fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                out.collect_seq(self.0.iter().map(death_json))
            }
        }

        let mut object = out.serialize_struct("Answer", 3)?;
        object.serialize_field("deaths", &Deaths(&self.cases))?;
        object.serialize_field("failures", &self.coverage.gaps)?;
        object.serialize_field("reach", self.coverage.sources())?;
        object.end()
    }
}

fn death_json(case: &Case) -> Value {
    let death = &case.death;
    let explanation = explain(case);
    let culprit = case.culprit();
    json!({
        "namespace": death.pod.namespace,
        "name": death.pod.name,
        "container": death.container,
        "owner": death.owner.as_ref().map(|owner| json!({"kind": owner.kind, "name": owner.name})),
        "cluster": case.cluster,
        "node": death.node,
        "time": death.time.map(|time| format!("{time:.0}")),
        "cause": death.cause,
        "evictor": case.moved_by_us.as_ref().map(|_| "evictcast"),
        "resource": death.resource,
        "signal": death.signal,
        "threshold_kind": death.threshold_kind,
        "restarts": case.restarts(),
        "culprit": culprit.as_ref().and_then(Culprit::pod),
        "outside_pods": culprit.as_ref().map(|culprit| *culprit == Culprit::OutsidePods),
        "headline": explanation.headline,
        "explanation": explanation.reasons(),
        "evidence": explanation.evidence,
        "advice": explanation.advice,
        "unknown": explanation.unknown,
    })
}
