//! Samples at rest.

pub mod series;
