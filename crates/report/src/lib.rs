//! Metrics, tables and JSON. Outputs only format: nothing here reads the host or decides anything.

pub mod bars;
pub mod chart;
pub mod config_json;
pub mod config_text;
mod disk_map;
pub mod disk_usage;
pub mod doctor;
pub mod document;
pub mod findings;
pub mod fix;
pub mod metrics;
mod node;
mod time_axis;

pub mod pods;
pub mod relief;
pub mod repository;
pub mod run;
pub mod status_json;
pub mod status_text;
pub mod table;

pub use node::{describe_kubelet, notes};

/// How much a terminal is told. The JSON always has everything.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verbosity {
    /// The answer, what to do, and whatever could change the answer.
    Brief,
    /// Also the evidence, the skipped rules and the minor notes.
    Verbose,
}
