//! A running agent's `/api/v1/status`: its node, with the forecasts that only its history can give.

use evictcast_formats::agent_status::AgentStatus;
use std::time::Duration;

use hyper::Method;
use hyper::StatusCode;
use hyper::body::Bytes;

use crate::http::Url;
use crate::within;

pub fn url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text, [10147; 2]).filter(|url| !url.is_https);
    // The URL that people have at hand is the one that Prometheus scrapes.
    let bare = |mut url: Url| {
        url.prefix = url.prefix.trim_end_matches("/metrics").to_owned();
        url
    };
    url.map(bare).ok_or("write it like http://127.0.0.1:10147")
}

pub const STATUS: &str = "/api/v1/status";
pub const DEATHS: &str = "/api/v1/deaths";

pub fn ask(url: &Url) -> Result<AgentStatus, String> {
    let request = url.request(Method::GET, STATUS, None)?;
    let reply = within(Duration::from_secs(5), url.send(None, request, Bytes::new(), 1 << 20))?;
    let path = format!("{}{STATUS}", url.prefix);
    match reply.status {
        StatusCode::OK => AgentStatus::parse(&reply.body?),
        StatusCode::NOT_FOUND => Err(format!(
            "{path} gave 404, so no agent is at that URL (a node of the demo is at one like /nodes/api-1)"
        )),
        status => Err(format!("{path} gave {}", status.as_u16())),
    }
}
