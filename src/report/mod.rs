//! Metrics, tables and JSON. Outputs only format: nothing here reads the host or decides anything.

pub mod config_json;
pub mod config_text;
pub mod disk_map;
pub mod doctor;
pub mod fleet;
pub mod forecast;
pub mod metrics;
pub mod minima;
mod node;
pub mod pods;
pub mod run;
pub mod snapshot;
pub mod status_json;
pub mod status_text;
pub mod table;
pub mod tally;
pub mod timeline;
pub mod usage;

pub use node::{describe_kubelet, notes};
