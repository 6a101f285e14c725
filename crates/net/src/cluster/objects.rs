//! Reads Nodes and Pods from the API server.

use std::collections::BTreeMap;
use std::time::Duration;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::program;
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::budget::BudgetList;
use evictcast_formats::kube::node::NodeObject;
use evictcast_formats::kube::node_name::{self, Prefix};
use evictcast_formats::kube::pod::{Pod, is_name};
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::pod_spec::PodSpec;
use evictcast_formats::kube::scheduling::{NodeSelector, PersistentVolume};
use hyper::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Cluster;
use super::api::Api;
use super::chunks::{Chunks, Listed, Scope};
use crate::agent::{self, AgentPod};

/// One object, or `None` if there is none of that name.
pub(super) async fn get<T: Listed>(
    api: &Api,
    namespace: Option<&str>,
    name: &str,
) -> Result<Option<T>, Failure> {
    if let Some(text) = namespace
        .into_iter()
        .chain([name])
        .find(|text| !is_name(text))
    {
        return Err(Failure::Input(format!(
            "{text:?} is not a valid name; a name has lower-case letters, digits, dashes and dots"
        )));
    }
    let within = namespace
        .map(|namespace| format!("namespaces/{namespace}/"))
        .unwrap_or_default();
    let answer = api
        .get(&format!("/api/v1/{within}{}/{name}", T::RESOURCE))
        .await?;
    match (answer.status, &answer.body) {
        (StatusCode::OK, Ok(body)) => serde_json::from_slice(body).map(Some).map_err(|_| {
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
pub async fn node_if_any(api: &Api, name: &str) -> Result<Option<NodeObject>, Failure> {
    get(api, None, name).await
}

pub async fn node(api: &Api, name: &str) -> Result<NodeObject, Failure> {
    node_if_any(api, name)
        .await?
        .ok_or_else(|| no_such_node(api, name))
}

/// For a name that the user has typed. A whole name always wins.
pub async fn node_by_prefix(api: &Api, typed: &str, prefix: Prefix) -> Result<NodeObject, Failure> {
    let typed = node_name::bare(typed);
    if let Some(node) = node_if_any(api, typed).await? {
        return Ok(node);
    }
    let mut names = Vec::new();
    let everywhere = Scope::default();
    let add = |node: NodeObject| names.push(node.metadata.name);
    // Someone may be allowed to get a node, and not to list them.
    if Chunks::new(api, &everywhere, "")
        .for_each(add)
        .await
        .is_err()
    {
        return Err(no_such_node(api, typed));
    }
    match node_name::complete(typed, names.iter().map(String::as_str), prefix) {
        Ok(Some(name)) => node(api, name).await,
        Ok(None) => Err(no_such_node(api, typed)),
        Err(ambiguous) => Err(Failure::input(ambiguous)),
    }
}

fn no_such_node(api: &Api, name: &str) -> Failure {
    Failure::Input(format!(
        "{} has no node {name:?}; `kubectl get nodes` lists them",
        api.server
    ))
}

pub async fn pod(api: &Api, namespace: &str, name: &str) -> Result<Option<Pod>, Failure> {
    get(api, Some(namespace), name).await
}

/// The disruption budgets of a namespace, from the server's cache and in one try.
pub fn budgets(
    cluster: &Cluster,
    namespace: &str,
    timeout: Duration,
) -> Result<BudgetList, Unknown> {
    let path = format!("{}?resourceVersion=0", budgets_path(namespace)?);
    let body = cluster
        .stream(&path, timeout)
        .map_err(Unknown::unreadable)?;
    BudgetList::read(body).map_err(Unknown::unreadable)
}

/// The disruption budgets of a namespace as they are now.
pub async fn current_budgets(api: &Api, namespace: &str) -> Result<BudgetList, Unknown> {
    get_json(api, &budgets_path(namespace)?).await
}

fn budgets_path(namespace: &str) -> Result<String, Unknown> {
    let namespace = path_segment(namespace)?;
    Ok(format!(
        "/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets"
    ))
}

/// A node can reach a claim's volume if each of these selects it.
pub async fn volume_nodes(
    api: &Api,
    namespace: &str,
    claim: &str,
) -> Result<Vec<NodeSelector>, Unknown> {
    let namespace = path_segment(namespace)?;
    let claim = path_segment(claim)?;
    let path = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{claim}");
    let claim: Value = get_json(api, &path).await?;
    let name = path_segment(claim["spec"]["volumeName"].as_str().unwrap_or_default())?;
    let volume: PersistentVolume =
        get_json(api, &format!("/api/v1/persistentvolumes/{name}")).await?;
    Ok(volume.node_selectors())
}

/// The spec that a CronJob's next pod will have.
pub async fn cron_job_template(api: &Api, namespace: &str, name: &str) -> Result<PodSpec, Unknown> {
    let namespace = path_segment(namespace)?;
    let name = path_segment(name)?;
    let path = format!("/apis/batch/v1/namespaces/{namespace}/cronjobs/{name}");
    let cron_job: Value = get_json(api, &path).await?;
    let spec = &cron_job["spec"]["jobTemplate"]["spec"]["template"]["spec"];
    PodSpec::deserialize(spec).map_err(Unknown::unreadable)
}

fn path_segment(name: &str) -> Result<&str, Unknown> {
    if is_name(name) {
        Ok(name)
    } else {
        Err(Unknown::because(format!("{name:?} is not a valid name")))
    }
}

async fn get_json<T: DeserializeOwned>(api: &Api, path: &str) -> Result<T, Unknown> {
    let answer = api.get(path).await.map_err(Unknown::unreadable)?;
    if answer.status != StatusCode::OK {
        return Err(Unknown::unreadable(answer.description()));
    }
    serde_json::from_slice(answer.bytes()).map_err(Unknown::unreadable)
}

/// A few pods of a namespace, in one request.
pub async fn some_pods(api: &Api, namespace: &str, most: usize) -> Result<Vec<Pod>, Unknown> {
    #[derive(Deserialize)]
    struct List {
        items: Option<Vec<Pod>>,
    }

    let namespace = path_segment(namespace)?;
    let path = format!("/api/v1/namespaces/{namespace}/pods?limit={most}");
    let list: List = get_json(api, &path).await?;
    Ok(list.items.unwrap_or_default())
}

/// The Node that a pod is on.
pub async fn node_of_pod(api: &Api, namespace: &str, name: &str) -> Result<NodeObject, Failure> {
    node(api, &name_of_pods_node(api, namespace, name).await?).await
}

/// Those that have finished are among them.
pub async fn pods_on(api: &Api, node: &str) -> Result<Vec<ListedPod>, Failure> {
    let scope = Scope::default();
    let fields = format!("spec.nodeName={node}");
    let mut pods = Vec::new();
    Chunks::new(api, &scope, &fields)
        .for_each(|pod: Pod| pods.push(pod.into()))
        .await?;
    Ok(pods)
}

pub async fn name_of_pods_node(api: &Api, namespace: &str, name: &str) -> Result<String, Failure> {
    let Some(found) = pod(api, namespace, name).await? else {
        let advice = format!(
            "name it as NAMESPACE/POD. If it has died, ask `{} why`",
            program::name()
        );
        return Err(Failure::Input(format!(
            "{} has no pod {namespace}/{name}; {advice}",
            api.server
        )));
    };
    match found.spec.node_name.filter(|node| !node.is_empty()) {
        Some(name) => Ok(name),
        None => Err(Failure::Input(format!(
            "{namespace}/{name} is on no node yet, so no kubelet can evict it"
        ))),
    }
}

/// By node, the pod that runs our agent there.
pub async fn agents(api: &Api, node: Option<&str>) -> Result<BTreeMap<String, AgentPod>, Failure> {
    let selector = Some(agent::SELECTOR.to_owned());
    let scope = Scope {
        namespace: None,
        selector,
    };
    let fields = match node {
        Some(node) => format!("status.phase=Running,spec.nodeName={node}"),
        None => "status.phase=Running".to_owned(),
    };
    let mut agents = BTreeMap::new();
    let note = |pod: Pod| {
        if let Some(agent) = AgentPod::of(&pod)
            && let Some(node) = pod.spec.node_name
        {
            agents.insert(node, agent);
        }
    };
    Chunks::new(api, &scope, &fields).for_each(note).await?;
    Ok(agents)
}

/// `None` if no agent runs on the node.
pub async fn agent_on(api: &Api, node: &str) -> Result<Option<AgentPod>, Failure> {
    Ok(agents(api, Some(node)).await?.remove(node))
}
