//! A small HTTP server for read-only routes.

mod auth;
mod config;
mod connections;

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;

pub use auth::Auth;
use connections::{Route, Routes, accept};
use evictcast_formats::base::failure::Failure;
use http_body_util::Full;
use hyper::StatusCode;
use hyper::body::Bytes;
use hyper::header::{CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

pub type Response = hyper::Response<Full<Bytes>>;

/// What a route is told of a GET.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub path: &'a str,
    /// Whether it came over loopback, as a port-forward does, or from someone who has logged in.
    pub is_authorised: bool,
    /// Whether it is a scrape by Prometheus, or by a program that scrapes as Prometheus does.
    pub is_scrape: bool,
}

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

/// A scrape in Prometheus's text format.
pub fn metrics(encoded: Result<String, impl std::error::Error>) -> Response {
    match encoded {
        Ok(body) => respond(
            StatusCode::OK,
            "text/plain; version=0.0.4; charset=utf-8",
            body,
        ),
        Err(error) => text(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
    }
}

/// A bound port, with the signals that stop it already caught.
pub struct Server {
    runtime: tokio::runtime::Runtime,
    listener: TcpListener,
    /// It has neither TLS nor passwords, and so is only ever on loopback.
    private_listener: Option<TcpListener>,
    stops: [tokio::signal::unix::Signal; 2],
    pub address: SocketAddr,
    pub auth: Auth,
}

impl Server {
    /// `:PORT` means every interface, as it does to Prometheus's own programs.
    pub fn bind(address: &str) -> Result<Self, Failure> {
        let advice = "write it like 127.0.0.1:10147, or :10147 for every interface";
        let hosts: &[&str] = if address.starts_with(':') {
            &["[::]", "0.0.0.0"]
        } else {
            &[""]
        };
        let resolved: Result<Vec<_>, _> = hosts
            .iter()
            .map(|host| format!("{host}{address}").to_socket_addrs())
            .collect();
        let resolved = resolved.map_err(|error| {
            Failure::Input(format!(
                "--web.listen-address {address:?}: {error}; {advice}"
            ))
        })?;
        let candidates: Vec<SocketAddr> = resolved.into_iter().flatten().collect();

        let start = || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?;
            let (listener, stops) = runtime.block_on(async {
                let stops = [
                    signal(SignalKind::terminate())?,
                    signal(SignalKind::interrupt())?,
                ];
                std::io::Result::Ok((TcpListener::bind(candidates.as_slice()).await?, stops))
            })?;
            Ok(Self {
                address: listener.local_addr()?,
                auth: Auth::open(),
                runtime,
                listener,
                private_listener: None,
                stops,
            })
        };
        start().map_err(|error: std::io::Error| {
            Failure::Environment(format!(
                "cannot listen on {address}: {error}; choose another with --web.listen-address"
            ))
        })
    }

    /// Also listens on this port of loopback, for port-forwards. Returns the port.
    pub fn bind_private(&mut self, port: u16) -> Result<u16, Failure> {
        let cannot_listen = |error| {
            Failure::Environment(format!(
                "cannot listen on 127.0.0.1:{port}: {error}; choose another --web.private-port"
            ))
        };
        let listener = self
            .runtime
            .block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, port)));
        let listener = self
            .private_listener
            .insert(listener.map_err(cannot_listen)?);
        Ok(listener.local_addr().map_err(cannot_listen)?.port())
    }

    /// Answers each GET until SIGTERM or SIGINT, or until `failure` gives one.
    pub fn run(
        self,
        route: impl Fn(Request) -> Response + Send + Sync + 'static,
        failure: impl Future<Output = Option<Failure>>,
    ) -> Result<(), Failure> {
        let Self {
            runtime,
            listener,
            private_listener,
            stops: [mut terminate, mut interrupt],
            auth,
            ..
        } = self;
        runtime.block_on(async {
            let route: Arc<Route> = Arc::new(route);
            // A sidecar may pass others' requests on to the public port's loopback.
            let trusts_loopback = private_listener.is_none();
            if let Some(listener) = private_listener {
                let routes = Routes {
                    route: Arc::clone(&route),
                    auth: Auth::open(),
                    trusts_loopback: true,
                };
                tokio::spawn(accept(listener, routes.into()));
            }
            let routes = Arc::new(Routes {
                route,
                auth,
                trusts_loopback,
            });
            tokio::select! {
                never = accept(listener, routes) => match never {},
                Some(failure) = failure => Err(failure),
                _ = terminate.recv() => Ok(()),
                _ = interrupt.recv() => Ok(()),
            }
        })
    }
}
