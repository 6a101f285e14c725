//! `evictcast cleanup` against a real API server, and against a scripted one for its faults.

#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking")]

mod archive;
mod faults;
mod login;
mod real;
mod report;
mod scripted;
mod selection;
