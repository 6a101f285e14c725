//! Asks each node's kubelet once. The API server does not throttle its proxy, so we do.

use std::cell::Cell;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use std::time::SystemTime;

use futures_util::StreamExt;
use futures_util::stream;
use tokio::signal::unix::SignalKind;
use tokio::signal::unix::signal;
use tokio::sync::Semaphore;

use super::Fleet;
use super::Options;
use super::judge::Answers;
use super::judge::NodeResult;
use super::objects_only;
use super::workloads::Workloads;
use evictcast_formats::agent_status::AgentStatus;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::kube::node::NodeObject;
use evictcast_net::cluster::api::Api;
use evictcast_net::cluster::objects;
use evictcast_net::cluster::proxy::ProxyFault;
use evictcast_net::cluster::proxy::ask_agent;
use evictcast_net::cluster::proxy::ask_kubelet;
use evictcast_net::kubelet::CONFIGZ;
use evictcast_net::kubelet::PODS;
use evictcast_net::kubelet::SUMMARY;
use evictcast_node::discover::reported::missing_imagefs;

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
    async fn ask<T>(
        &self,
        resource: &'static str,
        request: impl Future<Output = Result<T, ProxyFault>>,
    ) -> Result<T, ProxyFault> {
        if self.refusals.get() >= REFUSALS && !self.is_granted.get() {
            return Err(ProxyFault::Forbidden(resource));
        }
        let answer = request.await;
        match answer {
            Err(ProxyFault::Forbidden(_)) => self.refusals.update(|refusals| refusals + 1),
            Err(ProxyFault::NotAsked(_)) => {}
            _ => self.is_granted.set(true),
        }
        answer
    }
}

struct Sweep<'a> {
    api: &'a Api,
    options: &'a Arc<Options>,
    /// By node, the path of its agent's status.
    agents: BTreeMap<String, String>,
    places: Semaphore,
    /// Answers are parsed beside the requests, one node at a time.
    parser: Semaphore,
    node_proxy: Permission,
    pod_proxy: Permission,
}

pub async fn run(
    api: &Api,
    mut nodes: Vec<NodeObject>,
    options: &Arc<Options>,
) -> Result<Fleet, Failure> {
    let catch = |kind| signal(kind).map_err(Failure::no_signal_handler);
    let (mut interrupt, mut terminate) =
        (catch(SignalKind::interrupt())?, catch(SignalKind::terminate())?);
    // Those that may hang come last.
    nodes.sort_by_key(NodeObject::is_not_ready);
    let nodes = Vec::from_iter(nodes.into_iter().map(Arc::new));
    let (results, workloads) = (RefCell::new(BTreeMap::new()), RefCell::new(Workloads::default()));
    let mut notes = Vec::new();

    let work = async {
        let agents = objects::agents(api, None).await.unwrap_or_else(|_| {
            notes.push("No agent was looked for, since the pods could not be listed. So there is no forecast.".to_owned());
            BTreeMap::new()
        });
        let (places, parser) = (Semaphore::new(IN_FLIGHT), Semaphore::new(1));
        let sweep = Sweep {
            api,
            options,
            agents,
            places,
            parser,
            node_proxy: Permission::default(),
            pod_proxy: Permission::default(),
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
        stream::iter(&nodes).for_each_concurrent(MOST_WAITING, read).await;
        notes.extend(objects_only::add(api, options.namespace.clone(), &results, &workloads).await);
    };
    let was_interrupted = tokio::select! { () = work => false, _ = interrupt.recv() => true, _ = terminate.recv() => true };

    let mut results = results.take();
    let unasked =
        |node| NodeResult::unread(node, ProxyFault::Failed("the sweep was interrupted".to_owned()));
    let nodes = nodes
        .iter()
        .map(|node| results.remove(&node.metadata.name).unwrap_or_else(|| unasked(node)));
    let at_risk = workloads.take().at_risk(options.namespace.as_deref());
    let mut fleet = Fleet::new(
        &api.server,
        SystemTime::now(),
        nodes.collect(),
        at_risk,
        notes,
        was_interrupted,
    );
    fleet.is_what_if = options.overrides.config.is_some() || !options.overrides.flags.is_empty();
    Ok(fleet)
}

impl Sweep<'_> {
    async fn read(&self, node: &Arc<NodeObject>) -> (NodeResult, Workloads) {
        let mut place = self.places.acquire().await.ok();
        let give_way = async {
            tokio::time::sleep(PATIENCE).await;
            place = None;
            std::future::pending().await
        };
        let answers =
            tokio::select! { answers = self.ask(node) => answers, never = give_way => never };
        let failed = |fault| (NodeResult::unread(node, fault), Workloads::default());
        let answers = match answers {
            Ok(answers) => answers,
            Err(fault) => return failed(fault),
        };
        let _turn = self.parser.acquire().await;
        let (node, options) = (Arc::clone(node), Arc::clone(self.options));
        let judged =
            tokio::task::spawn_blocking(move || NodeResult::judge(&node, answers, &options)).await;
        judged.unwrap_or_else(|error| failed(ProxyFault::Failed(error.to_string())))
    }

    async fn ask(&self, node: &NodeObject) -> Result<Answers, ProxyFault> {
        let ask = |endpoint| ask_kubelet(self.api, node, endpoint);
        let summary = match self.node_proxy.ask("nodes/proxy", ask(SUMMARY)).await {
            // A kubelet that cannot find its imagefs says so here, and that is a finding.
            Err(ProxyFault::Failed(why)) if missing_imagefs(&why).is_some() => Err(why),
            answer => Ok(answer?),
        };
        let (configz, pods) =
            (ask(CONFIGZ).await.map_err(String::from), ask(PODS).await.map_err(String::from));
        Ok(Answers { summary, configz, pods, agent: self.ask_agent(node).await })
    }

    async fn ask_agent(&self, node: &NodeObject) -> Option<Result<AgentStatus, String>> {
        let path = self.agents.get(&node.metadata.name)?;
        Some(
            self.pod_proxy.ask("pods/proxy", ask_agent(self.api, path)).await.map_err(String::from),
        )
    }
}
