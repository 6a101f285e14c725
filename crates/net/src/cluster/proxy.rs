//! Asks a kubelet through the API server.

use std::time::Duration;

use evictcast_formats::base::input::decode;
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::message::missing_imagefs;
use evictcast_formats::kube::node::NodeObject;
use evictcast_formats::kube::pod::is_name;
use evictcast_signals::{Layers, Policy, Version};
use hyper::StatusCode;
use hyper::body::Bytes;

use super::Cluster;
use super::api::Api;
use super::connection::ConnectionError;
use crate::http::reply::Reply;
use crate::kubelet::{CONFIGZ, Endpoint, KubeletApi, KubeletError};

pub const NODES_PROXY: &str = "nodes/proxy";
pub const PODS_PROXY: &str = "pods/proxy";

/// Why the API server did not pass on the answer of a kubelet or of a pod.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ProxyError {
    /// We lack the right to get this resource.
    #[error("the permission to get {0} is missing")]
    Forbidden(&'static str),
    #[error("the API server refused the credentials (401); log in again")]
    LoginRefused,
    #[error("the kubelet refuses the API server: {0}")]
    KubeletRefuses(String),
    #[error("{}: {words}", .status.as_u16())]
    Failed { status: StatusCode, words: String },
    #[error(transparent)]
    Connection(#[from] ConnectionError),
    #[error("the run was halted")]
    Halted,
}

pub async fn ask_kubelet(
    api: &Api,
    node: &NodeObject,
    endpoint: Endpoint,
) -> Result<Bytes, KubeletError> {
    let name = &node.metadata.name;
    if let Some(why) = node.why_unsupported() {
        return Err(KubeletError::Unsupported(why));
    }
    if !is_name(name) {
        return Err(KubeletError::Unsupported("its name is not valid"));
    }
    let path = endpoint.path;
    match get(
        api,
        &format!("/api/v1/nodes/{name}/proxy{path}"),
        NODES_PROXY,
    )
    .await
    {
        Ok(body) => Ok(body),
        Err(ProxyError::Forbidden(resource)) => Err(KubeletError::ProxyForbidden(resource)),
        Err(cause) => {
            let missing_imagefs = match &cause {
                ProxyError::Failed { words, .. } => missing_imagefs(words),
                _ => None,
            };
            Err(KubeletError::Proxy {
                path,
                cause: Box::new(cause),
                missing_imagefs,
            })
        }
    }
}

/// Whether we lack the right to ask this node's kubelet. The API server refuses at once, so a slow
/// answer is the kubelet's.
pub async fn is_refused(api: &Api, node: &str) -> bool {
    const PATIENCE: Duration = Duration::from_secs(1);

    if !is_name(node) {
        return false;
    }
    let path = format!("/api/v1/nodes/{node}/proxy/healthz");
    let answer = tokio::time::timeout(PATIENCE, get(api, &path, NODES_PROXY)).await;
    matches!(answer, Ok(Err(ProxyError::Forbidden(_))))
}

/// The settings that a node's kubelet has now.
pub async fn ask_policy(api: &Api, node: &NodeObject) -> Result<Policy, KubeletError> {
    let configz = ask_kubelet(api, node, CONFIGZ).await?;
    let mut layers = Layers::new(node.version().unwrap_or(Version::NEWEST));
    layers
        .configz(&configz)
        .map_err(KubeletError::NotAConfiguration)?;
    Ok(Policy::merge(&layers))
}

/// `resource` is the right that the path needs.
pub(crate) async fn get(
    api: &Api,
    path: &str,
    resource: &'static str,
) -> Result<Bytes, ProxyError> {
    let reply = api.get_proxied(path).await?;
    match reply.status {
        StatusCode::OK => Ok(reply.body.map_err(ConnectionError::Http)?),
        // This is how a kubelet words it. The API server sends a Status object.
        StatusCode::FORBIDDEN if reply.bytes().starts_with(b"Forbidden (user=") => {
            Err(ProxyError::KubeletRefuses(first_line(&reply)))
        }
        StatusCode::FORBIDDEN => Err(ProxyError::Forbidden(resource)),
        status => Err(ProxyError::Failed {
            status,
            words: first_line(&reply),
        }),
    }
}

/// The start of what the API server or the far end said.
fn first_line(reply: &Reply) -> String {
    let status = reply.json();
    let body = decode(reply.bytes());
    let text = status["message"].as_str().unwrap_or(&body);
    match text.lines().next() {
        Some(line) if !line.is_empty() => format!("{line:.600}"),
        _ => reply
            .status
            .canonical_reason()
            .unwrap_or_default()
            .to_owned(),
    }
}

/// One node's kubelet, for a command that asks one thing after another.
pub struct ProxiedKubelet {
    pub cluster: Cluster,
    pub node: NodeObject,
}

impl KubeletApi for &ProxiedKubelet {
    fn get(&mut self, endpoint: Endpoint) -> Result<Bytes, KubeletError> {
        self.cluster
            .wait(ask_kubelet(&self.cluster.api, &self.node, endpoint))
    }

    fn version(&mut self) -> Result<Version, Unknown> {
        self.node.version()
    }
}
