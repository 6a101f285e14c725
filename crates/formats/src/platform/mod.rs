//! The files in which each platform has its users write the kubelet's settings.
//!
//! `table` has one entry for each platform. `read` and `write` both work from it.

mod detect;
mod flags;
mod given;
mod limits;
mod locate;
mod part;
mod schema;
mod table;
#[cfg(test)]
mod tests;
mod tree;
mod unread;
mod value;
mod write;

pub use detect::{Clues, detect};
pub use given::{ConfigError, GivenConfig, HookedFile, NodeSize};
pub use schema::{Platform, Syntax};
pub use table::{FLAGS, KUBEADM, KUBELET, named, names};
pub use value::native_fields;
pub use write::{Spot, write, write_changes};
