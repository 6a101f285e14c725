//! What a node is short of, and what its pods use. An agent knows that best. Without one, the
//! kubelet is watched for a while.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use evictcast_formats::agent_status::AgentStatus;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::text::span;
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::kubelet_answers::KubeletAnswers;
use evictcast_formats::kube::node::NodeObject;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::summary::Summary;
use evictcast_net::agent::AgentPod;
use evictcast_net::cluster::api::Api;
use evictcast_net::cluster::proxy::ask_kubelet;
use evictcast_net::kubelet::{CONFIGZ, SUMMARY, parse_configz, parse_summary};
use evictcast_node::discover::reported::{self, Reports};
use evictcast_node::discover::settings::Overrides;
use evictcast_node::model::agent_view;
use evictcast_node::model::node::{KubeletRoute, Node};
use evictcast_node::model::snapshot::Snapshot;
use evictcast_node::model::verdict::unread_signal;
use evictcast_node::pods::active;
use evictcast_node::relief::shortage::NodeShortage;
use evictcast_node::relief::watched::Watched;
use evictcast_signals::{Layout, PodRules, PodUsage, Signal};

/// An agent that is younger than this may not yet have a forecast for a fall that is under way.
const AGENT_WARM_UP: Duration = Duration::from_mins(10);
/// An older status is that of an agent whose sampling has stopped.
const OLDEST_STATUS: Duration = Duration::from_mins(2);

pub(super) struct NodeFigures {
    pub snapshot: Snapshot,
    pub shortages: Vec<NodeShortage>,
    /// By the uid that the kubelet knows a pod by.
    pub usage: BTreeMap<String, PodUsage>,
    /// Set if the kubelet was watched, and no agent's forecast was to be had.
    pub watched_for: Option<Duration>,
    /// How much of each signal went each second while it was watched.
    pub watched_rates: BTreeMap<Signal, f64>,
    pub notes: Vec<String>,
}

impl NodeFigures {
    pub(super) fn rules(&self) -> PodRules {
        let node = &self.snapshot.node;
        PodRules::new(node.policy(), node.layout.unwrap_or(Layout::Single))
    }

    /// `None` if the agent's word alone is not enough.
    fn of_agent(status: &AgentStatus) -> Option<Self> {
        let snapshot = agent_view::snapshot(status, &[]).ok()?;
        let is_stale = snapshot
            .taken
            .elapsed()
            .is_ok_and(|age| age > OLDEST_STATUS);
        let cause_of = |signal| status.cause_of(signal).cloned();
        let shortages = NodeShortage::all(&snapshot.sample, &snapshot.assessment, cause_of);
        let usage = if shortages.is_empty() {
            let uptime = Duration::from_secs(status.agent.as_ref()?.uptime_seconds);
            let is_paging = snapshot.assessment.soonest_page().is_some();
            (uptime >= AGENT_WARM_UP || is_paging).then(BTreeMap::new)?
        } else {
            status.pod_usage.clone()?
        };
        let figures = Self {
            snapshot,
            shortages,
            usage,
            watched_for: None,
            watched_rates: BTreeMap::new(),
            notes: Vec::new(),
        };
        (!is_stale && figures.gap().is_none()).then_some(figures)
    }

    /// What keeps us from knowing that the node is short of nothing else.
    fn gap(&self) -> Option<String> {
        let Snapshot {
            node,
            sample,
            assessment,
            ..
        } = &self.snapshot;
        if let Some(why) = node.policy().doubt() {
            return Some(format!("its thresholds are unknown: {why}"));
        }
        let (signal, why) = unread_signal(sample, assessment)?;
        let gap = format!("{signal} is unknown: {why}");
        self.shortages.is_empty().then_some(gap)
    }
}

pub(super) struct FigureSource<'a> {
    api: &'a Api,
    agent: Option<AgentPod>,
    window: Duration,
    /// The first two summaries of the watch. A later look compares with these, so it need not
    /// wait.
    earlier: Option<[Summary; 2]>,
}

impl<'a> FigureSource<'a> {
    pub(super) fn new(api: &'a Api, agent: Option<AgentPod>, window: Duration) -> Self {
        Self {
            api,
            agent,
            window,
            earlier: None,
        }
    }

    /// Makes the next look watch afresh.
    pub(super) fn forget(&mut self) {
        self.earlier = None;
    }

    pub(super) async fn read(
        &mut self,
        node: &NodeObject,
        pods: &[ListedPod],
    ) -> Result<NodeFigures, Failure> {
        let mut agents_fault = None;
        let mut status = None;
        if let Some(agent) = &self.agent {
            match agent.status(self.api).await {
                Ok(answer) => status = Some(answer),
                Err(why) => agents_fault = Some(format!("Its agent did not answer: {why}.")),
            }
        }
        if let Some(figures) = status.as_ref().and_then(NodeFigures::of_agent) {
            return Ok(figures);
        }

        let from_kubelet = self.ask_kubelet(node, pods, status.as_ref()).await;
        let why = match from_kubelet {
            Ok(mut figures) => match figures.gap() {
                None => {
                    figures.notes.extend(agents_fault);
                    return Ok(figures);
                }
                Some(gap) => gap,
            },
            Err(why) => why.to_string(),
        };
        let mut message = format!("{} could not be read: {why}.", node.metadata.name);
        if status.is_some() {
            message += " Its agent does not know enough either.";
        } else if let Some(fault) = agents_fault {
            message += &format!(" {fault}");
        }
        Err(Failure::Environment(message))
    }

    async fn ask_kubelet(
        &mut self,
        object: &NodeObject,
        pods: &[ListedPod],
        agent: Option<&AgentStatus>,
    ) -> Result<NodeFigures, Unknown> {
        let configz = parse_configz(ask_kubelet(self.api, object, CONFIGZ).await?)?;
        let [first, middle] = match self.earlier.take() {
            Some(earlier) => earlier,
            None => self.watch(object).await?,
        };
        let last = self.summary(object).await?;
        let reports = Reports {
            route: KubeletRoute::ApiServer {
                node: object.metadata.name.clone(),
            },
            object: Some(object),
            answers: KubeletAnswers {
                version: object.version(),
                ..KubeletAnswers::of_configz(Ok(configz))
            },
            summary: Ok(&last),
        };
        let node = Node::of_reports(reports, &Overrides::default());
        let sample = reported::sample(Ok(&last));
        let mut figures = NodeFigures {
            snapshot: Snapshot::first(node.into(), sample.into(), SystemTime::now(), &[]),
            shortages: Vec::new(),
            usage: BTreeMap::new(),
            watched_for: Some(self.window),
            watched_rates: BTreeMap::new(),
            notes: Vec::new(),
        };
        if let Some(status) = agent
            && let Err(why) = agent_view::add_agents_knowledge(&mut figures.snapshot, status)
        {
            let note = format!("Its agent's forecast was not used, since {why}.");
            figures.notes.push(note);
        }

        let Snapshot {
            sample, assessment, ..
        } = &figures.snapshot;
        let cause_of = |signal| agent?.cause_of(signal).cloned();
        let pods = active(pods, &last);
        let watched = Watched {
            summaries: [&first, &middle, &last],
            rules: figures.rules(),
            assessment,
            pods: &pods,
        };
        figures.shortages = watched.shortages(NodeShortage::all(sample, assessment, cause_of));
        for &signal in Signal::ALL {
            figures
                .watched_rates
                .insert(signal, watched.rate_of(signal));
        }
        for pod in pods {
            if let Some(usage) = pod.usage {
                figures.usage.insert(pod.listed.uid.clone(), usage);
            }
        }
        self.earlier = Some([first, middle]);
        Ok(figures)
    }

    async fn watch(&self, node: &NodeObject) -> Result<[Summary; 2], Unknown> {
        let first = self.summary(node).await?;
        self.api.progress.set(format!(
            "Watching the kubelet for {}, to see what grows.",
            span(self.window)
        ));
        tokio::time::sleep(self.window / 2).await;
        let middle = self.summary(node).await?;
        tokio::time::sleep(self.window / 2).await;
        Ok([first, middle])
    }

    async fn summary(&self, node: &NodeObject) -> Result<Summary, Unknown> {
        Ok(parse_summary(&ask_kubelet(self.api, node, SUMMARY).await?)?)
    }
}
