//! The report as JSON.

use std::collections::BTreeMap;

use evictcast_formats::base::text::rfc3339;
use serde_json::{Value, json};

use super::Report;
use super::counts::{Group, PodCounts, largest_first};
use super::survey::Selected;

impl Report<'_> {
    pub fn json(&self) -> Value {
        let survey = self.survey;
        let left = survey.left.iter();
        let left =
            left.map(|(why, pods)| json!({"why": why, "pods": pods, "message": self.why(*why)}));
        let deletion = self.deletions.map(|deletions| {
            let counts = deletions.counts();

            json!({
                "deleted": counts.deleted,
                "held": counts.held,
                "changed": counts.changed,
                "refused": counts.refused,
                "remaining": counts.remaining(survey),
                "archived": counts.archived,
                "refusals": counts.refusals,
            })
        });
        json!({
            "server": self.server,
            "failed": pod_counts(&survey.failed),
            "succeeded": pod_counts(&survey.succeeded),
            "other_reasons": survey.other_reasons,
            "left": left.collect::<Value>(),
            "selected": survey.selected,
            "excluded": survey.excluded,
            "unknown_owners": survey.unknown_owners,
            "pods":
                survey.listed.as_ref().map(|listed| listed.iter().map(selected).collect::<Value>()),
            "deletion": deletion,
        })
    }
}

fn selected(pod: &Selected) -> Value {
    let owner = pod
        .owner
        .workload
        .as_ref()
        .map(|owner| json!({"kind": owner.kind, "name": owner.name}));
    json!({
        "namespace": pod.owner.namespace,
        "name": pod.name,
        "owner": owner,
        "node": pod.node,
        "reason": pod.reason,
        "ended": pod.ended.map(rfc3339),
    })
}

fn pod_counts(pod_counts: &PodCounts) -> Value {
    json!({
            "pods": pod_counts.all.pods,
            "reasons": reasons(&pod_counts.all),
            "nodes": groups(&pod_counts.nodes, |node, _| json!({"name": node})),
            "namespaces": groups(&pod_counts.namespaces, |namespace, _| json!({"name": namespace})),
            "owners": groups(&pod_counts.owners, |owner, group| {
                let kind = owner.workload.as_ref().map(|workload| &workload.kind);
    let name = owner.workload.as_ref().map(|workload| &workload.name);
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
        entry["last_ended"] = group.last_ended.map(rfc3339).into();
        entry["reasons"] = reasons(group);
        entry
    };
    largest_first(groups, |group| group.pods)
        .into_iter()
        .map(entry)
        .collect()
}

fn reasons(group: &Group) -> Value {
    let entries = group.causes().into_iter().map(|(cause, pods)| {
        json!({
            "reason": cause.reason,
            "cause": cause.cause,
            "resource": cause.resource,
            "pods": pods,
        })
    });
    entries.collect()
}
