//! evictcast computes a Kubernetes node's eviction signals as its kubelet does.

mod agent;
mod cli;
mod discover;
mod failure;
mod findings;
mod host;
mod http;
#[cfg(test)]
mod recorded;
mod report;
#[cfg(test)]
mod testing;
mod text;

use std::io::Write;
use std::process::ExitCode;

fn main() -> ExitCode {
    let Err(failure) = cli::run() else { return ExitCode::SUCCESS };
    // If stderr is closed too, the exit code is all that can be said.
    let _ = writeln!(std::io::stderr(), "evictcast: {}", text::clean_lines(failure.message(), ""));
    ExitCode::from(failure.exit_code())
}
