//! What Pod objects tell of the nodes whose kubelets could not be read.

use std::cell::RefCell;
use std::collections::BTreeMap;

use evictcast_signals::Condition;
use evictcast_signals::Resource;
use evictcast_signals::Version;

use super::judge::NodeResult;
use super::workloads::Risk;
use super::workloads::Workloads;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::kube::pod::Pod;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_net::cluster::api::Api;
use evictcast_net::cluster::chunks::Chunks;
use evictcast_net::cluster::chunks::Scope;

type Results = RefCell<BTreeMap<String, NodeResult>>;

/// Gives a note if the pods could not be listed.
pub async fn add(
    api: &Api,
    namespace: Option<String>,
    results: &Results,
    workloads: &RefCell<Workloads>,
) -> Option<String> {
    let failure =
        list(api, &Scope { namespace, selector: None }, results, workloads).await.err()?;
    Some(format!(
        "The pods of the nodes that were not read are unknown too: {}.",
        failure.message()?
    ))
}

async fn list(
    api: &Api,
    scope: &Scope,
    results: &Results,
    workloads: &RefCell<Workloads>,
) -> Result<(), Failure> {
    let unread = |result: &NodeResult| {
        result
            .figures
            .is_none()
            .then(|| (result.name().to_owned(), result.object.has(Condition::MemoryPressure)))
    };
    let unread: BTreeMap<String, bool> = results.borrow().values().filter_map(unread).collect();
    if unread.is_empty() {
        return Ok(());
    }
    api.progress.set("Listing the pods of the nodes that were not read.".to_owned());
    let mut evicted = BTreeMap::new();
    let count_evicted = |pod: Pod| {
        let pod = ListedPod::from(pod);
        if let Some(node) =
            pod.node.as_ref().filter(|node| pod.is_evicted && unread.contains_key(*node))
        {
            *evicted.entry(node.clone()).or_default() += 1;
            workloads.borrow_mut().add(&pod, &Risk::evicted());
        }
    };
    Chunks::new(api, scope, "status.phase=Failed").for_each(count_evicted).await?;
    for (name, result) in results
        .borrow_mut()
        .iter_mut()
        .filter(|(name, _)| unread.contains_key(*name) && scope.namespace.is_none())
    {
        result.evicted_pods = Some(evicted.get(name).copied().unwrap_or(0));
    }

    // Whatever such a pod uses is over its request, so it goes before any that is within its own.
    let note_exposed = |pod: Pod| {
        let listed = ListedPod::from(pod);
        if !listed.pod.is_critical() && listed.pod.request(Resource::Memory, Version::NEWEST) == 0 {
            workloads.borrow_mut().add(&listed, &Risk::exposed());
        }
    };
    for (node, _) in unread.iter().filter(|(_, has_pressure)| **has_pressure) {
        let fields = format!("status.phase=Running,spec.nodeName={node}");
        Chunks::new(api, scope, &fields).for_each(note_exposed).await?;
    }
    Ok(())
}
