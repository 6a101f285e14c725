//! What Pod objects tell of the nodes whose kubelets could not be read.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::kube::pod::Pod;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_net::cluster::api::Api;
use evictcast_net::cluster::chunks::{Chunks, Scope};
use evictcast_signals::{Condition, Resource, Version};

use super::judge::JudgedNode;
use super::workloads::{Risk, Workloads};

type Results = RefCell<BTreeMap<String, JudgedNode>>;

pub(super) async fn add(
    api: &Api,
    scope: &Scope,
    results: &Results,
    workloads: &RefCell<Workloads>,
) -> Result<(), Failure> {
    let mut unread = BTreeMap::new();
    for node in results
        .borrow()
        .values()
        .filter(|node| node.figures.is_none())
    {
        unread.insert(node.name().to_owned(), Arc::clone(&node.object));
    }
    if unread.is_empty() {
        return Ok(());
    }
    api.progress
        .set("Listing the pods of the nodes that were not read.".to_owned());
    let mut evicted = BTreeMap::new();
    let count_evicted = |pod: Pod| {
        let pod = ListedPod::from(pod);
        if pod.is_evicted
            && let Some(node) = &pod.node
            && unread.contains_key(node)
        {
            *evicted.entry(node.clone()).or_default() += 1;
            workloads.borrow_mut().add(&pod, &Risk::evicted());
        }
    };
    Chunks::new(api, scope, "status.phase=Failed")
        .for_each(count_evicted)
        .await?;
    // The pods of one namespace are not all of a node's.
    if scope.namespace.is_none() {
        for (name, node) in results.borrow_mut().iter_mut() {
            if unread.contains_key(name) {
                node.evicted_pods = Some(evicted.get(name).copied().unwrap_or(0));
            }
        }
    }

    // Whatever such a pod uses is over its request, so it goes before any that is within its own.
    let note_exposed = |pod: Pod| {
        let listed = ListedPod::from(pod);
        if !listed.pod.is_critical() && listed.pod.request(Resource::Memory, Version::NEWEST) == 0 {
            workloads.borrow_mut().add(&listed, &Risk::exposed());
        }
    };
    for (node, _) in unread
        .iter()
        .filter(|(_, node)| node.has(Condition::MemoryPressure))
    {
        let fields = format!("status.phase=Running,spec.nodeName={node}");
        Chunks::new(api, scope, &fields)
            .for_each(note_exposed)
            .await?;
    }
    Ok(())
}
