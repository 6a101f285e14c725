//! The doctor's rules, with their fixes as a user reads them.

#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking")]

mod merged;
mod rules;
