//! Carries out relief plans: once for `relieve`, and unattended for the controller.

pub mod command;
pub mod controller;
mod figures;
pub mod outcome;
mod reader;
mod steps;
