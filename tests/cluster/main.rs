//! The commands that read a cluster: against a real API server, and against a scripted one for its faults.

#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking")]

#[allow(dead_code, reason = "cleanup's tests use the rest")]
#[path = "../support/api_server.rs"]
mod api_server;
#[path = "../support/certificates.rs"]
mod certificates;
#[path = "../support/fleet.rs"]
mod fleet;
mod from_node;
#[allow(dead_code, reason = "the other commands' tests use the rest")]
#[path = "../support/kubelet.rs"]
mod kubelet;
mod manual;
mod nodes;
mod one_node;
mod plugin;
mod real;
#[allow(dead_code, reason = "the other commands' tests use the rest")]
#[path = "../support/run.rs"]
mod run;
mod runbooks;
mod scripted;
#[path = "../support/tree.rs"]
mod tree;
mod why;
