//! The report as JSON.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Report;
use super::census::{Census, Group, largest_first};

impl Report<'_> {
    pub fn json(&self) -> Value {
        let survey = self.survey;
        let left = survey.left.iter();
        let left =
            left.map(|(why, pods)| json!({"why": why, "pods": pods, "message": self.why(*why)}));
        let deletion = self.tally.map(|tally| {
            let counts = tally.counts();
            let refusals = counts.refusals.iter();
            let refusals = refusals.map(|(pod, message)| json!({"pod": pod, "message": message}));
            json!({
                "deleted": counts.deleted,
                "held": counts.held,
                "changed": counts.changed,
                "refused": counts.refused,
                "remaining": counts.remaining(survey),
                "archived": counts.archived,
                "refusals": refusals.collect::<Value>(),
            })
        });
        json!({
            "server": self.server,
            "failed": census(&survey.failed),
            "succeeded": census(&survey.succeeded),
            "other_reasons": survey.other_reasons,
            "left": left.collect::<Value>(),
            "selected": survey.selected,
            "deletion": deletion,
        })
    }
}

fn census(census: &Census) -> Value {
    json!({
        "pods": census.all.pods,
        "reasons": reasons(&census.all),
        "nodes": groups(&census.nodes, |node, _| json!({"name": node})),
        "namespaces": groups(&census.namespaces, |namespace, _| json!({"name": namespace})),
        "owners": groups(&census.owners, |owner, group| {
            let (kind, name) = owner.workload.clone().unzip();
            json!({
                "namespace": owner.namespace,
                "kind": kind,
                "name": name,
                "still_producing": group.is_growing(),
            })
        }),
    })
}

fn groups<K>(groups: &BTreeMap<K, Group>, identify: impl Fn(&K, &Group) -> Value) -> Value {
    let entry = |(key, group): (&K, &Group)| {
        let mut entry = identify(key, group);
        entry["pods"] = group.pods.into();
        entry["last_ended"] =
            group.last_ended.map(|at| humantime::format_rfc3339_seconds(at).to_string()).into();
        entry["reasons"] = reasons(group);
        entry
    };
    largest_first(groups, |group| group.pods).into_iter().map(entry).collect()
}

fn reasons(group: &Group) -> Value {
    let entries = group.causes().into_iter().map(|(cause, pods)| {
        let (action, resource) = cause.action.clone().unzip();
        json!({"reason": cause.reason, "cause": action, "resource": resource, "pods": pods})
    });
    entries.collect()
}
