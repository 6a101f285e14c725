//! The entries of a node's past, as a recording or Prometheus gives them to a replay.

use std::sync::Arc;
use std::time::Duration;

use evictcast_signals::{Sample, Signal};
use jiff::Timestamp;

use super::pods::RecordedPods;
use super::settings::RecordedSettings;

/// One entry of a node's past.
#[derive(Clone, Debug)]
pub enum Entry {
    Settings(SettingsEpoch),
    /// What was just before this is damaged, and could have been a change of settings.
    SettingsMayBeLost,
    Sample(Box<TimedSample>),
    Pods(Timestamp, RecordedPods),
}

/// The settings from here on. Repeating the last one changes nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SettingsEpoch {
    /// Tells one run of the agent from another. Each has a clock and an engine of its own.
    pub agent: i64,
    /// Goes up each time that the kubelet's timers start again.
    pub epoch: u64,
    pub node: String,
    pub settings: Arc<RecordedSettings>,
}

impl SettingsEpoch {
    /// Whether the timers run on. The agent may still have learned more, such as the kubelet's
    /// version.
    pub fn continues(&self, before: &Self) -> bool {
        (self.agent, self.epoch) == (before.agent, before.epoch)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TimedSample {
    pub time: Timestamp,
    /// The engine's time, which no change of the wall clock moves.
    pub at: Duration,
    pub is_pass: bool,
    pub sample: Sample,
    /// Each signal's lowest value since the last pass. It is set if the samples between are gone.
    pub dip: Option<Sample>,
    /// What the real kubelet was found to have evicted for since the last sample, and at which
    /// engine time.
    pub evictions: Vec<(Signal, Duration)>,
}
