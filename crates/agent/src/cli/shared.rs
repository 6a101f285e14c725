//! What the options of all commands share.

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
}
