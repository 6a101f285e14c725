//! `evictcast config`.

use evictcast_agent::cli::shared::Shared;
use evictcast_formats::base::failure::Failure;
use evictcast_report::{config_json, config_text};

use super::source::{Need, SourceArgs};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A node of the cluster, or the start of its name [default: this machine]
    #[arg(value_name = "NODE")]
    name: Option<String>,
    #[command(flatten)]
    source: SourceArgs,
}

pub(super) fn run(args: Args, shared: &Shared) -> Result<(), Failure> {
    let node = args
        .source
        .with_node(args.name)?
        .open(shared)?
        .node(Need::Settings)?;
    shared
        .output
        .print(|| config_text::render(&node), || config_json::render(&node))?;
    Failure::if_refused(&node.refusals)
}
