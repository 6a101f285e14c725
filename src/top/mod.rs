//! `top`: a live view of a fleet, or of one node.
//!
//! A feed reads one source on threads of its own, and writes what it finds to the [`board`]. The
//! [`app`] takes the keys and draws the board, and so never waits for a server.

pub(crate) mod app;
pub(crate) mod board;
mod deaths;
pub(crate) mod feed;
mod forecast;
mod playback;
mod pods;
mod screen;
mod state;
pub(crate) mod terminal;
#[cfg(test)]
mod tests;
