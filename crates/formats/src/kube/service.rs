//! A Service, and whether it is one of a server that answers Prometheus's queries.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use super::pod::{Metadata, is_name};
use crate::base::yaml::or_default;

/// A server as its usual charts and operators install it.
struct KnownServer {
    /// A value of `app.kubernetes.io/name` or of `app`.
    app: &'static str,
    /// The value of `app.kubernetes.io/component`, if the app has several Services.
    component: Option<&'static str>,
    /// What comes before `/api/v1`.
    prefix: &'static str,
}

impl KnownServer {
    const fn new(app: &'static str, component: Option<&'static str>, prefix: &'static str) -> Self {
        Self {
            app,
            component,
            prefix,
        }
    }
}

/// Those that usually keep the longest history come first.
const KNOWN_SERVERS: [KnownServer; 11] = [
    KnownServer::new("thanos-query", None, ""),
    KnownServer::new("thanos", Some("query"), ""),
    KnownServer::new("mimir", Some("query-frontend"), "/prometheus"),
    KnownServer::new("vmselect", None, "/select/0/prometheus"),
    KnownServer::new(
        "victoria-metrics-cluster",
        Some("vmselect"),
        "/select/0/prometheus",
    ),
    KnownServer::new("vmsingle", None, ""),
    KnownServer::new("victoria-metrics-single", None, ""),
    KnownServer::new("kube-prometheus-stack-prometheus", None, ""),
    KnownServer::new("prometheus", Some("server"), ""),
    KnownServer::new("prometheus", Some("prometheus"), ""),
    KnownServer::new("prometheus", Some(""), ""),
];
/// The Prometheus Operator always makes the first. The others are usual in plain manifests.
const KNOWN_NAMES: [&str; 3] = ["prometheus-operated", "prometheus-server", "prometheus"];
const PORT_NAMES: [&str; 4] = ["web", "http-web", "http", "http-metrics"];
const USUAL_PORT: u16 = 9090;

#[derive(Deserialize)]
pub struct ServiceObject {
    pub metadata: Metadata,
    #[serde(default, deserialize_with = "or_default")]
    spec: ServiceSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServiceSpec {
    #[serde(deserialize_with = "or_default")]
    ports: Vec<ServicePort>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServicePort {
    name: String,
    port: u16,
}

/// It is written as `NAMESPACE/SERVICE`, which may go on with `:PORT` and a path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ServiceAddress {
    pub namespace: String,
    pub name: String,
    pub port: Option<u16>,
    prefix: String,
}

impl ServiceObject {
    fn known_server(&self) -> Option<usize> {
        let label = |key| self.metadata.labels.get(key).map_or("", String::as_str);
        let apps = [label("app.kubernetes.io/name"), label("app")];
        let component = [label("app.kubernetes.io/component"), label("component")];
        let component = component.into_iter().max().unwrap_or_default();
        KNOWN_SERVERS.iter().position(|known| {
            apps.contains(&known.app) && known.component.is_none_or(|wanted| wanted == component)
        })
    }

    /// `None` unless it looks like such a server. The likeliest has the lowest number.
    pub fn rank_as_prometheus(&self) -> Option<usize> {
        let by_name = KNOWN_NAMES.iter().position(|it| *it == self.metadata.name);
        self.known_server()
            .or(by_name.map(|rank| KNOWN_SERVERS.len() + rank))
    }

    /// A team may run a Prometheus of its own, with little history. The cluster's is usually in a
    /// namespace that is named for the purpose.
    pub fn is_in_monitoring_namespace(&self) -> bool {
        [
            "monitor",
            "observ",
            "prometheus",
            "thanos",
            "mimir",
            "metrics",
        ]
        .iter()
        .any(|word| self.metadata.namespace.contains(word))
    }

    /// Where it would take queries.
    pub fn query_address(&self) -> ServiceAddress {
        let ports = &self.spec.ports;
        let named = |name: &&str| ports.iter().find(|port| port.name == *name);
        let port = PORT_NAMES.iter().find_map(named).or(ports.first());
        let prefix = self.known_server().map(|index| KNOWN_SERVERS[index].prefix);
        ServiceAddress {
            namespace: self.metadata.namespace.clone(),
            name: self.metadata.name.clone(),
            port: port.map(|port| port.port),
            prefix: prefix.unwrap_or_default().to_owned(),
        }
    }
}

impl ServiceAddress {
    /// Takes from the Service what the user left out.
    pub fn complete_from(&mut self, service: &ServiceObject) {
        let usual = service.query_address();
        self.port = self.port.or(usual.port);
        if self.prefix.is_empty() {
            self.prefix = usual.prefix;
        }
    }

    /// Where the API server passes requests on to it.
    pub fn proxy_path(&self) -> String {
        format!(
            "/api/v1/namespaces/{}/services/{}:{}/proxy{}",
            self.namespace,
            self.name,
            self.port.unwrap_or(USUAL_PORT),
            self.prefix
        )
    }
}

#[derive(Debug, thiserror::Error)]
#[error("write it like monitoring/prometheus-operated, or with a port and a path after that")]
pub struct ServiceAddressError;

impl FromStr for ServiceAddress {
    type Err = ServiceAddressError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut parts = text.trim_end_matches('/').split('/');
        let namespace = parts.next().unwrap_or_default();
        let service = parts.next().unwrap_or_default();
        let (name, port) = match service.split_once(':') {
            Some((name, port)) => (name, Some(port.parse().or(Err(ServiceAddressError))?)),
            None => (service, None),
        };
        let path: Vec<&str> = parts.collect();
        let is_label = |part: &str| is_name(part) && !part.contains('.');
        if !is_label(namespace) || !is_label(name) || !path.iter().all(|part| is_name(part)) {
            return Err(ServiceAddressError);
        }
        Ok(Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            port,
            prefix: path.iter().map(|part| format!("/{part}")).collect(),
        })
    }
}

impl fmt::Display for ServiceAddress {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.namespace, self.name)?;
        if let Some(port) = self.port {
            write!(out, ":{port}")?;
        }
        out.write_str(&self.prefix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_cannot_leave_its_services_proxy() {
        let address: ServiceAddress = "mimir/frontend:8080/prometheus/".parse().unwrap();
        assert_eq!(
            address.proxy_path(),
            "/api/v1/namespaces/mimir/services/frontend:8080/proxy/prometheus"
        );
        for text in [
            "a",
            "a/b/../../secrets",
            "a/b?x",
            "a/b:web",
            "prom.example/b",
        ] {
            assert!(text.parse::<ServiceAddress>().is_err(), "{text}");
        }
    }
}
