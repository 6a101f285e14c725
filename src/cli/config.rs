//! `evictcast config`.

use super::source::Need;
use super::source::SourceArgs;
use evictcast_agent::cli::shared::Shared;
use evictcast_formats::base::failure::Failure;
use evictcast_report::config_json;
use evictcast_report::config_text;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    source: SourceArgs,
}

pub(super) fn run(args: Args, shared: &Shared) -> Result<(), Failure> {
    let node = args.source.open(shared)?.node(Need::Settings)?;
    shared.output.print(|| config_text::render(&node), || config_json::render(&node))?;
    Failure::if_refused(&node.refusals)
}
