//! Reads all that the planner needs of a node, and plans.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::budget::{Allowance, BudgetList};
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::kube::node::NodeObject;
use evictcast_formats::kube::pod::Pod;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::scheduling::{NodeSelector, PlacementRules, SchedulingPod};
use evictcast_net::cluster::api::Api;
use evictcast_net::cluster::chunks::{Chunks, Scope};
use evictcast_net::cluster::objects;
use evictcast_node::relief::obstacle::Obstacle;
use evictcast_node::relief::plan::ReliefPlan;
use evictcast_node::relief::scheduler::ClusterState;
use evictcast_node::relief::{self, NodePod, Situation};
use jiff::Timestamp;

use super::figures::{FigureSource, NodeFigures};

/// A list of every pod is the dearest thing that we ask for, so a step may rest on one this old.
pub(super) const ROOM_FOR_A_STEP: Duration = Duration::from_secs(10);

/// One look at a node.
pub(super) struct Look {
    pub object: NodeObject,
    pub figures: NodeFigures,
    /// Their budgets and volumes are read only for a plan.
    pub pods: Vec<NodePod>,
    /// The pods that its kubelet has evicted for pressure, and whose objects are still there.
    pub evicted: Vec<PodId>,
}

/// The other nodes and their pods, as last listed.
#[derive(Default)]
pub(super) struct RoomCache(RefCell<Option<(Instant, Rc<ClusterState>)>>);

impl RoomCache {
    pub(super) async fn get(
        &self,
        api: &Api,
        oldest: Duration,
    ) -> Result<Rc<ClusterState>, Failure> {
        if let Some((listed, state)) = &*self.0.borrow()
            && listed.elapsed() <= oldest
        {
            return Ok(Rc::clone(state));
        }
        self.clear();
        let everywhere = Scope::default();
        let now = Timestamp::now();
        let mut state = ClusterState::default();
        let add_node = |node: NodeObject| state.nodes.push(node.for_scheduling(now));
        Chunks::new(api, &everywhere, "").for_each(add_node).await?;
        let add_pod = |mut pod: SchedulingPod| {
            // Only the pods that are to be moved need these.
            *pod.rules = PlacementRules::default();
            state.pods.push(pod);
        };
        let fields = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed";
        Chunks::new(api, &everywhere, fields)
            .for_each(add_pod)
            .await?;
        let state = Rc::new(state);
        self.0.replace(Some((Instant::now(), Rc::clone(&state))));
        Ok(state)
    }

    pub(super) fn clear(&self) {
        self.0.take();
    }
}

pub(super) struct NodeReader<'a> {
    api: &'a Api,
    pub name: String,
    pub figures: FigureSource<'a>,
    /// The pods that the API server would not evict, with its words.
    pub refused: BTreeMap<PodId, String>,
}

impl<'a> NodeReader<'a> {
    /// `window` is how long the kubelet is watched, if it must be.
    pub(super) async fn open(api: &'a Api, name: &str, window: Duration) -> Result<Self, Failure> {
        let object = objects::node(api, name).await?;
        let name = object.metadata.name.clone();
        if let Some(why) = object.why_unsupported() {
            return Err(Failure::Environment(format!(
                "{name} cannot be relieved: {why}"
            )));
        }
        let agent = objects::agent_on(api, &name).await?;
        Ok(Self {
            api,
            name,
            figures: FigureSource::new(api, agent, window),
            refused: BTreeMap::new(),
        })
    }

    pub(super) async fn look(&mut self) -> Result<Look, Failure> {
        let object = objects::node(self.api, &self.name).await?;
        let mut pods = Vec::new();
        let mut evicted = Vec::new();
        for (listed, scheduling) in self.list_pods().await? {
            if listed
                .ending
                .iter()
                .any(|it| it.cause == DeathCause::NodePressure)
            {
                evicted.push(listed.id());
            }
            if !listed.is_finished() {
                pods.push(NodePod {
                    listed,
                    scheduling,
                    usage: None,
                    allowance: Allowance::Unknown,
                    volume_nodes: Ok(Vec::new()),
                });
            }
        }
        let listed: Vec<_> = pods.iter().map(|pod| pod.listed.clone()).collect();
        let mut figures = self.figures.read(&object, &listed).await?;
        for pod in &mut pods {
            pod.usage = figures.usage.remove(&pod.listed.uid);
        }
        Ok(Look {
            object,
            figures,
            pods,
            evicted,
        })
    }

    /// `None` if the node is short of nothing. The list of other pods may be `oldest_room` old.
    pub(super) async fn plan(
        &self,
        look: &mut Look,
        room: &RoomCache,
        oldest_room: Duration,
    ) -> Result<Option<ReliefPlan>, Failure> {
        if look.figures.shortages.is_empty() {
            return Ok(None);
        }
        let cluster = room.get(self.api, oldest_room).await?;
        let now = Timestamp::now();
        let mut budgets: BTreeMap<String, Option<BudgetList>> = BTreeMap::new();
        for pod in &mut look.pods {
            let namespace = &pod.listed.namespace;
            if !budgets.contains_key(namespace) {
                let list = objects::current_budgets(self.api, namespace).await;
                budgets.insert(namespace.clone(), list.ok());
            }
            if let Some(list) = &budgets[namespace] {
                pod.allowance = list.allowance(&pod.listed.labels, pod.scheduling.is_ready);
            }
            if Obstacle::of_pod(pod, now).is_none() {
                pod.volume_nodes = self.volume_nodes(&pod.scheduling).await;
            }
        }
        let situation = Situation {
            node: &self.name,
            now,
            rules: look.figures.rules(),
            pods: &look.pods,
            cluster: &cluster,
            refused: &self.refused,
        };
        Ok(relief::plan(situation, &look.figures.shortages))
    }

    /// These come from the API server and not from the kubelet, since an eviction names their uids.
    async fn list_pods(&self) -> Result<Vec<(ListedPod, SchedulingPod)>, Failure> {
        let everywhere = Scope::default();
        let fields = format!("spec.nodeName={}", self.name);
        let mut chunks = Chunks::<Pod>::new(self.api, &everywhere, &fields);
        let mut pods = Vec::new();
        while let Some(chunk) = chunks.next().await? {
            for (pod, json) in chunk.items {
                let scheduling = serde_json::from_str(json.get()).map_err(|error| {
                    let what = format!("sent a pod {} that cannot be read: {error}", pod.key());
                    self.api.failure(what)
                })?;
                pods.push((pod.into(), scheduling));
            }
        }
        Ok(pods)
    }

    async fn volume_nodes(&self, pod: &SchedulingPod) -> Result<Vec<NodeSelector>, Unknown> {
        let mut all = Vec::new();
        for claim in &pod.rules.claims {
            let nodes = objects::volume_nodes(self.api, &pod.id.namespace, claim).await;
            all.extend(nodes.map_err(|why| {
                Unknown::because(format!(
                    "the volume of its claim {claim} could not be read: {why}"
                ))
            })?);
        }
        Ok(all)
    }
}
