//! The query API of Prometheus, which Thanos and Mimir serve too.

pub mod matcher;

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::PoisonError;
use std::time::Duration;

use flate2::bufread::GzDecoder;
use hyper::HeaderMap;
use hyper::Method;
use hyper::body::Bytes;
use hyper::header::ACCEPT_ENCODING;
use hyper::header::CONTENT_ENCODING;
use hyper::header::CONTENT_TYPE;
use hyper::header::LOCATION;
use hyper::header::RETRY_AFTER;
use jiff::Timestamp;
use serde::Deserialize;
use serde::Deserializer;
use serde::de::DeserializeOwned;
use serde::de::Error;

use crate::http::Reply;
use crate::http::Url;
use crate::tls::Connector;
use crate::within;

/// Prometheus gives a query two minutes.
const TIME_LIMIT: Duration = Duration::from_secs(130);
const SIZE_LIMIT: u32 = 128 << 20;
const ATTEMPTS: u32 = 4;
const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// Prometheus, Thanos and Mimir all refuse over 11,000 points for a series.
pub const MAX_POINTS: usize = 10_800;
/// A range that is refused as too large is halved, down to this.
const MIN_POINTS: usize = 16;
const MAX_WARNINGS: usize = 5;

pub type Labels = BTreeMap<String, String>;

/// Evenly spaced times, in Unix seconds.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub start: i64,
    pub step: i64,
    pub points: usize,
}

impl Grid {
    pub fn time(&self, index: usize) -> i64 {
        self.start + self.step * i64::try_from(index).unwrap_or_default()
    }

    pub fn timestamp(&self, index: usize) -> Timestamp {
        Timestamp::from_second(self.time(index)).unwrap_or_default()
    }

    pub fn bounds(&self) -> [Timestamp; 2] {
        [0, self.points.saturating_sub(1)].map(|index| self.timestamp(index))
    }

    pub fn end(&self) -> i64 {
        self.time(self.points.saturating_sub(1))
    }

    pub fn parts(self, points: usize) -> impl Iterator<Item = Self> {
        let part = move |first| Self {
            start: self.time(first),
            points: points.min(self.points - first),
            ..self
        };
        (0..self.points).step_by(points).map(part)
    }
}

#[derive(Debug, Deserialize)]
pub struct Series {
    #[serde(rename = "metric")]
    pub labels: Labels,
    #[serde(default)]
    pub values: Vec<Point>,
    /// What an instant query gives.
    pub value: Option<Point>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Point(pub f64, #[serde(deserialize_with = "number")] pub f64);

fn number<'de, D: Deserializer<'de>>(value: D) -> Result<f64, D::Error> {
    <&str>::deserialize(value)?.parse().map_err(D::Error::custom)
}

impl Series {
    pub fn label(&self, name: &str) -> &str {
        self.labels.get(name).map_or("", String::as_str)
    }
}

#[derive(Deserialize)]
struct Envelope<T> {
    data: Option<T>,
    error: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
    /// VictoriaMetrics marks a partial answer with this instead of a warning.
    #[serde(default, rename = "isPartial")]
    is_partial: bool,
}

#[derive(Deserialize)]
struct Answer {
    result: Vec<Series>,
}

/// The `data` of an answer.
trait Data: DeserializeOwned {
    fn is_empty(&self) -> bool;
}

impl Data for Answer {
    fn is_empty(&self) -> bool {
        self.result.is_empty()
    }
}

impl Data for Vec<Labels> {
    fn is_empty(&self) -> bool {
        Vec::is_empty(self)
    }
}

enum QueryError {
    /// A retry may work. It has the server's Retry-After, if there was one.
    Transient(String, Option<Duration>),
    TooLarge(String),
    Final(String),
}

impl From<QueryError> for String {
    fn from(fault: QueryError) -> Self {
        let (QueryError::Transient(why, _) | QueryError::TooLarge(why) | QueryError::Final(why)) =
            fault;
        why
    }
}

#[derive(Clone)]
pub struct Server {
    pub url: Url,
    pub tls: Option<Connector>,
    pub token_file: Option<PathBuf>,
    pub headers: HeaderMap,
}

/// Queries about one subject, and what the server said was missing from its answers.
pub struct QuerySession<'a> {
    server: &'a Server,
    warnings: Mutex<BTreeSet<String>>,
}

impl Server {
    /// One plain GET, with the same login. Our agent is asked this way too.
    pub fn get(&self, path: &str) -> Result<Bytes, String> {
        let mut request = self.url.request(Method::GET, path, self.token_file.as_deref())?;
        request.headers_mut().into_iter().for_each(|sent| sent.extend(self.headers.clone()));
        let reply = within(
            Duration::from_secs(15),
            self.url.send(self.tls.as_ref(), request, Bytes::new(), 16 << 20),
        )?;
        if reply.status.is_success() {
            reply.body
        } else {
            Err(format!("{path} gave {}", reply.status.as_u16()))
        }
    }

    pub fn session(&self) -> QuerySession<'_> {
        QuerySession { server: self, warnings: Mutex::default() }
    }
}

impl QuerySession<'_> {
    pub fn into_warnings(self) -> BTreeSet<String> {
        self.warnings.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    /// The label sets of the series that have samples in about this range.
    pub fn series(&self, selector: &str, grid: Grid) -> Result<Vec<Labels>, String> {
        let [start, end] = [grid.start, grid.end()].map(|time| time.to_string());
        Ok(self.ask("series", &[("match[]", selector), ("start", &start), ("end", &end)])?)
    }

    pub fn instant(&self, query: &str, time: i64) -> Result<Vec<Series>, String> {
        Ok(self.ask::<Answer>("query", &[("query", query), ("time", &time.to_string())])?.result)
    }

    /// A series may come in several pieces, if the server would not give the range at once.
    pub fn range(&self, query: &str, grid: Grid) -> Result<Vec<Series>, String> {
        let [start, end, step] = [grid.start, grid.end(), grid.step].map(|time| time.to_string());
        let form = [("query", query), ("start", &start), ("end", &end), ("step", &step)];
        match self.ask::<Answer>("query_range", &form) {
            Err(QueryError::TooLarge(_)) if grid.points > MIN_POINTS => {
                let halves =
                    grid.parts(grid.points.div_ceil(2)).map(|half| self.range(query, half));
                Ok(halves.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
            }
            other => Ok(other?.result),
        }
    }

    fn ask<T: Data>(&self, endpoint: &str, fields: &[(&str, &str)]) -> Result<T, QueryError> {
        let form = Bytes::from(
            form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish(),
        );
        let mut attempt = 0;
        loop {
            attempt += 1;
            match self.ask_once(endpoint, form.clone()) {
                Err(QueryError::Transient(_, wait)) if attempt < ATTEMPTS => {
                    std::thread::sleep(
                        wait.unwrap_or(FIRST_WAIT * (1 << (attempt - 1))).min(LONGEST_WAIT),
                    );
                }
                other => return other,
            }
        }
    }

    fn ask_once<T: Data>(&self, endpoint: &str, form: Bytes) -> Result<T, QueryError> {
        let Server { url, tls, token_file, headers } = self.server;
        let path = format!("/api/v1/{endpoint}");
        let mut request =
            url.request(Method::POST, &path, token_file.as_deref()).map_err(QueryError::Final)?;
        request = request
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(ACCEPT_ENCODING, "gzip");
        request.headers_mut().into_iter().for_each(|sent| sent.extend(headers.clone()));
        let Reply { status, headers, body } =
            within(TIME_LIMIT, url.send(tls.as_ref(), request, form, SIZE_LIMIT))
                .map_err(|why| QueryError::Transient(why, None))?;
        let mut body = body.map_err(|why| QueryError::Transient(why, None))?;
        if headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip") {
            let mut plain = Vec::new();
            let read =
                GzDecoder::new(&body[..]).take(u64::from(SIZE_LIMIT) + 1).read_to_end(&mut plain);
            if read.map_err(|error| QueryError::Transient(error.to_string(), None))?
                > SIZE_LIMIT as usize
            {
                return Err(QueryError::TooLarge(
                    "the answer is over the limit of 128 MiB".to_owned(),
                ));
            }
            body = plain.into();
        }

        let text = std::str::from_utf8(&body).unwrap_or_default();
        let said = match serde_json::from_str::<Envelope<T>>(text) {
            Ok(Envelope { data: Some(data), mut warnings, is_partial, .. })
                if status.is_success() =>
            {
                warnings.extend(is_partial.then(|| "a partial answer".to_owned()));
                // Whatever the server failed to reach may have had all that was asked for.
                if let Some(warning) = warnings.first().filter(|_| data.is_empty()) {
                    let why =
                        format!("{}{path} gave nothing, and warned: {warning:.200}", url.prefix);
                    return Err(QueryError::Final(why));
                }
                let mut kept = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
                let room = MAX_WARNINGS.saturating_sub(kept.len());
                kept.extend(warnings.iter().take(room).map(|warning| format!("{warning:.200}")));
                return Ok(data);
            }
            Ok(Envelope { error: Some(error), .. }) => error,
            _ => text.trim().to_owned(),
        };
        let why = format!("{}{path} gave {}", url.prefix, status.as_u16());
        let told = format!("{why}: {said:.200}");
        let is_too_large =
            ["too many samples", "maximum resolution", "exceeds the limit", "exceeded"];
        Err(match status.as_u16() {
            400 | 413 | 422 if is_too_large.iter().any(|words| said.contains(words)) => {
                QueryError::TooLarge(told)
            }
            300..400 => QueryError::Final(redirect(&why, &headers)),
            401 | 403 => QueryError::Final(format!(
                "{told}; pass --bearer-token-file or --client-cert, or a tenant with --header"
            )),
            408 | 429 | 500.. => {
                let wait =
                    headers.get(RETRY_AFTER).and_then(|wait| wait.to_str().ok()?.parse().ok());
                QueryError::Transient(told, wait.map(Duration::from_secs))
            }
            400 | 422 => QueryError::Final(told),
            _ => QueryError::Final(format!(
                "{why}, which is no answer of Prometheus; give the URL without /api/v1 or /graph, as in https://mimir/prometheus"
            )),
        })
    }
}

/// A redirect is not followed, since the token would go with it. Its query may hold secrets.
fn redirect(why: &str, headers: &HeaderMap) -> String {
    let location = headers.get(LOCATION).and_then(|location| location.to_str().ok());
    let target = location.and_then(|location| location.split(['?', '#']).next());
    let target = target.map(|target| format!(" to {target:.200}")).unwrap_or_default();
    format!(
        "{why}, a redirect{target}, which is not followed; give the URL that it leads to, or if that is a login page, pass --bearer-token-file or --header"
    )
}
