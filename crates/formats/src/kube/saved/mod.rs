//! Reads what people have of a death: objects, kubectl's text, or a kubelet's log. Every form gives
//! the same Pods and Events as the API server would.

mod describe;
mod event_table;
pub mod kubelet_log;
mod objects;
mod pasted;
mod pod_table;
#[cfg(test)]
mod tests;

use kubelet_log::LoggedEnding;
pub use objects::mentions_evidence;
use pod_table::TroubledPod;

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
    pub troubled: Vec<TroubledPod>,
}

pub struct SavedNode {
    pub name: String,
    pub room: Room,
}

impl Saved {
    /// The form is told from the content.
    pub fn parse(text: &str) -> Result<Self, ObjectError> {
        let text = pasted::as_plain_text(text);
        let text = pasted::without_surroundings(&text);
        if text.trim().is_empty() {
            return Err(ObjectError::Empty);
        }
        let mut saved = Self::default();
        if objects::is_json(&text) && !kubelet_log::is_json_log(&text) {
            objects::read_json(&text, &mut saved)?;
        } else if objects::is_surely_yaml(&text) {
            if let Err(fault) = objects::read_yaml(&text, &mut saved) {
                // It may be a manifest, pasted beside the text that tells of the death.
                if !objects::mentions_evidence(&text) {
                    saved.read_text(&text)?;
                }
                if saved.is_nothing() || objects::mentions_evidence(&text) {
                    return Err(fault);
                }
            }
        } else {
            saved.read_text(&text)?;
            if saved.is_nothing() && text.lines().any(pod_table::is_heading) {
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

    /// People paste these one after another, so each reader takes the lines that it knows.
    fn read_text(&mut self, text: &str) -> Result<(), ObjectError> {
        describe::read(text, self)?;
        event_table::read(text, self)?;
        self.log = kubelet_log::read(text)?;
        self.troubled = pod_table::read(text);
        Ok(())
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
