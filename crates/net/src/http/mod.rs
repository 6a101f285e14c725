//! The client for a server that is asked directly: a kubelet, Prometheus or our agent.
//!
//! The API server's client has kubectl's logins on top, and shares the pool, the reply and the
//! retry rule with this one.

pub(crate) mod error;
pub(crate) mod pool;
pub mod reply;
pub mod retry;
pub mod url;

use std::error::Error;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use error::{HttpError, chain, root_cause, with_causes};
use evictcast_formats::base::input;
use hyper::body::Bytes;
use hyper::header::{AUTHORIZATION, HOST, HeaderName, HeaderValue};
use hyper::{HeaderMap, Method, Request};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use pool::{Pool, Unreachable};
use reply::Reply;
use url::Url;

use crate::blocking::Blocking;
use crate::tls::fault::{CertificateFault, TlsFault};
use crate::tls::{Tls, TlsFiles};

/// A header whose name has one of these is taken to hold a secret.
const LOGIN_WORDS: [&str; 7] = [
    "auth", "cookie", "key", "password", "secret", "session", "token",
];

/// Where a server is, and how to log in to it.
#[derive(Clone, Debug)]
pub struct Access {
    pub url: Url,
    pub tls: Tls,
    /// Read for each request, because a projected token rotates.
    pub token_file: Option<PathBuf>,
    pub headers: HeaderMap,
    /// Whether https requests go through the proxy that `HTTPS_PROXY` names.
    pub heeds_proxy: bool,
    pub trust_advice: TrustAdvice,
}

/// What to tell the user about a certificate that is refused. Each server has flags of its own.
#[derive(Clone, Copy, Debug, Default)]
pub struct TrustAdvice {
    /// It follows the fault, and so starts with its punctuation.
    pub for_signer: &'static str,
    /// The flag that gives the name in the certificate, if there is one.
    pub name_flag: Option<&'static str>,
}

impl Access {
    /// With no login, no TLS settings and no proxy.
    pub fn plain(url: Url) -> Self {
        Self {
            url,
            tls: Tls::default(),
            token_file: None,
            headers: HeaderMap::new(),
            heeds_proxy: false,
            trust_advice: TrustAdvice::default(),
        }
    }

    /// Reads the files once, so that a wrong path is reported before any request is made.
    pub fn check(&self) -> Result<(), HttpError> {
        self.tls.config()?;
        if let Some(file) = &self.token_file {
            input::read(file)?;
        }
        Ok(())
    }

    /// Whether anyone on the network could read a token or a password from the requests.
    pub fn exposes_login(&self) -> bool {
        let is_login =
            |name: &HeaderName| LOGIN_WORDS.iter().any(|word| name.as_str().contains(word));
        self.url.is_exposed() && (self.token_file.is_some() || self.headers.keys().any(is_login))
    }

    /// As in Go, a server on this machine is always reached directly.
    fn proxy(&self) -> Option<Intercept> {
        if !self.heeds_proxy || !self.url.is_https || self.url.is_loopback() {
            return None;
        }
        Matcher::from_env().intercept(&self.url.join("").parse().ok()?)
    }

    fn authorization(&self) -> Result<Option<HeaderValue>, HttpError> {
        let Some(file) = &self.token_file else {
            return Ok(None);
        };
        let token = input::read_text(file)?;
        match HeaderValue::from_str(&format!("Bearer {}", token.trim())) {
            Ok(header) => Ok(Some(header)),
            Err(_) => Err(HttpError::SeveralTokens(file.clone())),
        }
    }

    /// Puts a failure of the pool into our own terms.
    fn explain(&self, error: &(dyn Error + 'static)) -> HttpError {
        let authority = self.url.authority.clone();
        if let Some(Unreachable(cause)) = chain(error).find_map(|error| error.downcast_ref()) {
            return match self.proxy() {
                Some(proxy) => HttpError::Proxy {
                    authority,
                    proxy: proxy.uri().to_string(),
                    cause: with_causes(&**cause),
                },
                None => HttpError::Connect {
                    authority,
                    cause: root_cause(&**cause),
                },
            };
        }
        match (TlsFault::behind(error), self.trust_advice.name_flag) {
            (Some(TlsFault::Untrusted(fault @ CertificateFault::WrongName(_))), Some(flag)) => {
                HttpError::WrongName { fault, flag }
            }
            (Some(TlsFault::Untrusted(fault)), _) => HttpError::Untrusted {
                fault,
                advice: self.trust_advice.for_signer,
            },
            (Some(fault), _) => HttpError::Tls(fault),
            // The outermost error only names the pool's own step.
            (None, _) => HttpError::broken(error.source().unwrap_or(error)),
        }
    }
}

/// One request. None changes anything on its server, so each may be sent twice.
pub(crate) struct Query<'a> {
    pub method: Method,
    pub path: &'a str,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub time_limit: Duration,
    pub size_limit: u32,
}

impl<'a> Query<'a> {
    pub(crate) fn get(path: &'a str, time_limit: Duration, size_limit: u32) -> Self {
        Self {
            method: Method::GET,
            path,
            headers: HeaderMap::new(),
            body: Bytes::new(),
            time_limit,
            size_limit,
        }
    }
}

/// Keeps its connections open between requests. Several threads may use it at once.
pub struct HttpClient {
    pub access: Access,
    connections: Mutex<Option<Arc<Connections>>>,
}

struct Connections {
    pool: Pool,
    /// What the certificates were when the pool was made.
    tls_files: TlsFiles,
    has_answered: AtomicBool,
    runtime: Blocking,
}

/// A clone has connections of its own, so that one thread never waits on another's.
impl Clone for HttpClient {
    fn clone(&self) -> Self {
        Self::new(self.access.clone())
    }
}

impl HttpClient {
    /// No connection is made yet.
    pub fn new(access: Access) -> Self {
        Self {
            access,
            connections: Mutex::new(None),
        }
    }

    pub(crate) fn send(&self, query: &Query) -> Result<Reply, HttpError> {
        let connections = self.connections()?;
        let exchange = async {
            // Nothing watches an idle connection. This turn lets the pool drop one that has closed.
            tokio::task::yield_now().await;
            let mut outcome = self.exchange(&connections, query).await;
            // The server may also have closed it just as the request went out.
            if connections.has_answered.load(Ordering::Relaxed)
                && matches!(outcome, Err(HttpError::Broken(_)))
            {
                outcome = self.exchange(&connections, query).await;
            }
            connections
                .has_answered
                .store(outcome.is_ok(), Ordering::Relaxed);
            outcome
        };
        let limited = async { tokio::time::timeout(query.time_limit, exchange).await };
        connections
            .runtime
            .wait(limited)
            .map_err(|_| HttpError::Timeout(query.time_limit))?
    }

    /// The pool is made again when a certificate has rotated.
    fn connections(&self) -> Result<Arc<Connections>, HttpError> {
        let tls = &self.access.tls;
        let tls_files = tls.read_files()?;
        let mut kept = self
            .connections
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(connections) = &*kept
            && connections.tls_files == tls_files
        {
            return Ok(Arc::clone(connections));
        }
        let proxy = self.access.proxy();
        let connections = Arc::new(Connections {
            pool: pool::new(tls.config()?, tls.server_name.as_deref(), proxy.as_ref())?,
            tls_files,
            has_answered: AtomicBool::new(false),
            runtime: Blocking::new()?,
        });
        *kept = Some(Arc::clone(&connections));
        Ok(connections)
    }

    async fn exchange(
        &self,
        connections: &Connections,
        query: &Query<'_>,
    ) -> Result<Reply, HttpError> {
        let access = &self.access;
        let mut request = Request::builder()
            .method(&query.method)
            .uri(access.url.join(query.path))
            .header(HOST, &access.url.authority)
            .body(query.body.clone().into())
            .map_err(|error| HttpError::broken(&error))?;
        let headers = request.headers_mut();
        if let Some(token) = access.authorization()? {
            headers.insert(AUTHORIZATION, token);
        }
        headers.extend(query.headers.clone());
        // The user's own headers come last, and so replace ours.
        headers.extend(access.headers.clone());

        let response = connections.pool.request(request).await;
        Reply::read(
            response.map_err(|error| access.explain(&error))?,
            query.size_limit,
        )
        .await
    }
}
