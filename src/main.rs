//! evictcast computes a Kubernetes node's eviction signals as its kubelet does.

mod agent;
mod cleanup;
mod cli;
mod clients;
mod discover;
#[cfg(feature = "drill")]
mod drill;
mod failure;
mod findings;
#[cfg(test)]
mod fuzz;
mod history;
mod host;
mod http;
mod input;
mod manifest;
mod pods;
mod progress;
#[cfg(test)]
mod recorded;
mod replay;
mod report;
mod sim;
#[cfg(test)]
mod testing;
mod text;
mod usage;
mod yaml;

use std::io::Write;
use std::process::ExitCode;

fn main() -> ExitCode {
    let Err(failure) = cli::run() else { return ExitCode::SUCCESS };
    // If stderr is closed too, the exit code is all that can be said.
    if let Some(message) = failure.message() {
        let _ = writeln!(std::io::stderr(), "evictcast: {}", text::clean_lines(message, ""));
    }
    ExitCode::from(failure.exit_code())
}
