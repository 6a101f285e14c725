//! `agent --watch-pods`: lists the node's pods at the API server, and then watches them.
//!
//! Unlike the kubelet's `/pods`, this never needs `nodes/proxy`, costs nothing while nothing
//! changes, and shows how a pod ended even if it is deleted at once.

use std::io::ErrorKind;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::log::Log;
use evictcast_formats::base::unknown::{Obstacle, Unknown};
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::pod_watch::{StreamError, WatchEvent, read_event, read_list};
use evictcast_net::cluster::Cluster;
use evictcast_net::cluster::stream::OpenError;
use evictcast_net::http::retry;
use hyper::StatusCode;

use super::store::PodStore;
use crate::ClusterNode;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// The server sends a bookmark about each minute. A watch that misses two has been lost.
const LONGEST_SILENCE: Duration = Duration::from_secs(150);
/// As in client-go, the server ends each watch after a time that differs from node to node.
const WATCH_SECONDS: std::ops::Range<u32> = 300..600;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// A watch that has lasted this long has shown that the server is well again.
const LASTING: Duration = Duration::from_secs(10);
/// A list at this version comes from the server's cache. Any other list reads every pod of the
/// cluster from etcd, on older servers.
const ANY_VERSION: &str = "0";

#[derive(Clone)]
pub(crate) struct Informer {
    node: Arc<str>,
    store: Arc<Mutex<PodStore>>,
}

impl Informer {
    /// Fails if there is nothing to log in with. A server that does not answer is no failure.
    pub(crate) fn start(target: ClusterNode, log: Log) -> Result<Self, Failure> {
        let informer = Self {
            node: target.name.into(),
            store: Arc::new(Mutex::new(PodStore::new())),
        };
        let (report, login) = mpsc::channel();
        let own = informer.clone();
        let work = move || match Cluster::connect(&target.login, 0, REQUEST_TIMEOUT) {
            Err(failure) => drop(report.send(Err(failure))),
            Ok(cluster) => {
                let _ = report.send(Ok(()));
                let watcher = Watcher {
                    cluster,
                    informer: own,
                    version: ANY_VERSION.to_owned(),
                    needs_list: true,
                    is_failing: false,
                    log,
                };
                watcher.run();
            }
        };
        crate::spawn("informer", work)?;
        login.recv().unwrap_or(Ok(()))?;
        Ok(informer)
    }

    /// A node that does not exist has no pods, and the API server sees no fault in that.
    pub(crate) fn check_node(&self, kubelets_node: &str) -> Result<(), Unknown> {
        if kubelets_node.is_empty() || kubelets_node == &*self.node {
            return Ok(());
        }
        Err(Unknown::because(format!(
            "--node-name is {}, but the kubelet's node is {kubelets_node}",
            self.node
        )))
    }

    /// The pods, unless they may be out of date.
    pub(crate) fn current(&self) -> Option<Arc<Vec<ListedPod>>> {
        let store = self.store();
        store.fault.is_none().then(|| store.pods())
    }

    pub(crate) fn store(&self) -> MutexGuard<'_, PodStore> {
        self.store.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error(transparent)]
    Stream(#[from] StreamError),
    #[error("it ended the watch with {code}: {message:.200}")]
    Ended { code: u16, message: String },
    #[error("the watch has gone silent")]
    Silent,
}

impl Fault {
    /// Whether it is no news for the log, since a new list usually puts it right.
    fn is_routine(&self) -> bool {
        match self {
            Self::Open(OpenError::Refused { status, .. }) => *status == StatusCode::GONE,
            Self::Ended { code, .. } => *code == StatusCode::GONE,
            Self::Silent => true,
            _ => false,
        }
    }

    /// Whether the watch cannot go on from our version. After a restore of etcd that version lies
    /// in the future, and the only sign is silence. An event that cannot be read would come again.
    fn needs_list(&self) -> bool {
        self.is_routine()
            || matches!(
                self,
                Self::Ended { .. } | Self::Stream(StreamError::Json(_))
            )
    }

    fn obstacle(&self) -> Option<Obstacle> {
        match self {
            Self::Open(OpenError::Connection(error)) if !error.is_about_a_certificate() => {
                Some(Obstacle::Network)
            }
            Self::Open(OpenError::Refused {
                status: StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN,
                ..
            }) => Some(Obstacle::Permission),
            _ => None,
        }
    }

    fn asked_pause(&self) -> Duration {
        match self {
            Self::Open(OpenError::Refused {
                retry_after: Some(pause),
                ..
            }) => (*pause).min(LONGEST_PAUSE),
            _ => Duration::ZERO,
        }
    }
}

struct Watcher {
    cluster: Cluster,
    informer: Informer,
    /// The `resourceVersion` that the store has reached.
    version: String,
    needs_list: bool,
    is_failing: bool,
    log: Log,
}

impl Watcher {
    fn run(mut self) {
        let mut short_tries = 0;
        loop {
            let began = Instant::now();
            let outcome = self.list_and_watch();
            if began.elapsed() >= LASTING {
                short_tries = 0;
            }
            // Agents that lost the server together must not come back together.
            let mut pause = retry::backoff(FIRST_PAUSE, short_tries).mul_f64(0.5 + fastrand::f64());
            short_tries += 1;
            match outcome {
                Ok(()) if began.elapsed() >= LASTING => continue,
                Ok(()) => {}
                Err(fault) => {
                    pause = pause.max(fault.asked_pause());
                    self.note_fault(&fault);
                }
            }
            std::thread::sleep(pause);
        }
    }

    fn list_and_watch(&mut self) -> Result<(), Fault> {
        if self.needs_list {
            self.list()?;
        }
        let seconds = fastrand::u32(WATCH_SECONDS).to_string();
        let path = self.path(&[
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", &seconds),
        ]);
        let mut events = self.cluster.stream(&path, LONGEST_SILENCE)?;
        let first_version = self.version.clone();
        self.informer.store().fault = None;
        if std::mem::take(&mut self.is_failing) {
            self.log.info("The API server gives the node's pods again");
        }
        loop {
            let event = match read_event(&mut events) {
                Ok(Some(event)) => event,
                Ok(None) if self.version == first_version => return Err(Fault::Silent),
                Ok(None) => return Ok(()),
                Err(StreamError::Io(error)) if error.kind() == ErrorKind::TimedOut => {
                    return Err(Fault::Silent);
                }
                Err(error) => return Err(error.into()),
            };
            self.version = match event {
                WatchEvent::Changed { pod, version } => {
                    self.informer.store().change(*pod);
                    version
                }
                WatchEvent::Deleted { pod, version } => {
                    self.informer.store().delete(*pod);
                    version
                }
                WatchEvent::Bookmark { version } => version,
                WatchEvent::Failed { code, message } => return Err(Fault::Ended { code, message }),
            };
        }
    }

    /// It asks for a list that is no older than what we have seen, so that no pod comes back to
    /// life. If the server refuses that, the next try takes any.
    fn list(&mut self) -> Result<(), Fault> {
        let body = self.cluster.stream(&self.path(&[]), REQUEST_TIMEOUT);
        if matches!(body, Err(OpenError::Refused { .. })) {
            ANY_VERSION.clone_into(&mut self.version);
        }
        let list = read_list(body?)?;
        self.informer.store().replace(list.pods);
        self.version = list.version;
        self.needs_list = false;
        Ok(())
    }

    fn path(&self, more: &[(&str, &str)]) -> String {
        let query = form_urlencoded::Serializer::new(String::new())
            .append_pair(
                "fieldSelector",
                &format!("spec.nodeName={}", self.informer.node),
            )
            .append_pair("resourceVersion", &self.version)
            .extend_pairs(more)
            .finish();
        format!("/api/v1/pods?{query}")
    }

    fn note_fault(&mut self, fault: &Fault) {
        let server = &self.cluster.api.server;
        let message = format!("cannot watch the node's pods at {server}: {fault}");
        self.needs_list |= fault.needs_list();
        if !fault.is_routine() && !std::mem::replace(&mut self.is_failing, true) {
            self.log.warn(format!("The agent {message}"));
        }
        self.informer.store().fault = Some(match fault.obstacle() {
            Some(obstacle) => Unknown::Blocked(obstacle, message),
            None => Unknown::Unreadable(message),
        });
    }
}
