//! `evictcast status`.

use std::time::SystemTime;

use super::Shared;
use super::node::{NodeArgs, SilenceArgs};
use crate::failure::Failure;
use crate::host::machine::Machine;
use crate::report::snapshot::Snapshot;
use crate::report::{status_json, status_text};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    silence: SilenceArgs,
    #[command(flatten)]
    node: NodeArgs,
}

pub fn run(args: Args, shared: &Shared) -> Result<(), Failure> {
    let (host, source) = (shared.host_root.open()?, args.node.into_source()?);
    let node = source.discover(&host);
    source.overrides.check(node.policy())?;
    let read = host.sample(&node.plan);
    let snapshot = Snapshot::first(node.into(), read, SystemTime::now(), &args.silence.silence);
    let machine = Machine::read(host.root());
    shared.output.print(
        || status_text::render(&snapshot, &machine),
        || status_json::render(&snapshot, &machine),
    )
}
