//! The node's latest deaths, for `/api/v1/deaths` and the metrics.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::Mutex;
use std::sync::MutexGuard;
use std::sync::PoisonError;

use jiff::SignedDuration;
use jiff::Timestamp;

use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::storage::death::Death;
use evictcast_formats::storage::death::DeathList;
use evictcast_report::metrics::pods::PodSeries;
use evictcast_report::metrics::pods::death_series;

const KEPT: usize = 100;
/// A scene has a row for each pod of the node, so only the newest deaths keep theirs.
const KEPT_WHOLE: usize = 30;
/// Long enough for a slow scrape, and for an alert to name it.
const EXPORTED_FOR: SignedDuration = SignedDuration::from_mins(15);

/// The newest comes first.
#[derive(Clone)]
pub struct DeathLog(Arc<Mutex<(Timestamp, VecDeque<Death>)>>);

impl Default for DeathLog {
    fn default() -> Self {
        Self(Arc::new(Mutex::new((Timestamp::now(), VecDeque::new()))))
    }
}

impl DeathLog {
    fn lock(&self) -> MutexGuard<'_, (Timestamp, VecDeque<Death>)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The log reaches back to this time, as when it has been read from a recording.
    pub fn reaches(&self, time: Timestamp) {
        let (since, deaths) = &mut *self.lock();
        if deaths.len() < KEPT {
            *since = time.min(*since);
        }
    }

    pub fn add(&self, death: Death) {
        let (since, deaths) = &mut *self.lock();
        deaths.insert(deaths.partition_point(|newer| newer.time > death.time), death);
        // A storm of rejections must not push out the evictions that it follows.
        if deaths.len() > KEPT {
            let rejection = deaths.iter().rposition(|death| death.cause == DeathCause::Rejected);
            let dropped = deaths.remove(rejection.unwrap_or(KEPT)).filter(|_| rejection.is_none());
            *since = dropped.and_then(|death| death.time).map_or(*since, |time| time.max(*since));
        }
        for death in deaths.iter_mut().filter(|death| death.scene.is_some()).skip(KEPT_WHOLE) {
            death.scene = None;
        }
    }

    pub fn series(&self, now: Timestamp) -> Vec<PodSeries> {
        death_series(self.lock().1.iter().take_while(|death| {
            death.time.is_some_and(|time| now.duration_since(time) < EXPORTED_FOR)
        }))
    }

    pub fn list(&self) -> DeathList {
        let (since, deaths) = &*self.lock();
        DeathList { since: Some(*since), deaths: deaths.iter().cloned().collect() }
    }
}
