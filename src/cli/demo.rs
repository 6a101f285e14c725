//! `evictcast demo`.

use crate::base::failure::Failure;
use crate::sim::fleet;

#[derive(clap::Args)]
pub struct Args {
    /// Where to listen. Prometheus is told to scrape the nodes at this address too
    #[arg(long = "web.listen-address", value_name = "ADDRESS", default_value = super::agent::ADDRESS)]
    address: String,
}

pub fn run(args: Args) -> Result<(), Failure> {
    fleet::run(&args.address)
}
