//! The query API of Prometheus, which Thanos and Mimir serve too.

pub mod error;
pub mod matcher;
pub mod series;
mod spelling;

use std::collections::BTreeSet;
use std::io::Read;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use error::QueryError;
use flate2::read::GzDecoder;
use hyper::body::Bytes;
use hyper::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, HeaderValue, LOCATION};
use hyper::{HeaderMap, Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use series::{Grid, Labels, Series};

use crate::cluster::services::ServiceClient;
use crate::http::error::HttpError;
use crate::http::reply::Reply;
use crate::http::retry::{Next, Retry, RetryLimits};
use crate::http::{HttpClient, Query};

/// Prometheus gives a query two minutes.
pub const TIME_LIMIT: Duration = Duration::from_secs(130);
const SIZE_LIMIT: u32 = 128 << 20;
/// A replay makes thousands of queries, so each gives up soon.
const RETRY_LIMITS: RetryLimits = RetryLimits {
    tries_when_busy: 4,
    tries_when_broken: 4,
    first_pause: Duration::from_millis(500),
    longest_pause: Duration::from_secs(300),
    // Thanos and Mimir answer so while one of their stores is away.
    retries_plain_500: true,
};
/// Prometheus, Thanos and Mimir all refuse over 11,000 points for a series.
pub const MAX_POINTS: usize = 10_800;
/// A range that is refused as too large is halved, down to this.
const MIN_POINTS: usize = 16;
/// More warnings than this only repeat that the answer is partial.
const MAX_WARNINGS: usize = 5;
/// How these servers say that a query asks for too much.
const TOO_LARGE: [&str; 4] = [
    "too many samples",
    "maximum resolution",
    "exceeds the limit",
    "exceeded",
];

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
struct QueryResult {
    result: Vec<Series>,
}

/// The `data` of an answer.
trait Data: DeserializeOwned {
    fn is_empty(&self) -> bool;
    fn restore_case(&mut self);
}

impl Data for QueryResult {
    fn is_empty(&self) -> bool {
        self.result.is_empty()
    }

    fn restore_case(&mut self) {
        for series in &mut self.result {
            spelling::restore_case(&mut series.labels);
        }
    }
}

impl Data for Vec<Labels> {
    fn is_empty(&self) -> bool {
        Vec::is_empty(self)
    }

    fn restore_case(&mut self) {
        for labels in self {
            spelling::restore_case(labels);
        }
    }
}

/// What becomes of an answer from which the server says that something is missing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PartialAnswers {
    /// It is an error, so nothing can be concluded from a series that it lacks.
    Refused,
    /// What it has is given. The caller must pass on the session's warnings.
    Kept,
}

/// How a server is reached.
pub enum QueryClient {
    Direct(Box<HttpClient>),
    ThroughApiServer(Box<ServiceClient>),
}

impl QueryClient {
    fn send(&self, query: &Query) -> Result<Reply, QueryError> {
        let service = match self {
            Self::Direct(client) => return Ok(client.send(query).and_then(unpacked)?),
            Self::ThroughApiServer(service) => service,
        };
        let reply = service.get(query).and_then(unpacked)?;
        // The API server gives its own refusals as a Status, which Prometheus never sends.
        if reply.status.is_success() || reply.json()["kind"] != "Status" {
            return Ok(reply);
        }
        match reply.status {
            StatusCode::TOO_MANY_REQUESTS => Ok(reply),
            StatusCode::FORBIDDEN => Err(QueryError::ProxyForbidden(
                service.address.namespace.clone(),
            )),
            _ => Err(QueryError::NotPassedOn {
                service: service.address.to_string(),
                words: reply.description(),
            }),
        }
    }

    /// What comes before a query's own path, for a message.
    fn prefix(&self) -> String {
        match self {
            Self::Direct(client) => client.access.url.prefix.clone(),
            Self::ThroughApiServer(service) => service.address.to_string(),
        }
    }
}

/// Queries about one subject, and what the server said was missing from its answers.
pub struct QuerySession<'a> {
    client: &'a QueryClient,
    time_limit: Duration,
    partial_answers: PartialAnswers,
    warnings: Mutex<BTreeSet<String>>,
}

impl<'a> QuerySession<'a> {
    pub fn new(
        client: &'a QueryClient,
        time_limit: Duration,
        partial_answers: PartialAnswers,
    ) -> Self {
        Self {
            client,
            time_limit,
            partial_answers,
            warnings: Mutex::default(),
        }
    }

    pub fn into_warnings(self) -> BTreeSet<String> {
        self.warnings
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// The label sets of the series that have samples in about this range. Azure's service refuses
    /// a selector that has a regular expression.
    pub fn series(&self, selector: &str, grid: Grid) -> Result<Vec<Labels>, QueryError> {
        let start = grid.start.to_string();
        let end = grid.end().to_string();
        self.ask(
            "series",
            &[("match[]", selector), ("start", &start), ("end", &end)],
        )
    }

    pub fn instant(&self, query: &str, time: i64) -> Result<Vec<Series>, QueryError> {
        let answer: QueryResult =
            self.ask("query", &[("query", query), ("time", &time.to_string())])?;
        Ok(answer.result)
    }

    /// The value of an instant query that gives one series at most.
    pub fn single_value(&self, query: &str, time: i64) -> Result<Option<i64>, QueryError> {
        Ok(self
            .instant(query, time)?
            .first()
            .and_then(Series::whole_value))
    }

    /// A series may come in several pieces, if the server would not give the range at once.
    pub fn range(&self, query: &str, grid: Grid) -> Result<Vec<Series>, QueryError> {
        let start = grid.start.to_string();
        let end = grid.end().to_string();
        let step = grid.step.to_string();
        let form = [
            ("query", query),
            ("start", &start),
            ("end", &end),
            ("step", &step),
        ];
        match self.ask::<QueryResult>("query_range", &form) {
            Ok(answer) => Ok(answer.result),
            Err(
                QueryError::TooManySamples { .. } | QueryError::Http(HttpError::TooLarge { .. }),
            ) if grid.points > MIN_POINTS => {
                let mut pieces = Vec::new();
                for half in grid.parts(grid.points.div_ceil(2)) {
                    pieces.extend(self.range(query, half)?);
                }
                Ok(pieces)
            }
            Err(error) => Err(error),
        }
    }

    fn ask<T: Data>(&self, endpoint: &str, fields: &[(&str, &str)]) -> Result<T, QueryError> {
        let path = format!("/api/v1/{endpoint}");
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(fields)
            .finish();
        let mut headers = HeaderMap::new();
        headers.insert(
            CONTENT_TYPE,
            HeaderValue::from_static("application/x-www-form-urlencoded"),
        );
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        let mut query = Query {
            method: Method::POST,
            path: &path,
            headers,
            body: form.clone().into(),
            time_limit: self.time_limit,
            size_limit: SIZE_LIMIT,
        };
        // Google's service ignores the matchers of a POST to this endpoint.
        let with_form = format!("{path}?{form}");
        if endpoint == "series" || matches!(self.client, QueryClient::ThroughApiServer(_)) {
            query.method = Method::GET;
            query.path = &with_form;
            query.body = Bytes::new();
        }

        let mut retry = Retry::new(RETRY_LIMITS);
        loop {
            let outcome = self.client.send(&query);
            let next = match &outcome {
                Ok(reply) => retry.after_reply(reply),
                Err(QueryError::Http(error)) if !error.is_local() => retry.after_no_answer(),
                Err(_) => Next::Accept,
            };
            if let Next::TryAfter(pause) = next {
                std::thread::sleep(pause);
            } else {
                return self.read(self.client.prefix() + &path, &outcome?);
            }
        }
    }

    fn read<T: Data>(&self, path: String, reply: &Reply) -> Result<T, QueryError> {
        let body = reply.body.clone()?;
        let text = std::str::from_utf8(&body).unwrap_or_default();
        let Ok(envelope) = serde_json::from_str::<Envelope<T>>(text) else {
            return Err(refusal(path, reply, text.trim().to_owned()));
        };
        let data = if reply.status.is_success() {
            envelope.data
        } else {
            None
        };
        let Some(mut data) = data else {
            let words = envelope.error.unwrap_or_else(|| text.trim().to_owned());
            return Err(refusal(path, reply, words));
        };

        let mut warnings = envelope.warnings;
        if envelope.is_partial {
            warnings.push("a partial answer".to_owned());
        }
        if data.is_empty() && !warnings.is_empty() {
            return Err(QueryError::EmptyAndPartial {
                path,
                warning: warnings.remove(0),
            });
        }
        if self.partial_answers == PartialAnswers::Refused
            && let Some(warning) = warnings.first()
        {
            return Err(QueryError::Partial(format!("{warning:.200}")));
        }
        data.restore_case();
        let mut kept = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
        let room = MAX_WARNINGS.saturating_sub(kept.len());
        kept.extend(
            warnings
                .iter()
                .take(room)
                .map(|warning| format!("{warning:.200}")),
        );
        Ok(data)
    }
}

/// The reply with its body decompressed, within the same limit.
fn unpacked(mut reply: Reply) -> Result<Reply, HttpError> {
    if reply.header(CONTENT_ENCODING) != Some("gzip") {
        return Ok(reply);
    }
    let Ok(packed) = &reply.body else {
        return Ok(reply);
    };
    let mut plain = Vec::new();
    GzDecoder::new(&packed[..])
        .take(u64::from(SIZE_LIMIT) + 1)
        .read_to_end(&mut plain)
        .map_err(|error| HttpError::broken(&error))?;
    reply.body = if plain.len() > SIZE_LIMIT as usize {
        Err(HttpError::TooLarge { limit: SIZE_LIMIT })
    } else {
        Ok(Bytes::from(plain))
    };
    Ok(reply)
}

fn refusal(path: String, reply: &Reply, words: String) -> QueryError {
    let status = reply.status;
    match status.as_u16() {
        400 | 413 | 422 if TOO_LARGE.iter().any(|phrase| words.contains(phrase)) => {
            QueryError::TooManySamples {
                path,
                status,
                words,
            }
        }
        300..400 => {
            // The target's query may hold secrets.
            let target = reply
                .header(LOCATION)
                .and_then(|target| target.split(['?', '#']).next());
            QueryError::Redirected {
                path,
                status,
                target: target.map(str::to_owned),
            }
        }
        401 | 403 => QueryError::NeedsLogin {
            path,
            status,
            words,
        },
        400 | 408 | 422 | 429 | 500.. => QueryError::Failed {
            path,
            status,
            words,
        },
        _ => QueryError::NotPrometheus { path, status },
    }
}
