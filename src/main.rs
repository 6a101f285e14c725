//! evictcast computes a Kubernetes node's eviction signals as its kubelet does.

mod cli;
#[cfg(all(feature = "drill", target_os = "linux"))]
mod drill;
mod serve;
mod top;

use std::process::ExitCode;

fn main() -> ExitCode {
    match cli::run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.report(),
    }
}
