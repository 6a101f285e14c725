//! Asks each node's kubelet once. The API server does not throttle its proxy, so we do.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use evictcast_formats::agent_status::AgentStatus;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::node::NodeObject;
use evictcast_net::agent::{AgentError, AgentPod};
use evictcast_net::cluster::api::Api;
use evictcast_net::cluster::chunks::Scope;
use evictcast_net::cluster::objects;
use evictcast_net::cluster::proxy::{NODES_PROXY, ask_kubelet};
use evictcast_net::kubelet::{CONFIGZ, KubeletError, PODS};
use futures_util::{StreamExt, stream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;

use super::judge::JudgedNode;
use super::reading::{Answers, ReadFault, ask_summary};
use super::workloads::Workloads;
use super::{Options, Overview, StandIns, objects_only};

use crate::nodes::overview::{SweepGap, sort_worst_first};

/// How many nodes are asked at once. Each has one request under way.
const IN_FLIGHT: usize = 12;
/// A node that has taken this long gives its place to the next, so that it holds up no other.
const PATIENCE: Duration = Duration::from_secs(2);
/// The most nodes under way, slow ones included.
const MOST_WAITING: usize = 64;
/// A role can name some nodes. After this many refusals and no answer, it is taken to name none.
const REFUSALS: usize = 10;

/// Stops us from asking on, once a permission is plainly missing.
#[derive(Default)]
struct Permission {
    refusals: Cell<usize>,
    is_granted: Cell<bool>,
}

impl Permission {
    fn is_missing(&self) -> bool {
        self.refusals.get() >= REFUSALS && !self.is_granted.get()
    }

    fn note(&self, was_refused: bool) {
        if was_refused {
            self.refusals.update(|refusals| refusals + 1);
        } else {
            self.is_granted.set(true);
        }
    }
}

struct Sweep<'a> {
    api: &'a Api,
    options: &'a Arc<Options>,
    stand_ins: &'a StandIns,
    /// By node.
    agents: BTreeMap<String, AgentPod>,
    places: Semaphore,
    /// Answers are parsed beside the requests, one node at a time.
    parser: Semaphore,
    node_proxy: Permission,
    way_to_agents: Permission,
}

pub(super) async fn run(
    api: &Api,
    mut nodes: Vec<NodeObject>,
    stand_ins: StandIns,
    options: &Arc<Options>,
) -> Result<Overview, Failure> {
    let catch = |kind| signal(kind).map_err(Failure::no_signal_handler);
    let mut interrupt = catch(SignalKind::interrupt())?;
    let mut terminate = catch(SignalKind::terminate())?;
    // Those that may hang come last.
    nodes.sort_by_key(NodeObject::is_not_ready);
    let nodes: Vec<_> = nodes.into_iter().map(Arc::new).collect();
    let results = RefCell::new(BTreeMap::new());
    let workloads = RefCell::new(Workloads::default());
    let mut gaps = Vec::new();

    let work = async {
        let agents = objects::agents(api, None).await.unwrap_or_else(|_| {
            gaps.push(SweepGap::AgentsNotListed);
            BTreeMap::new()
        });
        let places = Semaphore::new(IN_FLIGHT);
        let parser = Semaphore::new(1);
        let sweep = Sweep {
            api,
            options,
            stand_ins: &stand_ins,
            agents,
            places,
            parser,
            node_proxy: Permission::default(),
            way_to_agents: Permission::default(),
        };
        let read = async |node: &Arc<NodeObject>| {
            let (result, risks) = sweep.read(node).await;
            workloads.borrow_mut().merge(risks);
            let mut results = results.borrow_mut();
            results.insert(node.metadata.name.clone(), result);
            api.progress.set(format!(
                "Asked {} of {} nodes. Ctrl-C shows what is known so far.",
                results.len(),
                nodes.len()
            ));
        };
        stream::iter(&nodes)
            .for_each_concurrent(MOST_WAITING, read)
            .await;
        let scope = Scope {
            namespace: options.namespace.clone(),
            selector: None,
        };
        if let Err(failure) = objects_only::add(api, &scope, &results, &workloads).await {
            gaps.push(SweepGap::PodsNotListed(failure));
        }
    };
    let was_interrupted = tokio::select! {
        () = work => false,
        _ = interrupt.recv() => true,
        _ = terminate.recv() => true,
    };

    let mut results = results.take();
    let mut judged = Vec::new();
    for node in &nodes {
        let result = results.remove(&node.metadata.name);
        judged.push(result.unwrap_or_else(|| JudgedNode::unread(node, ReadFault::Interrupted)));
    }
    sort_worst_first(&mut judged);
    Ok(Overview {
        server: api.server.clone(),
        taken: SystemTime::now(),
        nodes: judged,
        at_risk: workloads.take().at_risk(options.namespace.as_deref()),
        gaps,
        was_interrupted,
        lost_login: api.lost_login(),
        is_what_if: options.overrides.is_what_if(),
        recent_losses: None,
    })
}

impl Sweep<'_> {
    async fn read(&self, node: &Arc<NodeObject>) -> (JudgedNode, Workloads) {
        let mut place = self.places.acquire().await.ok();
        let give_way = async {
            tokio::time::sleep(PATIENCE).await;
            place = None;
            std::future::pending().await
        };
        let ask = async { Ok((self.ask(node).await?, self.ask_agent(node).await)) };
        let answers = tokio::select! { answers = ask => answers, never = give_way => never };
        let failed = |fault| (JudgedNode::unread(node, fault), Workloads::default());
        let (answers, agent) = match (answers, self.stand_ins.by_node.get(&node.metadata.name)) {
            (Ok(answers), _) => answers,
            (Err(KubeletError::ProxyForbidden(_)), Some(Ok(scraped))) => {
                let pods = objects::pods_on(self.api, &node.metadata.name).await.ok();
                let agent = self.ask_agent(node).await;
                return JudgedNode::of_scraped(
                    node,
                    scraped.clone(),
                    pods,
                    agent.as_ref(),
                    self.options,
                );
            }
            (Err(KubeletError::ProxyForbidden(_)), Some(Err(why))) => {
                return failed(why.clone().into());
            }
            (Err(error), _) => return failed(ReadFault::Kubelet(error)),
        };
        let _turn = self.parser.acquire().await;
        let node = Arc::clone(node);
        let options = Arc::clone(self.options);
        let judge = move || JudgedNode::judge(&node, answers, agent.as_ref(), &options);
        let judged = tokio::task::spawn_blocking(judge).await;
        judged.unwrap_or_else(|error| failed(Unknown::unreadable(error).into()))
    }

    async fn ask(&self, node: &NodeObject) -> Result<Answers, KubeletError> {
        if let Some(why) = node.why_unsupported() {
            return Err(KubeletError::Unsupported(why));
        }
        if self.node_proxy.is_missing() || self.stand_ins.are_preferred {
            return Err(KubeletError::ProxyForbidden(NODES_PROXY));
        }
        let summary = ask_summary(self.api, node).await;
        self.node_proxy
            .note(matches!(summary, Err(KubeletError::ProxyForbidden(_))));
        Ok(Answers {
            summary: summary?,
            configz: ask_kubelet(self.api, node, CONFIGZ).await,
            pods: ask_kubelet(self.api, node, PODS).await,
        })
    }

    async fn ask_agent(&self, node: &NodeObject) -> Option<Result<AgentStatus, AgentError>> {
        let agent = self.agents.get(&node.metadata.name)?;
        if self.way_to_agents.is_missing() {
            return Some(Err(agent.forbidden()));
        }
        let status = agent.status(self.api).await;
        self.way_to_agents
            .note(status.as_ref().is_err_and(AgentError::is_forbidden));
        Some(status)
    }
}
