//! Asks a kubelet, or our agent, through the API server.

use crate::kubelet::CONFIGZ;
use evictcast_signals::Layers;
use evictcast_signals::Policy;
use evictcast_signals::Version;
use hyper::StatusCode;
use hyper::body::Bytes;

use super::Cluster;
use super::api::Answer;
use super::api::Api;
use super::api::LARGEST_ANSWER;
use crate::agent::DEATHS;
use crate::agent::STATUS;
use crate::kubelet::Endpoint;
use crate::kubelet::KubeletApi;
use evictcast_formats::agent_status::AgentStatus;
use evictcast_formats::base::input::decode;
use evictcast_formats::base::text::bytes;
use evictcast_formats::kube::node::NodeObject;
use evictcast_formats::kube::pod::is_name;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProxyFault {
    /// We lack the right to get this resource.
    Forbidden(&'static str),
    /// There is no kubelet that we could understand, so none was asked.
    NotAsked(&'static str),
    Failed(String),
}

impl From<ProxyFault> for String {
    fn from(fault: ProxyFault) -> Self {
        match fault {
            ProxyFault::Forbidden(resource) => {
                format!("the permission to get {resource} is missing")
            }
            ProxyFault::NotAsked(why) => why.to_owned(),
            ProxyFault::Failed(why) => why,
        }
    }
}

pub async fn ask_kubelet(
    api: &Api,
    node: &NodeObject,
    endpoint: Endpoint,
) -> Result<Bytes, ProxyFault> {
    let name = &node.metadata.name;
    if let Some(why) =
        node.why_unsupported().or((!is_name(name)).then_some("its name is not valid"))
    {
        return Err(ProxyFault::NotAsked(why));
    }
    get(api, &format!("/api/v1/nodes/{name}/proxy{}", endpoint.path), "nodes/proxy").await.map_err(
        |fault| match fault {
            ProxyFault::Failed(why) => ProxyFault::Failed(format!("{}: {why}", endpoint.path)),
            other => other,
        },
    )
}

pub async fn ask_agent(api: &Api, path: &str) -> Result<AgentStatus, ProxyFault> {
    AgentStatus::parse(&get(api, path, "pods/proxy").await?).map_err(ProxyFault::Failed)
}

/// `status_path` is that of the agent's status.
pub async fn ask_deaths(api: &Api, status_path: &str) -> Result<Bytes, ProxyFault> {
    get(api, &format!("{}{DEATHS}", status_path.trim_end_matches(STATUS)), "pods/proxy").await
}

async fn get(api: &Api, path: &str, resource: &'static str) -> Result<Bytes, ProxyFault> {
    let answer = api.get_proxied(path).await.map_err(ProxyFault::Failed)?;
    let why = match (answer.code, &answer.body) {
        (StatusCode::OK, Some(body)) => return Ok(body.clone()),
        (StatusCode::OK, None) => {
            format!("the answer is over the limit of {}B", bytes(LARGEST_ANSWER.into()))
        }
        // This is how a kubelet words it. The API server sends a Status object.
        (StatusCode::FORBIDDEN, Some(body)) if body.starts_with(b"Forbidden (user=") => {
            format!("the kubelet refuses the API server: {}", words(&answer))
        }
        (StatusCode::FORBIDDEN, _) => return Err(ProxyFault::Forbidden(resource)),
        (code, _) => format!("{}: {}", code.as_u16(), words(&answer)),
    };
    Err(ProxyFault::Failed(why))
}

/// The start of what the API server or the far end said.
fn words(answer: &Answer) -> String {
    let (status, body) = (answer.json(), decode(answer.body.as_deref().unwrap_or_default()));
    let text = status["message"].as_str().unwrap_or(&body).lines().next().unwrap_or_default();
    format!(
        "{:.600}",
        Some(text)
            .filter(|text| !text.is_empty())
            .or(answer.code.canonical_reason())
            .unwrap_or_default()
    )
}

/// One node's kubelet, for a command that asks one thing after another.
pub struct ProxiedKubelet {
    pub cluster: Cluster,
    pub node: NodeObject,
}

impl KubeletApi for &ProxiedKubelet {
    fn get(&mut self, endpoint: Endpoint) -> Result<Bytes, String> {
        Ok(self.cluster.wait(ask_kubelet(&self.cluster.api, &self.node, endpoint))?)
    }

    fn version(&mut self) -> Result<evictcast_signals::Version, String> {
        self.node.version()
    }
}

/// The settings that a node's kubelet has now, asked through the API server.
pub async fn policy_through_proxy(api: &Api, node: &NodeObject) -> Result<Policy, String> {
    let configz = ask_kubelet(api, node, CONFIGZ).await?;
    let mut layers = Layers::new(node.version().unwrap_or(Version::NEWEST));
    layers.configz(&configz).map_err(|refusal| refusal.to_string())?;
    Ok(Policy::merge(&layers))
}
