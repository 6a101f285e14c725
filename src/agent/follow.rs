//! Follows the kubelet's settings. A kubelet reads them once, so ours change when it restarts.

use std::sync::Arc;
use std::time::Duration;

use super::pod_watch::Reports;
use crate::clients::kubelet::Answers;
use crate::discover::kubelet::Presence;
use crate::discover::source::Source;
use crate::discover::{self, Node};
use crate::host::Host;
use crate::host::processes::Processes;

/// How often to check that the kubelet is the same one.
pub const POLL_PERIOD: Duration = Duration::from_secs(2);
/// Its files are read again on one poll in this many, or sooner when something else has changed.
pub const POLLS_PER_REREAD: u32 = 15;
/// Its API is asked on one poll in this many, or sooner after a failure or a restart.
const POLLS_PER_QUESTION: u32 = 30;
/// A failed question, and a search that has long found no kubelet, are repeated on one in this many.
const POLLS_PER_RETRY: u32 = 5;
/// After a change, a node that is not settled is looked at whole on each of this many polls.
const EAGER_POLLS: u32 = 15;

pub struct Update {
    pub node: Arc<Node>,
    /// Whether grace and transition timers start again.
    pub resets: bool,
}

pub struct Follower {
    host: Host,
    source: Source,
    processes: Processes,
    current: Option<Arc<Node>>,
    polls: u32,
    /// The poll at which the processes last changed.
    changed: u32,
    /// What the kubelet last said, and the poll at which to ask it again.
    answers: (Option<Answers>, u32),
    pods: Reports,
}

impl Follower {
    pub fn new(host: Host, source: Source, pods: Reports) -> Self {
        Self {
            host,
            pods,
            source,
            processes: Processes::default(),
            current: None,
            polls: 0,
            changed: 0,
            answers: (None, 0),
        }
    }

    /// Looks at the host, and gives the node if anything about it has changed.
    pub fn poll(&mut self) -> Option<Update> {
        self.polls += 1;
        let is_settled = self
            .current
            .as_deref()
            .is_some_and(|node| node.kubelet.presence.process().is_some() && gaps(node) == 0);
        let is_eager = !is_settled && self.polls < self.changed + EAGER_POLLS;
        let mut is_due = is_eager || self.polls.is_multiple_of(POLLS_PER_REREAD);
        // A scan of the whole process table is the costly part, and is needed only after an exit.
        if is_eager
            || (!is_settled && self.polls.is_multiple_of(POLLS_PER_RETRY))
            || !self.processes.found.iter().all(|process| process.is_running(&self.host))
        {
            let before = std::mem::replace(&mut self.processes, discover::scan(&self.host));
            if before != self.processes {
                (self.changed, self.answers.1, is_due) = (self.polls, 0, true);
            }
        }
        if let Some(client) = self.source.client.as_ref().filter(|_| self.polls >= self.answers.1) {
            let answers = client.interview().settings();
            let wait = if answers.configz.is_ok() { POLLS_PER_QUESTION } else { POLLS_PER_RETRY };
            let before = self.answers.0.as_ref().map(|before| (&before.configz, &before.version));
            is_due |= before != Some((&answers.configz, &answers.version));
            self.answers = (Some(answers), self.polls + wait);
        }
        if !is_due {
            return None;
        }
        if let (Some(answers), Some(report)) = (&mut self.answers.0, &*self.pods.borrow()) {
            answers.evicted.clone_from(&report.evicted);
        }
        let fresh = Node::discover(
            &self.host,
            &self.processes,
            &self.source.overrides,
            self.answers.0.clone(),
        );
        let (node, resets) = match self.current.as_deref() {
            Some(current) => merge(current, fresh),
            None => (fresh, true),
        };
        if !resets && self.current.as_deref() == Some(&node) {
            return None;
        }
        Some(Update { node: Arc::clone(self.current.insert(Arc::new(node))), resets })
    }
}

/// How much of the node could not be read.
fn gaps(node: &Node) -> usize {
    let disks = node.plan.disks.iter().filter(|disk| disk.is_err()).count();
    disks + 4 * usize::from(node.policy().doubt().is_some())
}

/// The node to report, and whether its timers start again.
fn merge(current: &Node, fresh: Node) -> (Node, bool) {
    let is_other = current.policy() != fresh.policy() || current.layout() != fresh.layout();
    let mut kept = current.clone();
    match (&current.kubelet.presence, &fresh.kubelet.presence) {
        (Presence::Running(old), Presence::Running(new)) if old == new => {
            // The kubelet's own word may come late, since its API is not up when it starts.
            let is_told_more = fresh.settings.is_confirmed
                && (!current.settings.is_confirmed
                    || (current.release.is_assumed && !fresh.release.is_assumed));
            if gaps(&fresh) < gaps(current) || (is_told_more && gaps(&fresh) == gaps(current)) {
                return (fresh, is_other);
            }
        }
        (_, Presence::Running(_)) => return (fresh, true),
        // Failing to look says nothing about the kubelet that we know.
        (Presence::Running(_), Presence::Hidden(_)) => return (kept, false),
        (Presence::Running(_) | Presence::Exited, _) => kept.kubelet.presence = Presence::Exited,
        _ => return (fresh, is_other),
    }
    // The settings in force stay, but what is on disk decides whether the next start will work.
    if fresh.launch().is_some() {
        (kept.refusals, kept.strays) = (fresh.refusals, fresh.strays);
    }
    (kept.next_start, kept.ground, kept.answers) = (fresh.next_start, fresh.ground, fresh.answers);
    (kept, false)
}
