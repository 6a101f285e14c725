//! Lets ordinary threads wait for asynchronous requests.

use tokio::runtime::{Builder, Runtime};

use crate::http::error::HttpError;

/// A runtime that works only while some thread waits on it. Pooled connections live here.
pub(crate) struct Blocking(Option<Runtime>);

impl Blocking {
    pub(crate) fn new() -> Result<Self, HttpError> {
        match Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => Ok(Self(Some(runtime))),
            Err(error) => Err(HttpError::CannotStart(error.to_string())),
        }
    }

    pub(crate) fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.0
            .as_ref()
            .expect("only a drop takes the runtime")
            .block_on(work)
    }
}

/// Dropping a plain runtime would wait for a name lookup that hangs.
impl Drop for Blocking {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
