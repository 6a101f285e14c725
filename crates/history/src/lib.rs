//! What Prometheus and recordings know of the past: `why`, `replay` and `recommend`.

pub mod coverage;
pub mod present_settings;
pub mod prometheus;
pub mod recommend;
pub mod replay;
pub mod why;
