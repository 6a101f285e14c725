//! What the API server has: Pods, Events, and through it a node's kubelet.

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::base::window::Window;
use evictcast_formats::kube::event::EventObject;
use evictcast_formats::kube::pod::Pod;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_net::cluster::chunks::{Chunks, Scope};
use evictcast_net::cluster::proxy::{ask_kubelet, ask_policy};
use evictcast_net::cluster::{Cluster, objects};
use evictcast_net::kubelet::{SUMMARY, parse_summary};
use evictcast_node::deaths::oom::KILLED;
use evictcast_node::deaths::signal::NodeAtDeath;
use jiff::{SignedDuration, Timestamp};

use super::pods_and_events::{EventNotes, add_pod};
use crate::coverage::{Coverage, Covered, Extent, Part};
use crate::why::case::Cases;
use crate::why::subject::Target;

/// How long the API server keeps an Event by default. A dead pod may be deleted at any time, so its
/// Pods are not taken to reach further.
const EVENT_LIFETIME: SignedDuration = SignedDuration::from_hours(1);

/// Lists are read a chunk at a time, and only the dead are kept.
pub(crate) fn add(
    cluster: &Cluster,
    cases: &mut Cases,
    coverage: &mut Coverage,
    notes: &mut EventNotes,
) {
    let scope = Scope {
        namespace: cases.subject.namespace.clone(),
        selector: None,
    };
    let mut pod_fields = String::new();
    let mut event_fields = "involvedObject.kind=Pod".to_owned();
    match &cases.subject.target {
        Target::Pod(name) => {
            pod_fields = format!("metadata.name={name}");
            event_fields += &format!(",involvedObject.name={name}");
        }
        Target::Node(name) => pod_fields = format!("spec.nodeName={name}"),
        Target::All | Target::Owner(_) => {}
    }

    let mut has_pods = false;
    let listed = cluster.wait(Chunks::new(&cluster.api, &scope, &pod_fields).for_each(
        |pod: Pod| {
            let pod = ListedPod::from(pod);
            has_pods |= cases.subject.covers_pod(&pod);
            add_pod(cases, &pod);
        },
    ));
    let now = Timestamp::now();
    let mut recent = Window {
        since: now - EVENT_LIFETIME,
        until: now,
    };
    match listed {
        Ok(()) if has_pods => coverage.add(Covered::ClusterPods, Extent::During(recent.into())),
        Ok(()) => coverage.add(Covered::NoPodOf(cases.subject.clone()), Extent::Nothing),
        Err(failure) => coverage.add_unread(Part::ClusterPods, failure),
    }

    match add_events(cluster, &scope, &event_fields, cases, notes) {
        Ok(()) => {
            recent.since = notes
                .oldest
                .map_or(recent.since, |oldest| oldest.min(recent.since));
            let extent = Extent::if_seen(has_pods || notes.has_subject, recent);
            coverage.add(
                Covered::ClusterEvents {
                    oldest: notes.oldest,
                },
                extent,
            );
        }
        Err(failure) => coverage.add_unread(Part::ClusterEvents, failure),
    }

    if cases
        .iter()
        .any(|case| case.death.cause.is_oom() || case.exit_code == Some(KILLED))
    {
        // A Node's Events are in the namespace `default`.
        let scope = Scope {
            namespace: Some("default".to_owned()),
            selector: None,
        };
        if let Err(failure) = add_events(cluster, &scope, "reason=SystemOOM", cases, notes) {
            coverage.add_unread(Part::NodeEvents, failure);
        }
    }
}

fn add_events(
    cluster: &Cluster,
    scope: &Scope,
    fields: &str,
    cases: &mut Cases,
    notes: &mut EventNotes,
) -> Result<(), Failure> {
    cluster.wait(
        Chunks::new(&cluster.api, scope, fields).for_each(|event: EventObject| {
            notes.add(cases, &event);
        }),
    )
}

pub(crate) fn pods_on(cluster: &Cluster, node: &str) -> Result<Vec<ListedPod>, Failure> {
    let scope = Scope::default();
    let fields = format!("spec.nodeName={node}");
    let mut pods = Vec::new();
    cluster.wait(
        Chunks::new(&cluster.api, &scope, &fields).for_each(|pod: Pod| pods.push(pod.into())),
    )?;
    Ok(pods)
}

/// The thresholds and the capacities that a node has now.
pub(crate) fn node_now(cluster: &Cluster, name: &str) -> Result<NodeAtDeath, Unknown> {
    let node = cluster
        .wait(objects::node(&cluster.api, name))
        .map_err(Unknown::unreadable)?;
    let policy = cluster.wait(ask_policy(&cluster.api, &node))?;
    // Without a summary, only a threshold that is no percentage can be compared with the message.
    let summary = cluster.wait(ask_kubelet(&cluster.api, &node, SUMMARY));
    let summary = summary
        .and_then(|body| parse_summary(&body))
        .unwrap_or_default();
    Ok(NodeAtDeath {
        thresholds: policy.thresholds(summary.layout),
        capacities: summary
            .sample
            .observations()
            .map(|(signal, seen)| (signal, seen.capacity))
            .collect(),
        ..NodeAtDeath::default()
    })
}
