//! Clients of other servers. Each only reads, within limits of time and size.

pub mod agent;
pub mod cluster;
pub mod cri;
pub mod http;
pub mod kubelet;
pub mod prometheus;
pub mod server;
pub mod tls;
pub mod tls_fault;
mod trust;

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use http_body_util::Collected;
use http_body_util::LengthLimitError;
use http_body_util::Limited;
use hyper::body::Bytes;
use hyper::body::Incoming;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::crypto::ring;

use evictcast_formats::base::text::bytes;
use evictcast_formats::base::text::span;

/// Runs asynchronous work on this thread.
pub fn block_on<T>(work: impl Future<Output = T>) -> std::io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // Dropping the runtime would wait for a name lookup that hangs.
    runtime.shutdown_background();
    Ok(outcome)
}

/// Runs one exchange to its end, or to the time limit.
fn within<T>(
    limit: Duration,
    exchange: impl Future<Output = Result<T, String>>,
) -> Result<T, String> {
    let outcome =
        block_on(async { tokio::time::timeout(limit, exchange).await }).map_err(describe)?;
    outcome.unwrap_or_else(|_| Err(format!("no whole answer within {}", span(limit))))
}

async fn collect(body: Incoming, limit: u32) -> Result<Collected<Bytes>, String> {
    Limited::new(body, limit as usize).collect().await.map_err(|error| body_fault(&*error, limit))
}

/// Like [`collect`], but it keeps no pieces beside the whole, and so takes half the memory.
async fn read_whole(body: Incoming, limit: u32) -> Result<Bytes, String> {
    let (mut body, mut whole) = (Limited::new(body, limit as usize), Vec::new());
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| body_fault(&*error, limit))?;
        whole.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
    }
    Ok(whole.into())
}

fn body_fault(error: &(dyn Error + 'static), limit: u32) -> String {
    match error.is::<LengthLimitError>() {
        true => format!("the answer is over the limit of {}B", bytes(limit.into())),
        false => describe(error),
    }
}

/// An error with its causes.
fn describe(error: impl Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but is small and links statically"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}
