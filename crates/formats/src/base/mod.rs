//! What every crate needs: text, input files, failures, progress, and where a value came from.

pub mod duration;
pub mod failure;
pub mod input;
pub mod log;
pub mod number;
pub mod program;
pub mod progress;
pub mod provenance;
pub mod text;
pub mod unknown;
pub mod window;
pub mod yaml;
