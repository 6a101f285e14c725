//! Walks the node's disks for `doctor --usage --node`, which asks again and again until it is done.
//!
//! There is one walk at a time, on a thread of its own, and it ends when nobody asks for it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::disk_usage::{FilesystemUsage, UsageAnswer};
use evictcast_node::host::Host;
use evictcast_node::model::node::Node;
use evictcast_node::usage::{self, GENTLE_RATE, WalkControl};

/// A caller asks each second. One that has been silent for this long has gone.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) struct UsageJob {
    host: Host,
    walk: Arc<Mutex<Option<Walk>>>,
}

struct Walk {
    last_asked: Instant,
    answer: UsageAnswer,
}

impl Walk {
    fn is_abandoned(&self) -> bool {
        self.last_asked.elapsed() > PATIENCE
    }
}

impl UsageJob {
    pub(crate) fn new(host: Host) -> Self {
        Self {
            host,
            walk: Arc::default(),
        }
    }

    fn walk(&self) -> MutexGuard<'_, Option<Walk>> {
        self.walk.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts a walk if none is going on. A result is handed out once, so it is never an old one.
    pub(crate) fn ask(&self, node: &Arc<Node>) -> Result<UsageAnswer, Failure> {
        let mut current = self.walk();
        if let Some(finished) = current.take_if(|walk| walk.answer.usage.is_some())
            && !finished.is_abandoned()
        {
            return Ok(finished.answer);
        }
        if current.is_none() {
            let job = self.clone();
            let node = Arc::clone(node);
            crate::spawn("usage", move || job.run(&node))?;
        }
        let files_seen = current.as_ref().map_or(0, |walk| walk.answer.files_seen);
        let under_way = || UsageAnswer {
            files_seen,
            usage: None,
        };
        *current = Some(Walk {
            last_asked: Instant::now(),
            answer: under_way(),
        });
        Ok(under_way())
    }

    fn run(&self, node: &Node) {
        let is_abandoned = AtomicBool::new(false);
        let mut progress = |files_seen| {
            if let Some(walk) = &mut *self.walk() {
                walk.answer.files_seen = files_seen;
                is_abandoned.fetch_or(walk.is_abandoned(), Ordering::Relaxed);
            }
        };
        let mut control = WalkControl {
            entries_per_second: GENTLE_RATE,
            interrupted: &is_abandoned,
            progress: &mut progress,
        };
        let no_socket = Unknown::Needs("--runtime-endpoint, on the node itself");
        let disks = usage::measure(&self.host, node, Err(&no_socket), &mut control);

        let mut current = self.walk();
        if is_abandoned.load(Ordering::Relaxed) {
            *current = None;
        } else if let Some(walk) = &mut *current {
            walk.answer.usage = Some(disks.iter().map(FilesystemUsage::from).collect());
        }
    }
}
