//! The record of a run over time, and its outputs.

pub mod chart;
pub mod compare;
pub mod event;
pub mod html;
pub mod junit;
mod lanes;
pub mod openmetrics;
pub mod text;
pub mod what_if;

use std::collections::BTreeMap;

use evictcast_signals::{Assessment, Key, Origin, Policy, Sample, Signal, Status};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::text::{clock, count, span_of};
use event::{Event, Kind};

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
    pub summary: Summary,
    pub expectations: Vec<Verdict>,
    pub notes: Vec<String>,
    /// For a replay under other settings, how it compares with what happened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub what_if: Option<Box<what_if::WhatIf>>,
    #[serde(skip)]
    pub setup: Vec<(String, String)>,
    /// Whether it knows of pods. A series of signals cannot say that none was evicted.
    #[serde(skip)]
    pub has_pods: bool,
    /// The time of the last step, and the conditions that were True at it.
    #[serde(skip)]
    last: (i64, Vec<&'static str>),
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    /// How many events there were of each kind.
    pub counts: BTreeMap<Kind, usize>,
    pub first_warning: Option<i64>,
    pub first_eviction: Option<i64>,
    pub pressure: BTreeMap<&'static str, Pressure>,
    pub lowest: BTreeMap<&'static str, i64>,
    pub allocatable_memory: i64,
    pub failed_pods: i64,
    pub terminating_pods: usize,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Pressure {
    pub episodes: usize,
    pub seconds: i64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    pub line: u64,
    pub expected: String,
    pub actual: String,
    pub passed: bool,
}

/// The hard thresholds and each setting that is not at its default, for a report's heading.
pub fn settings(policy: &Policy) -> impl Iterator<Item = (String, String)> {
    let is_notable = |key: &&Key| {
        **key == Key::EvictionHard || *policy.setting(**key).origin() != Origin::Default
    };
    Key::ALL.iter().filter(is_notable).map(|&key| {
        let value = policy.setting(key).to_string();
        (key.name(), if value.is_empty() { "none".to_owned() } else { value })
    })
}

/// A note for each setting that is written down and has no effect.
pub fn ignored_settings(policy: &Policy) -> impl Iterator<Item = String> {
    let ignored = policy.ignored().iter().filter(|ignored| ignored.replaced_by.is_none());
    ignored.map(|ignored| format!("No effect: {}: {}.", ignored.origin, ignored.cause))
}

impl Run {
    pub fn new(name: &str, story: &str, duration: i64) -> Self {
        Self { name: name.to_owned(), story: story.to_owned(), duration, ..Self::default() }
    }

    pub fn observe(&mut self, at: i64, sample: &Sample, assessment: &Assessment) {
        self.samples += u64::from(assessment.is_pass);
        self.note_lowest(sample);
        let held = assessment.conditions.iter().filter(|state| state.status == Status::True);
        let (before, were_held) = std::mem::replace(
            &mut self.last,
            (at, held.map(|state| state.condition.name()).collect()),
        );
        for name in assessment.conditions.iter().map(|state| state.condition.name()) {
            let pressure = self.summary.pressure.entry(name).or_default();
            match were_held.contains(&name) {
                true => pressure.seconds += at - before,
                false => pressure.episodes += usize::from(self.last.1.contains(&name)),
            }
        }
    }

    pub fn note_lowest(&mut self, sample: &Sample) {
        for (signal, seen) in Signal::ALL
            .iter()
            .filter_map(|&signal| Some((signal, sample.get(signal).observation()?)))
        {
            let lowest = self.summary.lowest.entry(signal.name()).or_insert(seen.available);
            *lowest = seen.available.min(*lowest);
        }
    }

    /// Nothing is known of the time from the last step until `at`, so it does not count.
    pub fn interrupt(&mut self, at: i64) {
        self.last.0 = at;
    }

    /// A setting's value, as the heading has it.
    pub fn setting(&self, name: &str) -> &str {
        self.setup.iter().find(|(own, _)| own == name).map_or("default", |(_, value)| value)
    }

    pub fn record(&mut self, event: Event) {
        *self.summary.counts.entry(event.kind).or_default() += 1;
        if event.kind == Kind::Evicted {
            self.summary.first_eviction.get_or_insert(event.at);
        } else if event.kind == Kind::Warning {
            self.summary.first_warning.get_or_insert(event.at);
        }
        // A storm of rejections must not crowd out the evictions that follow it.
        let room = if event.kind == Kind::Evicted { 2 * MAX_EVENTS } else { MAX_EVENTS };
        if self.events.len() < room { self.events.push(event) } else { self.events_omitted += 1 }
    }

    pub fn count(&self, kind: Kind) -> usize {
        self.summary.counts.get(&kind).copied().unwrap_or_default()
    }

    /// A time in the run: the date and time in UTC if they are known, or else the time since its start.
    pub fn time(&self, at: i64) -> String {
        match self.start.and_then(|start| start.checked_add(SignedDuration::from_secs(at)).ok()) {
            Some(time) => time.strftime("%F %T").to_string(),
            None => clock(at),
        }
    }

    pub fn failures(&self) -> impl Iterator<Item = &Verdict> {
        self.expectations.iter().filter(|verdict| !verdict.passed)
    }

    /// The outcome in a few phrases.
    pub fn outcome(&self) -> Vec<String> {
        let summary = &self.summary;
        let mut phrases = Vec::new();
        phrases.extend(self.has_pods.then(|| match summary.first_eviction {
            Some(at) => format!(
                "{} evicted, the first at {}",
                count(self.count(Kind::Evicted), "pod"),
                self.time(at)
            ),
            None => "No pod evicted".to_owned(),
        }));
        phrases.extend(match summary.first_warning {
            Some(at) => Some(format!(
                "{}, the first at {}",
                count(self.count(Kind::Warning), "warning"),
                self.time(at)
            )),
            None => (!self.has_pods).then(|| "No warning".to_owned()),
        });
        for (name, pressure) in
            summary.pressure.iter().filter(|(_, pressure)| pressure.episodes > 0)
        {
            phrases.push(format!(
                "{name} for {} in {}",
                span_of(pressure.seconds),
                count(pressure.episodes, "episode")
            ));
        }
        for (number, noun, rest) in [
            (self.count(Kind::DiskFull), "disk", " filled up"),
            (self.count(Kind::Rejected), "pod", " rejected"),
            (self.count(Kind::OomKilled), "OOM kill", ""),
            (self.count(Kind::Restarted), "restart", ""),
            (self.count(Kind::BudgetBroken), "eviction", " broke a budget"),
            (summary.terminating_pods, "pod", " still Terminating"),
            (summary.failed_pods.try_into().unwrap_or_default(), "Failed pod object", " left"),
        ] {
            phrases.extend((number > 0).then(|| count(number, noun) + rest));
        }
        phrases
    }

    /// The events worth a line, and for each that is the last shown of its kind, how many follow.
    pub fn highlights(&self) -> Vec<(&Event, usize)> {
        let mut shown: Vec<(&Event, usize)> = Vec::new();
        let mut seen = BTreeMap::new();
        for event in self.events.iter().filter(|event| event.kind != Kind::Started || event.at > 0)
        {
            let (times, last) = seen
                .entry((event.kind, &event.workload, event.signal, event.condition))
                .or_insert((0, 0));
            *times += 1;
            if *times > if event.pod.is_none() || event.kind == Kind::Evicted { 12 } else { 3 } {
                shown[*last].1 += 1;
            } else {
                *last = shown.len();
                shown.push((event, 0));
            }
        }
        shown
    }
}
