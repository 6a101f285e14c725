//! Stored samples: the agent's recordings, and CSV files.

pub mod death;
pub mod entry;
pub mod pods;
pub mod recording;
pub mod series;
pub mod settings;
