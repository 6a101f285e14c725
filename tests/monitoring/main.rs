//! The rules, the Alertmanager configuration, the dashboards and the demo, against real servers.

#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking")]

mod alertmanager;
mod dashboards;
mod demo;
mod fleet;
mod paging;
mod rules;
mod scale;
mod shipped;
