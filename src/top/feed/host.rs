//! Reads one node without a cluster: this machine, or a kubelet or an agent that the user names.

use std::sync::Arc;
use std::time::{Duration, Instant};

use evictcast_formats::agent_status::AgentStatus;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::program;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::summary::Summary;
use evictcast_history::why::Sources;
use evictcast_net::agent::{AgentClient, AgentError};
use evictcast_net::http::Access;
use evictcast_net::http::url::Url;
use evictcast_node::findings::FindingId;
use evictcast_node::model::agent_view;
use evictcast_node::model::node::Node;
use evictcast_node::model::snapshot::Snapshot;
use evictcast_node::model::thrashing::Thrashing;
use evictcast_signals::Signal;
use jiff::Timestamp;

use super::live::{LiveNode, Read};
use super::schedule::OPEN_PERIOD;
use super::{TICK, questions, spawn};
use crate::cli::source::{Need, Source};
use crate::top::board::{Past, Question, SharedBoard};

/// Finding the kubelet and its settings walks every process of the host.
const DISCOVERY_PERIOD: Duration = Duration::from_secs(30);

pub(crate) struct HostSource {
    pub source: Source,
    pub agent: AgentChoice,
    pub silence: Vec<FindingId>,
}

pub(crate) enum AgentChoice {
    /// Its node is the one that is shown, wherever that is.
    Given(Url),
    /// It is asked only if a kubelet runs on this machine.
    IfOnNode(Url),
    None,
}

struct Feed {
    source: Source,
    silence: Vec<FindingId>,
    agent_url: Option<Url>,
    agent: Option<AgentClient>,
    /// With when it was discovered. `None` if the agent alone tells of the node.
    node: Option<(Instant, Arc<Node>)>,
    name: String,
    began: Instant,
    thrashing: Thrashing,
    live: LiveNode,
    listed: Vec<ListedPod>,
}

/// Gives the node's name.
pub(crate) fn start(host: HostSource, board: &SharedBoard) -> Result<String, Failure> {
    let HostSource {
        source,
        agent,
        silence,
    } = host;
    let client = |url: &Url| AgentClient::new(Access::plain(url.clone()));
    let (name, node, agent_url) = if let AgentChoice::Given(url) = agent {
        let status = client(&url).status();
        let status = status.map_err(|why| Failure::Environment(format!("--agent-url: {why}")))?;
        (status.host.name, None, Some(url))
    } else {
        let node = source.node(Need::Settings)?;
        source.overrides().check(node.policy())?;
        let is_node = source.is_live_host(&node) && node.has_running_kubelet();
        let url = match agent {
            AgentChoice::IfOnNode(url) if is_node => Some(url),
            _ => None,
        };
        (
            source.machine(&node).name,
            Some((Instant::now(), Arc::new(node))),
            url,
        )
    };
    let name = name.unwrap_or("this node".to_owned());
    board.lock().row(&name);

    let mut feed = Feed {
        source,
        silence,
        agent: agent_url.as_ref().map(client),
        agent_url,
        node,
        name: name.clone(),
        began: Instant::now(),
        thrashing: Thrashing::default(),
        live: LiveNode::default(),
        listed: Vec::new(),
    };
    let board = board.clone();
    spawn(move || feed.run(&board))?;
    Ok(name)
}

impl Feed {
    fn run(&mut self, board: &SharedBoard) {
        self.add_past(board);
        loop {
            let began = Instant::now();
            if let Err(why) = self.read(board) {
                board.lock().row(&self.name).failure = Some(why);
            }
            while began.elapsed() < OPEN_PERIOD {
                std::thread::sleep(TICK);
                let question = board.lock().open_question();
                if let Some(question) = question {
                    let text = self.answer(&question);
                    board.lock().answer(&question, &text);
                }
            }
        }
    }

    fn add_past(&self, board: &SharedBoard) {
        let history = self.agent.as_ref().and_then(|agent| agent.history().ok());
        let mut board = board.lock();
        let row = board.row(&self.name);
        row.past = Past::Nowhere("no agent gave a past".to_owned());
        if let Some(trail) = history {
            row.trail = trail;
            row.past = Past::Agent;
        }
    }

    fn read(&mut self, board: &SharedBoard) -> Result<(), String> {
        self.source.forget_summary();
        let status = self.agent.as_ref().map(|agent| match agent.status() {
            Ok(status) if status.is_stale(Timestamp::now()) => Err(AgentError::Stale),
            answer => answer,
        });
        let snapshot = match &status {
            Some(Err(why)) if self.node.is_none() => return Err(why.to_string()),
            Some(Ok(status)) if self.node.is_none() => {
                agent_view::snapshot(status, &self.silence).map_err(|why| why.to_string())?
            }
            _ => self.measure().map_err(|why| why.to_string())?,
        };
        let status: Option<AgentStatus> = status.and_then(Result::ok);
        self.add_deaths(board, status.is_some());

        let pods = self.read_pods();
        let is_kubelets = self.node.is_some() && !self.source.is_live_host(&snapshot.node);
        let measured = match self.source.summary() {
            Ok(summary) if is_kubelets => summary.measured.get(&Signal::Memory).copied(),
            _ => None,
        };
        let pods = pods.as_ref().map(|summary| (summary, &self.listed[..]));
        let read = Read {
            snapshot,
            arrived: Timestamp::now(),
            measured,
            pods: pods.map_err(Clone::clone),
            agent: status.as_ref(),
            gap: None,
            with_orders: true,
        };
        self.live.show(board, &self.name, read);
        Ok(())
    }

    fn measure(&mut self) -> Result<Snapshot, Failure> {
        let node = match &self.node {
            Some((found, node)) if found.elapsed() < DISCOVERY_PERIOD => Arc::clone(node),
            _ => {
                let node = Arc::new(self.source.node(Need::Settings)?);
                self.node = Some((Instant::now(), Arc::clone(&node)));
                node
            }
        };
        let (measurement, taken) = self.source.sample(&node);
        let mut snapshot = Snapshot::first(node, measurement, taken, &self.silence);
        if self.source.is_live_host(&snapshot.node) {
            let stalls = snapshot.node.stalls(&self.source.host);
            self.thrashing.observe(self.began.elapsed(), stalls);
            snapshot.thrashing = self.thrashing.clone();
        }
        Ok(snapshot)
    }

    fn read_pods(&mut self) -> Result<Summary, String> {
        let Some(mut kubelet) = self.source.kubelet() else {
            return Err("they need --kubelet-url".to_owned());
        };
        self.listed = kubelet.pods().map_err(|why| why.to_string())?;
        self.source.summary().cloned().map_err(ToString::to_string)
    }

    fn add_deaths(&self, board: &SharedBoard, has_agent: bool) {
        let list = self
            .agent
            .as_ref()
            .filter(|_| has_agent)
            .and_then(|it| it.deaths().ok());
        let mut board = board.lock();
        let now = board.now();
        let has_source =
            list.as_ref().is_some_and(|it| it.since.is_some()) || self.source.kubelet().is_some();
        board.deaths.gap = (!has_source).then(|| "they need --kubelet-url".to_owned());
        for death in list.iter().flat_map(|it| &it.deaths) {
            board.deaths.add_death(&self.name, death, now);
        }
    }

    fn answer(&self, question: &Question) -> String {
        match question {
            Question::Why(death) => {
                let agent = self
                    .agent_url
                    .clone()
                    .map(|url| AgentClient::new(Access::plain(url)));
                let sources = Sources {
                    pods: self.listed.clone(),
                    agents: Vec::from_iter(agent),
                    ..Sources::default()
                };
                questions::explain(death, sources)
            }
            Question::ReliefPlan(node) => format!(
                "A plan needs the cluster's budgets and its other nodes. With a kubeconfig, run \
                 `{} relieve {node}`.",
                program::name()
            ),
        }
    }
}
