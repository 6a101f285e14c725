//! `evictcast cleanup` against a real API server, and against a scripted one for its faults.

#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking")]

#[path = "../support/api_server.rs"]
mod api_server;
mod archive;
#[path = "../support/certificates.rs"]
mod certificates;
mod faults;
mod login;
mod real;
mod report;
#[allow(dead_code, reason = "the other commands' tests use the rest")]
#[path = "../support/run.rs"]
mod run;
mod scripted;
mod selection;
#[path = "../support/surface.rs"]
mod surface;
#[path = "../support/tree.rs"]
mod tree;
