//! `evictcast config`.

use super::shared::Shared;
use super::source::{Need, SourceArgs};
use crate::base::failure::Failure;
use crate::report::{config_json, config_text};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
}

pub fn run(args: Args, shared: &Shared) -> Result<(), Failure> {
    let node = args.source.open(shared)?.node(Need::Settings)?;
    shared.output.print(|| config_text::render(&node), || config_json::render(&node))?;
    Failure::if_refused(&node.refusals)
}
