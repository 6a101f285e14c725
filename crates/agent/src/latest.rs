//! What the sampling thread last found. Requests read only this, and never the host.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use evictcast_node::host::READ_TIMEOUT;
use evictcast_node::model::snapshot::Snapshot;
use evictcast_report::metrics::Scrape;

pub(crate) struct Latest {
    pub snapshot: Snapshot,
    pub at: Instant,
    pub interval: Duration,
    pub samples: u64,
    pub failures: BTreeMap<&'static str, u64>,
    /// Whether the sample was taken after the first search for the kubelet.
    pub has_settings: bool,
}

impl Latest {
    /// One late sample, or one hung read, must not make the figures stale. Three in a row do.
    fn lifetime(&self) -> Duration {
        self.interval * 3 + READ_TIMEOUT
    }

    pub(crate) fn is_stale(&self, now: Instant) -> bool {
        now.saturating_duration_since(self.at) > self.lifetime()
    }

    /// The snapshot, with every signal unknown if sampling has stopped.
    pub(crate) fn current(&self, now: Instant) -> Cow<'_, Snapshot> {
        if !self.is_stale(now) {
            return Cow::Borrowed(&self.snapshot);
        }
        let node = self.snapshot.node.clone();
        let since = self.snapshot.taken + self.lifetime();
        let checked = self.snapshot.checked.clone();
        Cow::Owned(Snapshot::unknown(
            node,
            checked,
            "the last sample is stale",
            since,
        ))
    }

    pub(crate) fn scrape(&self, now: Instant, dropped_lines: u64) -> Scrape {
        let mut scrape = Scrape::of(&self.current(now));
        let age = (self.samples > 0).then(|| now.saturating_duration_since(self.at).as_secs_f64());
        scrape.add(
            "sample_age_seconds",
            "Time since the last sample.",
            &[],
            age,
        );
        scrape.add("samples_total", "Samples taken.", &[], self.samples as f64);
        let help = "Log lines that could not be written.";
        scrape.add("log_lines_dropped_total", help, &[], dropped_lines as f64);
        for (reader, count) in &self.failures {
            scrape.add_reader_failures(reader, *count);
        }
        scrape
    }
}
