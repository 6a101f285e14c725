//! Asks one of our agents for its status or its deaths, directly or through the API server.

use std::time::Duration;

use evictcast_formats::agent_status::{AgentStatus, AnswerError};
use evictcast_formats::base::failure::Failure;
use evictcast_formats::disk_usage::{FilesystemUsage, UsageAnswer};
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::kube::pod::{Pod, is_name};
use evictcast_formats::storage::death::DeathList;
use evictcast_formats::trail::Trail;
use hyper::StatusCode;
use hyper::body::Bytes;

use crate::cluster::api::Api;
use crate::cluster::port_forward;
use crate::cluster::proxy::{self, ProxyError};
use crate::http::error::HttpError;
use crate::http::url::{DefaultPorts, Url, UrlError};
use crate::http::{Access, HttpClient, Query};

pub const STATUS: &str = "/api/v1/status";
pub const DEATHS: &str = "/api/v1/deaths";
pub const USAGE: &str = "/api/v1/usage";
pub const HISTORY: &str = "/api/v1/history";
/// The pods and the DaemonSet of our agents have this label.
pub const SELECTOR: &str = "app.kubernetes.io/name=evictcast";
const PORT: u16 = 10147;
/// How often an agent that walks its disks is asked whether it has finished.
const USAGE_PERIOD: Duration = Duration::from_secs(1);
/// Where the manual installs the agent.
pub const OWN_NAMESPACE: &str = "evictcast";

#[derive(Clone, Debug, thiserror::Error)]
pub enum AgentError {
    #[error(transparent)]
    Http(#[from] HttpError),
    #[error(transparent)]
    Proxy(#[from] ProxyError),
    #[error(
        "{path} gave 404, so no agent is at that URL (a node of the demo is at one like \
         /nodes/api-1)"
    )]
    NotAnAgent { path: String },
    #[error("its status is over five minutes old, so it is stuck or its clock is wrong")]
    Stale,
    #[error(
        "it tells of pods only on loopback, or after a login; use `kubectl port-forward` to its \
         private port, which is 10146 in the chart"
    )]
    Private,
    #[error(
        "it tells of pods only through a port-forward, which failed; check the right to \
         pods/portforward"
    )]
    NoPortForward,
    #[error("it is too old to walk its disks; upgrade the chart")]
    TooOldForUsage,
    #[error("{path} gave {}", .status.as_u16())]
    Refused { path: String, status: StatusCode },
    #[error(transparent)]
    Answer(#[from] AnswerError),
    #[error("whether there is one is not known: {0}")]
    NotListed(Failure),
}

impl AgentError {
    /// Whether the API server denies us the way to the agent.
    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::Proxy(ProxyError::Forbidden(_)))
    }
}

pub fn url(text: &str) -> Result<Url, UrlError> {
    let ports = DefaultPorts {
        http: PORT,
        https: PORT,
    };
    let mut url = Url::parse(text, ports)
        .filter(|url| !url.is_https)
        .ok_or(UrlError::NotAnAgent)?;
    // The URL that people have at hand is the one that Prometheus scrapes.
    url.prefix = url.prefix.trim_end_matches("/metrics").to_owned();
    Ok(url)
}

/// An agent whose URL the user gave.
pub struct AgentClient(HttpClient);

impl AgentClient {
    pub fn new(access: Access) -> Self {
        Self(HttpClient::new(access))
    }

    pub fn status(&self) -> Result<AgentStatus, AgentError> {
        // An agent answers from memory, and a status is a few KiB.
        let body = self.get(&Query::get(STATUS, Duration::from_secs(5), 1 << 20))?;
        Ok(AgentStatus::parse(&body)?)
    }

    pub fn history(&self) -> Result<Trail, AgentError> {
        let body = self.get(&Query::get(HISTORY, Duration::from_secs(5), 1 << 20))?;
        Ok(Trail::parse(&body)?)
    }

    pub fn deaths(&self) -> Result<DeathList, AgentError> {
        // Each of the newest deaths has a row for every pod of the node.
        let body = self.get(&Query::get(DEATHS, Duration::from_secs(15), 16 << 20))?;
        Ok(DeathList::parse(&body)?)
    }

    fn get(&self, query: &Query) -> Result<Bytes, AgentError> {
        let reply = self.0.send(query)?;
        let path = format!("{}{}", self.0.access.url.prefix, query.path);
        match reply.status {
            StatusCode::OK => Ok(reply.body?),
            // Every agent has a status, but one of an early release has no deaths.
            StatusCode::NOT_FOUND if query.path == STATUS => Err(AgentError::NotAnAgent { path }),
            StatusCode::FORBIDDEN if query.path == DEATHS => Err(AgentError::Private),
            status => Err(AgentError::Refused { path, status }),
        }
    }
}

/// An agent that runs as a pod, and is asked through the API server.
#[derive(Clone)]
pub struct AgentPod {
    pub pod: PodId,
    proxy_path: String,
    /// Where it serves port-forwards. An agent of the first release has no such port.
    private_port: Option<u16>,
}

impl AgentPod {
    /// `None` for another of our pods, such as cleanup's, and for one that only has our label.
    ///
    /// Whoever may make a pod may give it any label and any owner. But it takes an administrator to
    /// give one the host's files, or to put one in our own namespace.
    pub fn of(pod: &Pod) -> Option<Self> {
        let namespace = &pod.metadata.namespace;
        let name = &pod.metadata.name;
        let component = pod.metadata.labels.get("app.kubernetes.io/component");
        if !is_name(namespace) || !is_name(name) || component.is_some_and(|name| name != "agent") {
            return None;
        }
        let is_of_daemon_set = pod
            .controller()
            .is_some_and(|owner| owner.kind == "DaemonSet");
        if !is_of_daemon_set || !(pod.spec.mounts_host_root() || namespace == OWN_NAMESPACE) {
            return None;
        }
        let ports = pod
            .spec
            .containers
            .iter()
            .flat_map(|container| &container.ports);
        let metrics_or_first = ports.min_by_key(|port| port.name != "metrics");
        let port = metrics_or_first.map_or(PORT, |port| port.container_port);
        let private_port = pod.metadata.annotations.private_port.as_ref();
        Some(Self {
            private_port: private_port.and_then(|port| port.parse().ok()),
            pod: PodId::new(namespace, name),
            proxy_path: format!("/api/v1/namespaces/{namespace}/pods/{name}:{port}/proxy"),
        })
    }

    pub async fn status(&self, api: &Api) -> Result<AgentStatus, AgentError> {
        Ok(AgentStatus::parse(
            &self.get_either_way(api, STATUS).await?,
        )?)
    }

    pub async fn history(&self, api: &Api) -> Result<Trail, AgentError> {
        Ok(Trail::parse(&self.get_either_way(api, HISTORY).await?)?)
    }

    /// Whoever may not or cannot port-forward still gets the node's part of an answer, through the
    /// proxy.
    async fn get_either_way(&self, api: &Api, path: &str) -> Result<Bytes, AgentError> {
        let body = self.get(api, path).await;
        if self.private_port.is_some() && body.is_err() {
            return self.get_proxied(api, path).await.or(body);
        }
        body
    }

    /// Has the agent walk its node's disks, and waits for the result. `progress` gets the count of
    /// files so far.
    pub async fn usage(
        &self,
        api: &Api,
        progress: impl Fn(u64),
    ) -> Result<Vec<FilesystemUsage>, AgentError> {
        if self.private_port.is_none() {
            return Err(AgentError::TooOldForUsage);
        }
        loop {
            let answer: UsageAnswer = serde_json::from_slice(&self.get(api, USAGE).await?)
                .map_err(|_| AnswerError::NotAUsage)?;
            if let Some(usage) = answer.usage {
                return Ok(usage);
            }
            progress(answer.files_seen);
            tokio::time::sleep(USAGE_PERIOD).await;
        }
    }

    pub async fn deaths(&self, api: &Api) -> Result<DeathList, AgentError> {
        Ok(DeathList::parse(&self.get(api, DEATHS).await?)?)
    }

    async fn get(&self, api: &Api, path: &str) -> Result<Bytes, AgentError> {
        let Some(port) = self.private_port else {
            return self.get_proxied(api, path).await;
        };
        let reply = port_forward::get(api, &self.pod, port, path).await?;
        match reply.status {
            StatusCode::OK => Ok(reply.body?),
            status => Err(AgentError::Refused {
                path: path.to_owned(),
                status,
            }),
        }
    }

    async fn get_proxied(&self, api: &Api, path: &str) -> Result<Bytes, AgentError> {
        let path = format!("{}{path}", self.proxy_path);
        Ok(proxy::get(api, &path, proxy::PODS_PROXY).await?)
    }

    /// What a request fails with, for want of the right that it needs.
    pub fn forbidden(&self) -> AgentError {
        let right = match self.private_port {
            Some(_) => port_forward::PODS_PORTFORWARD,
            None => proxy::PODS_PROXY,
        };
        ProxyError::Forbidden(right).into()
    }
}
