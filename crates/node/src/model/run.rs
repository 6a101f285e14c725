//! The record of a simulation or a replay: its events and its totals.

use std::collections::BTreeMap;

use evictcast_formats::base::text::or_none;
use evictcast_signals::{Assessment, Ignored, Key, Origin, Policy, Resource, Sample, Signal};
use jiff::Timestamp;
use serde::Serialize;

use super::episodes::Episodes;
use super::event::{Event, EventKind};
use super::foresight::AlertCounts;
use super::verdict::{Unchecked, Verdict};
use super::what_if::Comparison;

/// Later events are counted and judged, but not kept, so a long run takes no more memory.
const MAX_EVENTS: usize = 20_000;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Run {
    pub name: String,
    pub story: String,
    /// When a replayed run began, if its samples say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<Timestamp>,
    pub duration: i64,
    /// A simulation's eviction passes, or all of a replay's samples.
    pub samples: u64,
    pub events: Vec<Event>,
    pub events_omitted: u64,
    pub summary: RunSummary,
    pub expectations: Vec<ExpectationResult>,
    pub notes: Vec<String>,
    /// What could not be read and bears on the result. With any, a quiet run is no all-clear.
    pub missing: Vec<String>,
    /// Whether a change was given that the figures cannot show.
    #[serde(skip)]
    pub is_change_unchecked: bool,
    /// A signal that has a threshold and lacked figures for part of the time, as a sentence.
    #[serde(skip)]
    pub partly_unread: Option<String>,
    /// Why this node could not run with the proposed settings.
    pub refusal: Option<String>,
    /// For a replay under other settings, how it compares with what happened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub what_if: Option<Box<Baseline>>,
    #[serde(skip)]
    pub setup: Vec<(String, String)>,
    /// Whether it knows of pods. A series of signals cannot say that none was evicted.
    #[serde(skip)]
    pub has_pods: bool,
}

/// What one pod uses at one moment of a run.
pub struct PodUse<'a> {
    pub name: &'a str,
    pub amounts: [(Resource, i64); 4],
}

/// The same past under the settings of the time.
#[derive(Clone, Debug, Serialize)]
pub struct Baseline {
    #[serde(flatten)]
    pub comparison: Comparison,
    pub recorded_run: Run,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct RunSummary {
    /// How many events there were of each kind.
    pub counts: BTreeMap<EventKind, usize>,
    pub first_warning: Option<i64>,
    pub first_eviction: Option<i64>,
    pub pressure: Episodes,
    pub lowest: BTreeMap<Signal, i64>,
    pub allocatable_memory: i64,
    pub failed_pods: i64,
    pub terminating_pods: usize,
    /// Who is first in line at the end of a simulation, and for which signal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_victim: Option<NextVictim>,
    /// What a replay would have raised.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alerts: Option<AlertCounts>,
}

#[derive(Clone, Debug, Serialize)]
pub struct NextVictim {
    pub pod: String,
    pub signal: Signal,
}

#[derive(Clone, Debug, Serialize)]
pub struct ExpectationResult {
    pub line: u64,
    pub expected: String,
    pub actual: String,
    pub passed: bool,
}

/// The hard thresholds and each setting that is not at its default, for a report's heading.
pub fn settings(policy: &Policy) -> impl Iterator<Item = (String, String)> {
    let is_notable = |key: &&Key| {
        **key == Key::EvictionHard
            || !matches!(
                policy.setting(**key).origin(),
                Origin::Default | Origin::Unknown
            )
    };
    Key::ALL.iter().filter(is_notable).map(|&key| {
        let setting = policy.setting(key);
        let is_unknown = policy.doubt().is_some() && setting.to_string().is_empty();
        (
            key.name(),
            if is_unknown {
                "unknown".to_owned()
            } else {
                or_none(setting)
            },
        )
    })
}

/// A note for each setting that is written down and has no effect.
pub fn ignored_settings(policy: &Policy) -> impl Iterator<Item = String> {
    let ignored = policy
        .ignored()
        .iter()
        .filter(|ignored| ignored.replaced_by.is_none());
    ignored.map(no_effect)
}

pub fn no_effect(ignored: &Ignored) -> String {
    format!("No effect: {}: {}.", ignored.origin, ignored.cause)
}

impl Run {
    pub fn new(name: &str, story: &str, duration: i64) -> Self {
        Self {
            name: name.to_owned(),
            story: story.to_owned(),
            duration,
            ..Self::default()
        }
    }

    pub fn observe(&mut self, at: i64, sample: &Sample, assessment: &Assessment) {
        if assessment.is_pass {
            self.samples += 1;
        }
        self.note_lowest(sample);
        self.summary.pressure.observe(at, assessment);
    }

    pub fn note_lowest(&mut self, sample: &Sample) {
        for (signal, seen) in sample.observations() {
            let lowest = self.summary.lowest.entry(signal).or_insert(seen.available);
            *lowest = seen.available.min(*lowest);
        }
    }

    pub fn verdict(&self) -> Verdict {
        if self.refusal.is_some() || self.failures().count() > 0 {
            Verdict::Misconfigured
        } else if self.is_change_unchecked {
            Verdict::Unknown(Unchecked::Change)
        } else if self.missing.is_empty() {
            Verdict::Fine(None)
        } else {
            Verdict::PartlyChecked
        }
    }

    /// A setting's value, as the heading has it.
    pub fn setting(&self, name: &str) -> &str {
        self.setup
            .iter()
            .find(|(known, _)| known == name)
            .map_or("default", |(_, value)| value)
    }

    pub fn record(&mut self, event: Event) {
        *self.summary.counts.entry(event.kind).or_default() += 1;
        if event.kind == EventKind::Evicted {
            self.summary.first_eviction.get_or_insert(event.at);
        } else if event.kind == EventKind::Warning {
            self.summary.first_warning.get_or_insert(event.at);
        }
        // A storm of rejections must not crowd out the evictions that follow it.
        let room = if event.kind == EventKind::Evicted {
            2 * MAX_EVENTS
        } else {
            MAX_EVENTS
        };
        if self.events.len() < room {
            self.events.push(event);
        } else {
            self.events_omitted += 1;
        }
    }

    pub fn count(&self, kind: EventKind) -> usize {
        self.summary.counts.get(&kind).copied().unwrap_or_default()
    }

    pub fn failures(&self) -> impl Iterator<Item = &ExpectationResult> {
        self.expectations.iter().filter(|result| !result.passed)
    }
}
