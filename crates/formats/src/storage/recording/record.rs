//! One line of a recording. A later release may add keys, and a reader passes over those it lacks.

use std::sync::Arc;
use std::time::Duration;

use evictcast_signals::{Observation, Reading, Sample, Signal};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::storage::entry::{Entry, SettingsEpoch, TimedSample};
use crate::storage::pods::RecordedPods;
use crate::storage::settings::RecordedSettings;

/// The order of the lists in a record. It stays, whatever signals are added.
const SIGNALS: [Signal; 9] = [
    Signal::Memory,
    Signal::AllocatableMemory,
    Signal::NodefsBytes,
    Signal::NodefsInodes,
    Signal::ImagefsBytes,
    Signal::ImagefsInodes,
    Signal::ContainerfsBytes,
    Signal::ContainerfsInodes,
    Signal::Pids,
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// Unix time in milliseconds.
    t: i64,
    /// Nanoseconds since the agent started.
    at: u64,
    #[serde(flatten)]
    body: Body,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Body {
    Settings {
        agent: i64,
        epoch: u64,
        node: String,
        #[serde(flatten)]
        in_force: RecordedSettings,
    },
    Pass {
        signals: Vec<Value>,
        /// How far below this pass's figure each signal has been since the last pass.
        dips: Vec<u64>,
        /// The signals that the kubelet had evicted for, each with its time in the form of `at`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        evicted: Vec<(String, u64)>,
    },
    Sample(Vec<Value>),
    Pods(RecordedPods),
    /// Never stored. The reader puts it where it skipped damage.
    #[serde(skip)]
    Damage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Value {
    Known(i64, i64),
    Absent { absent: String },
    Unknown { unknown: String },
}

fn values(sample: &Sample) -> Vec<Value> {
    let value = |signal| match sample.get(signal) {
        Reading::Known(seen) => Value::Known(seen.available, seen.capacity),
        Reading::Absent(why) => Value::Absent {
            absent: why.to_string(),
        },
        Reading::Unreadable(why) => Value::Unknown {
            unknown: why.to_string(),
        },
    };
    SIGNALS.map(value).into()
}

fn sample(values: Vec<Value>) -> Sample {
    let mut sample = Sample::default();
    for (signal, value) in SIGNALS.into_iter().zip(values) {
        let reading = match value {
            Value::Known(available, capacity) => Reading::Known(Observation {
                available,
                capacity,
            }),
            Value::Absent { absent } => Reading::Absent(absent.into()),
            Value::Unknown { unknown } => Reading::Unreadable(unknown.into()),
        };
        sample.set(signal, reading);
    }
    sample
}

impl Record {
    fn new(timed: &TimedSample, body: Body) -> Self {
        Self {
            t: timed.time.as_millisecond(),
            at: timed.at.as_nanos().try_into().unwrap_or(u64::MAX),
            body,
        }
    }

    /// `first` is the first sample under these settings.
    pub fn settings(first: &TimedSample, start: &SettingsEpoch) -> Self {
        let SettingsEpoch {
            agent,
            epoch,
            node,
            settings,
        } = start.clone();
        Self::new(
            first,
            Body::Settings {
                agent,
                epoch,
                node,
                in_force: (*settings).clone(),
            },
        )
    }

    pub fn sample(timed: &TimedSample) -> Self {
        let dip = |signal| {
            let lowest = timed.dip.as_ref()?.observation(signal)?;
            let available = timed.sample.observation(signal)?.available;
            available.checked_sub(lowest.available)?.try_into().ok()
        };
        let signals = values(&timed.sample);
        let body = if timed.is_pass {
            let evicted = timed.evictions.iter().map(|(signal, at)| {
                (
                    signal.to_string(),
                    at.as_nanos().try_into().unwrap_or(u64::MAX),
                )
            });
            Body::Pass {
                signals,
                dips: SIGNALS.map(|signal| dip(signal).unwrap_or(0)).into(),
                evicted: evicted.collect(),
            }
        } else {
            Body::Sample(signals)
        };
        Self::new(timed, body)
    }

    /// `last` is the last sample before the round.
    pub fn pods(last: &TimedSample, recorded: RecordedPods) -> Self {
        Self::new(last, Body::Pods(recorded))
    }

    /// Its time since the agent started, if it is a sample between passes.
    pub(crate) fn sampled_at(&self) -> Option<Duration> {
        matches!(self.body, Body::Sample(_)).then(|| Duration::from_nanos(self.at))
    }

    /// A mark for damage just before this record.
    pub(crate) fn damage_before(&self) -> Self {
        Self {
            t: self.t,
            at: self.at,
            body: Body::Damage,
        }
    }

    pub fn write(&self, lines: &mut Vec<u8>) {
        // Nothing in a record can fail to serialize, and a `Vec` takes all that is written.
        if serde_json::to_writer(&mut *lines, self).is_ok() {
            lines.push(b'\n');
        }
    }

    /// Its place among the records of both files of a segment.
    pub fn order(&self) -> (u64, u8) {
        let rank = match self.body {
            Body::Damage => 0,
            Body::Settings { .. } => 1,
            Body::Pass { .. } | Body::Sample(_) => 2,
            Body::Pods(_) => 3,
        };
        (self.at, rank)
    }

    pub(crate) fn into_entry(self, with_dips: bool) -> Option<Entry> {
        let time = Timestamp::from_millisecond(self.t).ok()?;
        let at = Duration::from_nanos(self.at);
        let timed = |is_pass, sample, dip, evictions| {
            Entry::Sample(Box::new(TimedSample {
                time,
                at,
                is_pass,
                sample,
                dip,
                evictions,
            }))
        };
        Some(match self.body {
            Body::Settings {
                agent,
                epoch,
                node,
                in_force,
            } => Entry::Settings(SettingsEpoch {
                agent,
                epoch,
                node,
                settings: Arc::new(in_force),
            }),
            Body::Damage => Entry::SettingsMayBeLost,
            Body::Sample(values) => timed(false, sample(values), None, Vec::new()),
            Body::Pods(recorded) => Entry::Pods(time, recorded.dated(time)),
            Body::Pass {
                signals,
                dips,
                evicted,
            } => {
                let sample = sample(signals);
                let dip = (with_dips && dips.iter().any(|dip| *dip > 0)).then(|| {
                    let mut lowest = sample.clone();
                    for (signal, dip) in SIGNALS.into_iter().zip(dips) {
                        if let Some(seen) = sample.observation(signal) {
                            let available = seen.available.saturating_sub_unsigned(dip);
                            lowest.set(signal, Reading::Known(Observation { available, ..seen }));
                        }
                    }
                    lowest
                });
                let evictions = evicted.iter().filter_map(|(name, at)| {
                    Some((Signal::named(name)?, Duration::from_nanos(*at)))
                });
                timed(true, sample, dip, evictions.collect())
            }
        })
    }
}
