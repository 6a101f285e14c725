//! Reads what people have of a death: objects, kubectl's text, or a kubelet's log. Every form gives
//! the same Pods and Events as the API server would.

mod describe;
mod event_table;
pub mod kubelet_log;
mod objects;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use kubelet_log::LoggedEnding;

use super::budget::Budget;
use super::error::ObjectError;
use super::event::EventObject;
use super::json::{MAX_EVENTS, MAX_PODS};
use super::node::Room;
use super::pod_list::ListedPod;

/// What one text holds. A name or a namespace that it does not give is empty.
#[derive(Default)]
pub struct Saved {
    /// Each is `None` if the text has no list of that kind, not even an empty one.
    pub pods: Option<Vec<ListedPod>>,
    pub events: Option<Vec<EventObject>>,
    pub log: Option<Vec<LoggedEnding>>,
    pub nodes: Vec<SavedNode>,
    pub budgets: Vec<Budget>,
}

pub struct SavedNode {
    pub name: String,
    pub room: Room,
}

impl Saved {
    /// The form is told from the content.
    pub fn parse(text: &str) -> Result<Self, ObjectError> {
        let text = without_surroundings(text);
        if text.trim().is_empty() {
            return Err(ObjectError::Empty);
        }
        let mut saved = Self::default();
        if objects::is_json(&text) && !kubelet_log::is_json_log(&text) {
            objects::read_json(&text, &mut saved)?;
        } else if objects::is_surely_yaml(&text) {
            objects::read_yaml(&text, &mut saved)?;
        } else {
            // People paste these one after another, so each reader takes the lines that it knows.
            describe::read(&text, &mut saved)?;
            event_table::read(&text, &mut saved)?;
            saved.log = kubelet_log::read(&text)?;
            if saved.is_nothing() && text.lines().any(is_heading_of_pod_table) {
                return Err(ObjectError::PodTable);
            }
            if saved.is_nothing() && objects::may_be_yaml(&text) {
                objects::read_yaml(&text, &mut saved)?;
            }
        }
        if saved.is_nothing() {
            return Err(ObjectError::NoEvidence);
        }
        Ok(saved)
    }

    fn is_nothing(&self) -> bool {
        self.pods.is_none()
            && self.events.is_none()
            && self.log.is_none()
            && self.nodes.is_empty()
            && self.budgets.is_empty()
    }

    fn add_pod(&mut self, pod: ListedPod) -> Result<(), ObjectError> {
        let pods = self.pods.get_or_insert_default();
        if pods.len() == MAX_PODS {
            return Err(ObjectError::TooManyPods);
        }
        pods.push(pod);
        Ok(())
    }

    fn add_event(&mut self, event: EventObject) -> Result<(), ObjectError> {
        let events = self.events.get_or_insert_default();
        if events.len() == MAX_EVENTS {
            return Err(ObjectError::TooManyEvents(MAX_EVENTS));
        }
        events.push(event);
        Ok(())
    }
}

/// Blanks out code fences, shell prompts, and the containers' logs that `kubectl cluster-info dump`
/// prints between its lists. Every other line keeps its number.
fn without_surroundings(text: &str) -> Cow<'_, str> {
    const LOG_START: &str = "==== START logs for container ";
    const LOG_END: &str = "==== END logs for container ";

    let is_surrounding = |line: &str| {
        ["```", "$ ", "% kubectl ", "kubectl ", LOG_START]
            .iter()
            .any(|start| line.starts_with(start))
    };
    if !text.lines().any(is_surrounding) {
        return text.into();
    }
    let mut kept = String::new();
    let mut is_in_log = false;
    for line in text.lines() {
        is_in_log |= line.starts_with(LOG_START);
        if !is_in_log && !is_surrounding(line) {
            kept += line;
        }
        kept.push('\n');
        // A log that lacks its last newline runs on into this mark.
        is_in_log &= !line.contains(LOG_END);
    }
    kept.into()
}

fn is_heading_of_pod_table(line: &str) -> bool {
    ["NAME", "READY", "STATUS", "RESTARTS"]
        .iter()
        .all(|heading| line.contains(heading))
}
