//! What `why` has found, and its JSON.

use std::collections::BTreeMap;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::text::non_empty;
use evictcast_formats::base::window::Window;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::identity::Culprit;
use evictcast_formats::kube::service::ServiceAddress;
use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::case::Case;
use super::changes::{Addressee, Change, Changes, Stopped};
use super::explain::explain;
use super::incidents::Incident;
use super::node_kills::NodeOutOfMemory;
use super::rough_time::RoughTime;
use super::subject::{Subject, Target};
use crate::coverage::Coverage;

/// Fewer deaths than this are quicker to read than a summary of them.
const MANY_DEATHS: usize = 5;

pub struct Answer {
    pub subject: Subject,
    /// The newest comes first.
    pub cases: Vec<Case>,
    pub coverage: Coverage,
    pub(super) incidents: Vec<Incident>,
    pub(super) node_kills: Vec<NodeOutOfMemory>,
    pub(super) changes: Changes,
    /// The time that it is of, if that has a start.
    pub(super) period: Option<Window>,
    /// How many were lost in as long a time before that.
    pub(super) lost_before: Option<usize>,
    /// The cluster's Prometheus, if that was used.
    pub(super) prometheus: Option<ServiceAddress>,
    /// Whether any source would have shown a death of the subject.
    pub(super) is_covered: bool,
}

impl Answer {
    pub(super) fn has_summary(&self) -> bool {
        self.cases.len() >= MANY_DEATHS && !matches!(self.subject.target, Target::Pod(_))
    }

    pub(super) fn losses(&self) -> impl Iterator<Item = &Case> {
        self.cases.iter().filter(|case| case.is_loss())
    }

    pub(super) fn by_namespace(&self) -> BTreeMap<&str, usize> {
        let mut totals = BTreeMap::new();
        for case in &self.cases {
            *totals.entry(case.death.pod.namespace.as_str()).or_default() += 1;
        }
        totals
    }

    pub(super) fn by_cause(&self) -> BTreeMap<DeathCause, usize> {
        let mut totals = BTreeMap::new();
        for case in &self.cases {
            *totals.entry(case.death.cause).or_default() += 1;
        }
        totals
    }

    fn summary_json(&self) -> Value {
        let changes = &self.changes;
        json!({
            "lost": self.losses().count(),
            "lost_before": self.lost_before,
            "incidents": self.incidents.len(),
            "namespaces": self.by_namespace(),
            "causes": self.by_cause(),
            "changes": changes.to_make.iter().map(change_json).collect::<Value>(),
            "stopped": changes.stopped.iter().map(stopped_json).collect::<Value>(),
            "nodes_out_of_memory": self.node_kills,
        })
    }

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
        struct Deaths<'a>(&'a Answer);

        impl Serialize for Deaths<'_> {
            fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                let Self(answer) = self;
                let mut numbers = vec![0; answer.cases.len()];
                for (number, incident) in answer.incidents.iter().enumerate() {
                    for index in &incident.deaths {
                        numbers[*index] = number + 1;
                    }
                }
                let deaths = answer.cases.iter().zip(numbers);
                out.collect_seq(deaths.map(|(case, incident)| death_json(case, incident)))
            }
        }

        let prometheus = self.prometheus.as_ref().map(ToString::to_string);
        let mut object = out.serialize_struct("Answer", 5)?;
        object.serialize_field("deaths", &Deaths(self))?;
        object.serialize_field("summary", &self.summary_json())?;
        object.serialize_field("prometheus", &prometheus)?;
        object.serialize_field("failures", &self.coverage.gaps)?;
        object.serialize_field("reach", self.coverage.sources())?;
        object.end()
    }
}

fn change_json(change: &Change) -> Value {
    let (namespace, kind, name) = match &change.addressee {
        Addressee::Workload(it) => (
            non_empty(&it.namespace),
            it.kind.as_str(),
            non_empty(&it.name),
        ),
        Addressee::Node(name) => (None, "Node", name.clone()),
    };
    json!({
        "cluster": change.cluster,
        "namespace": namespace,
        "kind": kind,
        "name": name,
        "deaths": change.deaths.len(),
        "advice": change.remedies,
    })
}

fn stopped_json(stopped: &Stopped) -> Value {
    let workload = &stopped.stop.workload;
    json!({
        "cluster": stopped.cluster,
        "namespace": workload.namespace,
        "kind": workload.kind,
        "name": workload.name,
        "deaths": stopped.deaths.len(),
        "since": stopped.stop.since,
    })
}

fn death_json(case: &Case, incident: usize) -> Value {
    let mut after = None;
    let mut age = None;
    match case.rough_time.filter(|_| case.death.time.is_none()) {
        Some(RoughTime::After(time)) => after = Some(time),
        Some(RoughTime::Age(seconds)) => age = Some(seconds),
        Some(RoughTime::NodeClock(_)) | None => {}
    }
    let probe = case.probe_kill.as_ref();
    let probe = probe.map(|kill| {
        if kill.is_startup {
            "startup"
        } else {
            "liveness"
        }
    });
    let death = &case.death;
    let explanation = explain(case);
    let culprit = case.culprit();
    json!({
        "namespace": non_empty(&death.pod.namespace),
        "name": non_empty(&death.pod.name),
        "container": death.container,
        "owner": death.owner.as_ref().map(|owner| json!({"kind": owner.kind, "name": owner.name})),
        "cluster": case.cluster,
        "node": death.node,
        "time": death.time.map(|time| format!("{time:.0}")),
        "after": after,
        "age_seconds": age,
        "incident": incident,
        "cause": death.cause,
        "evictor": case.evictor.filter(|_| death.cause == DeathCause::Drained),
        "probe": probe,
        "broken_budget": case.broken_budget.as_ref().map(|budget| &budget.name),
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
