//! `evictcast pods`.

use std::time::Duration;

use evictcast_signals::Signal;

use super::Shared;
use super::node::NodeArgs;
use super::pod_sources::{PodSources, SourceArgs};
use crate::base::failure::Failure;
use crate::base::text::suggestion;
use crate::discover::Node;
use crate::discover::pod_leftovers::PodLeftovers;
use crate::host::Host;
use crate::kube::pod_list::ListedPod;
use crate::model::ranking::{EvictionRanking, Rules};
use crate::pods::stuck::Terminating;
use crate::pods::{self, ActivePod};
use crate::report::pods::{order_json, order_text, terminating};

#[derive(clap::Args)]
pub struct Args {
    /// A pod, as NAMESPACE/NAME or NAME, for which to say what will harm it first and what would help
    pod: Option<String>,
    /// The signal to rank by. By default, the one with the least headroom
    #[arg(long, value_name = "SIGNAL", value_parser = signal)]
    signal: Option<Signal>,
    /// List the pods that are past their deletion deadline, and what blocks each
    #[arg(long, conflicts_with_all = ["pod", "signal", "growth_window"])]
    terminating: bool,
    /// How long to watch a live kubelet, to see which pod grows. 0 answers at once
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = window)]
    growth_window: Duration,
    #[command(flatten)]
    sources: SourceArgs,
    #[command(flatten)]
    node: NodeArgs,
}

fn signal(name: &str) -> Result<Signal, String> {
    let names = Signal::ALL.iter().map(|signal| signal.name());
    Signal::named(name).ok_or_else(|| suggestion(name, names, Signal::ALL.len()))
}

fn window(text: &str) -> Result<Duration, String> {
    super::duration_within(text, Duration::ZERO..=Duration::from_secs(600))
}

pub fn run(args: Args, shared: &Shared) -> Result<(), Failure> {
    let host = shared.host_root.open()?;
    let sources = PodSources::new(args.sources, args.node.into_source()?, !args.terminating)?;
    let node = sources.discover(&host)?;
    if args.terminating {
        return list_stuck(&host, &node, &sources, shared);
    }
    let summaries = sources.summaries(args.growth_window)?;
    let (listed, _) = sources.pods(Some(&summaries.1))?;
    let pods = pods::active(&listed, &summaries.1);
    let layout = node.layout().filter(|_| sources.is_of_this_host(&node));
    let has_thresholds = sources.has_thresholds(&node, &host, &summaries.1);
    let mut ranking = EvictionRanking::new(
        Rules { policy: node.policy(), has_thresholds, layout },
        &summaries,
        &pods,
        args.signal,
    );
    ranking.notes.splice(..0, sources.notes(&node, has_thresholds));
    if let Some(name) = &args.pod {
        ranking.ask_about(find(name, &pods, &listed)?);
    }
    shared.output.print(|| order_text::render(&ranking), || order_json::render(&ranking))
}

fn find(name: &str, pods: &[ActivePod], listed: &[ListedPod]) -> Result<usize, Failure> {
    // `kubectl get pods -o name` prints pod/NAME.
    let is_it = |pod: &ListedPod| {
        [Some(name), name.strip_prefix("pod/")].contains(&Some(&pod.name))
            || pod.to_string() == name
    };
    let hits: Vec<usize> = (0..pods.len()).filter(|&index| is_it(pods[index].listed)).collect();
    let names: Vec<String> = pods.iter().map(|active| active.listed.to_string()).collect();
    Err(Failure::Input(match (&hits[..], listed.iter().find(|pod| is_it(pod))) {
        ([index], _) => return Ok(*index),
        ([], Some(pod)) => format!("{pod} is {}, so it is no longer a candidate", pod.phase),
        ([], None) => format!("this node has no pod {name:?}; run `evictcast pods` to list them"),
        _ => {
            let hits: Vec<&str> = hits.iter().map(|&index| names[index].as_str()).collect();
            format!("{name:?} could be {}; give its namespace too", hits.join(" or "))
        }
    }))
}

fn list_stuck(
    host: &Host,
    node: &Node,
    sources: &PodSources,
    shared: &Shared,
) -> Result<(), Failure> {
    let leftovers = PodLeftovers::read(host, node);
    let summary = sources.optional_summary()?;
    let (listed, at) = sources.pods(summary.as_ref().ok())?;
    let leftovers = leftovers.of_node_with(&listed, node);
    let found =
        Terminating::find(&listed, summary.as_ref().map_err(String::as_str), node, &leftovers, at);
    let notes = Vec::from_iter(sources.saved_note(at));
    shared.output.print(|| terminating::text(&found, &notes), || terminating::json(&found, &notes))
}
