//! The live cluster: `nodes` and `cleanup`.

pub mod cleanup;
pub mod nodes;
