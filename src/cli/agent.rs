//! `evictcast agent`.

use std::path::PathBuf;
use std::time::Duration;

use evictcast_signals::Quantity;

use super::Shared;
use super::node::{NodeArgs, SilenceArgs};
use crate::agent::{self, Options, RecordOptions};
use crate::base::failure::Failure;

pub const ADDRESS: &str = "127.0.0.1:10147";

#[derive(clap::Args)]
pub struct Args {
    /// Where to serve /metrics. Use :10147 for every interface
    #[arg(long = "web.listen-address", value_name = "ADDRESS", default_value = ADDRESS)]
    address: String,
    /// TLS, client certificates and passwords, in the format of the Prometheus exporter toolkit
    #[arg(long = "web.config.file", value_name = "FILE")]
    web_config: Option<PathBuf>,
    /// Time between samples, from 10ms to 1h
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = interval)]
    interval: Duration,
    /// Keep samples, settings and leading pods in this directory, for `evictcast replay`
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
    /// With --record: the most that the directory may hold, from 1Mi
    #[arg(long, value_name = "SIZE", default_value = "64Mi", value_parser = size, requires = "record")]
    record_size: u64,
    #[command(flatten)]
    silence: SilenceArgs,
    #[command(flatten)]
    node: NodeArgs,
}

fn interval(text: &str) -> Result<Duration, String> {
    super::duration_within(text, Duration::from_millis(10)..=Duration::from_secs(3600))
}

fn size(text: &str) -> Result<u64, String> {
    let size = text.parse::<Quantity>().map_err(|error| error.to_string())?.value();
    size.try_into().ok().filter(|size| *size >= 1 << 20).ok_or("give 1Mi or more".to_owned())
}

pub fn run(args: Args, shared: &Shared) -> Result<(), Failure> {
    let Args { address, web_config, interval, record, record_size: cap, silence, node } = args;
    let record = record.map(|directory| RecordOptions { directory, cap });
    let options = Options { address, web_config, interval, silence: silence.silence, record };
    agent::run(shared.host_root.open()?, node.into_source()?, options)
}
