//! `evictcast demo`.

use crate::base::failure::Failure;
use crate::sim::demo;

#[derive(clap::Args)]
pub struct Args {
    /// Where to listen. Prometheus is told to scrape the nodes at this address too
    #[arg(long = "web.listen-address", value_name = "ADDRESS", default_value = super::agent::ADDRESS)]
    address: String,
}

pub fn run(args: Args) -> Result<(), Failure> {
    demo::run(&args.address)
}
