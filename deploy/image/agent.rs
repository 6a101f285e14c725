//! `evictcast-agent`, which is evictcast with no command but `agent`. The image's pod runs it.
//!
//! Most of the agent's memory is program code, and the kernel maps the neighbours of each page that
//! is used. So the code of the other commands would cost memory on every node.

use std::process::ExitCode;

fn main() -> ExitCode {
    match evictcast_agent::cli::run_alone() {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.report(),
    }
}
