//! How one node's agent stands.

use evictcast_formats::agent_status::{AgentHealth, AgentStatus};
use evictcast_formats::kube::rollout::Holdup;
use evictcast_net::agent::AgentError;

/// Prometheus needs about this long to pick up a new target, once it has been told of it.
const FIRST_SCRAPE_SECONDS: u64 = 120;
/// Its rules no longer see a series that is older than this.
const STALE_SECONDS: u64 = 300;

pub(super) enum Standing {
    /// No agent can run there, for this reason.
    NeedsNone(&'static str),
    Missing,
    NodeNotReady,
    NotRunning(Holdup),
    NoAnswer(AgentError),
    /// It answers, but is of a release that does not say how it is doing.
    TooOld,
    Answers(AgentHealth),
}

/// The worst comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Health {
    Faulty,
    Unknown,
    Working,
    NeedsNone,
}

impl Standing {
    pub(super) fn of(status: AgentStatus) -> Self {
        status.agent.map_or(Self::TooOld, Self::Answers)
    }

    pub(super) fn health(&self) -> Health {
        match self {
            Self::NeedsNone(_) => Health::NeedsNone,
            Self::Missing | Self::NodeNotReady | Self::NotRunning(_) => Health::Faulty,
            Self::NoAnswer(_) | Self::TooOld => Health::Unknown,
            Self::Answers(agent) if !agent.failing_readers.is_empty() => Health::Faulty,
            Self::Answers(_) => match self.is_scraped() {
                Some(true) => Health::Working,
                Some(false) => Health::Faulty,
                None => Health::Unknown,
            },
        }
    }

    /// `None` if the agent does not say, or has only just started.
    pub(super) fn is_scraped(&self) -> Option<bool> {
        let Self::Answers(agent) = self else {
            return None;
        };
        match agent.last_scrape_seconds {
            Some(age) => Some(age < STALE_SECONDS),
            None if agent.uptime_seconds < FIRST_SCRAPE_SECONDS => None,
            None => Some(false),
        }
    }

    /// The word for the agent itself, in the table and in JSON.
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::NeedsNone(_) => "not-needed",
            Self::Missing => "missing",
            Self::NodeNotReady => "node-not-ready",
            Self::NotRunning(_) => "not-running",
            Self::NoAnswer(_) | Self::TooOld => "unknown",
            Self::Answers(agent) if agent.failing_readers.is_empty() => "working",
            Self::Answers(_) => "failing",
        }
    }
}
