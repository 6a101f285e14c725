//! The commands that read a cluster: against a real API server, and against a scripted one for its
//! faults.

#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking")]

mod agents;
mod finding_prometheus;
mod from_node;
mod manual;
mod nodes;
mod one_node;
mod plugin;
mod real;
mod relief;
mod runbooks;
mod scripted;
mod top;
mod why;
mod workloads;
