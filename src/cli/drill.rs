//! `evictcast drill`.

use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use evictcast_agent::cli::node::NodeArgs;
use evictcast_agent::cli::output::Output;
use evictcast_agent::cli::shared::Shared;
use evictcast_formats::base::duration::{DurationError, parse_within};
use evictcast_formats::base::failure::Failure;
use evictcast_net::kubelet::{KubeletApi, KubeletSession};
use evictcast_node::discover::scan;
use evictcast_node::model::node::Node;
use evictcast_signals::Signal;

use crate::drill::{self, Aim, LONGEST, Request, SIGNALS, Size, report};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The signal to put under pressure
    #[arg(value_parser = PossibleValuesParser::new(SIGNALS.map(Signal::name)).try_map(signal))]
    signal: Signal,
    /// Apply the pressure. Without this, only print the plan
    #[arg(long)]
    yes: bool,
    /// How far above the first threshold to stop, as in 200Mi or 5% of capacity
    #[arg(
        long,
        value_name = "AMOUNT",
        default_value = "2%",
        allow_hyphen_values = true
    )]
    headroom: Size,
    /// Go this far below the first threshold instead. The kubelet may then evict pods
    #[arg(
        long,
        value_name = "AMOUNT",
        conflicts_with = "headroom",
        allow_hyphen_values = true
    )]
    cross: Option<Size>,
    /// How much to take each second [default: so that the ramp lasts 10m]
    #[arg(long, value_name = "AMOUNT", allow_hyphen_values = true)]
    rate: Option<Size>,
    /// How long to stay there
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = hold)]
    hold: Duration,
    /// Release everything this long after the start, whatever has happened [default: the plan's
    /// length, with a quarter and 1m to spare]
    #[arg(long, value_name = "DURATION", value_parser = deadline)]
    deadline: Option<Duration>,
    #[command(flatten)]
    node: NodeArgs,
}

fn signal(name: String) -> Result<Signal, &'static str> {
    Signal::named(&name).ok_or("there is no such signal")
}

fn hold(text: &str) -> Result<Duration, DurationError> {
    parse_within(text, Duration::ZERO..=LONGEST)
}

fn deadline(text: &str) -> Result<Duration, DurationError> {
    parse_within(text, Duration::from_secs(1)..=LONGEST)
}

pub(super) fn run(args: Args, shared: &Shared) -> Result<(), Failure> {
    let host = shared.host_root.open()?;
    let source = args.node.into_source()?;
    let answers = source
        .client
        .as_ref()
        .map(|client| KubeletSession::new(client).settings());
    let node = Node::discover(&host, &scan(&host), &source.overrides, answers);
    source.overrides.check(node.policy())?;
    let request = Request {
        signal: args.signal,
        aim: args.cross.map_or(Aim::Above(args.headroom), Aim::Below),
        rate: args.rate,
        hold: args.hold,
        deadline: args.deadline,
    };
    let plan = drill::plan(&host, &node, &request)?;
    // Text shows the plan before the pressure starts. JSON is one document, at the end.
    if !args.yes || shared.output == Output::Text {
        let text = || report::plan_text(&plan, &node, args.yes);
        shared
            .output
            .print(text, || report::json(&plan, &node, None))?;
    }
    if !args.yes {
        return Ok(());
    }
    let outcome = drill::run(&host, &node, &plan)?;
    let json = || report::json(&plan, &node, Some(&outcome));
    shared
        .output
        .print(|| report::outcome_text(&plan, &outcome), json)?;
    outcome.ending.result()
}
