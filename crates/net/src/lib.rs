//! One pooled HTTP client for the kubelet, the API server, Prometheus and our agent; the runtime's
//! socket; and the HTTP server. Every request has limits of time and size.

pub mod agent;
mod blocking;
pub mod cluster;
pub mod cri;
pub mod http;
pub mod kubelet;
pub mod prometheus;
pub mod server;
pub mod tls;
