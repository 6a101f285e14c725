//! Samples at rest.

pub mod entry;
pub mod pods;
pub mod recording;
pub mod series;
pub mod settings;
