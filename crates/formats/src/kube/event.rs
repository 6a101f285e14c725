//! An Event, in the form of core v1 or of `events.k8s.io`. Only the fields that we use are read.

use jiff::Timestamp;
use serde::Deserialize;

use super::json::{self, JsonReader};
use crate::base::text::non_empty;
use crate::base::yaml::{self, Limits, or_default};
use crate::kube::error::ObjectError;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EventObject {
    #[serde(deserialize_with = "or_default")]
    kind: String,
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
    source: EventSource,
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
}

/// How an Event of `events.k8s.io` says that it has happened again.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EventSeries {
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
}

#[derive(Default, Deserialize)]
struct EventSource {
    component: Option<String>,
    host: Option<String>,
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

/// What `kubectl get events` or `kubectl events` prints as JSON or YAML.
pub fn parse_saved(text: &str) -> Result<Vec<EventObject>, ObjectError> {
    let events = if json::looks_like_json(text) {
        parse_json(text)?
    } else {
        parse_yaml(text)?
    };
    for event in &events {
        match event.kind.as_str() {
            "Event" => {}
            // The items of an `EventList` have no kind.
            "" if !event.involved_object.kind.is_empty() => {}
            "" => return Err(ObjectError::NotEvents),
            other => return Err(ObjectError::OtherKindAmongEvents(other.to_owned())),
        }
    }
    Ok(events)
}

fn parse_json(text: &str) -> Result<Vec<EventObject>, ObjectError> {
    #[derive(Deserialize)]
    struct List<'a> {
        #[serde(default, borrow, deserialize_with = "json::event_items")]
        items: Option<Vec<&'a str>>,
    }

    let reader = JsonReader::new(text)?;
    let mut events = Vec::new();
    for value in reader.values() {
        let (List { items }, whole) = value?;
        let is_list = whole.contains("List\"");
        match items {
            Some(items) => {
                for item in items {
                    events.push(reader.bounded(item)?);
                }
            }
            None if is_list => {}
            None => events.push(reader.bounded(whole)?),
        }
    }
    Ok(events)
}

fn parse_yaml(text: &str) -> Result<Vec<EventObject>, ObjectError> {
    #[derive(Deserialize)]
    struct List {
        items: Option<Vec<EventObject>>,
    }

    // Each reader is a list or a single Event, so it is read as both.
    let lists = yaml::documents_within::<Option<List>>(text, Limits::OBJECTS)?;
    let singles = yaml::documents_within::<Option<EventObject>>(text, Limits::OBJECTS)?;
    let mut events = Vec::new();
    for (list, single) in lists.into_iter().zip(singles) {
        if let Some(List { items: Some(items) }) = list {
            events.extend(items);
        } else if let Some(single) = single
            && !single.kind.ends_with("List")
        {
            events.push(single);
        }
    }
    Ok(events)
}
