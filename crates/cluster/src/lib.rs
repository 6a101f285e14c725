//! The live cluster: `nodes` and `cleanup`.

pub mod agents;
pub mod cleanup;
pub mod nodes;
pub mod relief;
