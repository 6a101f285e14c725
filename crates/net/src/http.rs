//! One HTTP request on a connection of its own. No redirect is followed, so a token goes nowhere else.

use std::net::IpAddr;
use std::path::Path;

use http_body_util::Full;
use hyper::HeaderMap;
use hyper::Method;
use hyper::Request;
use hyper::StatusCode;
use hyper::Uri;
use hyper::body::Bytes;
use hyper::header::AUTHORIZATION;
use hyper::header::HOST;
use hyper::header::HeaderValue;
use hyper::http::request::Builder;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncRead;
use tokio::io::AsyncWrite;
use tokio::net::TcpStream;
use tower::ServiceExt;

use crate::describe;
use crate::read_whole;
use crate::tls::Connector;
use crate::tls_fault;
use evictcast_formats::base::input;

/// It must hold the headers of an answer. hyper would let it grow to 400 KiB for a long body.
const READ_BUFFER: usize = 64 << 10;

#[derive(Clone, Debug)]
pub struct Url {
    pub is_https: bool,
    host: String,
    port: u16,
    authority: String,
    /// The path that comes before every request's own.
    pub prefix: String,
    proxy: Option<Intercept>,
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Result<Bytes, String>,
}

impl Url {
    /// A URL with no login and no query. `ports` are the defaults for http and for https.
    pub fn parse(text: &str, ports: [u16; 2]) -> Option<Self> {
        let uri: Uri = text.parse().ok()?;
        let (Some(scheme @ ("http" | "https")), Some(authority), None) =
            (uri.scheme_str(), uri.authority(), uri.query())
        else {
            return None;
        };
        let is_https = scheme == "https";
        let port = match authority.as_str().strip_prefix(authority.host())? {
            "" => ports[usize::from(is_https)],
            rest => rest.strip_prefix(':')?.parse().ok()?,
        };
        Some(Self {
            is_https,
            host: authority.host().trim_matches(['[', ']']).to_owned(),
            port,
            authority: authority.to_string(),
            prefix: uri.path().trim_end_matches('/').to_owned(),
            proxy: None,
        })
    }

    /// Sends requests through the proxy that `HTTPS_PROXY` names, unless `NO_PROXY` exempts the host.
    /// As in Go, a server on this machine is always reached directly.
    pub fn through_proxy(self) -> Self {
        let target = self.origin().filter(|_| self.is_https && !self.is_loopback());
        Self { proxy: target.and_then(|target| Matcher::from_env().intercept(&target)), ..self }
    }

    fn origin(&self) -> Option<Uri> {
        format!("https://{}", self.authority).parse().ok()
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost"
            || self.host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    }

    /// The token is read for each request, because a projected one rotates.
    pub fn request(
        &self,
        method: Method,
        path: &str,
        token_file: Option<&Path>,
    ) -> Result<Builder, String> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.prefix));
        let request = request.header(HOST, &self.authority);
        let Some(file) = token_file else { return Ok(request) };
        let header = HeaderValue::from_str(&format!("Bearer {}", input::read_text(file)?.trim()));
        let header = header.map_err(|_| format!("{} holds more than one token", file.display()))?;
        Ok(request.header(AUTHORIZATION, header))
    }

    pub async fn send(
        &self,
        tls: Option<&Connector>,
        request: Builder,
        body: Bytes,
        limit: u32,
    ) -> Result<Reply, String> {
        let request = request.body(Full::new(body)).map_err(describe)?;
        let stream = self.connect().await?;
        match tls {
            Some(tls) => exchange(tls.connect(&self.host, stream).await?, request, limit).await,
            None => exchange(stream, request, limit).await,
        }
    }

    async fn connect(&self) -> Result<TcpStream, String> {
        let Some((proxy, target)) = self.proxy.as_ref().zip(self.origin()) else {
            let connected = TcpStream::connect((self.host.as_str(), self.port)).await;
            return connected
                .map_err(|error| format!("cannot connect to {}: {error}", self.authority));
        };
        // The proxy's URL has had any password taken out.
        let via = format!("cannot connect to {} through the proxy {}", self.authority, proxy.uri());
        if proxy.uri().scheme_str() != Some("http") {
            return Err(format!("{via}: HTTPS_PROXY must start with http://"));
        }
        let tunnel = Tunnel::new(proxy.uri().clone(), HttpConnector::new());
        let tunnel = proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
        let connected = tunnel.oneshot(target).await;
        connected
            .map(TokioIo::into_inner)
            .map_err(|error| format!("{via}: {}; check HTTPS_PROXY and NO_PROXY", describe(error)))
    }
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Full<Bytes>>,
    limit: u32,
) -> Result<Reply, String> {
    let (mut sender, connection) = hyper::client::conn::http1::Builder::new()
        .max_buf_size(READ_BUFFER)
        .handshake(TokioIo::new(stream))
        .await
        .map_err(describe)?;
    tokio::spawn(connection);
    let (head, body) = sender
        .send_request(request)
        .await
        .map_err(|error| {
            tls_fault::find(&error).map_or_else(|| describe(&error), tls_fault::describe)
        })?
        .into_parts();
    let body = read_whole(body, limit).await;
    Ok(Reply { status: head.status, headers: head.headers, body })
}
