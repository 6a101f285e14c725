//! The agent's HTTP routes. None of them touches a disk or waits for a read.

use std::sync::Arc;
use std::time::Instant;

use evictcast_net::agent;
use evictcast_net::server::{self, Response, text};
use evictcast_node::host::machine::Machine;
use evictcast_report::status_json;
use hyper::StatusCode;
use tokio::sync::watch;

use crate::death_log::DeathLog;
use crate::latest::Latest;
use crate::log::Log;
use crate::oom_watch::OomKills;
use crate::pods::report::Reports;
use crate::recorder::Recorder;

const INDEX: &str =
    "evictcast serves /metrics, /healthz, /readyz, /api/v1/status and /api/v1/deaths\n";

pub(crate) struct Routes {
    pub latest: watch::Receiver<Arc<Latest>>,
    pub pods: Reports,
    pub recorder: Option<Recorder>,
    pub publishing: Option<Arc<super::publish::Health>>,
    pub kills: OomKills,
    pub deaths: DeathLog,
    pub machine: Machine,
    pub log: Log,
}

impl Routes {
    pub(crate) fn answer(&self, path: &str, now: Instant) -> Response {
        let latest = Arc::clone(&self.latest.borrow());
        let unavailable = |why| text(StatusCode::SERVICE_UNAVAILABLE, why);
        match path {
            "/metrics" => {
                let mut scrape = latest.scrape(now, self.log.dropped());
                if let Some(recorder) = &self.recorder {
                    recorder.add_to(&mut scrape);
                }
                self.kills.add_to(&mut scrape);
                if let Some(health) = &self.publishing {
                    health.add_to(&mut scrape);
                }
                if let Some(pods) = &*self.pods.borrow() {
                    pods.add_to(&mut scrape, jiff::Timestamp::now());
                }
                server::metrics(scrape.encode())
            }
            agent::DEATHS => server::respond(
                StatusCode::OK,
                "application/json",
                serde_json::to_vec(&self.deaths.list()).unwrap_or_default(),
            ),
            agent::STATUS => {
                let mut status = status_json::render(&latest.current(now), &self.machine);
                status["limits"] = serde_json::json!(
                    self.pods
                        .borrow()
                        .as_ref()
                        .and_then(|report| report.limits.as_ref())
                );
                server::respond(StatusCode::OK, "application/json", format!("{status:#}\n"))
            }
            "/healthz" | "/readyz" if latest.is_stale(now) => {
                unavailable("the last sample is stale\n")
            }
            "/readyz" if !latest.has_settings => {
                unavailable("the kubelet's settings are still being read\n")
            }
            "/healthz" | "/readyz" => text(StatusCode::OK, "ok\n"),
            "/" => text(StatusCode::OK, INDEX),
            _ => text(StatusCode::NOT_FOUND, INDEX),
        }
    }
}
