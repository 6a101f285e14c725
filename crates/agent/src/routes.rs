//! The agent's HTTP routes. None of them touches a disk or waits for a read.
//!
//! Any pod of the cluster can reach them. So what they know of pods, beyond the metrics, goes only
//! to a caller that is authorised.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use evictcast_formats::agent_status::{AgentHealth, FailingReader};
use evictcast_formats::base::log::Log;
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::trail::Trail;
use evictcast_net::agent;
use evictcast_net::server::{self, Request, Response, text};
use evictcast_node::host::machine::Machine;
use evictcast_node::model::snapshot::Snapshot;
use evictcast_report::metrics::Scrape;
use evictcast_report::status_json;
use hyper::StatusCode;
use serde_json::json;
use tokio::sync::watch;

use crate::death_log::DeathLog;
use crate::latest::Latest;
use crate::oom_watch::OomKills;
use crate::pods::report::Reports;
use crate::recorder::Recorder;
use crate::usage_job::UsageJob;

const INDEX: &str = "evictcast serves /metrics, /healthz, /readyz, /api/v1/status and \
                     /api/v1/history. Over loopback, or after a login, it also serves \
                     /api/v1/deaths and /api/v1/usage\n";
const NOT_AUTHORISED: &str = "This tells of pods. It is served after a login, and on loopback: on \
                              --web.private-port if the agent has one, which is 10146 in the \
                              chart\n";

pub(crate) struct Routes {
    pub latest: watch::Receiver<Arc<Latest>>,
    pub pods: Reports,
    pub trail: watch::Receiver<Trail>,
    pub recorder: Option<Recorder>,
    pub publishing: Option<Arc<super::publish::Health>>,
    pub kills: OomKills,
    pub deaths: DeathLog,
    pub usage: UsageJob,
    pub machine: Machine,
    pub log: Log,
    pub started: Instant,
    pub last_scrape: Mutex<Option<Instant>>,
}

impl Routes {
    pub(crate) fn answer(&self, request: Request, now: Instant) -> Response {
        let latest = Arc::clone(&self.latest.borrow());
        let unavailable = |why| text(StatusCode::SERVICE_UNAVAILABLE, why);
        match request.path {
            "/metrics" => {
                if request.is_scrape {
                    *self
                        .last_scrape
                        .lock()
                        .unwrap_or_else(PoisonError::into_inner) = Some(now);
                }
                server::metrics(self.scrape(&latest, now).encode())
            }
            agent::STATUS => self.status(&latest, request.is_authorised, now),
            agent::HISTORY => json_response(serde_json::to_vec(&self.trail.borrow().to_answer())),
            agent::DEATHS | agent::USAGE if !request.is_authorised => {
                text(StatusCode::FORBIDDEN, NOT_AUTHORISED)
            }
            agent::DEATHS => json_response(serde_json::to_vec(&self.deaths.list())),
            "/healthz" | "/readyz" if latest.is_stale(now) => {
                unavailable("the last sample is stale\n")
            }
            "/readyz" | agent::USAGE if !latest.has_settings => {
                unavailable("the kubelet's settings are still being read\n")
            }
            agent::USAGE => match self.usage.ask(&latest.snapshot.node) {
                Ok(answer) => json_response(serde_json::to_vec(&answer)),
                Err(failure) => text(StatusCode::SERVICE_UNAVAILABLE, format!("{failure}\n")),
            },
            "/healthz" | "/readyz" => text(StatusCode::OK, "ok\n"),
            "/" => text(StatusCode::OK, INDEX),
            _ => text(StatusCode::NOT_FOUND, INDEX),
        }
    }

    fn scrape(&self, latest: &Latest, now: Instant) -> Scrape {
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
        scrape
    }

    fn status(&self, latest: &Latest, is_authorised: bool, now: Instant) -> Response {
        let mut snapshot = latest.current(now).into_owned();
        let report = self.pods.borrow().clone();
        let mut limits = report.as_ref().and_then(|report| report.limits.as_ref());
        let mut causes = report.as_ref().map(|report| {
            let all = report.causes.iter();
            all.map(|(signal, cause)| (signal.name(), cause))
                .collect::<std::collections::BTreeMap<_, _>>()
        });
        let leading_pods = report.as_ref().map(|report| &report.leading_pods);
        let mut pod_usage = leading_pods
            .filter(|pods| pods.age(jiff::Timestamp::now()).is_some())
            .and_then(|pods| pods.usage.as_ref());
        if !is_authorised {
            pod_usage = None;
            limits = None;
            causes = None;
            for finding in &mut Arc::make_mut(&mut snapshot.checked).findings {
                if finding.id.tells_of_pods() {
                    finding.evidence.clear();
                }
            }
        }
        let seconds_since = |then| now.saturating_duration_since(then).as_secs();
        let last_scrape = *self
            .last_scrape
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let mut status = status_json::render(&snapshot, &self.machine);
        status["limits"] = json!(limits);
        status["causes"] = json!(causes);
        status["pod_usage"] = json!(pod_usage);
        status["agent"] = json!(AgentHealth {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            uptime_seconds: seconds_since(self.started),
            last_scrape_seconds: last_scrape.map(seconds_since),
            failing_readers: self.failing_readers(latest, &snapshot, now),
            withholds_pods: !is_authorised,
        });
        server::respond(StatusCode::OK, "application/json", format!("{status:#}\n"))
    }

    /// The metrics decide which readers are down, so that the two cannot disagree.
    fn failing_readers(
        &self,
        latest: &Latest,
        snapshot: &Snapshot,
        now: Instant,
    ) -> Vec<FailingReader> {
        let mut readers = self.scrape(latest, now).failing_readers;
        if latest.is_stale(now) {
            readers.push("sampling".to_owned());
        }
        if self
            .publishing
            .as_ref()
            .is_some_and(|health| !health.is_up())
        {
            readers.push("publish".to_owned());
        }
        let describe = |reader: String| {
            let fault = self.fault_of(&reader, snapshot);
            FailingReader {
                reason: fault.as_ref().map(Unknown::to_string),
                obstacle: fault.as_ref().and_then(Unknown::obstacle),
                reader,
            }
        };
        readers.into_iter().map(describe).collect()
    }

    fn fault_of(&self, reader: &str, snapshot: &Snapshot) -> Option<Unknown> {
        let node = &snapshot.node;
        match reader {
            "configz" => node.answers.as_ref()?.configz.clone().err(),
            "settings" => node.policy().doubt().map(Unknown::unreadable),
            "pods" | "summary" | "counters" | "watch" => {
                self.pods.borrow().as_ref()?.faults.get(reader).cloned()
            }
            _ => {
                let health = snapshot
                    .health
                    .iter()
                    .find(|health| health.reader == reader)?;
                snapshot
                    .sample
                    .get(health.signal)
                    .reason()
                    .map(Unknown::unreadable)
            }
        }
    }
}

fn json_response(body: serde_json::Result<Vec<u8>>) -> Response {
    server::respond(StatusCode::OK, "application/json", body.unwrap_or_default())
}
