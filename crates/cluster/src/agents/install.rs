//! What the cluster holds of our chart, which says why a node has no pod or is not scraped.

use evictcast_formats::kube::event::EventObject;
use evictcast_formats::kube::pod::is_name;
use evictcast_formats::kube::rollout::DaemonSet;
use evictcast_net::agent::SELECTOR;
use evictcast_net::cluster::api::Api;
use evictcast_net::cluster::chunks::{Chunks, Scope};
use hyper::StatusCode;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

pub(super) struct Install {
    pub daemon_set: Listing<DaemonSet>,
    /// Why the DaemonSet last failed to make a pod, in the API server's words.
    pub refusal: Option<String>,
    pub pod_monitor: Listing<IgnoredAny>,
}

/// Our object of one kind.
pub(super) enum Listing<T> {
    Found(T),
    Absent,
    /// The cluster does not have that kind.
    NoSuchKind,
    /// We may not list it, or the server failed.
    Unknown,
}

impl Install {
    pub(super) async fn read(api: &Api) -> Self {
        let daemon_set = find(api, "apps/v1/daemonsets", DaemonSet::has_all_its_pods).await;
        let mut refusal = None;
        if let Listing::Found(found) = &daemon_set
            && !found.has_all_its_pods()
        {
            refusal = last_refusal(api, found).await;
        }
        Self {
            daemon_set,
            refusal,
            pod_monitor: find(api, "monitoring.coreos.com/v1/podmonitors", |_| true).await,
        }
    }
}

/// Of several, one that is not well is the one to look into.
async fn find<T: DeserializeOwned>(
    api: &Api,
    resource: &str,
    is_well: fn(&T) -> bool,
) -> Listing<T> {
    #[derive(Deserialize)]
    struct List<T> {
        items: Vec<T>,
    }
    let selector = SELECTOR.replace('=', "%3D");
    let Ok(reply) = api
        .get(&format!("/apis/{resource}?labelSelector={selector}"))
        .await
    else {
        return Listing::Unknown;
    };
    match (
        reply.status,
        serde_json::from_slice::<List<T>>(reply.bytes()),
    ) {
        (StatusCode::OK, Ok(list)) => list
            .items
            .into_iter()
            .min_by_key(is_well)
            .map_or(Listing::Absent, Listing::Found),
        (StatusCode::NOT_FOUND, _) => Listing::NoSuchKind,
        _ => Listing::Unknown,
    }
}

async fn last_refusal(api: &Api, daemon_set: &DaemonSet) -> Option<String> {
    let metadata = &daemon_set.metadata;
    if !is_name(&metadata.namespace) {
        return None;
    }
    let scope = Scope {
        namespace: Some(metadata.namespace.clone()),
        selector: None,
    };
    let fields = format!("reason=FailedCreate,involvedObject.uid={}", metadata.uid);
    let mut events: Vec<EventObject> = Vec::new();
    let listed = Chunks::new(api, &scope, &fields).for_each(|event| events.push(event));
    listed.await.ok()?;
    Some(
        events
            .into_iter()
            .max_by_key(EventObject::last_time)?
            .message,
    )
}
