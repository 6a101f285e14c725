//! An Event, in the form of core v1 or of `events.k8s.io`. Only the fields that we use are read.

use jiff::Timestamp;
use serde::Deserialize;

use super::json::Document;
use super::json::{self};
use crate::base::yaml::Limits;
use crate::base::yaml::or_default;
use crate::base::yaml::{self};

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
    host: Option<String>,
}

impl EventObject {
    pub fn time(&self) -> Option<Timestamp> {
        self.first_timestamp
            .or(self.event_time)
            .or(self.last_timestamp)
            .or(self.metadata.creation_timestamp)
    }

    /// The kubelet signs its Events with its node. The scheduler names the node last in its message.
    pub fn node(&self) -> Option<String> {
        let is_schedulers = matches!(self.reason.as_str(), "Preempted" | "Scheduled");
        let named = self
            .message
            .rsplit_once(" on node ")
            .or_else(|| self.message.rsplit_once(" to "))
            .filter(|_| is_schedulers);
        self.source
            .host
            .clone()
            .filter(|host| !host.is_empty())
            .or(named.map(|(_, node)| node.trim().to_owned()))
    }
}

/// What `kubectl get events` or `kubectl events` prints as JSON or YAML.
pub fn parse_saved(text: &str) -> Result<Vec<EventObject>, String> {
    #[derive(Deserialize)]
    struct List {
        items: Option<Vec<EventObject>>,
    }
    #[derive(Deserialize)]
    struct JsonList<'a> {
        #[serde(default, borrow, deserialize_with = "json::items")]
        items: Option<Vec<&'a str>>,
    }
    let mut events = Vec::new();
    if text.trim_start().chars().next().is_none_or(|first| first == '{') {
        let document = Document::new(text)?;
        for value in document.values() {
            let (JsonList { items }, value) = value.map_err(|why| why.replace("pods", "Events"))?;
            let is_empty_list = items.is_none() && value.contains("List\"");
            for item in items.unwrap_or_else(|| Vec::from_iter((!is_empty_list).then_some(value))) {
                events.push(document.bounded::<EventObject>(item)?);
            }
        }
    } else {
        let fault = |fault: yaml::YamlError| {
            fault.at.map_or(fault.message.clone(), |(line, _)| {
                format!("line {line}: {}", fault.message)
            })
        };
        let lists = yaml::documents_within::<Option<List>>(text, Limits::OBJECTS).map_err(fault)?;
        let singles =
            yaml::documents_within::<Option<EventObject>>(text, Limits::OBJECTS).map_err(fault)?;
        for (list, single) in lists.into_iter().zip(singles) {
            events.extend(list.and_then(|list| list.items).unwrap_or_else(|| {
                Vec::from_iter(single.filter(|single| !single.kind.ends_with("List")))
            }));
        }
    }
    match events.iter().find(|event| {
        event.kind != "Event" && (!event.kind.is_empty() || event.involved_object.kind.is_empty())
    }) {
        Some(other) if other.kind.is_empty() => {
            Err("it holds something other than Events".to_owned())
        }
        Some(other) => Err(format!("it holds a {:.64}, not only Events", other.kind)),
        None => Ok(events),
    }
}
