//! One request to the API server: paced, limited in time and size, and tried again if that may
//! help.

use std::cell::Cell;
use std::time::Duration;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::text::span;
use hyper::body::Bytes;
use hyper::header::{ACCEPT, CONNECTION, CONTENT_TYPE};
use hyper::{Method, Request, Response, StatusCode};
use kube_client::client::Body;
use serde_json::Value;

use super::connection::ConnectionError;
use super::progress::Progress;
use super::proxy::ProxyError;
use super::rate_limit::RateLimiter;
use crate::http::error::HttpError;
use crate::http::reply::Reply;
use crate::http::retry::{Next, Retry, RetryLimits};

/// A chunk of 250 ordinary pods is a few MiB.
pub(crate) const LARGEST_ANSWER: u32 = 32 << 20;

const RETRY_LIMITS: RetryLimits = RetryLimits {
    // client-go gives up after as many.
    tries_when_busy: 10,
    tries_when_broken: 4,
    first_pause: Duration::from_secs(1),
    longest_pause: Duration::from_secs(300),
    // A broken admission webhook refuses a pod with a plain 500, and would do so again.
    retries_plain_500: false,
};

/// A write answers with the object. Asking for less of it saves the server most of the encoding.
const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const MERGE_PATCH: &str = "application/strategic-merge-patch+json";

pub struct Api {
    pub(super) client: kube_client::Client,
    pub(super) timeout: Duration,
    has_answered: Cell<bool>,
    has_refused_login: Cell<bool>,
    pub server: String,
    pub limiter: RateLimiter,
    pub progress: Progress,
}

/// What is asked of the server.
struct Call<'a> {
    method: Method,
    path: &'a str,
    body: Option<&'a Value>,
    closes_connection: bool,
}

impl<'a> Call<'a> {
    fn get(path: &'a str) -> Self {
        Self {
            method: Method::GET,
            path,
            body: None,
            closes_connection: false,
        }
    }

    fn with_body(method: Method, path: &'a str, body: &'a Value) -> Self {
        Self {
            method,
            body: Some(body),
            ..Self::get(path)
        }
    }
}

impl Api {
    pub(crate) fn new(
        client: kube_client::Client,
        server: String,
        limiter: RateLimiter,
        timeout: Duration,
    ) -> Self {
        Self {
            client,
            timeout,
            has_answered: Cell::new(false),
            has_refused_login: Cell::new(false),
            server,
            limiter,
            progress: Progress::new(),
        }
    }

    /// For kube-runtime, which makes its own requests.
    pub fn client(&self) -> kube_client::Client {
        self.client.clone()
    }

    pub async fn get(&self, path: &str) -> Result<Reply, Failure> {
        self.read(Call::get(path)).await
    }

    /// Closes its connection afterwards. A long answer makes a connection's buffer grow, and the
    /// pooled connections would each come to keep such a buffer.
    pub(crate) async fn list(&self, path: &str) -> Result<Reply, Failure> {
        self.read(Call {
            closes_connection: true,
            ..Call::get(path)
        })
        .await
    }

    /// A read changes nothing, so it is abandoned at once when the run is halted.
    async fn read(&self, call: Call<'_>) -> Result<Reply, Failure> {
        tokio::select! {
            reply = self.request(&call) => reply,
            why = self.limiter.halted() => Err(why),
        }
    }

    /// The options must hold preconditions, which are what makes it safe to try again.
    pub async fn delete(&self, path: &str, options: &Value) -> Result<Reply, Failure> {
        self.request(&Call::with_body(Method::DELETE, path, options))
            .await
    }

    /// A strategic merge patch that does no harm if it is made twice.
    pub async fn patch(&self, path: &str, body: &Value) -> Result<Reply, Failure> {
        self.request(&Call::with_body(Method::PATCH, path, body))
            .await
    }

    /// One try, for a caller that has a schedule of its own. A patch is a strategic merge.
    pub async fn write(
        &self,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<Reply, ConnectionError> {
        self.try_once(&Call::with_body(method, path, body)).await
    }

    /// For a request that the server passes on. A failure is then most likely the far end's, so it
    /// is tried again only if the server itself is busy, and it delays no other request.
    pub(crate) async fn get_proxied(&self, path: &str) -> Result<Reply, ProxyError> {
        let mut retry = Retry::new(RetryLimits {
            tries_when_busy: RETRY_LIMITS.tries_when_broken,
            tries_when_broken: 1,
            longest_pause: self.timeout,
            ..RETRY_LIMITS
        });
        loop {
            self.limiter.turn().await.map_err(|_| ProxyError::Halted)?;
            let reply = self.try_once(&Call::get(path)).await?;
            // The far end may answer 401 too, but only the API server does so with a Status.
            if reply.status == StatusCode::UNAUTHORIZED && reply.json()["kind"] == "Status" {
                self.has_refused_login.set(true);
                return Err(ProxyError::LoginRefused);
            }
            let Next::TryAfter(pause) = retry.after_reply(&reply) else {
                return Ok(reply);
            };
            self.limiter.pause(pause);
        }
    }

    pub fn failure(&self, what: impl std::fmt::Display) -> Failure {
        Failure::Environment(format!("{} {what}", self.server))
    }

    /// The failure to report, if the server refused our login for a request to be passed on.
    pub fn lost_login(&self) -> Option<Failure> {
        self.has_refused_login.get().then(|| self.login_refused())
    }

    fn login_refused(&self) -> Failure {
        self.failure("refused the credentials (401); log in again, or choose another --context")
    }

    async fn request(&self, call: &Call<'_>) -> Result<Reply, Failure> {
        let mut retry = Retry::new(RETRY_LIMITS);
        loop {
            self.limiter.turn().await?;
            let outcome = match self.try_once(call).await {
                // Here the time limit is the user's own, so its flag is named.
                Err(ConnectionError::Http(HttpError::Timeout(limit))) => {
                    Err(ConnectionError::RequestTimeout(limit))
                }
                outcome => outcome,
            };
            let next = match &outcome {
                Ok(reply) if reply.status == StatusCode::UNAUTHORIZED => {
                    return Err(self.login_refused());
                }
                Ok(reply) => retry.after_reply(reply),
                // A server that has never answered is more likely the wrong one than a busy one.
                Err(_) if !self.has_answered.get() => Next::Accept,
                Err(_) => retry.after_no_answer(),
            };
            let fault = || match &outcome {
                Ok(reply) => format!("answered {}", reply.description()),
                Err(error) => format!("did not answer: {error}"),
            };
            match next {
                Next::Accept => return outcome.map_err(|error| self.never_answered(&error)),
                Next::AskedTooLong(pause) => {
                    let advice = format!("it asks for {}, so try then", span(pause));
                    return Err(self.failure(format!("{}; {advice}", fault())));
                }
                Next::OutOfTries(tries) => {
                    return Err(self.failure(format!("{}; gave up after {tries} tries", fault())));
                }
                Next::TryAfter(pause) => {
                    if self.limiter.pause(pause) {
                        let notice = format!("Waiting {}: the server {}", span(pause), fault());
                        self.progress.notice(notice);
                    }
                }
            }
        }
    }

    fn never_answered(&self, error: &ConnectionError) -> Failure {
        let advice = if error.is_about_a_certificate() {
            "check the kubeconfig"
        } else {
            "check the context, and that the server is up"
        };
        self.failure(format!("did not answer: {error}; {advice}"))
    }

    /// One try that ends with the answer's headers. The caller reads the body.
    pub(super) async fn open(&self, path: &str) -> Result<Response<Body>, ConnectionError> {
        self.in_time(self.send(&Call::get(path))).await
    }

    pub(super) async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, ConnectionError>>,
    ) -> Result<T, ConnectionError> {
        let outcome = tokio::time::timeout(self.timeout, work).await;
        outcome.map_err(|_| HttpError::Timeout(self.timeout))?
    }

    async fn try_once(&self, call: &Call<'_>) -> Result<Reply, ConnectionError> {
        let exchange = async { Ok(Reply::read(self.send(call).await?, LARGEST_ANSWER).await?) };
        self.in_time(exchange).await
    }

    async fn send(&self, call: &Call<'_>) -> Result<Response<Body>, ConnectionError> {
        let mut request = Request::builder().method(&call.method).uri(call.path);
        if call.closes_connection {
            request = request.header(CONNECTION, "close");
        }
        let mut content = Bytes::new();
        if let Some(body) = call.body {
            let kind = if call.method == Method::PATCH {
                MERGE_PATCH
            } else {
                "application/json"
            };
            request = request.header(ACCEPT, METADATA).header(CONTENT_TYPE, kind);
            content = body.to_string().into();
        }
        let request = request
            .body(content.into())
            .map_err(|error| HttpError::broken(&error))?;
        let response = self.client.send(request).await?;
        self.has_answered.set(true);
        Ok(response)
    }
}
