//! `evictcast top`.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use evictcast_agent::cli::node::{NodeArgs, SilenceArgs};
use evictcast_agent::cli::output::Output;
use evictcast_agent::cli::shared::Shared;
use evictcast_cluster::nodes::Options;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::program;
use evictcast_formats::base::text::list;
use evictcast_formats::base::window::When;
use evictcast_formats::kube::node_name::Prefix;
use evictcast_history::prometheus::Prometheus;
use evictcast_net::agent;
use evictcast_net::cluster::objects;
use evictcast_node::discover::settings::Overrides;
use evictcast_simulator::library;
use evictcast_simulator::scenario::Scenario;

use super::login::{ClusterArgs, HEADING, selector};
use super::prometheus::{self, Choice, PrometheusArgs, Setup};
use super::saved_copies::SavedCopies;
use super::source::SourceArgs;
use crate::serve::demo;
use crate::top::app::App;
use crate::top::board::SharedBoard;
use crate::top::feed::cluster::ClusterSource;
use crate::top::feed::host::{AgentChoice, HostSource};
use crate::top::feed::recording::RecordingSource;
use crate::top::{feed, terminal};

const PLAYING: &str = "With no cluster";
/// A scenario's hour takes six minutes at this speed.
const USUAL_SPEED: f64 = 10.0;

#[derive(clap::Args)]
#[command(
    mut_arg("namespace", |flag| flag.hide(true)),
    group = clap::ArgGroup::new("played")
        .args(["demo", "scenario", "recording"])
        .conflicts_with_all(["selector", "local", "agent_url", "kubelet_url", "prometheus"])
)]
pub(super) struct Args {
    /// Watch only this node, and begin with its screen [default: every node]
    node: Option<String>,
    /// The same as naming the node
    #[arg(long = "node", value_name = "NAME", conflicts_with_all = ["node", "selector"])]
    named: Option<String>,
    /// Only nodes with these labels, as in karpenter.sh/nodepool=general
    #[arg(
        short = 'l',
        long,
        value_name = "LABELS",
        value_parser = selector,
        conflicts_with = "node"
    )]
    selector: Option<String>,
    /// Watch this machine, although there is a kubeconfig
    #[arg(long, conflicts_with_all = ["node", "selector", "prometheus"])]
    local: bool,
    /// Watch the node of this running agent
    #[arg(
        long,
        value_name = "URL",
        num_args = 0..=1,
        default_missing_value = usual_agent(),
        conflicts_with_all = ["node", "selector", "prometheus"]
    )]
    agent_url: Option<String>,
    /// A Prometheus, Thanos or Mimir, for the past of nodes with no agent [default: the cluster's
    /// own]
    #[arg(long, value_name = prometheus::VALUE_NAME)]
    prometheus: Option<String>,
    #[command(flatten)]
    silence: SilenceArgs,
    /// Play the demo's simulated fleet
    #[arg(long, help_heading = PLAYING)]
    demo: bool,
    /// Play a built-in scenario, or a scenario's file
    #[arg(long, value_name = "NAME", help_heading = PLAYING)]
    scenario: Option<PathBuf>,
    /// Play what `agent --record` has written
    #[arg(long, value_name = "DIR", help_heading = PLAYING)]
    recording: Option<PathBuf>,
    /// Begin the recording at this time, as in 02:00, or 6h for six hours ago [default: its start]
    #[arg(
        long,
        value_name = "TIME",
        requires = "recording",
        conflicts_with_all = ["demo", "scenario"],
        help_heading = PLAYING
    )]
    since: Option<When>,
    /// How many seconds to play in each second [default: 10, and 1 for the demo]
    #[arg(
        long,
        value_name = "FACTOR",
        requires = "played",
        value_parser = clap::value_parser!(u32).range(1..=3600),
        help_heading = PLAYING
    )]
    speed: Option<u32>,
    #[command(flatten)]
    cluster: ClusterArgs,
    /// The most requests to the API server in a second, however large the cluster is
    #[arg(
        long,
        value_name = "COUNT",
        default_value_t = 20,
        value_parser = clap::value_parser!(u32).range(1..=1000),
        help_heading = HEADING
    )]
    rate: u32,
    #[command(flatten)]
    access: PrometheusArgs,
    #[command(flatten)]
    here: NodeArgs,
}

fn usual_agent() -> String {
    format!("http://{}", super::agent::ADDRESS)
}

/// A source that has begun to fill its board.
struct Started {
    board: SharedBoard,
    /// The node whose screen comes first.
    open: Option<String>,
}

pub(super) fn run(mut args: Args, shared: &Shared) -> Result<(), Failure> {
    args.node = args.node.or(args.named.take());
    if shared.output == Output::Json {
        let advice = format!(
            "`{} nodes --output json` has the same verdicts",
            program::name()
        );
        return Err(Failure::Input(format!(
            "top draws a screen, and has no JSON; {advice}"
        )));
    }
    if args.cluster.namespace.is_some() {
        return Err(Failure::input(
            "top shows whole nodes; leave --namespace out",
        ));
    }
    terminal::require()?;
    let overrides = args.here.kubelet.clone().into_overrides()?;
    overrides.check(&overrides.policy())?;

    let names_a_host = args.local
        || args.agent_url.is_some()
        || args.here.names_a_kubelet()
        || shared.host_root.is_given();
    let names_a_cluster = args.node.is_some()
        || args.selector.is_some()
        || args.prometheus.is_some()
        || args.cluster.is_given();
    let Started { board, open } = if args.demo || args.scenario.is_some() {
        play_scenarios(&args, &overrides)?
    } else if let Some(directory) = &args.recording {
        play_recording(directory, &args, overrides)?
    } else if names_a_host && names_a_cluster {
        return Err(Failure::input(
            "both a cluster and a single machine are named; choose one",
        ));
    } else if names_a_cluster || (!names_a_host && args.cluster.is_possible()) {
        watch_cluster(args, overrides)?
    } else {
        watch_host(args, shared)?
    };
    terminal::run(App::new(open), &board)
}

fn play_scenarios(args: &Args, overrides: &Overrides) -> Result<Started, Failure> {
    let mut open = args.node.clone();
    let (title, scenarios, from, speed) = if let Some(path) = &args.scenario {
        let scenario = Scenario::load(&library::open(path)?, overrides)?;
        let name = scenario.name.clone();
        open.get_or_insert(name.clone());
        (
            format!("the scenario {name}, simulated"),
            vec![(name, scenario)],
            0,
            USUAL_SPEED,
        )
    } else {
        let title = "the demo's fleet, simulated".to_owned();
        (title, demo::scenarios(overrides)?, demo::HEAD_START, 1.0)
    };
    let names = || scenarios.iter().map(|(name, _)| name);
    if let Some(name) = open.as_ref().filter(|name| names().all(|it| it != *name)) {
        return Err(Failure::Input(format!(
            "there is no node {name:?}, only {}",
            list(names())
        )));
    }
    let board = SharedBoard::new(title);
    feed::scenario::start(scenarios, from, args.speed.map_or(speed, f64::from), &board)?;
    Ok(Started { board, open })
}

fn play_recording(
    directory: &std::path::Path,
    args: &Args,
    overrides: Overrides,
) -> Result<Started, Failure> {
    let board = SharedBoard::new(format!("the recording {}", directory.display()));
    let source = RecordingSource {
        directory: directory.to_owned(),
        overrides,
        since: args.since,
        speed: args.speed.map_or(USUAL_SPEED, f64::from),
    };
    let name = feed::recording::start(source, &board)?;
    if args.node.as_ref().is_some_and(|it| *it != name) {
        return Err(Failure::Input(format!(
            "the recording has only the node {name}"
        )));
    }
    Ok(Started {
        board,
        open: Some(name),
    })
}

fn watch_cluster(args: Args, overrides: Overrides) -> Result<Started, Failure> {
    let cluster = args.cluster.connect(args.rate)?;
    let setup = Setup::of_overrides(&overrides, args.cluster.request_timeout);
    let find: Box<dyn FnOnce() -> Option<Prometheus> + Send> =
        match Choice::of(args.prometheus.as_deref())? {
            Choice::Find => {
                let cluster = cluster.for_another_thread();
                let access = args.access;
                Box::new(move || access.in_cluster(&cluster, None, &setup).ok()?.ok())
            }
            // A mistake in what the user has named is told before the screen is taken.
            named => {
                let found = args.access.of_cluster(named, &cluster, setup)?.ok();
                Box::new(move || found)
            }
        };

    let mut open = None;
    if let Some(typed) = &args.node {
        let node = cluster.wait(objects::node_by_prefix(&cluster.api, typed, Prefix::Any))?;
        open = Some(node.metadata.name);
    }
    let mut title = cluster.api.server.clone();
    if let Some(selector) = &args.selector {
        title += &format!(", {selector}");
    }
    if overrides.is_what_if() {
        title = format!("under the given settings: {title}");
    }
    let board = SharedBoard::new(title);
    let source = ClusterSource {
        cluster,
        options: Options {
            names: Vec::from_iter(open.clone()),
            selector: args.selector,
            namespace: None,
            overrides,
            silence: args.silence.silence,
        },
        rate: args.rate,
        prometheus: Arc::new(LazyLock::new(find)),
    };
    feed::cluster::start(source, &board)?;
    Ok(Started { board, open })
}

fn watch_host(args: Args, shared: &Shared) -> Result<Started, Failure> {
    let url =
        |text: &str| agent::url(text).map_err(|why| Failure::Input(format!("--agent-url: {why}")));
    let source = SourceArgs {
        node: None,
        here: args.here,
        saved: SavedCopies::default(),
        cluster: args.cluster,
    };
    let source = source.open(shared)?;
    // An agent's forecast holds only for its own host, under that host's real thresholds.
    let overrides = source.overrides();
    let is_what_if = overrides.is_what_if();
    let (title, agent) = match &args.agent_url {
        Some(_) if is_what_if => {
            return Err(Failure::input(
                "an agent goes by its node's own thresholds; leave yours out",
            ));
        }
        Some(text) => ("an agent's node", AgentChoice::Given(url(text)?)),
        None if is_what_if => ("one node, under the given settings", AgentChoice::None),
        None if shared.host_root.is_given() => ("one node", AgentChoice::None),
        None => ("one node", AgentChoice::IfOnNode(url(&usual_agent())?)),
    };
    let board = SharedBoard::new(title.to_owned());
    let host = HostSource {
        source,
        agent,
        silence: args.silence.silence,
    };
    let name = feed::host::start(host, &board)?;
    Ok(Started {
        board,
        open: Some(name),
    })
}
