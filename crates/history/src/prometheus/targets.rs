//! The scrape targets that a server has for nodes, and what kube-state-metrics says of the Nodes.

use std::collections::{BTreeMap, BTreeSet};

use evictcast_formats::base::text::non_empty;
use evictcast_net::prometheus::QuerySession;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::matcher::Matcher;
use evictcast_net::prometheus::series::{Grid, Labels};

/// The labels that hold a Node's name, as the common scrape configurations set them.
pub(crate) const NAME_LABELS: [&str; 3] = ["node", "kubernetes_node", "node_name"];
/// The labels that hold a machine's hostname, which its Node's name may differ from.
pub(crate) const HOSTNAME_LABELS: [&str; 2] = ["kubernetes_io_hostname", "nodename"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exporter {
    Evictcast,
    Cadvisor,
    Node,
}

/// A series that finds an exporter's targets cheaply, because each target has few of it.
struct Marker {
    exporter: Exporter,
    metric: &'static str,
    /// What narrows the metric down to about one series for a target.
    matcher: Option<&'static str>,
}

const MARKERS: [Marker; 5] = [
    Marker {
        exporter: Exporter::Evictcast,
        metric: "evictcast_signal_available_bytes",
        matcher: None,
    },
    Marker {
        exporter: Exporter::Cadvisor,
        metric: "machine_memory_bytes",
        matcher: None,
    },
    Marker {
        exporter: Exporter::Cadvisor,
        metric: "container_memory_working_set_bytes",
        matcher: Some(r#"id="/""#),
    },
    Marker {
        exporter: Exporter::Node,
        metric: "node_memory_MemTotal_bytes",
        matcher: None,
    },
    Marker {
        exporter: Exporter::Node,
        metric: "node_filesystem_size_bytes",
        matcher: Some(r#"mountpoint="/""#),
    },
];

/// A Node's name or an address, which is unique only within its cluster.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct InCluster<'a> {
    pub cluster: &'a str,
    pub name: &'a str,
}

/// What tells one scrape of an exporter from another.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Endpoint {
    cluster: String,
    instance: String,
    pod: String,
}

impl Endpoint {
    fn of(labels: &Labels) -> Self {
        Self {
            cluster: label(labels, "cluster"),
            instance: label(labels, "instance"),
            pod: label(labels, "pod"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ScrapeTarget {
    pub exporter: Exporter,
    pub cluster: String,
    pub instance: String,
    /// The exporter's own pod. It tells apart two machines that had one address in turn.
    pub pod: String,
    /// The label that names its node, and the name.
    pub node: Option<(&'static str, String)>,
    /// What `node_uname_info` calls the machine.
    pub hostname: Option<String>,
    /// One of its series, which is there whenever the target is.
    pub marker: &'static str,
}

/// One series of `kube_node_info`.
pub(super) struct KubeNodeInfo {
    pub cluster: String,
    pub name: String,
    pub address: String,
    pub kubelet_version: String,
    /// Whether it has the labels that the user asked for.
    pub is_selected: bool,
}

pub(super) struct TargetInventory {
    pub targets: BTreeSet<ScrapeTarget>,
    pub infos: Vec<KubeNodeInfo>,
    /// The names of the Nodes that existed at the end, by cluster.
    present: BTreeMap<String, BTreeSet<String>>,
}

impl KubeNodeInfo {
    pub(super) fn node(&self) -> InCluster<'_> {
        InCluster {
            cluster: &self.cluster,
            name: &self.name,
        }
    }
}

fn label(labels: &Labels, name: &str) -> String {
    labels.get(name).cloned().unwrap_or_default()
}

impl ScrapeTarget {
    /// Its address without the port.
    pub(super) fn address(&self) -> InCluster<'_> {
        let host = match self.instance.rsplit_once(':') {
            Some((host, port)) if port.parse::<u16>().is_ok() => host,
            _ => &self.instance,
        };
        InCluster {
            cluster: &self.cluster,
            name: host.trim_matches(['[', ']']),
        }
    }

    fn of(exporter: Exporter, marker: &'static str, labels: &Labels) -> Self {
        let names = NAME_LABELS.into_iter().chain(HOSTNAME_LABELS);
        let node = names
            .map(|name| (name, label(labels, name)))
            .find(|(_, value)| !value.is_empty());
        let Endpoint {
            cluster,
            instance,
            pod,
        } = Endpoint::of(labels);
        Self {
            exporter,
            cluster,
            instance,
            pod,
            node,
            hostname: None,
            marker,
        }
    }
}

impl TargetInventory {
    /// Whether the Node existed at the end.
    pub(super) fn has(&self, node: InCluster) -> bool {
        self.present
            .get(node.cluster)
            .is_some_and(|names| names.contains(node.name))
    }
    /// Every target has the labels that `matchers` ask for.
    pub(super) fn fetch(
        session: &QuerySession,
        matchers: &[Matcher],
        grid: Grid,
    ) -> Result<Self, QueryError> {
        // Azure refuses a regular expression when it lists series, so those are applied here.
        let equalities = matchers.iter().filter(|matcher| matcher.is_equality());
        let equalities: Vec<String> = equalities.map(Matcher::to_string).collect();
        let is_selected = |labels: &Labels| matchers.iter().all(|matcher| matcher.selects(labels));
        let list = |metric: &str, more: Option<&str>| {
            let all = equalities.iter().map(String::as_str).chain(more);
            let mut series = session.series(
                &format!("{metric}{{{}}}", all.collect::<Vec<_>>().join(",")),
                grid,
            )?;
            series.retain(is_selected);
            Ok::<_, QueryError>(series)
        };

        let mut targets: Vec<ScrapeTarget> = Vec::new();
        for marker in MARKERS {
            for labels in list(marker.metric, marker.matcher)? {
                targets.push(ScrapeTarget::of(marker.exporter, marker.metric, &labels));
            }
        }
        let mut hostnames: BTreeMap<Endpoint, BTreeSet<String>> = BTreeMap::new();
        for labels in list("node_uname_info", None)? {
            if let Some(hostname) = non_empty(&label(&labels, "nodename")) {
                hostnames
                    .entry(Endpoint::of(&labels))
                    .or_default()
                    .insert(hostname);
            }
        }
        let info = |labels: &Labels| KubeNodeInfo {
            cluster: label(labels, "cluster"),
            name: label(labels, "node"),
            address: label(labels, "internal_ip"),
            kubelet_version: label(labels, "kubelet_version"),
            is_selected: is_selected(labels),
        };
        let mut present: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for metric in ["kube_node_info", "machine_memory_bytes"] {
            for series in session.instant(metric, grid.end())? {
                if is_selected(&series.labels) {
                    present
                        .entry(label(&series.labels, "cluster"))
                        .or_default()
                        .insert(label(&series.labels, "node"));
                }
            }
        }
        Ok(Self {
            targets: targets
                .into_iter()
                .flat_map(|target| with_hostnames(target, &hostnames))
                .collect(),
            infos: session
                .series("kube_node_info", grid)?
                .iter()
                .map(info)
                .filter(|info| !info.name.is_empty())
                .collect(),
            present,
        })
    }
}

/// The target once for each machine that it has been.
fn with_hostnames(
    target: ScrapeTarget,
    hostnames: &BTreeMap<Endpoint, BTreeSet<String>>,
) -> Vec<ScrapeTarget> {
    let endpoint = Endpoint {
        cluster: target.cluster.clone(),
        instance: target.instance.clone(),
        pod: target.pod.clone(),
    };
    let Some(hostnames) = hostnames.get(&endpoint) else {
        return vec![target];
    };
    hostnames
        .iter()
        .map(|hostname| ScrapeTarget {
            hostname: Some(hostname.clone()),
            ..target.clone()
        })
        .collect()
}
