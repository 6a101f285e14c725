//! The agent's pages. None of them touches a disk or waits for a read.

use std::time::Instant;

use hyper::StatusCode;

use super::log::Log;
use super::pod_watch::PodReport;
use super::published::Published;
use crate::host::machine::Machine;
use crate::http::{self, Response, text};
use crate::report::status_json;

const INDEX: &str = "evictcast serves /metrics, /healthz, /readyz and /api/v1/status\n";

pub fn answer(
    path: &str,
    latest: &Published,
    pods: Option<&PodReport>,
    machine: &Machine,
    log: &Log,
    now: Instant,
) -> Response {
    let unavailable = |why| text(StatusCode::SERVICE_UNAVAILABLE, why);
    match path {
        "/metrics" => {
            let mut scrape = latest.scrape(now, log.dropped());
            pods.inspect(|pods| pods.add_to(&mut scrape, jiff::Timestamp::now()));
            http::metrics(scrape)
        }
        "/api/v1/status" => {
            let status = status_json::render(&latest.current(now), machine);
            http::respond(StatusCode::OK, "application/json", format!("{status:#}\n"))
        }
        "/healthz" | "/readyz" if latest.is_stale(now) => unavailable("the last sample is stale\n"),
        "/readyz" if !latest.has_settings => {
            unavailable("the kubelet's settings are still being read\n")
        }
        "/healthz" | "/readyz" => text(StatusCode::OK, "ok\n"),
        "/" => text(StatusCode::OK, INDEX),
        _ => text(StatusCode::NOT_FOUND, INDEX),
    }
}
