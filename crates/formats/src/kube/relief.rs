//! What `relieve` and the controller leave in a cluster: our taint, and an Event on each pod that
//! they move. Later releases read both, so their form must stay.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::cause_of_death::COMPONENT;
use super::event::EventObject;
use super::taint::Taint;

pub const TAINT_KEY: &str = "evictcast/pressure";
pub const TAINT_LIFE: Duration = Duration::from_mins(30);
/// Kubernetes gives a taint no end, so ours has that in its value. A value cannot hold a colon.
const TAINT_VALUE: &str = "until-%Y%m%dT%H%M%SZ";

pub fn taint_until(expiry: Timestamp) -> Taint {
    Taint::no_schedule(TAINT_KEY, &expiry.strftime(TAINT_VALUE).to_string())
}

pub fn is_our_taint(taint: &Taint) -> bool {
    taint.key == TAINT_KEY
}

/// `None` for a taint that someone wrote by hand.
pub fn expiry_of(taint: &Taint) -> Option<Timestamp> {
    let time = jiff::civil::DateTime::strptime(TAINT_VALUE, &taint.value).ok()?;
    jiff::tz::Offset::UTC.to_timestamp(time).ok()
}

/// Why a pod is moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MoveRole {
    /// Its growth makes the node run short.
    Culprit,
    /// The kubelet would have evicted it.
    Victim,
}

impl MoveRole {
    pub const ALL: [Self; 2] = [Self::Culprit, Self::Victim];

    pub fn name(self) -> &'static str {
        match self {
            Self::Culprit => "culprit",
            Self::Victim => "victim",
        }
    }

    pub fn event_reason(self) -> &'static str {
        match self {
            Self::Culprit => "MovedAsCulprit",
            Self::Victim => "MovedToSafety",
        }
    }

    /// `None` unless this is our Event about a pod that we moved.
    pub fn of_event(event: &EventObject) -> Option<Self> {
        let is_its =
            |role: &Self| event.reason == role.event_reason() && event.may_be_from(COMPONENT);
        Self::ALL.into_iter().find(is_its)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_taint_holds_its_own_expiry() {
        let expiry = "2027-01-02T03:04:05Z".parse().unwrap();
        let taint = taint_until(expiry);
        assert_eq!(taint.value, "until-20270102T030405Z");
        assert_eq!(expiry_of(&taint), Some(expiry));
        assert_eq!(expiry_of(&Taint::no_schedule(TAINT_KEY, "true")), None);
    }
}
