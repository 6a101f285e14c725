//! All that is on show, which the feeds and the screen share.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use evictcast_formats::kube::node::NodeObject;
use evictcast_formats::trail::Trail;
use evictcast_net::agent::AgentPod;
use evictcast_node::model::standing::Standing;
use evictcast_node::model::verdict::Verdict;
use evictcast_signals::Signal;
use jiff::Timestamp;

use super::deaths::{RecentDeath, RecentDeaths};
use super::playback::Playback;
use super::state::NodeState;

/// Nobody holds its lock during a request.
#[derive(Clone)]
pub(crate) struct SharedBoard(Arc<Mutex<Board>>);

impl SharedBoard {
    /// The title names the source.
    pub(crate) fn new(title: String) -> Self {
        let board = Board {
            title,
            ..Board::default()
        };
        Self(Arc::new(Mutex::new(board)))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Board> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub(super) struct Board {
    pub title: String,
    /// By name.
    pub nodes: BTreeMap<String, NodeRow>,
    pub deaths: RecentDeaths,
    /// `None` for a live source.
    pub playback: Option<Playback>,
    /// What is wrong with the source as a whole.
    pub notice: Option<String>,
    pub has_agent_search_failed: bool,
    /// How often the source is asked, for the page of help.
    pub pace: Option<String>,
    /// The node whose screen is open.
    pub open: Option<String>,
    /// The nodes whose rows are on the screen.
    pub visible: Vec<String>,
    pub panel: Option<Panel>,
}

#[derive(Default)]
pub(super) struct NodeRow {
    pub object: Option<Arc<NodeObject>>,
    pub agent: Option<AgentPod>,
    /// From the last read that worked.
    pub state: Option<NodeState>,
    /// Why the last read did not.
    pub failure: Option<String>,
    pub trail: Trail,
    pub past: Past,
    pub past_asked: Option<Instant>,
}

/// Where the trail has its figures from, for the time before we began to read the node.
#[derive(Clone, Default, PartialEq)]
pub(super) enum Past {
    #[default]
    NotAskedYet,
    Agent,
    /// With the signals that it measures otherwise than the kubelet does.
    Prometheus(Vec<Signal>),
    /// With the reason, as in "no agent or Prometheus was found".
    Nowhere(String),
    /// A scenario or a recording is its own past.
    Played,
}

/// A question that a key has asked, and in time its answer.
pub(super) struct Panel {
    pub question: Question,
    pub answer: Option<String>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Question {
    Why(RecentDeath),
    /// With the node's name.
    ReliefPlan(String),
}

impl Board {
    /// In Unix seconds, or for a simulation, since its start.
    pub(super) fn now(&self) -> i64 {
        match &self.playback {
            Some(playback) => playback.shown,
            None => Timestamp::now().as_second(),
        }
    }

    pub(super) fn row(&mut self, name: &str) -> &mut NodeRow {
        self.nodes.entry(name.to_owned()).or_default()
    }

    pub(super) fn is_open(&self, name: &str) -> bool {
        self.open.as_deref() == Some(name)
    }

    pub(super) fn worst_first(&self) -> Vec<(&str, &NodeRow)> {
        let mut rows = Vec::new();
        for (name, row) in &self.nodes {
            rows.push((row.standing(), name.as_str(), row));
        }
        // While the first round goes on, the nodes that have figures stay in view.
        rows.sort_by(|(ours, _, our_row), (theirs, _, their_row)| {
            let by_reading = our_row.is_waiting().cmp(&their_row.is_waiting());
            by_reading.then(ours.worst_first(theirs))
        });
        rows.into_iter().map(|(_, name, row)| (name, row)).collect()
    }

    pub(super) fn open_question(&self) -> Option<Question> {
        let panel = self.panel.as_ref().filter(|it| it.answer.is_none())?;
        Some(panel.question.clone())
    }

    /// The answer is dropped if the user has gone on to something else.
    pub(super) fn answer(&mut self, question: &Question, text: &str) {
        if let Some(panel) = self.panel.as_mut().filter(|it| it.question == *question) {
            panel.answer = Some(anstream::adapter::strip_str(text).to_string());
        }
    }
}

impl NodeRow {
    /// A node that was in trouble when it stopped answering stays in trouble. One that was fine is
    /// no longer known to be.
    pub(super) fn standing(&self) -> Standing {
        let troubles = self
            .object
            .as_ref()
            .map(|it| it.troubles())
            .unwrap_or_default();
        match &self.state {
            Some(state) if state.standing.verdict.is_about_load() => state.standing,
            // The list of nodes may be newer than the last read.
            Some(state) if self.failure.is_none() && !troubles.is_empty() => Standing {
                verdict: Verdict::Reported,
                ..state.standing
            },
            Some(state) if self.failure.is_none() => state.standing,
            _ => Standing::of_verdict(Verdict::of_unread_node(&troubles)),
        }
    }

    /// Whether it has not been asked yet, and its Node reports no trouble.
    pub(super) fn is_waiting(&self) -> bool {
        self.state.is_none()
            && self.failure.is_none()
            && self.standing().needs_attention().is_none()
    }

    pub(super) fn show(&mut self, state: NodeState) {
        self.state = Some(state);
        self.failure = None;
    }
}
