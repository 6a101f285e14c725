//! Reads Nodes and Pods from the API server.

use std::collections::BTreeMap;

use hyper::StatusCode;

use super::api::Api;
use super::chunks::Chunks;
use super::chunks::Listed;
use super::chunks::Scope;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::program;
use evictcast_formats::kube::node::NodeObject;
use evictcast_formats::kube::pod::Pod;
use evictcast_formats::kube::pod::is_name;

const AGENT_PORT: u16 = 10147;

/// One object, or `None` if there is none of that name.
async fn get<T: Listed>(
    api: &Api,
    namespace: Option<&str>,
    name: &str,
) -> Result<Option<T>, Failure> {
    if let Some(text) = namespace.into_iter().chain([name]).find(|text| !is_name(text)) {
        return Err(Failure::Input(format!(
            "{text:?} is not a valid name; a name has lower-case letters, digits, dashes and dots"
        )));
    }
    let within = namespace.map(|namespace| format!("namespaces/{namespace}/")).unwrap_or_default();
    let answer = api.get(&format!("/api/v1/{within}{}/{name}", T::RESOURCE)).await?;
    match (answer.code, &answer.body) {
        (StatusCode::OK, Some(body)) => serde_json::from_slice(body).map(Some).map_err(|_| {
            api.failure(format!(
                "did not send {name} as JSON; check for a proxy or a login page in front of it"
            ))
        }),
        (StatusCode::NOT_FOUND, _) => Ok(None),
        _ => Err(api.failure(format!(
            "would not give {}/{name}: {}",
            T::RESOURCE,
            answer.description()
        ))),
    }
}

/// `name` may be written as `kubectl get nodes -o name` prints it.
pub async fn node(api: &Api, name: &str) -> Result<NodeObject, Failure> {
    let name = name.strip_prefix("node/").unwrap_or(name);
    get(api, None, name).await?.ok_or_else(|| {
        Failure::Input(format!(
            "{} has no node {name:?}; `kubectl get nodes` lists them",
            api.server
        ))
    })
}

pub async fn pod(api: &Api, namespace: &str, name: &str) -> Result<Option<Pod>, Failure> {
    get(api, Some(namespace), name).await
}

/// The Node that a pod is on.
pub async fn node_of_pod(api: &Api, namespace: &str, name: &str) -> Result<NodeObject, Failure> {
    let Some(found) = pod(api, namespace, name).await? else {
        let advice =
            format!("name it as NAMESPACE/POD. If it has died, ask `{} why`", program::name());
        return Err(Failure::Input(format!(
            "{} has no pod {namespace}/{name}; {advice}",
            api.server
        )));
    };
    match found.spec.node_name.filter(|node| !node.is_empty()) {
        Some(name) => node(api, &name).await,
        None => Err(Failure::Input(format!(
            "{namespace}/{name} is on no node yet, so no kubelet can evict it"
        ))),
    }
}

/// For each node that runs our agent as a pod, the path of that agent's status.
pub async fn agents(api: &Api, node: Option<&str>) -> Result<BTreeMap<String, String>, Failure> {
    let scope =
        Scope { namespace: None, selector: Some("app.kubernetes.io/name=evictcast".to_owned()) };
    let on_node = node.map(|node| format!(",spec.nodeName={node}")).unwrap_or_default();
    let (fields, mut paths) = (format!("status.phase=Running{on_node}"), BTreeMap::new());
    let note = |pod: Pod| {
        paths.extend(status_path(&pod).and_then(|path| Some((pod.spec.node_name?, path))))
    };
    Chunks::new(api, &scope, &fields).for_each(note).await?;
    Ok(paths)
}

fn status_path(pod: &Pod) -> Option<String> {
    let (namespace, name) = (&pod.metadata.namespace, &pod.metadata.name);
    let component = pod.metadata.labels.get("app.kubernetes.io/component");
    let ports = pod.spec.containers.iter().flat_map(|container| &container.ports);
    let port = ports
        .min_by_key(|port| port.name != "metrics")
        .map_or(AGENT_PORT, |port| port.container_port);
    (is_name(namespace) && is_name(name) && component.is_none_or(|component| component == "agent"))
        .then(|| format!("/api/v1/namespaces/{namespace}/pods/{name}:{port}/proxy/api/v1/status"))
}
