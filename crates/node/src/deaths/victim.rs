//! What an evicted pod used, and where it stood in the kubelet's order.

use evictcast_formats::base::number::MEBIBYTE;
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::pod_spec::DiskVolumes;
use evictcast_formats::storage::death::{Death, PodBeforeDeath, UsageBeforeDeath};
use evictcast_signals::{
    ContainerUsage, DiskUsage, Layout, PodRules, PodUsage, Quantity, Resource, Role, Version,
};

use crate::discover::settings::Overrides;
use crate::pods::order::{Candidate, Order};

/// Of one resource, as well as the sources allow.
#[derive(Clone, Copy, Debug)]
pub struct VictimUse {
    pub usage: Option<i64>,
    pub request: Option<i64>,
    /// It is 0 if the pod has no limit.
    pub limit: Option<i64>,
    /// Whether the figures are of only those containers that were over their requests, which are
    /// all that the kubelet's message lists.
    pub is_of_some_containers: bool,
    /// Whether the use is from the kubelet's message, which leaves out volumes, of a pod that may
    /// have some.
    pub may_lack_volumes: bool,
}

impl VictimUse {
    /// The use is from the figures before the death or from the kubelet's message, whichever is
    /// higher. `object` is the victim's Pod, if that was read.
    pub fn of(death: &Death, object: Option<&ListedPod>, resource: Resource) -> Self {
        let listed = death.message_figures().over_request;
        let mut listed_usage = listed
            .iter()
            .map(|container| container.usage)
            .reduce(i64::saturating_add);
        let listed_request = listed
            .iter()
            .map(|container| container.request)
            .reduce(i64::saturating_add);
        if !resource.can_be_requested() {
            listed_usage = None;
        }

        let before = death.victim();
        let spec = object
            .map(|object| &object.pod)
            .filter(|spec| !spec.containers.is_empty());
        let of_spec = spec.map(|spec| spec.total_limit(resource).unwrap_or(0));
        let limit = of_spec.or(before.and_then(|pod| pod.limit));
        let measured = before.and_then(|pod| pod.usage).or(death.usage);
        let may_lack_volumes = resource == Resource::Storage
            && measured.is_none()
            && object.is_none_or(|object| object.disk_volumes == DiskVolumes::MayBeCounted);

        let containers = spec.into_iter().flat_map(|spec| &spec.containers);
        let lasting = containers.filter(|it| it.role != Role::Init).count();
        let has_other_containers = lasting > listed.len();
        if death.usage.is_none() && !listed.is_empty() && has_other_containers {
            return Self {
                usage: listed_usage,
                request: listed_request,
                limit,
                is_of_some_containers: true,
                may_lack_volumes,
            };
        }

        let mut request = None;
        if resource.can_be_requested() {
            let of_spec = spec.map(|spec| spec.request(resource, Version::NEWEST));
            request = before
                .and_then(|pod| pod.request)
                .or(of_spec)
                .or(listed_request);
        }
        Self {
            usage: measured.max(listed_usage),
            request,
            limit,
            is_of_some_containers: false,
            may_lack_volumes,
        }
    }

    /// Whether its use of a disk was too small to have filled it. `level` is the threshold.
    pub fn is_negligible_on_disk(self, level: Option<i64>) -> bool {
        // A threshold is a tenth of its disk or so, and no node's disk is filled by 100Mi.
        let least = (level.unwrap_or(0) / 10).max(100 * MEBIBYTE);
        self.usage.is_some_and(|usage| usage < least)
    }
}

/// The order of eviction at a past moment, ranked again by the engine from the figures of then.
pub struct EvictionOrder<'a> {
    order: Order,
    /// The pods that could have been evicted. The victim is the first, so that it loses every tie.
    pods: Vec<RestatedPod<'a>>,
    /// Whether those are all of the node's.
    pub is_whole: bool,
}

/// A pod's figures, as the spec and the use that the engine ranks.
struct RestatedPod<'a> {
    figures: &'a PodBeforeDeath,
    spec: evictcast_signals::Pod,
    usage: PodUsage,
}

impl<'a> RestatedPod<'a> {
    fn new(figures: &'a PodBeforeDeath, used: i64) -> Self {
        // The same figures stand for every resource, since only one is ever ranked by.
        let mut container = evictcast_signals::Container::default();
        container.requests.memory = figures.request.map(Quantity::bytes);
        container.requests.storage = container.requests.memory;
        let spec = evictcast_signals::Pod {
            priority: figures.priority.unwrap_or(0),
            containers: vec![container],
            ..Default::default()
        };
        let logs = DiskUsage {
            bytes: used,
            inodes: used,
        };
        let containers = vec![ContainerUsage {
            logs,
            ..ContainerUsage::default()
        }];
        Self {
            figures,
            spec,
            usage: PodUsage {
                memory: used,
                processes: used,
                containers,
                ..PodUsage::default()
            },
        }
    }
}

impl<'a> EvictionOrder<'a> {
    /// `victims_usage` may be a later figure than `before` has, from the kubelet's message.
    /// `None` if the figures do not allow a ranking.
    pub fn new(
        before: &'a UsageBeforeDeath,
        resource: Resource,
        victim: &PodId,
        victims_usage: i64,
    ) -> Option<Self> {
        let mut pods = vec![RestatedPod::new(before.pod(victim)?, victims_usage)];
        for pod in &before.pods {
            if let Some(usage) = pod.usage
                && !pod.is_exempt
                && pod.id != *victim
            {
                pods.push(RestatedPod::new(pod, usage));
            }
        }
        if resource.can_be_requested() && pods.iter().any(|pod| pod.figures.request.is_none()) {
            return None;
        }
        let rules = PodRules::new(&Overrides::default().policy(), Layout::Single);
        let order = Order {
            rules,
            signal: resource.signals().next()?,
            shortfall: None,
        };
        Some(Self {
            order,
            pods,
            is_whole: before.is_whole,
        })
    }

    pub fn pod_count(&self) -> usize {
        self.pods.len()
    }

    /// How many of the pods have a priority that is not known. They are taken to have 0.
    pub fn assumed_priorities(&self) -> usize {
        self.pods
            .iter()
            .filter(|pod| pod.figures.priority.is_none())
            .count()
    }

    pub(crate) fn order(&self) -> &Order {
        &self.order
    }

    /// The victim is the first.
    pub(crate) fn candidates(&self) -> Vec<Candidate<'_>> {
        self.pods
            .iter()
            .map(|pod| Candidate {
                pod: &pod.spec,
                usage: Some(&pod.usage),
            })
            .collect()
    }

    /// The first to go comes first.
    pub fn ranked(&self) -> Vec<&'a PodId> {
        let rows = self.order.rows(&self.candidates());
        rows.iter()
            .map(|row| &self.pods[row.ranked.index].figures.id)
            .collect()
    }

    /// The victim's place, from 1.
    pub fn place(&self) -> usize {
        let victim = &self.pods[0].figures.id;
        self.ranked()
            .iter()
            .position(|pod| *pod == victim)
            .unwrap_or(0)
            + 1
    }

    /// Who is first in line but for the victim.
    pub fn next(&self) -> Option<&'a PodId> {
        self.ranked()
            .into_iter()
            .find(|pod| **pod != self.pods[0].figures.id)
    }
}
