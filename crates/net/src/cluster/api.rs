//! One request to the API server: paced, limited in time and size, and tried again if that may help.

use std::cell::Cell;
use std::time::Duration;
use std::time::SystemTime;

use http_body_util::BodyExt;
use http_body_util::LengthLimitError;
use http_body_util::Limited;
use hyper::Method;
use hyper::Request;
use hyper::StatusCode;
use hyper::body::Bytes;
use hyper::header::ACCEPT;
use hyper::header::CONNECTION;
use hyper::header::CONTENT_TYPE;
use hyper::header::DATE;
use hyper::header::HeaderName;
use hyper::header::RETRY_AFTER;
use serde_json::Value;

use super::connection::explain;
use super::connection::root_cause;
use super::progress::Progress;
use super::rate_limit::RateLimiter;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::text::span;

pub const LARGEST_ANSWER: u32 = 32 << 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const TRIES_WHEN_BUSY: u32 = 10;
const TRIES_WHEN_BROKEN: u32 = 4;

/// A delete answers with the pod. Asking for less of it saves the server most of the encoding.
const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

const MERGE_PATCH: &str = "application/strategic-merge-patch+json";

pub struct Api {
    client: kube_client::Client,
    timeout: Duration,
    has_answered: Cell<bool>,
    pub server: String,
    pub limiter: RateLimiter,
    pub progress: Progress,
}

pub struct Answer {
    pub code: StatusCode,
    /// `None` if it is over [`LARGEST_ANSWER`].
    pub body: Option<Bytes>,
    /// The server's clock, so that a wrong clock here cannot make pods look old.
    pub date: SystemTime,
    pub retry_after: Option<Duration>,
}

impl Answer {
    pub fn json(&self) -> Value {
        serde_json::from_slice(self.body.as_deref().unwrap_or_default()).unwrap_or_default()
    }

    /// The status line, with the server's own words if it gave any.
    pub fn description(&self) -> String {
        match self.json()["message"].as_str() {
            Some(message) => format!("{}: {:.500}", self.code, message.replace('\n', " ")),
            None => self.code.to_string(),
        }
    }

    /// A plain 500 is not retried, because a broken admission webhook refuses a pod with that code.
    fn is_transient(&self) -> bool {
        matches!(self.code.as_u16(), 429 | 502..=504)
            || (self.code.is_server_error() && self.retry_after.is_some())
    }
}

impl Api {
    pub fn new(
        client: kube_client::Client,
        server: String,
        limiter: RateLimiter,
        timeout: Duration,
    ) -> Self {
        Self {
            client,
            timeout,
            has_answered: Cell::new(false),
            server,
            limiter,
            progress: Progress::new(),
        }
    }

    pub async fn get(&self, path: &str) -> Result<Answer, Failure> {
        self.read(path, &[]).await
    }

    /// For a request that the server passes on. A failure is then most likely the far end's, so it
    /// is tried again only if the server itself asks for a pause, and it delays no other request.
    pub async fn get_proxied(&self, path: &str) -> Result<Answer, String> {
        let mut tries = 0;
        loop {
            self.limiter.turn().await.map_err(|_| "the run was halted")?;
            tries += 1;
            let exchange = self.exchange(&Method::GET, path, &[], Bytes::new());
            let answer = tokio::time::timeout(self.timeout, exchange).await;
            let answer =
                answer.map_err(|_| format!("no whole answer within {}", span(self.timeout)))??;
            let pause = answer.retry_after.unwrap_or(Duration::from_secs(1));
            if answer.code != StatusCode::TOO_MANY_REQUESTS
                || tries >= TRIES_WHEN_BROKEN
                || pause > self.timeout
            {
                return Ok(answer);
            }
            self.limiter.pause(pause);
        }
    }

    /// Closes its connection afterwards. A connection keeps a buffer as large as its largest
    /// answer, so pooled ones would each come to hold a whole chunk.
    pub async fn list(&self, path: &str) -> Result<Answer, Failure> {
        self.read(path, &[(CONNECTION, "close")]).await
    }

    /// A read changes nothing, so it is abandoned at once when the run is halted.
    async fn read(&self, path: &str, headers: &[(HeaderName, &str)]) -> Result<Answer, Failure> {
        tokio::select! {
            answer = self.request(Method::GET, path, headers, Bytes::new()) => answer,
            why = self.limiter.halted() => Err(why),
        }
    }

    /// The options must hold preconditions, which are what makes it safe to try again.
    pub async fn delete(&self, path: &str, options: &Value) -> Result<Answer, Failure> {
        let headers = [(ACCEPT, METADATA), (CONTENT_TYPE, "application/json")];
        self.request(Method::DELETE, path, &headers, options.to_string().into()).await
    }

    /// One try, for a caller that has a schedule of its own. A patch is a strategic merge.
    pub async fn write(&self, method: Method, path: &str, body: &Value) -> Result<Answer, String> {
        let kind = if method == Method::PATCH { MERGE_PATCH } else { "application/json" };
        let headers = [(ACCEPT, METADATA), (CONTENT_TYPE, kind)];
        let answer = tokio::time::timeout(
            self.timeout,
            self.exchange(&method, path, &headers, body.to_string().into()),
        )
        .await;
        answer.map_err(|_| format!("no answer within {}", span(self.timeout)))?
    }

    /// A strategic merge patch that does no harm if it is made twice.
    pub async fn patch(&self, path: &str, body: &Value) -> Result<Answer, Failure> {
        self.request(
            Method::PATCH,
            path,
            &[(ACCEPT, METADATA), (CONTENT_TYPE, MERGE_PATCH)],
            body.to_string().into(),
        )
        .await
    }

    pub fn failure(&self, what: impl std::fmt::Display) -> Failure {
        Failure::Environment(format!("{} {what}", self.server))
    }

    async fn request(
        &self,
        method: Method,
        path: &str,
        headers: &[(HeaderName, &str)],
        body: Bytes,
    ) -> Result<Answer, Failure> {
        let mut tries = 0;
        loop {
            self.limiter.turn().await?;
            tries += 1;
            let exchange = self.exchange(&method, path, headers, body.clone());
            let outcome = tokio::time::timeout(self.timeout, exchange).await.unwrap_or_else(|_| {
                Err(format!("--request-timeout of {} passed", span(self.timeout)))
            });
            let (fault, asked, allowed) = match outcome {
                Ok(answer) if answer.code == StatusCode::UNAUTHORIZED => {
                    let advice = "log in again, or choose another --context";
                    return Err(self.failure(format!("refused the credentials (401); {advice}")));
                }
                Ok(answer) if !answer.is_transient() => return Ok(answer),
                Ok(answer) => {
                    let is_busy = answer.code == StatusCode::TOO_MANY_REQUESTS;
                    let allowed = if is_busy { TRIES_WHEN_BUSY } else { TRIES_WHEN_BROKEN };
                    (format!("answered {}", answer.description()), answer.retry_after, allowed)
                }
                // A server that has never answered is more likely the wrong one than a busy one.
                Err(why) if !self.has_answered.get() => {
                    let advice = if why.contains("certificate") {
                        "check the kubeconfig"
                    } else {
                        "check the context, and that the server is up"
                    };
                    return Err(self.failure(format!("did not answer: {why}; {advice}")));
                }
                Err(why) => (format!("did not answer: {why}"), None, TRIES_WHEN_BROKEN),
            };
            let pause = asked.unwrap_or(Duration::from_secs(1 << (tries - 1).min(5)));
            if pause > LONGEST_PAUSE {
                let pause = span(pause);
                return Err(self.failure(format!("{fault}; it asks for {pause}, so try then")));
            }
            if tries >= allowed {
                return Err(self.failure(format!("{fault}; gave up after {tries} tries")));
            }
            if self.limiter.pause(pause) {
                self.progress.notice(format_args!("Waiting {}: the server {fault}", span(pause)));
            }
        }
    }

    async fn exchange(
        &self,
        method: &Method,
        path: &str,
        headers: &[(HeaderName, &str)],
        body: Bytes,
    ) -> Result<Answer, String> {
        let request = Request::builder().method(method).uri(path);
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(name, *value));
        let request = request.body(body.into());
        let response = self.client.send(request.map_err(|error| error.to_string())?).await;
        let (head, body) = response.map_err(|error| explain(&error))?.into_parts();
        self.has_answered.set(true);
        let body = match Limited::new(body, LARGEST_ANSWER as usize).collect().await {
            Ok(body) => Some(body.to_bytes()),
            Err(error) if error.is::<LengthLimitError>() => None,
            Err(error) => return Err(root_cause(&*error)),
        };

        let header = |name| head.headers.get(name)?.to_str().ok();
        let date = header(DATE).and_then(|date| httpdate::parse_http_date(date).ok());
        let date = date.unwrap_or_else(SystemTime::now);
        let retry_after = header(RETRY_AFTER).and_then(|text| pause_until(text, date));
        Ok(Answer { code: head.status, body, date, retry_after })
    }
}

/// `Retry-After` is either seconds or a date.
fn pause_until(text: &str, now: SystemTime) -> Option<Duration> {
    match text.parse::<u32>() {
        Ok(seconds) => Some(Duration::from_secs(seconds.into())),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(now).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = humantime::parse_rfc3339("2026-03-01T10:00:00Z").unwrap();
        let pauses = ["7", "Sun, 01 Mar 2026 10:01:30 GMT", "Sun, 01 Mar 2026 09:00:00 GMT", "-1"]
            .map(|text| pause_until(text, now).map(|pause| pause.as_secs()));
        assert_eq!(pauses, [Some(7), Some(90), None, None]);
    }
}
