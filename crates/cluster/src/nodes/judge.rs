//! Judges one node as the agent would, and keeps only what the report needs of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use evictcast_formats::agent_status::{AgentStatus, SignalStatus};
use evictcast_formats::base::provenance::Provenance;

use evictcast_formats::kube::node::NodeObject;
use evictcast_formats::kube::pod_list::{ListedPod, evicted_by_owner};
use evictcast_formats::kube::summary::Summary;
use evictcast_net::agent::AgentError;
use evictcast_net::kubelet::KubeletError;
use evictcast_node::findings::{CheckResults, FindingId};
use evictcast_node::model::agent_view;
use evictcast_node::model::closest::Closest;
use evictcast_node::model::next_victim::{NextVictim, NodeWithPods};

use evictcast_node::model::scraped::ScrapedKubelet;
use evictcast_node::model::snapshot::Snapshot;
use evictcast_node::model::standing::Standing;
use evictcast_node::model::verdict::Verdict;
use evictcast_node::pods;

use evictcast_report::status_json;
use evictcast_signals::{Condition, Outlook, Resource, Signal, Status};

use crate::nodes::Options;
use crate::nodes::reading::{Answers, NodeReading, ReadFault, first_fault};
use crate::nodes::workloads::Workloads;

pub(super) struct JudgedNode {
    pub object: Arc<NodeObject>,
    pub verdict: Verdict,
    pub fault: Option<ReadFault>,
    /// `None` if the kubelet could not be asked.
    pub figures: Option<Figures>,
    /// How many of its pods are Failed with reason Evicted.
    pub evicted_pods: Option<usize>,
}

pub(super) struct Figures {
    pub signals: Vec<(Signal, SignalStatus)>,
    pub conditions: BTreeMap<Condition, Status>,
    pub checked: Arc<CheckResults>,
    pub closest: Option<Closest>,
    pub next_victim: NextVictim,
    pub forecast: AgentForecast,
    /// Set if the figures are from Prometheus.
    pub scrape: Option<Scrape>,
}

#[derive(Clone, Copy)]
pub(super) struct Scrape {
    pub at: SystemTime,
    pub are_thresholds_assumed: bool,
    pub unmeasured_pods: usize,
    pub assumed_priorities: usize,
}

impl Figures {
    fn of(snapshot: Snapshot, next_victim: NextVictim, forecast: AgentForecast) -> Self {
        let conditions = snapshot.assessment.conditions.iter();
        Self {
            signals: status_json::signals(&snapshot).collect(),
            conditions: conditions
                .map(|state| (state.condition, state.status))
                .collect(),
            closest: snapshot.closest(),
            checked: snapshot.checked,
            next_victim,
            forecast,
            scrape: None,
        }
    }
}

pub(super) enum AgentForecast {
    NoAgent,
    Failed(AgentError),
    /// The soonest of the agent's forecasts, if it has any.
    Given(Option<Outlook>),
}

/// What the order of eviction on one node comes to.
struct PodsAtRisk {
    next_victim: NextVictim,
    workloads: Workloads,
}

impl JudgedNode {
    pub(super) fn unread(object: &Arc<NodeObject>, fault: ReadFault) -> Self {
        Self {
            object: Arc::clone(object),
            verdict: Verdict::of_unread_node(&object.troubles()),
            fault: Some(fault),
            figures: None,
            evicted_pods: None,
        }
    }

    /// `agent` is `None` if no agent runs there.
    pub(super) fn judge(
        object: &Arc<NodeObject>,
        answers: Answers,
        agent: Option<&Result<AgentStatus, AgentError>>,
        options: &Options,
    ) -> (Self, Workloads) {
        let reading = match NodeReading::of(object, answers, options) {
            Ok(reading) => reading,
            Err(malformed) => {
                return (Self::unread(object, malformed.into()), Workloads::default());
            }
        };
        let fault = reading.fault();
        let NodeReading {
            mut snapshot,
            summary,
            listed,
        } = reading;
        let evicted_pods = listed
            .as_deref()
            .ok()
            .map(|pods| evicted_by_owner(pods).values().sum());
        let forecast = take_agents_forecast(&mut snapshot, agent);
        let mut verdict = Verdict::of_node(&snapshot);

        let mut at_risk = PodsAtRisk {
            next_victim: NextVictim::Unknown,
            workloads: Workloads::default(),
        };
        if let Ok(summary) = &summary
            && let Ok(listed) = &listed
            && snapshot.node.policy().doubt().is_none()
        {
            let agent = agent.and_then(|status| status.as_ref().ok());
            at_risk = rank_pods(&snapshot, summary, listed, agent);
        }
        if fault.is_some() {
            verdict = verdict.with_gap();
        }

        let figures = Figures::of(snapshot, at_risk.next_victim, forecast);
        let object = Arc::clone(object);
        (
            Self {
                object,
                verdict,
                fault,
                figures: Some(figures),
                evicted_pods,
            },
            at_risk.workloads,
        )
    }

    /// `pods` are the node's Pods, if the API server gave them.
    pub(super) fn of_scraped(
        object: &Arc<NodeObject>,
        scraped: ScrapedKubelet,
        pods: Option<Vec<ListedPod>>,
        agent: Option<&Result<AgentStatus, AgentError>>,
        options: &Options,
    ) -> (Self, Workloads) {
        let evicted_pods = pods
            .as_deref()
            .map(|pods| evicted_by_owner(pods).values().sum());
        let stand_in = scraped.stand_in(Some(object), pods, &options.overrides);
        let mut snapshot = stand_in.snapshot;
        let scrape = Scrape {
            at: snapshot.taken,
            are_thresholds_assumed: stand_in.thresholds == Provenance::Assumed,
            unmeasured_pods: stand_in.unmeasured_pods,
            assumed_priorities: stand_in.assumed_priorities,
        };
        let forecast = take_agents_forecast(&mut snapshot, agent);
        let fault = first_fault(&snapshot, None, None);

        let mut at_risk = PodsAtRisk {
            next_victim: NextVictim::Unknown,
            workloads: Workloads::default(),
        };
        // Prometheus has only the pods' memory.
        let is_of_memory = snapshot
            .closest()
            .is_some_and(|it| it.signal().resource() == Resource::Memory);
        if is_of_memory && !stand_in.summary.pods.is_empty() {
            let agent = agent.and_then(|status| status.as_ref().ok());
            at_risk = rank_pods(&snapshot, &stand_in.summary, &stand_in.listed, agent);
        }
        let mut verdict = Verdict::of_node(&snapshot);
        if fault.is_some() || scrape.are_thresholds_assumed {
            verdict = verdict.with_gap();
        }
        let figures = Figures {
            scrape: Some(scrape),
            ..Figures::of(snapshot, at_risk.next_victim, forecast)
        };
        let judged = Self {
            object: Arc::clone(object),
            verdict,
            fault,
            figures: Some(figures),
            evicted_pods,
        };
        (judged, at_risk.workloads)
    }

    pub(super) fn name(&self) -> &str {
        &self.object.metadata.name
    }

    pub(super) fn closest(&self) -> Option<Closest> {
        self.figures.as_ref()?.closest
    }

    pub(super) fn standing(&self) -> Standing {
        let figures = self.figures.as_ref();
        Standing {
            verdict: self.verdict,
            closest: self.closest(),
            outlook: self.outlook(),
            has_warning: figures.is_some_and(|figures| figures.checked.has_warning()),
        }
    }

    pub(super) fn needs_attention(&self) -> Option<bool> {
        self.standing().needs_attention()
    }

    pub(crate) fn has_finding(&self, id: FindingId) -> bool {
        self.figures
            .as_ref()
            .is_some_and(|figures| figures.checked.has(id))
    }

    /// The condition as we compute it, as opposed to what the Node object says.
    pub(crate) fn our_status(&self, condition: Condition) -> Status {
        let status = self
            .figures
            .as_ref()
            .and_then(|figures| figures.conditions.get(&condition));
        status.copied().unwrap_or(Status::Unknown)
    }

    /// The agent's soonest forecast.
    pub(super) fn outlook(&self) -> Option<Outlook> {
        match self.figures.as_ref()?.forecast {
            AgentForecast::Given(outlook) => outlook,
            AgentForecast::NoAgent | AgentForecast::Failed(_) => None,
        }
    }

    pub(crate) fn is_forbidden(&self) -> bool {
        matches!(
            self.fault,
            Some(ReadFault::Kubelet(KubeletError::ProxyForbidden(_)))
        )
    }
}

fn take_agents_forecast(
    snapshot: &mut Snapshot,
    agent: Option<&Result<AgentStatus, AgentError>>,
) -> AgentForecast {
    let status = match agent {
        None => return AgentForecast::NoAgent,
        Some(Err(error)) => return AgentForecast::Failed(error.clone()),
        Some(Ok(status)) if status.is_stale(jiff::Timestamp::now()) => {
            return AgentForecast::Failed(AgentError::Stale);
        }
        Some(Ok(status)) => status,
    };
    match agent_view::add_agents_knowledge(snapshot, status) {
        Ok(()) => AgentForecast::Given(snapshot.assessment.soonest_forecast().copied()),
        Err(error) => AgentForecast::Failed(error.into()),
    }
}

fn rank_pods(
    snapshot: &Snapshot,
    summary: &Summary,
    listed: &[ListedPod],
    agent: Option<&AgentStatus>,
) -> PodsAtRisk {
    let active = pods::active(listed, summary);
    let node = NodeWithPods {
        snapshot,
        summary,
        listed,
        active: &active,
        agent,
    };
    let ranking = node.rank(None);
    PodsAtRisk {
        next_victim: NextVictim::of(snapshot, &ranking),
        workloads: Workloads::of_node(&ranking),
    }
}
