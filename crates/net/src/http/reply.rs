//! A server's answer, read whole within a limit.

use std::error::Error;
use std::time::{Duration, SystemTime};

use http_body_util::BodyExt;
use hyper::body::{Body, Bytes};
use hyper::header::{DATE, HeaderName, RETRY_AFTER};
use hyper::{HeaderMap, Response, StatusCode};
use serde_json::Value;

use super::error::HttpError;

pub struct Reply {
    pub status: StatusCode,
    /// The headers, and any trailers.
    pub headers: HeaderMap,
    /// An error if it is over the limit.
    pub body: Result<Bytes, HttpError>,
    /// The server's clock, so that a wrong clock here cannot make pods look old.
    pub date: SystemTime,
}

impl Reply {
    /// Keeps no pieces beside the whole, so a body takes no more memory than its size.
    pub(crate) async fn read<B>(response: Response<B>, limit: u32) -> Result<Self, HttpError>
    where
        B: Body<Data = Bytes> + Unpin,
        B::Error: Error + 'static,
    {
        let (head, mut body) = response.into_parts();
        let mut reply = Self {
            status: head.status,
            headers: head.headers,
            body: Err(HttpError::TooLarge { limit }),
            date: SystemTime::now(),
        };
        if let Some(date) = reply
            .header(DATE)
            .and_then(|date| httpdate::parse_http_date(date).ok())
        {
            reply.date = date;
        }

        let mut whole = Vec::new();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| HttpError::broken(&error))?;
            if let Some(data) = frame.data_ref() {
                if whole.len() + data.len() > limit as usize {
                    return Ok(reply);
                }
                whole.extend_from_slice(data);
            } else if let Ok(trailers) = frame.into_trailers() {
                reply.headers.extend(trailers);
            }
        }
        reply.body = Ok(whole.into());
        Ok(reply)
    }

    pub(crate) fn header(&self, name: HeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// How long the server asks us to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        pause_until(self.header(RETRY_AFTER)?, self.date)
    }

    /// The body, or nothing if it was too large.
    pub fn bytes(&self) -> &[u8] {
        self.body.as_deref().unwrap_or_default()
    }

    /// The body as JSON, or `null` if it is none.
    pub fn json(&self) -> Value {
        serde_json::from_slice(self.bytes()).unwrap_or_default()
    }

    /// The status line, with the message of a Kubernetes `Status` if the body is one.
    pub fn description(&self) -> String {
        match self.json()["message"].as_str() {
            Some(message) => format!("{}: {:.500}", self.status, message.replace('\n', " ")),
            None => self.status.to_string(),
        }
    }
}

/// `Retry-After` is either seconds or a date.
fn pause_until(text: &str, now: SystemTime) -> Option<Duration> {
    match text.parse::<u32>() {
        Ok(seconds) => Some(Duration::from_secs(seconds.into())),
        Err(_) => httpdate::parse_http_date(text)
            .ok()?
            .duration_since(now)
            .ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = humantime::parse_rfc3339("2026-03-01T10:00:00Z").unwrap();
        let pauses = [
            "7",
            "Sun, 01 Mar 2026 10:01:30 GMT",
            "Sun, 01 Mar 2026 09:00:00 GMT",
            "-1",
        ]
        .map(|text| pause_until(text, now).map(|pause| pause.as_secs()));
        assert_eq!(pauses, [Some(7), Some(90), None, None]);
    }
}
