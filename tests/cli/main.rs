//! The real binary against host trees, servers and recordings.

#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking")]

mod agent;
mod config;
mod discovery;
mod doctor;
mod faults;
mod forecast;
mod kubelet_api;
mod prometheus;
mod recorded_configs;
mod recorded_loop;
mod replay;
mod replay_input;
mod restated;
#[path = "../support/run.rs"]
mod run;
mod simulate;
mod simulate_input;
mod simulate_model;
mod simulate_output;
mod status;
#[path = "../support/tree.rs"]
mod tree;
mod usage;
