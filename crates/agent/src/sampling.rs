//! The sampling loop. It has a thread to itself, and waits for nothing but its next tick.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

use evictcast_formats::trail::Trail;
use evictcast_node::host::Host;
use tokio::sync::watch;

use crate::latest::Latest;
use crate::observer::Observer;
use crate::recent::RecentSamples;
use crate::recorder::Recorder;
use crate::settings_watch::Update;
use crate::tick::{self, Tick};

/// The first sample is due this long after the start, or as soon as the settings are known.
const FIRST_TICK: Duration = Duration::from_secs(1);

/// Where a sample goes, besides being the latest.
#[derive(Clone, Default)]
pub(crate) struct SampleSinks {
    pub recent: RecentSamples,
    pub trail: watch::Sender<Trail>,
    pub recorder: Option<Recorder>,
    pub tick: Tick,
}

/// Returns when the agent stops.
pub(crate) fn run(
    host: &Host,
    mut observer: Observer,
    updates: &Receiver<Update>,
    mut sinks: SampleSinks,
    latest: &watch::Sender<Arc<Latest>>,
) {
    let origin = Instant::now();
    let interval = latest.borrow().interval;
    let mut tick = FIRST_TICK;
    let mut has_settings = false;
    loop {
        loop {
            let left = tick.saturating_sub(origin.elapsed());
            match updates.recv_timeout(left.min(tick::PERIOD)) {
                Ok(update) => {
                    if update.resets {
                        tick = origin.elapsed();
                    }
                    if let Some(recorder) = &mut sinks.recorder {
                        recorder.adopt(&update.node, update.resets);
                    }
                    observer.adopt(update);
                    has_settings = true;
                }
                Err(RecvTimeoutError::Timeout) if left <= tick::PERIOD => break,
                Err(RecvTimeoutError::Timeout) => sinks.tick.ask(&latest.borrow().snapshot),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
        // Missed ticks are skipped. The engine gets the tick's own time, so that a late wake-up
        // cannot leave a 30 s period a millisecond short at the third pass.
        let late = origin.elapsed().saturating_sub(tick).as_nanos();
        tick += Duration::from_nanos_u128(late - late % interval.as_nanos());

        let read = observer.monitor.node().measure(host);
        let snapshot = observer.observe(tick, SystemTime::now(), read);
        if let Ok(taken) = snapshot.taken.try_into() {
            sinks.recent.push(taken, &snapshot.sample);
            if snapshot.assessment.is_pass {
                sinks
                    .trail
                    .send_modify(|trail| trail.push(taken.as_second(), &snapshot.sample));
            }
        }
        if let Some(recorder) = &sinks.recorder {
            recorder.sample(&snapshot);
        }
        let samples = observer.monitor.samples;
        let failures = observer.failures.clone();
        let published = Latest {
            snapshot,
            at: Instant::now(),
            interval,
            samples,
            failures,
            has_settings,
        };
        let published = Arc::new(published);
        if latest.send(Arc::clone(&published)).is_err() {
            return;
        }
        sinks.tick.ask(&published.snapshot);
        tick += interval;
    }
}
