//! The Kubernetes API server.

pub mod api;
pub mod chunks;
pub mod connection;
pub mod login;
pub mod objects;
pub mod port_forward;
pub mod progress;
pub mod proxy;
mod rate_limit;
pub mod services;
pub mod stream;

use std::sync::Arc;
use std::time::Duration;

use api::Api;
use evictcast_formats::base::failure::Failure;
use login::Login;
use rate_limit::RateLimiter;

use crate::blocking::Blocking;

/// A logged-in client, with the runtime that its connections live on.
pub struct Cluster {
    pub api: Api,
    /// The namespace of the kubeconfig's context.
    pub namespace: String,
    runtime: Arc<Blocking>,
}

impl Cluster {
    /// No request is made yet. `rate` is in requests a second, and 0 is no limit.
    pub fn connect(login: &Login, rate: u32, timeout: Duration) -> Result<Self, Failure> {
        let runtime = Blocking::new().map_err(Failure::environment)?;
        let (client, server) = runtime.wait(login.connect())?;
        Ok(Self {
            namespace: client.default_namespace().to_owned(),
            api: Api::new(client, server, RateLimiter::new(rate), timeout),
            runtime: Arc::new(runtime),
        })
    }

    /// The same login for another thread, under the same limit on requests.
    #[must_use]
    pub fn for_another_thread(&self) -> Self {
        let api = &self.api;
        Self {
            api: Api::new(
                api.client(),
                api.server.clone(),
                api.limiter.clone(),
                api.timeout,
            ),
            namespace: self.namespace.clone(),
            runtime: Arc::clone(&self.runtime),
        }
    }

    /// Runs requests to their end.
    pub fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.wait(work)
    }
}
