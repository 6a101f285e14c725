//! The node's latest deaths, for `/api/v1/deaths` and the metrics.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::storage::death::{Death, DeathList, UnnamedDeaths};
use evictcast_report::metrics::pods::{PodSeries, death_series};
use jiff::{SignedDuration, Timestamp};

/// About one death for each pod of a full node, which has 110.
const KEPT: usize = 100;
/// The use before a death has a row for each pod of the node, so only the newest deaths keep
/// theirs.
const KEPT_WHOLE: usize = 30;
/// Long enough for a slow scrape, and for an alert to name it.
const EXPORTED_FOR: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone, Default)]
pub(crate) struct DeathLog(Arc<Mutex<Entries>>);

#[derive(Default)]
struct Entries {
    /// Every death since this time is here, except perhaps rejections. There is none until pods
    /// have been seen.
    since: Option<Timestamp>,
    /// The newest comes first.
    deaths: VecDeque<Death>,
    unnamed: VecDeque<UnnamedDeaths>,
}

impl DeathLog {
    fn lock(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Pods were being watched at this time, by this agent or by the one that made its recording.
    pub(crate) fn reaches(&self, time: Timestamp) {
        let mut entries = self.lock();
        if entries.deaths.len() < KEPT || entries.since.is_none() {
            entries.since = Some(entries.since.map_or(time, |since| since.min(time)));
        }
    }

    pub(crate) fn add(&self, death: Death) {
        let Entries { since, deaths, .. } = &mut *self.lock();
        deaths.insert(
            deaths.partition_point(|newer| newer.time > death.time),
            death,
        );
        if deaths.len() > KEPT {
            // A storm of rejections must not push out the evictions that it follows.
            if let Some(rejection) = deaths
                .iter()
                .rposition(|death| death.cause == DeathCause::Rejected)
            {
                deaths.remove(rejection);
            } else if let Some(Death {
                time: Some(dropped),
                ..
            }) = deaths.pop_back()
            {
                *since = Some(dropped).max(*since);
            }
        }
        for death in deaths
            .iter_mut()
            .filter(|death| death.before.is_some())
            .skip(KEPT_WHOLE)
        {
            death.before = None;
        }
    }

    /// Whether this container's last death was that of a node that ran out of memory.
    pub(crate) fn was_killed_for_the_node(&self, uid: &str, container: &str) -> bool {
        let is_its =
            |death: &&Death| death.uid == uid && death.container.as_deref() == Some(container);
        let entries = self.lock();
        let last = entries.deaths.iter().find(is_its);
        last.is_some_and(|death| death.cause == DeathCause::OomNode)
    }

    pub(crate) fn add_unnamed(&self, deaths: UnnamedDeaths) {
        let unnamed = &mut self.lock().unnamed;
        unnamed.insert(
            unnamed.partition_point(|newer| newer.time > deaths.time),
            deaths,
        );
        unnamed.truncate(KEPT);
    }

    pub(crate) fn series(&self, now: Timestamp) -> Vec<PodSeries> {
        let is_recent = |death: &&Death| {
            death
                .time
                .is_some_and(|time| now.duration_since(time) < EXPORTED_FOR)
        };
        death_series(self.lock().deaths.iter().take_while(is_recent))
    }

    pub(crate) fn list(&self) -> DeathList {
        let entries = self.lock();
        DeathList {
            since: entries.since,
            deaths: entries.deaths.iter().cloned().collect(),
            unnamed: entries.unnamed.iter().cloned().collect(),
        }
    }
}
