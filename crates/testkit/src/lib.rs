//! Stand-in servers, host trees and builders, for the tests and the benchmarks.

#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking")]

pub mod api_server;
pub mod backfill;
pub mod certificates;
pub mod fleet;
pub mod generated;
pub mod kubelet;
pub mod run;
pub mod server;
pub mod stack;
pub mod surface;
pub mod tap;
pub mod tmux;
pub mod traces;
pub mod tree;

use std::path::{Path, PathBuf};

use proptest::test_runner::{Config, RngSeed};

/// A file of the repository, given by its path from the top.
pub fn project_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .unwrap()
        .join(path)
}

/// Settings for a property test that tries the same cases in every run.
pub fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(10147),
        failure_persistence: None,
        ..Config::default()
    }
}
