//! `evictcast simulate`.

use std::io;
use std::path::PathBuf;

use evictcast_agent::cli::kubelet_flags::KubeletArgs;
use evictcast_agent::cli::output::write;
use evictcast_agent::cli::shared::Shared;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::kube::node_name::Prefix;
use evictcast_net::cluster::objects;
use evictcast_net::cluster::proxy::ProxiedKubelet;
use evictcast_net::kubelet::KubeletApi;
use evictcast_node::discover::reported::Reports;
use evictcast_node::discover::settings::Overrides;
use evictcast_node::model::node::{KubeletRoute, Node};
use evictcast_node::model::run::Run;
use evictcast_node::pods;
use evictcast_report::run::{compare, junit, text};
use evictcast_report::table::{BOLD, join_sections, lines};
use evictcast_simulator::scenario::{self, Scenario};
use evictcast_simulator::{self, library};
use serde_json::json;

use super::login::ClusterArgs;
use super::run_files::{FileArgs, Files};
use super::targets::{self, Syntax, Target};
use crate::serve;

const COMMAND: &str = "simulate";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("mode").conflicts_with("openmetrics"))]
pub(super) struct Args {
    /// Scenario files, or the names of built-in scenarios
    #[arg(
        value_name = "SCENARIO",
        required_unless_present_any = ["list", "print", "schema", "from_node"]
    )]
    scenarios: Vec<PathBuf>,
    /// List the built-in scenarios
    #[arg(long, group = "mode", conflicts_with_all = ["scenarios", "junit", "report"])]
    list: bool,
    /// Print a built-in scenario, as a starting point
    #[arg(
        long,
        value_name = "NAME",
        group = "mode",
        conflicts_with_all = ["scenarios", "junit", "report"]
    )]
    print: Option<String>,
    /// Print a scenario of this node of the cluster, with its settings, disks and pods as they are
    /// now
    #[arg(
        long,
        value_name = "NAME",
        group = "mode",
        conflicts_with_all = ["scenarios", "junit", "report"]
    )]
    from_node: Option<String>,
    /// Print the JSON Schema of scenario files
    #[arg(long, group = "mode", conflicts_with_all = ["scenarios", "junit", "report"])]
    schema: bool,
    /// Play it with the controller, which moves pods before the kubelet evicts them
    #[arg(long, conflicts_with_all = ["list", "print", "schema", "from_node"])]
    relieve: bool,
    /// Compare two scenarios, or one scenario with and without --relieve or the kubelet flags
    #[arg(long, group = "mode")]
    compare: bool,
    /// Serve the run as the agent's metrics while it plays
    #[arg(long, group = "mode", conflicts_with_all = ["junit", "report"])]
    serve: bool,
    /// With --serve: simulated seconds for each real one
    #[arg(long, default_value = "1", value_parser = speed, requires = "serve")]
    speed: f64,
    /// With --serve: where to listen
    #[arg(
        long = "web.listen-address",
        value_name = "ADDRESS",
        default_value = super::agent::ADDRESS,
        requires = "serve"
    )]
    address: String,
    /// Write the expectations as JUnit XML
    #[arg(long, value_name = "FILE.xml")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    files: FileArgs,
    #[command(flatten)]
    kubelet: KubeletArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

fn speed(text: &str) -> Result<f64, &'static str> {
    let speed = text
        .parse()
        .ok()
        .filter(|speed| (0.01..=1e6).contains(speed));
    speed.ok_or("give a number from 0.01 to 1000000")
}

pub(super) fn run(args: Args, shared: &Shared) -> Result<(), Failure> {
    if args.list {
        let all = library::stories()?;
        let line = |(name, story): &(&str, String)| format!("{name}\n    {story}\n");
        let json = || {
            all.iter()
                .map(|(name, story)| json!({"name": name, "story": story}))
                .collect()
        };
        return shared.output.print(|| all.iter().map(line).collect(), json);
    } else if let Some(name) = &args.print {
        return write(
            io::stdout(),
            library::text_of(name).map_err(Failure::input)?,
        );
    } else if let Some(name) = &args.from_node {
        let text = from_node(name, &args)?;
        return shared
            .output
            .print(|| text.clone(), || json!({"scenario": text}));
    } else if args.schema {
        return write(io::stdout(), &format!("{:#}\n", scenario::schema()));
    }

    let junit = Target {
        command: COMMAND,
        flag: "--junit",
        path: args.junit.as_deref(),
        syntax: Syntax::Markup,
    };
    let inputs = args
        .scenarios
        .iter()
        .map(PathBuf::as_path)
        .chain(args.kubelet.file());
    targets::check(
        args.files.targets(COMMAND).into_iter().chain([junit]),
        inputs,
    )?;
    let overrides = args.kubelet.clone().into_overrides()?;
    let mut scenarios = load(&args.scenarios, &overrides)?;
    if args.relieve {
        for scenario in &mut scenarios {
            scenario.set_controller(true);
        }
    }
    if scenarios.len() > 1 && !args.compare && (args.serve || args.files.is_any()) {
        return Err(Failure::Input(
            "--report, --openmetrics and --serve take one scenario".to_owned(),
        ));
    }
    if args.serve {
        return serve::scenario::run(scenarios.remove(0), &args.address, args.speed);
    }
    let runs = if args.compare {
        vec![play_both(&args, &overrides, &scenarios, shared)?]
    } else if let [scenario] = scenarios.as_slice() {
        let (run, files) = play(scenario, &args);
        files.write(&run)?;
        shared
            .output
            .print(|| text::render(&run, shared.verbosity()), || json!(run))?;
        vec![run]
    } else {
        let runs: Vec<Run> = scenarios
            .iter()
            .map(|scenario| evictcast_simulator::play(scenario, |_| {}))
            .collect();
        shared
            .output
            .print(|| text::render_many(&runs), || json!({"scenarios": runs}))?;
        runs
    };
    junit.save_text(|| junit::render(&runs))?;
    runs.iter().try_for_each(|run| run.verdict().gate())
}

fn play<'a>(scenario: &Scenario, args: &'a Args) -> (Run, Files<'a>) {
    let mut files = args.files.open(COMMAND);
    (
        evictcast_simulator::play(scenario, |step| files.observe_step(step, scenario.duration)),
        files,
    )
}

fn from_node(name: &str, args: &Args) -> Result<String, Failure> {
    let overrides = args.kubelet.clone().into_overrides()?;
    if !overrides.is_empty() {
        return Err(Failure::Input(
            "--from-node writes the node as it is; give other settings when you run the scenario"
                .to_owned(),
        ));
    }
    let cluster = args.cluster.connect(0)?;
    let proxied = ProxiedKubelet {
        node: cluster.wait(objects::node_by_prefix(&cluster.api, name, Prefix::Any))?,
        cluster,
    };
    let describe = || {
        let mut kubelet = &proxied;
        let summary = kubelet.summary()?;
        let listed = kubelet.pods()?;
        let answers = kubelet.settings();
        let reports = Reports {
            route: KubeletRoute::ApiServer {
                node: proxied.node.metadata.name.clone(),
            },
            object: Some(&proxied.node),
            answers,
            summary: Ok(&summary),
        };
        scenario::from_node::write(
            &Node::of_reports(reports, &overrides),
            &summary,
            &pods::active(&listed, &summary),
        )
    };
    describe().map_err(|why| Failure::Environment(format!("{name} could not be read: {why}")))
}

/// Reports the faults of every file, and not only of the first.
fn load(paths: &[PathBuf], overrides: &Overrides) -> Result<Vec<Scenario>, Failure> {
    let loaded: Vec<_> = paths
        .iter()
        .map(|path| Scenario::load(&library::open(path)?, overrides))
        .collect();
    let mut faults: Vec<&str> = loaded
        .iter()
        .filter_map(|result| result.as_ref().err()?.message())
        .collect();
    faults.dedup();
    if faults.is_empty() {
        loaded.into_iter().collect()
    } else {
        Err(Failure::Input(faults.join("\n")))
    }
}

/// Gives the second run, whose expectations decide the exit code.
fn play_both(
    args: &Args,
    overrides: &Overrides,
    scenarios: &[Scenario],
    shared: &Shared,
) -> Result<Run, Failure> {
    let play = |scenario: &Scenario| play(scenario, args);
    let ((before, first_files), (after, files), headings) = match scenarios {
        [first, second] => (
            play(first),
            play(second),
            [first.name.as_str(), &second.name],
        ),
        [only] if args.relieve || !overrides.is_empty() => {
            let mut written = load(&args.scenarios, &Overrides::default())?.remove(0);
            let mut headings = ["AS WRITTEN", "PROPOSED"];
            if args.relieve {
                written.set_controller(false);
                headings = ["NO CONTROLLER", "RELIEVED"];
            }
            (play(&written), play(only), headings)
        }
        _ => {
            let advice = "--compare needs two scenarios, or one and a kubelet flag such as \
                          --eviction-hard, or --relieve";
            return Err(Failure::Input(advice.to_owned()));
        }
    };
    files.write_comparison(&first_files, [&before, &after], headings)?;
    let table = || compare::table(&compare::simulation_rows([&before, &after]), headings).render();
    let conclusion = lines(BOLD, [compare::conclusion([&before, &after], headings)]);
    let text = || join_sections([conclusion, table(), text::expectations(&after, true)]);
    let json = || {
        let mut json = json!(after);
        json["baseline"] = json!(before);
        json
    };
    shared.output.print(text, json)?;
    Ok(after)
}
