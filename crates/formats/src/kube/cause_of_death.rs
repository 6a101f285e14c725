//! The message of our agent's `CauseOfDeath` Event. The agent writes it, and `why` reads it, since
//! that Event is all that someone with one namespace may see of the node.
//!
//! Agents of every release have written these words, so they must stay readable.

use std::fmt;

use evictcast_signals::Signal;

use super::cause::DeathCause;
use super::event::EventObject;
use super::identity::{Culprit, PodId};
use super::shortage::Shortage;

pub const REASON: &str = "CauseOfDeath";
/// The source of all our Events.
pub const COMPONENT: &str = "evictcast";

const LOW_ON: &str = "The kubelet evicted this pod because the node was low on ";
const STORAGE_LIMIT: &str = "The kubelet evicted this pod for passing a storage limit of its own.";
const KILLED: &str = "The kernel killed ";
const AT_OWN_LIMIT: &str = " at this pod's own memory limit.";
const NODE_RAN_OUT: &str = " because the node ran out of memory, and not for this pod's own limit.";
const AT_UNKNOWN_LIMIT: &str = " for want of memory. Which limit it met is unknown.";
const ENDED_WITH: &str = "This pod ended with the cause ";
const GROWTH_OF: &str = " The growth of ";
const OUTSIDE_PODS: &str = " Use outside pods explains most of the fall.";
const NOT_THE_NODE: &str = "The node was not at fault.";
const SOME_RESOURCE: &str = "a resource";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CauseOfDeath {
    pub cause: DeathCause,
    pub signal: Option<Signal>,
    pub resource: Option<Shortage>,
    pub container: Option<String>,
    /// Whether only a process was killed, and its container lived.
    pub survived: bool,
    /// Whose growth made the node run short.
    pub culprit: Option<Culprit>,
}

impl CauseOfDeath {
    /// `None` for any other Event.
    pub fn of_event(event: &EventObject) -> Option<Self> {
        if event.reason != REASON || !event.may_be_from(COMPONENT) {
            return None;
        }
        Self::parse(&event.message)
    }

    fn parse(message: &str) -> Option<Self> {
        let mut told = Self::default();
        if let Some(rest) = message.strip_prefix(LOW_ON) {
            let short = rest.split(". ").next()?.trim_end_matches('.');
            told.cause = DeathCause::NodePressure;
            told.signal = Signal::named(short);
            if let Some(signal) = told.signal {
                told.resource = Some(Shortage::Resource(signal.resource()));
            } else if short != SOME_RESOURCE {
                told.resource = Some(Shortage::named(&format!("{short:.64}")));
            }
        } else if message.starts_with(STORAGE_LIMIT) {
            told.cause = DeathCause::StorageLimit;
        } else if let Some(rest) = message.strip_prefix(KILLED) {
            told.read_oom_kill(rest)?;
        } else {
            let name = message.strip_prefix(ENDED_WITH)?.split('.').next()?;
            told.cause = DeathCause::named(name)?;
        }

        if message.contains(OUTSIDE_PODS) {
            told.culprit = Some(Culprit::OutsidePods);
        } else if let Some((_, rest)) = message.split_once(GROWTH_OF) {
            told.culprit = PodId::parse(rest.split(' ').next()?).map(Culprit::Pod);
        }
        Some(told)
    }

    fn read_oom_kill(&mut self, words: &str) -> Option<()> {
        for (ending, cause) in [
            (AT_OWN_LIMIT, DeathCause::OomLimit),
            (NODE_RAN_OUT, DeathCause::OomNode),
            (AT_UNKNOWN_LIMIT, DeathCause::Oom),
        ] {
            if let Some((victim, _)) = words.split_once(ending) {
                self.cause = cause;
                self.resource = Some(Shortage::MEMORY);
                self.survived = victim.starts_with("a process of ");
                self.container = victim
                    .split_once("container ")
                    .map(|(_, name)| name.to_owned());
                return Some(());
            }
        }
        None
    }

    /// What the kernel killed.
    pub fn victim(&self) -> String {
        match &self.container {
            Some(name) if self.survived => format!("a process of container {name}"),
            Some(name) => format!("container {name}"),
            None => "a process".to_owned(),
        }
    }
}

impl fmt::Display for CauseOfDeath {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let victim = self.victim();
        match self.cause {
            DeathCause::NodePressure => match (self.signal, &self.resource) {
                (Some(signal), _) => write!(out, "{LOW_ON}{signal}.")?,
                (None, Some(resource)) => write!(out, "{LOW_ON}{resource}.")?,
                (None, None) => write!(out, "{LOW_ON}{SOME_RESOURCE}.")?,
            },
            DeathCause::StorageLimit => write!(out, "{STORAGE_LIMIT} {NOT_THE_NODE}")?,
            DeathCause::OomLimit => write!(out, "{KILLED}{victim}{AT_OWN_LIMIT} {NOT_THE_NODE}")?,
            DeathCause::OomNode => write!(out, "{KILLED}{victim}{NODE_RAN_OUT}")?,
            DeathCause::Oom => write!(out, "{KILLED}{victim}{AT_UNKNOWN_LIMIT}")?,
            cause => write!(
                out,
                "{ENDED_WITH}{cause}. It was no eviction for node pressure."
            )?,
        }
        match &self.culprit {
            Some(Culprit::OutsidePods) => out.write_str(OUTSIDE_PODS),
            Some(Culprit::Pod(pod)) => write!(out, "{GROWTH_OF}{pod} explains most of the fall."),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_agent_writes_is_read_back() {
        let pod = Culprit::Pod(PodId::new("batch", "etl.v2"));
        for cause in DeathCause::ALL {
            for culprit in [None, Some(pod.clone()), Some(Culprit::OutsidePods)] {
                let mut told = CauseOfDeath {
                    cause,
                    culprit,
                    ..CauseOfDeath::default()
                };
                if cause.is_resource_death() {
                    told.resource = Some(Shortage::MEMORY);
                }
                if cause.is_oom() {
                    told.container = Some("app".to_owned());
                    told.survived = told.culprit.is_none();
                } else if cause == DeathCause::NodePressure {
                    told.signal = Some(Signal::AllocatableMemory);
                }
                let message = format!("{told} For more: kubectl evictcast why shop/cart");
                assert_eq!(CauseOfDeath::parse(&message), Some(told));
            }
        }
    }
}
