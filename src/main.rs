//! evictcast computes a Kubernetes node's eviction signals as its kubelet does.

mod agent;
mod base;
mod cleanup;
mod cli;
mod clients;
mod discover;
#[cfg(all(feature = "drill", target_os = "linux"))]
mod drill;
mod findings;
mod fleet;
#[cfg(test)]
mod fuzz;
mod host;
mod http;
mod kube;
mod model;
mod nodes;
mod platform;
mod pods;
mod recommend;
#[cfg(test)]
mod recorded;
mod replay;
mod report;
mod sim;
mod storage;
#[cfg(test)]
mod testing;
mod usage;
mod why;

use std::io::Write;
use std::process::ExitCode;

fn main() -> ExitCode {
    let Err(failure) = cli::run() else { return ExitCode::SUCCESS };
    // If stderr is closed too, the exit code is all that can be said.
    if let Some(message) = failure.message() {
        let _ = writeln!(std::io::stderr(), "evictcast: {}", base::text::clean_lines(message, ""));
    }
    ExitCode::from(failure.exit_code())
}
