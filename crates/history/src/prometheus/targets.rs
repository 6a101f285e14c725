//! The scrape targets that a server has for nodes, and what kube-state-metrics says of the Nodes.

use evictcast_net::prometheus::error::QueryError;
use std::collections::BTreeSet;

use evictcast_net::prometheus::QuerySession;
use evictcast_net::prometheus::matcher::Matcher;
use evictcast_net::prometheus::series::Grid;
use evictcast_net::prometheus::series::Labels;

/// The labels that hold a Node's name, as the common scrape configurations set them.
pub const NAME_LABELS: [&str; 3] = ["node", "kubernetes_node", "node_name"];
/// The labels that hold a machine's hostname, which its Node's name may differ from.
pub const HOSTNAME_LABELS: [&str; 2] = ["kubernetes_io_hostname", "nodename"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exporter {
    Evictcast,
    Cadvisor,
    Node,
}

/// Series that find the targets cheaply, because each target has few of them.
const MARKERS: [(Exporter, &str, &str); 5] = [
    (Exporter::Evictcast, "evictcast_signal_available_bytes", ""),
    (Exporter::Cadvisor, "machine_memory_bytes", ""),
    (Exporter::Cadvisor, "container_memory_working_set_bytes", r#"id="/""#),
    (Exporter::Node, "node_memory_MemTotal_bytes", ""),
    (Exporter::Node, "node_filesystem_size_bytes", r#"mountpoint="/""#),
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ScrapeTarget {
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
pub struct NodeInfo {
    pub cluster: String,
    pub name: String,
    pub address: String,
    pub kubelet_version: String,
    /// Whether it has the labels that the user asked for.
    pub is_selected: bool,
}

pub struct Inventory {
    pub targets: BTreeSet<ScrapeTarget>,
    pub infos: Vec<NodeInfo>,
    /// The cluster and the name of each Node that existed at the end.
    pub present: BTreeSet<(String, String)>,
}

fn label(labels: &Labels, name: &str) -> String {
    labels.get(name).cloned().unwrap_or_default()
}

impl ScrapeTarget {
    /// Its cluster, and its address without the port.
    pub fn address(&self) -> (&str, &str) {
        let split = self.instance.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
        (
            &self.cluster,
            split.map_or(self.instance.as_str(), |(host, _)| host).trim_matches(['[', ']']),
        )
    }

    fn of(exporter: Exporter, marker: &'static str, labels: &Labels) -> Self {
        let names = NAME_LABELS.into_iter().chain(HOSTNAME_LABELS);
        let node =
            names.map(|name| (name, label(labels, name))).find(|(_, value)| !value.is_empty());
        let cluster = label(labels, "cluster");
        let instance = label(labels, "instance");
        let pod = label(labels, "pod");
        Self { exporter, cluster, instance, pod, node, hostname: None, marker }
    }
}

impl Inventory {
    /// Every target has the labels that `matchers` ask for.
    pub fn fetch(
        session: &QuerySession,
        matchers: &[Matcher],
        grid: Grid,
    ) -> Result<Self, QueryError> {
        // Azure refuses a regular expression when it lists series, so those are applied here.
        let equalities = matchers.iter().filter(|matcher| matcher.is_equality());
        let equalities: Vec<String> = equalities.map(Matcher::to_string).collect();
        let is_selected = |labels: &Labels| matchers.iter().all(|matcher| matcher.selects(labels));
        let list = |metric: &str, more: &str| {
            let all =
                equalities.iter().map(String::as_str).chain((!more.is_empty()).then_some(more));
            let mut series = session
                .series(&format!("{metric}{{{}}}", all.collect::<Vec<_>>().join(",")), grid)?;
            series.retain(is_selected);
            Ok::<_, QueryError>(series)
        };

        let mut targets: Vec<ScrapeTarget> = Vec::new();
        for (exporter, metric, more) in MARKERS {
            targets.extend(
                list(metric, more)?.iter().map(|labels| ScrapeTarget::of(exporter, metric, labels)),
            );
        }
        let unames = list("node_uname_info", "")?;
        let unames = unames.iter().map(|labels| {
            ["cluster", "instance", "pod", "nodename"].map(|name| label(labels, name))
        });
        let unames: BTreeSet<[String; 4]> =
            unames.filter(|[.., hostname]| !hostname.is_empty()).collect();

        let info = |labels: &Labels| NodeInfo {
            cluster: label(labels, "cluster"),
            name: label(labels, "node"),
            address: label(labels, "internal_ip"),
            kubelet_version: label(labels, "kubelet_version"),
            is_selected: is_selected(labels),
        };
        let mut present = BTreeSet::new();
        for metric in ["kube_node_info", "machine_memory_bytes"] {
            let series =
                session.instant(metric, grid.end())?.into_iter().map(|series| series.labels);
            present.extend(
                series
                    .filter(is_selected)
                    .map(|labels| (label(&labels, "cluster"), label(&labels, "node"))),
            );
        }
        Ok(Self {
            targets: targets
                .into_iter()
                .flat_map(|target| with_hostnames(target, &unames))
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
fn with_hostnames(target: ScrapeTarget, unames: &BTreeSet<[String; 4]>) -> Vec<ScrapeTarget> {
    let first = [&target.cluster, &target.instance, &target.pod, ""].map(str::to_owned);
    let own = unames.range(first.clone()..).take_while(|uname| uname[..3] == first[..3]);
    let named: Vec<_> = own
        .map(|[.., hostname]| ScrapeTarget { hostname: Some(hostname.clone()), ..target.clone() })
        .collect();
    if named.is_empty() { vec![target] } else { named }
}
