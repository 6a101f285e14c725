//! The files in which each platform has its users write the kubelet's settings.
//!
//! `table` has one entry for each platform, and both `locate` and `write` work from it. Settings
//! that are wrapped in something else are unwrapped first, by `wrapped`, `script`, `mime` and
//! `terraform`.

mod computed;
mod detect;
mod error;
mod given;
mod hcl_writer;
mod limits;
mod locate;
mod mime;
mod misplaced;
mod part;
mod patch;
mod recognise;
mod schema;
mod script;
mod table;
mod template;
mod terraform;
#[cfg(test)]
mod tests;
mod tree;
mod unread;
mod value;
mod wrapped;
mod write;

pub use detect::{Clues, detect};

pub use error::ConfigError;
pub use given::{GivenConfig, HookedFile, NodeSize};
pub use schema::{Platform, Syntax};
pub use table::{FLAGS, KUBEADM, KUBELET, named, names};
pub use value::native_fields;
pub use write::{Spot, write, write_changes};
