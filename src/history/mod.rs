//! Samples at rest.

pub mod player;
pub mod recording;
pub mod series;
pub mod settings;
