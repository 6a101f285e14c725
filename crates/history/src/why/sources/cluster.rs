//! The Pods and the Events that the API server has.

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::window::Window;
use evictcast_formats::kube::event::EventObject;
use evictcast_formats::kube::pod::Pod;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_net::cluster::Cluster;
use evictcast_net::cluster::chunks::{Chunks, Scope};
use evictcast_node::deaths::oom::KILLED;
use futures_util::StreamExt;
use jiff::{SignedDuration, Timestamp};

use super::events::EventNotes;
use super::pods::add_pod;
use crate::coverage::{Coverage, Covered, Extent, Part};
use crate::why::cases::Cases;
use crate::why::subject::Target;

/// How long the API server keeps an Event by default. A dead pod may be deleted at any time, so its
/// Pods are not taken to reach further.
const EVENT_LIFETIME: SignedDuration = SignedDuration::from_hours(1);

/// How many requests run at once.
const AT_ONCE: usize = 16;

/// Asks about several things at once. The answers are in their order.
pub(crate) fn for_each<Item, Answer>(
    cluster: &Cluster,
    items: impl IntoIterator<Item = Item>,
    ask: impl AsyncFn(Item) -> Answer,
) -> Vec<Answer> {
    let answers = futures_util::stream::iter(items).map(|item| ask(item));
    cluster.wait(answers.buffered(AT_ONCE).collect())
}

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
            cases.facts.note_live_pod(&pod);
            add_pod(cases, &pod);
        },
    ));
    let now = Timestamp::now();
    let mut recent = Window {
        since: now - EVENT_LIFETIME,
        until: now,
    };
    if listed.is_ok() && pod_fields.is_empty() {
        cases.facts.note_listed(scope.namespace.clone());
    }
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

    let mut deaths = cases.iter();
    let has_kills = deaths.any(|case| case.death.cause.is_oom() || case.exit_code == Some(KILLED));
    drop(deaths);
    if has_kills || cases.subject.is_about_nodes() {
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
