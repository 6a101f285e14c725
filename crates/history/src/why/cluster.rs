//! What the API server has: Pods, Events, and through it a node's kubelet and agent.

use evictcast_net::agent::AgentError;
use evictcast_net::cluster::proxy::ask_policy;
use std::collections::BTreeMap;

use super::case::Cases;
use super::remains::EventNotes;
use super::remains::add_pod;
use super::subject::Target;
use super::threshold::NodeSettings;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::kube::event::EventObject;
use evictcast_formats::kube::pod::Pod;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::storage::death::DeathList;
use evictcast_net::cluster::Cluster;
use evictcast_net::cluster::chunks::Chunks;
use evictcast_net::cluster::chunks::Scope;
use evictcast_net::cluster::objects;
use evictcast_net::cluster::proxy::ask_kubelet;
use evictcast_net::kubelet::SUMMARY;
use evictcast_net::kubelet::parse_summary;

pub fn words(failure: Failure) -> String {
    failure.message().unwrap_or_default().to_owned()
}

/// Lists are read a chunk at a time, and only the dead are kept. Returns whether the subject has any pod, dead or alive.
pub fn add_pods(cluster: &Cluster, cases: &mut Cases) -> Result<bool, Failure> {
    let scope = Scope { namespace: cases.subject.namespace.clone(), selector: None };
    let fields = match &cases.subject.target {
        Target::Pod(name) => format!("metadata.name={name}"),
        Target::Node(name) => format!("spec.nodeName={name}"),
        Target::All | Target::Owner(..) => String::new(),
    };
    let mut has_pods = false;
    cluster.wait(Chunks::new(&cluster.api, &scope, &fields).for_each(|pod: Pod| {
        let pod = ListedPod::from(pod);
        has_pods = has_pods || cases.subject.covers_pod(&pod);
        add_pod(cases, &pod);
    }))?;
    Ok(has_pods)
}

pub fn add_events(
    cluster: &Cluster,
    cases: &mut Cases,
    notes: &mut EventNotes,
) -> Result<(), Failure> {
    let scope = Scope { namespace: cases.subject.namespace.clone(), selector: None };
    let fields = match &cases.subject.target {
        Target::Pod(name) => format!("involvedObject.kind=Pod,involvedObject.name={name}"),
        _ => "involvedObject.kind=Pod".to_owned(),
    };
    cluster.wait(
        Chunks::new(&cluster.api, &scope, &fields)
            .for_each(|event: EventObject| notes.add(cases, &event)),
    )
}

/// A Node's Events are in the namespace `default`.
pub fn add_system_ooms(
    cluster: &Cluster,
    cases: &mut Cases,
    notes: &mut EventNotes,
) -> Result<(), Failure> {
    let scope = Scope { namespace: Some("default".to_owned()), selector: None };
    cluster.wait(
        Chunks::new(&cluster.api, &scope, "reason=SystemOOM")
            .for_each(|event: EventObject| notes.add(cases, &event)),
    )
}

pub fn pods_on(cluster: &Cluster, node: &str) -> Result<Vec<ListedPod>, Failure> {
    let (scope, fields, mut pods) = (Scope::default(), format!("spec.nodeName={node}"), Vec::new());
    cluster.wait(
        Chunks::new(&cluster.api, &scope, &fields).for_each(|pod: Pod| pods.push(pod.into())),
    )?;
    Ok(pods)
}

pub fn settings(cluster: &Cluster, name: &str) -> Result<NodeSettings, String> {
    let node = cluster.wait(objects::node(&cluster.api, name)).map_err(words)?;
    let policy =
        cluster.wait(ask_policy(&cluster.api, &node)).map_err(|error| error.to_string())?;
    let summary = cluster
        .wait(ask_kubelet(&cluster.api, &node, SUMMARY))
        .and_then(|body| parse_summary(&body))
        .unwrap_or_default();
    let capacities = BTreeMap::from_iter(
        summary.sample.observations().map(|(signal, seen)| (signal, seen.capacity)),
    );
    Ok(NodeSettings {
        thresholds: policy.thresholds(summary.layout),
        capacities,
        origin: "as they are now",
    })
}

/// `None` if no agent runs on the node.
pub fn agents_deaths(cluster: &Cluster, node: &str) -> Option<Result<DeathList, AgentError>> {
    let agent = cluster.wait(objects::agent_on(&cluster.api, node))?;
    Some(cluster.wait(agent.deaths(&cluster.api)))
}
