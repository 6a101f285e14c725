//! What Prometheus and recordings know of the past: `why`, `workloads`, `replay` and `recommend`.

pub mod coverage;
pub mod present_settings;
pub mod prometheus;
pub mod recommend;
pub mod replay;
pub mod why;
pub mod workloads;
