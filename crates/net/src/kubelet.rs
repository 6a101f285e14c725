//! The kubelet's HTTP API.

use std::path::PathBuf;
use std::time::Duration;

use evictcast_formats::base::input::decode;
use evictcast_formats::base::unknown::{Obstacle, Unknown};
use evictcast_formats::kube::SIZE_LIMIT;
use evictcast_formats::kube::counters::KubeletCounters;
use evictcast_formats::kube::error::ObjectError;
use evictcast_formats::kube::kubelet_answers::KubeletAnswers;
use evictcast_formats::kube::pod_list::{self, ListedPod, PodCache};
use evictcast_formats::kube::summary::Summary;
use evictcast_signals::{Layers, Refusal, Version};
use hyper::StatusCode;
use hyper::body::Bytes;
use jiff::Timestamp;

use crate::cluster::proxy::ProxyError;
use crate::http::error::HttpError;
use crate::http::url::{DefaultPorts, Url, UrlError};
use crate::http::{HttpClient, Query, TrustAdvice};

/// A kubelet answers these from memory.
const TIME_LIMIT: Duration = Duration::from_secs(5);

pub const TRUST_ADVICE: TrustAdvice = TrustAdvice {
    for_signer: ". On the node, its own certificate is found if root's files can be read. \
                 Otherwise give that certificate, or its signer's, as --kubelet-ca-file",
    name_flag: Some("--kubelet-server-name"),
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Endpoint {
    pub path: &'static str,
    /// The RBAC resource that guards it when the kubelet is asked directly.
    resource: &'static str,
    time_limit: Duration,
    size_limit: u32,
}

pub const CONFIGZ: Endpoint = Endpoint {
    path: "/configz",
    resource: "nodes/configz (before 1.33, nodes/proxy)",
    time_limit: TIME_LIMIT,
    size_limit: 1 << 20,
};
const METRICS: Endpoint = Endpoint {
    path: "/metrics",
    resource: "nodes/metrics",
    time_limit: TIME_LIMIT,
    size_limit: 16 << 20,
};
pub const PODS: Endpoint = Endpoint {
    path: "/pods",
    resource: "nodes/pods (before 1.33, nodes/proxy)",
    time_limit: TIME_LIMIT,
    size_limit: SIZE_LIMIT,
};
pub const SUMMARY: Endpoint = Endpoint {
    path: "/stats/summary",
    resource: "nodes/stats",
    // To make a summary, the kubelet asks the runtime about every container.
    time_limit: Duration::from_secs(10),
    size_limit: SIZE_LIMIT,
};

#[derive(Clone, Debug, thiserror::Error)]
pub enum KubeletError {
    #[error(transparent)]
    Unreachable(HttpError),
    #[error("{path}: {cause}")]
    TooLarge {
        path: &'static str,
        cause: HttpError,
    },
    #[error(
        "{path} gave 401: the kubelet accepted no credential; pass --kubelet-token-file or \
         --kubelet-client-cert for a user who may get {resource}"
    )]
    Unauthorized {
        path: &'static str,
        resource: &'static str,
    },
    #[error("{path} gave 403: the permission to get {resource} is missing")]
    Forbidden {
        path: &'static str,
        resource: &'static str,
    },
    #[error(
        "/configz gave 404: it needs enableDebuggingHandlers, and is not on the read-only port"
    )]
    NoConfigz,
    #[error("{path} gave {}", .status.as_u16())]
    Refused {
        path: &'static str,
        status: StatusCode,
    },
    #[error("{path}: {cause}")]
    Malformed {
        path: &'static str,
        cause: ObjectError,
    },
    #[error("{0}")]
    NotAConfiguration(Refusal),
    /// The node has no kubelet that we could understand, so none was asked.
    #[error("{0}")]
    Unsupported(&'static str),
    /// The API server does not let us reach this resource.
    #[error("the permission to get {0} is missing")]
    ProxyForbidden(&'static str),
    #[error("{path}: {cause}")]
    Proxy {
        path: &'static str,
        cause: Box<ProxyError>,
        missing_imagefs: Option<PathBuf>,
    },
}

impl From<KubeletError> for Unknown {
    fn from(error: KubeletError) -> Self {
        let message = error.to_string();
        match error {
            KubeletError::Proxy {
                missing_imagefs: Some(directory),
                ..
            } => Self::ImagefsMissing { directory, message },
            KubeletError::Forbidden { .. } | KubeletError::Unauthorized { .. } => {
                Self::Blocked(Obstacle::Permission, message)
            }
            KubeletError::Unreachable(cause) => match cause.obstacle() {
                Some(obstacle) => Self::Blocked(obstacle, message),
                None => Self::Unreadable(message),
            },
            _ => Self::Unreadable(message),
        }
    }
}

pub fn url(text: &str) -> Result<Url, UrlError> {
    // Plain HTTP is served only on the read-only port.
    let ports = DefaultPorts {
        http: 10255,
        https: 10250,
    };
    Url::parse(text, ports)
        .filter(|url| url.prefix.is_empty())
        .ok_or(UrlError::NotAKubelet)
}

pub fn parse_configz(body: Bytes) -> Result<Bytes, KubeletError> {
    Layers::new(Version::NEWEST)
        .configz(&body)
        .map_err(KubeletError::NotAConfiguration)?;
    Ok(body)
}

pub fn parse_pods(body: &[u8]) -> Result<Vec<ListedPod>, KubeletError> {
    pod_list::parse(&decode(body)).map_err(|cause| PODS.malformed(cause))
}

pub fn parse_summary(body: &[u8]) -> Result<Summary, KubeletError> {
    let mut summary = Summary::parse(&decode(body)).map_err(|cause| SUMMARY.malformed(cause))?;
    summary.forget_stale(Timestamp::now());
    Ok(summary)
}

impl Endpoint {
    fn malformed(self, cause: ObjectError) -> KubeletError {
        KubeletError::Malformed {
            path: self.path,
            cause,
        }
    }
}

/// A kubelet that is asked directly, or through the API server. What it does not give is unknown.
pub trait KubeletApi {
    fn get(&mut self, endpoint: Endpoint) -> Result<Bytes, KubeletError>;

    fn version(&mut self) -> Result<Version, Unknown> {
        let metrics = self.get(METRICS)?;
        version_in(&decode(&metrics))
            .ok_or(Unknown::because("/metrics has no kubernetes_build_info"))
    }

    fn counters(&mut self) -> Result<KubeletCounters, Unknown> {
        Ok(KubeletCounters::parse(&decode(&self.get(METRICS)?)))
    }

    fn configz(&mut self) -> KubeletAnswers {
        let configz = self.get(CONFIGZ).and_then(parse_configz);
        KubeletAnswers::of_configz(configz.map_err(Unknown::from))
    }

    /// The kubelet's settings and version. Its pods are not asked for.
    fn settings(&mut self) -> KubeletAnswers {
        let answers = self.configz();
        KubeletAnswers {
            version: self.version(),
            ..answers
        }
    }

    fn pods(&mut self) -> Result<Vec<ListedPod>, Unknown> {
        Ok(parse_pods(&self.get(PODS)?)?)
    }

    fn pods_again(&mut self, cache: &mut PodCache) -> Result<Vec<ListedPod>, Unknown> {
        let body = self.get(PODS)?;
        Ok(cache
            .parse(&decode(&body))
            .map_err(|cause| PODS.malformed(cause))?)
    }

    fn summary(&mut self) -> Result<Summary, Unknown> {
        Ok(parse_summary(&self.get(SUMMARY)?)?)
    }
}

/// Several requests in a row. Once one cannot reach the kubelet, the rest fail without waiting.
pub struct KubeletSession<'a> {
    client: &'a HttpClient,
    unreachable: Option<HttpError>,
}

impl<'a> KubeletSession<'a> {
    pub fn new(client: &'a HttpClient) -> Self {
        Self {
            client,
            unreachable: None,
        }
    }
}

impl KubeletApi for KubeletSession<'_> {
    fn get(&mut self, endpoint: Endpoint) -> Result<Bytes, KubeletError> {
        if let Some(error) = &self.unreachable {
            return Err(KubeletError::Unreachable(error.clone()));
        }
        let Endpoint {
            path,
            resource,
            time_limit,
            size_limit,
        } = endpoint;
        let reply = match self.client.send(&Query::get(path, time_limit, size_limit)) {
            Ok(reply) => reply,
            Err(error) => {
                self.unreachable = Some(error.clone());
                return Err(KubeletError::Unreachable(error));
            }
        };
        match reply.status {
            StatusCode::OK => reply
                .body
                .map_err(|cause| KubeletError::TooLarge { path, cause }),
            StatusCode::UNAUTHORIZED => Err(KubeletError::Unauthorized { path, resource }),
            StatusCode::FORBIDDEN => Err(KubeletError::Forbidden { path, resource }),
            StatusCode::NOT_FOUND if endpoint == CONFIGZ => Err(KubeletError::NoConfigz),
            status => Err(KubeletError::Refused { path, status }),
        }
    }
}

fn version_in(metrics: &str) -> Option<Version> {
    let line = metrics
        .lines()
        .find(|line| line.starts_with("kubernetes_build_info{"))?;
    let (_, rest) = line
        .split_once("git_version=\"")
        .or(line.split_once("gitVersion=\""))?;
    rest.split('"').next()?.parse().ok()
}
