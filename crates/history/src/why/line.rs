//! The order of eviction at a death, ranked again by the engine from the scene's figures.

use evictcast_signals::Container;
use evictcast_signals::DiskUsage;
use evictcast_signals::Layout;
use evictcast_signals::Pod;
use evictcast_signals::PodRules;
use evictcast_signals::PodUsage;
use evictcast_signals::Quantity;
use evictcast_signals::Resource;
use evictcast_signals::Signal;

use evictcast_formats::storage::death::Death;
use evictcast_formats::storage::death::ScenePod;
use evictcast_node::discover::settings::Overrides;

pub struct Line<'a> {
    signal: Signal,
    /// The pods that could have been evicted, with the victim first, so that it loses every tie.
    pods: Vec<&'a ScenePod>,
    victim_usage: i64,
    pub is_whole: bool,
}

/// Where the victim stands, from 1, and who is first of the others.
pub struct Standing<'a> {
    pub place: usize,
    pub next: Option<&'a ScenePod>,
}

impl<'a> Line<'a> {
    /// `usage` is the victim's, for which the kubelet's message may have a later figure than the scene.
    pub fn new(death: &'a Death, resource: Resource, usage: i64) -> Option<Self> {
        let scene = death.scene.as_ref()?;
        let mut pods = Vec::from_iter(
            scene
                .pods
                .iter()
                .filter(|pod| death.is(pod) || (pod.usage.is_some() && !pod.is_exempt)),
        );
        pods.sort_by_key(|pod| !death.is(pod));
        let needs_requests = matches!(resource, Resource::Memory | Resource::Storage);
        let is_rankable = death.is(pods.first()?)
            && (!needs_requests || pods.iter().all(|pod| pod.request.is_some()));
        let signal = Signal::ALL.iter().copied().find(|signal| signal.resource() == resource)?;
        is_rankable.then_some(Self { signal, pods, victim_usage: usage, is_whole: scene.is_whole })
    }

    pub fn len(&self) -> usize {
        self.pods.len()
    }

    /// How many of the pods have a priority that is not known. They are taken to have 0.
    pub fn assumed(&self) -> usize {
        self.pods.iter().filter(|pod| pod.priority.is_none()).count()
    }

    pub fn highest_other_priority(&self) -> Option<i32> {
        self.pods[1..].iter().map(|pod| pod.priority.unwrap_or(0)).max()
    }

    /// With the victim's request or its priority changed, if one is given.
    pub fn standing(&self, request: Option<i64>, priority: Option<i32>) -> Standing<'a> {
        let restate = |(index, scene): (usize, &&ScenePod)| {
            let (mut pod, mut container, mut usage) =
                (Pod::default(), Container::default(), PodUsage::default());
            let used = if index == 0 { self.victim_usage } else { scene.usage.unwrap_or(0) };
            let request = request.filter(|_| index == 0).or(scene.request).map(Quantity::bytes);
            (container.requests.memory, container.requests.storage) = (request, request);
            (pod.priority, pod.containers) =
                (priority.filter(|_| index == 0).or(scene.priority).unwrap_or(0), vec![container]);
            (usage.memory, usage.processes, usage.containers) =
                (used, used, vec![Default::default()]);
            usage.containers[0].logs = DiskUsage { bytes: used, inodes: used };
            (pod, usage)
        };
        let pods = Vec::from_iter(self.pods.iter().enumerate().map(restate));
        let order = PodRules::new(&Overrides::default().policy(), Layout::Single)
            .rank(self.signal, pods.iter().map(|(pod, usage)| (pod, Some(usage))));
        Standing {
            place: order.iter().position(|ranked| ranked.index == 0).unwrap_or(0) + 1,
            next: order
                .iter()
                .find(|ranked| ranked.index != 0)
                .map(|ranked| self.pods[ranked.index]),
        }
    }
}
