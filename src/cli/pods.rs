//! `evictcast pods`.

use std::time::{Duration, SystemTime};

use evictcast_agent::cli::shared::Shared;
use evictcast_formats::agent_status::AgentStatus;
use evictcast_formats::base::duration::{DurationError, parse_within};
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::program;
use evictcast_formats::base::progress::say;
use evictcast_formats::base::provenance::{Provenance, Sourced};
use evictcast_formats::base::text::{span, suggestion};
use evictcast_formats::kube::node_name;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::summary::Summary;
use evictcast_history::why::Sources;
use evictcast_net::agent;
use evictcast_net::agent::{AgentClient, AgentError};
use evictcast_net::cluster::objects;
use evictcast_net::cluster::proxy::ProxiedKubelet;
use evictcast_net::http::Access;
use evictcast_net::http::url::Url;
use evictcast_node::discover::pod_leftovers::PodLeftovers;
use evictcast_node::discover::reported;
use evictcast_node::discover::settings::Overrides;
use evictcast_node::host::memory_meters::MemoryMeters;
use evictcast_node::model::agent_view;
use evictcast_node::model::closest::is_soon;
use evictcast_node::model::node::Node;
use evictcast_node::model::ranking::{EvictionRanking, RankingInput, Threat};
use evictcast_node::model::snapshot::Snapshot;
use evictcast_node::pods::limits::{OwnLimit, take_from_agent};
use evictcast_node::pods::memory_limits::take_from_cgroup;
use evictcast_node::pods::stuck::Terminating;
use evictcast_node::pods::{self, ActivePod};
use evictcast_report::pods::{order_json, order_text, terminating};
use evictcast_signals::{Key, Policy, Signal};

use super::pods_scraped::{Question, ScrapedArgs};
use super::saved_copies::PROXY;
use super::source::{Need, Source, SourceArgs};
use super::why;
use crate::cli::saved_copies::PodListing;
use crate::cli::source::no_pod_data;

/// The kubelet refreshes its figures about this often.
const GROWTH_WINDOW: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub(super) struct Args {
    /// Say what will harm this pod first, and what would help. Write NAMESPACE/NAME or NAME.
    /// With node/NAME, list that node's pods
    pod: Option<String>,
    /// The signal to rank by. By default, the one with the least headroom
    #[arg(long, value_name = "SIGNAL", value_parser = signal)]
    signal: Option<Signal>,
    /// List the pods that are past their deletion deadline, and what blocks each
    #[arg(long, conflicts_with_all = ["signal", "growth_window"])]
    terminating: bool,
    /// How long to watch a live kubelet, to see which pod grows. 0 answers at once. The default is
    /// 15s, or 0 if the node's agent has a page up
    #[arg(long, value_name = "DURATION", value_parser = window)]
    growth_window: Option<Duration>,
    /// Take the culprit and the forecasts from this running agent. With --node, its agent
    /// is found
    #[arg(
        long,
        value_name = "URL",
        num_args = 0..=1,
        default_missing_value = format!("http://{}", super::agent::ADDRESS),
        value_parser = agent::url,
        conflicts_with_all = ["node", "terminating"]
    )]
    agent_url: Option<Url>,
    #[command(flatten)]
    scraped: ScrapedArgs,
    #[command(flatten)]
    source: SourceArgs,
}

/// It says which name was probably meant.
#[derive(Debug, thiserror::Error)]
#[error("{}", suggestion(.0, Signal::ALL.iter().map(|signal| signal.name()), Signal::ALL.len()))]
struct UnknownSignal(String);

fn signal(name: &str) -> Result<Signal, UnknownSignal> {
    Signal::named(name).ok_or_else(|| UnknownSignal(name.to_owned()))
}

pub(super) fn window(text: &str) -> Result<Duration, DurationError> {
    parse_within(text, Duration::ZERO..=Duration::from_secs(600))
}

pub(super) fn run(mut args: Args, shared: &Shared) -> Result<(), Failure> {
    let node = args.pod.take_if(|name| node_name::bare(name) != name);
    args.source = args.source.with_node(node)?;
    if args.agent_url.is_some() && args.source.node.is_some() {
        return Err(Failure::input(
            "a named node's own agent is asked anyway; leave out --agent-url",
        ));
    }
    if args.terminating && args.pod.is_some() {
        return Err(Failure::input(
            "--terminating lists a whole node's pods; write node/NAME in place of the pod",
        ));
    }
    // `kubectl get pods -o name` prints pod/NAME.
    let mut pod = args.pod.take().map(|name| {
        name.strip_prefix("pod/")
            .map_or(name.clone(), str::to_owned)
    });
    if let Some((name, namespace)) = pod
        .as_mut()
        .filter(|name| !name.contains('/'))
        .zip(args.source.cluster.namespace.as_ref())
    {
        *name = format!("{namespace}/{name}");
    }
    let source = &args.source;
    let question = Question {
        args: args.scraped.clone(),
        cluster: source.cluster.clone(),
        kubelet: source.here.kubelet.clone(),
        node: source.node.clone(),
        pod: pod.clone(),
        signal: args.signal,
    };
    if args.scraped.from_prometheus {
        return question.answer(None, shared);
    }
    let is_through_api_server =
        !source.saved.is_any() && !source.here.names_a_kubelet() && !args.terminating;
    match ask_kubelet(args, pod, shared) {
        Err(fault @ Failure::Environment(_)) if is_through_api_server => {
            question.answer(Some(fault), shared)
        }
        outcome => outcome,
    }
}

fn ask_kubelet(args: Args, mut pod: Option<String>, shared: &Shared) -> Result<(), Failure> {
    let Some(source) = open(args.source, &mut pod, !args.terminating, shared)? else {
        return Ok(());
    };
    let node = source.node(if args.terminating {
        Need::HostFiles
    } else {
        Need::Settings
    })?;
    source.overrides().check(node.policy())?;
    if args.terminating {
        return list_stuck(&source, &node, shared);
    }

    let status = agent_status(args.agent_url, &source);
    let knows_cause = matches!(&status, Some(Ok(status)) if follows_a_fall(status, args.signal));
    let usual_window = if knows_cause {
        Duration::ZERO
    } else {
        GROWTH_WINDOW
    };
    let Summaries { earlier, latest } =
        summaries(&source, args.growth_window.unwrap_or(usual_window))?;
    let listed = source.pods(Some(&latest))?.pods;
    let pods = pods::active(&listed, &latest);
    let (policy, mut notes) = thresholds(&source, &node);
    let named: Vec<_> = listed
        .iter()
        .filter(|listed| pod.as_ref().is_some_and(|name| is_called(listed, name)))
        .collect();
    if let [dead] = named[..]
        && is_dead(dead)
    {
        let sources = Sources {
            pods: vec![dead.clone()],
            policy: policy.fact().cloned(),
            cluster: source.cluster(),
            ..Sources::default()
        };
        return why::explain(&dead.namespace, &dead.name, sources, shared);
    }

    if let Some(Err(why)) = &status {
        notes.push(format!(
            "The agent gave no culprit, and no forecast of the pods' own limits: {why}."
        ));
    }
    let agent = status.and_then(Result::ok);
    let refine = |limits: &mut [OwnLimit]| {
        if source.is_live_host(&node) {
            let cgroups = node.measure_limits(&source.host, &mut MemoryMeters::default(), &listed);
            for limit in limits.iter_mut() {
                take_from_cgroup(limit, &cgroups);
            }
        }
        take_from_agent(
            limits,
            agent.as_ref().and_then(|status| status.limits.as_deref()),
        );
    };
    let is_measured_here = source.is_live_host(&node) && node.has_running_kubelet();
    let mut snapshot = Snapshot::first(
        node.clone().into(),
        reported::sample(Ok(&latest)).into(),
        SystemTime::now(),
        &[],
    );
    if let Some(status) = &agent
        && let Err(why) = agent_view::add_agents_knowledge(&mut snapshot, status)
    {
        notes.push(format!("The agent gave no forecast for the node: {why}."));
    }
    let input = RankingInput {
        outlooks: &snapshot.assessment.outlooks,
        agent: agent.as_ref(),
        policy: Sourced {
            value: &policy.value,
            provenance: policy.provenance,
        },
        layout: if is_measured_here { node.layout } else { None },
        summary: &latest,
        earlier: earlier.as_ref(),
        listed: &listed,
        active: &pods,
    };
    let subject = pod.map(|name| find(&name, &pods, &listed)).transpose()?;
    let rank = |signal| {
        let mut ranking = EvictionRanking::new(input, signal, refine);
        if let Some(index) = subject {
            ranking.ask_about(index);
        }
        ranking
    };
    let mut ranking = rank(args.signal);
    // Under a headline on a memory limit, an order by some calm disk would only confuse.
    let is_pressed = ranking
        .order
        .shortfall
        .is_some_and(|shortfall| shortfall.margin.is_crossed())
        || ranking.outlook.as_ref().is_some_and(is_soon);
    if args.signal.is_none()
        && !is_pressed
        && matches!(ranking.threat(), Threat::OwnLimit(near) if near.kind.is_memory())
    {
        ranking = rank(Some(Signal::Memory));
    }
    let is_whole_node = subject.is_none() && args.signal.is_none();
    if is_whole_node && (ranking.has_thresholds || node.policy().doubt().is_some()) {
        ranking.node = Some(&snapshot);
    }
    ranking.notes.splice(..0, notes);
    shared.output.print(
        || order_text::render(&ranking),
        || order_json::render(&ranking),
    )
}

/// `None` if the node has no agent, or none was named.
fn agent_status(url: Option<Url>, source: &Source) -> Option<Result<AgentStatus, AgentError>> {
    let status = match url {
        Some(url) => AgentClient::new(Access::plain(url)).status(),
        None => source.agent_status()?,
    };
    let withholds_pods = |status: &AgentStatus| {
        status
            .agent
            .as_ref()
            .is_some_and(|agent| agent.withholds_pods)
    };
    Some(match status {
        Ok(status) if withholds_pods(&status) && source.cluster().is_some() => {
            Err(AgentError::NoPortForward)
        }
        Ok(status) if withholds_pods(&status) => Err(AgentError::Private),
        other => other,
    })
}

/// Whether the agent pages for this signal or knows its culprit. With none given, any signal that
/// pages will do, since the pods are then ranked by that one.
fn follows_a_fall(status: &AgentStatus, signal: Option<Signal>) -> bool {
    let is_paging = |signal: Signal| {
        let state = status.signals.get(signal.name());
        state.is_some_and(|state| state.imminent == Some(true))
    };
    match signal {
        Some(signal) => {
            let cause = status.cause_of(signal);
            is_paging(signal) || cause.is_some_and(|cause| cause.workload().is_some())
        }
        None => Signal::ALL.iter().copied().any(is_paging),
    }
}

/// With no other source, a pod's name leads to its node. The name then gains its namespace.
/// A pod that is dead gets the answer of `why` instead, since its node may have gone too.
fn open(
    args: SourceArgs,
    pod: &mut Option<String>,
    needs_summary: bool,
    shared: &Shared,
) -> Result<Option<Source>, Failure> {
    let is_saved =
        args.saved.pods_file.is_some() && !(needs_summary && args.saved.summary_file.is_empty());
    if is_saved || args.node.is_some() || args.here.names_a_kubelet() {
        return args.open(shared).map(Some);
    }
    if let Some((name, path)) = pod.as_ref().zip(args.saved.pods_file.as_ref()) {
        let mut named = Vec::new();
        evictcast_history::why::sources::files::pods(path, |listed| {
            if is_called(&listed, name) {
                named.push(listed);
            }
        })?;
        if let [dead] = &named[..]
            && is_dead(dead)
        {
            let sources = Sources {
                pods: named.clone(),
                ..Sources::default()
            };
            return why::explain(&dead.namespace, &dead.name, sources, shared).map(|()| None);
        }
    }
    let can_ask_cluster = !args.saved.is_any() && args.cluster.is_possible();
    let pod_to_find = if can_ask_cluster { pod.as_mut() } else { None };
    let Some(pod) = pod_to_find else {
        let program = program::name();
        return Err(Failure::Input(format!(
            "the pods must come from the kubelet. With a kubeconfig, pass --node NODE or name a \
             pod as NAMESPACE/POD. On the node, pass --kubelet-url https://127.0.0.1:10250. Or \
             save its answers:\n  {PROXY}/pods > pods.json\n  \
             {PROXY}/stats/summary > summary.json\n  \
             {PROXY}/configz > configz.json\n  \
             {program} pods --pods-file pods.json --summary-file summary.json \
             --configz-file configz.json"
        )));
    };
    let cluster = args.cluster.connect(0)?;
    let (namespace, name) = pod.split_once('/').unwrap_or((&cluster.namespace, pod));
    if cluster
        .wait(objects::pod(&cluster.api, namespace, name))?
        .is_some_and(|pod| is_dead(&pod.into()))
    {
        return why::explain(
            namespace,
            name,
            Sources {
                cluster: Some(&cluster),
                ..Sources::default()
            },
            shared,
        )
        .map(|()| None);
    }
    let node = cluster.wait(objects::node_of_pod(&cluster.api, namespace, name))?;
    *pod = format!("{namespace}/{name}");
    args.open_with(Some(ProxiedKubelet { cluster, node }), shared)
        .map(Some)
}

struct Summaries {
    earlier: Option<Summary>,
    latest: Summary,
}

fn summaries(source: &Source, window: Duration) -> Result<Summaries, Failure> {
    let first = source.summary().map_err(no_pod_data)?.clone();
    let should_watch = source.saved.summary_file.is_empty() && !window.is_zero();
    if should_watch && let Some(mut kubelet) = source.kubelet() {
        say(format!(
            "Watching for {} to see which pod grows. --growth-window 0 skips this.",
            span(window)
        ));
        std::thread::sleep(window);
        if let Ok(latest) = kubelet.summary() {
            return Ok(Summaries {
                earlier: Some(first),
                latest,
            });
        }
    }
    Ok(Summaries {
        earlier: source.earlier_summary().cloned(),
        latest: first,
    })
}

/// The settings to rank by, and notes on whose they are.
/// Defaults choose the signal, and give no verdict.
fn thresholds(source: &Source, node: &Node) -> (Sourced<Policy>, Vec<String>) {
    let overrides = source.overrides();
    let is_threshold = |(key, _): &(Key, _)| matches!(key, Key::EvictionHard | Key::EvictionSoft);
    let is_given = overrides.config.is_some()
        || overrides.flags.iter().any(is_threshold)
        || node.settings.is_confirmed;
    let policy = if node.is_remote() && !node.settings.is_confirmed {
        Overrides {
            version: Some(node.release.version),
            ..overrides.clone()
        }
        .policy()
    } else {
        node.policy().clone()
    };
    let has_thresholds = policy.doubt().is_none() && (is_given || node.launch().is_some());

    let mut notes = overrides.notes(&policy);
    if let Some(why) = policy
        .doubt()
        .or(if !is_given && source.kubelet().is_some() {
            node.policy().doubt()
        } else {
            None
        })
    {
        notes.push(format!("The thresholds are unknown: {why}."));
    } else if !has_thresholds {
        notes.push(
            "The kubelet's default thresholds chose the signal, and nothing else. --signal ranks \
             by another."
                .to_owned(),
        );
    } else if !is_given && !source.is_live_host(node) {
        notes.push("The thresholds are those of this host's kubelet.".to_owned());
    }
    if node.release.is_assumed() {
        notes.push(format!(
            "The kubelet's version is assumed to be {}. Set it with --kubelet-version.",
            node.release.version
        ));
    }
    let provenance = if !has_thresholds {
        Provenance::Assumed
    } else if is_given && !node.settings.is_confirmed {
        Provenance::Given
    } else {
        Provenance::Measured
    };
    (
        Sourced {
            value: policy,
            provenance,
        },
        notes,
    )
}

fn is_called(pod: &ListedPod, name: &str) -> bool {
    pod.name == name || pod.to_string() == name
}

fn is_dead(pod: &ListedPod) -> bool {
    pod.phase == "Failed" || (pod.is_finished() && pod.ending.is_some())
}

pub(super) fn find(name: &str, pods: &[ActivePod], listed: &[ListedPod]) -> Result<usize, Failure> {
    let is_it = |pod: &ListedPod| is_called(pod, name);
    let hits: Vec<usize> = (0..pods.len())
        .filter(|&index| is_it(pods[index].listed))
        .collect();
    let names: Vec<String> = pods
        .iter()
        .map(|active| active.listed.to_string())
        .collect();
    Err(Failure::Input(
        match (&hits[..], listed.iter().find(|pod| is_it(pod))) {
            ([index], _) => return Ok(*index),
            ([], Some(pod)) => format!("{pod} is {}, so it is no longer a candidate", pod.phase),
            ([], None) => format!("this node has no pod {name:?}; leave the name out to list them"),
            _ => {
                let hits: Vec<&str> = hits.iter().map(|&index| names[index].as_str()).collect();
                format!(
                    "{name:?} could be {}; give its namespace too",
                    hits.join(" or ")
                )
            }
        },
    ))
}

fn list_stuck(source: &Source, node: &Node, shared: &Shared) -> Result<(), Failure> {
    let read = if node.is_remote() {
        PodLeftovers::unread
    } else {
        PodLeftovers::read
    };
    let leftovers = read(&source.host, node);
    let PodListing { pods: listed, at } = source.pods(source.summary().ok())?;
    let leftovers = if node.is_remote() {
        leftovers
    } else {
        leftovers.of_node_with(&listed, node)
    };
    let found = Terminating::find(&listed, source.summary(), node, &leftovers, at);
    let notes: Vec<_> = source
        .saved
        .pods_file
        .as_ref()
        .map(|file| {
            format!(
                "Deadlines are judged at {at:.0}, when {} was saved. A pod that it lacks looks \
                 like a directory with no pod.",
                file.display()
            )
        })
        .into_iter()
        .collect();
    shared.output.print(
        || terminating::text(&found, &notes),
        || terminating::json(&found, &notes),
    )
}
