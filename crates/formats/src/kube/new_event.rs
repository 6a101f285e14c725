//! An Event as we write it, for the agent, `relieve` and the controller.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::cause_of_death::COMPONENT;
use super::identity::PodId;

/// The API server refuses a longer message.
const LONGEST_MESSAGE: usize = 1024;

pub struct NewEvent<'a> {
    pub node: &'a str,
    /// A pod with its uid. With none, the Event is about the Node.
    pub pod: Option<(&'a PodId, &'a str)>,
    pub reason: &'a str,
    pub message: &'a str,
    pub is_warning: bool,
}

impl NewEvent<'_> {
    /// The kubelet puts its Node's Events in `default` too.
    pub fn namespace(&self) -> &str {
        self.pod.map_or("default", |(pod, _)| &pod.namespace)
    }

    /// Its name comes from its time and its number, so one that is sent twice is stored once.
    pub fn to_json(&self, at: Timestamp, number: u64) -> Value {
        // `kubectl describe node` finds Events that give the Node's name as its UID, as the
        // kubelet's do.
        let (kind, name, uid) = match self.pod {
            Some((pod, uid)) => ("Pod", pod.name.as_str(), uid),
            None => ("Node", self.node, self.node),
        };
        let stem = name[..name.floor_char_boundary(200)].trim_end_matches(['.', '-']);
        let time = format!("{at:.0}");
        json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {
                "name": format!("{stem}.{:x}{number:x}", at.as_nanosecond()),
                "namespace": self.namespace(),
            },
            "involvedObject": {
                "apiVersion": "v1",
                "kind": kind,
                "namespace": self.pod.map(|(pod, _)| &pod.namespace),
                "name": name,
                "uid": uid,
            },
            "type": if self.is_warning {"Warning"} else {"Normal"},
            "reason": self.reason,
            "message": &self.message[..self.message.floor_char_boundary(LONGEST_MESSAGE)],
            "source": {"component": COMPONENT, "host": self.node},
            "firstTimestamp": time,
            "lastTimestamp": time,
            "count": 1,
        })
    }
}
