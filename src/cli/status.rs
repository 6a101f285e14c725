//! `evictcast status`.

use std::time::SystemTime;

use super::Shared;
use super::node::{NodeArgs, discover};
use crate::failure::Failure;
use crate::host::machine::Machine;
use crate::report::snapshot::Snapshot;
use crate::report::{status_json, status_text};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    node: NodeArgs,
}

pub fn run(args: Args, shared: &Shared) -> Result<(), Failure> {
    let (host, overrides) = (shared.host_root.open()?, args.node.into_overrides()?);
    let node = discover(&host, &overrides);
    overrides.check(node.policy())?;
    let read = host.sample(&node.plan);
    let snapshot = Snapshot::first(node.into(), read, SystemTime::now());
    let machine = Machine::read(host.root());
    shared.output.print(
        || status_text::render(&snapshot, &machine),
        || status_json::render(&snapshot, &machine),
    )
}
