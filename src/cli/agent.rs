//! `evictcast agent`.

use std::time::Duration;

use super::Shared;
use super::node::{NodeArgs, SilenceArgs};
use crate::agent;
use crate::failure::Failure;

pub const ADDRESS: &str = "127.0.0.1:10147";

#[derive(clap::Args)]
pub struct Args {
    /// Where to serve /metrics. Use :10147 for every interface
    #[arg(long = "web.listen-address", value_name = "ADDRESS", default_value = ADDRESS)]
    address: String,
    /// Time between samples, from 10ms to 1h
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = interval)]
    interval: Duration,
    #[command(flatten)]
    silence: SilenceArgs,
    #[command(flatten)]
    node: NodeArgs,
}

fn interval(text: &str) -> Result<Duration, String> {
    super::duration_within(text, Duration::from_millis(10)..=Duration::from_secs(3600))
}

pub fn run(args: Args, shared: &Shared) -> Result<(), Failure> {
    agent::run(
        shared.host_root.open()?,
        args.node.into_source()?,
        args.silence.silence,
        &args.address,
        args.interval,
    )
}
