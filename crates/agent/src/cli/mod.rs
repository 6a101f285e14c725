//! The agent's arguments. Other commands that read a node take the same ones.

pub mod agent;
pub(crate) mod kubelet_client;
pub mod kubelet_flags;
pub mod node;
pub mod node_options;
pub mod output;
pub mod shared;

use clap::{Parser, Subcommand};
use evictcast_formats::base::failure::Failure;

#[derive(Parser)]
#[command(name = "evictcast", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    shared: shared::Shared,
}

#[derive(Subcommand)]
enum Command {
    /// Samples continuously and serves the result to Prometheus
    Agent(agent::Args),
}

/// Runs a program that has no command but `agent`.
pub fn run_alone() -> Result<(), Failure> {
    let Cli {
        command: Command::Agent(args),
        shared,
    } = Cli::parse();
    agent::run(args, &shared)
}
