//! `evictcast config`.

use super::Shared;
use super::node::NodeArgs;
use crate::base::failure::Failure;
use crate::report::{config_json, config_text};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    node: NodeArgs,
}

pub fn run(args: Args, shared: &Shared) -> Result<(), Failure> {
    let node = args.node.into_source()?.discover(&shared.host_root.open()?);
    shared.output.print(|| config_text::render(&node), || config_json::render(&node))?;
    Failure::if_refused(&node.refusals)
}
