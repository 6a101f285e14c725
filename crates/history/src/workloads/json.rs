//! `workloads --output json`.

use evictcast_formats::base::text::rfc3339;
use evictcast_node::advice::sizing::RULE;
use evictcast_signals::{Resource, Role};
use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::Review;
use super::assess::storage::storage_size_of;
use super::assess::{Assessed, ContainerSize, Status, Withheld};
use super::risk::RiskKind;

/// It is written a workload at a time, so that a large cluster takes little memory.
impl Serialize for Review {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        struct Workloads<'a>(&'a [Assessed]);

        impl Serialize for Workloads<'_> {
            fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                out.collect_seq(self.0.iter().map(workload_json))
            }
        }

        let mut object = out.serialize_struct("Review", 4)?;
        object.serialize_field("workloads", &Workloads(&self.workloads))?;
        object.serialize_field("since", &rfc3339(self.period.since.into()))?;
        object.serialize_field("rule", RULE)?;
        object.serialize_field("notes", &texts(&self.gaps))?;
        object.end()
    }
}

pub(super) fn texts(items: &[impl ToString]) -> Value {
    items.iter().map(ToString::to_string).collect()
}

fn workload_json(assessed: &Assessed) -> Value {
    let running = &assessed.running;
    let workload = &running.workload;
    let is_measured = running.memory_need().is_some();
    let has = |kind| {
        let is_found = assessed.risks.iter().any(|risk| risk.kind() == kind);
        (is_found || is_measured).then_some(is_found)
    };
    let containers = running.spec.containers.iter().map(|container| {
        let of = |resource| {
            let mut sizes = assessed.sizes.iter();
            sizes
                .find(|it| it.container == container.name && it.resource == resource)
                .map(size_json)
        };
        let role = match container.role {
            Role::Regular => "regular",
            Role::Sidecar => "sidecar",
            Role::Init => "init",
        };
        json!({
            "name": container.name,
            "role": role,
            "memory": of(Resource::Memory),
            "ephemeral_storage": of(Resource::Storage),
        })
    });
    let volumes = assessed.volumes.iter().map(|volume| {
        json!({
            "name": volume.name,
            "size_limit": volume.limit,
            "peak": volume.peak,
            "proposed_size_limit": volume.proposed,
        })
    });
    let standing = assessed.standing.map(|[now, proposed]| {
        json!({
            "nodes": now.nodes,
            "now": now.first_on,
            "proposed": proposed.first_on,
        })
    });
    let storage = storage_size_of(&running.spec);
    let status = match assessed.status() {
        Status::AtRisk => "at-risk",
        Status::Oversized => "oversized",
        Status::Sound => "sound",
        Status::Unknown => "unknown",
    };
    json!({
        "namespace": workload.namespace,
        "kind": workload.kind,
        "name": workload.name,
        "pods": running.pods.len(),
        "status": status,
        "risks": texts(&assessed.risks),
        "likely_victim": has(RiskKind::Victim),
        "endangers_neighbours": has(RiskKind::Danger),
        "nears_own_limit": has(RiskKind::OwnLimit),
        "containers": containers.collect::<Value>(),
        "ephemeral_storage": {
            "request": storage.request,
            "limit": storage.limit,
            "peak": running.storage_of_pod().map(|it| it.peak),
        },
        "empty_dirs": volumes.collect::<Value>(),
        "first_in_line": standing,
        "price": assessed.has_proposal().then(|| assessed.price()),
        "patch": assessed.patch(),
        "notes": assessed.notes(),
    })
}

fn size_json(size: &ContainerSize) -> Value {
    let changed = |new: Option<i64>, now| new.filter(|_| new != now);
    let mut object = json!({
        "request": size.now.request,
        "limit": size.now.limit,
        "peak": size.past.map(|it| it.peak),
        "proposed_request": changed(size.new.request, size.now.request),
        "proposed_limit": changed(size.new.limit, size.now.limit),
    });
    if size.resource == Resource::Memory {
        let is_leak = size.withheld == Some(Withheld::Leak);
        object["leak"] = (is_leak || size.past.is_some()).then_some(is_leak).into();
    }
    object
}
