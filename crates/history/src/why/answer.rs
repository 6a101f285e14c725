//! What `why` has found, and its JSON.

use evictcast_formats::kube::identity::Culprit;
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
}

impl Answer {
    pub fn json(&self) -> Value {
        json!({
            "deaths": self.cases.iter().map(death_json).collect::<Value>(),
            "reach": self.coverage.covered,
            "failures": self.coverage.gaps,
        })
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
        "node": death.node,
        "time": death.time.map(|time| format!("{time:.0}")),
        "cause": death.cause,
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
