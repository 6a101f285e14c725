//! An Event, in the form of core v1 or of `events.k8s.io`. Only the fields that we use are read.

use jiff::Timestamp;
use serde::Deserialize;

use crate::base::text::non_empty;
use crate::base::yaml::or_default;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EventObject {
    #[serde(deserialize_with = "or_default")]
    pub metadata: EventMetadata,
    #[serde(alias = "regarding", deserialize_with = "or_default")]
    pub involved_object: Reference,
    /// For a preemption, the pod that took the place.
    pub related: Option<Reference>,
    #[serde(deserialize_with = "or_default")]
    pub reason: String,
    #[serde(alias = "note", deserialize_with = "or_default")]
    pub message: String,
    #[serde(alias = "deprecatedSource", deserialize_with = "or_default")]
    pub(super) source: EventSource,
    #[serde(alias = "deprecatedFirstTimestamp")]
    first_timestamp: Option<Timestamp>,
    #[serde(alias = "deprecatedLastTimestamp")]
    last_timestamp: Option<Timestamp>,
    event_time: Option<Timestamp>,
    series: Option<EventSeries>,
    /// What was done or tried. Only some programs set it.
    #[serde(deserialize_with = "or_default")]
    pub action: String,
    #[serde(alias = "reportingController", deserialize_with = "or_default")]
    reporting_component: String,
    #[serde(alias = "deprecatedCount")]
    pub(super) count: Option<u32>,
    /// Set if it was read from a table, which has no times.
    #[serde(skip)]
    pub age: Option<Age>,
}

/// How many seconds before a table was printed an Event first and last happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Age {
    pub first: i64,
    pub last: i64,
}

/// How an Event of `events.k8s.io` says that it has happened again.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EventSeries {
    count: Option<u32>,
    last_observed_time: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EventMetadata {
    pub namespace: String,
    pub name: String,
    creation_timestamp: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Reference {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// For an Event about one container, as in `spec.containers{app}`.
    #[serde(rename = "fieldPath")]
    pub(super) field_path: String,
}

impl Reference {
    pub fn container(&self) -> Option<&str> {
        self.field_path.split_once('{')?.1.strip_suffix('}')
    }
}

#[derive(Default, Deserialize)]
pub(super) struct EventSource {
    pub component: Option<String>,
    pub host: Option<String>,
}

impl EventObject {
    /// When it first happened.
    pub fn time(&self) -> Option<Timestamp> {
        self.first_timestamp
            .or(self.event_time)
            .or(self.last_timestamp)
            .or(self.metadata.creation_timestamp)
    }

    /// When it last happened. One Event stands for all its repeats.
    pub fn last_time(&self) -> Option<Timestamp> {
        let last_of_series = self
            .series
            .as_ref()
            .and_then(|series| series.last_observed_time);
        last_of_series.max(self.last_timestamp).max(self.time())
    }

    /// How often it has happened.
    pub fn occurrences(&self) -> u32 {
        let of_series = self.series.as_ref().and_then(|series| series.count);
        of_series.max(self.count).unwrap_or(1).max(1)
    }

    /// Whether this program wrote it, or it is from a table that does not say who did.
    pub fn may_be_from(&self, component: &str) -> bool {
        self.is_from(component) || (self.age.is_some() && self.source.component.is_none())
    }

    /// Whether this program wrote it.
    pub fn is_from(&self, component: &str) -> bool {
        self.reporting_component == component || self.source.component.as_deref() == Some(component)
    }

    /// The kubelet signs its Events with its node. The scheduler names the node last in its
    /// message.
    pub fn node(&self) -> Option<String> {
        if let Some(host) = self.source.host.as_deref().and_then(non_empty) {
            return Some(host);
        }
        if self.action == "Descheduled" {
            let (_, rest) = self.message.split_once(" from ")?;
            return rest.split_once(" node").map(|(node, _)| node.to_owned());
        }
        if !matches!(self.reason.as_str(), "Preempted" | "Scheduled") {
            return None;
        }
        let (_, node) = self
            .message
            .rsplit_once(" on node ")
            .or_else(|| self.message.rsplit_once(" to "))?;
        Some(node.trim().to_owned())
    }
}
