//! The Kubernetes API server.

pub mod connection;
pub mod login;
