//! Serves simulated nodes under the agent's routes, for `simulate --serve` and `demo`.

pub mod demo;
pub mod scenario;
