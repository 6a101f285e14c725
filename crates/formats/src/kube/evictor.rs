//! The programs that remove pods through the Eviction API, and how each signs its Event.

use std::fmt;

use serde::Serialize;

use super::event::EventObject;
use super::relief::MoveRole;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Evictor {
    Karpenter,
    ClusterAutoscaler,
    Vpa,
    Descheduler,
    Evictcast,
}

impl Evictor {
    /// A table of Events has no sources, so the reason and the message must be enough.
    pub fn of_event(event: &EventObject) -> Option<Self> {
        if MoveRole::of_event(event).is_some() {
            return Some(Self::Evictcast);
        }
        match event.reason.as_str() {
            "Evicted"
                if event.may_be_from("karpenter") && event.message.starts_with("Evicted pod") =>
            {
                Some(Self::Karpenter)
            }
            "ScaleDown" => Some(Self::ClusterAutoscaler),
            "EvictedByVPA" => Some(Self::Vpa),
            // The descheduler gives its strategy as the reason, and has one action for a failure
            // and a success.
            "EvictionFailed" => None,
            "Descheduled" => Some(Self::Descheduler),
            _ if event.action == "Descheduled" => Some(Self::Descheduler),
            _ if event.message.starts_with("pod evicted ")
                && event.message.contains("descheduler") =>
            {
                Some(Self::Descheduler)
            }
            _ => None,
        }
    }
}

impl fmt::Display for Evictor {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Karpenter => "Karpenter",
            Self::ClusterAutoscaler => "the cluster autoscaler",
            Self::Vpa => "the Vertical Pod Autoscaler",
            Self::Descheduler => "the descheduler",
            Self::Evictcast => "evictcast",
        })
    }
}
