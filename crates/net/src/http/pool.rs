//! The one way in which connections are made and kept: directly or through a proxy, with TLS.
//!
//! No redirect is followed, so a token goes nowhere else.

use hyper::Uri;
use hyper_rustls::{
    FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream,
};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::{TokioExecutor, TokioIo};
use kube_client::client::Body;
use tokio::net::TcpStream;
use tokio_rustls::rustls::ClientConfig;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

use super::error::HttpError;

/// It must hold the headers of an answer. hyper would let each connection's buffer grow to 400 KiB
/// for a long body, and keep it.
const READ_BUFFER: usize = 64 << 10;

/// A stream to the server, on which TLS has not begun. To a proxy it may be TLS itself.
type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;
type Transport = BoxCloneSyncService<Uri, Stream, BoxError>;

pub(crate) type Pool = Client<HttpsConnector<Transport>, Body>;

/// Marks a failure to reach the server or its proxy, as against one of TLS or of HTTP.
#[derive(Debug, thiserror::Error)]
#[error("cannot connect")]
pub(crate) struct Unreachable(#[source] pub BoxError);

/// `server_name` is the name in the server's certificate, if that is not the URL's host.
pub(crate) fn new(
    tls: ClientConfig,
    server_name: Option<&str>,
    proxy: Option<&Intercept>,
) -> Result<Pool, HttpError> {
    let transport = transport(&tls, proxy)?;
    let mut https = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http();
    if let Some(name) = server_name {
        let name = name
            .to_owned()
            .try_into()
            .map_err(|_| HttpError::BadServerName)?;
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let connector = https.enable_http1().wrap_connector(transport);
    Ok(Client::builder(TokioExecutor::new())
        .http1_max_buf_size(READ_BUFFER)
        .build(connector))
}

fn transport(tls: &ClientConfig, proxy: Option<&Intercept>) -> Result<Transport, HttpError> {
    fn unreachable(error: impl Into<BoxError>) -> BoxError {
        Box::new(Unreachable(error.into()))
    }

    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let Some(proxy) = proxy else {
        return Ok(Transport::new(
            tcp.map_response(Stream::Http).map_err(unreachable),
        ));
    };
    match proxy.uri().scheme_str() {
        Some("socks5" | "socks5h") => {
            let socks = SocksV5::new(proxy.uri().clone(), tcp);
            Ok(Transport::new(
                socks.map_response(Stream::Http).map_err(unreachable),
            ))
        }
        Some("http" | "https") => {
            let to_proxy = HttpsConnectorBuilder::new()
                .with_tls_config(tls.clone())
                .https_or_http()
                .enable_http1()
                .wrap_connector(tcp);
            let mut tunnel = Tunnel::new(proxy.uri().clone(), to_proxy);
            if let Some(login) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(login.clone());
            }
            Ok(Transport::new(tunnel.map_err(unreachable)))
        }
        _ => Err(HttpError::BadProxy),
    }
}
