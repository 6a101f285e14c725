//! What an agent answers at `/api/v1/status`.

use std::collections::BTreeMap;
use std::time::Duration;

use evictcast_signals::{Assessment, Forecast, PodUsage, Reason, Signal};
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};

use crate::base::unknown::Obstacle;
use crate::page_cause::PageCause;
use crate::terms::{CAUSES, cause_name, reason_text};

/// Why an agent's answer is of no use.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AnswerError {
    #[error("its answer is no status")]
    NotAStatus,
    #[error("its answer is no list of deaths")]
    NotADeathList,
    #[error("its answer is no account of the disks")]
    NotAUsage,
    #[error("its answer is no history")]
    NotAHistory,
    /// A forecast holds only for the thresholds that it was made for.
    #[error("its thresholds on {0} are not the ones found here")]
    OtherThresholds(Signal),
}

/// The status as it is read back. `report::status_json` writes it, with the same types for the
/// signals.
#[derive(Deserialize)]
pub struct AgentStatus {
    pub signals: BTreeMap<String, SignalStatus>,
    pub time: Option<Timestamp>,
    #[serde(default)]
    pub host: HostStatus,
    #[serde(default)]
    pub kubelet: KubeletStatus,
    #[serde(default)]
    pub conditions: BTreeMap<String, ConditionStatus>,
    #[serde(default)]
    pub filesystems: BTreeMap<String, FilesystemStatus>,
    #[serde(default)]
    pub findings: Vec<FindingStatus>,
    #[serde(default)]
    pub notes: Vec<String>,
    #[serde(default)]
    pub limits: Option<Vec<LimitStatus>>,
    /// By signal, for those that page or soon may.
    #[serde(default)]
    pub causes: Option<BTreeMap<String, PageCause>>,
    /// The kubelet's figures for each pod, by uid, while a signal pages or soon may.
    #[serde(default)]
    pub pod_usage: Option<BTreeMap<String, PodUsage>>,
    #[serde(default)]
    pub thrashing: ThrashingStatus,
    /// An agent of the first release does not say.
    #[serde(default)]
    pub agent: Option<AgentHealth>,
    /// The whole answer, with the keys that only a later release knows.
    #[serde(skip)]
    pub document: serde_json::Value,
}

/// How the agent itself is doing.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentHealth {
    pub version: String,
    pub uptime_seconds: u64,
    /// The time since Prometheus last scraped it. It is `None` if it never has.
    pub last_scrape_seconds: Option<u64>,
    pub failing_readers: Vec<FailingReader>,
    /// Whether what it knows of pods was left out, since the caller was not authorised.
    pub withholds_pods: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FailingReader {
    /// As in the metric `evictcast_reader_up`.
    pub reader: String,
    pub reason: Option<String>,
    #[serde(deserialize_with = "known_obstacle")]
    pub obstacle: Option<Obstacle>,
}

/// A later release may know more of them.
fn known_obstacle<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Obstacle>, D::Error> {
    Ok(Obstacle::deserialize(serde_json::Value::deserialize(field)?).ok())
}

/// A limit of a pod's own that is near, or that its use is heading for.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LimitStatus {
    pub namespace: String,
    pub name: String,
    pub kind: String,
    pub part: Option<String>,
    pub usage: Option<i64>,
    pub limit: i64,
    /// The cgroup's `memory.high`, if it has one.
    pub throttled_at: Option<i64>,
    pub seconds_left: Option<u64>,
    pub warning: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ThrashingStatus {
    pub warning: Option<bool>,
    pub stalls: BTreeMap<String, StallStatus>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StallStatus {
    pub ratio: Option<f64>,
    pub reason: Option<String>,
}

#[derive(Default, Deserialize)]
pub struct HostStatus {
    pub name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct KubeletStatus {
    pub state: String,
    pub description: String,
    pub version: String,
    pub version_assumed: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ConditionStatus {
    pub status: String,
    pub message: String,
    pub clears_in_seconds: Option<f64>,
}

#[derive(Deserialize)]
pub struct FilesystemStatus {
    pub mount_point: Option<String>,
    pub device: Option<String>,
    pub directory: Option<String>,
    #[serde(rename = "type")]
    pub fstype: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct FindingStatus {
    pub id: String,
    pub severity: String,
    pub message: String,
    pub evidence: Vec<String>,
    pub consequence: String,
    pub fix: String,
}

/// Missing keys are allowed, since the agent may be of another release.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SignalStatus {
    pub state: String,
    pub reason: Option<String>,
    pub unit: String,
    pub available: Option<i64>,
    pub capacity: Option<i64>,
    pub lowest_1m: Option<i64>,
    pub thresholds: Vec<ThresholdStatus>,
    pub outcome: Option<String>,
    pub forecast: Option<ForecastSeconds>,
    pub imminent: Option<bool>,
    pub fall: Option<FallStatus>,
}

/// What a forecast or a page rests on.
#[derive(Serialize, Deserialize)]
pub struct FallStatus {
    reason: String,
    cause: String,
    rate: f64,
    fallen: i64,
    seconds: u64,
    headroom: i64,
}

impl FallStatus {
    pub fn new(signal: Signal, reason: Reason) -> Self {
        let Reason {
            cause,
            fallen,
            lasted,
            rate,
            headroom,
            ..
        } = reason;
        let reason = reason_text(signal, reason);
        let cause = cause_name(cause).to_owned();
        Self {
            reason,
            cause,
            rate,
            fallen,
            seconds: lasted.as_secs(),
            headroom,
        }
    }

    fn to_reason(&self) -> Option<Reason> {
        let (cause, _) = CAUSES.iter().find(|(_, name)| *name == self.cause)?;
        Some(Reason::new(
            *cause,
            self.fallen,
            Duration::from_secs(self.seconds),
            self.rate,
            self.headroom,
        ))
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ThresholdStatus {
    pub kind: String,
    pub setting: String,
    pub copied_from: Option<String>,
    pub value: Option<i64>,
    pub recovery_value: Option<i64>,
    pub headroom: Option<i64>,
    pub met: Option<bool>,
    pub armed: Option<bool>,
    pub grace_period_seconds: f64,
    pub grace_left_seconds: Option<f64>,
    pub crossing: Option<ForecastSeconds>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ForecastSeconds {
    expected_seconds: f64,
    earliest_seconds: f64,
    latest_seconds: f64,
}

impl ForecastSeconds {
    pub fn new(forecast: Forecast) -> Self {
        Self {
            expected_seconds: forecast.expected.as_secs_f64(),
            earliest_seconds: forecast.earliest.as_secs_f64(),
            latest_seconds: forecast.latest.as_secs_f64(),
        }
    }

    fn to_forecast(self) -> Option<Forecast> {
        let seconds = [
            self.expected_seconds,
            self.earliest_seconds,
            self.latest_seconds,
        ];
        let [expected, earliest, latest] =
            seconds.map(|time| Duration::try_from_secs_f64(time).ok());
        Some(Forecast::new(expected?, earliest?, latest?))
    }
}

impl AgentStatus {
    /// An agent that is stuck goes on serving its last status. Clocks may differ a little.
    pub fn is_stale(&self, now: Timestamp) -> bool {
        self.time
            .is_some_and(|time| now.duration_since(time) > jiff::SignedDuration::from_mins(5))
    }
    pub fn parse(body: &[u8]) -> Result<Self, AnswerError> {
        let document = serde_json::from_slice(body).map_err(|_| AnswerError::NotAStatus)?;
        let status = Self::deserialize(&document).map_err(|_| AnswerError::NotAStatus)?;
        Ok(Self { document, ..status })
    }

    pub fn cause_of(&self, signal: Signal) -> Option<&PageCause> {
        self.causes.as_ref()?.get(signal.name())
    }

    /// Copies the agent's forecasts into our own assessment. The thresholds must be the same.
    pub fn add_forecasts(&self, assessment: &mut Assessment) -> Result<(), AnswerError> {
        for outlook in &mut assessment.outlooks {
            let signal = outlook.signal;
            let Some(theirs) = self.signals.get(signal.name()) else {
                continue;
            };
            let ours = assessment
                .thresholds
                .iter_mut()
                .filter(|state| state.threshold.signal() == signal);
            let ours: Vec<_> = ours.collect();
            if !ours
                .iter()
                .map(|state| state.level)
                .eq(theirs.thresholds.iter().map(|told| told.value))
            {
                return Err(AnswerError::OtherThresholds(signal));
            }
            // If our own sample has crossed a threshold, its crossing is already zero and stays so.
            for (ours, theirs) in ours.into_iter().zip(&theirs.thresholds) {
                ours.crossing = ours.crossing.or_else(|| theirs.crossing?.to_forecast());
            }
            outlook.forecast = theirs
                .forecast
                .and_then(ForecastSeconds::to_forecast)
                .or(outlook.forecast);
            outlook.reason = theirs
                .fall
                .as_ref()
                .and_then(FallStatus::to_reason)
                .or(outlook.reason);
            outlook.is_imminent = outlook.is_imminent.max(theirs.imminent);
        }
        Ok(())
    }
}
