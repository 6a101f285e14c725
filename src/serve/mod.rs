//! Serves simulated nodes under the agent's routes, for `simulate --serve` and `demo`.

pub(crate) mod demo;
pub(crate) mod scenario;
