//! What the options of all commands share.

use evictcast_report::Verbosity;

use super::node::HostRoot;
use super::output::Output;

#[derive(clap::Args)]
pub struct Shared {
    #[command(flatten)]
    pub host_root: HostRoot,
    /// Print the result as text or as JSON
    #[arg(
        short,
        long,
        global = true,
        value_name = "FORMAT",
        default_value = "text"
    )]
    pub output: Output,
    /// Also print the evidence, the skipped rules and the minor notes
    #[arg(long, global = true)]
    verbose: bool,
}

impl Shared {
    pub fn verbosity(&self) -> Verbosity {
        if self.verbose {
            Verbosity::Verbose
        } else {
            Verbosity::Brief
        }
    }
}
