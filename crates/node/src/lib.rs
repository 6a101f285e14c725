//! One node: reading its host, its settings and its pods, and judging how it stands.

pub mod advice;
pub mod deaths;
pub mod discover;
pub mod findings;
pub mod host;
pub mod model;
pub mod pods;
pub mod relief;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod usage;
