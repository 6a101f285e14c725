//! Accepts connections and answers requests, with limits so that one client cannot block others.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io::Write;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{
    ACCEPT_ENCODING, ALLOW, AUTHORIZATION, CONTENT_ENCODING, HeaderValue, VARY, WWW_AUTHENTICATE,
};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;

use super::{Auth, Response, text};

/// A connection past this closes the oldest, so idle clients cannot lock out a scrape.
const MAX_CONNECTIONS: usize = 128;
const MAX_HEADER_BYTES: usize = 16 << 10;
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// These need no login. They reveal nothing of the node, and a kubelet's probe has no password.
const PROBES: [&str; 2] = ["/healthz", "/readyz"];

/// Prometheus sends it with every scrape, and so do vmagent, Alloy and OpenTelemetry's collector.
const SCRAPE_HEADER: &str = "x-prometheus-scrape-timeout-seconds";

pub(super) type Route = dyn Fn(super::Request) -> Response + Send + Sync;

pub(super) struct Routes {
    pub route: Arc<Route>,
    pub auth: Auth,
    pub trusts_loopback: bool,
}

pub(super) async fn accept(listener: TcpListener, routes: Arc<Routes>) -> Infallible {
    let mut open: VecDeque<JoinHandle<_>> = VecDeque::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely. Trying again at once would spin.
            open.pop_front().inspect(JoinHandle::abort);
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        open.retain(|connection| !connection.is_finished());
        if open.len() >= MAX_CONNECTIONS {
            open.pop_front().inspect(JoinHandle::abort);
        }
        open.push_back(tokio::spawn(greet(stream, Arc::clone(&routes))));
        tokio::task::yield_now().await;
    }
}

async fn greet(stream: TcpStream, routes: Arc<Routes>) {
    let _ = stream.set_nodelay(true);
    let ends = stream.peer_addr().ok().zip(stream.local_addr().ok());
    let is_local = routes.trusts_loopback
        && ends.is_some_and(|(from, to)| stays_on_loopback(from.ip(), to.ip()));
    let Some(tls) = routes.auth.tls() else {
        return serve(stream, &routes, is_local).await;
    };
    // Boxed, so that plain connections do not each reserve memory for the TLS state.
    Box::pin(async {
        if let Ok(Ok(stream)) =
            tokio::time::timeout(HANDSHAKE_TIMEOUT, TlsAcceptor::from(tls).accept(stream)).await
        {
            serve(stream, &routes, is_local).await;
        }
    })
    .await;
}

/// A service mesh's proxy passes on others' requests from loopback, but to the pod's own address.
fn stays_on_loopback(from: IpAddr, to: IpAddr) -> bool {
    from.to_canonical().is_loopback() && to.to_canonical().is_loopback()
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, routes: &Arc<Routes>, is_local: bool) {
    let service = service_fn(|request| {
        let routes = Arc::clone(routes);
        async move { Ok::<_, Infallible>(routes.answer(request, is_local).await) }
    });
    let mut server = http1::Builder::new();
    server
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT);
    server.max_buf_size(MAX_HEADER_BYTES).half_close(true);
    let _ = server.serve_connection(TokioIo::new(stream), service).await;
}

impl Routes {
    async fn answer(&self, request: Request<Incoming>, is_local: bool) -> Response {
        let refusal = |status, said, name, value| {
            let mut response = text(status, said);
            response
                .headers_mut()
                .insert(name, HeaderValue::from_static(value));
            response
        };
        let (head, _) = request.into_parts();
        let path = head.uri.path();
        if !matches!(head.method, Method::GET | Method::HEAD) {
            return refusal(
                StatusCode::METHOD_NOT_ALLOWED,
                "Use GET.\n",
                ALLOW,
                "GET, HEAD",
            );
        }
        if !PROBES.contains(&path)
            && let Err(status) = self.auth.admit(head.headers.get(AUTHORIZATION)).await
        {
            return refusal(
                status,
                "Log in.\n",
                WWW_AUTHENTICATE,
                "Basic realm=\"evictcast\"",
            );
        }
        let mut response = (self.route)(super::Request {
            path,
            is_authorised: is_local || (self.auth.demands_login() && !PROBES.contains(&path)),
            is_scrape: head.headers.contains_key(SCRAPE_HEADER),
        });
        response
            .headers_mut()
            .insert(VARY, HeaderValue::from_static("Accept-Encoding"));
        let headers = head.headers.get_all(ACCEPT_ENCODING).iter();
        let mut offers = headers
            .filter_map(|offers| offers.to_str().ok())
            .flat_map(|offers| offers.split(','));
        if offers.any(offers_gzip) && !PROBES.contains(&path) {
            gzipped(response).await
        } else {
            response
        }
    }
}

fn offers_gzip(offer: &str) -> bool {
    let (coding, weight) = offer.split_once(';').unwrap_or((offer, ""));
    coding.trim().eq_ignore_ascii_case("gzip")
        && weight
            .trim()
            .strip_prefix("q=")
            .and_then(|q| q.parse().ok())
            != Some(0.0)
}

async fn gzipped(response: Response) -> Response {
    let (mut head, body) = response.into_parts();
    let Ok(body) = body.collect().await.map(|body| body.to_bytes());
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    let Ok(packed) = encoder.write_all(&body).and_then(|()| encoder.finish()) else {
        return Response::from_parts(head, Full::new(body));
    };
    head.headers
        .insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    Response::from_parts(head, Full::new(packed.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caller_is_local_only_if_both_ends_are_on_loopback() {
        for (from, to, is_local) in [
            ("127.0.0.1", "127.0.0.1", true),
            ("::ffff:127.0.0.1", "::ffff:127.0.0.1", true),
            ("::1", "::1", true),
            ("127.0.0.6", "10.244.1.7", false),
            ("10.244.2.3", "10.244.1.7", false),
            ("10.244.2.3", "127.0.0.1", false),
        ] {
            let found = stays_on_loopback(from.parse().unwrap(), to.parse().unwrap());
            assert_eq!(found, is_local, "{from} to {to}");
        }
    }
}
