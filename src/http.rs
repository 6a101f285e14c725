//! A small HTTP server for read-only pages.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use http_body_util::Full;
use hyper::body::Bytes;
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinHandle;

use crate::failure::Failure;
use crate::report::metrics::{self, Scrape};

/// A connection past this closes the oldest, so idle clients cannot lock out a scrape.
const MAX_CONNECTIONS: usize = 128;
const MAX_HEADER_BYTES: usize = 16 << 10;
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);

pub type Response = hyper::Response<Full<Bytes>>;

pub fn respond(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().extend([
        (CONTENT_TYPE, HeaderValue::from_static(content_type)),
        (X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
    ]);
    response
}

pub fn text(status: StatusCode, body: impl Into<Bytes>) -> Response {
    respond(status, "text/plain; charset=utf-8", body)
}

pub fn metrics(scrape: Scrape) -> Response {
    match scrape.encode() {
        Ok(body) => respond(StatusCode::OK, metrics::CONTENT_TYPE, body),
        Err(error) => text(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
    }
}

/// A bound port, with the signals that stop it already caught.
pub struct Server {
    runtime: tokio::runtime::Runtime,
    listener: TcpListener,
    stops: [tokio::signal::unix::Signal; 2],
    pub address: SocketAddr,
}

impl Server {
    /// `:PORT` means every interface, as it does to Prometheus's own programs.
    pub fn bind(address: &str) -> Result<Self, Failure> {
        let advice = "write it like 127.0.0.1:10147, or :10147 for every interface";
        let hosts: &[&str] = if address.starts_with(':') { &["[::]", "0.0.0.0"] } else { &[""] };
        let resolved: Result<Vec<_>, _> =
            hosts.iter().map(|host| format!("{host}{address}").to_socket_addrs()).collect();
        let resolved = resolved.map_err(|e| {
            Failure::Input(format!("--web.listen-address {address:?}: {e}; {advice}"))
        })?;
        let candidates: Vec<SocketAddr> = resolved.into_iter().flatten().collect();

        let start = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let (listener, stops) = runtime.block_on(async {
                let stops = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
                std::io::Result::Ok((TcpListener::bind(candidates.as_slice()).await?, stops))
            })?;
            Ok(Self { address: listener.local_addr()?, runtime, listener, stops })
        };
        start().map_err(|error: std::io::Error| {
            Failure::Environment(format!(
                "cannot listen on {address}: {error}; choose another with --web.listen-address"
            ))
        })
    }

    /// Answers each GET by its path until SIGTERM or SIGINT, or until `failure` gives one.
    pub fn run(
        self,
        route: impl Fn(&str) -> Response + Send + Sync + 'static,
        failure: impl Future<Output = Option<Failure>>,
    ) -> Result<(), Failure> {
        let Self { runtime, listener, stops: [mut terminate, mut interrupt], .. } = self;
        runtime.block_on(async {
            tokio::select! {
                never = accept(listener, Arc::new(route)) => match never {},
                Some(failure) = failure => Err(failure),
                _ = terminate.recv() => Ok(()),
                _ = interrupt.recv() => Ok(()),
            }
        })
    }
}

async fn accept(
    listener: TcpListener,
    route: Arc<dyn Fn(&str) -> Response + Send + Sync>,
) -> Infallible {
    let mut open: VecDeque<JoinHandle<_>> = VecDeque::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely. Trying again at once would spin.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        open.retain(|connection| !connection.is_finished());
        if open.len() >= MAX_CONNECTIONS {
            open.pop_front().inspect(JoinHandle::abort);
        }
        let route = Arc::clone(&route);
        let service = service_fn(move |request| {
            let response = match *request.method() {
                Method::GET | Method::HEAD => route(request.uri().path()),
                _ => {
                    let mut response = text(StatusCode::METHOD_NOT_ALLOWED, "Use GET.\n");
                    response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
                    response
                }
            };
            std::future::ready(Ok::<_, Infallible>(response))
        });
        let mut server = http1::Builder::new();
        server
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIMEOUT)
            .max_buf_size(MAX_HEADER_BYTES);
        server.half_close(true);
        open.push_back(tokio::spawn(server.serve_connection(TokioIo::new(stream), service)));
        tokio::task::yield_now().await;
    }
}
