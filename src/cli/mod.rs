//! Arguments, and one thin file for each command.

mod cleanup;
mod complete;
mod config;
mod controller;
mod demo;
mod doctor;
#[cfg(all(feature = "drill", target_os = "linux"))]
mod drill;
mod fleet;
mod help;
mod help_pages;
mod login;
#[cfg(test)]
mod manual;
mod no_host;
mod nodes;
mod piped;
mod pods;
mod pods_scraped;
mod prometheus;
mod recommend;
mod relieve;
mod replay;
mod replay_fleet;
mod run_files;
mod saved_copies;
mod settings_files;
mod simulate;
pub(crate) mod source;
mod status;
mod targets;
mod top;
mod why;
mod workloads;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use evictcast_agent::cli::shared::Shared;
use evictcast_agent::cli::{agent, output};
use evictcast_formats::base::failure::Failure;
use evictcast_report::Verbosity;

/// Warns before the kubelet evicts pods, prevents the eviction, and explains a pod's death
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    shared: Shared,
}

const EXIT_CODES: &str = "Exit codes: 0 means done, 1 a check failed, 2 bad usage or input, and \
                          3 it could not be checked.";

#[derive(Subcommand)]
enum Command {
    /// Which nodes are close to eviction or set up wrongly, and which workloads are at risk?
    Nodes(nodes::Args),
    /// What is happening now? A live view of a fleet or a node, with a forecast and no agent
    Top(top::Args),
    /// How do I keep this node from evicting? Plans the smallest move, and with --yes makes it
    Relieve(relieve::Args),
    /// Relieves nodes unattended. Without --act it only records what it would do
    Controller(controller::Args),
    /// Why did my pod die, whose fault was it, and what do I change?
    Why(why::Args),
    /// Which of my workloads will lose pods, what should they request, and is this change safe?
    Workloads(workloads::Args),
    /// How close is a node to eviction?
    Status(status::Args),
    /// Which settings are in force, and where does each come from?
    Config(config::Args),
    /// What is set up wrongly on a node, and how do I fix it?
    Doctor(doctor::Args),
    /// Which pod is the next victim, and why? Which pods are stuck terminating?
    Pods(pods::Args),
    /// Samples continuously and serves the result to Prometheus
    Agent(agent::Args),
    /// Reports Failed and evicted pods, and with --delete removes them
    Cleanup(cleanup::Args),
    /// What would a node do under this load, with these settings?
    Simulate(simulate::Args),
    /// Serves a small simulated fleet, to try the alerts and dashboards without a cluster
    Demo(demo::Args),
    /// What happened, and what would other settings have done?
    Replay(replay::Args),
    /// Which settings should these nodes have?
    Recommend(recommend::Args),
    /// Do my alerts really fire? Applies real, bounded pressure to this node
    #[cfg(all(feature = "drill", target_os = "linux"))]
    Drill(drill::Args),
    #[cfg(all(feature = "drill", target_os = "linux"))]
    #[command(name = crate::drill::HOLDER_COMMAND, hide = true)]
    DrillHolder,
}

pub(crate) fn run() -> Result<(), Failure> {
    if let Some(words) = complete::request() {
        let definition = help::arranged(Cli::command(), Verbosity::Verbose);
        return output::write(std::io::stdout(), &complete::answer(definition, &words));
    }
    // Help is printed before any flag is known.
    let is_verbose = std::env::args_os().any(|word| word == "--verbose");
    let verbosity = if is_verbose {
        Verbosity::Verbose
    } else {
        Verbosity::Brief
    };
    let definition = help::arranged(Cli::command(), verbosity);
    let Cli { command, shared } =
        Cli::from_arg_matches(&definition.get_matches()).unwrap_or_else(|error| error.exit());
    match command {
        Command::Nodes(args) => nodes::run(args, &shared),
        Command::Top(args) => top::run(args, &shared),
        Command::Relieve(args) => relieve::run(args, &shared),
        Command::Controller(args) => controller::run(args),
        Command::Why(args) => why::run(args, &shared),
        Command::Workloads(args) => workloads::run(args, &shared),
        Command::Status(args) => status::run(args, &shared),
        Command::Config(args) => config::run(args, &shared),
        Command::Pods(args) => pods::run(args, &shared),
        Command::Simulate(args) => simulate::run(args, &shared),
        Command::Replay(args) => replay::run(args, &shared),
        Command::Recommend(args) => recommend::run(args, &shared),
        Command::Demo(args) => demo::run(args),
        Command::Doctor(args) => doctor::run(args, &shared),
        Command::Agent(args) => agent::run(args, &shared),
        Command::Cleanup(args) => cleanup::run(args, &shared),
        #[cfg(all(feature = "drill", target_os = "linux"))]
        Command::Drill(args) => drill::run(args, &shared),
        #[cfg(all(feature = "drill", target_os = "linux"))]
        Command::DrillHolder => crate::drill::serve_as_holder(),
    }
}
