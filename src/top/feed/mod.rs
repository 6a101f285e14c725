//! The sources of `top`. Each keeps the board up to date from threads of its own.

pub(crate) mod cluster;
pub(crate) mod host;
mod live;
mod past;
pub(super) mod player;
mod questions;
pub(crate) mod recording;
pub(crate) mod scenario;
mod schedule;

use std::time::Duration;

use evictcast_formats::base::failure::Failure;

/// How often a feed looks at the board for what the user wants.
const TICK: Duration = Duration::from_millis(50);

/// The thread ends with the program.
fn spawn(work: impl FnOnce() + Send + 'static) -> Result<(), Failure> {
    let thread = std::thread::Builder::new().spawn(work);
    thread.map(drop).map_err(Failure::no_thread)
}
