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
mod value;
mod write;

pub use detect::Clues;
pub use detect::detect;
pub use given::ConfigError;
pub use given::GivenConfig;
pub use given::NodeSize;
pub use schema::Platform;
pub use schema::Syntax;
pub use table::FLAGS;
pub use table::KUBEADM;
pub use table::KUBELET;
pub use table::named;
pub use table::names;
pub use value::native_fields;
pub use write::Spot;
pub use write::write;
