//! Reads a cluster's nodes through the API server, within one limit on requests.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use evictcast_cluster::nodes::reading::{self, Answers, NodeReading};
use evictcast_cluster::nodes::{Options, still_there};
use evictcast_formats::agent_status::AgentStatus;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::program;
use evictcast_formats::base::text::{sentence, span};
use evictcast_formats::kube::event::EventObject;
use evictcast_formats::kube::node::NodeObject;
use evictcast_net::agent::AgentPod;
use evictcast_net::cluster::api::Api;
use evictcast_net::cluster::chunks::{Chunks, Scope};
use evictcast_net::cluster::proxy::{NODES_PROXY, ask_kubelet};
use evictcast_net::cluster::{Cluster, objects};
use evictcast_net::kubelet::{CONFIGZ, KubeletError, PODS};
use evictcast_node::model::agent_view;
use evictcast_signals::Signal;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hyper::body::Bytes;
use jiff::Timestamp;

use super::live::{LiveNode, Read};
pub(crate) use super::past::LazyPrometheus;
use super::schedule::{HOT_NODES, HOT_PERIOD, LEAST_PERIOD, OPEN_PERIOD, Schedule};
use super::{TICK, past, questions, spawn};
use crate::top::board::{Board, SharedBoard};

/// For how long a kubelet's settings are taken to hold.
const SETTINGS_PERIOD: Duration = Duration::from_mins(5);
/// For how long a node's agent is asked instead of a kubelet that may not be asked.
const REFUSAL_PERIOD: Duration = Duration::from_mins(1);
/// A list of many nodes is large, so there is at least this long between lists for each node.
const LIST_PERIOD_PER_NODE: Duration = Duration::from_millis(100);
const LEAST_LIST_PERIOD: Duration = Duration::from_mins(1);
/// After a failure, a list tells whether the API server is away, and then whether it is back.
const RETRY_PERIOD: Duration = Duration::from_secs(10);

pub(crate) struct ClusterSource {
    pub cluster: Cluster,
    pub options: Options,
    /// In requests a second. It is the limit that `cluster` has.
    pub rate: u32,
    pub prometheus: LazyPrometheus,
}

/// It fails if the nodes cannot be listed at the start. Later failures go on the board.
pub(crate) fn start(source: ClusterSource, board: &SharedBoard) -> Result<(), Failure> {
    let ClusterSource {
        cluster,
        options,
        rate,
        prometheus,
    } = source;
    let nodes = cluster.wait(evictcast_cluster::nodes::list(&cluster.api, &options))?;
    board.lock().pace = Some(format!(
        "It makes at most {rate} requests a second. The open node is asked every {}, and the \
         {HOT_NODES} in most danger every {}. The others take turns, {} apart at the least.",
        span(OPEN_PERIOD),
        span(HOT_PERIOD),
        span(LEAST_PERIOD)
    ));

    let for_past = (
        cluster.for_another_thread(),
        prometheus.clone(),
        board.clone(),
    );
    let for_questions = (cluster.for_another_thread(), board.clone());
    spawn(move || questions::answer_all(&for_questions.0, &prometheus, &for_questions.1))?;
    let board = board.clone();
    spawn(move || {
        let feed = Feed {
            api: &cluster.api,
            options: &options,
            board: &board,
            rate,
            schedule: RefCell::default(),
            remembered: RefCell::default(),
            has_read_failed: Cell::new(false),
        };
        feed.adopt(nodes);
        cluster.wait(async {
            tokio::join!(feed.read_nodes(), async {
                // A node's past comes from its agent if it has one, so the agents are found first.
                feed.find_agents().await;
                let (cluster, prometheus, board) = for_past;
                if let Err(failure) = spawn(move || past::fetch_all(&cluster, &prometheus, &board))
                {
                    feed.board.lock().notice = Some(sentence(failure));
                }
                feed.keep_listing().await;
            })
        });
    })
}

struct Feed<'a> {
    api: &'a Api,
    options: &'a Options,
    board: &'a SharedBoard,
    rate: u32,
    schedule: RefCell<Schedule>,
    /// By node. A read takes its node's out, and puts it back.
    remembered: RefCell<BTreeMap<String, Remembered>>,
    has_read_failed: Cell<bool>,
}

#[derive(Default)]
struct Remembered {
    live: LiveNode,
    configz: Option<(Instant, Bytes)>,
    refused: Option<Instant>,
}

/// One node whose turn has come.
struct Visit {
    object: Arc<NodeObject>,
    agent: Option<AgentPod>,
    remembered: Remembered,
    with_orders: bool,
    /// When the summary came.
    arrived: Timestamp,
    /// Whether a request after the summary failed, as by taking until the timeout.
    is_incomplete: bool,
}

impl Visit {
    fn kept_configz(&self) -> Option<Bytes> {
        let (asked, configz) = self.remembered.configz.as_ref()?;
        (asked.elapsed() < SETTINGS_PERIOD).then(|| configz.clone())
    }

    fn requests(&self) -> u32 {
        2 + u32::from(self.kept_configz().is_none()) + u32::from(self.agent.is_some())
    }
}

/// A starved kubelet is the likeliest to fail a read, so a node in trouble stays among them if it
/// does. Such nodes get only half of the places, though.
fn hot_nodes(board: &Board) -> Vec<String> {
    let mut hot = Vec::new();
    let mut failing = 0;
    for (name, row) in board.worst_first() {
        let Some(state) = &row.state else { continue };
        if row.failure.is_some() {
            if !state.standing.verdict.is_about_load() || failing == HOT_NODES / 2 {
                continue;
            }
            failing += 1;
        }
        hot.push(name.to_owned());
        if hot.len() == HOT_NODES {
            break;
        }
    }
    hot
}

impl Feed<'_> {
    fn adopt(&self, nodes: Vec<NodeObject>) {
        let mut board = self.board.lock();
        let mut schedule = self.schedule.borrow_mut();
        let names: BTreeSet<String> = nodes.iter().map(|it| it.metadata.name.clone()).collect();
        board.nodes.retain(|name, _| names.contains(name));
        schedule.retain(|name| names.contains(name));
        self.remembered
            .borrow_mut()
            .retain(|name, _| names.contains(name));

        let now = Timestamp::now();
        let reported = |node: &NodeObject| {
            let troubles: Vec<String> = node.troubles().iter().map(ToString::to_string).collect();
            (troubles, node.page_condition().is_up(now))
        };
        for node in nodes {
            let row = board.row(&node.metadata.name);
            let before = row.object.as_deref().map(reported).unwrap_or_default();
            schedule.add(
                &node.metadata.name,
                reported(&node) != before && !node.is_not_ready(),
            );
            row.object = Some(Arc::new(node));
        }
    }

    async fn find_agents(&self) {
        // An agent's forecast holds only for the node's real thresholds.
        let overrides = &self.options.overrides;
        if overrides.is_what_if() {
            return;
        }
        // Without the right to find them, the nodes get our own forecast, and their screens say so.
        let only = self.options.names.first().map(String::as_str);
        let found = objects::agents(self.api, only).await;
        let mut board = self.board.lock();
        board.has_agent_search_failed = found.is_err();
        if let Ok(mut agents) = found {
            for (name, row) in &mut board.nodes {
                row.agent = agents.remove(name);
            }
        }
    }

    /// An evicted pod may be deleted before its node is asked again, and leaves only an Event.
    async fn find_evictions(&self) {
        let add = |event: EventObject| {
            let mut board = self.board.lock();
            // The node may have left the cluster since.
            let is_whole_cluster = self.options.names.is_empty() && self.options.selector.is_none();
            if let Some(node) = event
                .node()
                .filter(|it| is_whole_cluster || board.nodes.contains_key(it))
            {
                let now = board.now();
                board.deaths.add_event(&node, &event, now);
            }
        };
        let everywhere = Scope::default();
        let listed = Chunks::new(self.api, &everywhere, "reason=Evicted")
            .for_each(add)
            .await;
        self.board.lock().deaths.gap = listed.err().map(|_| "Events could not be read".to_owned());
    }

    async fn keep_listing(&self) {
        self.find_evictions().await;
        let mut is_away = false;
        loop {
            let count = u32::try_from(self.board.lock().nodes.len()).unwrap_or(u32::MAX);
            let due = Instant::now() + LEAST_LIST_PERIOD.max(LIST_PERIOD_PER_NODE * count);
            while Instant::now() < due {
                tokio::time::sleep(RETRY_PERIOD).await;
                if is_away
                    || (self.has_read_failed.take() && self.api.get("/version").await.is_err())
                {
                    break;
                }
            }
            match still_there(self.api, self.options).await {
                Ok(nodes) => {
                    if std::mem::take(&mut is_away) {
                        self.board.lock().notice = None;
                    }
                    self.adopt(nodes);
                    self.find_agents().await;
                    self.find_evictions().await;
                }
                Err(failure) => {
                    is_away = true;
                    self.board.lock().notice = Some(format!("Trying again: {failure}."));
                }
            }
        }
    }

    /// The limiter alone would keep the rate, but reads would then queue for it and grow old. So
    /// each starts only once the requests of the one before have had their time.
    async fn read_nodes(&self) {
        let mut reads = FuturesUnordered::new();
        let mut next_start = Instant::now();
        loop {
            let now = Instant::now();
            if now >= next_start {
                next_start = now + TICK;
                if let Some(visit) = self.next_visit(now) {
                    next_start = now + Duration::from_secs(1) * visit.requests() / self.rate;
                    reads.push(self.visit(visit));
                }
            }
            tokio::select! {
                Some(()) = reads.next() => {}
                () = tokio::time::sleep_until(next_start.into()) => {}
            }
        }
    }

    fn next_visit(&self, now: Instant) -> Option<Visit> {
        let board = self.board.lock();
        let hot = hot_nodes(&board);
        let name = self
            .schedule
            .borrow_mut()
            .next(now, board.open.as_deref(), &hot)?;
        let row = board.nodes.get(&name)?;
        Some(Visit {
            object: row.object.clone()?,
            agent: row.agent.clone(),
            remembered: self
                .remembered
                .borrow_mut()
                .remove(&name)
                .unwrap_or_default(),
            with_orders: board.is_open(&name)
                || hot.contains(&name)
                || board.nodes.len() <= HOT_NODES,
            arrived: Timestamp::now(),
            is_incomplete: false,
        })
    }

    async fn visit(&self, mut visit: Visit) {
        let name = visit.object.metadata.name.clone();
        let result = self.read(&mut visit).await;
        self.schedule
            .borrow_mut()
            .finish(&name, result.is_err() || visit.is_incomplete);
        self.remembered
            .borrow_mut()
            .insert(name.clone(), visit.remembered);
        let Err(error) = result else { return };

        let mut words = error.to_string();
        match error {
            KubeletError::ProxyForbidden(_) => {
                words += &format!("; `{} nodes` can answer from Prometheus", program::name());
            }
            KubeletError::Unsupported(_) => {}
            _ => self.has_read_failed.set(true),
        }
        if let Some(row) = self.board.lock().nodes.get_mut(&name) {
            row.failure = Some(words);
        }
    }

    async fn read(&self, visit: &mut Visit) -> Result<(), KubeletError> {
        let answers = self.ask_kubelet(visit).await;
        let mut agent = None;
        if let Some(pod) = &visit.agent
            && matches!(answers, Ok(_) | Err(KubeletError::ProxyForbidden(_)))
        {
            let status = pod.status(self.api).await.ok();
            agent = status.filter(|status| !status.is_stale(Timestamp::now()));
        }
        match (answers, &agent) {
            (Ok(answers), _) => self.show_kubelets(visit, answers, agent.as_ref()),
            (Err(refusal), Some(status)) => self.show_agents(visit, status, refusal),
            (Err(error), None) => Err(error),
        }
    }

    async fn ask_kubelet(&self, visit: &mut Visit) -> Result<Answers, KubeletError> {
        let was_refused = visit
            .remembered
            .refused
            .is_some_and(|at| at.elapsed() < REFUSAL_PERIOD);
        if was_refused && visit.agent.is_some() {
            return Err(KubeletError::ProxyForbidden(NODES_PROXY));
        }
        let summary = reading::ask_summary(self.api, &visit.object).await;
        if let Err(error) = &summary {
            // A kubelet that was away may come back with other settings.
            visit.remembered.configz = None;
            if matches!(error, KubeletError::ProxyForbidden(_)) {
                visit.remembered.refused = Some(Instant::now());
            }
        }
        let summary = summary?;
        visit.arrived = Timestamp::now();
        let configz = match visit.kept_configz() {
            Some(kept) => Ok(kept),
            None => self.ask_configz(visit).await,
        };
        let pods = ask_kubelet(self.api, &visit.object, PODS).await;
        visit.is_incomplete = configz.is_err() || pods.is_err();
        Ok(Answers {
            summary,
            configz,
            pods,
        })
    }

    /// A kubelet that has not been away still has the settings that it last gave.
    async fn ask_configz(&self, visit: &mut Visit) -> Result<Bytes, KubeletError> {
        let answer = ask_kubelet(self.api, &visit.object, CONFIGZ).await;
        let kept = &mut visit.remembered.configz;
        if let Ok(configz) = &answer {
            // A copy lets the connection's larger buffer go.
            *kept = Some((Instant::now(), Bytes::copy_from_slice(configz)));
        }
        answer.or_else(|error| {
            kept.as_ref()
                .map(|(_, configz)| configz.clone())
                .ok_or(error)
        })
    }

    fn show_kubelets(
        &self,
        visit: &mut Visit,
        answers: Answers,
        agent: Option<&AgentStatus>,
    ) -> Result<(), KubeletError> {
        let reading = NodeReading::of(&visit.object, answers, self.options)?;
        let gap = reading.fault().map(|it| it.to_string());
        let summary = reading.summary.as_ref();
        let pods = summary.and_then(|summary| Ok((summary, reading.listed.as_deref()?)));
        let read = Read {
            snapshot: reading.snapshot,
            arrived: visit.arrived,
            measured: summary
                .ok()
                .and_then(|it| it.measured.get(&Signal::Memory).copied()),
            pods: pods.map_err(ToString::to_string),
            agent,
            gap,
            with_orders: visit.with_orders,
        };
        visit
            .remembered
            .live
            .show(self.board, &visit.object.metadata.name, read);
        Ok(())
    }

    /// For a user who may ask the agent, and not the kubelet.
    fn show_agents(
        &self,
        visit: &mut Visit,
        status: &AgentStatus,
        refusal: KubeletError,
    ) -> Result<(), KubeletError> {
        let Ok(mut snapshot) = agent_view::snapshot(status, &self.options.silence) else {
            return Err(refusal);
        };
        Arc::make_mut(&mut snapshot.node).reported_troubles = visit.object.troubles();
        let read = Read {
            snapshot,
            arrived: Timestamp::now(),
            measured: None,
            pods: Err(refusal.to_string()),
            agent: Some(status),
            gap: None,
            with_orders: false,
        };
        visit
            .remembered
            .live
            .show(self.board, &visit.object.metadata.name, read);
        Ok(())
    }
}
