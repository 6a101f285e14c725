//! Judges one node as the agent would, and keeps only what the report needs of it.

use std::sync::Arc;
use std::time::SystemTime;

use evictcast_signals::Condition;
use evictcast_signals::Outcome;
use evictcast_signals::Outlook;
use evictcast_signals::Signal;
use evictcast_signals::Status;
use evictcast_signals::Threshold;
use hyper::body::Bytes;

use super::Options;
use super::workloads::Workloads;
use evictcast_formats::agent_status::AgentStatus;
use evictcast_formats::agent_status::SignalStatus;
use evictcast_formats::kube::kubelet_answers::KubeletAnswers;
use evictcast_formats::kube::node::NodeObject;
use evictcast_formats::kube::pod_list::evicted_by_owner;
use evictcast_net::cluster::proxy::ProxyFault;
use evictcast_net::kubelet::parse_configz;
use evictcast_net::kubelet::parse_pods;
use evictcast_net::kubelet::parse_summary;
use evictcast_node::discover::Node;
use evictcast_node::discover::reported::Reports;
use evictcast_node::discover::reported::Route;
use evictcast_node::discover::reported::{self};
use evictcast_node::findings::CheckResults;
use evictcast_node::findings::Severity;
use evictcast_node::model::agent_view;
use evictcast_node::model::ranking::EvictionRanking;
use evictcast_node::model::ranking::Rules;
use evictcast_node::model::ranking::unguarded_disk;
use evictcast_node::model::snapshot::Snapshot;
use evictcast_node::model::verdict::LOW_HEADROOM;
use evictcast_node::model::verdict::Unchecked;
use evictcast_node::model::verdict::Verdict;
use evictcast_node::model::verdict::unread_signal;
use evictcast_node::pods;
use evictcast_node::pods::limits::take_from_agent;
use evictcast_report::status_json;
use evictcast_signals::Margin;

/// With less than this share free, a resource counts as full.
pub const FULL: f64 = 0.01;

pub struct Answers {
    pub summary: Result<Bytes, String>,
    pub configz: Result<Bytes, String>,
    pub pods: Result<Bytes, String>,
    /// `None` if no agent runs there.
    pub agent: Option<Result<AgentStatus, String>>,
}

/// Where a node comes in the list. The worst are first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Danger {
    /// What no threshold guards has run out, so writes fail or the OOM killer comes.
    Exhausted,
    Evicting,
    Pressure,
    /// The Node reports trouble that the figures do not show, or that they no longer show.
    Reported,
    Imminent,
    Close,
    Misconfigured,
    Unread,
    Fine,
}

/// The signal that has the least room left.
#[derive(Clone, Copy)]
pub struct Closest {
    pub signal: Signal,
    /// `None` if no threshold guards it.
    pub threshold: Option<Threshold>,
    pub headroom: i64,
    pub share: f64,
}

pub struct NodeResult {
    pub object: Arc<NodeObject>,
    /// Why the node, or a part of it, could not be read.
    pub error: Option<ProxyFault>,
    pub figures: Option<Figures>,
    /// How many of its pods are Failed with reason Evicted.
    pub evicted_pods: Option<usize>,
}

pub struct Figures {
    pub verdict: Verdict,
    pub signals: Vec<(Signal, SignalStatus)>,
    pub conditions: Vec<(Condition, Status)>,
    pub checked: Arc<CheckResults>,
    pub closest: Option<Closest>,
    /// Its namespace and name.
    pub next_victim: Option<(String, String)>,
    /// Whether `next_victim` could be worked out.
    pub has_order: bool,
    /// The soonest forecast of the node's agent, or why that gave none. `None` if it has no agent.
    pub forecast: Option<Result<Option<Outlook>, String>>,
}

impl NodeResult {
    pub fn unread(object: &Arc<NodeObject>, fault: ProxyFault) -> Self {
        Self { object: Arc::clone(object), error: Some(fault), figures: None, evicted_pods: None }
    }

    pub fn judge(
        object: &Arc<NodeObject>,
        answers: Answers,
        options: &Options,
    ) -> (Self, Workloads) {
        let summary = match answers.summary.map(parse_summary) {
            Ok(Err(why)) => {
                return (Self::unread(object, ProxyFault::Failed(why)), Workloads::default());
            }
            parsed => parsed.flatten().map(|summary| (None, summary)),
        };
        let (listed, latest) = (
            answers.pods.and_then(parse_pods),
            summary.as_ref().map(|(_, latest)| latest).map_err(String::as_str),
        );
        let evicted = listed.as_deref().map(evicted_by_owner).map_err(String::clone);
        let evicted_pods = evicted.as_ref().ok().map(|owners| owners.values().sum());
        let told = KubeletAnswers {
            configz: answers.configz.and_then(parse_configz),
            version: object.version(),
            evicted,
        };
        let node = Node::of_reports(
            Reports { route: Route::ApiServer(object), answers: told, summary: latest },
            &options.overrides,
        );
        let mut snapshot = Snapshot::first(
            node.into(),
            (reported::sample(latest), Vec::new()),
            SystemTime::now(),
            &options.silence,
        );
        let agent = answers.agent.as_ref().and_then(|status| status.as_ref().ok());
        snapshot.thrashing = agent.map(agent_view::thrashing).unwrap_or_default();
        let agents_limits = agent.and_then(|status| status.limits.clone());
        let forecast = answers.agent.map(|status| {
            status?.add_forecasts(&mut snapshot.assessment).map(|()| soonest(&snapshot))
        });

        let (verdict, closest, policy) =
            (Verdict::of_node(&snapshot), closest(&snapshot), snapshot.node.policy());
        let (mut next_victim, mut has_order, mut workloads) = (None, false, Workloads::default());
        if let (Ok(summaries), Ok(listed), None) = (&summary, &listed, policy.doubt()) {
            let active = pods::active(listed, &summaries.1);
            let signal = match verdict {
                Verdict::Imminent(outlook) if outlook.outcome == Outcome::Eviction => {
                    Some(outlook.signal)
                }
                _ => None,
            };
            let ranking = EvictionRanking::new(
                Rules { policy, has_thresholds: true, layout: None },
                summaries,
                listed,
                &active,
                signal,
                |limits| take_from_agent(limits, agents_limits.as_deref()),
            );
            let is_threatened = signal.is_some()
                || matches!(
                    verdict,
                    Verdict::Evicting(_) | Verdict::Pressure(_) | Verdict::Close(_)
                );
            let evicts =
                is_threatened || closest.is_some_and(|closest| closest.threshold.is_some());
            let victim = ranking
                .next_victim()
                .filter(|_| evicts || ranking.near_limits.iter().any(|near| near.is_over()));
            (next_victim, has_order) =
                (victim.map(|pod| (pod.namespace.clone(), pod.name.clone())), true);
            workloads = Workloads::of_node(&ranking, evicts, is_threatened);
        }
        let unread = unread_signal(&snapshot.sample, &snapshot.assessment)
            .map(|(signal, why)| format!("{signal}: {why}"));
        let error = latest.err().or(policy.doubt()).map(str::to_owned).or(listed.err()).or(unread);
        let figures = Figures {
            verdict: if error.is_some() && matches!(verdict, Verdict::Fine(_)) {
                Verdict::PartlyChecked
            } else {
                verdict
            },
            signals: status_json::signals(&snapshot).collect(),
            conditions: snapshot
                .assessment
                .conditions
                .iter()
                .map(|state| (state.condition, state.status))
                .collect(),
            checked: snapshot.checked,
            closest,
            next_victim,
            has_order,
            forecast,
        };
        (
            Self {
                object: Arc::clone(object),
                error: error.map(ProxyFault::Failed),
                figures: Some(figures),
                evicted_pods,
            },
            workloads,
        )
    }

    pub fn name(&self) -> &str {
        &self.object.metadata.name
    }

    pub fn verdict(&self) -> Verdict {
        self.figures
            .as_ref()
            .map_or(Verdict::Unknown(Unchecked::Nodes(1)), |figures| figures.verdict)
    }

    pub fn closest(&self) -> Option<Closest> {
        self.figures.as_ref()?.closest
    }

    pub fn our_status(&self, condition: Condition) -> Status {
        let mut ours = self.figures.iter().flat_map(|figures| &figures.conditions);
        ours.find(|(known, _)| *known == condition).map_or(Status::Unknown, |(_, status)| *status)
    }

    pub fn danger(&self) -> Danger {
        let unguarded = self.closest().filter(|closest| closest.threshold.is_none());
        let has_warning = self.figures.as_ref().is_some_and(|figures| {
            figures.checked.findings.iter().any(|finding| finding.severity >= Severity::Warning)
        });
        let has_pressure = Condition::ALL.iter().any(|&condition| self.object.has(condition));
        match self.verdict() {
            _ if unguarded.is_some_and(|disk| disk.share < FULL) => Danger::Exhausted,
            Verdict::Evicting(_) => Danger::Evicting,
            Verdict::Pressure(_) | Verdict::Thrashing => Danger::Pressure,
            _ if has_pressure || self.object.is_not_ready() => Danger::Reported,
            Verdict::Imminent(_) | Verdict::StillPaging(_) => Danger::Imminent,
            Verdict::Close(_) => Danger::Close,
            _ if unguarded.is_some() => Danger::Close,
            _ if has_warning => Danger::Misconfigured,
            _ if self.error.is_some() => Danger::Unread,
            Verdict::Unguarded if !self.object.is_sandbox() => Danger::Misconfigured,
            _ => Danger::Fine,
        }
    }
}

fn soonest(snapshot: &Snapshot) -> Option<Outlook> {
    let time = |outlook: &&Outlook| outlook.forecast.map(|forecast| forecast.expected);
    let timed = snapshot.assessment.outlooks.iter().filter(|outlook| time(outlook).is_some());
    snapshot
        .assessment
        .paging()
        .find(|outlook| time(outlook).is_some())
        .or(timed.min_by_key(time))
        .copied()
}

fn closest(Snapshot { node, sample, assessment, .. }: &Snapshot) -> Option<Closest> {
    let guarded = assessment.thresholds.iter().filter_map(|state| {
        let margin = Margin::of(sample, state.threshold)?;
        Some(Closest {
            signal: margin.threshold.signal(),
            threshold: Some(margin.threshold),
            headroom: margin.headroom(),
            share: margin.share_left()?,
        })
    });
    let unguarded = node
        .layout()
        .filter(|_| node.policy().doubt().is_none())
        .and_then(|layout| unguarded_disk(sample, assessment, layout));
    let is_bare = |signal: &Signal| {
        node.policy().doubt().is_none()
            && assessment
                .thresholds
                .iter()
                .all(|state| state.threshold.signal().resource() != signal.resource())
    };
    let others = [Signal::Memory, Signal::Pids]
        .into_iter()
        .filter(is_bare)
        .filter_map(|signal| Some((signal, sample.observation(signal)?)));
    let unguarded = unguarded
        .into_iter()
        .chain(others.filter(|(_, seen)| seen.share_free() < LOW_HEADROOM))
        .map(|(signal, seen)| Closest {
            signal,
            threshold: None,
            headroom: seen.available,
            share: seen.share_free(),
        });
    // A hard threshold that is crossed acts first, although a soft one above it is crossed by more.
    let is_acting = |closest: &Closest| {
        closest.headroom < 0 && closest.threshold.is_some_and(|threshold| threshold.is_hard())
    };
    guarded
        .chain(unguarded)
        .min_by(|a, b| is_acting(b).cmp(&is_acting(a)).then(a.share.total_cmp(&b.share)))
}
