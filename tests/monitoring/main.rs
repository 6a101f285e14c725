//! The rules, the Alertmanager configuration, the dashboards and the demo, against real servers.

#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking")]

mod dashboards;
mod demo;
#[allow(dead_code, reason = "each test binary uses a part")]
#[path = "../support/kubelet.rs"]
mod kubelet;
mod paging;
mod rules;
#[allow(dead_code, reason = "each test binary uses a part")]
#[path = "../support/run.rs"]
mod run;
mod scale;
mod shipped;
#[path = "../support/tree.rs"]
mod tree;
