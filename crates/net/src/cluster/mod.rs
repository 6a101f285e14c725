//! The Kubernetes API server.

pub mod api;
pub mod chunks;
mod connection;
pub mod login;
pub mod objects;
pub mod progress;
pub mod proxy;
mod rate_limit;

use std::time::Duration;

use tokio::runtime::Builder;
use tokio::runtime::Runtime;

use api::Api;
use evictcast_formats::base::failure::Failure;
use login::Login;
use rate_limit::RateLimiter;

/// A logged-in client, with the runtime that its connections live on.
pub struct Cluster {
    pub api: Api,
    /// The namespace of the kubeconfig's context.
    pub namespace: String,
    runtime: Background,
}

/// Dropping a plain runtime would wait for a name lookup that hangs.
struct Background(Option<Runtime>);

impl Drop for Background {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Cluster {
    /// No request is made yet. `rate` is in requests a second, and 0 is no limit.
    pub fn connect(login: &Login, rate: u32, timeout: Duration) -> Result<Self, Failure> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime =
            runtime.map_err(|error| Failure::Environment(format!("cannot start: {error}")))?;
        let (client, server) = runtime.block_on(login.connect())?;
        Ok(Self {
            namespace: client.default_namespace().to_owned(),
            api: Api::new(client, server, RateLimiter::new(rate), timeout),
            runtime: Background(Some(runtime)),
        })
    }

    /// Runs requests to their end.
    pub fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.0.as_ref().expect("only a drop takes the runtime").block_on(work)
    }
}
