//! `agent --publish`: keeps our Node conditions and writes Events, on a thread that nothing else
//! waits for.

mod conditions;
mod outbox;
pub(crate) mod removal;

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use conditions::{NodeCondition, conditions, page_notices};
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::log::Log;
use evictcast_formats::kube::pod::is_name;
use evictcast_net::cluster::Cluster;
use evictcast_net::cluster::api::Api;
use evictcast_net::cluster::connection::ConnectionError;
use evictcast_net::http::retry;
use evictcast_node::model::snapshot::Snapshot;
use evictcast_report::metrics::Scrape;
use evictcast_signals::Status;
use hyper::{Method, StatusCode};
use jiff::Timestamp;
use outbox::{Outbox, Write};
use tokio::sync::{Notify, oneshot, watch};

use crate::ClusterNode;
use crate::latest::Latest;
use crate::pods::report::Reports;
use crate::tick::Tick;

/// Writes go one at a time, so one that hangs holds up the others for a pass at most.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a stopping agent waits for its last patch.
const FAREWELL: Duration = Duration::from_secs(3);
/// While something is to be written, or a page is up, we look after so many samples and at least
/// this often.
const SAMPLES_PER_LOOK: u32 = 5;
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// Otherwise a change wakes us. Only a heartbeat, or sampling that has stopped, waits this long.
const QUIET_WAIT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Health {
    is_up: AtomicBool,
    dropped: AtomicU64,
}

impl Health {
    pub(crate) fn is_up(&self) -> bool {
        self.is_up.load(Relaxed)
    }
    pub(crate) fn add_to(&self, scrape: &mut Scrape) {
        scrape.add(
            "publish_up",
            "Whether the Node's conditions were last written without fault.",
            &[],
            f64::from(self.is_up()),
        );
        scrape.add(
            "publish_events_dropped_total",
            "Events that were refused, or that waited among too many.",
            &[],
            self.dropped.load(Relaxed) as f64,
        );
    }
}

pub(crate) struct Publisher {
    pub health: Arc<Health>,
    stop: oneshot::Sender<()>,
    /// Says how the login went, and is closed when the thread ends.
    outcome: mpsc::Receiver<Result<(), Failure>>,
}

impl Publisher {
    /// Fails if there is nothing to log in with. A server that does not answer is no failure.
    pub(crate) fn start(
        target: ClusterNode,
        latest: watch::Receiver<Arc<Latest>>,
        pods: Reports,
        tick: Tick,
        log: Log,
    ) -> Result<Self, Failure> {
        let (stop, stopped) = oneshot::channel();
        let (report, outcome) = mpsc::channel();
        let health = Arc::<Health>::default();
        let own_health = Arc::clone(&health);
        let work = move || match Cluster::connect(&target.login, 0, REQUEST_TIMEOUT) {
            Err(failure) => drop(report.send(Err(failure))),
            Ok(cluster) => {
                let _ = report.send(Ok(()));
                let outbox = RefCell::new(Outbox::new(&target.name, fastrand::Rng::new()));
                let writer = Writer {
                    api: &cluster.api,
                    node: &target.name,
                    outbox,
                    news: Notify::new(),
                    origin: Instant::now(),
                    health: &own_health,
                    log,
                };
                cluster.wait(async {
                    tokio::select! {
                        () = writer.observe(&latest, pods, &tick) => {}
                        () = writer.send() => {}
                        _ = stopped => {}
                    }
                    writer.say_farewell().await;
                });
            }
        };
        crate::spawn("publish", work)?;
        outcome.recv().unwrap_or(Ok(()))?;
        Ok(Self {
            health,
            stop,
            outcome,
        })
    }

    /// Sets the conditions to Unknown, if the server answers soon.
    pub(crate) fn stop(self) {
        let _ = self.stop.send(());
        let _ = self.outcome.recv_timeout(FAREWELL);
    }
}

struct Writer<'a> {
    api: &'a Api,
    node: &'a str,
    outbox: RefCell<Outbox>,
    news: Notify,
    origin: Instant,
    health: &'a Health,
    log: Log,
}

/// Why a write failed.
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("{0:?} is no namespace")]
    BadNamespace(String),
    #[error("it has no Node {0}; check --node-name")]
    NoSuchNode(String),
    /// With the server's own words.
    #[error("{0}")]
    Refused(String),
    #[error("{words}")]
    Busy {
        words: String,
        retry_after: Option<Duration>,
    },
    #[error(transparent)]
    Connection(#[from] ConnectionError),
}

impl Fault {
    fn may_pass(&self) -> bool {
        matches!(self, Self::Busy { .. } | Self::Connection(_))
    }
}

impl Writer<'_> {
    /// Goes on while a request hangs, so that nothing is missed.
    async fn observe(&self, latest: &watch::Receiver<Arc<Latest>>, mut pods: Reports, tick: &Tick) {
        while !latest.borrow().has_settings {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        loop {
            let latest = Arc::clone(&latest.borrow());
            let at = self.origin.elapsed();
            let now = Timestamp::now();
            let report = pods.borrow_and_update().clone();
            let snapshot = latest.current(Instant::now());
            let wanted = conditions(&snapshot, report.as_deref(), now);
            let is_quiet = {
                let mut outbox = self.outbox.borrow_mut();
                outbox.want(at, now, wanted.clone());
                if let Some(report) = &report {
                    let mut notices = page_notices(&snapshot, report, now);
                    notices.extend_from_slice(&report.notices);
                    for notice in notices {
                        outbox.say(at, now, notice);
                    }
                }
                self.health.dropped.store(outbox.dropped, Relaxed);
                outbox.is_settled() && wanted[0].status == Status::False
            };
            self.news.notify_one();

            let wait = if is_quiet {
                QUIET_WAIT
            } else {
                (latest.interval * SAMPLES_PER_LOOK).min(LONGEST_WAIT)
            };
            let has_changed = move |snapshot: &Snapshot| {
                snapshot.assessment.is_pass && conditions(snapshot, None, now) != wanted
            };
            tokio::select! {
                Ok(()) = pods.changed() => {}
                () = tick.until(has_changed), if is_quiet => {}
                () = tokio::time::sleep(wait) => {}
            }
        }
    }

    async fn send(&self) {
        // Each kind of write logs when it starts or stops failing.
        let mut are_patches_failing = false;
        let mut are_events_failing = false;
        loop {
            let next = self
                .outbox
                .borrow()
                .next(self.origin.elapsed(), Timestamp::now());
            let Some(write) = next else {
                self.news.notified().await;
                continue;
            };
            let outcome = self.request(&write).await;
            let is_event = write.is_event();
            let what = if is_event {
                "Events"
            } else {
                "the Node's conditions"
            };
            let is_failing = if is_event {
                &mut are_events_failing
            } else {
                &mut are_patches_failing
            };
            match &outcome {
                Err(why) if !*is_failing => {
                    self.log
                        .warn(format!("Cannot write {what} to {}: {why}", self.api.server));
                }
                Ok(()) if *is_failing => self.log.info(format!("Writing {what} works again")),
                _ => {}
            }
            *is_failing = outcome.is_err();
            self.health.is_up.store(!are_patches_failing, Relaxed);
            let at = self.origin.elapsed();
            let mut outbox = self.outbox.borrow_mut();
            match outcome {
                Ok(()) => outbox.done(at, write),
                Err(fault) if is_event && !fault.may_pass() => {
                    outbox.dropped += 1;
                    outbox.done(at, write);
                }
                Err(Fault::Busy { retry_after, .. }) => outbox.failed(at, &write, retry_after),
                Err(_) => outbox.failed(at, &write, None),
            }
        }
    }

    async fn request(&self, write: &Write) -> Result<(), Fault> {
        let (method, path, body) = match write {
            Write::Conditions(_, body) => (
                Method::PATCH,
                format!("/api/v1/nodes/{}/status", self.node),
                body,
            ),
            Write::Event {
                namespace, body, ..
            } if is_name(namespace) => (
                Method::POST,
                format!("/api/v1/namespaces/{namespace}/events"),
                body,
            ),
            Write::Event { namespace, .. } => {
                return Err(Fault::BadNamespace(namespace.clone()));
            }
        };
        let answer = self.api.write(method.clone(), &path, body).await?;
        match answer.status {
            code if code.is_success() => Ok(()),
            // An earlier try arrived, although its answer did not.
            StatusCode::CONFLICT if method == Method::POST => Ok(()),
            StatusCode::NOT_FOUND if method == Method::PATCH => {
                Err(Fault::NoSuchNode(self.node.to_owned()))
            }
            // The pod's token is renewed on disk, so here a 401 passes too.
            code if retry::may_pass(code) || code == StatusCode::UNAUTHORIZED => Err(Fault::Busy {
                words: answer.description(),
                retry_after: answer.retry_after(),
            }),
            _ => Err(Fault::Refused(answer.description())),
        }
    }

    async fn say_farewell(&self) {
        let stopped = NodeCondition::new(
            Status::Unknown,
            "AgentStopped",
            "The evictcast agent has stopped.",
        );
        let now = Timestamp::now();
        self.outbox
            .borrow_mut()
            .want(self.origin.elapsed(), now, [stopped.clone(), stopped]);
        let Some(patch) = self.outbox.borrow().patch(now) else {
            return;
        };
        if let Err(why) = self.request(&patch).await {
            self.log.warn(format!(
                "Cannot set the Node's conditions to Unknown: {why}"
            ));
        }
    }
}
