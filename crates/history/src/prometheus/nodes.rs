//! Works out which node each scrape target belongs to, so that a machine is one node.

use std::collections::{BTreeMap, BTreeSet};

use evictcast_formats::base::text::short_hostname;
use evictcast_formats::kube::node_name::{self, Prefix};
use evictcast_net::prometheus::QuerySession;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::matcher::{Matcher, any_of};
use evictcast_net::prometheus::series::Grid;
use evictcast_signals::{Policy, Version, closest};

use super::targets::{Exporter, HOSTNAME_LABELS, NAME_LABELS, ScrapeTarget, TargetInventory};
use crate::prometheus::targets::InCluster;

#[derive(Clone, Debug, Default)]
pub struct ScrapedNode {
    /// What reports call it. It starts with the cluster if there are several.
    pub name: String,
    /// The name of its Node object.
    pub own_name: String,
    /// The label `cluster` of its series. The empty value stands for those that lack the label.
    pub clusters: Vec<String>,
    pub sources: BTreeMap<Exporter, BTreeSet<SeriesSelector>>,
    /// Selects its series of kube-state-metrics.
    pub by_name: String,
    pub kubelet_version: Option<Version>,
    /// Whether Kubernetes still had it at the end, whatever its exporters did.
    pub is_present: bool,
    /// Its settings, if its kubelet has been asked for them.
    pub policy: Option<Policy>,
}

impl ScrapedNode {
    /// A Node of which the server lists no target.
    pub fn unscraped(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            own_name: name.to_owned(),
            by_name: any_of("node", [name]),
            is_present: true,
            ..Self::default()
        }
    }

    /// The ways in which scrape configurations name the node on its kubelet's own series.
    pub(crate) fn kubelet_matchers(&self, narrowing: &str) -> BTreeSet<String> {
        let mut all = BTreeSet::new();
        // cAdvisor is a part of the kubelet, so its target usually has the same labels.
        for source in self.sources.get(&Exporter::Cadvisor).into_iter().flatten() {
            if source.only_while.is_none() {
                all.insert(source.matchers.clone());
            }
        }
        for label in ["node", "kubernetes_io_hostname", "instance"] {
            all.insert(format!(
                "{}{}{narrowing}",
                any_of(label, [&*self.own_name]),
                self.in_cluster()
            ));
        }
        all
    }

    /// A matcher for its cluster, after a comma. It is empty if that is not known.
    pub(crate) fn in_cluster(&self) -> String {
        if self.clusters.is_empty() {
            return String::new();
        }
        format!(
            ",{}",
            any_of("cluster", self.clusters.iter().map(String::as_str))
        )
    }

    /// The pods' series may be all that is kept of cAdvisor's.
    pub(crate) fn fall_back_on_pods(&mut self, narrowing: &str) {
        let pods = SeriesSelector {
            matchers: format!("{}{narrowing}", self.by_name),
            only_while: None,
        };
        self.sources
            .entry(Exporter::Cadvisor)
            .or_insert([pods].into());
    }
}

pub struct NodeList {
    pub nodes: Vec<ScrapedNode>,
    /// What the server said was missing from the list.
    pub warnings: BTreeSet<String>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum NodeLookupError {
    #[error("the server has no node in that time")]
    NoNodes,
    #[error("the server has no node {name:?} in that time; one that it does have is {example:?}")]
    NotFound { name: String, example: String },
    #[error("several clusters have a node {name:?}; name one, such as {example:?}")]
    Ambiguous { name: String, example: String },
    #[error(transparent)]
    Prefix(#[from] node_name::AmbiguousPrefix),
}

impl NodeList {
    /// `name` is a Node's, and may start with its cluster and a slash.
    pub fn named(&self, name: &str) -> Result<&ScrapedNode, NodeLookupError> {
        let Some(any) = self.nodes.first() else {
            return Err(NodeLookupError::NoNodes);
        };
        // This list has the nodes that have gone too, so a whole name is never taken for a prefix.
        let typed = node_name::bare(name);
        let names: BTreeSet<&str> = self
            .nodes
            .iter()
            .map(|node| node.own_name.as_str())
            .collect();
        let name = if names.contains(typed) {
            typed
        } else {
            node_name::complete(typed, names.into_iter(), Prefix::Cautious)?.unwrap_or(typed)
        };
        let found: Vec<&ScrapedNode> = self
            .nodes
            .iter()
            .filter(|node| node.name == name || node.own_name == name)
            .collect();
        match found[..] {
            [only] => Ok(only),
            [first, ..] => Err(NodeLookupError::Ambiguous {
                name: name.to_owned(),
                example: first.name.clone(),
            }),
            [] => {
                let names = self.nodes.iter().map(|node| node.name.as_str());
                let example = closest(name, names).unwrap_or(&any.name).to_owned();
                Err(NodeLookupError::NotFound {
                    name: name.to_owned(),
                    example,
                })
            }
        }
    }
}

pub(super) fn after_commas(matchers: &[Matcher]) -> String {
    matchers
        .iter()
        .map(|matcher| format!(",{matcher}"))
        .collect()
}

pub(super) fn names_node(matcher: &Matcher) -> bool {
    NAME_LABELS
        .iter()
        .chain(&HOSTNAME_LABELS)
        .any(|label| *label == matcher.label)
}

/// How to select one exporter's series of one node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SeriesSelector {
    pub matchers: String,
    /// If the address was reused: a series that is there only while this node had it.
    pub only_while: Option<String>,
}

/// Every node that the user's matchers select. A matcher on a node's name selects the node with
/// all its series, since node_exporter's often have no such label.
pub(super) fn find(
    session: &QuerySession,
    matchers: &[Matcher],
    grid: Grid,
) -> Result<Vec<ScrapedNode>, QueryError> {
    let (on_nodes, on_series): (Vec<_>, Vec<_>) = matchers.iter().cloned().partition(names_node);
    let inventory = TargetInventory::fetch(session, &on_series, grid)?;
    let directory = Directory::new(&inventory);

    let mut found: BTreeMap<InCluster, NodeTargets> = BTreeMap::new();
    for info in inventory.infos.iter().filter(|info| info.is_selected) {
        found.entry(info.node()).or_default().has_info = true;
    }
    for target in &inventory.targets {
        for name in directory.names_of(target) {
            found
                .entry(InCluster {
                    cluster: &target.cluster,
                    name,
                })
                .or_default()
                .targets
                .push(target);
        }
    }
    join_unlabelled(&mut found);
    let clusters: BTreeSet<_> = found.keys().map(|node| node.cluster).collect();
    let versions = kubelet_versions(&inventory);
    let narrowing = after_commas(&on_series);

    let mut nodes = Vec::new();
    for (InCluster { cluster, name }, series) in found {
        let targets = &series.targets;
        if !on_nodes
            .iter()
            .all(|matcher| matcher.accepts(name_for(matcher, name, targets)))
        {
            continue;
        }
        let labels = if series.has_unlabelled {
            vec![cluster, ""]
        } else {
            vec![cluster]
        };
        let keys = || labels.iter().map(|&cluster| InCluster { cluster, name });
        let mut node = ScrapedNode {
            name: if clusters.len() > 1 {
                format!("{cluster}/{name}")
            } else {
                name.to_owned()
            },
            own_name: name.to_owned(),
            clusters: labels.iter().map(|&cluster| cluster.to_owned()).collect(),
            sources: BTreeMap::new(),
            by_name: format!(
                "{},{}",
                any_of("node", [name]),
                any_of("cluster", labels.iter().copied())
            ),
            kubelet_version: keys().find_map(|key| versions.get(&key)?.version),
            is_present: keys().any(|key| inventory.has(key)),
            policy: None,
        };
        for target in targets {
            let selector = directory.source(target, name, targets, &narrowing);
            node.sources
                .entry(target.exporter)
                .or_default()
                .insert(selector);
        }
        node.fall_back_on_pods(&narrowing);
        nodes.push(node);
    }
    Ok(nodes)
}

/// What the server has of one node.
#[derive(Default)]
struct NodeTargets<'a> {
    targets: Vec<&'a ScrapeTarget>,
    /// Whether kube-state-metrics knows it.
    has_info: bool,
    /// Whether some of these lack the label `cluster`, which the others have.
    has_unlabelled: bool,
}

impl NodeTargets<'_> {
    /// No exporter runs twice on a node, so two that overlap are of two machines.
    fn overlaps(&self, other: &Self) -> bool {
        let is_in_other = |target: &&ScrapeTarget| {
            other
                .targets
                .iter()
                .any(|theirs| theirs.exporter == target.exporter)
        };
        (self.has_info && other.has_info) || self.targets.iter().any(is_in_other)
    }
}

/// Often only some scrape jobs add the label `cluster`. Series without it belong to the one
/// labelled node of their name, unless that node has series of the same exporter.
fn join_unlabelled(found: &mut BTreeMap<InCluster, NodeTargets>) {
    let mut labelled: BTreeMap<&str, Vec<InCluster>> = BTreeMap::new();
    for node in found.keys().filter(|node| !node.cluster.is_empty()) {
        labelled.entry(node.name).or_default().push(*node);
    }
    for (name, nodes) in labelled {
        let unlabelled = InCluster { cluster: "", name };
        if let [node] = nodes[..]
            && found
                .get(&unlabelled)
                .is_some_and(|series| !series.overlaps(&found[&node]))
            && let Some(more) = found.remove(&unlabelled)
        {
            let series = found.entry(node).or_default();
            series.targets.extend(more.targets);
            series.has_info |= more.has_info;
            series.has_unlabelled = true;
        }
    }
}

/// A node may report several versions, and the order of these fields decides between them. One
/// that the user's matchers select wins. After that the newest wins, since the node was upgraded.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct ReportedVersion {
    is_selected: bool,
    version: Option<Version>,
}

fn kubelet_versions(inventory: &TargetInventory) -> BTreeMap<InCluster<'_>, ReportedVersion> {
    let mut versions: BTreeMap<_, ReportedVersion> = BTreeMap::new();
    for info in &inventory.infos {
        let reported = ReportedVersion {
            is_selected: info.is_selected,
            version: info.kubelet_version.parse().ok(),
        };
        let best = versions.entry(info.node()).or_default();
        *best = reported.max(*best);
    }
    versions
}

/// What a matcher on a node's name or hostname is compared with.
fn name_for<'a>(matcher: &Matcher, name: &'a str, targets: &[&'a ScrapeTarget]) -> &'a str {
    let hostname = |target: &&'a ScrapeTarget| match &target.node {
        Some((label, value)) if *label == matcher.label => Some(value.as_str()),
        Some(_) | None if matcher.label == "nodename" => target.hostname.as_deref(),
        _ => None,
    };
    targets.iter().find_map(hostname).unwrap_or(name)
}

/// The names and addresses that all the targets give, by cluster.
#[derive(Default)]
struct Directory<'a> {
    /// The names that are known to be Nodes', by their first part.
    names: BTreeMap<(&'a str, String), BTreeSet<&'a str>>,
    /// The nodes that have had each address.
    residents: BTreeMap<InCluster<'a>, BTreeSet<&'a str>>,
    /// The hostnames that have had each address.
    hostnames: BTreeMap<InCluster<'a>, BTreeSet<&'a str>>,
    /// One exporter on several ports of an address stands for several nodes, as in the demo.
    ports: BTreeMap<(Exporter, InCluster<'a>), BTreeSet<&'a str>>,
}

impl<'a> Directory<'a> {
    fn new(inventory: &'a TargetInventory) -> Self {
        let mut directory = Self::default();
        let infos = || inventory.infos.iter().filter(|info| info.is_selected);
        let labelled = inventory.targets.iter().filter_map(|target| {
            let (label, name) = target.node.as_ref()?;
            NAME_LABELS
                .contains(label)
                .then_some((&target.cluster, name))
        });
        for (cluster, name) in infos()
            .map(|info| (&info.cluster, &info.name))
            .chain(labelled)
        {
            directory
                .names
                .entry((cluster, short_hostname(name)))
                .or_default()
                .insert(name);
        }
        for info in infos().filter(|info| !info.address.is_empty()) {
            directory
                .residents
                .entry(InCluster {
                    cluster: &info.cluster,
                    name: &info.address,
                })
                .or_default()
                .insert(&info.name);
        }
        for target in &inventory.targets {
            let address = target.address();
            let name = directory.labelled_name(target);
            directory.residents.entry(address).or_default().extend(name);
            directory
                .hostnames
                .entry(address)
                .or_default()
                .extend(target.hostname.as_deref());
            directory
                .ports
                .entry((target.exporter, address))
                .or_default()
                .insert(&target.instance);
        }
        directory
    }

    /// The Node that has this name, or the only one whose name differs just by a domain.
    fn node_called(&self, cluster: &'a str, name: &str) -> Option<&'a str> {
        let alike = self.names.get(&(cluster, short_hostname(name)))?;
        let is_short = |name: &str| !name.contains('.');
        let only = alike
            .first()
            .filter(|only| alike.len() == 1 && (is_short(only) || is_short(name)));
        alike.get(name).or(only).copied()
    }

    /// The name that a target's own labels give.
    fn labelled_name(&self, target: &'a ScrapeTarget) -> Option<&'a str> {
        let called = |name| self.node_called(&target.cluster, name);
        match &target.node {
            Some((label, name)) if NAME_LABELS.contains(label) => Some(name),
            Some((_, hostname)) => called(target.address().name)
                .or(called(hostname))
                .or(Some(hostname)),
            None => called(target.address().name),
        }
    }

    fn is_reused(&self, target: &ScrapeTarget) -> bool {
        [&self.residents, &self.hostnames]
            .iter()
            .any(|users| users[&target.address()].len() > 1)
    }

    /// Several names mean that the target was each of those nodes in turn.
    fn names_of(&self, target: &'a ScrapeTarget) -> Vec<&'a str> {
        let address = target.address();
        let hostname = target.hostname.as_deref();
        let is_alone = self.ports[&(target.exporter, address)].len() == 1;
        let residents: Vec<&str> = if is_alone {
            self.residents[&address].iter().copied().collect()
        } else {
            Vec::new()
        };
        let by_hostname = hostname.and_then(|hostname| self.node_called(&target.cluster, hostname));
        let is_claimed = |name: &&str| {
            self.hostnames[&address]
                .iter()
                .any(|other| self.node_called(&target.cluster, other) == Some(name))
        };

        if let Some(name) = self.labelled_name(target) {
            vec![name]
        } else if residents.len() == 1 && !self.is_reused(target) {
            residents
        } else if let Some(name) = by_hostname {
            vec![name]
        } else if !residents.iter().all(is_claimed) {
            residents
                .into_iter()
                .filter(|name| !is_claimed(name))
                .collect()
        } else {
            let fallback = if is_alone {
                address.name
            } else {
                &target.instance
            };
            let fallback = if fallback.is_empty() {
                "unnamed"
            } else {
                fallback
            };
            vec![hostname.unwrap_or(fallback)]
        }
    }

    /// `siblings` are all the targets of the node with this name.
    fn source(
        &self,
        target: &'a ScrapeTarget,
        name: &str,
        siblings: &[&'a ScrapeTarget],
        narrowing: &str,
    ) -> SeriesSelector {
        let selector = |target: &ScrapeTarget| {
            let (label, value) = target
                .node
                .as_ref()
                .map_or(("instance", &target.instance), |(label, name)| {
                    (label, name)
                });
            format!(
                "{},{}{narrowing}",
                any_of(label, [value.as_str()]),
                any_of("cluster", [target.cluster.as_str()])
            )
        };
        if self.labelled_name(target).is_some() || !self.is_reused(target) {
            return SeriesSelector {
                matchers: selector(target),
                only_while: None,
            };
        }
        let matchers = format!(
            "{},{}",
            selector(target),
            any_of("pod", [target.pod.as_str()])
        );
        let named_sibling = siblings.iter().find(|sibling| sibling.node.is_some());
        let presence = match (&target.hostname, named_sibling) {
            (_, Some(sibling)) => format!("{}{{{}}}", sibling.marker, selector(sibling)),
            (Some(hostname), None) if short_hostname(hostname) == short_hostname(name) => {
                format!(
                    "node_uname_info{{{matchers},{}}}",
                    any_of("nodename", [hostname.as_str()])
                )
            }
            _ => format!(
                "kube_node_info{{{},{}}}",
                any_of("node", [name]),
                any_of("cluster", [target.cluster.as_str()])
            ),
        };
        SeriesSelector {
            matchers,
            only_while: Some(presence),
        }
    }
}
