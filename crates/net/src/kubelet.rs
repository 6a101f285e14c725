//! The kubelet's HTTP API.

use evictcast_formats::kube::kubelet_answers::KubeletAnswers;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use evictcast_signals::Layers;
use evictcast_signals::Signal;
use evictcast_signals::Version;
use hyper::Method;
use hyper::StatusCode;
use hyper::body::Bytes;
use tokio_rustls::rustls::CertificateError;

use crate::http::Reply;
use crate::http::Url;
use crate::tls::Tls;
use crate::tls_fault;
use crate::within;
use evictcast_formats::base::input::decode;
use evictcast_formats::kube::SIZE_LIMIT;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::pod_list::PodCache;
use evictcast_formats::kube::pod_list::{self};
use evictcast_formats::kube::summary::Summary;

const TIME_LIMIT: Duration = Duration::from_secs(5);
/// To make a summary, the kubelet asks the runtime about every container.
const SUMMARY_TIME_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Endpoint {
    pub path: &'static str,
    /// The RBAC resource that guards it when the kubelet is asked directly.
    resource: &'static str,
    /// The most that is read of its answer.
    limit: u32,
}

impl Endpoint {
    fn fault(self, why: String) -> String {
        format!("{}: {why}", self.path)
    }
}

pub const CONFIGZ: Endpoint = Endpoint {
    path: "/configz",
    resource: "nodes/configz (before 1.33, nodes/proxy)",
    limit: 1 << 20,
};
const METRICS: Endpoint = Endpoint { path: "/metrics", resource: "nodes/metrics", limit: 16 << 20 };
pub const PODS: Endpoint = Endpoint {
    path: "/pods",
    resource: "nodes/pods (before 1.33, nodes/proxy)",
    limit: SIZE_LIMIT,
};
pub const SUMMARY: Endpoint =
    Endpoint { path: "/stats/summary", resource: "nodes/stats", limit: SIZE_LIMIT };

/// The error does not repeat the text, which could hold a password.
pub fn url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text, [10255, 10250]).filter(|url| url.prefix.is_empty());
    url.ok_or("write it like https://127.0.0.1:10250, with no login and no path")
}

#[derive(Clone, Debug)]
pub struct Client {
    pub url: Url,
    pub tls: Tls,
    /// Read for each request, because a projected token rotates.
    pub token_file: Option<PathBuf>,
}

/// Several requests in a row. Once one cannot reach the kubelet, the rest fail without waiting.
pub struct KubeletSession<'a> {
    client: &'a Client,
    unreachable: Option<String>,
}

pub fn parse_configz(body: Bytes) -> Result<Bytes, String> {
    Layers::new(Version::NEWEST).configz(&body).map_err(|refusal| refusal.to_string())?;
    Ok(body)
}

pub fn parse_pods(body: Bytes) -> Result<Vec<ListedPod>, String> {
    pod_list::parse(&decode(&body)).map_err(|why| PODS.fault(why))
}

pub fn parse_summary(body: Bytes) -> Result<Summary, String> {
    Summary::parse(&decode(&body)).map_err(|why| SUMMARY.fault(why))
}

/// A kubelet that is asked directly, or through the API server.
pub trait KubeletApi {
    fn get(&mut self, endpoint: Endpoint) -> Result<Bytes, String>;

    fn version(&mut self) -> Result<Version, String> {
        version(&decode(&self.get(METRICS)?))
            .ok_or("/metrics has no kubernetes_build_info".to_owned())
    }

    /// How many pods the kubelet has evicted since it started, by signal.
    fn evictions(&mut self) -> Result<BTreeMap<Signal, u64>, String> {
        let count = |line: &str| {
            let (name, rest) =
                line.strip_prefix("kubelet_evictions{eviction_signal=\"")?.split_once("\"} ")?;
            Some((Signal::named(name)?, rest.trim().parse().ok()?))
        };
        Ok(decode(&self.get(METRICS)?).lines().filter_map(count).collect())
    }

    fn configz(&mut self) -> KubeletAnswers {
        KubeletAnswers::of_configz(self.get(CONFIGZ).and_then(parse_configz))
    }

    /// The kubelet's settings and version. Its pods are not asked for.
    fn settings(&mut self) -> KubeletAnswers {
        let answers = self.configz();
        KubeletAnswers { version: self.version(), ..answers }
    }

    fn pods(&mut self) -> Result<Vec<ListedPod>, String> {
        parse_pods(self.get(PODS)?)
    }

    fn pods_again(&mut self, cache: &mut PodCache) -> Result<Vec<ListedPod>, String> {
        cache.parse(&decode(&self.get(PODS)?)).map_err(|why| PODS.fault(why))
    }

    fn summary(&mut self) -> Result<Summary, String> {
        parse_summary(self.get(SUMMARY)?)
    }
}

impl KubeletApi for KubeletSession<'_> {
    fn get(&mut self, Endpoint { path, resource, limit }: Endpoint) -> Result<Bytes, String> {
        let time_limit = if path == SUMMARY.path { SUMMARY_TIME_LIMIT } else { TIME_LIMIT };
        let ask = || within(time_limit, self.client.get(path, limit));
        let reply = self.unreachable.clone().map_or_else(ask, Err);
        let Reply { status, body, .. } =
            reply.inspect_err(|why| self.unreachable = Some(why.clone()))?;
        match status {
            StatusCode::OK => body.map_err(|why| format!("{path}: {why}")),
            StatusCode::UNAUTHORIZED => Err(format!(
                "{path} gave 401: the kubelet accepted no credential; pass --kubelet-token-file or \
                 --kubelet-client-cert for a user who may get {resource}"
            )),
            StatusCode::FORBIDDEN => {
                Err(format!("{path} gave 403: the permission to get {resource} is missing"))
            }
            StatusCode::NOT_FOUND if path == CONFIGZ.path => Err(format!(
                "{path} gave 404: it needs enableDebuggingHandlers, and is not on the read-only port"
            )),
            _ => Err(format!("{path} gave {}", status.as_u16())),
        }
    }
}

impl Client {
    pub fn session(&self) -> KubeletSession<'_> {
        KubeletSession { client: self, unreachable: None }
    }

    async fn get(&self, path: &str, limit: u32) -> Result<Reply, String> {
        let request = self.url.request(Method::GET, path, self.token_file.as_deref())?;
        let tls = self.url.is_https.then(|| self.tls.connector(explain)).transpose()?;
        self.url.send(tls.as_ref(), request, Bytes::new(), limit).await
    }
}

fn version(metrics: &str) -> Option<Version> {
    let line = metrics.lines().find(|line| line.starts_with("kubernetes_build_info{"))?;
    let (_, rest) = line.split_once("git_version=\"").or(line.split_once("gitVersion=\""))?;
    rest.split('"').next()?.parse().ok()
}

fn explain(fault: &CertificateError) -> String {
    match fault {
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
            format!("{fault}; give the name that it is for as --kubelet-server-name")
        }
        _ => format!(
            "its certificate is not trusted ({}). Under kubeadm it is self-signed by default: pass \
             --kubelet-ca-file /var/lib/kubelet/pki/kubelet.crt with the node's name as --kubelet-server-name, \
             or set serverTLSBootstrap: true and approve the request, or pass --kubelet-insecure-tls",
            tls_fault::of_certificate(fault)
        ),
    }
}
