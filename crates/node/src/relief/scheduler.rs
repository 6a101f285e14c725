//! Where the scheduler could put a pod's replacement. It follows the default scheduler's filters.
//!
//! It counts on no preemption and no autoscaler. Where a rule needs what we do not read, a node is
//! taken to have no room.

use std::collections::{BTreeMap, BTreeSet};

use evictcast_formats::kube::identity::PodId;
use evictcast_formats::kube::scheduling::{
    Amounts, NodeSelector, PodAffinityTerm, SchedulingNode, SchedulingPod, SpreadConstraint,
    add_amounts,
};

/// Why a node cannot take a pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Misfit {
    Unsound,
    Taint,
    NodeAffinity,
    Volume,
    /// With the name of the resource.
    Lacks(String),
    HostPort,
    PodAffinity,
    AntiAffinity,
    Spread,
}

/// How many nodes fail for each reason. It is empty if there is no other node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NoRoom(pub BTreeMap<Misfit, usize>);

/// Every node, and every pod that is bound to one and has not finished.
#[derive(Clone, Debug, Default)]
pub struct ClusterState {
    pub nodes: Vec<SchedulingNode>,
    pub pods: Vec<SchedulingPod>,
}

impl ClusterState {
    /// An earlier pod of the same StatefulSet that is not ready. A pod does not say whether its
    /// StatefulSet keeps to that order, and by default it does.
    pub(super) fn awaited_by(&self, pod: &SchedulingPod) -> Option<&PodId> {
        let ordinal = |pod: &SchedulingPod| pod.id.name.rsplit_once('-')?.1.parse::<u32>().ok();
        pod.controller
            .as_ref()
            .filter(|it| it.kind == "StatefulSet")?;
        let is_awaited = |other: &&SchedulingPod| {
            other.controller == pod.controller && !other.is_ready && ordinal(other) < ordinal(pod)
        };
        self.pods.iter().find(is_awaited).map(|other| &other.id)
    }
}

/// A label's key and value, which stand for all the nodes that have them.
type Domain<'a> = (&'a str, &'a str);

struct Host<'a> {
    node: &'a SchedulingNode,
    pods: Vec<&'a SchedulingPod>,
    requested: Amounts,
}

impl<'a> Host<'a> {
    fn add(&mut self, pod: &'a SchedulingPod) {
        add_amounts(&mut self.requested, &pod.requests);
        self.pods.push(pod);
    }

    fn domain(&self, key: &'a str) -> Option<Domain<'a>> {
        Some((key, self.node.labels.get(key)?))
    }

    fn lacking_resource(&self, pod: &SchedulingPod) -> Option<String> {
        let allocatable = |name: &str| self.node.allocatable.get(name).copied().unwrap_or(0);
        if self.pods.len() >= usize::try_from(allocatable("pods")).unwrap_or(0) {
            return Some("pods".to_owned());
        }
        for (name, &request) in &pod.requests {
            let requested = self.requested.get(name).copied().unwrap_or(0);
            if request > 0 && request > allocatable(name).saturating_sub(requested) {
                return Some(name.clone());
            }
        }
        None
    }
}

/// Places the pods that leave one node, each after the last.
pub(super) struct Scheduler<'a> {
    hosts: Vec<Host<'a>>,
    /// The node that the pods leave. It will have our taint.
    source: &'a str,
}

impl<'a> Scheduler<'a> {
    pub(super) fn new(cluster: &'a ClusterState, source: &'a str) -> Self {
        let mut hosts = BTreeMap::new();
        for node in &cluster.nodes {
            let host = Host {
                node,
                pods: Vec::new(),
                requested: Amounts::new(),
            };
            hosts.insert(node.name.as_str(), host);
        }
        for pod in &cluster.pods {
            if let Some(host) = pod.node.as_deref().and_then(|name| hosts.get_mut(name)) {
                host.add(pod);
            }
        }
        Self {
            hosts: hosts.into_values().collect(),
            source,
        }
    }

    /// Gives the number of nodes that have room for the pod, and keeps a place for it on one. A
    /// node that has less than `least_memory` in all does not count, whatever the pod requests.
    pub(super) fn place(
        &mut self,
        pod: &'a SchedulingPod,
        volume_nodes: &[NodeSelector],
        least_memory: i64,
    ) -> Result<usize, NoRoom> {
        let neighbours = NeighbourRules::of(pod, self);
        let mut fitting = Vec::new();
        let mut no_room = NoRoom::default();
        for (index, host) in self.hosts.iter().enumerate() {
            if host.node.name == self.source {
                continue;
            }
            let is_too_small = host.node.allocatable.get("memory") < Some(&least_memory);
            let misfit = misfit(host, pod, volume_nodes)
                .or_else(|| neighbours.misfit(host))
                .or_else(|| is_too_small.then(|| Misfit::Lacks("memory".to_owned())));
            match misfit {
                Some(misfit) => *no_room.0.entry(misfit).or_default() += 1,
                None => fitting.push(index),
            }
        }
        let Some(&first) = fitting.first() else {
            return Err(no_room);
        };
        for host in &mut self.hosts {
            host.pods.retain(|other| other.uid != pod.uid);
        }
        self.hosts[first].add(pod);
        Ok(fitting.len())
    }

    /// Each pod but this one, with its node.
    fn others(&self, pod: &SchedulingPod) -> impl Iterator<Item = (&Host<'a>, &'a SchedulingPod)> {
        let of_hosts = self.hosts.iter();
        of_hosts
            .flat_map(|host| host.pods.iter().map(move |other| (host, *other)))
            .filter(move |(_, other)| other.uid != pod.uid)
    }
}

/// The filters that look at one node alone.
fn misfit(host: &Host, pod: &SchedulingPod, volume_nodes: &[NodeSelector]) -> Option<Misfit> {
    let node = host.node;
    let mut taken_ports = host.pods.iter().flat_map(|other| &other.host_ports);
    if !node.is_sound {
        Some(Misfit::Unsound)
    } else if !pod.rules.tolerates_taints_of(node) {
        Some(Misfit::Taint)
    } else if !pod.rules.selects(node) {
        Some(Misfit::NodeAffinity)
    } else if !volume_nodes.iter().all(|reach| reach.selects(node)) {
        Some(Misfit::Volume)
    } else if taken_ports.any(|port| pod.host_ports.contains(port)) {
        Some(Misfit::HostPort)
    } else {
        host.lacking_resource(pod).map(Misfit::Lacks)
    }
}

/// The filters that depend on where other pods are, worked out once for all nodes.
struct NeighbourRules<'a> {
    /// By the key of a label, the values that anti-affinity rules out.
    forbidden: BTreeMap<&'a str, BTreeSet<&'a str>>,
    /// For each rule, the key of its label and the domains that satisfy it.
    required: Vec<(Misfit, &'a str, BTreeSet<Domain<'a>>)>,
}

impl<'a> NeighbourRules<'a> {
    fn of(pod: &'a SchedulingPod, scheduler: &Scheduler<'a>) -> Self {
        let mut required = Vec::new();
        for term in &pod.rules.affinity {
            let domains = domains_with_company(pod, term, scheduler);
            required.push((Misfit::PodAffinity, term.topology_key.as_str(), domains));
        }
        for constraint in &pod.rules.spread {
            let domains = domains_within_skew(pod, constraint, scheduler);
            required.push((Misfit::Spread, constraint.topology_key.as_str(), domains));
        }

        let mut forbidden: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for (host, other) in scheduler.others(pod) {
            // Anti-affinity holds both ways.
            for (owner, subject) in [(pod, other), (other, pod)] {
                for term in &owner.anti_affinity {
                    if term.is_about(&owner.id.namespace, subject) != Some(false)
                        && let Some((key, value)) = host.domain(&term.topology_key)
                    {
                        forbidden.entry(key).or_default().insert(value);
                    }
                }
            }
        }
        Self {
            forbidden,
            required,
        }
    }

    fn misfit(&self, host: &Host<'a>) -> Option<Misfit> {
        for (key, values) in &self.forbidden {
            if host
                .node
                .labels
                .get(key)
                .is_some_and(|it| values.contains(it))
            {
                return Some(Misfit::AntiAffinity);
            }
        }
        for (misfit, key, domains) in &self.required {
            if !host.domain(key).is_some_and(|it| domains.contains(&it)) {
                return Some(misfit.clone());
            }
        }
        None
    }
}

/// After `satisfyPodAffinity`, in which one pod must meet all the terms.
fn domains_with_company<'a>(
    pod: &'a SchedulingPod,
    term: &'a PodAffinityTerm,
    scheduler: &Scheduler<'a>,
) -> BTreeSet<Domain<'a>> {
    let meets_all_terms = |other: &SchedulingPod| {
        let mut terms = pod.rules.affinity.iter();
        terms.all(|term| term.is_about(&pod.id.namespace, other) == Some(true))
    };
    let mut domains = BTreeSet::new();
    for (host, other) in scheduler.others(pod) {
        if meets_all_terms(other) {
            domains.extend(host.domain(&term.topology_key));
        }
    }
    // The first of a group of pods that want each other's company may go anywhere.
    if domains.is_empty() && meets_all_terms(pod) {
        let hosts = scheduler.hosts.iter();
        domains.extend(hosts.filter_map(|host| host.domain(&term.topology_key)));
    }
    domains
}

/// After `PodTopologySpread`. By default a tainted node still counts as a domain, so the node that
/// the pod leaves empty can keep it from all the others.
fn domains_within_skew<'a>(
    pod: &'a SchedulingPod,
    constraint: &'a SpreadConstraint,
    scheduler: &Scheduler<'a>,
) -> BTreeSet<Domain<'a>> {
    let mut counts: BTreeMap<Domain, usize> = BTreeMap::new();
    for host in &scheduler.hosts {
        let is_tainted =
            host.node.name == scheduler.source || !pod.rules.tolerates_taints_of(host.node);
        let mut constraints = pod.rules.spread.iter();
        let is_left_out = (constraint.honours_taints() && is_tainted)
            || (constraint.honours_node_affinity() && !pod.rules.selects(host.node))
            || constraints.any(|it| host.domain(&it.topology_key).is_none());
        if !is_left_out && let Some(domain) = host.domain(&constraint.topology_key) {
            let is_counted = |other: &&&SchedulingPod| {
                other.uid != pod.uid && !other.is_being_deleted && constraint.counts(pod, other)
            };
            *counts.entry(domain).or_default() += host.pods.iter().filter(is_counted).count();
        }
    }
    let fewest = if counts.len() < constraint.min_domains {
        0
    } else {
        counts.values().copied().min().unwrap_or(0)
    };
    let itself = usize::from(constraint.counts(pod, pod));
    counts.retain(|_, count| *count + itself - fewest <= constraint.max_skew);
    counts.into_keys().collect()
}
