//! `evictcast-agent`, which is evictcast with no command but `agent`. The image's pod runs it.
//!
//! Most of the agent's memory is program code, and the kernel maps the neighbours of each page that
//! is used. So the code of the other commands would cost memory on every node.

#![allow(dead_code, unused_imports, reason = "the other commands use the rest of these modules")]

mod agent;
mod base;
mod clients;
mod discover;
mod findings;
mod host;
mod http;
mod kube;
mod model;
mod platform;
mod pods;
mod report;
mod storage;
mod cli {
    pub mod agent;
    mod kubelet_client;
    mod kubelet_flags;
    mod node;
    mod output;
    pub mod shared;
}

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use base::failure::Failure;

#[derive(Parser)]
#[command(version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    shared: cli::shared::Shared,
}

#[derive(Subcommand)]
enum Command {
    /// Samples continuously and serves the result to Prometheus
    Agent(cli::agent::Args),
}

fn main() -> ExitCode {
    let Cli { command: Command::Agent(args), shared } = Cli::parse();
    cli::agent::run(args, &shared).map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
