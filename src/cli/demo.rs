//! `evictcast demo`.

use evictcast_formats::base::failure::Failure;

use crate::serve::demo;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Where to listen. Prometheus is told to scrape the nodes at this address too
    #[arg(
        long = "web.listen-address",
        value_name = "ADDRESS",
        default_value = super::agent::ADDRESS
    )]
    address: String,
}

pub(super) fn run(args: Args) -> Result<(), Failure> {
    demo::run(&args.address)
}
