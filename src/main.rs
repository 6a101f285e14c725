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

use std::process::ExitCode;

use base::failure::Failure;

fn main() -> ExitCode {
    cli::run().map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
