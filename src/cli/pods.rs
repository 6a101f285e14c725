//! `evictcast pods`.

use std::time::Duration;

use evictcast_signals::{Assessment, Engine, Layout, PodRules, Sample, Signal, closest};

use super::Shared;
use super::node::NodeArgs;
use super::pod_sources::{PodSources, SourceArgs};
use crate::discover::Node;
use crate::failure::Failure;
use crate::host::Host;
use crate::pods::list::Listed;
use crate::pods::order::{Order, Shortfall};
use crate::pods::stuck::Terminating;
use crate::pods::traces::Traces;
use crate::pods::{self, Active, advice, growth};
use crate::report::pods::{Lineup, terminating};

#[derive(clap::Args)]
pub struct Args {
    /// A pod, as NAMESPACE/NAME or NAME, for which to say what would move it to safety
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
    let names = || Signal::ALL.iter().map(|signal| signal.name());
    Signal::named(name).ok_or_else(|| match closest(name, names()) {
        Some(meant) => format!("did you mean {meant}?"),
        None => format!("use one of {}", names().collect::<Vec<_>>().join(", ")),
    })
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
    let (earlier, summary) = sources.summaries(args.growth_window)?;
    let (listed, _) = sources.pods(Some(&summary))?;
    let pods = pods::active(&listed, &summary);

    let mut notes = sources.notes(&node);
    let on_node = node.layout().filter(|_| sources.is_of_this_host(&node));
    let layout = on_node.or(summary.layout).unwrap_or_else(|| {
        notes.push("The summary does not say where images are, so one disk is assumed.".to_owned());
        Layout::Single
    });
    let assessment = Engine::new(node.policy(), Some(layout)).pass(Duration::ZERO, &summary.sample);
    let signal = args.signal.unwrap_or_else(|| tightest(&summary.sample, &assessment));
    let rules = PodRules::new(node.policy(), layout);
    let order =
        Order { rules, signal, shortfall: Shortfall::of(signal, &summary.sample, &assessment) };
    if signal.filesystem().is_some() && order.shortfall.is_some_and(|own| own.is_crossed) {
        notes.push(
            "Removing unused images and dead containers may free some first, which is not counted."
                .to_owned(),
        );
    }

    let capacity = summary.sample.get(signal).observation().map_or(0, |seen| seen.capacity);
    let named = args.pod.map(|name| find(&name, &pods, &listed)).transpose()?;
    let lineup = Lineup {
        rows: order.rows(&pods),
        fastest: growth::fastest(&rules, signal, &pods, &summary, earlier.as_ref()),
        near_limits: pods::near_limits(&rules, &pods),
        advice: named.and_then(|index| advice::advise(&order, &pods, index, capacity)),
        summary: &summary,
        pods: &pods,
        layout,
        order,
        notes,
    };
    shared.output.print(|| lineup.text(), || lineup.json())
}

/// The signal that the kubelet acts on, or else the one with the least of its range left.
fn tightest(sample: &Sample, assessment: &Assessment) -> Signal {
    let shares = assessment.thresholds.iter().filter_map(|state| {
        Some((state.threshold.signal(), crate::report::snapshot::share_left(sample, state)?))
    });
    let nearest = shares.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(signal, _)| signal);
    assessment.action.map(|action| action.threshold.signal()).or(nearest).unwrap_or(Signal::Memory)
}

fn find(name: &str, pods: &[Active], listed: &[Listed]) -> Result<usize, Failure> {
    let is_it = |pod: &Listed| pod.name == name || pod.to_string() == name;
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
    let traces = Traces::read(host, node);
    let summary = sources.optional_summary()?;
    let (listed, at) = sources.pods(summary.as_ref().ok())?;
    let traces = traces.of_node_with(&listed, node);
    let found =
        Terminating::find(&listed, summary.as_ref().map_err(String::as_str), node, &traces, at);
    let notes = Vec::from_iter(sources.saved_note(at));
    shared.output.print(|| terminating::text(&found, &notes), || terminating::json(&found, &notes))
}
